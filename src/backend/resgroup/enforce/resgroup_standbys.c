/*-------------------------------------------------------------------------
 *
 * resgroup_standbys.c
 *	  Pacing groups' WAL by the standbys: max_replication_lag.
 *
 * Each standby is followed once for all groups.  Whether it counts depends on the
 * target, so each group has a verdict of its own on it.
 *
 * Lag is counted from the flush, since a standby cannot have WAL before that.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/enforce/resgroup_standbys.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog.h"
#include "replication/walsender.h"
#include "steering.h"

/* After a pause of this length, what was seen of the standbys says nothing. */
#define STALE_NS RESGROUP_LAG_PATIENCE_NS

/* How long a subscriber may take over the data that is in the sockets' buffers */
#define DRAIN_NS (4 * RESGROUP_LAG_PATIENCE_NS)

ResGroupStandbys *ResGroupStandbyCtl;
ResGroupFollowed *ResGroupFollowedStandbys;
ResGroupPace *ResGroupPaces;
ResGroupOpinion *ResGroupOpinions;

const ResGroupVerdictDef ResGroupVerdicts[] = {
	[RESGROUP_STANDBY_COUNTS] = {"counted", NULL},
	[RESGROUP_STANDBY_STALLED] = {"stalled", gettext_noop("Its replay stands still.")},
	[RESGROUP_STANDBY_DELAYED] = {"delayed", gettext_noop("It stays the same time behind, however little is written.")},
	[RESGROUP_STANDBY_CATCHING_UP] = {"catching up", gettext_noop("It is catching up from far behind.")},
	[RESGROUP_STANDBY_GONE] = {"gone", gettext_noop("It has disconnected.")},
	[RESGROUP_STANDBY_NOT_NAMED] = {"not named", NULL},
};

/* A verdict that has changed, to be logged once the lock is released */
typedef struct News
{
	bool		exists;
	NameData	standby;
	ResGroupVerdict verdict;
} News;

static void
follow_standby(int senderno, bool after_pause, int64 now_ns)
{
	ResGroupFollowed *followed = &ResGroupFollowedStandbys[senderno];
	ResGroupSenderReport report;
	bool		has_replied;
	bool		is_fed;

	followed->is_connected = resgroup_senders_read(senderno, &report);
	if (!followed->is_connected)
		return;

	if (after_pause || followed->last.identity.pid != report.identity.pid)
		memset(followed, 0, sizeof(*followed));
	has_replied = (report.reply_time != followed->last.reply_time);
	if (has_replied || followed->standby.backlog == 0)
		followed->replied_ns = now_ns;
	is_fed = (report.messages != followed->last.messages && report.decoded == followed->last.decoded);
	if (is_fed)
		followed->fed_ns = now_ns;
	followed->last = report;
	followed->is_connected = true;

	/*
	 * A subscriber's position does not move while it applies a long
	 * transaction.  But it takes data then, and replies as it works through
	 * the last of that.  Replies alone prove nothing: an idle client sends
	 * them too, whether or not its position ever moves.
	 */
	resgroup_lag_observe(&followed->standby, &ResGroupStandbyCtl->wal, report.position,
						 is_fed || (has_replied && followed->fed_ns != 0 && now_ns - followed->fed_ns < DRAIN_NS),
						 now_ns);

	/* Requests must not pile up for a standby that does not answer. */
	if (followed->standby.backlog > 0 && report.identity.is_named &&
		now_ns - followed->replied_ns < RESGROUP_LAG_PATIENCE_NS)
		resgroup_senders_ask_for_reply(senderno, &report.identity);
}

static void
follow_standbys(int64 now_ns)
{
	ResGroupStandbys *ctl = ResGroupStandbyCtl;
	bool		after_pause = (now_ns - ctl->followed_ns > STALE_NS);

	/* Nobody knows when the WAL of a pause was written, so blame nobody. */
	if (after_pause)
		ctl->wal.npoints = 0;
	resgroup_timeline_add(&ctl->wal, GetFlushRecPtr(NULL), now_ns);

	for (int senderno = 0; senderno < max_wal_senders; senderno++)
		follow_standby(senderno, after_pause, now_ns);
	ctl->followed_ns = now_ns;
}

/* There is room for one piece of news, so a second change waits for a step. */
static void
revise_opinion(ResGroupOpinion *opinion, ResGroupFollowed *followed, int64 target_ns,
			   int64 now_ns, News *news)
{
	const ResGroupSenderIdentity *identity = &followed->last.identity;
	ResGroupVerdict verdict;

	if (followed->is_connected && (opinion->pid != identity->pid || opinion->verdict == RESGROUP_STANDBY_GONE ||
								   opinion->verdict == RESGROUP_STANDBY_NOT_NAMED))
	{
		opinion->pid = identity->pid;
		opinion->verdict = identity->is_named ? RESGROUP_STANDBY_COUNTS : RESGROUP_STANDBY_NOT_NAMED;
	}
	if (opinion->pid != identity->pid)
		opinion->pid = 0;
	if (opinion->pid == 0)
		return;

	if (!followed->is_connected)
		verdict = RESGROUP_STANDBY_GONE;
	else if (!identity->is_named)
		verdict = RESGROUP_STANDBY_NOT_NAMED;
	else
		verdict = resgroup_lag_judge(&followed->standby, opinion->verdict, target_ns, now_ns);

	if (identity->is_named &&
		(verdict == RESGROUP_STANDBY_COUNTS) != (opinion->verdict == RESGROUP_STANDBY_COUNTS))
	{
		if (news->exists)
			return;
		news->exists = true;
		news->standby = identity->name;
		news->verdict = verdict;
	}
	opinion->verdict = verdict;
}

/* Nobody need pay, for over a second, for WAL that all standbys have replayed. */
static void
review_debt(ResGroupSlot *slot, double allowance, XLogRecPtr replayed, int64 now_ns)
{
	int64		debt = resgroup_steering_debt(&slot->paced_wal, now_ns);

	if (debt > allowance && debt - allowance > (int64) (GetXLogInsertRecPtr() - replayed))
		resgroup_steering_forgive(&slot->paced_wal, debt);
}

static void
pace_group(ResGroupSlot *slot, ResGroupPace *pace, int64 now_ns, News *news)
{
	ResGroupOpinion *opinions = resgroup_standbys_opinions(slot);
	int64		target_ns = resgroup_standbys_target_ns(slot);
	bool		after_pause = (now_ns - pace->paced_ns > STALE_NS);
	double		allowance = 0;
	XLogRecPtr	replayed = resgroup_timeline_latest(&ResGroupStandbyCtl->wal);

	for (int senderno = 0; senderno < max_wal_senders && target_ns > 0; senderno++)
	{
		ResGroupFollowed *followed = &ResGroupFollowedStandbys[senderno];
		ResGroupOpinion *opinion = &opinions[senderno];

		if (pace->groupid != slot->groupid || (after_pause && !followed->is_connected))
			opinion->pid = 0;
		revise_opinion(opinion, followed, target_ns, now_ns, news);

		if (opinion->pid != 0 && opinion->verdict == RESGROUP_STANDBY_COUNTS)
		{
			double		wanted = resgroup_lag_allowance(&followed->standby, target_ns);

			allowance = allowance == 0 ? wanted : Min(allowance, wanted);
			replayed = Min(replayed, followed->last.position);
		}
	}

	if (allowance > 0 || pace->allowance > 0)
		resgroup_rates_pace_wal(slot, allowance);
	if (allowance > 0)
		review_debt(slot, allowance, replayed, now_ns);
	pace->groupid = target_ns > 0 ? slot->groupid : InvalidOid;
	pace->allowance = allowance;
	pace->paced_ns = now_ns;
}

/* A member's client may not be allowed to know about standbys. */
static void
log_news(ResGroupSlot *slot, const News *news)
{
	ResGroupHandle group = {slot->groupid, slot};
	NameData	name;

	if (!resgroup_slot_name(group, &name))
		return;
	ereport(LOG_SERVER_ONLY,
			news->verdict == RESGROUP_STANDBY_COUNTS ?
			errmsg("resource group \"%s\" is paced by standby \"%s\" again",
				   NameStr(name), NameStr(news->standby)) :
			errmsg("resource group \"%s\" is no longer paced by standby \"%s\"",
				   NameStr(name), NameStr(news->standby)),
			news->verdict == RESGROUP_STANDBY_COUNTS ? 0 :
			errdetail_internal("%s", _(ResGroupVerdicts[news->verdict].reason)),
			errhidestmt(true), errhidecontext(true));
}

/* Revise a group's pace, if that is due.  Returns true if we did. */
bool
resgroup_standbys_steer(ResGroupSlot *slot, int64 now_ns)
{
	ResGroupPace *pace = resgroup_standbys_pace(slot);
	News		news = {0};

	if (now_ns - pace->paced_ns < RESGROUP_STEP_NS || RecoveryInProgress() ||
		!pg_atomic_test_set_flag(&ResGroupStandbyCtl->steering))
		return false;

	now_ns = resgroup_now_ns();
	if (now_ns - ResGroupStandbyCtl->followed_ns >= RESGROUP_STEP_NS)
		follow_standbys(now_ns);
	pace_group(slot, pace, now_ns, &news);
	pg_atomic_clear_flag(&ResGroupStandbyCtl->steering);

	if (news.exists)
		log_news(slot, &news);
	return true;
}

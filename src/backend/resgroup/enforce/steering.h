/*-------------------------------------------------------------------------
 *
 * steering.h
 *	  The shared state of steering by the disk and by standbys.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/enforce/steering.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef STEERING_H
#define STEERING_H

#include "../core/steering_core.h"
#include "enforce_layer.h"
#include "replication/walsender.h"

/*
 * A loan or a lump leaves a debt, and an allowance grows only while it is used.
 * So a member could sleep for hours at the floor, long after the disk or the
 * standby has absorbed its work.  Each controller forgives such a debt.
 */
static inline int64
resgroup_steering_debt(ResGroupRate *rate, int64 now_ns)
{
	ResGroupAccount account = resgroup_rates_account(rate);

	return resgroup_account_debt(&account, now_ns);
}

/* The rate has no configured limit. */
static inline void
resgroup_steering_forgive(ResGroupRate *rate, int64 debt)
{
	int64		now_ns = resgroup_now_ns();

	SpinLockAcquire(&rate->mutex);
	resgroup_account_reopen(&rate->account, rate->steered, 0, now_ns);

	/* The debtor's tag is ahead too, by this much at the least weight. */
	rate->level.height += debt;
	SpinLockRelease(&rate->mutex);
}

/* resgroup_neighbours.c */

/* Waits of one kind, added to by neighbours and emptied by each step */
typedef struct ResGroupWaitTally
{
	RESGROUP_OWN_LINE pg_atomic_uint64 target_ns;
	pg_atomic_uint64 last_ended_ns;
	pg_atomic_uint64 stalled_ns;
	pg_atomic_uint32 counts[RESGROUP_WAIT_BUCKETS];
} ResGroupWaitTally;

/* One for each process */
typedef struct ResGroupWaiter
{
	RESGROUP_OWN_LINE pg_atomic_uint64 began_ns;	/* of its wait; 0 if none */
} ResGroupWaiter;

typedef struct ResGroupNeighbours
{
	volatile bool are_watched;
	ResGroupWaitTally tallies[RESGROUP_NUM_DISK_WAITS];

	RESGROUP_OWN_LINE pg_atomic_uint64 used[RESGROUP_NUM_RATES];	/* by background work */
	pg_atomic_flag steering;	/* the lock for the rest */
	int64		stepped_ns;
	ResGroupDisk disk;
	double		allowances[RESGROUP_NUM_RATES]; /* in force */
	int64		solvent_ns[RESGROUP_NUM_RATES]; /* when little was last owed */
} ResGroupNeighbours;

/* With no step for so long, no member is at work.  Sleepers wake each second. */
#define RESGROUP_AT_WORK_NS (2 * NS_PER_S)

extern PGDLLIMPORT ResGroupNeighbours *ResGroupNeighbourCtl;
extern PGDLLIMPORT ResGroupWaiter *ResGroupWaiters;

extern void resgroup_neighbours_count_use(bool is_background);
extern bool resgroup_neighbours_steer(int64 now_ns);

/* resgroup_senders.c */
typedef struct ResGroupSenderIdentity
{
	pid_t		pid;
	ProcNumber	procno;
	NameData	name;
	bool		is_named;		/* in paced_standby_names */
} ResGroupSenderIdentity;

typedef struct ResGroupSender
{
	RESGROUP_OWN_LINE ResGroupSenderIdentity identity;	/* under its WalSnd's
														 * mutex */
	volatile bool reply_is_wanted;
	volatile uint32 messages;	/* of decoded output; wraps around */
} ResGroupSender;

typedef struct ResGroupSenderReport
{
	ResGroupSenderIdentity identity;
	bool		is_logical;
	XLogRecPtr	position;
	TimestampTz reply_time;
	XLogRecPtr	decoded;
	uint32		messages;
} ResGroupSenderReport;

extern PGDLLIMPORT ResGroupSender *ResGroupSenders;

extern bool resgroup_senders_read(int senderno, ResGroupSenderReport *report);
extern void resgroup_senders_ask_for_reply(int senderno, const ResGroupSenderIdentity *identity);

/* resgroup_standbys.c */
typedef struct ResGroupStandbys
{
	pg_atomic_flag steering;	/* the lock for this and the three arrays */
	int64		followed_ns;
	ResGroupTimeline wal;		/* flushed */
} ResGroupStandbys;

/* One for each WAL sender */
typedef struct ResGroupFollowed
{
	bool		is_connected;
	ResGroupSenderReport last;
	int64		replied_ns;		/* when it last did, or had no need to */
	int64		fed_ns;			/* when it last got part of a long transaction */
	ResGroupStandby standby;
} ResGroupFollowed;

/* One for each group's slot */
typedef struct ResGroupPace
{
	Oid			groupid;		/* whom this is about */
	int64		paced_ns;
	double		allowance;		/* in force; 0 for none */
} ResGroupPace;

/* One for each pair of those */
typedef struct ResGroupOpinion
{
	pid_t		pid;			/* the WAL sender that it is about, or 0 */
	ResGroupVerdict verdict;
} ResGroupOpinion;

typedef struct ResGroupVerdictDef
{
	const char *name;			/* in the view */
	const char *reason;			/* in the log */
} ResGroupVerdictDef;

extern PGDLLIMPORT ResGroupStandbys *ResGroupStandbyCtl;
extern PGDLLIMPORT ResGroupFollowed *ResGroupFollowedStandbys;
extern PGDLLIMPORT ResGroupPace *ResGroupPaces;
extern PGDLLIMPORT ResGroupOpinion *ResGroupOpinions;
extern PGDLLIMPORT const ResGroupVerdictDef ResGroupVerdicts[];

extern bool resgroup_standbys_steer(ResGroupSlot *slot, int64 now_ns);

/* These three take the slot of a group, not of a tenant. */
static inline int64
resgroup_standbys_target_ns(const ResGroupSlot *slot)
{
	return ceil(slot->options[RESGROUP_OPT_MAX_REPLICATION_LAG] * NS_PER_MS);
}

static inline ResGroupPace *
resgroup_standbys_pace(const ResGroupSlot *slot)
{
	return &ResGroupPaces[slot - ResGroupSlots];
}

static inline ResGroupOpinion *
resgroup_standbys_opinions(const ResGroupSlot *slot)
{
	return &ResGroupOpinions[(slot - ResGroupSlots) * max_wal_senders];
}

/* resgroup_steering.c */
extern void resgroup_steering_tick(void);
extern void resgroup_steering_note_work(int64 now_ns);
extern int64 resgroup_steering_nap_ns(ResGroupResource resource, int64 wait_ns);

#endif							/* STEERING_H */

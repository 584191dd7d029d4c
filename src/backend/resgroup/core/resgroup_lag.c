/*-------------------------------------------------------------------------
 *
 * resgroup_lag.c
 *	  How fast a group may write WAL for a standby, as pure functions.
 *
 * WAL that is written now is replayed after the backlog, so in backlog / speed.
 * The allowance is the standby's own speed, times a factor that falls in a line
 * from MAX_GAIN with no lag to zero at the target.  A lone job therefore settles
 * where the factor is one, with the standby always busy and a margin for changes
 * in its speed.  A standby that keeps up shows the job's speed, not its own, and
 * so the allowance grows by the factor until it does not.
 *
 * Nothing is integrated, so nothing winds up.  Others' WAL lowers the allowance
 * by the lag that it adds, and groups with one target get the same allowance.
 *
 * The primary cannot see why a standby is behind, only how: it stands still, it
 * was far behind when we first saw it, or it keeps its distance though nobody is
 * writing much.  In none of those cases would pacing help.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/core/resgroup_lag.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "steering_core.h"

/* A lone job keeps the lag at this fraction of the target. */
#define SETTLED_LAG			0.65
#define MAX_GAIN			(1 / (1 - SETTLED_LAG))

/* The floor is at least this fraction of the standby's speed. */
#define FLOOR_OF_SPEED		0.02

/* Speed is measured over twice the lag, or at least this long. */
#define MIN_WINDOW_NS		(100 * NS_PER_MS)

/* After so long a gap, the speed before it may have been for other work. */
#define MAX_GAP_NS			(500 * NS_PER_MS)

/* In bytes a second: the least that is assumed, and the same while it keeps up */
#define MIN_SPEED			(2 * RESGROUP_LAG_FLOOR)
#define STARTING_SPEED		1e6

/* A delay shows as the same greatest lag in so many periods in a row. */
#define PERIOD_NS			(RESGROUP_LAG_PATIENCE_NS / 2)
#define FLAT_PERIODS		3
#define FLAT_WITHIN_NS		(100 * NS_PER_MS)

static void
follow_peaks(ResGroupStandby *standby, int64 now_ns)
{
	standby->peak_ns = Max(standby->peak_ns, standby->lag_ns);
	if (now_ns - standby->period_began_ns < PERIOD_NS)
		return;

	if (i64abs(standby->peak_ns - standby->flat_peak_ns) > FLAT_WITHIN_NS)
	{
		standby->flat_peak_ns = standby->peak_ns;
		standby->flat_periods = 0;
	}
	standby->flat_periods = Min(standby->flat_periods + 1, FLAT_PERIODS);
	standby->peak_ns = 0;
	standby->period_began_ns = now_ns;
}

/*
 * Note how far a standby has replayed, against the history of the primary's WAL.
 * "is_busy" says that it is known to be at work, even if that does not move.
 * A zeroed struct starts afresh.
 */
void
resgroup_lag_observe(ResGroupStandby *standby, const ResGroupTimeline *wal, uint64 position,
					 bool is_busy, int64 now_ns)
{
	uint64		end = resgroup_timeline_latest(wal);

	if (standby->replayed.npoints == 0)
	{
		standby->met_ns = standby->period_began_ns = standby->moved_ns = now_ns;
		standby->end_when_met = end;
	}
	if (is_busy || position >= end || position > resgroup_timeline_latest(&standby->replayed))
		standby->moved_ns = now_ns;
	if (now_ns - standby->observed_ns > MAX_GAP_NS)
		standby->replayed.npoints = 0;
	standby->observed_ns = now_ns;
	resgroup_timeline_add(&standby->replayed, position, now_ns);

	standby->backlog = end - Min(position, end);
	standby->old_backlog = standby->end_when_met - Min(position, standby->end_when_met);
	standby->lag_ns = resgroup_timeline_age_ns(wal, position, now_ns);
	standby->speed = resgroup_timeline_speed(&standby->replayed, Max(2 * standby->lag_ns, MIN_WINDOW_NS));
	follow_peaks(standby, now_ns);
}

static double
floor_of(const ResGroupStandby *standby)
{
	return Max(RESGROUP_LAG_FLOOR, FLOOR_OF_SPEED * standby->speed);
}

/* In bytes a second: at least RESGROUP_LAG_FLOOR */
double
resgroup_lag_allowance(const ResGroupStandby *standby, int64 target_ns)
{
	double		speed = Max(standby->speed, standby->lag_ns < MIN_WINDOW_NS ? STARTING_SPEED : MIN_SPEED);
	double		lag_ns = Max(standby->lag_ns, standby->backlog / speed * NS_PER_S);

	return Max(speed * MAX_GAIN * (1 - lag_ns / target_ns), floor_of(standby));
}

static bool
has_caught_up(const ResGroupStandby *standby, ResGroupVerdict verdict, int64 target_ns)
{
	int64		lag_ns = standby->lag_ns;

	/* Between two commits, a delayed standby may seem to keep up. */
	if (verdict == RESGROUP_STANDBY_DELAYED)
		lag_ns = Max(standby->peak_ns, standby->flat_peak_ns);
	return standby->old_backlog == 0 && lag_ns <= target_ns / 2;
}

/* Does a standby count for a group with this target?  Takes the last verdict. */
ResGroupVerdict
resgroup_lag_judge(ResGroupStandby *standby, ResGroupVerdict verdict, int64 target_ns, int64 now_ns)
{
	if (verdict != RESGROUP_STANDBY_COUNTS)
		return has_caught_up(standby, verdict, target_ns) ? RESGROUP_STANDBY_COUNTS : verdict;

	if (now_ns - standby->moved_ns >= RESGROUP_LAG_PATIENCE_NS)
		return standby->lag_ns > target_ns ? RESGROUP_STANDBY_STALLED : RESGROUP_STANDBY_COUNTS;

	if (now_ns - standby->met_ns >= RESGROUP_LAG_PATIENCE_NS && standby->speed > 0 &&
		standby->old_backlog / standby->speed * NS_PER_S > target_ns)
		return RESGROUP_STANDBY_CATCHING_UP;

	/* Pacing keeps the lag flat too, whether it is ours or a laxer group's. */
	if (standby->lag_ns < target_ns / 2)
		return RESGROUP_STANDBY_COUNTS;
	if (resgroup_lag_allowance(standby, target_ns) > 2 * floor_of(standby))
		standby->paced_ns = now_ns;
	if (standby->flat_periods == FLAT_PERIODS && standby->flat_peak_ns > target_ns / 2 &&
		standby->peak_ns <= standby->flat_peak_ns + FLAT_WITHIN_NS &&
		now_ns - standby->paced_ns > (FLAT_PERIODS - 1) * PERIOD_NS)
		return RESGROUP_STANDBY_DELAYED;
	return RESGROUP_STANDBY_COUNTS;
}

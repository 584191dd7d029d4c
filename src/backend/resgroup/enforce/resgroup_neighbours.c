/*-------------------------------------------------------------------------
 *
 * resgroup_neighbours.c
 *	  Timing neighbours' waits for the disk, and pacing background work by them.
 *
 * Waits are timed only while a background member is at work.  A member raises
 * the flag, and the first neighbour to find that members have gone lowers it.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/enforce/resgroup_neighbours.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/parallel.h"
#include "steering.h"

/* A debt of over a second is forgiven when it has stood so long with no harm. */
#define FORGIVENESS_NS (2 * NS_PER_S)

/* A wait of this length, or so long a silence, may mean a stall. */
#define STUCK_NS (100 * NS_PER_MS)

ResGroupNeighbours *ResGroupNeighbourCtl;
ResGroupWaiter *ResGroupWaiters;

static bool never = false;
volatile bool *ResGroupDiskIsWatched = &never;

/* Someone waits for a client's work, or for replay.  Helpers work for the job too. */
static bool
is_neighbour(void)
{
	if (!AmRegularBackendProcess() && !AmBackgroundWorkerProcess() && !AmStartupProcess())
		return false;

	/* A member's processes are in no group while they start. */
	return IsNormalProcessingMode() && !InitializingParallelWorker &&
		MyResGroupChain->pool != RESGROUP_POOL_BACKGROUND;
}

int64
resgroup_neighbour_wait_begins(void)
{
	int64		now_ns;

	if (!is_neighbour())
		return 0;
	now_ns = resgroup_now_ns();
	if (now_ns - ResGroupNeighbourCtl->stepped_ns > RESGROUP_AT_WORK_NS)
		ResGroupNeighbourCtl->are_watched = false;
	pg_atomic_write_u64(&ResGroupWaiters[MyProcNumber].began_ns, now_ns);
	return now_ns;
}

void
resgroup_neighbour_wait_ends(ResGroupDiskWait kind, int64 began_ns)
{
	ResGroupWaitTally *tally = &ResGroupNeighbourCtl->tallies[kind];
	int64		now_ns = resgroup_now_ns();

	if (now_ns - began_ns >= RESGROUP_LEAST_WAIT_NS)
	{
		int64		last_ended_ns = pg_atomic_exchange_u64(&tally->last_ended_ns, now_ns);
		int64		stall_ns = resgroup_signal_stall_ns(began_ns, pg_atomic_read_u64(&tally->target_ns),
														last_ended_ns, now_ns);

		if (stall_ns > 0)
			pg_atomic_fetch_add_u64(&tally->stalled_ns, stall_ns);
		pg_atomic_fetch_add_u32(&tally->counts[resgroup_signal_bucket(now_ns - began_ns)], 1);
	}
	pg_atomic_write_u64(&ResGroupWaiters[MyProcNumber].began_ns, 0);
}

/* A wait that an error ended stays on show, so one that is very old does not count. */
static bool
is_anyone_stuck(int64 now_ns)
{
	for (ProcNumber procno = 0; procno < ResGroupNumProcs; procno++)
	{
		int64		began_ns = pg_atomic_read_u64(&ResGroupWaiters[procno].began_ns);

		if (began_ns != 0 && now_ns - began_ns > STUCK_NS && now_ns - began_ns < RESGROUP_MAX_HOLD_NS)
			return true;
	}
	return false;
}

static void
gather_news(ResGroupDiskNews *news, int64 now_ns)
{
	const ResGroupDisk *disk = &ResGroupNeighbourCtl->disk;

	/*
	 * First, so that a wait that ends just now is seen in one way or the
	 * other
	 */
	news->is_anyone_stuck = disk->mode != RESGROUP_DISK_FREE && now_ns - disk->heard_ns > STUCK_NS &&
		is_anyone_stuck(now_ns);

	for (int kind = 0; kind < RESGROUP_NUM_DISK_WAITS; kind++)
	{
		ResGroupWaitTally *tally = &ResGroupNeighbourCtl->tallies[kind];

		for (int bucket = 0; bucket < RESGROUP_WAIT_BUCKETS; bucket++)
			news->waits[kind].counts[bucket] = pg_atomic_exchange_u32(&tally->counts[bucket], 0);
		news->waits[kind].stalled_ns = pg_atomic_exchange_u64(&tally->stalled_ns, 0);

		/* What was timed as the last job ended is no news to the next. */
		if (now_ns - (int64) pg_atomic_read_u64(&tally->last_ended_ns) > RESGROUP_AT_WORK_NS)
			memset(&news->waits[kind], 0, sizeof(ResGroupWaits));
	}
	for (int rate = RESGROUP_FIRST_DISK_RATE; rate < RESGROUP_NUM_RATES; rate++)
		news->used[rate] = pg_atomic_exchange_u64(&ResGroupNeighbourCtl->used[rate], 0);
}

static void
review_debt(ResGroupResource rate, int64 now_ns)
{
	ResGroupNeighbours *ctl = ResGroupNeighbourCtl;
	int64		debt = resgroup_steering_debt(&ResGroupDiskSlot->rates[rate], now_ns);

	if (debt > ctl->allowances[rate])
	{
		if (now_ns - Max(ctl->solvent_ns[rate], ctl->disk.harmed_ns) < FORGIVENESS_NS)
			return;
		resgroup_steering_forgive(&ResGroupDiskSlot->rates[rate], debt);
	}
	ctl->solvent_ns[rate] = now_ns;
}

static void
step(int64 now_ns)
{
	ResGroupNeighbours *ctl = ResGroupNeighbourCtl;
	ResGroupDiskNews news;

	gather_news(&news, now_ns);
	resgroup_disk_step(&ctl->disk, &news, now_ns);

	for (int kind = 0; kind < RESGROUP_NUM_DISK_WAITS; kind++)
		pg_atomic_write_u64(&ctl->tallies[kind].target_ns,
							resgroup_signal_target_ns(&ctl->disk.signals[kind]));
	for (int rate = RESGROUP_FIRST_DISK_RATE; rate < RESGROUP_NUM_RATES; rate++)
	{
		double		allowance = resgroup_disk_allowance(&ctl->disk, rate);

		if (allowance > 0 || ctl->allowances[rate] > 0)
			resgroup_rates_steer(ResGroupDiskSlot, rate, allowance);
		ctl->allowances[rate] = allowance;
		review_debt(rate, now_ns);
	}

	ctl->stepped_ns = now_ns;
	if (!ctl->are_watched)
		ctl->are_watched = true;
}

/* Pass on what we have used since the last call, if that was background work. */
void
resgroup_neighbours_count_use(bool is_background)
{
	static uint64 counted[RESGROUP_NUM_RATES];
	static bool was_background = false;

	for (int rate = RESGROUP_FIRST_DISK_RATE; rate < RESGROUP_NUM_RATES; rate++)
	{
		uint64		used = pg_atomic_read_u64(&MyResGroupProc->used[rate]);

		if (was_background && used > counted[rate])
			pg_atomic_fetch_add_u64(&ResGroupNeighbourCtl->used[rate], used - counted[rate]);
		counted[rate] = used;
	}
	was_background = is_background;
}

/* Revise the allowances, if that is due.  Returns true if we did. */
bool
resgroup_neighbours_steer(int64 now_ns)
{
	ResGroupNeighbours *ctl = ResGroupNeighbourCtl;

	if (now_ns - ctl->stepped_ns < RESGROUP_STEP_NS || !pg_atomic_test_set_flag(&ctl->steering))
		return false;

	now_ns = resgroup_now_ns();
	if (now_ns - ctl->stepped_ns >= RESGROUP_STEP_NS)
		step(now_ns);
	pg_atomic_clear_flag(&ctl->steering);
	return true;
}

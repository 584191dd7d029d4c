/*-------------------------------------------------------------------------
 *
 * resgroup_steering.c
 *	  Running the controllers that pace groups by the disk and by standbys.
 *
 * As with lanes, no process is set aside for this.  Members run the controllers
 * at their ticks and between their naps, and nobody waits for the locks.
 *
 *   core/resgroup_signal.c	whether neighbours' waits show harm
 *   core/resgroup_disk.c		what background work may then have of the disk
 *   resgroup_neighbours.c		times the waits, and applies that
 *   core/resgroup_lag.c		how fast a group may write for one standby
 *   resgroup_standbys.c		follows all standbys, and applies that
 *   resgroup_senders.c		the WAL senders' part
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/enforce/resgroup_steering.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog.h"
#include "executor/instrument.h"
#include "resgroup/resgroup_guc.h"
#include "steering.h"
#include "storage/shmem.h"
#include "utils/wait_event.h"

/* The longest nap of a paced member, unless it is the one that steers */
#define NAP_NS				(50 * NS_PER_MS)

/* For standbys, WAL is flushed so often within the target, within bounds. */
#define FLUSHES_PER_TARGET	10
#define MAX_FLUSH_GAP_NS	(50 * NS_PER_MS)

/* And so often by a member that writes none, lest a record stay half sent */
#define IDLE_FLUSH_GAP_NS	(1 * NS_PER_S)

/* A neighbour's commit flushes our WAL too, so we leave it no more than this. */
#define MAX_UNFLUSHED_BYTES (512 * 1024)

/* When we last looked at a controller of ours; 0 if we have none */
static int64 looked_ns = 0;

static Size
lay_out(Size offset, char *base, void *pointer, Size count, Size size)
{
	if (base != NULL)
		*(char **) pointer = base + offset;

	return add_size(offset, CACHELINEALIGN(mul_size(count, size)));
}

/* Returns the size, and with a base also points at the parts. */
static Size
lay_out_all(char *base)
{
	Size		size = lay_out(0, base, &ResGroupNeighbourCtl, 1, sizeof(ResGroupNeighbours));

	size = lay_out(size, base, &ResGroupWaiters, ResGroupNumProcs, sizeof(ResGroupWaiter));
	size = lay_out(size, base, &ResGroupStandbyCtl, 1, sizeof(ResGroupStandbys));
	size = lay_out(size, base, &ResGroupSenders, max_wal_senders, sizeof(ResGroupSender));
	size = lay_out(size, base, &ResGroupFollowedStandbys, max_wal_senders, sizeof(ResGroupFollowed));
	size = lay_out(size, base, &ResGroupPaces, edb_max_resource_groups, sizeof(ResGroupPace));
	return lay_out(size, base, &ResGroupOpinions, mul_size(edb_max_resource_groups, max_wal_senders),
				   sizeof(ResGroupOpinion));
}

Size
ResGroupSteeringShmemSize(void)
{
	return lay_out_all(NULL);
}

void
ResGroupSteeringShmemInit(void)
{
	Size		size = ResGroupSteeringShmemSize();
	bool		found;

	lay_out_all(memset(ShmemInitStruct("Resource Group Steering", size, &found), 0, size));
	Assert(!found);

	ResGroupDiskIsWatched = &ResGroupNeighbourCtl->are_watched;
	pg_atomic_init_flag(&ResGroupNeighbourCtl->steering);
	pg_atomic_init_flag(&ResGroupStandbyCtl->steering);
	for (ProcNumber procno = 0; procno < ResGroupNumProcs; procno++)
		pg_atomic_init_u64(&ResGroupWaiters[procno].began_ns, 0);
	for (int rate = 0; rate < RESGROUP_NUM_RATES; rate++)
		pg_atomic_init_u64(&ResGroupNeighbourCtl->used[rate], 0);
	for (int kind = 0; kind < RESGROUP_NUM_DISK_WAITS; kind++)
	{
		ResGroupWaitTally *tally = &ResGroupNeighbourCtl->tallies[kind];

		pg_atomic_init_u64(&tally->target_ns, 0);
		pg_atomic_init_u64(&tally->last_ended_ns, 0);
		pg_atomic_init_u64(&tally->stalled_ns, 0);
		for (int bucket = 0; bucket < RESGROUP_WAIT_BUCKETS; bucket++)
			pg_atomic_init_u32(&tally->counts[bucket], 0);
	}
}

/*
 * The WAL writer leaves WAL unflushed for as long as some targets are.  "target_ns"
 * is the tightest that a standby holds us to, or 0.
 */
static void
flush_if_due(int64 target_ns, bool yields_disk, int64 now_ns)
{
	static uint64 flushed_bytes = 0;
	static int64 flushed_ns = 0;
	bool		has_written = (pgWalUsage.wal_bytes != flushed_bytes);
	int64		gap_ns = has_written ? Min(target_ns / FLUSHES_PER_TARGET, MAX_FLUSH_GAP_NS) : IDLE_FLUSH_GAP_NS;
	uint32		outer_wait_event = *my_wait_event_info;

	if (RecoveryInProgress())
		return;
	if ((target_ns > 0 && now_ns - flushed_ns >= gap_ns) ||
		(yields_disk && has_written && XactLastRecEnd > GetFlushRecPtr(NULL) + MAX_UNFLUSHED_BYTES))
	{
		XLogFlush(GetXLogInsertEndRecPtr());
		pgstat_report_wait_start(outer_wait_event);
		flushed_bytes = pgWalUsage.wal_bytes;
		flushed_ns = now_ns;
	}
}

/* Returns how soon a member that waits should call again. */
static int64
steer(bool is_waiting)
{
	bool		is_background = (MyResGroupChain->pool == RESGROUP_POOL_BACKGROUND);
	bool		yields_disk = false;
	bool		has_stepped = false;
	int64		tightest_ns = 0;
	int64		now_ns = 0;

	resgroup_neighbours_count_use(is_background);
	if (is_background)
	{
		now_ns = resgroup_now_ns();
		has_stepped = resgroup_neighbours_steer(now_ns);
		yields_disk = ResGroupNeighbourCtl->allowances[RESGROUP_WAL] > 0;
	}

	for (int i = 0; i < MyResGroupChain->nlinks; i++)
	{
		ResGroupHandle link = MyResGroupChain->links[i];
		ResGroupSlot *slot = link.slot;
		int64		target_ns;

		if (!resgroup_handle_is_live(link) || resgroup_slot_is_tenant(slot))
			continue;
		target_ns = resgroup_standbys_target_ns(slot);

		/* A target that has been lifted leaves a pace to end. */
		if (target_ns == 0 && resgroup_standbys_pace(slot)->allowance == 0)
			continue;
		now_ns = resgroup_now_ns();
		has_stepped |= resgroup_standbys_steer(slot, now_ns);
		if (target_ns > 0 && resgroup_standbys_pace(slot)->allowance > 0)
			tightest_ns = tightest_ns == 0 ? target_ns : Min(tightest_ns, target_ns);
	}

	looked_ns = now_ns;
	if (tightest_ns == 0 && !yields_disk)
		return PG_INT64_MAX;
	if (is_waiting || (resgroup_safepoint_reached() && !resgroup_loans_in_force(now_ns)))
		flush_if_due(tightest_ns, yields_disk, now_ns);
	return has_stepped ? RESGROUP_STEP_NS : NAP_NS;
}

void
resgroup_steering_tick(void)
{
	(void) steer(false);
}

/* Ticks follow the CPU clock, and a member can write much with little of that. */
void
resgroup_steering_note_work(int64 now_ns)
{
	if (looked_ns != 0 && now_ns - looked_ns >= RESGROUP_STEP_NS)
		resgroup_interrupt_request(RESGROUP_REQUEST_TICK);
}

/* Called before each nap, which it may shorten: the allowance can rise. */
int64
resgroup_steering_nap_ns(ResGroupResource resource, int64 wait_ns)
{
	int64		nap_ns;

	if (resource < RESGROUP_FIRST_DISK_RATE || resource >= RESGROUP_NUM_RATES)
		return wait_ns;
	nap_ns = steer(true);
	return Min(wait_ns, nap_ns);
}

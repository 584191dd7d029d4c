/*-------------------------------------------------------------------------
 *
 * resgroup_queue.c
 *	  Waiting for a place under max_concurrency.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/enforce/resgroup_queue.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <math.h>

#include "enforce_layer.h"
#include "utils/injection_point.h"
#include "utils/snapmgr.h"
#include "utils/wait_event.h"

static int64 queued_at_ns;

/* The group in which a process, or its parallel leader, holds a place */
static Oid
place_of(ProcNumber procno)
{
	PGPROC	   *leader = GetPGProcByNumber(procno)->lockGroupLeader;
	ResGroupPlace place = resgroup_place_of(&ResGroupProcs[leader ? GetNumberFromPGProc(leader) : procno]);

	return resgroup_place_is_running(place) ? place.groupid : InvalidOid;
}

static bool
holds_place(ProcNumber procno)
{
	return OidIsValid(place_of(procno));
}

static bool
awaits_safe_snapshot(ProcNumber procno)
{
	return GetPGProcByNumber(procno)->wait_event_info == WAIT_EVENT_SAFE_SNAPSHOT;
}

/* Might a transaction that holds a place be waiting for ours? */
static bool
blocks_place_holder(void)
{
	/* A DEFERRABLE transaction waits for serializable ones, with no lock. */
	if (FirstSnapshotSet && IsolationIsSerializable())
	{
		for (ProcNumber procno = 0; procno < ResGroupNumProcs; procno++)
		{
			if (awaits_safe_snapshot(procno) && holds_place(procno))
				return true;
		}
	}
	return resgroup_locks_block_any(holds_place);
}

/*
 * The deadlock detector cannot see the queue.  So if a lock of ours blocks the
 * holder of a place, we run in the stead of a member that waits for a lock.
 * That at most doubles the places; beyond it, we report the deadlock.
 */
static bool
stand_in_for_lock_waiter(int64 waited_ns)
{
	ResGroupSlot *slot = MyResGroup.slot;
	int			blocked = 0;
	int			running = resgroup_places_held(slot);
	double		places = slot->options[RESGROUP_OPT_MAX_CONCURRENCY];
	bool		admitted;

	for (ProcNumber procno = 0; procno < ResGroupNumProcs; procno++)
	{
		if ((GetPGProcByNumber(procno)->waitLock != NULL || awaits_safe_snapshot(procno)) &&
			place_of(procno) == MyResGroup.groupid)
			blocked++;
	}

	admitted = running - blocked < places && running < 2 * places;
	if (admitted)
		resgroup_places_jump_queue(MyResGroup);

	if (!admitted && blocked >= running && waited_ns >= DeadlockTimeout * NS_PER_MS)
		ereport(ERROR,
				errcode(ERRCODE_T_R_DEADLOCK_DETECTED),
				errmsg("deadlock detected"),
				errdetail("This session holds a lock that others wait for, and waits in the queue of a resource group whose running transactions all wait for locks."));
	return admitted;
}

static int64
queue_remaining_ns(int64 now_ns, ResGroupResource *resource)
{
	ResGroupSlot *slot = MyResGroup.slot;
	int64		waited_ns = now_ns - queued_at_ns;
	int64		timeout_ns;
	NameData	name;
	bool		done;

	SpinLockAcquire(&slot->mutex);
	done = !resgroup_handle_is_live(MyResGroup) ||
		resgroup_place_of(MyResGroupProc).state != RESGROUP_PLACE_QUEUED;
	timeout_ns = ceil(slot->options[RESGROUP_OPT_QUEUE_TIMEOUT] * NS_PER_MS);
	name = slot->name;
	SpinLockRelease(&slot->mutex);

	if (done || (blocks_place_holder() && stand_in_for_lock_waiter(waited_ns)))
		return 0;

	*resource = RESGROUP_CONCURRENCY;
	if (timeout_ns == 0)
		return PG_INT64_MAX;
	if (waited_ns < timeout_ns)
		return timeout_ns - waited_ns;

	INJECTION_POINT("resgroup-queue-timeout", NULL);
	ereport(ERROR,
			errcode(ERRCODE_QUERY_CANCELED),
			errmsg("canceling statement due to queue timeout"),
			errdetail("Resource group \"%s\" stayed at its \"%s\" for longer than its \"%s\".",
					  NameStr(name), "max_concurrency", "queue_timeout"));
}

static pg_noinline void
await_place(void)
{
	queued_at_ns = resgroup_now_ns();
	PG_TRY();
	{
		resgroup_wait(queue_remaining_ns);
	}
	PG_CATCH();
	{
		resgroup_places_leave();
		PG_RE_THROW();
	}
	PG_END_TRY();
}

/* Get a place in MyResGroup, unless we have one, giving up any other. */
void
resgroup_queue_enter(void)
{
	ResGroupPlace place = resgroup_place_of(MyResGroupProc);

	if (place.groupid == MyResGroup.groupid)
		return;
	if (place.state != RESGROUP_PLACE_NONE)
		resgroup_places_leave();
	if (!OidIsValid(MyResGroup.groupid))
		return;

	if (!resgroup_places_enter(MyResGroup))
		await_place();
	resgroup_usage_count(RESGROUP_CONCURRENCY, 1);
}

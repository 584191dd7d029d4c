/*-------------------------------------------------------------------------
 *
 * resgroup_queue.c
 *	  The queue behind max_concurrency.
 *
 * A group has so many places, and a transaction holds one while it runs.
 * Whoever frees a place hands it to the oldest waiter, under the mutex, so a
 * waiter that gives up has either a place or a queue entry to return.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/enforce/resgroup_queue.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <math.h>

#include "resgroup/resgroup_internal.h"
#include "utils/injection_point.h"
#include "utils/snapmgr.h"
#include "utils/wait_event.h"

/* The group in which we hold a place or wait for one */
static ResGroupHandle entered;
static int64 queued_at_ns;

ResGroupHandle
resgroup_queue_admitted_to(void)
{
	return entered;
}

/* The callers of these two hold the mutex. */
static bool
has_free_place(const ResGroupSlot *slot)
{
	double		places = slot->options[RESGROUP_OPT_MAX_CONCURRENCY];

	return places == 0 || slot->running < places;
}

static void
admit(ResGroupSlot *slot, ResGroupProc *proc)
{
	slot->running++;
	slot->admissions++;
	proc->admitted_to = slot->groupid;
}

void
resgroup_queue_admit_waiters(ResGroupHandle group)
{
	ResGroupSlot *slot = group.slot;

	for (;;)
	{
		ResGroupProc *next = NULL;

		SpinLockAcquire(&slot->mutex);
		if (resgroup_handle_is_live(group) && !dlist_is_empty(&slot->queue) &&
			has_free_place(slot))
		{
			next = dlist_container(ResGroupProc, queue_link,
								   dlist_pop_head_node(&slot->queue));
			admit(slot, next);
		}
		SpinLockRelease(&slot->mutex);

		if (next == NULL)
			return;
		SetLatch(&GetPGProcByNumber(next - ResGroupProcs)->procLatch);
	}
}

/* Give up our place, or our wait for one. */
void
resgroup_queue_leave(void)
{
	ResGroupHandle group = entered;
	ResGroupSlot *slot = group.slot;
	bool		others_wait = false;

	if (!OidIsValid(group.groupid))
		return;
	entered = RESGROUP_NO_HANDLE;

	/* Dropping a group empties its queue and places. */
	SpinLockAcquire(&slot->mutex);
	if (resgroup_handle_is_live(group))
	{
		if (OidIsValid(MyResGroupProc->admitted_to))
			slot->running--;
		else
			dlist_delete(&MyResGroupProc->queue_link);
		others_wait = !dlist_is_empty(&slot->queue);
	}
	MyResGroupProc->admitted_to = InvalidOid;
	SpinLockRelease(&slot->mutex);

	if (others_wait)
		resgroup_queue_admit_waiters(group);
}

/* The group in which a process, or its parallel leader, holds a place */
static Oid
place_of(ProcNumber procno)
{
	PGPROC	   *leader = GetPGProcByNumber(procno)->lockGroupLeader;

	return ResGroupProcs[leader ? GetNumberFromPGProc(leader) : procno].admitted_to;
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
	ResGroupSlot *slot = entered.slot;
	int			blocked = 0;
	bool		admitted = true;
	bool		all_blocked = false;

	for (ProcNumber procno = 0; procno < ResGroupNumProcs; procno++)
	{
		if ((GetPGProcByNumber(procno)->waitLock != NULL || awaits_safe_snapshot(procno)) &&
			place_of(procno) == entered.groupid)
			blocked++;
	}

	SpinLockAcquire(&slot->mutex);
	if (resgroup_handle_is_live(entered) && !OidIsValid(MyResGroupProc->admitted_to))
	{
		double		places = slot->options[RESGROUP_OPT_MAX_CONCURRENCY];

		admitted = slot->running - blocked < places && slot->running < 2 * places;
		all_blocked = (blocked >= slot->running);
		if (admitted)
		{
			dlist_delete(&MyResGroupProc->queue_link);
			admit(slot, MyResGroupProc);
		}
	}
	SpinLockRelease(&slot->mutex);

	if (!admitted && all_blocked && waited_ns >= DeadlockTimeout * NS_PER_MS)
		ereport(ERROR,
				errcode(ERRCODE_T_R_DEADLOCK_DETECTED),
				errmsg("deadlock detected"),
				errdetail("This session holds a lock that others wait for, and waits in the queue of a resource group whose running transactions all wait for locks."));
	return admitted;
}

static int64
queue_remaining_ns(int64 now_ns, ResGroupResource *resource)
{
	ResGroupSlot *slot = entered.slot;
	int64		waited_ns = now_ns - queued_at_ns;
	int64		timeout_ns;
	NameData	name;
	bool		done;

	SpinLockAcquire(&slot->mutex);
	done = !resgroup_handle_is_live(entered) || OidIsValid(MyResGroupProc->admitted_to);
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

/* Get a place in MyResGroup, unless we have one, giving up any other. */
void
resgroup_queue_enter(void)
{
	ResGroupSlot *slot = MyResGroup.slot;
	bool		must_wait = false;

	if (entered.groupid == MyResGroup.groupid)
		return;
	resgroup_queue_leave();
	if (!OidIsValid(MyResGroup.groupid))
		return;
	entered = MyResGroup;

	SpinLockAcquire(&slot->mutex);
	if (resgroup_handle_is_live(entered))
	{
		must_wait = !dlist_is_empty(&slot->queue) || !has_free_place(slot);
		if (must_wait)
			dlist_push_tail(&slot->queue, &MyResGroupProc->queue_link);
		else
			admit(slot, MyResGroupProc);
	}
	SpinLockRelease(&slot->mutex);

	if (!must_wait)
		return;

	queued_at_ns = resgroup_now_ns();
	PG_TRY();
	{
		resgroup_wait(queue_remaining_ns);
	}
	PG_CATCH();
	{
		resgroup_queue_leave();
		PG_RE_THROW();
	}
	PG_END_TRY();
}

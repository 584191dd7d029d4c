/*-------------------------------------------------------------------------
 *
 * resgroup_walk.c
 *	  Walks over the processes that wait for each other.
 *
 * A walk locks one partition of the lock table at a time, so its picture may be
 * inconsistent; it decides only who sleeps.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/enforce/resgroup_walk.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "enforce_layer.h"
#include "storage/predicate_internals.h"

void
resgroup_walk_add(ResGroupWalk *walk, PGPROC *proc)
{
	ProcNumber	procno = GetNumberFromPGProc(proc);

	if (procno >= ResGroupNumProcs || bms_is_member(procno, walk->seen))
		return;
	walk->seen = bms_add_member(walk->seen, procno);
	walk->procs = lappend(walk->procs, proc);
}

/* Add a process that waits for one in the walk. */
void
resgroup_walk_add_waiter(ResGroupWalk *walk, PGPROC *waiter)
{
	ResGroupProc *proc = &ResGroupProcs[GetNumberFromPGProc(waiter)];

	resgroup_walk_add(walk, waiter);
	if (proc->chain.home != MyResGroupChain->home || proc->is_favoured)
		walk->found_outsider = true;
}

/* A leader and its parallel workers finish, and let go, together. */
void
resgroup_walk_add_lock_group(ResGroupWalk *walk, PGPROC *proc)
{
	PGPROC	   *leader = proc->lockGroupLeader;
	dlist_iter	iter;

	if (leader == NULL)
		return;

	LWLockAcquire(LockHashPartitionLockByProc(leader), LW_SHARED);
	dlist_foreach(iter, &leader->lockGroupMembers)
		resgroup_walk_add(walk, dlist_container(PGPROC, lockGroupLink, iter.cur));
	LWLockRelease(LockHashPartitionLockByProc(leader));
}

void
resgroup_walk_end(ResGroupWalk *walk)
{
	list_free(walk->procs);
	bms_free(walk->seen);
}

/* Add the holders of the lock that a process waits for, if it waits. */
void
resgroup_walk_add_holders(ResGroupWalk *walk, PGPROC *waiter)
{
	LOCK	   *lock = waiter->waitLock;
	dlist_iter	own;
	dlist_iter	other;
	int			partition;

	if (lock == NULL)
		return;

	/* Only a guess, until we find the lock in the waiter's own list. */
	partition = LockHashPartition(LockTagHashCode(&lock->tag));

	LWLockAcquire(LockHashPartitionLockByIndex(partition), LW_SHARED);
	dlist_foreach(own, &waiter->myProcLocks[partition])
	{
		if (dlist_container(PROCLOCK, procLink, own.cur)->tag.myLock != lock)
			continue;

		dlist_foreach(other, &lock->procLocks)
		{
			PROCLOCK   *proclock = dlist_container(PROCLOCK, lockLink, other.cur);

			if (proclock->holdMask != 0)
				resgroup_walk_add(walk, proclock->tag.myProc);
		}
		break;
	}
	LWLockRelease(LockHashPartitionLockByIndex(partition));
}

/* Add those who wait for a held lock, or queue behind someone who does. */
static void
add_lock_waiters(ResGroupWalk *walk, PROCLOCK *held)
{
	LOCK	   *lock = held->tag.myLock;
	const LOCKMASK *conflicts = GetLocksMethodTable(lock)->conflictTab;
	LOCKMASK	in_the_way = held->holdMask;
	dlist_iter	iter;

	dclist_foreach(iter, &lock->waitProcs)
	{
		PGPROC	   *waiter = dlist_container(PGPROC, links, iter.cur);

		if (conflicts[waiter->waitLockMode] & in_the_way)
		{
			resgroup_walk_add_waiter(walk, waiter);
			in_the_way |= LOCKBIT_ON(waiter->waitLockMode);
		}
	}
}

/* Returns true if any lock of the holder has a queue, blocked by it or not. */
bool
resgroup_walk_add_waiters(ResGroupWalk *walk, PGPROC *holder)
{
	bool		contended = false;

	for (int partition = 0; partition < NUM_LOCK_PARTITIONS; partition++)
	{
		dlist_iter	iter;

		if (dlist_is_empty(&holder->myProcLocks[partition]))
			continue;

		LWLockAcquire(LockHashPartitionLockByIndex(partition), LW_SHARED);
		dlist_foreach(iter, &holder->myProcLocks[partition])
		{
			PROCLOCK   *proclock = dlist_container(PROCLOCK, procLink, iter.cur);

			if (proclock->holdMask != 0 && proclock->tag.myLock->waitMask != 0)
			{
				contended = true;
				add_lock_waiters(walk, proclock);
			}
		}
		LWLockRelease(LockHashPartitionLockByIndex(partition));
	}
	return contended;
}

/*
 * Add the DEFERRABLE transactions that wait for a process, or for any if that
 * is NULL.  Returns true if there is one.
 */
bool
resgroup_walk_add_deferrable(ResGroupWalk *walk, PGPROC *blocker)
{
	int		   *pids = NULL;
	bool		found = false;

	for (ProcNumber procno = 0; procno < ResGroupNumProcs; procno++)
	{
		PGPROC	   *waiter = GetPGProcByNumber(procno);
		int			npids;

		if (!ResGroupProcs[procno].awaits_safe_snapshot)
			continue;
		if (pids == NULL)
			pids = palloc_array(int, MaxBackends);

		npids = GetSafeSnapshotBlockingPids(waiter->pid, pids, MaxBackends);
		for (int i = 0; i < npids; i++)
		{
			if (blocker != NULL && pids[i] != blocker->pid)
				continue;
			resgroup_walk_add_waiter(walk, waiter);
			found = true;
		}
	}
	if (pids != NULL)
		pfree(pids);
	return found;
}

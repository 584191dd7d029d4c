/*-------------------------------------------------------------------------
 *
 * resgroup_locks.c
 *	  Finding out whether a waiting member keeps others waiting.
 *
 * A process that starts to wait for a lock follows the chain of holders, flags
 * them and wakes them.  A flagged member follows the chains the other way, to
 * see who is behind it.  Both lock one partition at a time, so the picture may
 * be inconsistent; it decides only who sleeps.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/enforce/resgroup_locks.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "enforce_layer.h"
#include "nodes/bitmapset.h"

/* A breadth-first walk over processes */
typedef struct ProcWalk
{
	List	   *procs;
	Bitmapset  *seen;
} ProcWalk;

static void
walk_add(ProcWalk *walk, PGPROC *proc)
{
	ProcNumber	procno = GetNumberFromPGProc(proc);

	if (procno >= ResGroupNumProcs || bms_is_member(procno, walk->seen))
		return;
	walk->seen = bms_add_member(walk->seen, procno);
	walk->procs = lappend(walk->procs, proc);
}

/* A leader and its parallel workers finish, and let go, together. */
static void
walk_add_lock_group(ProcWalk *walk, PGPROC *proc)
{
	PGPROC	   *leader = proc->lockGroupLeader;
	dlist_iter	iter;

	if (leader == NULL)
		return;

	LWLockAcquire(LockHashPartitionLockByProc(leader), LW_SHARED);
	dlist_foreach(iter, &leader->lockGroupMembers)
		walk_add(walk, dlist_container(PGPROC, lockGroupLink, iter.cur));
	LWLockRelease(LockHashPartitionLockByProc(leader));
}

static void
walk_end(ProcWalk *walk)
{
	list_free(walk->procs);
	bms_free(walk->seen);
}

/* Add the holders of the lock that a process waits for, if it waits. */
static void
walk_add_holders(ProcWalk *walk, PGPROC *waiter)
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
				walk_add(walk, proclock->tag.myProc);
		}
		break;
	}
	LWLockRelease(LockHashPartitionLockByIndex(partition));
}

/* Add those who wait for a held lock, or queue behind someone who does. */
static void
walk_add_lock_waiters(ProcWalk *walk, PROCLOCK *held)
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
			walk_add(walk, waiter);
			in_the_way |= LOCKBIT_ON(waiter->waitLockMode);
		}
	}
}

/* Returns true if any lock of the holder has a queue, blocked by it or not. */
static bool
walk_add_waiters(ProcWalk *walk, PGPROC *holder)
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
				walk_add_lock_waiters(walk, proclock);
			}
		}
		LWLockRelease(LockHashPartitionLockByIndex(partition));
	}
	return contended;
}

static void
walk_add_pin_waiters(ProcWalk *walk)
{
	for (ProcNumber procno = 0; procno < ResGroupNumProcs; procno++)
	{
		Buffer		buffer = ResGroupProcs[procno].awaited_pin;

		if (buffer != InvalidBuffer && BufferIsPinnedByMe(buffer))
			walk_add(walk, GetPGProcByNumber(procno));
	}
}

/* Does a process that passes the test wait for us, directly or not? */
bool
resgroup_locks_block_any(ResGroupProcTest test)
{
	bool		pins_awaited = pg_atomic_read_u32(&ResGroupCtl->pin_waiters) > 0;
	ProcWalk	walk = {0};
	bool		contended = false;
	bool		found = false;

	if (!MyResGroupProc->may_block_others && !pins_awaited)
		return false;

	/* A waiter that we miss below sets the flag again. */
	MyResGroupProc->may_block_others = false;
	pg_memory_barrier();

	walk_add(&walk, MyProc);
	if (pins_awaited)
		walk_add_pin_waiters(&walk);

	foreach_ptr(PGPROC, proc, walk.procs)
	{
		if (proc != MyProc && test(GetNumberFromPGProc(proc)))
		{
			found = true;
			break;
		}
		walk_add_lock_group(&walk, proc);
		contended |= walk_add_waiters(&walk, proc);
	}
	walk_end(&walk);

	if (contended)
		MyResGroupProc->may_block_others = true;
	return found;
}

/*
 * Have a member think again about sleeping.  One that is about to sleep shows
 * no sign of it yet, so its latch is set regardless.
 */
static void
alert(ProcNumber procno)
{
	ResGroupProc *proc = &ResGroupProcs[procno];

	if (!OidIsValid(proc->group.groupid) || procno == MyProcNumber)
		return;
	proc->may_block_others = true;
	if (GetPGProcByNumber(procno)->waitLock == NULL)
		SetLatch(&GetPGProcByNumber(procno)->procLatch);
}

static bool
any_group_in_use(void)
{
	return pg_atomic_read_u32(&ResGroupCtl->slots_in_use) > 0;
}

/* Called once we are in a lock's wait queue. */
void
ResGroupBeforeLockWait(void)
{
	ProcWalk	walk = {0};

	if (!any_group_in_use())
		return;

	/* Those ahead in the queue are not alerted, yet block us once granted. */
	MyResGroupProc->may_block_others = true;

	walk_add(&walk, MyProc);
	foreach_ptr(PGPROC, proc, walk.procs)
	{
		alert(GetNumberFromPGProc(proc));
		walk_add_lock_group(&walk, proc);
		walk_add_holders(&walk, proc);
	}
	walk_end(&walk);
}

/*
 * Announce the buffer whose pins we wait to see released, or InvalidBuffer
 * when we stop.  Nobody records who holds a pin, so all members are alerted.
 */
void
ResGroupAwaitPin(Buffer buffer)
{
	ResGroupProc *self = &ResGroupProcs[MyProcNumber];

	if (self->awaited_pin != InvalidBuffer)
		pg_atomic_fetch_sub_u32(&ResGroupCtl->pin_waiters, 1);
	self->awaited_pin = buffer;
	if (buffer == InvalidBuffer)
		return;
	pg_atomic_fetch_add_u32(&ResGroupCtl->pin_waiters, 1);

	if (!any_group_in_use())
		return;
	for (ProcNumber procno = 0; procno < ResGroupNumProcs; procno++)
		alert(procno);
}

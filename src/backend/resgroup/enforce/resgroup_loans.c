/*-------------------------------------------------------------------------
 *
 * resgroup_loans.c
 *	  Loans: a member neither sleeps nor queues while an outsider waits for it.
 *
 * A process that starts to wait for a lock follows the chain of holders, flags
 * them and wakes them.  A flagged member follows the chains the other way, to
 * see who is behind it.
 *
 * Some waits are not in the lock table: for a buffer pin, for a safe snapshot,
 * replay's for a query, and a member's for another of its program's connections.
 * Those are announced to all members, who then look for them until none is left.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/enforce/resgroup_loans.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "enforce_layer.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"
#include "utils/wait_event.h"

/* A loan is taken to last this long, to spare the lock table. */
#define LOAN_CHECK_NS (1 * NS_PER_MS)

static int64 granted_until_ns = 0;
static LocalTransactionId granted_to = InvalidLocalTransactionId;

static bool
holds_up_replay(PGPROC *proc)
{
	LocalTransactionId awaited = ResGroupProcs[GetNumberFromPGProc(proc)].awaited_by_replay;

	return LocalTransactionIdIsValid(awaited) && awaited == proc->vxid.lxid;
}

/* Is any announced wait still going on? */
static bool
announced_wait_remains(void)
{
	ResGroupWalk walk = {0};
	bool		found;

	for (ProcNumber procno = 0; procno < ResGroupNumProcs; procno++)
	{
		ResGroupProc *proc = &ResGroupProcs[procno];
		PGPROC	   *pgproc = GetPGProcByNumber(procno);

		if (proc->awaited_pin != InvalidBuffer || holds_up_replay(pgproc) ||
			(proc->awaits_member && pgproc->waitLock != NULL))
			return true;
	}
	found = resgroup_walk_add_deferrable(&walk, NULL);
	resgroup_walk_end(&walk);
	return found;
}

/*
 * A fellow member that waits for its client or for another server may well be
 * waiting for us, as the leader of a parallel pg_dump does.  We cannot know,
 * and go by role and database.  For one that waits for its client, only a
 * transaction under way gets a loan, or one forgotten session would lift the
 * limits for all.
 */
static bool
may_wait_for_us(ProcNumber procno)
{
	PGPROC	   *pgproc = GetPGProcByNumber(procno);
	uint32		event = pgproc->wait_event_info;

	if (!ResGroupProcs[procno].may_block_others ||
		ResGroupProcs[procno].chain.home != MyResGroupChain->home ||
		pgproc->roleId != MyProc->roleId || pgproc->databaseId != MyDatabaseId)
		return false;
	return resgroup_wait_class(event) == PG_WAIT_EXTENSION || event == WAIT_EVENT_APPEND_READY ||
		(resgroup_wait_class(event) == PG_WAIT_CLIENT && FirstSnapshotSet);
}

static void
add_announced_waiters(ResGroupWalk *walk)
{
	for (ProcNumber procno = 0; procno < ResGroupNumProcs; procno++)
	{
		Buffer		buffer = ResGroupProcs[procno].awaited_pin;

		if (buffer != InvalidBuffer && BufferIsPinnedByMe(buffer))
			resgroup_walk_add_waiter(walk, GetPGProcByNumber(procno));
		else if (may_wait_for_us(procno))
			resgroup_walk_add(walk, GetPGProcByNumber(procno));
	}
}

/* Does a process outside our group wait for us, directly or not? */
static bool
blocks_outsider(void)
{
	static uint32 dismissed = 0;
	uint32		announced = pg_atomic_read_membarrier_u32(&ResGroupCtl->announced_waits);
	ResGroupWalk walk = {0};
	bool		contended = false;

	if (announced != dismissed && !announced_wait_remains())
		dismissed = announced;
	if (!MyResGroupProc->may_block_others && announced == dismissed)
		return false;

	/* A waiter that we miss below sets the flag again. */
	MyResGroupProc->may_block_others = false;
	pg_memory_barrier();

	resgroup_walk_add(&walk, MyProc);
	if (announced != dismissed)
		add_announced_waiters(&walk);

	foreach_ptr(PGPROC, proc, walk.procs)
	{
		resgroup_walk_add_lock_group(&walk, proc);
		contended |= resgroup_walk_add_waiters(&walk, proc);
		if (announced != dismissed)
		{
			resgroup_walk_add_deferrable(&walk, proc);
			walk.found_outsider |= holds_up_replay(proc);
		}
		if (walk.found_outsider)
			break;
	}
	resgroup_walk_end(&walk);

	if (contended)
		MyResGroupProc->may_block_others = true;
	return walk.found_outsider;
}

/* Were we given a loan just now? */
bool
resgroup_loans_in_force(int64 now_ns)
{
	return now_ns < granted_until_ns && granted_to == MyProc->vxid.lxid;
}

bool
resgroup_loans_granted(ResGroupResource resource, int64 now_ns)
{
	if (resgroup_loans_in_force(now_ns))
		return true;
	if (!blocks_outsider())
		return false;
	if (granted_to != MyProc->vxid.lxid)
		resgroup_usage_count_event(resource, RESGROUP_EVENT_LOAN);
	granted_until_ns = now_ns + LOAN_CHECK_NS;
	granted_to = MyProc->vxid.lxid;
	return true;
}

/* Have every member that waits think again. */
static void
announce(void)
{
	pg_atomic_fetch_add_u32(&ResGroupCtl->announced_waits, 1);
	if (pg_atomic_read_u32(&ResGroupCtl->attached) == 0)
		return;

	for (ProcNumber procno = 0; procno < ResGroupNumProcs; procno++)
	{
		if (ResGroupProcs[procno].is_waiting)
			resgroup_proc_wake(&ResGroupProcs[procno]);
	}
}

/* Called once we are in a lock's wait queue. */
void
ResGroupBeforeLockWait(void)
{
	ResGroupProc *self = &ResGroupProcs[MyProcNumber];
	ResGroupWalk walk = {0};
	bool		awaits_member = false;

	if (pg_atomic_read_u32(&ResGroupCtl->attached) == 0)
		return;

	/* Those ahead in the queue are not flagged, yet block us once granted. */
	self->may_block_others = true;

	resgroup_walk_add(&walk, MyProc);
	foreach_ptr(PGPROC, pgproc, walk.procs)
	{
		ResGroupProc *proc = &ResGroupProcs[GetNumberFromPGProc(pgproc)];

		if (proc != self && proc->chain.home != NULL)
		{
			proc->may_block_others = true;
			pg_memory_barrier();
			if (proc->is_waiting)
				resgroup_proc_wake(proc);
			awaits_member |= (proc->chain.home != self->chain.home || self->is_favoured);
		}
		resgroup_walk_add_lock_group(&walk, pgproc);
		resgroup_walk_add_holders(&walk, pgproc);
	}
	resgroup_walk_end(&walk);

	/* That member may itself wait for another, in a way that we cannot see. */
	self->awaits_member = awaits_member;
	if (awaits_member)
		announce();
}

/* We wait for a buffer's pins to go, or with InvalidBuffer no longer do. */
void
ResGroupAwaitPin(Buffer buffer)
{
	ResGroupProcs[MyProcNumber].awaited_pin = buffer;
	if (buffer != InvalidBuffer)
		announce();
}

/* The flag only says whom to ask about, so an error may leave it set. */
void
ResGroupAwaitSafeSnapshot(bool waiting)
{
	ResGroupProcs[MyProcNumber].awaits_safe_snapshot = waiting;
	if (waiting)
		announce();
}

/* Replay waits for the transactions in this list, up to an invalid one. */
void
ResGroupAwaitTransactions(const VirtualTransactionId *vxids)
{
	for (; VirtualTransactionIdIsValid(*vxids); vxids++)
	{
		if (vxids->procNumber != INVALID_PROC_NUMBER && vxids->procNumber < ResGroupNumProcs)
			ResGroupProcs[vxids->procNumber].awaited_by_replay = vxids->localTransactionId;
	}
	announce();
}

/*
 * A command such as CREATE INDEX CONCURRENTLY gives up its session lock just
 * before its last commit.  A member may sleep in between, and whoever took the
 * table then would trip over its uncommitted changes, so it keeps the lock.
 */
void
ResGroupBeforeSessionUnlock(LockRelId *relid, LOCKMODE lockmode)
{
	if (ResGroupSessionActive && IsTransactionState() &&
		TransactionIdIsValid(GetTopTransactionIdIfAny()))
		LockRelationId(relid, lockmode);
}

/*-------------------------------------------------------------------------
 *
 * resgroup_safepoint.c
 *	  Where a member may sleep.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/enforce/resgroup_safepoint.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "catalog/pg_class_d.h"
#include "catalog/pg_database_d.h"
#include "enforce_layer.h"
#include "replication/logicalworker.h"
#include "storage/ipc.h"
#include "utils/snapmgr.h"

/*
 * Locks that others take in passing and expect to get at once.  Only a lock
 * that is held for one bounded step may count; a loan covers the rest.  A
 * process holds one or two at a time, and more than fit go unprotected.
 */
#define MAX_BRIEF_LOCKS 8

/* Set around the one place where a base backup may wait */
bool		ResGroupInBaseBackup = false;

static const LOCALLOCK *brief_locks[MAX_BRIEF_LOCKS];
static int	nbrief_locks = 0;

static bool
lock_is_brief(const LOCALLOCK *locallock)
{
	const LOCKTAG *tag = &locallock->tag.lock;

	switch (tag->locktag_type)
	{
		case LOCKTAG_RELATION_EXTEND:
			return true;
		case LOCKTAG_TUPLE:
			/* only the locks of in-place updates */
			return tag->locktag_field2 == RelationRelationId ||
				tag->locktag_field2 == DatabaseRelationId;
		default:
			return false;
	}
}

/* May report a lock twice, or the release of one that was never granted. */
void
ResGroupNoteLock(const LOCALLOCK *locallock, bool acquired)
{
	int			i = 0;

	while (i < nbrief_locks && brief_locks[i] != locallock)
		i++;

	if (acquired)
	{
		if (i == nbrief_locks && i < MAX_BRIEF_LOCKS && lock_is_brief(locallock))
			brief_locks[nbrief_locks++] = locallock;
	}
	else if (i < nbrief_locks)
	{
		brief_locks[i] = brief_locks[--nbrief_locks];
		resgroup_interrupt_retry();
	}
}

bool
resgroup_safepoint_in_command(void)
{
	if (proc_exit_inprogress || !IsNormalProcessingMode())
		return false;
	return IsCommandInProgress() || AmBackgroundWorkerProcess() ||
		AmAutoVacuumWorkerProcess() || ResGroupInBaseBackup;
}

static bool
is_committing(void)
{
	return MyResGroupPhase == RESGROUP_PHASE_COMMITTING ||
		MyResGroupPhase == RESGROUP_PHASE_COMMITTING_WITHIN;
}

/* Would an error here fail a statement, and do no more than that? */
bool
resgroup_safepoint_may_fail(void)
{
	return CritSectionCount == 0 && resgroup_safepoint_in_command() && IsTransactionState() &&
		!is_committing() && MyResGroupPhase != RESGROUP_PHASE_CONTROL &&
		!InitializingParallelWorker && !ErrorIsBeingHandled();
}

bool
resgroup_safepoint_reached(void)
{
	return INTERRUPTS_CAN_BE_PROCESSED() &&
		resgroup_safepoint_in_command() &&
		(IsTransactionState() || ResGroupInBaseBackup) &&
		!is_committing() &&
		MyResGroupPhase != RESGROUP_PHASE_WAITING &&
		!InitializingParallelWorker &&
		nbrief_locks == 0 &&
		MyProc->delayChkptFlags == 0 &&
		GetAwaitedLock() == NULL;
}

/* May this process be made to sleep or to queue, here and now? */
bool
resgroup_safepoint_may_wait(void)
{
	switch (MyResGroupPhase)
	{
		case RESGROUP_PHASE_WORKING:
			return resgroup_safepoint_reached();
		case RESGROUP_PHASE_BETWEEN:
		case RESGROUP_PHASE_LIGHT:
			return (ActiveSnapshotSet() || IsLogicalWorker() || ResGroupInBaseBackup) &&
				resgroup_safepoint_reached();
		case RESGROUP_PHASE_CONTROL:
		case RESGROUP_PHASE_COMMITTING:
		case RESGROUP_PHASE_COMMITTING_WITHIN:
		case RESGROUP_PHASE_WAITING:
			return false;
	}
	pg_unreachable();
}

/* Check the rules against the lock manager's records, not against ours. */
void
resgroup_safepoint_assert(void)
{
#ifdef USE_ASSERT_CHECKING
	HASH_SEQ_STATUS status;
	LOCALLOCK  *locallock;

	Assert(resgroup_safepoint_reached());
	Assert(MyProc->waitLock == NULL);

	hash_seq_init(&status, GetLockMethodLocalHash());
	while ((locallock = hash_seq_search(&status)) != NULL)
	{
		const LOCKTAG *tag = &locallock->tag.lock;
		bool		is_notify_lock = (tag->locktag_type == LOCKTAG_OBJECT &&
									  tag->locktag_field2 == DatabaseRelationId &&
									  tag->locktag_field3 == InvalidOid);

		Assert(locallock->nLocks == 0 || !(lock_is_brief(locallock) || is_notify_lock));
	}
#endif
}

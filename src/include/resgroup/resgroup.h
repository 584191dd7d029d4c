/*-------------------------------------------------------------------------
 *
 * resgroup.h
 *	  The resource manager's hooks in the rest of the server.
 *
 * The inline functions sit on hot paths.  In a process that is in no group
 * each costs one test.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/include/resgroup/resgroup.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef RESGROUP_H
#define RESGROUP_H

#include <signal.h>

#include "resgroup/resgroup_phase.h"
#include "storage/buf.h"
#include "storage/lock.h"
#include "storage/sinval.h"
#include "utils/rel.h"
#include "utils/snapshot.h"

/* CPU is charged in microseconds, and the other rates in bytes. */
typedef enum ResGroupResource
{
	/* rates */
	RESGROUP_CPU,
	RESGROUP_DIRTY,
	RESGROUP_WAL,
	RESGROUP_READ,
	RESGROUP_TEMP,
#define RESGROUP_NUM_RATES		(RESGROUP_TEMP + 1)

	RESGROUP_CONCURRENCY,
	RESGROUP_SESSIONS,
#define RESGROUP_NUM_TOTALS		(RESGROUP_SESSIONS + 1)

	/* amounts that are held, and have no running total */
	RESGROUP_MEMORY,
	RESGROUP_TEMP_SPACE,
#define RESGROUP_NUM_RESOURCES	(RESGROUP_TEMP_SPACE + 1)
} ResGroupResource;

/* What this process may use before it turns to its group again */
extern PGDLLIMPORT int64 ResGroupBalance[RESGROUP_NUM_RATES];

extern PGDLLIMPORT volatile sig_atomic_t ResGroupInterruptPending;
extern PGDLLIMPORT int ResGroupWorkerSlot;

/* If set, it is called about once a second while this process waits. */
extern PGDLLIMPORT void (*ResGroupKeepAlive) (void);

extern Size ResGroupShmemSize(void);
extern void ResGroupShmemInit(void);
extern void ResGroupSaveStats(void);
extern void ResGroupDiscardStats(void);
extern void ResGroupInitProcess(void);
extern void ResGroupInitSession(Snapshot snapshot);
extern void ResGroupAtConfigReload(void);
extern void ResGroupRegisterWorker(int worker_slot);

struct XLogReaderState;
extern void ResGroupReplayChange(struct XLogReaderState *record);
extern void ResGroupReplayCommit(TransactionId xid,
								 const SharedInvalidationMessage *msgs, int nmsgs);

extern void HandleResGroupSignal(void);
extern void ProcessResGroupInterrupt(void);
extern void ResGroupDeferInterrupts(void);
extern void ResGroupResumeInterrupts(void);

extern void ResGroupNoteLock(const LOCALLOCK *locallock, bool acquired);
extern void ResGroupBeforeLockWait(void);
extern void ResGroupAfterLockWait(void);
extern void ResGroupAwaitPin(Buffer buffer);
extern void ResGroupAwaitSafeSnapshot(bool waiting);
extern void ResGroupAwaitTransactions(const VirtualTransactionId *vxids);
extern void ResGroupBeforeSessionUnlock(LockRelId *relid, LOCKMODE lockmode);

extern void ResGroupAccountIo(ProcNumber owner);
extern bool ResGroupMayStartParallelWorker(void);
extern void ResGroupAtReplicationCommand(void);
extern void ResGroupAtBackupRead(int64 bytes);
struct VacuumCutoffs;
extern void ResGroupAtVacuum(const struct VacuumCutoffs *cutoffs);
extern bool ResGroupAdmitAnalyze(Relation table);
extern bool ResGroupAdmitSummarizing(Relation table, Relation index);

struct ExplainState;
extern int64 ResGroupThrottledTime(void);
extern void ResGroupExplainThrottleTime(struct ExplainState *es,
										int64 throttled_before);

extern int	errcontext_resource_group(void);
extern void ResGroupAppendName(StringInfo buf, int padding);
extern int	ResGroupAddBlockers(int blocked_pid, Datum **pids, int npids);

/* out-of-line parts of the functions below */
extern void resgroup_meter_refill(ResGroupResource rate);
extern void resgroup_meter_catalog_change(void);

/* defined by our patches, in postgres.c, elog.c, bufmgr.c and bgworker.c */
extern bool ErrorIsBeingHandled(void);
extern bool IsCommandInProgress(void);
extern bool BufferIsPinnedByMe(Buffer buffer);
extern bool BackgroundWorkerSlotInUse(int slotno, int *flags);

/*
 * Count work against this process's group.  Never sleeps or fails, and leaves
 * errno alone, so it is safe in a critical section.
 */
static inline void
ResGroupCharge(ResGroupResource rate, int64 amount)
{
	ResGroupBalance[rate] -= amount;
	if (unlikely(ResGroupBalance[rate] < 0))
		resgroup_meter_refill(rate);
}

static inline void
ResGroupAtCatalogChange(void)
{
	if (unlikely(ResGroupSessionActive))
		resgroup_meter_catalog_change();
}

/* Could a lock of this type forbid sleeping?  The range makes it one test. */
static inline bool
ResGroupTracksLockType(LockTagType type)
{
	return type >= LOCKTAG_RELATION_EXTEND && type <= LOCKTAG_TUPLE;
}

#endif							/* RESGROUP_H */

/*-------------------------------------------------------------------------
 *
 * test_safepoint.c
 *	  Ways to be in debt at awkward moments.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/test/resgroup/test_safepoint.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/select.h>
#include <time.h>

#include "access/relation.h"
#include "catalog/pg_class_d.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "resgroup/resgroup.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/builtins.h"
#include "utils/wait_event.h"

PG_MODULE_MAGIC;

static void
run_into_debt(void)
{
	ResGroupCharge(RESGROUP_DIRTY, BLCKSZ);
	CHECK_FOR_INTERRUPTS();
}

/*
 * Run into debt in a state that forbids sleeping, report having got through
 * it, and leave it.  The caller's limit is so low that any sleep is endless.
 */
PG_FUNCTION_INFO_V1(test_debt_while);
Datum
test_debt_while(PG_FUNCTION_ARGS)
{
	char	   *state = text_to_cstring(PG_GETARG_TEXT_PP(0));
	Relation	rel = relation_open(RelationRelationId, AccessShareLock);
	ItemPointerData tid;
	bool		left_pending = false;

	ItemPointerSet(&tid, 0, 1);

#define IN_STATE(name, enter, leave) \
	if (strcmp(state, name) == 0) \
	{ \
		enter; \
		run_into_debt(); \
		left_pending = InterruptPending; \
		ereport(NOTICE, errmsg("awake, %s", left_pending ? "pending" : "not pending")); \
		leave; \
	}

	IN_STATE("extension lock",
			 LockRelationForExtension(rel, ExclusiveLock),
			 UnlockRelationForExtension(rel, ExclusiveLock));
	IN_STATE("page lock",
			 LockPage(rel, 0, ExclusiveLock),
			 UnlockPage(rel, 0, ExclusiveLock));
	IN_STATE("frozen ids lock",
			 LockDatabaseFrozenIds(ExclusiveLock),
			 (void) 0);
	IN_STATE("in-place lock",
			 LockTuple(rel, &tid, InplaceUpdateTupleLock),
			 UnlockTuple(rel, &tid, InplaceUpdateTupleLock));
	IN_STATE("cancel holdoff",
			 HOLD_CANCEL_INTERRUPTS(),
			 RESUME_CANCEL_INTERRUPTS());
	IN_STATE("checkpoint delay",
			 MyProc->delayChkptFlags |= DELAY_CHKPT_START,
			 MyProc->delayChkptFlags &= ~DELAY_CHKPT_START);

	relation_close(rel, AccessShareLock);
	PG_RETURN_VOID();
}

/* Sleep in the middle of another wait, and say what that wait finds after. */
PG_FUNCTION_INFO_V1(test_debt_inside_wait);
Datum
test_debt_inside_wait(PG_FUNCTION_ARGS)
{
	int64		throttled_before = ResGroupThrottledTime();
	int			errno_after;
	uint32		event_after;

	SetLatch(MyLatch);
	pgstat_report_wait_start(WAIT_EVENT_PG_SLEEP);
	errno = EXDEV;
	run_into_debt();
	errno_after = errno;
	event_after = *my_wait_event_info;
	pgstat_report_wait_end();

	PG_RETURN_TEXT_P(cstring_to_text(psprintf("slept %d, latch %d, event %d, errno %d",
											  ResGroupThrottledTime() > throttled_before,
											  MyLatch->is_set != 0,
											  event_after == WAIT_EVENT_PG_SLEEP,
											  errno_after == EXDEV)));
}

PG_FUNCTION_INFO_V1(test_usleep);
Datum
test_usleep(PG_FUNCTION_ARGS)
{
	CHECK_FOR_INTERRUPTS();
	pg_usleep(PG_GETARG_INT32(0));
	PG_RETURN_VOID();
}

/* Wait as a careless extension does.  Returns false if a signal cut it short. */
PG_FUNCTION_INFO_V1(test_select);
Datum
test_select(PG_FUNCTION_ARGS)
{
	int			ms = PG_GETARG_INT32(0);
	struct timeval timeout = {.tv_sec = ms / 1000,.tv_usec = ms % 1000 * 1000};

	CHECK_FOR_INTERRUPTS();
	PG_RETURN_BOOL(select(0, NULL, NULL, NULL, &timeout) == 0);
}

/* Dirty this many pages, as far as the meter knows, all at once. */
PG_FUNCTION_INFO_V1(test_lump);
Datum
test_lump(PG_FUNCTION_ARGS)
{
	ResGroupCharge(RESGROUP_DIRTY, (int64) PG_GETARG_INT32(0) * BLCKSZ);
	PG_RETURN_VOID();
}

/* Use this many milliseconds of CPU time with no check for interrupts. */
PG_FUNCTION_INFO_V1(test_spin);
Datum
test_spin(PG_FUNCTION_ARGS)
{
	clock_t		end = clock() + PG_GETARG_INT32(0) * (CLOCKS_PER_SEC / 1000);

	while (clock() < end)
		continue;
	PG_RETURN_VOID();
}

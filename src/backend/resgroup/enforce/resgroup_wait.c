/*-------------------------------------------------------------------------
 *
 * resgroup_wait.c
 *	  The wait loop, for throttling and for the queue.
 *
 * We wait inside CHECK_FOR_INTERRUPTS(), which may itself be in the middle of
 * another wait, so we leave everything as that wait expects to find it.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/enforce/resgroup_wait.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/parallel.h"
#include "enforce_layer.h"
#include "storage/aio.h"
#include "utils/wait_event.h"

/* Bounds the age of wait statistics, and of a decision not to lend. */
#define MAX_NAP_NS (1 * NS_PER_S)

static void
count_wait(ResGroupResource resource, bool is_new, int64 duration_ns)
{
	if (resgroup_handle_is_live(MyResGroup))
		resgroup_usage_count_wait(MyResGroup.slot, resource, is_new, duration_ns);

	pg_atomic_fetch_add_u64(&MyResGroupProc->throttled_ns, duration_ns);
	if (IsParallelWorker())
		pg_atomic_fetch_add_u64(&ResGroupProcs[ParallelLeaderProcNumber].workers_throttled_ns,
								duration_ns);
}

static void
wait_loop(ResGroupWaitCheck remaining_ns)
{
	int64		now_ns = resgroup_now_ns();
	int			previous = RESGROUP_NOT_WAITING;
	ResGroupResource resource;
	int64		wait_ns;

	while ((wait_ns = remaining_ns(now_ns, &resource)) > 0)
	{
		long		nap_ms = (Min(wait_ns, MAX_NAP_NS) + NS_PER_MS - 1) / NS_PER_MS;
		int64		start_ns = now_ns;

		MyResGroupProc->waiting_for = resource;
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 nap_ms, ResGroupResources[resource].wait_event);
		ResetLatch(MyLatch);

		now_ns = resgroup_now_ns();
		count_wait(resource, (int) resource != previous, now_ns - start_ns);
		previous = resource;

		CHECK_FOR_INTERRUPTS();
	}
}

/*
 * Wait until the callback returns zero.  Otherwise it returns the longest
 * time to wait before asking again, and says which resource we wait for.
 */
void
resgroup_wait(ResGroupWaitCheck remaining_ns)
{
	uint32		outer_wait_event = *my_wait_event_info;
	ResGroupPhase outer_phase = MyResGroupPhase;

	/* Others may be waiting for reads that we have not submitted yet. */
	pgaio_submit_staged();
	resgroup_safepoint_assert();

	MyResGroupPhase = RESGROUP_PHASE_WAITING;
	PG_TRY();
	{
		wait_loop(remaining_ns);
	}
	PG_FINALLY();
	{
		MyResGroupPhase = outer_phase;
		MyResGroupProc->waiting_for = RESGROUP_NOT_WAITING;
		pgstat_report_wait_start(outer_wait_event);

		/* We may have swallowed a wake-up that was meant for our caller. */
		SetLatch(MyLatch);
	}
	PG_END_TRY();

	/* A tick that fired meanwhile has not been served. */
	resgroup_interrupt_retry();
}

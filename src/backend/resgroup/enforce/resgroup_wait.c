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

#include <signal.h>

#include "access/parallel.h"
#include "libpq/libpq.h"
#include "steering.h"
#include "storage/aio.h"
#include "tcop/tcopprot.h"
#include "utils/wait_event.h"

/* Bounds the age of wait statistics, and of a decision not to lend. */
#define MAX_NAP_NS (1 * NS_PER_S)

/* A member that waits notices a lost client within this and one nap. */
#define CLIENT_CHECK_NS (500 * NS_PER_MS)

int			log_resource_group_waits = -1;

/* The group that the present or last statement ran in, for the log */
ResGroupHandle ResGroupOfStatement;

/* Set by a process whose peer would otherwise give up on it */
void		(*ResGroupKeepAlive) (void) = NULL;

/* Nobody should hold a place, or locks, for a client that has gone. */
static void
check_client(int64 now_ns)
{
	static int64 checked_ns = 0;

	if (now_ns - checked_ns < CLIENT_CHECK_NS)
		return;
	checked_ns = now_ns;

	resgroup_failsafe_watch();
	if (ResGroupKeepAlive != NULL)
		ResGroupKeepAlive();

	if (IsParallelWorker())
	{
		ResGroupProc *leader = &ResGroupProcs[ParallelLeaderProcNumber];

		LWLockAcquire(ResourceGroupLock, LW_SHARED);
		if (leader->pid != 0)
			(void) kill(leader->pid, RESGROUP_TICK_SIGNAL);
		LWLockRelease(ResourceGroupLock);
		resgroup_proc_wake(leader);
	}
	else if (MyProcPort != NULL && whereToSendOutput == DestRemote)
	{
		if (!pq_check_connection())
			ClientConnectionLost = InterruptPending = true;

		/* That may have swallowed a wake-up. */
		SetLatch(MyLatch);
	}
}

/* Called at each tick: a leader checks its client for workers that sleep. */
void
resgroup_wait_watch_workers(void)
{
	static uint64 seen_ns = 0;
	uint64		throttled_ns = pg_atomic_read_u64(&MyResGroupProc->workers_throttled_ns);

	if (throttled_ns == seen_ns || !IsInParallelMode())
		return;
	seen_ns = throttled_ns;
	check_client(resgroup_now_ns());
}

/* Log once, when the waits of our statement together pass the threshold. */
static void
log_wait(ResGroupResource resource, int64 duration_ns)
{
	int64		threshold_ns = log_resource_group_waits * NS_PER_MS;
	int64		total_ns = resgroup_proc_statement_throttled_ns(MyResGroupProc);
	NameData	name;

	if (total_ns <= threshold_ns || total_ns - duration_ns > threshold_ns ||
		!resgroup_slot_name(MyResGroup, &name))
		return;
	ereport(LOG,
			errmsg("process %d has been held back by resource group \"%s\" for %.3f ms",
				   MyProcPid, NameStr(name), (double) total_ns / NS_PER_MS),
			errdetail("The latest wait was for resource \"%s\".", ResGroupResources[resource].name));
}

void
resgroup_wait_count(ResGroupResource resource, bool is_new, int64 duration_ns)
{
	resgroup_usage_count_wait(resource, is_new, duration_ns);
	if (OidIsValid(MyResGroup.groupid))
		ResGroupOfStatement = MyResGroup;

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
		long		nap_ms = (resgroup_steering_nap_ns(resource, Min(wait_ns, MAX_NAP_NS)) + NS_PER_MS - 1) / NS_PER_MS;
		int64		start_ns = now_ns;

		MyResGroupProc->waiting_for = resource;
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 nap_ms, MyResGroupProc->is_yielding ? WAIT_EVENT_RESOURCE_GROUP_YIELD :
						 ResGroupResources[resource].wait_event);
		ResetLatch(MyLatch);

		now_ns = resgroup_now_ns();
		resgroup_wait_count(resource, (int) resource != previous, now_ns - start_ns);
		if (log_resource_group_waits >= 0)
			log_wait(resource, now_ns - start_ns);
		previous = resource;

		check_client(now_ns);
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

	/* Either we see a reason not to wait, or whoever gives it sees us. */
	MyResGroupProc->is_waiting = true;
	pg_memory_barrier();

	MyResGroupPhase = RESGROUP_PHASE_WAITING;
	PG_TRY();
	{
		wait_loop(remaining_ns);
	}
	PG_FINALLY();
	{
		MyResGroupPhase = outer_phase;
		MyResGroupProc->is_waiting = MyResGroupProc->repays_lump = false;
		resgroup_lanes_stop_waiting();
		MyResGroupProc->waiting_for = RESGROUP_NOT_WAITING;
		MyResGroupProc->held_back_by = NULL;
		pgstat_report_wait_start(outer_wait_event);

		/* We may have swallowed a wake-up that was meant for our caller. */
		SetLatch(MyLatch);
	}
	PG_END_TRY();

	/* A tick that fired meanwhile has not been served. */
	resgroup_interrupt_retry();
}

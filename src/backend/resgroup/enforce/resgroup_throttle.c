/*-------------------------------------------------------------------------
 *
 * resgroup_throttle.c
 *	  The interrupt in which a member sleeps off its debt.
 *
 * This is the heart of the resource manager.  resgroup_phase.h has its state
 * machine, and the README has the design.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/enforce/resgroup_throttle.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/parallel.h"
#include "enforce_layer.h"
#include "utils/snapmgr.h"

/* How far ahead of its limits a member may run while it blocks an outsider */
#define MAX_LOAN_NS (10 * NS_PER_S)

/* Far more than BEGIN, COMMIT or SET takes */
#define MAX_UNPAID_CPU_US 2000

static int64 unpaid_cpu_us = 0;

/* Move to a group whose slot we hold a reference to, or to none.  Cannot fail. */
void
resgroup_throttle_switch(ResGroupHandle group)
{
	bool		starting_up = IsInitProcessingMode() || InitializingParallelWorker;

	/* CPU time so far is the old group's; that of start-up is the new one's. */
	if (OidIsValid(MyResGroup.groupid))
		resgroup_meter_close();
	else if (!starting_up)
		(void) resgroup_cpu_sample_us();
	resgroup_interrupt_take(RESGROUP_REQUEST_SLEEP);

	resgroup_usage_switch(group);
	if (!OidIsValid(group.groupid))
		return;
	MyResGroupProc->may_block_others = true;

	/* Either we see a change of the limits, or its publisher sees us. */
	pg_memory_barrier();
	resgroup_meter_open();
	resgroup_interrupt_request(RESGROUP_REQUEST_TICK);
}

/* Is the process outside our group, and not held back by its own? */
static bool
deserves_loan(ProcNumber procno)
{
	ResGroupHandle group = resgroup_proc_group(&ResGroupProcs[procno]);

	if (!OidIsValid(group.groupid))
		return true;
	return group.groupid != MyResGroup.groupid &&
		!resgroup_rates_in_debt(group.slot, resgroup_now_ns());
}

static int64
debt_remaining_ns(int64 now_ns, ResGroupResource *rate)
{
	int64		wait_ns;

	resgroup_meter_sync(now_ns);
	wait_ns = resgroup_meter_wait_ns(now_ns, 0, rate);
	if (wait_ns > 0 && resgroup_locks_block_any(deserves_loan))
		wait_ns = resgroup_meter_wait_ns(now_ns, MAX_LOAN_NS, rate);
	return wait_ns;
}

/* Sleep until our tickets are paid or covered by a loan. */
void
resgroup_throttle_pay(void)
{
	resgroup_wait(debt_remaining_ns);
	resgroup_interrupt_take(RESGROUP_REQUEST_SLEEP);
	unpaid_cpu_us = 0;
}

/* A stream of light statements must not escape the CPU limit. */
static bool
phase_should_sleep(void)
{
	return MyResGroupPhase == RESGROUP_PHASE_WORKING || ActiveSnapshotSet() ||
		unpaid_cpu_us > MAX_UNPAID_CPU_US;
}

/* Serve the requests that can be served now. */
void
resgroup_throttle_serve(void)
{
	if (resgroup_interrupt_take(RESGROUP_REQUEST_TICK))
	{
		int64		owed_us = resgroup_meter_charge_cpu();

		unpaid_cpu_us = owed_us > 0 ? unpaid_cpu_us + owed_us : 0;
		ResGroupRequests[RESGROUP_REQUEST_SLEEP] |= (owed_us > 0);
		ResGroupRequests[RESGROUP_REQUEST_TIMER] = true;
	}

	if (ResGroupRequests[RESGROUP_REQUEST_SLEEP] && phase_should_sleep() &&
		resgroup_safepoint_reached())
		resgroup_throttle_pay();

	if (resgroup_safepoint_in_command() && resgroup_interrupt_take(RESGROUP_REQUEST_TIMER))
		resgroup_cpu_arm(resgroup_meter_cpu_slice_us());
}

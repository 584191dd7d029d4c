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
#include "steering.h"

/* Far more than BEGIN, COMMIT or SET takes */
#define MAX_LIGHT_CPU_US 2000

/* A statement that has used this much is no BEGIN, snapshot or not. */
#define HEAVY_STATEMENT_CPU_US 200000

/* CPU time used on credit outside the working phase, since we last paid */
static int64 light_cpu_us = 0;
static bool logging_in = true;

/* The debt that a pause may leave */
static int64 pause_keeps_us;

/* Move to a chain, which may be empty, and take over its references.  Cannot fail. */
void
resgroup_throttle_switch(const ResGroupChain *chain)
{
	bool		starting_up = IsInitProcessingMode() || InitializingParallelWorker;
	int64		now_ns = resgroup_now_ns();
	ResGroupChain old;

	/* CPU time so far is the old groups'; that of start-up is the new ones'. */
	resgroup_chain_copy(&old, MyResGroupChain);
	if (old.nlinks > 0)
		resgroup_meter_close(now_ns);
	else if (!starting_up)
		(void) resgroup_cpu_sample_us();
	resgroup_interrupt_take(RESGROUP_REQUEST_SLEEP);
	light_cpu_us = 0;
	resgroup_queue_note_switch();

	resgroup_usage_switch(chain, now_ns);
	resgroup_chain_release(&old);
	resgroup_memory_follow();
	if (chain->nlinks == 0)
	{
		resgroup_cpu_arm(0, false);
		return;
	}
	MyResGroupProc->may_block_others = true;
	resgroup_meter_open(now_ns);
	resgroup_interrupt_request(RESGROUP_REQUEST_TICK);
}

/* Once there is no debt to wait for, we may still need a lane. */
static int64
wait_unless_lent(int64 debt_ns, int64 now_ns, ResGroupResource *rate)
{
	int64		wait_ns = debt_ns;

	if (resgroup_loans_in_force(now_ns))
		return 0;
	if (debt_ns > 0)
		resgroup_tabs_blame(*rate);
	else
	{
		*rate = RESGROUP_CPU;
		wait_ns = resgroup_queue_puts_off_yield() ? 0 : resgroup_lanes_wait_ns();
	}
	return wait_ns > 0 && resgroup_loans_granted(*rate, now_ns) ? 0 : wait_ns;
}

static int64
debt_remaining_ns(int64 now_ns, ResGroupResource *rate)
{
	return wait_unless_lent(resgroup_meter_wait_ns(now_ns, rate), now_ns, rate);
}

/* Sleep until what is due is paid, or we are given a loan. */
void
resgroup_throttle_pay(void)
{
	resgroup_safepoint_assert();
	light_cpu_us = 0;
	resgroup_wait(debt_remaining_ns);
	resgroup_interrupt_take(RESGROUP_REQUEST_SLEEP);
	resgroup_queue_check_place();
}

static int64
pause_remaining_ns(int64 now_ns, ResGroupResource *rate)
{
	*rate = RESGROUP_CPU;
	return wait_unless_lent(resgroup_meter_rate_wait_ns(RESGROUP_CPU, pause_keeps_us, now_ns),
							now_ns, rate);
}

/*
 * Statements that never sleep must not escape the CPU limit by their number.
 * So now and then we pay for them, and for nothing else, just before a
 * statement: its timeout has not started, and so it cannot fail for that.
 */
static void
pay_for_light_statements(void)
{
	if (light_cpu_us <= MAX_LIGHT_CPU_US || !INTERRUPTS_CAN_BE_PROCESSED())
		return;
	pause_keeps_us = Max(resgroup_meter_cpu_owed_us() - light_cpu_us, 0);
	light_cpu_us = 0;
	resgroup_wait(pause_remaining_ns);
}

static void
tick(int64 owed_us)
{
	/* Logging in is no statement, and must not hold up a first SET. */
	if (owed_us == 0 || logging_in)
		light_cpu_us = 0;
	else if (MyResGroupPhase != RESGROUP_PHASE_WORKING)
		light_cpu_us += owed_us;
	logging_in &= !IsNormalProcessingMode();

	if (MyResGroupPhase == RESGROUP_PHASE_LIGHT && light_cpu_us > HEAVY_STATEMENT_CPU_US)
		MyResGroupPhase = RESGROUP_PHASE_WORKING;

	resgroup_steering_tick();
	resgroup_queue_check_place();
	resgroup_interrupt_note(RESGROUP_REQUEST_TIMER);
}

/* Serve the requests that can be served now. */
void
resgroup_throttle_serve(void)
{
	if (resgroup_interrupt_take(RESGROUP_REQUEST_TICK))
	{
		tick(resgroup_meter_charge_cpu());
		resgroup_wait_watch_workers();
	}

	if (ResGroupRequests[RESGROUP_REQUEST_SLEEP] && resgroup_safepoint_may_wait())
		resgroup_throttle_pay();

	if (resgroup_safepoint_in_command() && resgroup_interrupt_take(RESGROUP_REQUEST_TIMER))
		resgroup_meter_arm_timer();
}

/* The same before a statement: one that fails in the parser serves none. */
void
resgroup_throttle_start_statement(bool refresh)
{
	if (resgroup_interrupt_take(RESGROUP_REQUEST_TICK) || refresh)
		tick(refresh ? resgroup_meter_refresh() : resgroup_meter_charge_cpu());
	pay_for_light_statements();
	if (resgroup_interrupt_take(RESGROUP_REQUEST_TIMER))
		resgroup_meter_arm_timer();
}

/* Charge a failed statement in its own phase, not in that of the next. */
void
resgroup_throttle_at_error(void)
{
	if (resgroup_interrupt_take(RESGROUP_REQUEST_TICK))
		tick(resgroup_meter_charge_cpu());
	if (ResGroupMeterUnsettled)
		resgroup_meter_step_aside();
}

/* Called as a base backup reads a file.  It has no transaction, and waits only here. */
void
ResGroupAtBackupRead(int64 bytes)
{
	CHECK_FOR_INTERRUPTS();
	ResGroupCharge(RESGROUP_READ, bytes);
	if (!ResGroupInterruptPending)
		return;

	ResGroupInBaseBackup = true;
	PG_TRY();
	{
		resgroup_interrupt_retry();
		CHECK_FOR_INTERRUPTS();
	}
	PG_FINALLY();
	{
		ResGroupInBaseBackup = false;
	}
	PG_END_TRY();
}

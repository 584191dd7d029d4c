/*-------------------------------------------------------------------------
 *
 * resgroup_throttle.c
 *	  The interrupt in which a member sleeps off its debt.
 *
 * This is the heart of the resource manager.  The README has the design and a
 * map of the files.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/enforce/resgroup_throttle.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "resgroup/resgroup_internal.h"
#include "utils/snapmgr.h"

/* How far ahead of its limits a member may run while it blocks an outsider */
#define MAX_LOAN_NS (10 * NS_PER_S)

/* Far more than BEGIN, COMMIT or SET takes */
#define MAX_UNPAID_CPU_US 2000

/*
 * We have work to do in ProcessInterrupts().  Unlike InterruptPending, this
 * stays set when the work has to wait for a better moment.
 */
volatile sig_atomic_t ResGroupInterruptPending = false;

static volatile sig_atomic_t interrupts_deferred = false;
static bool sleep_requested = false;
static bool timer_wanted = false;
static bool statement_working = false;
static int64 unpaid_cpu_us = 0;

/* Safe in a signal handler. */
void
resgroup_throttle_raise(void)
{
	ResGroupInterruptPending = true;
	if (!interrupts_deferred)
		InterruptPending = true;
}

/* Something that stood in the way may have passed. */
void
resgroup_throttle_retry(void)
{
	if (ResGroupInterruptPending)
		resgroup_throttle_raise();
}

void
resgroup_throttle_request_sleep(void)
{
	sleep_requested = true;
	resgroup_throttle_raise();
}

/* Leave the debt for the start of the next transaction. */
void
resgroup_throttle_cancel_request(void)
{
	sleep_requested = false;
}

/*
 * For code that starts over whenever an interrupt is pending, and so might
 * never finish between two ticks.  Calls do not nest; an error resumes.
 */
void
ResGroupDeferInterrupts(void)
{
	interrupts_deferred = OidIsValid(MyResGroup.groupid);
}

void
ResGroupResumeInterrupts(void)
{
	interrupts_deferred = false;
	resgroup_throttle_retry();
}

/* For subtransactions too */
void
resgroup_throttle_at_abort(void)
{
	statement_working = false;
	ResGroupResumeInterrupts();
}

/* Is the process outside our group, and not held back by its own? */
static bool
deserves_loan(ProcNumber procno)
{
	ResGroupProc *waiter = &ResGroupProcs[procno];
	Oid			groupid = waiter->groupid;

	if (!OidIsValid(groupid))
		return true;
	return groupid != MyResGroup.groupid &&
		!resgroup_slot_in_debt(&ResGroupSlots[waiter->slotno], resgroup_now_ns());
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
	sleep_requested = false;
	unpaid_cpu_us = 0;
}

/* Has the current statement taken a snapshot? */
void
resgroup_throttle_set_working(bool working)
{
	statement_working = working;
}

/*
 * A timeout during a sleep fails the statement, which is a trap if that is
 * BEGIN or ROLLBACK.  So statements that take no snapshot sleep only when a
 * stream of them would otherwise escape the CPU limit.
 */
static bool
statement_should_sleep(void)
{
	return statement_working || ActiveSnapshotSet() ||
		unpaid_cpu_us > MAX_UNPAID_CPU_US;
}

void
ProcessResGroupInterrupt(void)
{
	int			save_errno = errno;

	/* Charging now would move our ticket to the back, time after time. */
	if (resgroup_wait_in_progress())
		return;

	ResGroupInterruptPending = false;
	if (resgroup_cpu_take_tick())
	{
		int64		owed_us = resgroup_meter_charge_cpu();

		unpaid_cpu_us = owed_us > 0 ? unpaid_cpu_us + owed_us : 0;
		sleep_requested |= (owed_us > 0);
		timer_wanted = true;
	}

	if (sleep_requested && statement_should_sleep() && resgroup_safepoint_reached())
	{
		/* If the sleep is cancelled, the timer is still wanted. */
		ResGroupInterruptPending = true;
		resgroup_throttle_pay();
	}

	if (timer_wanted && resgroup_safepoint_in_command())
	{
		timer_wanted = false;
		resgroup_cpu_arm(resgroup_meter_cpu_slice_us());
	}

	if (sleep_requested || timer_wanted)
		ResGroupInterruptPending = true;
	errno = save_errno;
}

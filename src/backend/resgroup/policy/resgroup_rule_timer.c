/*-------------------------------------------------------------------------
 *
 * resgroup_rule_timer.c
 *	  The timer that has a statement's use measured, whatever it is doing.
 *
 * It fires once, and the interrupt arms it again if need be.  A statement that
 * ends before then leaves it to the next, and so short ones make no system call.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/policy/resgroup_rule_timer.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "resgroup/resgroup_interpreter.h"
#include "resgroup_rule_policy.h"
#include "utils/timeout.h"

volatile sig_atomic_t ResRuleInterruptPending = false;

static TimeoutId timeout_id = MAX_TIMEOUTS;

/* Raised while ticks keep making some work start over */
static double least_delay_ms = 1;

/* Safe in a signal handler. */
void
resrule_timer_request_tick(void)
{
	ResRuleInterruptPending = InterruptPending = true;
	ResGroupNudgeInterpreters();
}

bool
resrule_timer_is_armed(void)
{
	return timeout_id != MAX_TIMEOUTS && get_timeout_active(timeout_id);
}

void
resrule_timer_arm(double delay_ms)
{
	if (timeout_id == MAX_TIMEOUTS)
		timeout_id = RegisterTimeout(USER_TIMEOUT, resrule_timer_request_tick);
	enable_timeout_after(timeout_id, (int) ceil(Min(Max(delay_ms, least_delay_ms), INT_MAX)));
}

void
resrule_timer_disarm(void)
{
	least_delay_ms = 1;
	if (resrule_timer_is_armed())
		disable_timeout(timeout_id, false);
}

/*
 * Called before interrupts are served by code that starts over for any of them,
 * and so might never finish between two ticks.
 */
void
ResRuleAtEndOfAttempt(bool finished)
{
	if (finished)
		least_delay_ms = 1;
	else if (ResRuleInterruptPending)
		least_delay_ms = 2 * Max(least_delay_ms, RESRULE_TICK_MS);
}

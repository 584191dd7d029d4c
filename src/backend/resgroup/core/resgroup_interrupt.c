/*-------------------------------------------------------------------------
 *
 * resgroup_interrupt.c
 *	  Requests for work in ProcessInterrupts(), and the phase of the process.
 *
 * A request stands until it is taken.  If it cannot be served yet we leave
 * InterruptPending clear, since some loops restart for as long as that is set,
 * and retry when the obstacle may have passed.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/core/resgroup_interrupt.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "core_layer.h"
#include "resgroup/resgroup_interpreter.h"

/* Have the hooks anything to do in this process? */
bool		ResGroupSessionActive = false;

ResGroupPhase MyResGroupPhase = RESGROUP_PHASE_BETWEEN;

volatile sig_atomic_t ResGroupRequests[RESGROUP_NUM_REQUESTS];

/* Does any request stand? */
volatile sig_atomic_t ResGroupInterruptPending = false;

static volatile sig_atomic_t interrupts_deferred = false;

/* Safe in a signal handler. */
void
resgroup_interrupt_request(ResGroupRequest request)
{
	ResGroupRequests[request] = true;
	ResGroupInterruptPending = true;
	resgroup_interrupt_retry();
}

/* The same from within the interrupt, which must not raise itself again */
void
resgroup_interrupt_note(ResGroupRequest request)
{
	ResGroupRequests[request] = true;
	ResGroupInterruptPending = true;
}

/* Withdraw a request, and say whether it stood. */
bool
resgroup_interrupt_take(ResGroupRequest request)
{
	if (!ResGroupRequests[request])
		return false;
	ResGroupRequests[request] = false;
	return true;
}

void
resgroup_interrupt_retry(void)
{
	if (ResGroupInterruptPending && !interrupts_deferred)
	{
		InterruptPending = true;
		ResGroupNudgeInterpreters();
	}
}

/* The interrupt has done what it can for now. */
void
resgroup_interrupt_served(void)
{
	ResGroupInterruptPending = false;
	for (int request = 0; request < RESGROUP_NUM_REQUESTS; request++)
	{
		if (ResGroupRequests[request])
			ResGroupInterruptPending = true;
	}
}

/*
 * For code that starts over whenever an interrupt is pending, and so might
 * never finish between two ticks.  Calls do not nest; an abort resumes.
 */
void
ResGroupDeferInterrupts(void)
{
	interrupts_deferred = ResGroupSessionActive;
}

void
ResGroupResumeInterrupts(void)
{
	interrupts_deferred = false;
	resgroup_interrupt_retry();
}

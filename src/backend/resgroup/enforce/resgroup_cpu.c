/*-------------------------------------------------------------------------
 *
 * resgroup_cpu.c
 *	  The process's CPU clock, and the timer that makes us look at it.
 *
 * Timers on the CPU clock fire only on the kernel's tick, which is too coarse,
 * so this one runs on the monotonic clock.  It fires once and is armed again by
 * the interrupt that it raises; a process that is idle or blocked serves no
 * interrupts, and so takes no further signals.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/enforce/resgroup_cpu.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <signal.h>
#include <time.h>

#include "enforce_layer.h"
#include "resgroup/resgroup_timer.h"
#include "utils/wait_event.h"

static timer_t timer;
static volatile sig_atomic_t timer_armed = false;

/* CPU time accounted for; a new process's clock starts at zero */
static int64 sampled_us = 0;

static void
tick_handler(SIGNAL_ARGS)
{
	timer_armed = false;
	resgroup_interrupt_request(RESGROUP_REQUEST_TICK);

	/* Have an idle backend report its last slice now. */
	if (*my_wait_event_info == WAIT_EVENT_CLIENT_READ)
		SetLatch(MyLatch);
}

void
resgroup_cpu_attach(void)
{
	struct sigevent event = {
		.sigev_notify = SIGEV_SIGNAL,
		.sigev_signo = RESGROUP_TICK_SIGNAL,
	};

	if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0)
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_RESOURCES),
				errmsg("could not create resource group timer: %m"));
	pqsignal(RESGROUP_TICK_SIGNAL, tick_handler);
}

/* User and system time used since the last call */
int64
resgroup_cpu_sample_us(void)
{
	int64		previous_us = sampled_us;
	struct timespec cpu_time;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu_time);
	sampled_us = cpu_time.tv_sec * USECS_PER_SEC + cpu_time.tv_nsec / NS_PER_US;
	return sampled_us - previous_us;
}

/* Tick once after a delay; zero disarms the timer. */
void
resgroup_cpu_arm(int64 delay_us)
{
	struct itimerspec setting = {
		.it_value.tv_sec = delay_us / USECS_PER_SEC,
		.it_value.tv_nsec = delay_us % USECS_PER_SEC * NS_PER_US,
	};

	timer_armed = (delay_us > 0);
	timer_settime(timer, 0, &setting, NULL);
}

/* Called by pg_usleep(), which a signal would cut short. */
void
ResGroupQuietTimer(void)
{
	if (!timer_armed)
		return;
	resgroup_cpu_arm(0);
	resgroup_interrupt_request(RESGROUP_REQUEST_TICK);
}

/*-------------------------------------------------------------------------
 *
 * resgroup_cpu.c
 *	  The process's CPU clock, and the timers that make us look at it.
 *
 * A signal cuts short a sleep or a select() that extensions may not expect to be
 * interrupted.  So as a rule the timer runs on the CPU clock, and fires only
 * while the process computes.  That is no finer than the kernel's tick, so a
 * member that is being held back uses a second timer, on the monotonic clock.
 *
 * Either fires once and is armed again by the interrupt that it raises.  A
 * process that is idle or blocked serves none, and so takes no further signals.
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

static timer_t coarse_timer;
static timer_t fine_timer;
static timer_t * armed_timer = NULL;
static int64 armed_delay_us;
static volatile sig_atomic_t has_fired;

static void
tick_handler(SIGNAL_ARGS)
{
	has_fired = true;
	resgroup_interrupt_request(RESGROUP_REQUEST_TICK);
}

static void
create_timer(clockid_t clock, timer_t * timer)
{
	struct sigevent event = {
		.sigev_notify = SIGEV_SIGNAL,
		.sigev_signo = RESGROUP_TICK_SIGNAL,
	};

	if (timer_create(clock, &event, timer) != 0)
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_RESOURCES),
				errmsg("could not create resource group timer: %m"));
}

void
resgroup_cpu_attach(void)
{
	/* A timer on the process's clock would make that clock coarse too. */
	create_timer(CLOCK_THREAD_CPUTIME_ID, &coarse_timer);
	create_timer(CLOCK_MONOTONIC, &fine_timer);
	pqsignal(RESGROUP_TICK_SIGNAL, tick_handler);
}

/* Count the CPU time used since the last call, and return it. */
int64
resgroup_cpu_sample_us(void)
{
	int64		used_us = resgroup_proc_cpu_us(MyResGroupProc) -
		pg_atomic_read_u64(&MyResGroupProc->used[RESGROUP_CPU]);

	resgroup_usage_count(RESGROUP_CPU, used_us);
	return used_us;
}

static void
set_timer(timer_t * timer, int64 delay_us)
{
	struct itimerspec setting = {
		.it_value.tv_sec = delay_us / USECS_PER_SEC,
		.it_value.tv_nsec = delay_us % USECS_PER_SEC * NS_PER_US,
	};

	timer_settime(*timer, 0, &setting, NULL);
}

/* Tick once after a delay, or sooner if that saves a system call; zero disarms. */
void
resgroup_cpu_arm(int64 delay_us, bool fine)
{
	timer_t    *timer = delay_us == 0 ? NULL : fine ? &fine_timer : &coarse_timer;

	if (timer == armed_timer && !has_fired && armed_delay_us <= delay_us)
		return;
	has_fired = false;
	armed_delay_us = delay_us;

	if (armed_timer != NULL && armed_timer != timer)
		set_timer(armed_timer, 0);
	if (timer != NULL)
		set_timer(timer, delay_us);
	armed_timer = timer;
}

/* Called by pg_usleep(), which a signal would cut short. */
void
ResGroupQuietTimer(void)
{
	if (armed_timer != &fine_timer)
		return;
	resgroup_cpu_arm(0, false);
	resgroup_interrupt_request(RESGROUP_REQUEST_TICK);
}

/*
 * Called by an I/O worker before it serves a process.  The CPU time since the
 * last call, falling asleep included, goes to the process that it served then,
 * which charges it as its own.
 */
void
ResGroupAccountIo(ProcNumber owner)
{
	static ResGroupProc *served = NULL;
	static int64 since_ns;
	ResGroupProc *next = NULL;
	struct timespec cpu_time;
	int64		cpu_ns;

	if (ResGroupProcs[owner].chain.nlinks > 0)
		next = &ResGroupProcs[owner];
	if (served == NULL && next == NULL)
		return;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &cpu_time);
	cpu_ns = cpu_time.tv_sec * NS_PER_S + cpu_time.tv_nsec;
	if (served != NULL)
		pg_atomic_fetch_add_u64(&served->io_cpu_ns, cpu_ns - since_ns);
	served = next;
	since_ns = cpu_ns;
}

/*-------------------------------------------------------------------------
 *
 * resgroup_rule_usage.c
 *	  What a statement and its parallel workers have used.
 *
 * Where a figure is not exact it errs low, so that no rule acts on a statement
 * that has not crossed its threshold.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/policy/resgroup_rule_usage.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <time.h>

#include "access/parallel.h"
#include "access/transam.h"
#include "resgroup/resgroup_memory.h"
#include "resgroup_rule_policy.h"
#include "storage/ipc.h"
#include "utils/timestamp.h"

#define BYTES_PER_KB 1024.0
#define US_PER_MS 1000.0

typedef struct UsageTotals
{
	TimestampTz time;			/* plus time since left out; 0 if unknown */
	int64		cpu_us;			/* -1 until the clock is next read */
	int64		read_blocks;
	int64		wal_bytes;
	int64		temp_bytes;
	int64		memory_bytes;
} UsageTotals;

/* This process's, when the statement began */
static UsageTotals base;

/* The throttled time that has been left out so far */
static int64 throttled_ns;
static int64 workers_throttled_ns;

/* Since when the statement has been waiting for its client, or 0 */
static TimestampTz stopped_at;

/* The latest reading of the CPU clock */
static int64 sampled_cpu_us = 0;
static TimestampTz sampled_at = 0;

/* In a parallel worker, its totals as of its latest report */
static int64 reported[RESRULE_NUM_WORKER_COUNTERS];

static int64
cpu_clock_us(void)
{
	struct timespec cpu_time;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu_time);
	return cpu_time.tv_sec * USECS_PER_SEC + cpu_time.tv_nsec / NS_PER_US;
}

static int64
workers_total(ResRuleWorkerCounter counter)
{
	return pg_atomic_read_u64(&ResRuleProcs[MyProcNumber].counters[counter]);
}

/*
 * Called for each statement even with no rules, since one may come while it
 * runs.  "with_message" says that it began when its message arrived.
 */
void
resrule_usage_begin(bool with_message)
{
	ResRuleProc *proc = &ResRuleProcs[MyProcNumber];

	if (unlikely(proc->had_workers))
	{
		proc->had_workers = false;
		for (int counter = 0; counter < RESRULE_NUM_WORKER_COUNTERS; counter++)
			pg_atomic_write_u64(&proc->counters[counter], 0);
		workers_throttled_ns = 0;
	}

	base.time = with_message ? GetCurrentStatementStartTimestamp() : 0;
	base.cpu_us = -1;
	base.read_blocks = pgBufferUsage.shared_blks_read;
	base.wal_bytes = pgWalUsage.wal_bytes;
	base.temp_bytes = resgroup_space_held();
	base.memory_bytes = ResGroupMemoryHeld;

	stopped_at = 0;

	/* A member can be made to pause before its message is even parsed. */
	throttled_ns = pg_atomic_read_u64(&MyResGroupProc->throttled_ns);
	if (unlikely(throttled_ns != 0) && with_message)
		throttled_ns -= resgroup_proc_statement_throttled_ns(MyResGroupProc);
}

/* The leader's totals take in its workers' use, which they have reported. */
void
ResRuleAtWorkerUsage(const BufferUsage *buffers, const WalUsage *wal)
{
	base.read_blocks += buffers->shared_blks_read;
	base.wal_bytes += wal->wal_bytes;
}

void
resrule_usage_start_clock(void)
{
	if (unlikely(base.time == 0))
		base.time = GetCurrentTimestamp();
	else if (unlikely(stopped_at != 0))
		base.time += GetCurrentTimestamp() - stopped_at;

	stopped_at = 0;
}

void
resrule_usage_stop_clock(void)
{
	if (stopped_at == 0)
		stopped_at = GetCurrentTimestamp();
}

/*
 * The CPU clock takes a system call, and so is not read as each statement
 * begins.  But it cannot have run faster than time since it was last read.
 */
void
resrule_usage_sample_cpu(void)
{
	int64		cpu_us = cpu_clock_us();

	if (base.cpu_us < 0)
	{
		int64		gap_us = base.time - Max(sampled_at, MyStartTimestamp);

		base.cpu_us = Min(cpu_us, sampled_cpu_us + Max(gap_us, 0));
	}
	sampled_cpu_us = cpu_us;
	sampled_at = GetCurrentTimestamp();
}

/* A leader that waits for throttled workers is itself held back. */
static double
run_time_ms(void)
{
	int64		own_ns = pg_atomic_read_u64(&MyResGroupProc->throttled_ns);
	int64		workers_ns = workers_total(RESRULE_WORKER_THROTTLED_NS);
	int64		left_out_ns = Max(own_ns - throttled_ns, workers_ns - workers_throttled_ns);

	if (left_out_ns > 0)
	{
		/* The CPU clock's base depends on the true start. */
		if (base.cpu_us < 0)
			resrule_usage_sample_cpu();
		base.time += left_out_ns / NS_PER_US;
	}
	throttled_ns = own_ns;
	workers_throttled_ns = workers_ns;
	return (GetCurrentTimestamp() - base.time) / US_PER_MS;
}

/* A plain VACUUM holds back nobody's cleanup. */
static int32
xmin_age(void)
{
	TransactionId xmin = MyProc->xmin;

	if (!TransactionIdIsNormal(xmin) || (MyProc->statusFlags & PROC_IN_VACUUM))
		return 0;
	return (int32) (ReadNextTransactionId() - xmin);
}

static inline void
raise_to(ResRuleAmounts *amounts, ResRuleSubject subject, double value)
{
	if (value > RESRULE_AMOUNT(*amounts, subject))
		RESRULE_AMOUNT(*amounts, subject) = value;
}

static void
measure_sizes(ResRuleAmounts *amounts)
{
	int64		blocks = pgBufferUsage.shared_blks_read - base.read_blocks;
	int64		wal_bytes = pgWalUsage.wal_bytes - base.wal_bytes;
	int64		memory_bytes = ResGroupMemoryHeld - base.memory_bytes;

	raise_to(amounts, RESRULE_READ_SIZE,
			 (blocks + workers_total(RESRULE_WORKER_READ_BLOCKS)) * (BLCKSZ / BYTES_PER_KB));
	raise_to(amounts, RESRULE_WAL_SIZE, (wal_bytes + workers_total(RESRULE_WORKER_WAL_BYTES)) / BYTES_PER_KB);
	raise_to(amounts, RESRULE_TEMP_SIZE, (resgroup_space_held() - base.temp_bytes) / BYTES_PER_KB);
	raise_to(amounts, RESRULE_MEMORY_SIZE,
			 (memory_bytes + workers_total(RESRULE_WORKER_MEMORY_BYTES)) / BYTES_PER_KB);
}

/*
 * Raise the amounts of at least these subjects to their present values.  CPU
 * time may be left alone if it cannot be above the floor.
 */
void
resrule_usage_measure(uint32 subjects, double cpu_floor_ms, ResRuleAmounts *amounts)
{
	const uint32 times = RESRULE_BIT(RESRULE_CPU_TIME) | RESRULE_BIT(RESRULE_RUN_TIME);

	if (subjects & times)
	{
		double		run_ms = run_time_ms();

		raise_to(amounts, RESRULE_RUN_TIME, run_ms);
		if (run_ms > cpu_floor_ms || cpu_floor_ms == 0 || ResRuleProcs[MyProcNumber].had_workers)
		{
			resrule_usage_sample_cpu();
			raise_to(amounts, RESRULE_CPU_TIME,
					 (sampled_cpu_us - base.cpu_us + workers_total(RESRULE_WORKER_CPU_US)) / US_PER_MS);
		}
	}
	if (subjects & RESRULE_BIT(RESRULE_XMIN_AGE))
		raise_to(amounts, RESRULE_XMIN_AGE, xmin_age());
	if (subjects & RESRULE_USAGE & ~times & ~RESRULE_BIT(RESRULE_XMIN_AGE))
		measure_sizes(amounts);
}

/* In a parallel worker, add what is new to the leader's counters. */
static void
report_to_leader(int64 memory_bytes)
{
	ResRuleProc *leader = &ResRuleProcs[ParallelLeaderProcNumber];
	int64		totals[RESRULE_NUM_WORKER_COUNTERS] = {
		[RESRULE_WORKER_CPU_US] = cpu_clock_us(),
		[RESRULE_WORKER_READ_BLOCKS] = pgBufferUsage.shared_blks_read,
		[RESRULE_WORKER_WAL_BYTES] = pgWalUsage.wal_bytes,
		[RESRULE_WORKER_MEMORY_BYTES] = memory_bytes,
		[RESRULE_WORKER_THROTTLED_NS] = pg_atomic_read_u64(&MyResGroupProc->throttled_ns),
	};

	leader->had_workers = true;
	for (int counter = 0; counter < RESRULE_NUM_WORKER_COUNTERS; counter++)
	{
		int64		change = totals[counter] - reported[counter];

		if (counter == RESRULE_WORKER_THROTTLED_NS)
			change /= pg_atomic_read_u32(&leader->workers);
		pg_atomic_fetch_add_u64(&leader->counters[counter], change);
		reported[counter] = totals[counter];
	}
}

/* The leader waits for our exit before its statement ends. */
static void
at_worker_exit(int code, Datum arg)
{
	report_to_leader(base.memory_bytes);
	pg_atomic_fetch_sub_u32(&ResRuleProcs[ParallelLeaderProcNumber].workers, 1);
}

void
resrule_usage_start_worker(void)
{
	base.memory_bytes = reported[RESRULE_WORKER_MEMORY_BYTES] = ResGroupMemoryHeld;

	before_shmem_exit(at_worker_exit, 0);
	pg_atomic_fetch_add_u32(&ResRuleProcs[ParallelLeaderProcNumber].workers, 1);
	resrule_usage_worker_tick();
}

void
resrule_usage_worker_tick(void)
{
	if (!(ResRuleCtl->subjects & RESRULE_USAGE))
		return;
	report_to_leader(ResGroupMemoryHeld);
	resrule_timer_arm(RESRULE_TICK_MS);
}

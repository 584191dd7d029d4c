/*-------------------------------------------------------------------------
 *
 * buf_cleaner_duty.c
 *	  Measuring the conditions that decide whether the cleaner stands down.
 *
 * Each must be measurable both while the cleaner works and while it does not,
 * and come out about the same, or the verdict would undo itself.  So the
 * cleaner's own CPU time counts as spare, and everybody's writes are timed.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/storage/buffer/buf_cleaner_duty.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sys/resource.h>
#include <time.h>

#include "access/xlog.h"
#include "miscadmin.h"
#include "portability/instr_time.h"
#include "resgroup/resgroup_machine.h"
#include "storage/buf_cleaner.h"
#include "storage/buf_pacing.h"
#include "storage/buf_write.h"
#include "storage/fd.h"
#include "utils/injection_point.h"

/* The kernel tells idle time in hundredths of a second. */
#define MIN_WINDOW_NS		(150 * NS_PER_MS)

/* Most buffers examined to see whether their writes would combine */
#define MAX_SURVEY			1024

typedef struct Window
{
	int64		start_ns;
	int64		start_spare_ns; /* or -1 if unknown */

	/* the cleaner's own writing */
	int64		pages;
	int64		writes;
} Window;

static Window window = {.start_spare_ns = -1};
static CleanerConditions conditions;
static bool on_duty = true;

/* The write that this process is timing */
static instr_time write_began_at;
static long sleeps_before_write;

static long
count_sleeps(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_nvcsw;
}

void
BufferCleanerBeginWrite(void)
{
	sleeps_before_write = count_sleeps();
	INSTR_TIME_SET_CURRENT(write_began_at);
}

/*
 * Only a write that slept has waited.  One that was preempted takes as long,
 * and would make the busiest cores look like a slow disk.
 */
void
BufferCleanerEndWrite(int pages, int writes)
{
	instr_time	elapsed;

	INSTR_TIME_SET_CURRENT(elapsed);
	INSTR_TIME_SUBTRACT(elapsed, write_began_at);
	if (INSTR_TIME_GET_DOUBLE(elapsed) >= CLEANER_SLOW_WRITE_S && count_sleeps() != sleeps_before_write)
		pg_atomic_fetch_add_u64(&BufferCleaner->recent_wait_ns, INSTR_TIME_GET_NANOSEC(elapsed));
	pg_atomic_fetch_add_u64(&BufferCleaner->recent_pages, pages);

	if (AmBackgroundWriterProcess())
	{
		window.pages += pages;
		window.writes += writes;
	}
}

/* The pages per write of a batch from this buffer on, or 0 if none is dirty */
static double
survey(int first_buf_id)
{
	BufferToWrite items[CLEANER_BATCH_PAGES];
	int			nitems = 0;

	for (int i = 0; i < Min(MAX_SURVEY, NBuffers) && nitems < lengthof(items); i++)
	{
		int			buf_id = (first_buf_id + i) % NBuffers;

		if (BufferIsVictim(buf_id) && BufferWriteChoose(buf_id, &items[nitems]))
			nitems++;
	}
	return nitems > 0 ? (double) nitems / BufferWriteCountRuns(items, nitems) : 0;
}

/* How long the cores have been idle or running us, in all, or -1 if unknown */
static int64
read_spare_ns(int *cores)
{
	int64		idle_us = ResGroupMachineIdleTime(cores);
	struct timespec own;

	if (idle_us < 0 || clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &own) != 0)
		return -1;
	return idle_us * NS_PER_US + own.tv_sec * NS_PER_S + own.tv_nsec;
}

static void
close_window(int64 now_ns, int next_buf_id)
{
	int64		spare_ns = read_spare_ns(&conditions.cores);
	int64		pages = pg_atomic_exchange_u64(&BufferCleaner->recent_pages, 0);
	int64		wait_ns = pg_atomic_exchange_u64(&BufferCleaner->recent_wait_ns, 0);

	if (spare_ns < 0 || window.start_spare_ns < 0)
		conditions.spare_cores = -1;
	else
		conditions.spare_cores = (double) Max(spare_ns - window.start_spare_ns, 0) / (now_ns - window.start_ns);

	/* With nothing to time, a past stall must not keep us working for good. */
	if (pages > 0)
		conditions.page_wait_s = (double) wait_ns / NS_PER_S / pages;
	else
		conditions.page_wait_s /= 2;

	conditions.pages_per_write = window.writes > 0 ? (double) window.pages / window.writes : survey(next_buf_id);
	conditions.direct_io = (io_direct_flags & IO_DIRECT_DATA) != 0;
	conditions.in_recovery = RecoveryInProgress();

	window.start_ns = now_ns;
	window.start_spare_ns = spare_ns;
	window.pages = window.writes = 0;
}

/* Should the cleaner clean now?  It would begin at next_buf_id. */
bool
BufferCleanerOnDuty(int64 now_ns, int next_buf_id)
{
	bool		pays;

	/* Bulk work cannot wait for the window to end. */
	if (now_ns - window.start_ns >= MIN_WINDOW_NS)
		close_window(now_ns, next_buf_id);
	else if (!on_duty)
		conditions.pages_per_write = survey(next_buf_id);

	if (IS_INJECTION_POINT_ATTACHED("bgwriter-idle-cores"))
		conditions.spare_cores = conditions.cores = 2;

	pays = cleaner_pacing_pays(&conditions, on_duty);
	if (pays != on_duty)
		elog(DEBUG1, "background writer %s: %.2f of %d cores spare, %.0f us of waiting a page, %.1f pages a write",
			 pays ? "resumes" : "stands down", conditions.spare_cores, conditions.cores,
			 conditions.page_wait_s * USECS_PER_SEC, conditions.pages_per_write);
	on_duty = pays;
	return on_duty;
}

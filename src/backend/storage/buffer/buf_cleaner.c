/*-------------------------------------------------------------------------
 *
 * buf_cleaner.c
 *	  The background writer's cleaning of buffers ahead of the clock hand.
 *
 * A cursor runs ahead of the hand, never by more than a lap.  Each unpinned
 * buffer that it finds with no usage count is one that the hand will take, so
 * the cursor writes it if it is dirty and adds it to the reserve.  To dirty such
 * a buffer again a process must use it, and then the hand will not take it.
 *
 * When the reserve is full the cleaner publishes the position at which it will
 * have run low, and sleeps.  Whoever moves the hand there wakes it.  Nobody ever
 * waits for the cleaner: a backend that meets a dirty victim writes it.
 *
 * Where cleaning does not pay, the cleaner stands down and only keeps watch.
 *
 * buf_pacing.c decides that and the size of the reserve, buf_cleaner_duty.c
 * measures what cleaning would gain, buf_write.c does the writing, and
 * buf_cleaner_stats.c shows the statistics.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/storage/buffer/buf_cleaner.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "pgstat.h"
#include "portability/instr_time.h"
#include "postmaster/bgwriter.h"
#include "storage/buf_cleaner.h"
#include "storage/buf_pacing.h"
#include "storage/buf_write.h"
#include "storage/bufmgr.h"
#include "storage/proc.h"
#include "storage/shmem.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

/* Longest absence from the main loop and its other duties */
#define MAX_ROUND_NS		(20 * NS_PER_MS)

/* Most buffers examined between two looks at the hand and the clock */
#define MAX_SCAN_STEP		65536

/* Wake at least this often in a lap, since the hand makes victims as it goes */
#define MIN_WAKES_PER_LAP	4

/* While we stand down, look again after this many writes by backends. */
#define WRITES_PER_LOOK		256

/* The allocation rate that we report is averaged over this long. */
#define REPORTED_RATE_NS	(NS_PER_S / 4)

/* Positions count ticks of the hand; the buffer is the position modulo NBuffers. */
typedef struct Victim
{
	int64		position;
	int			lead;			/* its place in the reserve if we cleaned it,
								 * else 0 */
	BufferTag	tag;			/* the page that we cleaned */
} Victim;

typedef struct Reserve
{
	Victim	   *victims;		/* a ring, by ascending position */
	int			capacity;
	int			first;
	int			count;
} Reserve;

BufferCleanerShared *BufferCleaner;

static Reserve reserve;
static CleanerPacing pacing;
static CleanerLevels levels;
static CleanerObservation unobserved;	/* gathered for the next observe() */

static int64 hand;
static uint32 hand_passes;
static int64 cursor;			/* the next position to examine */
static int64 observed_at_ns;
static bool reserve_was_full = false;

/* For bgwriter_lru_maxpages, which caps the pages in each bgwriter_delay */
static int64 period_start_ns;
static int64 period_pages;

/* Static, so that what was written before an error is still reported */
static BufferWriteBatch unreported;

static int64 rate_start_ns;
static int64 rate_allocations;

Size
BufferCleanerShmemSize(void)
{
	return sizeof(BufferCleanerShared);
}

void
BufferCleanerShmemInit(void)
{
	bool		found;

	BufferCleaner = ShmemInitStruct("Buffer Cleaner", BufferCleanerShmemSize(), &found);
	if (found)
		return;

	memset(BufferCleaner, 0, sizeof(BufferCleanerShared));
	pg_atomic_init_u32(&BufferCleaner->wake_buf_id, CLEANER_NOT_WAITING);
	pg_atomic_init_u64(&BufferCleaner->woken_at_ns, 0);
	pg_atomic_init_u64(&BufferCleaner->dirty_victims, 0);
	pg_atomic_init_u64(&BufferCleaner->recent_pages, 0);
	pg_atomic_init_u64(&BufferCleaner->recent_wait_ns, 0);
	SpinLockInit(&BufferCleaner->mutex);
	BufferCleaner->stats.stats_reset = GetCurrentTimestamp();
}

static int64
now_ns(void)
{
	instr_time	now;

	INSTR_TIME_SET_CURRENT(now);
	return INSTR_TIME_GET_NANOSEC(now);
}

static Victim *
reserve_entry(int index)
{
	return &reserve.victims[(reserve.first + index) % reserve.capacity];
}

/*
 * Was it in vain that we cleaned this victim, which the hand has passed?  If it
 * is pinned, a backend may be evicting it.  This only feeds an estimate, so the
 * tag is read without a lock.
 */
static void
note_outcome(const Victim *victim)
{
	BufferDesc *buf = GetBufferDescriptor(victim->position % NBuffers);
	uint32		state = pg_atomic_read_u32(&buf->state);

	unobserved.cleaned++;
	unobserved.lead += victim->lead;
	if ((state & BM_DIRTY) && BUF_STATE_GET_REFCOUNT(state) == 0 &&
		BufferTagsEqual(&buf->tag, &victim->tag))
		unobserved.rewritten++;
}

/* Catch up with the clock hand, and count the victims that it has passed. */
static void
follow_hand(void)
{
	uint32		passes;
	uint32		allocations;
	int			buf_id = StrategySyncStart(&passes, &allocations);
	int64		passed = 0;

	hand += (int64) (int32) (passes - hand_passes) * NBuffers + buf_id - hand % NBuffers;
	hand_passes = passes;
	PendingBgWriterStats.buf_alloc += allocations;
	rate_allocations += allocations;

	while (reserve.count > 0 && reserve_entry(0)->position < hand)
	{
		if (reserve_entry(0)->lead > 0)
			note_outcome(reserve_entry(0));
		reserve.first = (reserve.first + 1) % reserve.capacity;
		reserve.count--;
		passed++;
	}

	/* If the hand overtook us, it also took victims that we never saw. */
	if (cursor < hand)
	{
		cursor = hand;
		passed = Max(passed, allocations);
	}
	unobserved.taken += passed;
}

/* Look at the hand and resize the reserve; response_ns is our latest delay. */
static void
observe(int64 now, int64 response_ns)
{
	follow_hand();
	unobserved.elapsed_s = (double) (now - observed_at_ns) / NS_PER_S;
	unobserved.response_s = (double) response_ns / NS_PER_S;
	if (reserve.count == 0)
	{
		unobserved.ran_dry = reserve_was_full;
		reserve_was_full = false;
	}
	observed_at_ns = now;
	cleaner_pacing_observe(&pacing, &unobserved);
	memset(&unobserved, 0, sizeof(unobserved));
	levels = cleaner_pacing_levels(&pacing, NBuffers, bgwriter_lru_multiplier);
}

static bool
has_work(void)
{
	return reserve.count < levels.target && cursor < hand + NBuffers;
}

/* Advance the cursor, and write up to max_pages of the victims that it finds. */
static void
clean_batch(int max_pages)
{
	BufferToWrite items[CLEANER_BATCH_PAGES];
	int			nitems = 0;
	int64		stop = cursor + MAX_SCAN_STEP;

	for (; has_work() && nitems < max_pages && cursor < stop; cursor++)
	{
		int			buf_id = cursor % NBuffers;
		Victim	   *victim;

		if (!BufferIsVictim(buf_id))
			continue;
		victim = reserve_entry(reserve.count++);
		victim->position = cursor;
		victim->lead = 0;
		if (BufferWriteChoose(buf_id, &items[nitems]))
		{
			victim->lead = reserve.count;
			victim->tag = items[nitems++].tag;
		}
	}
	if (nitems == 0)
		return;

	BufferCleanerBeginWrite();
	BufferWriteAll(&unreported, items, nitems, true);
	BufferCleanerEndWrite(unreported.pages, unreported.writes);
}

static int64
pages_allowed(int64 now)
{
	if (now - period_start_ns >= BgWriterDelay * NS_PER_MS)
	{
		period_start_ns = now;
		period_pages = 0;
	}
	return bgwriter_lru_maxpages < 0 ? PG_INT64_MAX : bgwriter_lru_maxpages - period_pages;
}

/* Ask to be woken when the reserve runs low. */
static void
await_demand(void)
{
	int64		position = hand + NBuffers / MIN_WAKES_PER_LAP;

	/* If a whole lap has too few victims, look again after half of them. */
	if (reserve.count > levels.wake)
		position = Min(position, reserve_entry(reserve.count - levels.wake - 1)->position);
	else if (reserve.count > 0)
		position = Min(position, reserve_entry(reserve.count / 2)->position);

	pg_atomic_write_membarrier_u32(&BufferCleaner->wake_buf_id, position % NBuffers);

	follow_hand();
	if (hand > position)
		SetLatch(MyLatch);
}

static void
report(bool woken, int64 now)
{
	BufferCleanerStats *stats = &BufferCleaner->stats;

	PendingBgWriterStats.buf_written_clean += unreported.pages;

	SpinLockAcquire(&BufferCleaner->mutex);
	stats->reserve = reserve.count;
	stats->reserve_target = levels.target;
	stats->wakeups += woken;
	stats->pages_written += unreported.pages;
	stats->writes += unreported.writes;
	unreported.pages = unreported.writes = 0;
	if (now - rate_start_ns >= REPORTED_RATE_NS)
	{
		stats->allocation_rate = (double) rate_allocations * NS_PER_S / Max(now - rate_start_ns, 1);
		rate_start_ns = now;
		rate_allocations = 0;
	}
	SpinLockRelease(&BufferCleaner->mutex);
}

static void
start_up(int64 now)
{
	reserve.capacity = cleaner_pacing_max_reserve(NBuffers);
	reserve.victims = MemoryContextAlloc(TopMemoryContext,
										 reserve.capacity * sizeof(Victim));
	hand = cursor = StrategySyncStart(&hand_passes, NULL);
	observed_at_ns = rate_start_ns = now;
	BufferCleaner->procno = MyProcNumber;
}

static bool
is_idle(void)
{
	return PendingBgWriterStats.buf_alloc == 0 && rate_allocations == 0 &&
		BufferCleaner->stats.allocation_rate == 0;
}

/*
 * One round of the background writer.  Sets its latch if more is to be done at
 * once.  Returns true if nothing is going on, so that it may hibernate.
 */
bool
BufferCleanerRun(WritebackContext *wb_context)
{
	int64		round_start = now_ns();
	int64		now = round_start;
	int64		woken_at = pg_atomic_exchange_u64(&BufferCleaner->woken_at_ns, 0);
	int64		waiting_since = woken_at != 0 ? Min(woken_at, now) : now;
	int64		allowed;
	bool		woken = (woken_at != 0);

	if (reserve.victims == NULL)
		start_up(now);
	pg_atomic_write_u32(&BufferCleaner->wake_buf_id, CLEANER_NOT_WAITING);
	observe(now, now - waiting_since);

	if (bgwriter_lru_maxpages != 0 && !BufferCleanerOnDuty(now, cursor % NBuffers))
	{
		/* The reserve will run dry, but not for being too small. */
		reserve_was_full = false;
		report(woken, now);
		pg_atomic_write_u32(&BufferCleaner->wake_buf_id, CLEANER_STANDING_DOWN);
		return is_idle();
	}

	/*
	 * Forcing scattered pages to disk costs much and saves the checkpoint
	 * little, since they are often dirtied again.  Long runs are bulk work,
	 * and cheap to force.
	 */
	unreported.min_writeback_run = BufferWriteMaxRun() / 2;
	unreported.io_context = IOCONTEXT_NORMAL;
	unreported.wb_context = wb_context;

	for (;;)
	{
		allowed = pages_allowed(now);
		if (allowed > 0 && has_work())
		{
			clean_batch(Min(allowed, CLEANER_BATCH_PAGES));
			period_pages += unreported.pages;
			allowed -= unreported.pages;
			if (allowed == 0)
				PendingBgWriterStats.maxwritten_clean++;
			reserve_was_full |= (reserve.count >= levels.target);

			now = now_ns();
			observe(now, unreported.pages > 0 ? now - waiting_since : 0);
			waiting_since = now;
		}
		report(woken, now);
		woken = false;

		/* Topping up what went while we wrote would only make tiny batches. */
		if (allowed <= 0 || !has_work() ||
			reserve.count > (levels.wake + levels.target) / 2)
			break;
		if (now - round_start >= MAX_ROUND_NS)
		{
			SetLatch(MyLatch);
			return false;
		}
	}

	if (allowed > 0)
		await_demand();
	return is_idle() && (allowed > 0 || bgwriter_lru_maxpages == 0);
}

/* Wake the cleaner, if it is waiting for demand. */
void
BufferCleanerWake(void)
{
	if (pg_atomic_read_u32(&BufferCleaner->wake_buf_id) == CLEANER_NOT_WAITING ||
		pg_atomic_exchange_u32(&BufferCleaner->wake_buf_id, CLEANER_NOT_WAITING) == CLEANER_NOT_WAITING)
		return;

	pg_atomic_write_u64(&BufferCleaner->woken_at_ns, now_ns());
	SetLatch(&GetPGProcByNumber(BufferCleaner->procno)->procLatch);
}

/*
 * Called by a process that has to write the victim the clock hand gave it, and
 * followed by BufferCleanerEndWrite().
 */
void
BufferCleanerBeginVictimWrite(void)
{
	uint64		count = pg_atomic_add_fetch_u64(&BufferCleaner->dirty_victims, 1);

	if (pg_atomic_read_u32(&BufferCleaner->wake_buf_id) != CLEANER_STANDING_DOWN ||
		count % WRITES_PER_LOOK == 0)
		BufferCleanerWake();
	BufferCleanerBeginWrite();
}

/*
 * Raise a pinned buffer's usage count.  Replay finds pages in a way that does
 * not, which would make a page that it keeps changing look like a victim.
 */
void
BufferCleanerNoteUse(Buffer buffer)
{
	BufferDesc *buf = GetBufferDescriptor(buffer - 1);
	uint32		state;

	if (BUF_STATE_GET_USAGECOUNT(pg_atomic_read_u32(&buf->state)) >= BM_MAX_USAGE_COUNT)
		return;

	state = LockBufHdr(buf);
	if (BUF_STATE_GET_USAGECOUNT(state) < BM_MAX_USAGE_COUNT)
		state += BUF_USAGECOUNT_ONE;
	UnlockBufHdr(buf, state);
}

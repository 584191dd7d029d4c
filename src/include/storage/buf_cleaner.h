/*-------------------------------------------------------------------------
 *
 * buf_cleaner.h
 *	  The background writer's cleaning of buffers ahead of the clock hand.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/include/storage/buf_cleaner.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUF_CLEANER_H
#define BUF_CLEANER_H

#include "datatype/timestamp.h"
#include "port/atomics.h"
#include "storage/buf_internals.h"
#include "storage/spin.h"

/* Values of wake_buf_id that name no buffer */
#define CLEANER_NOT_WAITING PG_UINT32_MAX
#define CLEANER_STANDING_DOWN (PG_UINT32_MAX - 1)

/* Pages sorted and written together; more would delay the most urgent */
#define CLEANER_BATCH_PAGES 128

/* What pg_stat_buffer_cleaner shows of the cleaner's own work */
typedef struct BufferCleanerStats
{
	double		allocation_rate;
	int			reserve;
	int			reserve_target;
	int64		wakeups;
	int64		pages_written;
	int64		writes;
	TimestampTz stats_reset;
} BufferCleanerStats;

typedef struct BufferCleanerShared
{
	/* Read at every tick of the clock hand, so alone in its cache line */
	pg_atomic_uint32 wake_buf_id;
	char		pad[PG_CACHE_LINE_SIZE - sizeof(pg_atomic_uint32)];

	ProcNumber	procno;
	pg_atomic_uint64 woken_at_ns;
	pg_atomic_uint64 dirty_victims;

	/* Anybody's writes of victims since the cleaner last looked */
	pg_atomic_uint64 recent_pages;
	pg_atomic_uint64 recent_wait_ns;

	slock_t		mutex;			/* protects stats */
	BufferCleanerStats stats;
} BufferCleanerShared;

extern PGDLLIMPORT BufferCleanerShared *BufferCleaner;

/* buf_cleaner.c */
extern Size BufferCleanerShmemSize(void);
extern void BufferCleanerShmemInit(void);
extern bool BufferCleanerRun(WritebackContext *wb_context);
extern void BufferCleanerWake(void);
extern void BufferCleanerBeginVictimWrite(void);
extern void BufferCleanerNoteUse(Buffer buffer);

/* buf_cleaner_duty.c */
extern bool BufferCleanerOnDuty(int64 now_ns, int next_buf_id);
extern void BufferCleanerBeginWrite(void);
extern void BufferCleanerEndWrite(int pages, int writes);

/* buf_cleaner_stats.c */
extern void BufferCleanerResetStats(TimestampTz now);

/* Would the clock hand take this buffer, if it came by now? */
static inline bool
BufferIsVictim(int buf_id)
{
	uint32		state = pg_atomic_read_u32(&GetBufferDescriptor(buf_id)->state);

	return BUF_STATE_GET_REFCOUNT(state) == 0 && BUF_STATE_GET_USAGECOUNT(state) == 0;
}

/* Called for each buffer that the clock hand passes. */
static inline void
BufferCleanerTick(uint32 buf_id)
{
	if (unlikely(buf_id == pg_atomic_read_u32(&BufferCleaner->wake_buf_id)))
		BufferCleanerWake();
}

#endif							/* BUF_CLEANER_H */

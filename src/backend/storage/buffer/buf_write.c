/*-------------------------------------------------------------------------
 *
 * buf_write.c
 *	  Writing many dirty buffers at once, adjacent blocks in one system call.
 *
 * The background writer, the checkpointer and buffer rings come here.  Writing
 * is best effort: we never wait for a content lock or for somebody else's I/O,
 * which rules out deadlock among the buffers of a run.  What we pass over stays
 * dirty, for FlushBuffer() to write if it must be written.
 *
 * Each page is copied under its content lock, which is released before the
 * write.  A change made after the copy sets BM_JUST_DIRTIED, so the buffer stays
 * dirty; BM_IO_IN_PROGRESS keeps a later write from overtaking ours.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/storage/buffer/buf_write.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog.h"
#include "common/int.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/buf_write.h"
#include "storage/bufmgr.h"
#include "utils/injection_point.h"
#include "utils/memutils.h"

/* A run pins at most this fraction of the pool. */
#define POOL_TO_RUN_RATIO 64

/* Entries of the checkpoint's list that are searched for one run */
#define CHECKPOINT_LOOKAHEAD 1024

/* Adjacent pages that are pinned, copied and marked as under I/O */
typedef struct Run
{
	BufferTag	first;
	int			length;
	XLogRecPtr	lsn;			/* WAL must be on disk up to here */
	BufferDesc *buffers[MAX_IO_COMBINE_LIMIT];
} Run;

typedef enum ClaimResult
{
	CLAIM_OK,
	CLAIM_PASSED_OVER,
	CLAIM_NEEDS_WAL_FLUSH,
} ClaimResult;

static PGIOAlignedBlock *page_copies = NULL;

static int
compare_items(const BufferToWrite *a, const BufferToWrite *b)
{
	/* Any order of files will do, as long as blocks ascend within each. */
	int			file_order = memcmp(&a->tag, &b->tag, offsetof(BufferTag, blockNum));

	return file_order != 0 ? file_order : pg_cmp_u32(a->tag.blockNum, b->tag.blockNum);
}

#define ST_SORT sort_items
#define ST_ELEMENT_TYPE BufferToWrite
#define ST_COMPARE(a, b) compare_items(a, b)
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* The most pages that go into one write */
int
BufferWriteMaxRun(void)
{
	return Max(1, Min(io_combine_limit, NBuffers / POOL_TO_RUN_RATIO));
}

/* Describe a buffer for BufferWriteAll(), if it is dirty. */
bool
BufferWriteChoose(int buf_id, BufferToWrite *item)
{
	BufferDesc *buf = GetBufferDescriptor(buf_id);
	uint32		state;

	if (!(pg_atomic_read_u32(&buf->state) & BM_DIRTY))
		return false;

	state = LockBufHdr(buf);
	item->tag = buf->tag;
	UnlockBufHdr(buf, state);
	item->buf_id = buf_id;
	return (state & BM_VALID) && (state & BM_DIRTY);
}

static bool
still_wanted(const BufferWriteBatch *batch, BufferDesc *buf)
{
	uint32		state = pg_atomic_read_u32(&buf->state);

	if (batch->for_checkpoint)
		return (state & BM_CHECKPOINT_NEEDED) != 0;
	return (state & BM_DIRTY) && BUF_STATE_GET_REFCOUNT(state) == 0 &&
		BUF_STATE_GET_USAGECOUNT(state) <= batch->max_usage_count;
}

/* Pin the buffer if it still holds the page, without making it look used. */
static bool
pin_quietly(const BufferToWrite *item)
{
	if (!ReadRecentBuffer(BufTagGetRelFileLocator(&item->tag),
						  BufTagGetForkNum(&item->tag), item->tag.blockNum,
						  item->buf_id + 1))
		return false;
	pgBufferUsage.shared_blks_hit--;
	return true;
}

/* The LSN of an unlogged page is fake, and must never be flushed to. */
static XLogRecPtr
lsn_to_flush(BufferDesc *buf, uint32 state)
{
	Assert(state & BM_LOCKED);
	return (state & BM_PERMANENT) ?
		PageGetLSN(BufferGetPage(BufferDescriptorGetBuffer(buf))) : InvalidXLogRecPtr;
}

/* Start I/O on a pinned, share-locked buffer, and copy its page. */
static ClaimResult
copy_for_write(BufferDesc *buf, bool may_flush_wal, Page copy, XLogRecPtr *lsn)
{
	uint32		state;

	if (!may_flush_wal)
	{
		state = LockBufHdr(buf);
		*lsn = lsn_to_flush(buf, state);
		UnlockBufHdr(buf, state);
		if (XLogNeedsFlush(*lsn))
			return CLAIM_NEEDS_WAL_FLUSH;
	}

	if (!StartBufferIO(buf, false, true))
		return CLAIM_PASSED_OVER;

	state = LockBufHdr(buf);
	*lsn = lsn_to_flush(buf, state);
	UnlockBufHdr(buf, state & ~BM_JUST_DIRTIED);

	memcpy(copy, BufferGetPage(BufferDescriptorGetBuffer(buf)), BLCKSZ);
	return CLAIM_OK;
}

/* Try to append a buffer to a run. */
static ClaimResult
claim(const BufferWriteBatch *batch, Run *run, const BufferToWrite *item,
	  bool may_flush_wal)
{
	BufferDesc *buf = GetBufferDescriptor(item->buf_id);
	LWLock	   *content_lock = BufferDescriptorGetContentLock(buf);
	ClaimResult result = CLAIM_PASSED_OVER;
	XLogRecPtr	lsn = InvalidXLogRecPtr;

	if (!still_wanted(batch, buf) || !pin_quietly(item))
		return CLAIM_PASSED_OVER;

	if (LWLockConditionalAcquire(content_lock, LW_SHARED))
	{
		result = copy_for_write(buf, may_flush_wal, page_copies[run->length].data, &lsn);
		LWLockRelease(content_lock);
	}

	if (result != CLAIM_OK)
	{
		ReleaseBuffer(BufferDescriptorGetBuffer(buf));
		return result;
	}

	if (run->length == 0)
		run->first = item->tag;
	run->buffers[run->length++] = buf;
	run->lsn = Max(run->lsn, lsn);
	return CLAIM_OK;
}

static SMgrRelation
open_file_of(const BufferTag *tag)
{
	return smgropen(BufTagGetRelFileLocator(tag), INVALID_PROC_NUMBER);
}

static bool
fits_after(BufferTag first, int length, const BufferTag *tag)
{
	first.blockNum += length;
	return BufferTagsEqual(&first, tag) && length < BufferWriteMaxRun();
}

static bool
continues_run(const Run *run, const BufferTag *tag)
{
	return fits_after(run->first, run->length, tag) &&
		run->length < smgrmaxcombine(open_file_of(tag), BufTagGetForkNum(tag),
									 run->first.blockNum);
}

static void
run_error_callback(void *arg)
{
	const Run  *run = arg;

	errcontext("writing blocks %u..%u of relation \"%s\"",
			   run->first.blockNum, run->first.blockNum + run->length - 1,
			   relpathperm(BufTagGetRelFileLocator(&run->first),
						   BufTagGetForkNum(&run->first)).str);
}

/* On error, the resource owner ends the I/O and leaves the buffers dirty. */
static void
write_pages(const BufferWriteBatch *batch, Run *run)
{
	ErrorContextCallback errcallback = {
		.previous = error_context_stack,
		.callback = run_error_callback,
		.arg = run,
	};
	const void *pages[MAX_IO_COMBINE_LIMIT];
	instr_time	io_start;

	error_context_stack = &errcallback;

	if (!XLogRecPtrIsInvalid(run->lsn))
		XLogFlush(run->lsn);

	for (int i = 0; i < run->length; i++)
	{
		PageSetChecksumInplace(page_copies[i].data, run->first.blockNum + i);
		pages[i] = page_copies[i].data;
	}

	if (AmBackgroundWriterProcess())
		INJECTION_POINT("bgwriter-before-write", NULL);
	else
		INJECTION_POINT("buffer-run-before-write", NULL);

	io_start = pgstat_prepare_io_time(track_io_timing);
	smgrwritev(open_file_of(&run->first), BufTagGetForkNum(&run->first),
			   run->first.blockNum, pages, run->length, false);
	pgstat_count_io_op_time(IOOBJECT_RELATION, batch->io_context, IOOP_WRITE,
							io_start, 1, (uint64) run->length * BLCKSZ);
	pgBufferUsage.shared_blks_written += run->length;

	error_context_stack = errcallback.previous;
}

static void
finish_run(BufferWriteBatch *batch, Run *run)
{
	if (run->length == 0)
		return;

	write_pages(batch, run);

	for (int i = 0; i < run->length; i++)
	{
		BufferDesc *buf = run->buffers[i];

		/* The checkpoint has what it needs, even if the page changed since. */
		if (batch->for_checkpoint)
			UnlockBufHdr(buf, LockBufHdr(buf) & ~BM_CHECKPOINT_NEEDED);
		TerminateBufferIO(buf, true, 0, true, false);
		ReleaseBuffer(BufferDescriptorGetBuffer(buf));
	}

	for (int i = 0; i < run->length && run->length >= batch->min_writeback_run; i++)
	{
		BufferTag	tag = run->first;

		tag.blockNum += i;
		ScheduleBufferTagForWriteback(batch->wb_context, batch->io_context, &tag);
	}

	batch->pages += run->length;
	batch->writes++;
	run->length = 0;
	run->lsn = InvalidXLogRecPtr;
}

/* Returns true if pages were left for want of a WAL flush. */
static bool
write_sorted(BufferWriteBatch *batch, const BufferToWrite *items, int nitems,
			 bool may_flush_wal)
{
	bool		any_left = false;
	Run			run;

	if (page_copies == NULL)
		page_copies = MemoryContextAllocAligned(TopMemoryContext,
												(Size) io_max_combine_limit * BLCKSZ,
												PG_IO_ALIGN_SIZE, 0);
	run.length = 0;
	run.lsn = InvalidXLogRecPtr;

	for (int i = 0; i < nitems; i++)
	{
		if (run.length > 0 && !continues_run(&run, &items[i].tag))
			finish_run(batch, &run);
		if (claim(batch, &run, &items[i], may_flush_wal) == CLAIM_NEEDS_WAL_FLUSH)
			any_left = true;
	}
	finish_run(batch, &run);

	return any_left;
}

/* About how many writes the given buffers would take; reorders the array. */
int
BufferWriteCountRuns(BufferToWrite *items, int nitems)
{
	int			runs = 0;
	int			first = 0;

	sort_items(items, nitems);
	for (int i = 0; i < nitems; i++)
	{
		if (i == 0 || !fits_after(items[first].tag, i - first, &items[i].tag))
		{
			first = i;
			runs++;
		}
	}
	return runs;
}

/*
 * Write what we can of the given buffers, reordering the array.  Pages whose
 * WAL is on disk go first; the next flush, as a rule, serves all the rest.
 */
void
BufferWriteAll(BufferWriteBatch *batch, BufferToWrite *items, int nitems,
			   bool may_flush_wal)
{
	sort_items(items, nitems);
	if (write_sorted(batch, items, nitems, false) && may_flush_wal)
		write_sorted(batch, items, nitems, true);
}

/* Write the checkpoint's next buffer with those adjacent; returns how many. */
int
BufferWriteCheckpointRun(const CkptSortItem *next, int nremaining,
						 WritebackContext *wb_context)
{
	BufferWriteBatch batch = {
		.io_context = IOCONTEXT_NORMAL,
		.wb_context = wb_context,
		.for_checkpoint = true,
	};
	BufferToWrite items[MAX_IO_COMBINE_LIMIT];
	int			nitems = 0;

	/*
	 * The list ignores databases, so the files of cloned ones are
	 * interleaved.
	 */
	for (int i = 0; i < Min(nremaining, CHECKPOINT_LOOKAHEAD); i++)
	{
		BlockNumber wanted = next[0].blockNum + nitems;

		if (next[i].relNumber != next[0].relNumber ||
			next[i].forkNum != next[0].forkNum || next[i].blockNum > wanted)
			break;
		if (next[i].blockNum == wanted &&
			still_wanted(&batch, GetBufferDescriptor(next[i].buf_id)) &&
			BufferWriteChoose(next[i].buf_id, &items[nitems]) &&
			items[nitems].tag.dbOid == items[0].tag.dbOid)
			nitems++;
		if (nitems == 0 || nitems == BufferWriteMaxRun())
			break;
	}

	write_sorted(&batch, items, nitems, true);
	return batch.pages;
}

/*
 * If the ring's current buffer is about to be written for reuse, write it
 * together with the ones that follow, which would meet the same fate.
 */
void
BufferWriteRingAhead(const Buffer *ring, int ring_size, int current,
					 IOContext io_context)
{
	BufferWriteBatch batch = {
		.io_context = io_context,
		.wb_context = &BackendWritebackContext,
		.max_usage_count = 1,	/* as in GetBufferFromRing() */
	};
	BufferToWrite items[MAX_IO_COMBINE_LIMIT];
	int			nitems = 0;
	int			lookahead;

	if (!still_wanted(&batch, GetBufferDescriptor(ring[current] - 1)))
		return;

	/* The far half of the ring is too recent: it may be dirtied again. */
	lookahead = Min(BufferWriteMaxRun(), Min(ring_size / 2, GetAdditionalPinLimit()));
	for (int i = 0; i < lookahead; i++)
	{
		Buffer		buffer = ring[(current + i) % ring_size];

		if (buffer != InvalidBuffer && BufferWriteChoose(buffer - 1, &items[nitems]))
			nitems++;
	}

	/* A scan would sooner drop a buffer from its ring than flush WAL. */
	BufferWriteAll(&batch, items, nitems, io_context != IOCONTEXT_BULKREAD);
}

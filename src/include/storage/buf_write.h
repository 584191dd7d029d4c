/*-------------------------------------------------------------------------
 *
 * buf_write.h
 *	  Writing many dirty buffers at once.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/include/storage/buf_write.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUF_WRITE_H
#define BUF_WRITE_H

#include "storage/buf_internals.h"

/* A buffer to write, and the page it held when it was chosen */
typedef struct BufferToWrite
{
	BufferTag	tag;
	int			buf_id;
} BufferToWrite;

typedef struct BufferWriteBatch
{
	/* set by the caller */
	IOContext	io_context;
	WritebackContext *wb_context;
	int			min_writeback_run;	/* shorter runs are left to the kernel */
	bool		for_checkpoint;
	uint32		max_usage_count;	/* if not, busier buffers are passed over */

	/* added to as pages are written */
	int			pages;
	int			writes;
} BufferWriteBatch;

extern int	BufferWriteMaxRun(void);
extern bool BufferWriteChoose(int buf_id, BufferToWrite *item);
extern int	BufferWriteCountRuns(BufferToWrite *items, int nitems);
extern void BufferWriteAll(BufferWriteBatch *batch, BufferToWrite *items,
						   int nitems, bool may_flush_wal);
extern int	BufferWriteCheckpointRun(const CkptSortItem *next, int nremaining,
									 WritebackContext *wb_context);
extern void BufferWriteRingAhead(const Buffer *ring, int ring_size, int current,
								 IOContext io_context);

#endif							/* BUF_WRITE_H */

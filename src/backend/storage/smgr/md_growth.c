/*-------------------------------------------------------------------------
 *
 * md_growth.c
 *	  Cheaper ways for a relation's file to grow by a page or a few.
 *
 * INSERT and UPDATE add one page at a time.  md.c does that by writing zeros,
 * since a small fallocate() defeats delayed allocation, but in a bulk statement
 * those writes take much of the time.  So such a statement reserves space past
 * the end of the file in large pieces, and then grows into it by fallocate().
 *
 * Adding many pages at once would be faster still, but the heap would see the
 * spare ones and place rows differently.  It cannot see a reservation, which
 * needs no bookkeeping either: whoever extends the file next uses it, and
 * truncation frees it.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/storage/smgr/md_growth.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "access/xact.h"
#include "access/xlogutils.h"
#include "storage/md_growth.h"
#include "utils/wait_event.h"

/* As much as COPY adds at once */
#define RESERVE_PAGES	64

/* A statement and a relation are bulky from here on. */
#define BULK_PAGES		(16 * RESERVE_PAGES)

typedef enum GrowthState
{
	GROWTH_COUNTING,			/* has made no reservation yet */
	GROWTH_RESERVING,			/* its last reservation succeeded */
	GROWTH_REFUSED,				/* one failed, so it tries no more */
} GrowthState;

typedef struct StatementGrowth
{
	TimestampTz start;
	uint64		pages;
	GrowthState state;
} StatementGrowth;

/* Reserve space from this block on, without changing the size of the file. */
static bool
reserve(File file, BlockNumber blocknum)
{
	BlockNumber first = blocknum % RELSEG_SIZE;
	BlockNumber count = Min(RESERVE_PAGES, RELSEG_SIZE - first);
	int			fd = FileGetRawDesc(file);
	struct statfs fs;
	int			rc;

	/* Only on ext4 is it known that growing into the space beats writing. */
	if (fd < 0 || fstatfs(fd, &fs) != 0 || fs.f_type != EXT4_SUPER_MAGIC)
		return false;

	pgstat_report_wait_start(WAIT_EVENT_DATA_FILE_EXTEND);
	rc = fallocate(fd, FALLOC_FL_KEEP_SIZE, (off_t) first * BLCKSZ, (off_t) count * BLCKSZ);
	pgstat_report_wait_end();
	return rc == 0;
}

/*
 * Called before a few blocks, starting with blocknum, are added to a segment.
 * Returns true if they should be allocated rather than written.  Either way is
 * correct with or without a reservation, and reports its own errors.
 */
bool
MdGrowthPrepare(File file, BlockNumber blocknum, int nblocks)
{
	static StatementGrowth statement;
	TimestampTz start = GetCurrentStatementStartTimestamp();
	BlockNumber boundary = TYPEALIGN(RESERVE_PAGES, blocknum);

	if (file_extend_method == FILE_EXTEND_METHOD_WRITE_ZEROS)
		return false;

	/* There is no delayed allocation to lose, and a write waits for the disk. */
	if (io_direct_flags & IO_DIRECT_DATA)
		return true;

	if (statement.start != start)
		statement = (StatementGrowth)
	{
		.start = start,.state = GROWTH_COUNTING
	};
	statement.pages += nblocks;

	/* Replay has no statements. */
	if (InRecovery || statement.pages < BULK_PAGES || blocknum < BULK_PAGES)
		return false;

	if (statement.state != GROWTH_REFUSED && boundary - blocknum < nblocks)
		statement.state = reserve(file, boundary) ? GROWTH_RESERVING : GROWTH_REFUSED;
	return statement.state == GROWTH_RESERVING;
}

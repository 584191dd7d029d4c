/*-------------------------------------------------------------------------
 *
 * heap_growth.c
 *	  How far to extend a table for a statement that keeps extending it.
 *
 * INSERT and UPDATE add one page at a time, each by writing zeros.  In a bulk
 * statement those writes take most of the time, and they contend for the file
 * with the background writer's.  So such a statement extends as COPY does.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/access/heap/heap_growth.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/heap_growth.h"
#include "access/xact.h"
#include "utils/rel.h"

#define BULK_EXTENSION_PAGES 64

/* A statement and a table are bulky from here on; the waste is then under 7%. */
#define BULK_THRESHOLD_PAGES (16 * BULK_EXTENSION_PAGES)

uint32
HeapGrowthAdvise(Relation relation, uint32 needed_pages)
{
	static TimestampTz statement_start = 0;
	static uint32 statement_pages = 0;
	BlockNumber last_used = RelationGetTargetBlock(relation);

	if (statement_start != GetCurrentStatementStartTimestamp())
	{
		statement_start = GetCurrentStatementStartTimestamp();
		statement_pages = 0;
	}

	if (statement_pages < BULK_THRESHOLD_PAGES)
		statement_pages += needed_pages;
	else if (BlockNumberIsValid(last_used) && last_used >= BULK_THRESHOLD_PAGES)
		return Max(needed_pages, BULK_EXTENSION_PAGES);
	return needed_pages;
}

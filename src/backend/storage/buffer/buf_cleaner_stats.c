/*-------------------------------------------------------------------------
 *
 * buf_cleaner_stats.c
 *	  Reading and resetting the buffer cleaner's statistics.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/storage/buffer/buf_cleaner_stats.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "storage/buf_cleaner.h"
#include "utils/fmgrprotos.h"
#include "utils/timestamp.h"

/* Called when pg_stat_bgwriter is reset. */
void
BufferCleanerResetStats(TimestampTz now)
{
	BufferCleanerStats *stats = &BufferCleaner->stats;

	SpinLockAcquire(&BufferCleaner->mutex);
	stats->wakeups = stats->pages_written = stats->writes = 0;
	stats->stats_reset = now;
	SpinLockRelease(&BufferCleaner->mutex);
	pg_atomic_write_u64(&BufferCleaner->dirty_victims, 0);
}

static HeapTuple
form_row(TupleDesc tupdesc, const BufferCleanerStats *stats)
{
	Datum		values[] = {
		Float8GetDatum(stats->allocation_rate),
		Int32GetDatum(stats->reserve),
		Int32GetDatum(stats->reserve_target),
		Int64GetDatum(stats->wakeups),
		Int64GetDatum(pg_atomic_read_u64(&BufferCleaner->dirty_victims)),
		Int64GetDatum(stats->pages_written),
		Int64GetDatum(stats->writes),
		TimestampTzGetDatum(stats->stats_reset),
	};
	bool		nulls[lengthof(values)] = {0};

	return heap_form_tuple(tupdesc, values, nulls);
}

Datum
pg_stat_get_buffer_cleaner(PG_FUNCTION_ARGS)
{
	BufferCleanerStats stats;
	TupleDesc	tupdesc;

	if (get_call_result_type(fcinfo, NULL, &tupdesc) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");

	SpinLockAcquire(&BufferCleaner->mutex);
	stats = BufferCleaner->stats;
	SpinLockRelease(&BufferCleaner->mutex);

	PG_RETURN_DATUM(HeapTupleGetDatum(form_row(tupdesc, &stats)));
}

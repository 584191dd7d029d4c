/*-------------------------------------------------------------------------
 *
 * resgroup_explain.c
 *	  Throttle time in EXPLAIN.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/views/resgroup_explain.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "../shared/shared_layer.h"
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#include "resgroup/resgroup_guc.h"

bool		debug_hide_throttle_time = false;

/* Nanoseconds that this process and its parallel workers have been held up */
int64
ResGroupThrottledTime(void)
{
	ResGroupProc *self = MyResGroupProc;

	return pg_atomic_read_u64(&self->throttled_ns) +
		pg_atomic_read_u64(&self->workers_throttled_ns);
}

void
ResGroupExplainThrottleTime(ExplainState *es, int64 throttled_before)
{
	int64		throttled_ns = ResGroupThrottledTime() - throttled_before;

	if (es->analyze && es->summary && throttled_ns > 0 && !debug_hide_throttle_time)
		ExplainPropertyFloat("Throttle Time", "ms", (double) throttled_ns / NS_PER_MS, 3, es);
}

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

#include "commands/explain_format.h"
#include "commands/explain_state.h"
#include "views_layer.h"

bool		debug_hide_throttle_time = false;

/* Nanoseconds that this process and its parallel workers have been held up */
int64
ResGroupThrottledTime(void)
{
	return resgroup_proc_throttled_ns(MyResGroupProc);
}

void
ResGroupExplainThrottleTime(ExplainState *es, int64 throttled_before)
{
	int64		throttled_ns = ResGroupThrottledTime() - throttled_before;

	if (es->analyze && es->summary && throttled_ns > 0 && !debug_hide_throttle_time)
		ExplainPropertyFloat("Throttle Time", "ms", (double) throttled_ns / NS_PER_MS, 3, es);
}

/*-------------------------------------------------------------------------
 *
 * resgroup_queue.c
 *	  Waiting for a place under max_concurrency.
 *
 * A place is for running in.  Its holder may be waiting for a client or a lock,
 * and through them for a session in the queue, in ways that neither we nor the
 * deadlock detector can see.  So the first in the queue watches the holders, and
 * passes on the place of one that only waits.  That one gets the next free place
 * when it has work again.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/enforce/resgroup_queue.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <math.h>

#include "enforce_layer.h"
#include "utils/injection_point.h"
#include "utils/wait_event.h"

/* A holder that has only waited for this long loses its place. */
#define PASS_ON_NS (200 * NS_PER_MS)

/* How often the first in the queue looks at the holders */
#define WATCH_NS (PASS_ON_NS / 4)

/* A holder that uses less than this part of a core, to poll say, only waits. */
#define MAX_IDLE_CPU_FRACTION 0.01

static int64 queued_at_ns;

static bool
awaits_another(ResGroupProc *proc)
{
	uint32		event = GetPGProcByNumber(proc - ResGroupProcs)->wait_event_info;

	return resgroup_proc_awaits_connection(proc) ||
		resgroup_wait_class(event) == PG_WAIT_LOCK ||
		event == WAIT_EVENT_BUFFER_PIN || event == WAIT_EVENT_SAFE_SNAPSHOT;
}

static void
watch_holder(ResGroupProc *holder, int64 now_ns)
{
	int64		idle_ns = now_ns - holder->idle_since_ns;
	int64		cpu_us;

	if (!awaits_another(holder))
	{
		holder->idle_since_ns = 0;
		return;
	}

	/* After a long gap in the watch, even a busy holder may look idle. */
	cpu_us = resgroup_proc_cpu_us(holder);
	if (holder->idle_since_ns == 0 ||
		(cpu_us - holder->idle_since_cpu_us) * NS_PER_US > PASS_ON_NS * MAX_IDLE_CPU_FRACTION ||
		idle_ns > 5 * PASS_ON_NS)
	{
		holder->idle_since_ns = now_ns;
		holder->idle_since_cpu_us = cpu_us;
	}
	else if (idle_ns >= PASS_ON_NS)
	{
		holder->idle_since_ns = 0;
		resgroup_places_pass_on(MyResGroup, holder);
	}
}

/* Returns how long to sleep before coming here again. */
static int64
watch_holders(int64 now_ns)
{
	if (now_ns - queued_at_ns < WATCH_NS)
		return WATCH_NS;
	if (!resgroup_places_take_watch(MyResGroup))
		return PG_INT64_MAX;

	for (ProcNumber procno = 0; procno < ResGroupNumProcs; procno++)
	{
		ResGroupPlace place = resgroup_place_of(&ResGroupProcs[procno]);

		if (place.state == RESGROUP_PLACE_HELD && place.groupid == MyResGroup.groupid)
			watch_holder(&ResGroupProcs[procno], now_ns);
	}
	return WATCH_NS;
}

static bool
still_queued(void)
{
	ResGroupPlace place = resgroup_place_of(MyResGroupProc);

	return place.state == RESGROUP_PLACE_QUEUED && place.groupid == MyResGroup.groupid &&
		resgroup_handle_is_live(MyResGroup);
}

static int64
queue_remaining_ns(int64 now_ns, ResGroupResource *resource)
{
	int64		nap_ns;
	int64		timeout_ns;
	NameData	name;

	if (!still_queued())
		return 0;
	if (resgroup_loans_granted(now_ns))
	{
		resgroup_places_jump_queue(MyResGroup);
		return 0;
	}

	*resource = RESGROUP_CONCURRENCY;
	nap_ns = watch_holders(now_ns);
	timeout_ns = ceil(MyResGroup.slot->options[RESGROUP_OPT_QUEUE_TIMEOUT] * NS_PER_MS);
	if (!still_queued())
		return 0;
	if (timeout_ns == 0)
		return nap_ns;
	if (now_ns - queued_at_ns < timeout_ns)
		return Min(nap_ns, timeout_ns - (now_ns - queued_at_ns));

	resgroup_slot_name(MyResGroup, &name);
	INJECTION_POINT("resgroup-queue-timeout", NULL);
	ereport(ERROR,
			errcode(ERRCODE_QUERY_CANCELED),
			errmsg("canceling statement due to queue timeout"),
			errdetail("Resource group \"%s\" stayed at its \"%s\" for longer than its \"%s\".",
					  NameStr(name), "max_concurrency", "queue_timeout"));
}

static pg_noinline void
await_place(void)
{
	resgroup_safepoint_assert();
	queued_at_ns = resgroup_now_ns();
	PG_TRY();
	{
		resgroup_wait(queue_remaining_ns);
	}
	PG_CATCH();
	{
		resgroup_places_leave();
		PG_RE_THROW();
	}
	PG_END_TRY();
}

/* Get a place in MyResGroup, giving up any other. */
void
resgroup_queue_enter(void)
{
	/* A reload can move us to another group while we wait. */
	do
	{
		ResGroupPlace place = resgroup_place_of(MyResGroupProc);
		bool		resumes = (place.state == RESGROUP_PLACE_PASSED_ON &&
							   place.groupid == MyResGroup.groupid);

		if (place.state != RESGROUP_PLACE_NONE)
			resgroup_places_leave();
		if (!OidIsValid(MyResGroup.groupid))
			return;

		if (!resgroup_places_enter(MyResGroup, resumes))
			await_place();
		if (!resumes)
			resgroup_usage_count(RESGROUP_CONCURRENCY, 1);
	} while (resgroup_place_of(MyResGroupProc).groupid != MyResGroup.groupid);
}

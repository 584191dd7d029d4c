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
#include "utils/snapmgr.h"
#include "utils/wait_event.h"

/* A holder that has only waited for this long loses its place. */
#define PASS_ON_NS (200 * NS_PER_MS)

/* How often the first in the queue looks at the holders */
#define WATCH_NS (PASS_ON_NS / 4)

/* A holder that uses less CPU time than this in that time, to poll, only waits. */
#define MAX_IDLE_CPU_US 10000

/* One pg_sleep() ends by itself; after so many it is a loop that may not. */
#define POLLS_IN_LOOP 10

/* Enough for a statement that only chooses a group or a key to end */
#define CHOOSING_CPU_US 500

/* What a process seems to be doing, from the most idle on */
typedef enum Activity
{
	ACTIVITY_WAITS,				/* perhaps for a session in the queue */
	ACTIVITY_UNKNOWN,			/* computes, or waits under no event */
	ACTIVITY_NAPS,
	ACTIVITY_WORKS,				/* or is in a wait that ends by itself */
} Activity;

/* The link whose queue we are in */
static ResGroupHandle awaited;
static int64 queued_at_ns;

/* A yield may be put off until our CPU clock reads this. */
static uint64 choosing_until_us = 0;
static bool has_put_off_yield = false;

/* We did so, and then left with neither that yield nor a wait in the queue. */
static bool owes_yield = false;

static Activity
activity_of(ProcNumber procno)
{
	uint32		event = GetPGProcByNumber(procno)->wait_event_info;

	/* Others need not wait while it repays a lump. */
	if (ResGroupProcs[procno].is_waiting)
		return ResGroupProcs[procno].repays_lump ? ACTIVITY_WAITS : ACTIVITY_WORKS;
	if (event == 0)
		return ACTIVITY_UNKNOWN;
	if (event == WAIT_EVENT_PG_SLEEP)
		return ACTIVITY_NAPS;
	if (event == WAIT_EVENT_SYNC_REP)
		return ACTIVITY_WORKS;

	switch (resgroup_wait_class(event))
	{
		case PG_WAIT_IO:
		case PG_WAIT_LWLOCK:
		case PG_WAIT_TIMEOUT:
			return ACTIVITY_WORKS;
		default:
			return ACTIVITY_WAITS;
	}
}

/* The same for a holder with its parallel workers, and their CPU time */
static Activity
observe(ProcNumber holder, int64 *cpu_us)
{
	PGPROC	   *leader = GetPGProcByNumber(holder);
	Activity	activity = activity_of(holder);

	if (activity == ACTIVITY_WORKS)
		return activity;
	*cpu_us = resgroup_proc_cpu_us(&ResGroupProcs[holder]);

	for (ProcNumber procno = 0; procno < MaxBackends && leader->lockGroupLeader != NULL; procno++)
	{
		if (procno == holder || GetPGProcByNumber(procno)->lockGroupLeader != leader)
			continue;
		activity = Max(activity, activity_of(procno));
		*cpu_us += resgroup_proc_cpu_us(&ResGroupProcs[procno]);
	}
	return activity;
}

static void
watch_holder(ProcNumber procno, int64 now_ns)
{
	ResGroupWatch *watch = &ResGroupProcs[procno].watch;
	LocalTransactionId xact = GetPGProcByNumber(procno)->vxid.lxid;
	int64		cpu_us = 0;
	Activity	activity = observe(procno, &cpu_us);
	int64		used_us = cpu_us - watch->cpu_us;
	bool		is_busy = activity == ACTIVITY_WORKS || used_us < 0 ||
		used_us > (activity == ACTIVITY_UNKNOWN ? 0 : MAX_IDLE_CPU_US);

	/* After a gap in the watch, we know nothing of what the holder did. */
	if (is_busy || (xact != watch->xact && activity != ACTIVITY_NAPS) ||
		now_ns - watch->seen_ns > 5 * PASS_ON_NS)
	{
		*watch = (ResGroupWatch)
		{
			.xact = xact,.since_ns = now_ns,.cpu_us = cpu_us
		};
	}
	else if (now_ns - watch->since_ns >= PASS_ON_NS)
	{
		watch->polls += (used_us > 0);
		watch->since_ns = now_ns;
		watch->cpu_us = cpu_us;
		if (activity != ACTIVITY_NAPS || watch->polls >= POLLS_IN_LOOP)
		{
			*watch = (ResGroupWatch)
			{
				0
			};
			resgroup_places_pass_on(awaited, &ResGroupProcs[procno]);
			return;
		}
	}
	watch->seen_ns = now_ns;
}

/* Returns how long to sleep before coming here again. */
static int64
watch_holders(int64 now_ns)
{
	if (now_ns - queued_at_ns < WATCH_NS)
		return WATCH_NS;
	if (!resgroup_places_take_watch(awaited))
		return PG_INT64_MAX;

	for (ProcNumber procno = 0; procno < ResGroupNumProcs; procno++)
	{
		if (resgroup_places_find_held(&ResGroupProcs[procno], awaited) >= 0)
			watch_holder(procno, now_ns);
	}
	return WATCH_NS;
}

static bool
still_queued(void)
{
	return resgroup_place_of(MyResGroupProc, MyResGroupProc->nplaces - 1).state == RESGROUP_PLACE_QUEUED &&
		resgroup_handle_is_live(awaited) && resgroup_queue_is_on_track();
}

static int64
queue_remaining_ns(int64 now_ns, ResGroupResource *resource)
{
	int64		nap_ns;
	int64		timeout_ns;
	NameData	name;

	resgroup_meter_follow(now_ns);
	if (!still_queued())
		return 0;
	if (resgroup_loans_granted(RESGROUP_CONCURRENCY, now_ns))
	{
		resgroup_places_jump_queue(awaited);
		return 0;
	}

	*resource = RESGROUP_CONCURRENCY;
	MyResGroupProc->held_back_by = awaited.slot;
	MyResGroupProc->held_back_by_option = RESGROUP_OPT_MAX_CONCURRENCY;
	nap_ns = watch_holders(now_ns);
	timeout_ns = ceil(awaited.slot->options[RESGROUP_OPT_QUEUE_TIMEOUT] * NS_PER_MS);
	if (!still_queued())
		return 0;
	if (timeout_ns == 0)
		return nap_ns;
	if (now_ns - queued_at_ns < timeout_ns)
		return Min(nap_ns, timeout_ns - (now_ns - queued_at_ns));

	resgroup_slot_name(awaited, &name);
	resgroup_usage_count_event(RESGROUP_CONCURRENCY, RESGROUP_EVENT_TIMEOUT);
	INJECTION_POINT("resgroup-queue-timeout", NULL);
	ereport(ERROR,
			errcode(ERRCODE_RESOURCE_GROUP_BUSY),
			errmsg("canceling statement due to queue timeout"),
			errdetail("Resource group \"%s\" stayed at its \"%s\" for longer than its \"%s\".",
					  NameStr(name), "max_concurrency", "queue_timeout"));
}

pg_noreturn static void
refuse(void)
{
	NameData	name;

	resgroup_slot_name(awaited, &name);
	resgroup_usage_count_event(RESGROUP_CONCURRENCY, RESGROUP_EVENT_REFUSAL);
	ereport(ERROR,
			errcode(ERRCODE_RESOURCE_GROUP_BUSY),
			errmsg("the queue of resource group \"%s\" is full", NameStr(name)),
			errdetail("It has reached its \"%s\" of %d.", "max_queue_length",
					  (int) awaited.slot->options[RESGROUP_OPT_MAX_QUEUE_LENGTH]));
}

static pg_noinline void
await_place(ResGroupHandle link, ResGroupPlaceState state)
{
	resgroup_safepoint_assert();
	has_put_off_yield = false;
	awaited = link;
	queued_at_ns = resgroup_now_ns();
	PG_TRY();
	{
		if (state == RESGROUP_PLACE_NONE)
			refuse();
		resgroup_wait(queue_remaining_ns);
	}
	PG_CATCH();
	{
		resgroup_places_leave();

		/* A procedure may catch the error, and must not go on with no place. */
		MyResGroupProc->place_passed_on = FirstSnapshotSet;
		PG_RE_THROW();
	}
	PG_END_TRY();
}

/* The set of our chain's links in which we have, or had, a place */
static pg_noinline uint32
links_with_places(void)
{
	uint32		links = 0;

	for (int i = 0; i < MyResGroupProc->nplaces; i++)
	{
		ResGroupPlace place = resgroup_place_of(MyResGroupProc, i);
		int			link = resgroup_chain_find(MyResGroupChain, &ResGroupSlots[place.slotno]);

		if (link >= 0 && place.state != RESGROUP_PLACE_QUEUED)
			links |= 1 << link;
	}
	return links;
}

/*
 * Get a place in each link of our chain, giving up any others.  A statement that
 * is under way is not refused, and keeps its turn where it had a place.
 */
void
resgroup_queue_enter(bool under_way)
{
	ResGroupProc *self = MyResGroupProc;
	ResGroupChain *chain = MyResGroupChain;

	/* We can be moved while we wait. */
	do
	{
		uint32		resumed = 0;

		if (unlikely(self->nplaces > 0 || self->place_passed_on))
		{
			if (under_way || self->place_passed_on)
				resumed = links_with_places();
			resgroup_places_leave();
		}

		for (int i = 0; i < chain->nlimiting; i++)
		{
			ResGroupPlaceState state;

			state = resgroup_places_enter(chain->links[i],
										  chain->child_of[i] < 0 ? NULL : chain->links[chain->child_of[i]].slot,
										  resumed & (1 << i) ? RESGROUP_ENTRY_RESUMED :
										  under_way ? RESGROUP_ENTRY_UNDER_WAY : RESGROUP_ENTRY_NEW);
			if (likely(state == RESGROUP_PLACE_HELD || state == RESGROUP_PLACE_UNCOUNTED))
				continue;
			await_place(chain->links[i], state);
			if (!resgroup_queue_is_on_track())
				break;
		}
		if (resumed == 0)
			resgroup_usage_count(RESGROUP_CONCURRENCY, chain->nlimiting > 0);
	} while (unlikely(!resgroup_queue_is_placed()));

	if (unlikely(self->must_yield))
		resgroup_interrupt_request(RESGROUP_REQUEST_SLEEP);
	else
		has_put_off_yield = false;
}

void
resgroup_queue_note_switch(void)
{
	choosing_until_us = pg_atomic_read_u64(&MyResGroupProc->used[RESGROUP_CPU]) + CHOOSING_CPU_US;
	owes_yield |= has_put_off_yield;
	has_put_off_yield = false;
}

/*
 * No queue bounds those that have yet to ask for a place, so by yielding they could
 * hold all of a pooler's connections.  They yield once they have one.
 */
bool
resgroup_queue_puts_off_yield(void)
{
	has_put_off_yield = false;
	if (!MyResGroupProc->must_yield || !IsTransactionBlock() || resgroup_queue_is_placed() ||
		pg_atomic_read_u64(&MyResGroupProc->used[RESGROUP_CPU]) >= choosing_until_us)
		return false;
	if (owes_yield)
		choosing_until_us = 0;
	has_put_off_yield = !owes_yield;
	owes_yield = false;
	return has_put_off_yield;
}

/* A place may have passed on while we waited. */
void
resgroup_queue_check_place(void)
{
	if (MyResGroupProc->place_passed_on)
		resgroup_interrupt_request(RESGROUP_REQUEST_PLACE);
}

void
ResGroupAfterLockWait(void)
{
	resgroup_queue_check_place();
}

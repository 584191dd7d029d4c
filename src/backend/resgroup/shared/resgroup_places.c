/*-------------------------------------------------------------------------
 *
 * resgroup_places.c
 *	  The places behind max_concurrency, and the queue for them.
 *
 * A group's places are one atomic word: its OID, whether anyone is queued, and
 * how many places are held.  With nobody queued, taking and giving back a place
 * are one compare-and-swap each, which the OID makes harmless after a DROP.  The
 * queue itself is under the slot's mutex.
 *
 * In a group with no max_concurrency a transaction writes only its own entry.
 * Whoever sets a limit counts those transactions in.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/shared/resgroup_places.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "shared_layer.h"

#define PLACES_HELD_MASK	UINT64CONST(0x7FFFFFFF)
#define PLACES_QUEUED		UINT64CONST(0x80000000)
#define PLACES_GROUP_SHIFT	32

StaticAssertDecl(sizeof(ResGroupPlace) == sizeof(uint64), "a place must fit an atomic");

static bool
belongs_to(uint64 places, ResGroupHandle group)
{
	return places >> PLACES_GROUP_SHIFT == group.groupid;
}

static int
limit_of(volatile ResGroupSlot *slot)
{
	return slot->options[RESGROUP_OPT_MAX_CONCURRENCY];
}

static bool
has_free_place(ResGroupSlot *slot, uint64 places)
{
	int			limit = limit_of(slot);

	return limit == 0 || (places & PLACES_HELD_MASK) < limit;
}

static uint64
place_word(ResGroupHandle group, ResGroupPlaceState state)
{
	ResGroupPlace place = {
		.groupid = group.groupid,
		.slotno = group.slot - ResGroupSlots,
		.state = state,
	};

	return place.word;
}

/* The callers of these two hold the mutex. */
static void
dequeue(ResGroupSlot *slot, ResGroupProc *proc)
{
	dlist_delete(&proc->queue_link);
	if (dlist_is_empty(&slot->queue))
		pg_atomic_fetch_and_u64(&slot->places, ~PLACES_QUEUED);
}

static void
admit(ResGroupHandle group, ResGroupProc *proc)
{
	pg_atomic_fetch_add_u64(&group.slot->places, 1);
	dequeue(group.slot, proc);
	pg_atomic_write_u64(&proc->place, place_word(group, RESGROUP_PLACE_HELD));
}

static ResGroupProc *
first_in_queue(ResGroupHandle group)
{
	if (!resgroup_handle_is_live(group) || dlist_is_empty(&group.slot->queue))
		return NULL;
	return dlist_head_element(ResGroupProc, queue_link, &group.slot->queue);
}

/* Call this too when the queue has a new first, who has the holders to watch. */
static void
admit_waiters(ResGroupHandle group)
{
	ResGroupSlot *slot = group.slot;
	ResGroupProc *first;
	bool		admitted;

	do
	{
		SpinLockAcquire(&slot->mutex);
		first = first_in_queue(group);
		admitted = first != NULL && has_free_place(slot, pg_atomic_read_u64(&slot->places));
		if (admitted)
			admit(group, first);
		SpinLockRelease(&slot->mutex);

		if (admitted)
			resgroup_proc_wake(first);
	} while (admitted);

	/* One that came only lately will wake soon by itself. */
	if (first != NULL && first->waits_its_turn)
		resgroup_proc_wake(first);
}

static void
give_back(ResGroupHandle group)
{
	uint64		places = pg_atomic_read_u64(&group.slot->places);

	do
	{
		if (!belongs_to(places, group))
			return;
	} while (!pg_atomic_compare_exchange_u64(&group.slot->places, &places, places - 1));

	if (places & PLACES_QUEUED)
		admit_waiters(group);
}

static bool
enter_uncounted(ResGroupHandle group)
{
	uint64		uncounted = place_word(group, RESGROUP_PLACE_UNCOUNTED);

	/* Either we see a new limit, or whoever sets it sees us. */
	pg_atomic_write_membarrier_u64(&MyResGroupProc->place, uncounted);
	return limit_of(group.slot) == 0 ||
		!pg_atomic_compare_exchange_u64(&MyResGroupProc->place, &uncounted, 0);
}

static pg_noinline void
enqueue(ResGroupHandle group, bool at_head)
{
	ResGroupSlot *slot = group.slot;

	SpinLockAcquire(&slot->mutex);
	pg_atomic_write_u64(&MyResGroupProc->place, place_word(group, RESGROUP_PLACE_QUEUED));
	if (resgroup_handle_is_live(group))
	{
		MyResGroupProc->waits_its_turn = false;
		if (at_head)
			dlist_push_head(&slot->queue, &MyResGroupProc->queue_link);
		else
			dlist_push_tail(&slot->queue, &MyResGroupProc->queue_link);
		pg_atomic_fetch_or_u64(&slot->places, PLACES_QUEUED);
	}
	SpinLockRelease(&slot->mutex);

	/* A place given back before the flag was set woke nobody. */
	admit_waiters(group);
}

/*
 * Take a place, or else join the queue and return false.  Then our latch is
 * set when we hold a place, or when the group is dropped.
 */
bool
resgroup_places_enter(ResGroupHandle group, bool at_head)
{
	ResGroupSlot *slot = group.slot;
	uint64		places;

	Assert(resgroup_place_of(MyResGroupProc).state == RESGROUP_PLACE_NONE);

	if (limit_of(slot) == 0 && enter_uncounted(group))
		return true;

	places = pg_atomic_read_u64(&slot->places);
	while (belongs_to(places, group) && !(places & PLACES_QUEUED) &&
		   has_free_place(slot, places))
	{
		if (pg_atomic_compare_exchange_u64(&slot->places, &places, places + 1))
		{
			pg_atomic_write_u64(&MyResGroupProc->place, place_word(group, RESGROUP_PLACE_HELD));
			return true;
		}
	}
	enqueue(group, at_head);
	return false;
}

/* The caller holds the mutex.  Dropping a group empties its queue. */
static bool
still_queued(ResGroupHandle group)
{
	return resgroup_handle_is_live(group) &&
		resgroup_place_of(MyResGroupProc).state == RESGROUP_PLACE_QUEUED;
}

/* Give up our place, or our wait for one, if any. */
void
resgroup_places_leave(void)
{
	ResGroupPlace place = resgroup_place_of(MyResGroupProc);
	ResGroupHandle group = {place.groupid, &ResGroupSlots[place.slotno]};

	if (unlikely(place.state == RESGROUP_PLACE_QUEUED))
	{
		SpinLockAcquire(&group.slot->mutex);
		if (still_queued(group))
			dequeue(group.slot, MyResGroupProc);
		SpinLockRelease(&group.slot->mutex);
		admit_waiters(group);
	}

	place.word = pg_atomic_exchange_u64(&MyResGroupProc->place, 0);
	if (place.state == RESGROUP_PLACE_HELD)
		give_back(group);
}

/* Stop waiting, and hold a place even if that exceeds the limit. */
void
resgroup_places_jump_queue(ResGroupHandle group)
{
	SpinLockAcquire(&group.slot->mutex);
	if (still_queued(group))
		admit(group, MyResGroupProc);
	SpinLockRelease(&group.slot->mutex);
	admit_waiters(group);
}

/* Are we the first in the queue?  If not, our latch is set once we are. */
bool
resgroup_places_take_watch(ResGroupHandle group)
{
	bool		is_first;

	SpinLockAcquire(&group.slot->mutex);
	is_first = (first_in_queue(group) == MyResGroupProc);
	MyResGroupProc->waits_its_turn = !is_first;
	SpinLockRelease(&group.slot->mutex);
	return is_first;
}

/* With no place, act as one whose place has passed on. */
void
resgroup_places_await_later(ResGroupHandle group)
{
	pg_atomic_write_u64(&MyResGroupProc->place, place_word(group, RESGROUP_PLACE_PASSED_ON));
}

/* Give another process's place to the queue, if it still holds that. */
void
resgroup_places_pass_on(ResGroupHandle group, ResGroupProc *holder)
{
	uint64		held = place_word(group, RESGROUP_PLACE_HELD);

	if (pg_atomic_compare_exchange_u64(&holder->place, &held,
									   place_word(group, RESGROUP_PLACE_PASSED_ON)))
		give_back(group);
}

int
resgroup_places_held(ResGroupSlot *slot)
{
	return pg_atomic_read_u64(&slot->places) & PLACES_HELD_MASK;
}

/* The slot has a new group, or none.  The caller holds the mutex. */
void
resgroup_places_reset(ResGroupSlot *slot)
{
	pg_atomic_write_u64(&slot->places, (uint64) slot->groupid << PLACES_GROUP_SHIFT);
	dlist_init(&slot->queue);
}

/* max_concurrency may have changed.  The caller holds ResourceGroupLock. */
void
resgroup_places_apply_limit(ResGroupHandle group)
{
	pg_memory_barrier();
	if (resgroup_handle_is_live(group) && limit_of(group.slot) > 0)
	{
		for (ProcNumber procno = 0; procno < ResGroupNumProcs; procno++)
		{
			pg_atomic_uint64 *place = &ResGroupProcs[procno].place;
			uint64		uncounted = place_word(group, RESGROUP_PLACE_UNCOUNTED);

			if (pg_atomic_read_u64(place) != uncounted)
				continue;

			/* Count first: the holder may give the place back at once. */
			pg_atomic_fetch_add_u64(&group.slot->places, 1);
			if (!pg_atomic_compare_exchange_u64(place, &uncounted,
												place_word(group, RESGROUP_PLACE_HELD)))
				pg_atomic_fetch_sub_u64(&group.slot->places, 1);
		}
	}
	admit_waiters(group);
}

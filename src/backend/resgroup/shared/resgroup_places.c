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
 * A process has a place in each group of its chain.  It gets them one by one, so
 * only its last can be a wait.  A parent admits its children in turn, by weight.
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

static pg_atomic_uint64 *
last_place(ResGroupProc *proc)
{
	return &proc->places[proc->nplaces - 1];
}

/* The callers of these two hold the mutex. */
static void
dequeue(ResGroupSlot *slot, ResGroupProc *proc)
{
	dclist_delete_from(&slot->queue, &proc->queue_link);
	if (dclist_is_empty(&slot->queue))
		pg_atomic_fetch_and_u64(&slot->places, ~PLACES_QUEUED);
}

static void
admit(ResGroupHandle group, ResGroupProc *proc)
{
	resgroup_usage_note_peak(group.slot, RESGROUP_CONCURRENCY,
							 pg_atomic_add_fetch_u64(&group.slot->places, 1) & PLACES_HELD_MASK);
	dequeue(group.slot, proc);
	group.slot->queue_clock = Max(group.slot->queue_clock, proc->queue_tag);
	pg_atomic_write_u64(last_place(proc), place_word(group, RESGROUP_PLACE_HELD));
}

static ResGroupProc *
first_in_queue(ResGroupHandle group)
{
	if (!resgroup_handle_is_live(group) || dclist_is_empty(&group.slot->queue))
		return NULL;
	return dclist_head_element(ResGroupProc, queue_link, &group.slot->queue);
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
	pg_atomic_write_membarrier_u64(last_place(MyResGroupProc), uncounted);
	return limit_of(group.slot) == 0 ||
		!pg_atomic_compare_exchange_u64(last_place(MyResGroupProc), &uncounted, 0);
}

/* Go behind those with no greater tag.  The caller holds the mutex. */
static void
insert_in_turn(ResGroupSlot *slot, ResGroupSlot *child)
{
	ResGroupProc *self = MyResGroupProc;
	double	   *last_tag = child ? &child->queue_tag : &slot->own_queue_tag;
	double		turn = 1.0 / (child ? resgroup_slot_weight(child) : RESGROUP_DEFAULT_WEIGHT);
	dlist_iter	iter;

	/*
	 * Those who gave up waiting, or had another parent, must not count for
	 * good.
	 */
	if (dclist_is_empty(&slot->queue))
		*last_tag = slot->queue_clock;
	else
		*last_tag = Min(*last_tag, dclist_tail_element(ResGroupProc, queue_link, &slot->queue)->queue_tag);
	self->queue_tag = *last_tag = Max(*last_tag, slot->queue_clock) + turn;

	dlist_reverse_foreach(iter, &slot->queue.dlist)
	{
		if (dlist_container(ResGroupProc, queue_link, iter.cur)->queue_tag <= self->queue_tag)
		{
			dclist_insert_after(&slot->queue, iter.cur, &self->queue_link);
			return;
		}
	}
	dclist_push_head(&slot->queue, &self->queue_link);
}

/* Returns false if the queue is full. */
static pg_noinline bool
enqueue(ResGroupHandle group, ResGroupSlot *child, ResGroupEntry entry)
{
	ResGroupSlot *slot = group.slot;
	ResGroupProc *self = MyResGroupProc;
	int			max_length;

	SpinLockAcquire(&slot->mutex);
	max_length = slot->options[RESGROUP_OPT_MAX_QUEUE_LENGTH];
	if (resgroup_handle_is_live(group))
	{
		if (entry == RESGROUP_ENTRY_NEW && max_length > 0 && dclist_count(&slot->queue) >= max_length)
		{
			SpinLockRelease(&slot->mutex);
			return false;
		}

		self->waits_its_turn = false;
		self->queue_tag = slot->queue_clock;
		if (entry == RESGROUP_ENTRY_RESUMED)
			dclist_push_head(&slot->queue, &self->queue_link);
		else
			insert_in_turn(slot, child);
		pg_atomic_fetch_or_u64(&slot->places, PLACES_QUEUED);
	}
	pg_atomic_write_u64(last_place(self), place_word(group, RESGROUP_PLACE_QUEUED));
	SpinLockRelease(&slot->mutex);

	/* A place given back before the flag was set woke nobody. */
	admit_waiters(group);
	return true;
}

/*
 * Take one more place, coming from a child or not.  If that returns QUEUED, our
 * latch is set when we hold it, or when the group is dropped.  NONE is a refusal.
 */
ResGroupPlaceState
resgroup_places_enter(ResGroupHandle group, ResGroupSlot *child, ResGroupEntry entry)
{
	ResGroupSlot *slot = group.slot;
	uint64		places;

	Assert(MyResGroupProc->nplaces < RESGROUP_MAX_LIMITING);
	MyResGroupProc->nplaces++;

	if (limit_of(slot) == 0 && enter_uncounted(group))
		return RESGROUP_PLACE_UNCOUNTED;

	places = pg_atomic_read_u64(&slot->places);
	while (belongs_to(places, group) && !(places & PLACES_QUEUED) &&
		   has_free_place(slot, places))
	{
		if (pg_atomic_compare_exchange_u64(&slot->places, &places, places + 1))
		{
			pg_atomic_write_u64(last_place(MyResGroupProc), place_word(group, RESGROUP_PLACE_HELD));
			resgroup_usage_note_peak(slot, RESGROUP_CONCURRENCY, (places & PLACES_HELD_MASK) + 1);
			return RESGROUP_PLACE_HELD;
		}
	}
	return enqueue(group, child, entry) ? RESGROUP_PLACE_QUEUED : RESGROUP_PLACE_NONE;
}

/* The caller holds the mutex.  Dropping a group empties its queue. */
static bool
still_queued(ResGroupHandle group)
{
	return resgroup_handle_is_live(group) &&
		resgroup_place_of(MyResGroupProc, MyResGroupProc->nplaces - 1).state == RESGROUP_PLACE_QUEUED;
}

/* Give up our places, and our wait for one, if any. */
void
resgroup_places_leave(void)
{
	ResGroupProc *self = MyResGroupProc;

	for (; self->nplaces > 0; self->nplaces--)
	{
		ResGroupPlace place = resgroup_place_of(self, self->nplaces - 1);
		ResGroupHandle group = {place.groupid, &ResGroupSlots[place.slotno]};

		if (unlikely(place.state == RESGROUP_PLACE_QUEUED))
		{
			SpinLockAcquire(&group.slot->mutex);
			if (still_queued(group))
				dequeue(group.slot, self);
			SpinLockRelease(&group.slot->mutex);
			admit_waiters(group);
		}

		place.word = pg_atomic_exchange_u64(last_place(self), 0);
		if (place.state == RESGROUP_PLACE_HELD)
			give_back(group);
	}
	self->place_passed_on = false;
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

static int
find_place(ResGroupProc *proc, uint64 word)
{
	for (int i = 0; i < *(volatile int *) &proc->nplaces; i++)
	{
		if (pg_atomic_read_u64(&proc->places[i]) == word)
			return i;
	}
	return -1;
}

/* Which of a process's places is one that it holds in this group; -1 if none */
int
resgroup_places_find_held(ResGroupProc *proc, ResGroupHandle group)
{
	return find_place(proc, place_word(group, RESGROUP_PLACE_HELD));
}

/* Give another process's place to the queue, if it still holds that. */
void
resgroup_places_pass_on(ResGroupHandle group, ResGroupProc *holder)
{
	uint64		held = place_word(group, RESGROUP_PLACE_HELD);
	int			index = find_place(holder, held);

	if (index < 0 ||
		!pg_atomic_compare_exchange_u64(&holder->places[index], &held,
										place_word(group, RESGROUP_PLACE_PASSED_ON)))
		return;
	holder->place_passed_on = true;
	give_back(group);
}

bool
resgroup_places_in_use(ResGroupSlot *slot)
{
	return (pg_atomic_read_u64(&slot->places) & (PLACES_HELD_MASK | PLACES_QUEUED)) != 0;
}

/* The slot has a new group, or none.  The caller holds the mutex. */
void
resgroup_places_reset(ResGroupSlot *slot)
{
	pg_atomic_write_u64(&slot->places, (uint64) slot->groupid << PLACES_GROUP_SHIFT);
	dclist_init(&slot->queue);
	slot->queue_tag = 0;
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
			uint64		uncounted = place_word(group, RESGROUP_PLACE_UNCOUNTED);
			int			index = find_place(&ResGroupProcs[procno], uncounted);

			if (index < 0)
				continue;

			/* Count first: the holder may give the place back at once. */
			pg_atomic_fetch_add_u64(&group.slot->places, 1);
			if (!pg_atomic_compare_exchange_u64(&ResGroupProcs[procno].places[index], &uncounted,
												place_word(group, RESGROUP_PLACE_HELD)))
				pg_atomic_fetch_sub_u64(&group.slot->places, 1);
		}
	}
	admit_waiters(group);
}

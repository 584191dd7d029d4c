/*-------------------------------------------------------------------------
 *
 * shared_layer.h
 *	  Shared memory: the groups in use, their places and use, and the processes.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/shared/shared_layer.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef SHARED_LAYER_H
#define SHARED_LAYER_H

#include "../core/core_layer.h"
#include "datatype/timestamp.h"
#include "lib/ilist.h"
#include "port/atomics.h"
#include "storage/proc.h"
#include "storage/spin.h"
#include "utils/guc.h"
#include "utils/hsearch.h"

/* Starts a cache line, so that writes to what comes before do not disturb it */
#define RESGROUP_OWN_LINE pg_attribute_aligned(PG_CACHE_LINE_SIZE)

typedef struct ResGroupCounters
{
	pg_atomic_uint64 waits;
	pg_atomic_uint64 wait_ns;

	/* under the slot's usage_mutex */
	uint64		used;
	int64		period;
	uint64		used_in_period;
	uint64		used_in_previous_period;
} ResGroupCounters;

/* An effective rate, and what members have drawn against it */
typedef struct ResGroupRate
{
	RESGROUP_OWN_LINE slock_t mutex;
	ResGroupAccount account;
} ResGroupRate;

/* The shared state of a group in use */
typedef struct ResGroupSlot
{
	/*
	 * What was configured.  Changing it takes ResourceGroupLock and the
	 * mutex; either reads.
	 */
	Oid			groupid;		/* InvalidOid if the slot is free */
	bool		stale;			/* replay may have changed the catalog row */
	pg_atomic_uint32 version;	/* counts changes */
	pg_atomic_uint32 limited_rates; /* a bit for each effective rate that is
									 * set */
	double		options[RESGROUP_NUM_OPTIONS];
	NameData	name;

	ResGroupRate rates[RESGROUP_NUM_RATES];

	/* see resgroup_lanes.c */
	RESGROUP_OWN_LINE pg_atomic_uint64 lane_cpu_us; /* not yet seen by a
													 * decision */
	bool		below_cpu_limit;	/* its members do not get all of it */
	RESGROUP_OWN_LINE ResGroupShare share;	/* belongs to whoever decides */
	Oid			share_groupid;	/* whom that is about */
	int64		share_seen_ns;

	RESGROUP_OWN_LINE pg_atomic_uint64 places;	/* see resgroup_places.c */
	slock_t		mutex;
	dlist_head	queue;			/* those awaiting a place, oldest first */
	pg_atomic_uint32 references;	/* processes that need the slot kept */

	RESGROUP_OWN_LINE slock_t usage_mutex;
	TimestampTz stats_reset;
	int64		stats_reset_ns; /* the same on the monotonic clock */
	ResGroupCounters counters[RESGROUP_NUM_RESOURCES];
} ResGroupSlot;

/* Names a group and its slot.  It lapses when the group is dropped. */
typedef struct ResGroupHandle
{
	Oid			groupid;
	ResGroupSlot *slot;
} ResGroupHandle;

#define RESGROUP_NO_HANDLE ((ResGroupHandle) {InvalidOid, NULL})

static inline bool
resgroup_handle_is_live(ResGroupHandle handle)
{
	return OidIsValid(handle.groupid) && handle.slot->groupid == handle.groupid;
}

#define RESGROUP_NOT_WAITING (-1)

/* What has been seen of the holder of a place; see resgroup_queue.c */
typedef struct ResGroupWatch
{
	LocalTransactionId xact;
	int64		seen_ns;
	int64		since_ns;		/* it has seemed idle from then on */
	int64		cpu_us;			/* at that time */
	int			polls;
} ResGroupWatch;

/*
 * What other processes see of a process; PGPROC cannot grow.  The process
 * itself writes these fields, except as noted.
 */
typedef struct ResGroupProc
{
	RESGROUP_OWN_LINE pid_t pid;	/* set, under ResourceGroupLock, while the
									 * process can be signalled */
	ResGroupHandle group;		/* changes under usage_mutex */
	int			waiting_for;	/* a resource, or RESGROUP_NOT_WAITING */
	bool		is_waiting;		/* or is deciding whether to */
	bool		repays_lump;	/* in that wait */
	bool		is_favoured;	/* an administrator, and so an outsider */

	/* see resgroup_loans.c; these hold for processes in no group too */
	bool		may_block_others;	/* also set by lock waiters */
	bool		awaits_member;	/* in its latest lock wait */
	bool		awaits_safe_snapshot;
	Buffer		awaited_pin;
	LocalTransactionId awaited_by_replay;	/* set by the startup process */

	pg_atomic_uint64 place;		/* see resgroup_places.c */
	dlist_node	queue_link;		/* under the group's mutex */
	bool		waits_its_turn; /* sleeps until it is first; set likewise */

	ResGroupWatch watch;		/* set by the first in the queue */

	pg_atomic_uint64 throttled_ns;
	pg_atomic_uint64 workers_throttled_ns;	/* added to by its workers */

	/* see resgroup_lanes.c */
	bool		began_work;		/* in no group too; cleared by decisions */
	bool		is_client;		/* its last work was not in the background */
	bool		uses_lanes;
	bool		is_yielding;
	int64		ticked_ns;
	bool		must_yield;		/* this and the next are set by decisions */
	int64		lane_changed_ns;

	pg_atomic_uint64 io_cpu_ns; /* added to by the I/O workers */

	/* Running totals; see resgroup_usage.c */
	pg_atomic_uint64 used[RESGROUP_NUM_RESOURCES];
	slock_t		usage_mutex;
	uint64		flushed[RESGROUP_NUM_RESOURCES];	/* by anyone, under it */
	int64		flushed_at_ns;	/* when the process itself last flushed */
} ResGroupProc;

/* What a session asks for; also the "extra" data of the setting */
typedef struct ResGroupChoice
{
	bool		made;			/* if not, the session follows its assignment */
	bool		overrides;		/* made with the privilege to leave that */
	ResGroupHandle group;
} ResGroupChoice;

/* All that decides a process's group; see resgroup_membership.c */
typedef struct ResGroupMembership
{
	GucSource	source;			/* of the assignment */
	uint32		file_version;	/* that it came from, if PGC_S_FILE */
	ResGroupHandle assigned;
	ResGroupChoice choice;
} ResGroupMembership;

/* What a background worker inherits from the process that registered it */
typedef struct ResGroupInheritance
{
	ResGroupHandle group;		/* the one that it was in */
	ResGroupMembership membership;
} ResGroupInheritance;

typedef struct ResGroupControl
{
	pg_atomic_uint64 catalog_generation;	/* counts committed changes */
	pg_atomic_uint32 slots_in_use;
	pg_atomic_uint32 attached;	/* processes that have ever joined a group */
	pg_atomic_uint32 announced_waits;	/* see resgroup_loans.c */
	int			next_victim;
	bool		all_loaded;		/* see resgroup_load_all() */

	/* see resgroup_file.c */
	pg_atomic_uint32 file_version;
	NameData	file_group;
} ResGroupControl;

/* The state of resgroup_lanes.c.  "deciding" is its lock. */
typedef struct ResGroupLanes
{
	pg_atomic_flag deciding;
	int64		cost_ns;		/* of a decision */
	ResGroupScheduler scheduler;

	/* The window of the kernel's count that is under way */
	int64		measured_ns;
	int64		idle_us;
	int64		background_us;

	/* A member that yields and keeps deciding, should no other run; no lock */
	ResGroupProc *volatile watcher;
} ResGroupLanes;

/* resgroup_file.c */
extern void resgroup_file_publish(const char *name);
extern uint32 resgroup_file_read(NameData *name);

/* resgroup_places.c */
typedef enum ResGroupPlaceState
{
	RESGROUP_PLACE_NONE,
	RESGROUP_PLACE_QUEUED,
	RESGROUP_PLACE_HELD,
	RESGROUP_PLACE_PASSED_ON,	/* held one, which went to another */
	RESGROUP_PLACE_UNCOUNTED,	/* runs in a group with no max_concurrency */
} ResGroupPlaceState;

typedef union ResGroupPlace
{
	struct
	{
		Oid			groupid;
		uint32		slotno:24;
		uint32		state:8;
	};
	uint64		word;
} ResGroupPlace;

static inline ResGroupPlace
resgroup_place_of(ResGroupProc *proc)
{
	return (ResGroupPlace)
	{
		.word = pg_atomic_read_u64(&proc->place)
	};
}

static inline bool
resgroup_place_is_running(ResGroupPlace place)
{
	return place.state == RESGROUP_PLACE_HELD || place.state == RESGROUP_PLACE_UNCOUNTED;
}

extern bool resgroup_places_enter(ResGroupHandle group, bool at_head);
extern bool resgroup_places_take_watch(ResGroupHandle group);
extern void resgroup_places_await_later(ResGroupHandle group);
extern void resgroup_places_pass_on(ResGroupHandle group, ResGroupProc *holder);
extern void resgroup_places_leave(void);
extern void resgroup_places_jump_queue(ResGroupHandle group);
extern int	resgroup_places_held(ResGroupSlot *slot);
extern void resgroup_places_reset(ResGroupSlot *slot);
extern void resgroup_places_apply_limit(ResGroupHandle group);

/* resgroup_proc.c */
extern PGDLLIMPORT ResGroupProc *MyResGroupProc;

/* The group that this process is in; only resgroup_throttle_switch() sets it */
#define MyResGroup (MyResGroupProc->group)

#define resgroup_wait_class(wait_event_info) ((wait_event_info) & 0xFF000000U)

extern void resgroup_proc_attach(void);
extern void resgroup_proc_detach(void);
extern ResGroupHandle resgroup_proc_group(ResGroupProc *proc);
extern int64 resgroup_proc_cpu_us(ResGroupProc *proc);
extern void resgroup_proc_wake(ResGroupProc *proc);
extern void resgroup_proc_wake_members(Oid groupid);

/* resgroup_rates.c */
extern void resgroup_rates_init(ResGroupSlot *slot);
extern void resgroup_rates_set(ResGroupSlot *slot, ResGroupResource rate, double units_per_s);
extern bool resgroup_rates_in_debt(ResGroupSlot *slot, int64 now_ns);
extern ResGroupPoolKind resgroup_rates_pool(const ResGroupSlot *slot);
extern bool resgroup_rates_are_limited(ResGroupHandle group);

/* resgroup_shmem.c */
typedef struct ResGroupSlotIndexEntry
{
	Oid			groupid;
	ResGroupSlot *slot;
} ResGroupSlotIndexEntry;

extern PGDLLIMPORT ResGroupControl *ResGroupCtl;
extern PGDLLIMPORT ResGroupLanes *ResGroupLaneCtl;
extern PGDLLIMPORT ResGroupSlot *ResGroupSlots;
extern PGDLLIMPORT HTAB *ResGroupSlotIndex;
extern PGDLLIMPORT ResGroupProc *ResGroupProcs;
extern PGDLLIMPORT ResGroupInheritance *ResGroupInheritances;

/* The dummy processes of prepared transactions, numbered last, have none. */
#define ResGroupNumProcs (MaxBackends + NUM_AUXILIARY_PROCS)

/* resgroup_slot.c */
extern ResGroupSlot *resgroup_slot_find(Oid groupid);
extern Oid	resgroup_slot_find_name(const char *name);
extern bool resgroup_slot_any_free(void);
extern ResGroupSlot *resgroup_slot_allocate(const ResGroupRow *row);
extern ResGroupSlot *resgroup_slot_update(Oid groupid, const ResGroupRow *row);
extern ResGroupHandle resgroup_slot_reference(ResGroupSlot *slot);
extern void resgroup_slot_release(ResGroupHandle group);
extern bool resgroup_slot_name(ResGroupHandle group, NameData *name);
extern void resgroup_slot_publish(Oid groupid, const ResGroupRow *row);
extern void resgroup_slot_mark_all_stale(void);

/* resgroup_usage.c */
#define RESGROUP_FLUSH_NS (100 * NS_PER_MS)

/* Count use by this process.  Writes no cache line but its own. */
static inline void
resgroup_usage_count(ResGroupResource resource, int64 amount)
{
	pg_atomic_uint64 *used = &MyResGroupProc->used[resource];

	pg_atomic_write_u64(used, pg_atomic_read_u64(used) + amount);
}

extern void resgroup_usage_flush(int64 now_ns, bool was_idle);
extern void resgroup_usage_switch(ResGroupHandle group);
extern void resgroup_usage_collect(void);
extern void resgroup_usage_count_wait(ResGroupSlot *slot, ResGroupResource resource,
									  bool is_new, int64 duration_ns);
extern double resgroup_usage_recent_rate(ResGroupSlot *slot, ResGroupResource resource,
										 int64 now_ns);
extern void resgroup_usage_reset(ResGroupSlot *slot);

#endif							/* SHARED_LAYER_H */

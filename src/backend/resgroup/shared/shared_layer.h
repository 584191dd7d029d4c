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
#include "resgroup/resgroup_guc.h"
#include "storage/proc.h"
#include "storage/spin.h"
#include "utils/guc.h"
#include "utils/hsearch.h"

/* Starts a cache line, so that writes to what comes before do not disturb it */
#define RESGROUP_OWN_LINE pg_attribute_aligned(PG_CACHE_LINE_SIZE)

typedef enum ResGroupEvent
{
	RESGROUP_EVENT_LOAN,
	RESGROUP_EVENT_REFUSAL,
	RESGROUP_EVENT_TIMEOUT,
	RESGROUP_NUM_EVENTS
} ResGroupEvent;

typedef struct ResGroupCounters
{
	pg_atomic_uint64 waits;
	pg_atomic_uint64 wait_ns;
	pg_atomic_uint64 events[RESGROUP_NUM_EVENTS];
	pg_atomic_uint64 peak;		/* an amount, or units a second */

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
	double		configured;		/* these two in units a second; 0 for none */
	double		steered;

	ResGroupLevel level;
	ResGroupFlow own_flow;		/* of the members that are in no child */
	int64		child_drew_ns;
} ResGroupRate;

/* A tenant is whoever gets the limits of a group with "per" for itself. */
typedef struct ResGroupTenantId
{
	Oid			groupid;
	ResGroupPer per;
	union
	{
		Oid			objectid;	/* a role or a database */
		struct
		{
			int64		pid;
			TimestampTz start;
		}			session;
		NameData	key;
	};
} ResGroupTenantId;

/* The shared state of a group in use, or of a tenant */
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
	struct ResGroupSlot *group_slot;	/* a tenant's group, or itself */
	ResGroupTenantId tenant;	/* its groupid is invalid unless indexed */
	uint32		incarnation;	/* counts the slot's owners */

	ResGroupRate rates[RESGROUP_NUM_RATES];

	/* For max_replication_lag: a group's tenants all draw from this. */
	ResGroupRate paced_wal;

	/* Each under the mutex of the rate that it draws from */
	RESGROUP_OWN_LINE ResGroupFlow parent_flows[RESGROUP_NUM_RATES];
	ResGroupFlow disk_flows[RESGROUP_NUM_RATES];
	double		queue_tag;		/* under the parent's mutex */

	/* see resgroup_lanes.c */
	RESGROUP_OWN_LINE pg_atomic_uint64 lane_cpu_us; /* not yet seen by a
													 * decision */
	bool		below_cpu_limit;	/* its members do not get all of it */
	RESGROUP_OWN_LINE ResGroupShare share;	/* belongs to whoever decides */
	uint32		share_incarnation;	/* whom that is about */
	double		share_weight;	/* its own, before any scaling */
	double		child_weights;	/* of the shares that divide its weight */
	int64		share_seen_ns;

	RESGROUP_OWN_LINE pg_atomic_uint64 places;	/* see resgroup_places.c */
	slock_t		mutex;
	dclist_head queue;			/* those awaiting a place, by tag */
	double		queue_clock;	/* the tag last admitted */
	double		own_queue_tag;
	pg_atomic_uint32 references;	/* processes that need the slot kept */

	RESGROUP_OWN_LINE slock_t usage_mutex;
	TimestampTz stats_reset;
	int64		stats_reset_ns; /* the same on the monotonic clock */
	int64		used_at_ns;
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

static inline bool
resgroup_slot_is_tenant(const ResGroupSlot *slot)
{
	return slot->group_slot != slot;
}

static inline double
resgroup_slot_weight(const ResGroupSlot *slot)
{
	double		weight = slot->options[RESGROUP_OPT_CPU_WEIGHT];

	return weight > 0 ? weight : RESGROUP_DEFAULT_WEIGHT;
}

/* Two paths, with a tenant for each group at most */
#define RESGROUP_MAX_LIMITING	(2 * RESGROUP_MAX_DEPTH)
#define RESGROUP_MAX_LINKS		(2 * RESGROUP_MAX_LIMITING)

/* All the slots that a process is counted in; see resgroup_chain.c */
typedef struct ResGroupChain
{
	ResGroupHandle group;		/* the one that it is said to be in */
	ResGroupSlot *home;			/* that, or its tenant there */

	/* see resgroup_lanes.c */
	ResGroupPoolKind pool;
	ResGroupSlot *lane;
	ResGroupSlot *lane_parent;	/* whose weight the lane's slot divides */

	int			nlinks;
	int			nlimiting;		/* the first so many also limit it */
	int8		child_of[RESGROUP_MAX_LIMITING];	/* a link's index, or -1 */
	ResGroupHandle links[RESGROUP_MAX_LINKS];
} ResGroupChain;

static inline void
resgroup_chain_copy(ResGroupChain *to, const ResGroupChain *from)
{
	memcpy(to, from, offsetof(ResGroupChain, links) + from->nlinks * sizeof(ResGroupHandle));
}

/* All that tells tenants apart, other than a process's role and database */
typedef struct ResGroupIdentity
{
	pid_t		session_pid;
	TimestampTz session_start;
	NameData	key;
} ResGroupIdentity;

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
	int			waiting_for;	/* a resource, or RESGROUP_NOT_WAITING */
	ResGroupSlot *held_back_by; /* in that wait, and its option */
	ResGroupOption held_back_by_option;
	bool		is_waiting;		/* or is deciding whether to */
	bool		repays_lump;	/* in that wait */
	bool		is_favoured;	/* an administrator, and so an outsider */

	/* see resgroup_loans.c; these hold for processes in no group too */
	bool		may_block_others;	/* also set by lock waiters */
	bool		awaits_member;	/* in its latest lock wait */
	bool		awaits_safe_snapshot;
	Buffer		awaited_pin;
	LocalTransactionId awaited_by_replay;	/* set by the startup process */

	/* see resgroup_places.c */
	int			nplaces;
	bool		place_passed_on;	/* also set by the first in the queue */
	pg_atomic_uint64 places[RESGROUP_MAX_LIMITING];
	dlist_node	queue_link;		/* under the group's mutex */
	double		queue_tag;
	bool		waits_its_turn; /* sleeps until it is first; set likewise */

	ResGroupWatch watch;		/* set by the first in the queue */

	pg_atomic_uint64 throttled_ns;
	pg_atomic_uint64 workers_throttled_ns;	/* added to by its workers */
	pg_atomic_uint64 throttled_before_ns;	/* both, before this statement */

	/* Set by others, who then signal; the move under ResourceGroupLock */
	bool		has_news;
	pid_t		moved_pid;		/* whom the move is for */
	pid_t		mover_pid;
	Oid			moved_groupid;

	pg_atomic_uint32 ruled_groupid; /* for its workers to follow */

	/* The table that it vacuums in this transaction; see resgroup_failsafe.c */
	LocalTransactionId vacuum_xact;
	TransactionId vacuum_frozen_xid;
	MultiXactId vacuum_min_multixact;

	/* In bytes; see resgroup_holdings.c */
	pg_atomic_uint64 memory;
	pg_atomic_uint64 temp_space;	/* its workers add to it too */
	int64		out_of_memory_ns;	/* when a statement last failed for that */

	/* What it counts against for max_sessions; under ResourceGroupLock */
	int			nlogins;
	uint64		logins[RESGROUP_MAX_LINKS];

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
	pg_atomic_uint64 used[RESGROUP_NUM_TOTALS];
	slock_t		usage_mutex;
	uint64		flushed[RESGROUP_NUM_TOTALS];	/* by anyone, under it */
	int64		flushed_at_ns;	/* when the process itself last flushed */

	ResGroupChain chain;		/* changes under usage_mutex */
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
	bool		picks_keys;		/* its login has the privilege to */
	ResGroupChoice choice;
	ResGroupHandle ruled;
	ResGroupHandle moved;
	ResGroupIdentity identity;
} ResGroupMembership;

/* What a background worker inherits from the process that registered it */
typedef struct ResGroupInheritance
{
	bool		was_member;
	bool		was_limited;
	ResGroupMembership membership;
} ResGroupInheritance;

typedef struct ResGroupControl
{
	pg_atomic_uint64 catalog_generation;	/* counts committed changes */
	pg_atomic_uint32 version;	/* counts changes of any slot's version */
	pg_atomic_uint32 slots_in_use;
	pg_atomic_uint32 attached;	/* processes that have ever joined a group */
	pg_atomic_uint32 announced_waits;	/* see resgroup_loans.c */
	int			next_victim;
	bool		all_loaded;		/* see resgroup_load_all() */
	int			tenants_made;	/* slots that have been initialized */
	int			next_tenant_victim;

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

/* resgroup_globals.c */
typedef struct ResGroupSlotIndexEntry
{
	Oid			groupid;
	ResGroupSlot *slot;
} ResGroupSlotIndexEntry;

typedef struct ResGroupTenantIndexEntry
{
	ResGroupTenantId tenant;
	ResGroupSlot *slot;
} ResGroupTenantIndexEntry;

/* The debts of tenants that have lost their slots */
typedef struct ResGroupGhost
{
	uint32		hash;			/* 0 if it stands for several */
	int64		rested_at_ns[RESGROUP_NUM_RATES];
} ResGroupGhost;

extern PGDLLIMPORT ResGroupControl *ResGroupCtl;
extern PGDLLIMPORT ResGroupLanes *ResGroupLaneCtl;
extern PGDLLIMPORT ResGroupSlot *ResGroupSlots;
extern PGDLLIMPORT HTAB *ResGroupSlotIndex;
extern PGDLLIMPORT HTAB *ResGroupTenantIndex;
extern PGDLLIMPORT ResGroupGhost *ResGroupGhosts;

/* Of no group: all background work draws from its steered rates. */
extern PGDLLIMPORT ResGroupSlot *ResGroupDiskSlot;
extern PGDLLIMPORT ResGroupProc *ResGroupProcs;
extern PGDLLIMPORT ResGroupInheritance *ResGroupInheritances;

/* The dummy processes of prepared transactions, numbered last, have none. */
#define ResGroupNumProcs (MaxBackends + NUM_AUXILIARY_PROCS)

/* Tenants' slots follow those of groups.  Sessions alone do not fill them. */
#define ResGroupTenants (ResGroupSlots + edb_max_resource_groups)
#define ResGroupNumTenants (max_resource_group_tenants + MaxBackends)
#define ResGroupNumGhosts (4 * ResGroupNumTenants)

/* resgroup_archive.c */
typedef struct ResGroupTotal
{
	uint64		used;
	uint64		waits;
	uint64		wait_ns;
	uint64		events[RESGROUP_NUM_EVENTS];
	uint64		peak;
} ResGroupTotal;

typedef struct ResGroupTotals
{
	TimestampTz stats_reset;	/* 0 if nothing was ever counted */
	ResGroupTotal of[RESGROUP_NUM_RESOURCES];
} ResGroupTotals;

extern void resgroup_archive_totals(Oid groupid, ResGroupSlot *slot, ResGroupTotals *totals);
extern void resgroup_archive_store(ResGroupSlot *slot);
extern void resgroup_archive_forget(Oid groupid);

/* resgroup_chain.c */
typedef struct ResGroupChainInputs
{
	ResGroupHandle own;
	ResGroupHandle ruled;
	bool		awaits_key;		/* has no tenant in "own" for want of one */
	const ResGroupIdentity *identity;
} ResGroupChainInputs;

extern Oid	resgroup_chain_build(ResGroupChain *chain, const ResGroupChainInputs *inputs);
extern void resgroup_chain_release(const ResGroupChain *chain);
extern bool resgroup_chain_equal(const ResGroupChain *a, const ResGroupChain *b);
extern int	resgroup_chain_find(const ResGroupChain *chain, const ResGroupSlot *slot);
extern bool resgroup_chain_is_limited(const ResGroupChain *chain);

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
resgroup_place_of(ResGroupProc *proc, int index)
{
	return (ResGroupPlace)
	{
		.word = pg_atomic_read_u64(&proc->places[index])
	};
}

static inline bool
resgroup_place_is_running(ResGroupPlace place)
{
	return place.state == RESGROUP_PLACE_HELD || place.state == RESGROUP_PLACE_UNCOUNTED;
}

typedef enum ResGroupEntry
{
	RESGROUP_ENTRY_NEW,
	RESGROUP_ENTRY_UNDER_WAY,	/* is not refused */
	RESGROUP_ENTRY_RESUMED,		/* and goes to the head of the queue */
} ResGroupEntry;

extern ResGroupPlaceState resgroup_places_enter(ResGroupHandle group, ResGroupSlot *child,
												ResGroupEntry entry);
extern bool resgroup_places_take_watch(ResGroupHandle group);
extern int	resgroup_places_find_held(ResGroupProc *proc, ResGroupHandle group);
extern void resgroup_places_pass_on(ResGroupHandle group, ResGroupProc *holder);
extern void resgroup_places_leave(void);
extern void resgroup_places_jump_queue(ResGroupHandle group);
extern bool resgroup_places_in_use(ResGroupSlot *slot);
extern void resgroup_places_reset(ResGroupSlot *slot);
extern void resgroup_places_apply_limit(ResGroupHandle group);

/* resgroup_proc.c */
extern PGDLLIMPORT ResGroupProc *MyResGroupProc;

/* The groups that this process is in; only resgroup_throttle_switch() sets them */
#define MyResGroupChain (&MyResGroupProc->chain)
#define MyResGroup (MyResGroupChain->group)

#define resgroup_wait_class(wait_event_info) ((wait_event_info) & 0xFF000000U)

/* How long a process and its parallel workers have been held up */
static inline int64
resgroup_proc_throttled_ns(ResGroupProc *proc)
{
	return pg_atomic_read_u64(&proc->throttled_ns) + pg_atomic_read_u64(&proc->workers_throttled_ns);
}

static inline int64
resgroup_proc_statement_throttled_ns(ResGroupProc *proc)
{
	return Max(0, resgroup_proc_throttled_ns(proc) - (int64) pg_atomic_read_u64(&proc->throttled_before_ns));
}

/* The process itself, unless it is a parallel worker */
static inline PGPROC *
resgroup_leader_of(PGPROC *proc)
{
	PGPROC	   *leader = *(PGPROC *volatile *) &proc->lockGroupLeader;

	return leader ? leader : proc;
}

static inline ResGroupProc *
resgroup_proc_of(PGPROC *proc)
{
	return &ResGroupProcs[GetNumberFromPGProc(proc)];
}

extern void resgroup_proc_attach(void);
extern void resgroup_proc_detach(void);
extern void resgroup_proc_chain(ResGroupProc *proc, ResGroupChain *chain);
extern int64 resgroup_proc_cpu_us(ResGroupProc *proc);
extern void resgroup_proc_wake(ResGroupProc *proc);
extern void resgroup_proc_signal(ProcNumber procno);
extern void resgroup_proc_signal_workers(PGPROC *leader);
extern void resgroup_proc_wake_members(Oid groupid, bool all);

/* resgroup_rates.c */
#define RESGROUP_CPU_CREDIT_NS (10 * NS_PER_MS)
#define RESGROUP_PACED_WAL_BIT (1 << RESGROUP_NUM_RATES)	/* in limited_rates */

extern void resgroup_rates_init(ResGroupSlot *slot);
extern void resgroup_rates_configure(ResGroupSlot *slot, const double *options);
extern void resgroup_rates_reopen(ResGroupSlot *slot, const double *options,
								  const int64 *rested_at_ns, int64 now_ns);
extern void resgroup_rates_steer(ResGroupSlot *slot, ResGroupResource rate, double units_per_s);
extern void resgroup_rates_pace_wal(ResGroupSlot *slot, double bytes_per_s);
extern void resgroup_rates_note_change(ResGroupSlot *slot);
extern ResGroupAccount resgroup_rates_account(ResGroupRate *rate);
extern int64 resgroup_rates_rest_ns(ResGroupSlot *slot, int64 *rested_at_ns, int64 now_ns);

/* resgroup_shmem.c */
extern void resgroup_shmem_init_slot(ResGroupSlot *slot);

/* resgroup_slot.c */
extern ResGroupSlot *resgroup_slot_find(Oid groupid);
extern Oid	resgroup_slot_find_name(const char *name);
extern bool resgroup_slot_any_free(void);
extern ResGroupSlot *resgroup_slot_allocate(const ResGroupRow *row);
extern ResGroupSlot *resgroup_slot_update(Oid groupid, const ResGroupRow *row);
extern ResGroupHandle resgroup_slot_reference(ResGroupSlot *slot);
extern void resgroup_slot_unreference(ResGroupHandle link);
extern void resgroup_slot_release(ResGroupHandle group);
extern bool resgroup_slot_name(ResGroupHandle group, NameData *name);
extern void resgroup_slot_publish(Oid groupid, const ResGroupRow *row);
extern void resgroup_slot_mark_all_stale(void);

/* resgroup_tenant.c */
extern ResGroupSlot *resgroup_tenant_find(const ResGroupTenantId *tenant);
extern ResGroupSlot *resgroup_tenant_make(const ResGroupTenantId *tenant, ResGroupSlot *group_slot);
extern void resgroup_tenant_follow(ResGroupSlot *group_slot);
extern int64 resgroup_tenant_rest_ns(ResGroupSlot *group_slot, int64 now_ns);

/* resgroup_usage.c */
#define RESGROUP_FLUSH_NS (100 * NS_PER_MS)

/* The recent rate covers the current period and the one before. */
#define RESGROUP_PERIOD_S 2

/* Count use by this process.  Writes no cache line but its own. */
static inline void
resgroup_usage_count(ResGroupResource resource, int64 amount)
{
	pg_atomic_uint64 *used = &MyResGroupProc->used[resource];

	pg_atomic_write_u64(used, pg_atomic_read_u64(used) + amount);
}

static inline void
resgroup_usage_note_peak(ResGroupSlot *slot, ResGroupResource resource, uint64 amount)
{
	if (unlikely(amount > pg_atomic_read_u64(&slot->counters[resource].peak)))
		pg_atomic_monotonic_advance_u64(&slot->counters[resource].peak, amount);
}

/* The caller holds the slot's usage_mutex. */
static inline uint64
resgroup_usage_peak(ResGroupCounters *counters)
{
	return Max(pg_atomic_read_u64(&counters->peak), counters->used_in_period / RESGROUP_PERIOD_S);
}

extern void resgroup_usage_flush(int64 now_ns, bool was_idle);
extern void resgroup_usage_switch(const ResGroupChain *chain, int64 now_ns);
extern void resgroup_usage_collect(void);
extern void resgroup_usage_count_wait(ResGroupResource resource, bool is_new, int64 duration_ns);
extern void resgroup_usage_count_event(ResGroupResource resource, ResGroupEvent event);

extern double resgroup_usage_recent_rate(ResGroupSlot *slot, ResGroupResource resource,
										 int64 now_ns);
extern void resgroup_usage_reset(ResGroupSlot *slot);

#endif							/* SHARED_LAYER_H */

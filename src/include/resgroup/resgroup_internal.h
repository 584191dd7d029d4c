/*-------------------------------------------------------------------------
 *
 * resgroup_internal.h
 *	  What the files of src/backend/resgroup share.  See the README there.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/include/resgroup/resgroup_internal.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef RESGROUP_INTERNAL_H
#define RESGROUP_INTERNAL_H

#include "access/htup.h"
#include "datatype/timestamp.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "parser/parse_node.h"
#include "port/atomics.h"
#include "portability/instr_time.h"
#include "resgroup/resgroup.h"
#include "resgroup/resgroup_bucket.h"
#include "storage/proc.h"
#include "storage/spin.h"
#include "utils/guc.h"
#include "utils/hsearch.h"
#include "utils/relcache.h"

typedef enum ResGroupOption
{
#define RESGROUP_OPTION(symbol, name, kind, attnum) symbol,
#include "resgroup/resgroup_optionlist.h"
#undef RESGROUP_OPTION
	RESGROUP_NUM_OPTIONS
} ResGroupOption;

/* Decides how a value is written, checked and described.  0 is always "unset". */
typedef enum ResGroupOptionKind
{
	RESGROUP_KIND_CORES,
	RESGROUP_KIND_KB_PER_S,
	RESGROUP_KIND_TRANSACTIONS,
	RESGROUP_KIND_MS,
} ResGroupOptionKind;

/* as in EDB's manual: a block is 8.192 kB */
#define RESGROUP_BYTES_PER_KB 1000

typedef struct ResGroupOptionDef
{
	const char *name;
	ResGroupOptionKind kind;
	int			max;
	AttrNumber	attnum;			/* its catalog column, if not rgrpoptions */
} ResGroupOptionDef;

typedef struct ResGroupResourceDef
{
	const char *name;			/* in the statistics */
	ResGroupOption option;		/* the one that limits it */
	int			scale;			/* charged units in one unit of that option */
	uint32		wait_event;
} ResGroupResourceDef;

/* A row of the catalog */
typedef struct ResGroupRow
{
	Oid			groupid;
	NameData	name;
	double		options[RESGROUP_NUM_OPTIONS];
	bool		has_unknown_options;
} ResGroupRow;

typedef struct ResGroupCounters
{
	pg_atomic_uint64 used;
	pg_atomic_uint64 waits;
	pg_atomic_uint64 wait_ns;

	/* "used" when this period and the one before began; set under mutex */
	pg_atomic_uint64 period;
	uint64		used_at_period;
	uint64		used_at_previous_period;
} ResGroupCounters;

/* The shared state of a group in use */
typedef struct ResGroupSlot
{
	/* Changing these takes ResourceGroupLock and the mutex; either reads. */
	Oid			groupid;		/* InvalidOid if the slot is free */
	NameData	name;
	double		options[RESGROUP_NUM_OPTIONS];
	ResGroupAllowance allowances[RESGROUP_NUM_RATES];
	pg_atomic_uint32 version;	/* counts those changes */

	bool		stale;			/* replay may have changed the catalog row */
	pg_atomic_uint32 pins;		/* processes that need the slot kept */
	pg_atomic_uint64 drawn[RESGROUP_NUM_RATES];
	pg_atomic_uint64 abandoned[RESGROUP_NUM_RATES]; /* highest ticket of those
													 * who left */
	ResGroupCounters counters[RESGROUP_NUM_RESOURCES];

	slock_t		mutex;
	int			running;		/* admitted transactions */
	int64		admissions;		/* since stats_reset */
	dlist_head	queue;			/* those awaiting admission, oldest first */
	TimestampTz stats_reset;
	int64		stats_reset_ns; /* the same on the monotonic clock */
} ResGroupSlot;

/* A reference to a slot.  It lapses when the group is dropped. */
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

typedef enum ResGroupPinResult
{
	RESGROUP_PINNED,
	RESGROUP_MISSING,
	RESGROUP_NO_SLOT,
} ResGroupPinResult;

#define RESGROUP_NOT_WAITING (-1)

/*
 * What other processes see of a process; PGPROC cannot grow.  The process
 * itself writes these fields, except as noted.
 */
typedef struct ResGroupProc
{
	pid_t		pid;			/* set, under ResourceGroupLock, while the
								 * process can be signalled */
	Oid			groupid;
	int			slotno;
	int			waiting_for;	/* a ResGroupResource, or RESGROUP_NOT_WAITING */
	bool		may_block_others;	/* also set by lock waiters */
	Buffer		awaited_pin;
	Oid			admitted_to;	/* under the group's mutex; also set by
								 * whoever admits the process */
	dlist_node	queue_link;		/* likewise */
	pg_atomic_uint64 throttled_ns;
	pg_atomic_uint64 workers_throttled_ns;	/* added to by its workers */
} ResGroupProc;

/* What a background worker inherits from the process that registered it */
typedef struct ResGroupInheritance
{
	ResGroupHandle group;
	Oid			assigned_groupid;
} ResGroupInheritance;

typedef struct ResGroupControl
{
	pg_atomic_uint64 catalog_generation;	/* counts committed changes */
	pg_atomic_uint32 slots_in_use;
	pg_atomic_uint32 pin_waiters;
	int			next_victim;
} ResGroupControl;

extern PGDLLIMPORT const ResGroupOptionDef ResGroupOptions[];
extern PGDLLIMPORT const ResGroupResourceDef ResGroupResources[];
extern PGDLLIMPORT ResGroupControl *ResGroupCtl;
extern PGDLLIMPORT ResGroupSlot *ResGroupSlots;
extern PGDLLIMPORT ResGroupProc *ResGroupProcs;
extern PGDLLIMPORT ResGroupInheritance *ResGroupInheritances;
extern PGDLLIMPORT ResGroupHandle MyResGroup;

/* The dummy processes of prepared transactions, numbered last, have none. */
#define ResGroupNumProcs (MaxBackends + NUM_AUXILIARY_PROCS)
#define MyResGroupProc (&ResGroupProcs[MyProcNumber])

static inline int64
resgroup_now_ns(void)
{
	instr_time	now;

	INSTR_TIME_SET_CURRENT(now);
	return INSTR_TIME_GET_NANOSEC(now);
}

/* resgroup_assignment.c */
extern bool resgroup_assignment_may_leave(void);
extern Oid	resgroup_assignment_current(void);
extern Oid	resgroup_assignment_known(void);
extern void resgroup_assignment_note_login_value(const char *name, GucSource source);
extern void resgroup_assignment_check_login(Snapshot snapshot);
extern void resgroup_assignment_inherit(Oid groupid);
pg_noreturn extern void resgroup_assignment_refuse_leaving(const char *name);

/* resgroup_catalog.c */
extern bool resgroup_catalog_find_name(const char *name, Snapshot snapshot, ResGroupRow *row);
extern bool resgroup_catalog_find_oid(Oid groupid, ResGroupRow *row);
extern List *resgroup_catalog_all(void);
extern void resgroup_catalog_insert(Relation catalog, const ResGroupRow *row);
extern void resgroup_catalog_update(Relation catalog, const ResGroupRow *row);
extern void resgroup_catalog_delete(Relation catalog, Oid groupid);

/* resgroup_cpu.c */
extern void resgroup_cpu_attach(void);
extern void resgroup_cpu_signal(pid_t pid);
extern void resgroup_cpu_force_tick(void);
extern bool resgroup_cpu_take_tick(void);
extern int64 resgroup_cpu_sample_us(void);
extern void resgroup_cpu_arm(int64 delay_us);

/* resgroup_ddl_xact.c */
extern void resgroup_ddl_xact_note(const ResGroupRow *row, bool created);
extern bool resgroup_ddl_xact_committed_row(Oid groupid, ResGroupRow *row);

/* resgroup_defaults.c */
extern void resgroup_defaults_rename(const char *name, char *newname);
extern void resgroup_defaults_drop(const char *name, DropBehavior behavior);

/* resgroup_options.c */
extern bool resgroup_option_find(const char *name, size_t length, ResGroupOption *option);
extern bool resgroup_option_is_valid(ResGroupOption option, double value);
extern char *resgroup_option_encode(ResGroupOption option, double value);
extern bool resgroup_option_decode(const char *stored, double *options);

/* resgroup_parse.c */
extern void resgroup_parse_options(ParseState *pstate, List *settings, double *limits);

/* resgroup_locks.c */
typedef bool (*ResGroupProcTest) (ProcNumber procno);
extern bool resgroup_locks_block_any(ResGroupProcTest test);

/* resgroup_member.c */
extern ResGroupPinResult resgroup_member_pin(Oid groupid, ResGroupHandle *group);
extern void resgroup_member_release_pins(void);
extern void resgroup_member_switch(ResGroupHandle group);
extern bool resgroup_member_has_pins(void);

/* resgroup_meter.c */
extern void resgroup_meter_open(void);
extern void resgroup_meter_close(void);
extern void resgroup_meter_sync(int64 now_ns);
extern int64 resgroup_meter_charge_cpu(void);
extern int64 resgroup_meter_cpu_slice_us(void);
extern bool resgroup_meter_start_xact(void);
extern void resgroup_meter_end_xact(void);
extern int64 resgroup_meter_wait_ns(int64 now_ns, int64 loan_ns, ResGroupResource *rate);

/* resgroup_queue.c */
extern void resgroup_queue_enter(void);
extern void resgroup_queue_leave(void);
extern ResGroupHandle resgroup_queue_admitted_to(void);
extern void resgroup_queue_admit_waiters(ResGroupHandle group);

/* resgroup_replay.c */
extern void resgroup_replay_log(Oid groupid, const ResGroupRow *row);

/* resgroup_safepoint.c */
extern bool resgroup_safepoint_reached(void);
extern bool resgroup_safepoint_in_command(void);
extern void resgroup_safepoint_set_committing(bool committing);
extern void resgroup_safepoint_assert(void);

/* resgroup_session.c */
extern bool resgroup_session_is_exempt(void);
extern ResGroupInheritance resgroup_session_inheritance(void);

/* resgroup_setting.c */
extern GucSource resgroup_setting_default_source(void);
extern Oid	resgroup_setting_default_groupid(void);
extern ResGroupHandle resgroup_setting_default_handle(void);
extern void resgroup_setting_resolve(Snapshot snapshot);
extern bool resgroup_setting_is_resolved(void);

/* resgroup_shmem.c */
extern PGDLLIMPORT HTAB *ResGroupSlotIndex;

typedef struct ResGroupSlotIndexEntry
{
	Oid			groupid;
	ResGroupSlot *slot;
} ResGroupSlotIndexEntry;

/* resgroup_slot.c */
extern ResGroupPinResult resgroup_slot_pin(Oid groupid, ResGroupHandle *group);
extern void resgroup_slot_unpin(ResGroupHandle group);
extern ResGroupSlot *resgroup_slot_find(Oid groupid);
extern void resgroup_slot_publish(Oid groupid, const ResGroupRow *row);
extern void resgroup_slot_refresh(ResGroupHandle group);
extern void resgroup_slot_mark_all_stale(void);
extern bool resgroup_slot_in_debt(ResGroupSlot *slot, int64 now_ns);

/* resgroup_stats.c */
extern void resgroup_stats_init(ResGroupSlot *slot);
extern void resgroup_stats_reset(ResGroupSlot *slot);
extern void resgroup_stats_count_use(ResGroupSlot *slot, ResGroupResource resource,
									 int64 amount, int64 now_ns);
extern void resgroup_stats_count_wait(ResGroupSlot *slot, ResGroupResource resource,
									  bool is_new, int64 duration_ns);

/* resgroup_throttle.c */
extern void resgroup_throttle_raise(void);
extern void resgroup_throttle_request_sleep(void);
extern void resgroup_throttle_retry(void);
extern void resgroup_throttle_cancel_request(void);
extern void resgroup_throttle_pay(void);
extern void resgroup_throttle_at_abort(void);
extern void resgroup_throttle_set_working(bool working);

/* resgroup_wait.c */
typedef int64 (*ResGroupWaitCheck) (int64 now_ns, ResGroupResource *resource);
extern void resgroup_wait(ResGroupWaitCheck remaining_ns);
extern bool resgroup_wait_in_progress(void);

#endif							/* RESGROUP_INTERNAL_H */

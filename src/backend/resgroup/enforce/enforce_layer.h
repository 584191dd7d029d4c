/*-------------------------------------------------------------------------
 *
 * enforce_layer.h
 *	  Meters, the CPU timer, safe points, waiting, loans, the queue and memory.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/enforce/enforce_layer.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef ENFORCE_LAYER_H
#define ENFORCE_LAYER_H

#include "../shared/shared_layer.h"
#include "nodes/bitmapset.h"
#include "nodes/pg_list.h"

/* resgroup_cpu.c */
extern void resgroup_cpu_attach(void);
extern int64 resgroup_cpu_sample_us(void);
extern void resgroup_cpu_arm(int64 delay_us, bool fine);

/* resgroup_failsafe.c */
extern bool resgroup_failsafe_reached(void);
extern void resgroup_failsafe_watch(void);

/* resgroup_holdings.c */
typedef struct ResGroupHoldings
{
	/* for each link of our chain */
	int64		bytes[RESGROUP_MAX_LINKS];
	int64		idle_bytes[RESGROUP_MAX_LINKS]; /* of idle sessions */
	int			other_users[RESGROUP_MAX_LINKS];	/* that are at work */
} ResGroupHoldings;

extern int64 resgroup_holdings_limit(ResGroupResource resource, int link);
extern int64 resgroup_holdings_least_limit(ResGroupResource resource);
extern int	resgroup_holdings_add_up(ResGroupResource resource, ResGroupHoldings *holdings);
extern bool resgroup_holdings_are_favoured(PGPROC *leader, int64 bytes);
extern int64 resgroup_holdings_session_memory(PGPROC *leader);
extern PGPROC *resgroup_holdings_largest(ResGroupSlot *slot);
extern int	resgroup_holdings_errmsg(ResGroupResource resource, int link,
									 const ResGroupHoldings *holdings);

/* resgroup_lanes.c */
extern void resgroup_lanes_attach(void);
extern bool resgroup_lanes_tick(int64 used_us, bool pressed, int64 now_ns);
extern int64 resgroup_lanes_tick_us(int64 now_ns, bool *fine);
extern int64 resgroup_lanes_wait_ns(void);
extern void resgroup_lanes_stop_waiting(void);
extern void resgroup_lanes_leave(void);
extern bool resgroup_lanes_contended(ResGroupSlot *slot, int64 now_ns);
extern double resgroup_lanes_allowed(ResGroupSlot *slot, int64 now_ns);

/* resgroup_loans.c */
extern bool resgroup_loans_in_force(int64 now_ns);
extern bool resgroup_loans_granted(ResGroupResource resource, int64 now_ns);

/* resgroup_machine.c */
extern double resgroup_machine_quota(const char *membership, const char *mount);
extern int64 resgroup_machine_read(ResGroupMachine *machine);

/* resgroup_memory.c */
extern void resgroup_memory_follow(void);
extern void resgroup_memory_recheck(void);
extern void resgroup_memory_serve(void);
extern void resgroup_memory_end_statement(void);

/* resgroup_meter.c */
extern PGDLLIMPORT bool ResGroupMeterUnsettled;

extern void resgroup_meter_open(int64 now_ns);
extern void resgroup_meter_close(int64 now_ns);
extern void resgroup_meter_follow(int64 now_ns);
extern int64 resgroup_meter_refresh(void);
extern int64 resgroup_meter_charge_cpu(void);
extern void resgroup_meter_arm_timer(void);
extern void resgroup_meter_favour(bool in_full);
extern bool resgroup_meter_start_xact(void);
extern void resgroup_meter_end_xact(void);
extern void resgroup_meter_step_aside(void);
extern int64 resgroup_meter_cpu_owed_us(void);
extern int64 resgroup_meter_rate_wait_ns(ResGroupResource rate, int64 keep, int64 now_ns);
extern int64 resgroup_meter_wait_ns(int64 now_ns, ResGroupResource *slowest);

/* resgroup_queue.c */
/* The same for a full queue and for a timeout: the work has not begun. */
#define ERRCODE_RESOURCE_GROUP_BUSY MAKE_SQLSTATE('5','3','R','0','1')

/* Are our places, as far as they go, those of our chain? */
static inline bool
resgroup_queue_is_on_track(void)
{
	ResGroupProc *self = MyResGroupProc;

	for (int i = 0; i < self->nplaces; i++)
	{
		ResGroupPlace place = resgroup_place_of(self, i);

		if (i >= self->chain.nlimiting || place.groupid != self->chain.links[i].groupid ||
			&ResGroupSlots[place.slotno] != self->chain.links[i].slot)
			return false;
	}
	return true;
}

static inline bool
resgroup_queue_is_placed(void)
{
	return MyResGroupProc->nplaces == MyResGroupChain->nlimiting && resgroup_queue_is_on_track();
}

extern void resgroup_queue_enter(bool under_way);
extern void resgroup_queue_check_place(void);
extern void resgroup_queue_note_switch(void);
extern bool resgroup_queue_puts_off_yield(void);

/* resgroup_reserves.c */
extern int	resgroup_reserves_logins_to(ResGroupSlot *slot);
extern void resgroup_reserves_count_login(bool is_exempt);
extern void resgroup_reserves_check_login(void);
extern bool resgroup_reserves_allow_autovacuum(void);

/* resgroup_safepoint.c */
extern PGDLLIMPORT bool ResGroupInBaseBackup;

extern bool resgroup_safepoint_may_fail(void);
extern bool resgroup_safepoint_reached(void);
extern bool resgroup_safepoint_may_wait(void);
extern bool resgroup_safepoint_in_command(void);
extern void resgroup_safepoint_assert(void);

/* resgroup_space.c */
extern int64 resgroup_space_held(void);

/* resgroup_tabs.c */
extern PGDLLIMPORT uint32 ResGroupTabsVersion;

extern bool resgroup_tabs_links_changed(void);

static inline bool
resgroup_tabs_are_outdated(void)
{
	return unlikely(ResGroupTabsVersion != pg_atomic_read_u32(&ResGroupCtl->version)) &&
		resgroup_tabs_links_changed();
}

extern uint32 resgroup_tabs_open(int64 now_ns);
extern void resgroup_tabs_close(uint32 job, int64 now_ns);
extern int64 resgroup_tabs_units_in(ResGroupResource rate, int64 duration_ns);
extern int64 resgroup_tabs_draw(ResGroupResource rate, int64 amount, int64 backdate_ns, int64 now_ns);
extern void resgroup_tabs_refund(ResGroupResource rate, int64 amount, int64 now_ns);
extern int64 resgroup_tabs_owed(ResGroupResource rate, int64 now_ns);
extern int64 resgroup_tabs_wait_ns(ResGroupResource rate, int64 keep, int64 now_ns);
extern void resgroup_tabs_blame(ResGroupResource rate);
extern void resgroup_tabs_step_aside(int64 now_ns);
extern void resgroup_tabs_end_xact(void);

/* resgroup_throttle.c */
extern void resgroup_throttle_switch(const ResGroupChain *chain);
extern void resgroup_throttle_serve(void);
extern void resgroup_throttle_pay(void);
extern void resgroup_throttle_start_statement(bool refresh);
extern void resgroup_throttle_at_error(void);

/* resgroup_walk.c */
typedef struct ResGroupWalk
{
	List	   *procs;			/* PGPROCs, breadth first */
	Bitmapset  *seen;
	bool		found_outsider; /* among those that were added as waiters */
} ResGroupWalk;

extern void resgroup_walk_add(ResGroupWalk *walk, PGPROC *proc);
extern void resgroup_walk_add_waiter(ResGroupWalk *walk, PGPROC *waiter);
extern void resgroup_walk_add_lock_group(ResGroupWalk *walk, PGPROC *proc);
extern void resgroup_walk_add_holders(ResGroupWalk *walk, PGPROC *waiter);
extern bool resgroup_walk_add_waiters(ResGroupWalk *walk, PGPROC *holder);
extern bool resgroup_walk_add_deferrable(ResGroupWalk *walk, PGPROC *blocker);
extern void resgroup_walk_end(ResGroupWalk *walk);

/* resgroup_wait.c */
typedef int64 (*ResGroupWaitCheck) (int64 now_ns, ResGroupResource *resource);
extern PGDLLIMPORT ResGroupHandle ResGroupOfStatement;

extern void resgroup_wait_count(ResGroupResource resource, bool is_new, int64 duration_ns);
extern void resgroup_wait(ResGroupWaitCheck remaining_ns);
extern void resgroup_wait_watch_workers(void);

#endif							/* ENFORCE_LAYER_H */

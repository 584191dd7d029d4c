/*-------------------------------------------------------------------------
 *
 * enforce_layer.h
 *	  Meters, the CPU timer, safe points, waiting, loans and the queue.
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
extern bool resgroup_loans_granted(int64 now_ns);

/* resgroup_machine.c */
extern double resgroup_machine_quota(const char *membership, const char *mount);
extern int64 resgroup_machine_read(ResGroupMachine *machine);

/* resgroup_meter.c */
extern PGDLLIMPORT bool ResGroupMeterUnsettled;

extern void resgroup_meter_open(void);
extern void resgroup_meter_close(void);
extern bool resgroup_meter_is_outdated(void);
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
extern void resgroup_queue_enter(void);
extern void resgroup_queue_check_place(void);

/* resgroup_reserves.c */
extern void resgroup_reserves_check_login(void);
extern bool resgroup_reserves_allow_autovacuum(void);

/* resgroup_safepoint.c */
extern bool resgroup_safepoint_reached(void);
extern bool resgroup_safepoint_in_command(void);
extern void resgroup_safepoint_assert(void);

/* resgroup_throttle.c */
extern void resgroup_throttle_switch(ResGroupHandle group);
extern bool resgroup_throttle_may_wait(void);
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
extern void resgroup_wait(ResGroupWaitCheck remaining_ns);
extern void resgroup_wait_watch_workers(void);

#endif							/* ENFORCE_LAYER_H */

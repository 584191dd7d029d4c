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

/* resgroup_cpu.c */
extern void resgroup_cpu_attach(void);
extern int64 resgroup_cpu_sample_us(void);
extern void resgroup_cpu_arm(int64 delay_us);

/* resgroup_locks.c */
typedef bool (*ResGroupProcTest) (ProcNumber procno);
extern bool resgroup_locks_block_any(ResGroupProcTest test);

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

/* resgroup_safepoint.c */
extern bool resgroup_safepoint_reached(void);
extern bool resgroup_safepoint_in_command(void);
extern void resgroup_safepoint_assert(void);

/* resgroup_throttle.c */
extern void resgroup_throttle_switch(ResGroupHandle group);
extern void resgroup_throttle_serve(void);
extern void resgroup_throttle_pay(void);

/* resgroup_wait.c */
typedef int64 (*ResGroupWaitCheck) (int64 now_ns, ResGroupResource *resource);
extern void resgroup_wait(ResGroupWaitCheck remaining_ns);

#endif							/* ENFORCE_LAYER_H */

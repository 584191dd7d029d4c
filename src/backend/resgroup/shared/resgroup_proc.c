/*-------------------------------------------------------------------------
 *
 * resgroup_proc.c
 *	  Each process's entry in shared memory, and ways to get its attention.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/shared/resgroup_proc.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <time.h>

#include "shared_layer.h"

/* Until a process attaches, it is in no group and has used nothing. */
static ResGroupProc unattached;

ResGroupProc *MyResGroupProc = &unattached;
bool	   *MyResGroupWorkFlag = &unattached.began_work;

static void
set_shared_pid(pid_t pid)
{
	LWLockAcquire(ResourceGroupLock, LW_EXCLUSIVE);
	MyResGroupProc->pid = pid;
	LWLockRelease(ResourceGroupLock);
}

/* The caller must be ready for RESGROUP_TICK_SIGNAL. */
void
resgroup_proc_attach(void)
{
	MyResGroupProc = &ResGroupProcs[MyProcNumber];
	pg_atomic_write_u64(&MyResGroupProc->throttled_ns, 0);
	pg_atomic_write_u64(&MyResGroupProc->workers_throttled_ns, 0);
	pg_atomic_write_u64(&MyResGroupProc->io_cpu_ns, 0);
	pg_atomic_write_u64(&MyResGroupProc->used[RESGROUP_CPU], 0);
	MyResGroupProc->flushed[RESGROUP_CPU] = 0;
	set_shared_pid(MyProcPid);
	pg_atomic_fetch_add_u32(&ResGroupCtl->attached, 1);
}

void
resgroup_proc_detach(void)
{
	MyResGroupProc->waiting_for = RESGROUP_NOT_WAITING;
	MyResGroupProc->is_waiting = MyResGroupProc->repays_lump = false;
	MyResGroupProc->is_favoured = false;
	pg_atomic_fetch_sub_u32(&ResGroupCtl->attached, 1);
	set_shared_pid(0);
	MyResGroupProc = &unattached;
}

/* Another process's group, which may have been dropped */
ResGroupHandle
resgroup_proc_group(ResGroupProc *proc)
{
	ResGroupHandle group;

	SpinLockAcquire(&proc->usage_mutex);
	group = proc->group;
	SpinLockRelease(&proc->usage_mutex);
	return group;
}

/* CPU time that a process has used, with its I/O workers'; 0 if it is gone */
int64
resgroup_proc_cpu_us(ResGroupProc *proc)
{
	pid_t		pid = proc->pid;
	clockid_t	clock = CLOCK_PROCESS_CPUTIME_ID;
	struct timespec cpu_time;

	if (pid == 0 || (pid != MyProcPid && clock_getcpuclockid(pid, &clock) != 0) ||
		clock_gettime(clock, &cpu_time) != 0)
		return 0;
	return cpu_time.tv_sec * USECS_PER_SEC +
		(cpu_time.tv_nsec + pg_atomic_read_u64(&proc->io_cpu_ns)) / NS_PER_US;
}

void
resgroup_proc_wake(ResGroupProc *proc)
{
	SetLatch(&GetPGProcByNumber(proc - ResGroupProcs)->procLatch);
}

/* Have those that wait look at their group again.  The others do so anyway. */
void
resgroup_proc_wake_members(Oid groupid)
{
	for (ProcNumber procno = 0; procno < ResGroupNumProcs; procno++)
	{
		if (ResGroupProcs[procno].group.groupid == groupid)
			resgroup_proc_wake(&ResGroupProcs[procno]);
	}
}

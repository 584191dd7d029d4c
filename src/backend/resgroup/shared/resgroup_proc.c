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

#include <signal.h>

#include "shared_layer.h"

/* Until a process attaches, it is in no group and has used nothing. */
static ResGroupProc unattached;

ResGroupProc *MyResGroupProc = &unattached;

static void
set_shared_pid(pid_t pid)
{
	LWLockAcquire(ResourceGroupLock, LW_SHARED);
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
	set_shared_pid(MyProcPid);
}

void
resgroup_proc_detach(void)
{
	MyResGroupProc->waiting_for = RESGROUP_NOT_WAITING;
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

void
resgroup_proc_wake(ResGroupProc *proc)
{
	SetLatch(&GetPGProcByNumber(proc - ResGroupProcs)->procLatch);
}

/* Make a group's members tick, and so notice that it has changed. */
void
resgroup_proc_notify_members(Oid groupid)
{
	Assert(LWLockHeldByMeInMode(ResourceGroupLock, LW_EXCLUSIVE));

	for (ProcNumber procno = 0; procno < ResGroupNumProcs; procno++)
	{
		ResGroupProc *proc = &ResGroupProcs[procno];

		if (proc->group.groupid != groupid || proc->pid == 0)
			continue;
		(void) kill(proc->pid, RESGROUP_TICK_SIGNAL);
		resgroup_proc_wake(proc);
	}
}

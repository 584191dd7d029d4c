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
	MyResGroupProc->nlogins = 0;
	LWLockRelease(ResourceGroupLock);
}

/* Called by every backend, before others can find it. */
void
ResGroupInitProcess(void)
{
	ResGroupProc *self = resgroup_proc_of(MyProc);

	self->moved_pid = 0;
	self->vacuum_xact = InvalidLocalTransactionId;
	pg_atomic_write_u32(&self->ruled_groupid, InvalidOid);
	pg_atomic_write_u64(&self->temp_space, 0);
}

/* Called by the handler of SIGUSR1; see resgroup_proc_signal(). */
void
HandleResGroupSignal(void)
{
	if (MyProc == NULL || !resgroup_proc_of(MyProc)->has_news)
		return;
	resgroup_proc_of(MyProc)->has_news = false;
	resgroup_interrupt_request(RESGROUP_REQUEST_REGROUP);
}

/* The caller must be ready for RESGROUP_TICK_SIGNAL. */
void
resgroup_proc_attach(void)
{
	MyResGroupProc = &ResGroupProcs[MyProcNumber];
	pg_atomic_write_u64(&MyResGroupProc->throttled_ns, 0);
	pg_atomic_write_u64(&MyResGroupProc->workers_throttled_ns, 0);
	pg_atomic_write_u64(&MyResGroupProc->throttled_before_ns, 0);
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

/* Another process's groups, any of which may have been dropped */
void
resgroup_proc_chain(ResGroupProc *proc, ResGroupChain *chain)
{
	SpinLockAcquire(&proc->usage_mutex);
	resgroup_chain_copy(chain, &proc->chain);
	SpinLockRelease(&proc->usage_mutex);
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

/* Interrupt any backend, member or not, to look at what we set in its entry. */
void
resgroup_proc_signal(ProcNumber procno)
{
	pid_t		pid = *(volatile pid_t *) &GetPGProcByNumber(procno)->pid;

	pg_memory_barrier();
	ResGroupProcs[procno].has_news = true;
	pg_memory_barrier();
	if (pid != 0)
		(void) kill(pid, SIGUSR1);
}

void
resgroup_proc_signal_workers(PGPROC *leader)
{
	pg_memory_barrier();
	for (ProcNumber procno = MaxConnections; procno < MaxBackends && leader->lockGroupLeader == leader; procno++)
	{
		if (GetPGProcByNumber(procno) != leader && GetPGProcByNumber(procno)->lockGroupLeader == leader)
			resgroup_proc_signal(procno);
	}
}

/*
 * Have those that wait for a group look at it again.  The others do so when they
 * next compute, or with "all" at once.
 */
void
resgroup_proc_wake_members(Oid groupid, bool all)
{
	for (ProcNumber procno = 0; procno < ResGroupNumProcs; procno++)
	{
		ResGroupChain *chain = &ResGroupProcs[procno].chain;

		for (int i = 0; i < chain->nlinks; i++)
		{
			if (chain->links[i].groupid != groupid)
				continue;
			if (all)
				resgroup_proc_signal(procno);
			else
				resgroup_proc_wake(&ResGroupProcs[procno]);
		}
	}
}

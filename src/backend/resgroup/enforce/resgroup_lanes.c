/*-------------------------------------------------------------------------
 *
 * resgroup_lanes.c
 *	  Carrying out the scheduler's decisions on who runs and who yields.
 *
 * There is no scheduler process, which would itself need a core.  A member that
 * runs decides for all at its ticks: it looks at every process, calls the pure
 * functions in core, flags those that must yield, and wakes those that need not
 * any more.  One of the members that yield, the watcher, decides when none runs.
 *
 * Nobody waits for the lock, and a stale view costs only a moment's fairness.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/enforce/resgroup_lanes.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sched.h>

#include "enforce_layer.h"
#include "utils/backend_status.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

/* Time between ticks: the longest that a member can stay in a client's way */
#define TICK_US				250

/* The same with no client about; one that comes must be noticed soon */
#define QUIET_TICK_US		1000

/* And for a group with a weight that is not being held back, on the CPU clock */
#define UNCONTENDED_TICK_US 2000

/* A group is contended for this long after a member was told to yield. */
#define CONTENDED_NS		(100 * NS_PER_MS)

/* Decisions are at least so far apart, and take at most this part of a core. */
#define DECISION_NS			(TICK_US * NS_PER_US * 3 / 4)
#define TIME_TO_COST_RATIO	30

/* The watcher's naps; longer when background work has no lane in any case */
#define WATCH_NS			(1 * NS_PER_MS)
#define IDLE_WATCH_NS		(4 * NS_PER_MS)

/* The kernel counts idle time in hundredths of a second. */
#define MEASURE_NS			(250 * NS_PER_MS)

/* With no tick for so long, a member in I/O, or in any state, is not running. */
#define IO_SILENCE_NS		(1 * NS_PER_MS)
#define SILENCE_NS			(50 * NS_PER_MS)

static ResGroupCensus census;

/* For each share in that, the slot whose weight it has a part of */
static ResGroupSlot **share_parents;

#define slot_of(share_pointer) ((ResGroupSlot *) ((char *) (share_pointer) - offsetof(ResGroupSlot, share)))

/* Called before the first group is joined, since a decision must not fail. */
void
resgroup_lanes_attach(void)
{
	census.shares = MemoryContextAlloc(TopMemoryContext, MaxBackends * sizeof(ResGroupShare *));
	census.tasks = MemoryContextAlloc(TopMemoryContext, MaxBackends * sizeof(ResGroupTask));
	share_parents = MemoryContextAlloc(TopMemoryContext, MaxBackends * sizeof(ResGroupSlot *));
}

static void
measure_machine(int64 now_ns)
{
	ResGroupLanes *lanes = ResGroupLaneCtl;
	ResGroupMachine *machine = &lanes->scheduler.machine;
	int			cores_before = machine->cores;
	int64		elapsed_us = (now_ns - lanes->measured_ns) / NS_PER_US;
	int64		idle_us = resgroup_machine_read(machine);
	double		others = -1;

	/* After a pause, the window says little about the present. */
	if (idle_us >= 0 && machine->cores == cores_before && elapsed_us * NS_PER_US < 4 * MEASURE_NS)
		others = Max(0, machine->cores -
					 (double) (idle_us - lanes->idle_us + lanes->background_us) / elapsed_us);
	resgroup_headroom_measure(&lanes->scheduler.headroom, others);

	lanes->measured_ns = now_ns;
	lanes->idle_us = idle_us;
	lanes->background_us = 0;
}

/* The chain is another process's, which may be changing it. */
static ResGroupShare *
count_group(ResGroupSlot *slot, const volatile ResGroupChain *chain, int64 now_ns)
{
	ResGroupShare *share = &slot->share;
	ResGroupPoolKind pool = chain->pool;
	ResGroupSlot *parent = chain->lane_parent;
	double		weight = resgroup_slot_weight(slot);
	double		limit = slot->options[RESGROUP_OPT_CPU_RATE];

	if (slot->share_seen_ns == now_ns)
		return share;
	slot->share_seen_ns = now_ns;

	/* Virtual time means nothing in another pool, or at another weight. */
	if (slot->share_incarnation != slot->incarnation || share->pool != pool || slot->share_weight != weight)
	{
		memset(share, 0, sizeof(*share));
		share->pool = pool;
		slot->share_incarnation = slot->incarnation;
		slot->share_weight = weight;
	}

	share_parents[census.nshares] = parent ? parent : slot;
	share_parents[census.nshares]->child_weights = 0;
	share->max_lanes = limit > 0 ? ceil(limit) + slot->below_cpu_limit : 0;
	share->used_us = pg_atomic_exchange_u64(&slot->lane_cpu_us, 0);
	if (pool == RESGROUP_POOL_BACKGROUND)
		ResGroupLaneCtl->background_us += share->used_us;
	census.shares[census.nshares++] = share;
	return share;
}

/* A parent's own members count as one more child. */
static double
weight_in_parent(int index)
{
	ResGroupSlot *slot = slot_of(census.shares[index]);

	return slot == share_parents[index] ? RESGROUP_DEFAULT_WEIGHT : slot->share_weight;
}

/* Divide each parent's weight among its active children. */
static void
scale_weights(void)
{
	for (int i = 0; i < census.nshares; i++)
	{
		if (resgroup_scheduler_is_active(census.shares[i]))
			share_parents[i]->child_weights += weight_in_parent(i);
	}
	for (int i = 0; i < census.nshares; i++)
	{
		double		own = weight_in_parent(i);
		double		all = share_parents[i]->child_weights +
			(resgroup_scheduler_is_active(census.shares[i]) ? 0 : own);

		census.shares[i]->weight = resgroup_slot_weight(share_parents[i]) * own / all;
	}
}

static bool
member_is_running(const ResGroupProc *proc, uint32 wait_event, int64 now_ns)
{
	return now_ns - proc->ticked_ns <
		(wait_event == 0 ? SILENCE_NS :
		 resgroup_wait_class(wait_event) == PG_WAIT_IO ? IO_SILENCE_NS : 0);
}

static void
count_member(ProcNumber procno, ResGroupSlot *slot, uint32 wait_event, int64 now_ns)
{
	ResGroupProc *proc = &ResGroupProcs[procno];
	ResGroupTask task = {
		.id = procno,
		.share = count_group(slot, &proc->chain, now_ns),
		.since_ns = proc->lane_changed_ns,
	};

	if (proc->is_yielding)
		task.standing = proc->must_yield ? RESGROUP_TASK_YIELDING : RESGROUP_TASK_RUNNING;
	else if (procno != MyProcNumber && !member_is_running(proc, wait_event, now_ns))
	{
		/* Members that wake from a sleep for the limit are those that bunch. */
		if (wait_event == WAIT_EVENT_RESOURCE_GROUP_CPU && !proc->must_yield &&
			resgroup_scheduler_has_neighbours(&ResGroupLaneCtl->scheduler, now_ns))
		{
			proc->must_yield = true;
			proc->lane_changed_ns = now_ns;
		}
		return;
	}
	else if (!proc->must_yield)
		task.standing = RESGROUP_TASK_RUNNING;
	else if (now_ns - proc->lane_changed_ns > 2 * TICK_US * NS_PER_US && procno != MyProcNumber)
		task.standing = RESGROUP_TASK_UNSTOPPABLE;
	else
		task.standing = RESGROUP_TASK_YIELDING;

	census.tasks[census.ntasks++] = task;

	/* To background work, the other groups are clients like any. */
	if (task.standing != RESGROUP_TASK_YIELDING && task.share->pool != RESGROUP_POOL_BACKGROUND)
		census.clients++;
}

/* Someone waits for a client's work, or for replay.  Helpers work for the job too. */
static void
count_outsider(ProcNumber procno)
{
	PGPROC	   *pgproc = GetPGProcByNumber(procno);
	PGPROC	   *leader = pgproc->lockGroupLeader;
	BackendType type = pgstat_get_backend_type_by_proc_number(procno);

	/* A member's parallel worker is in no group while it starts and exits. */
	if (type == B_BG_WORKER &&
		(leader ? ResGroupProcs[GetNumberFromPGProc(leader)].uses_lanes : !OidIsValid(pgproc->databaseId)))
		type = B_INVALID;

	/* So is a job's session while it logs in, or before its SET LOCAL. */
	if (type == B_BACKEND && !ResGroupProcs[procno].is_client)
		type = B_INVALID;

	switch (type)
	{
		case B_BACKEND:
		case B_BG_WORKER:
		case B_STARTUP:
			census.clients++;
			census.outsiders++;
			break;
		default:
			census.helpers++;
			break;
	}
}

static void
take_census(int64 now_ns)
{
	census = (ResGroupCensus)
	{
		.shares = census.shares,.tasks = census.tasks
	};
	for (ProcNumber procno = 0; procno < ResGroupNumProcs; procno++)
	{
		PGPROC	   *pgproc = GetPGProcByNumber(procno);
		ResGroupProc *proc = &ResGroupProcs[procno];
		ResGroupSlot *slot;
		uint32		wait_event;

		if (pgproc->pid == 0)
			continue;
		wait_event = *(volatile uint32 *) &pgproc->wait_event_info;
		slot = *(ResGroupSlot *volatile *) &proc->chain.lane;
		if (!proc->uses_lanes)
			slot = NULL;

		/* With no core free, we never run at the moment that a client does. */
		if (proc->began_work)
		{
			proc->began_work = false;
			census.outsider_came |= (slot == NULL);
			proc->is_client = (slot == NULL || proc->chain.pool != RESGROUP_POOL_BACKGROUND);
			census.client_came |= proc->is_client;
		}

		if (slot != NULL)
			count_member(procno, slot, wait_event, now_ns);
		else if (wait_event == 0)
			count_outsider(procno);
	}
}

/* Leaves "runs" set only for a task that has just been given a lane. */
static void
carry_out(ResGroupTask *task, int64 now_ns)
{
	ResGroupProc *proc = &ResGroupProcs[task->id];

	/*
	 * One that cannot stop has taken its lane, and is still to stop when it
	 * can.
	 */
	if (task->standing == RESGROUP_TASK_UNSTOPPABLE || proc->must_yield == !task->runs)
	{
		task->runs = false;
		return;
	}

	proc->must_yield = !task->runs;
	proc->lane_changed_ns = now_ns;
}

/* Decide, unless that was done within min_interval_ns or is being done. */
static void
decide(int64 min_interval_ns)
{
	ResGroupLanes *lanes = ResGroupLaneCtl;
	ResGroupScheduler *scheduler = &lanes->scheduler;
	int64		now_ns = resgroup_now_ns();
	int64		cost_ns;

	if (now_ns - scheduler->decided_ns < Max(min_interval_ns, TIME_TO_COST_RATIO * lanes->cost_ns / 4) ||
		!pg_atomic_test_set_flag(&lanes->deciding))
		return;

	now_ns = resgroup_now_ns();
	if (now_ns - lanes->measured_ns >= MEASURE_NS)
	{
		measure_machine(now_ns);
		now_ns = resgroup_now_ns();
	}

	take_census(now_ns);
	scale_weights();
	resgroup_scheduler_decide(scheduler, &census, now_ns);

	/* Being preempted is no cost, so follow a rise only slowly. */
	cost_ns = resgroup_now_ns() - now_ns;
	lanes->cost_ns = Min(cost_ns, lanes->cost_ns + lanes->cost_ns / 8 + NS_PER_US);

	for (int i = 0; i < census.ntasks; i++)
		carry_out(&census.tasks[i], now_ns);
	pg_atomic_clear_flag(&lanes->deciding);

	/* Only now, since one that we wake may take our core. */
	pg_memory_barrier();
	for (int i = 0; i < census.ntasks; i++)
	{
		ResGroupProc *proc = &ResGroupProcs[census.tasks[i].id];

		if (census.tasks[i].runs && proc->is_yielding && proc != MyResGroupProc)
			resgroup_proc_wake(proc);
	}
}

static int64
regular_interval_ns(void)
{
	return Max(DECISION_NS, TIME_TO_COST_RATIO * ResGroupLaneCtl->cost_ns);
}

/* Has anyone whom we make way for been at work lately? */
static bool
has_neighbours(int64 now_ns)
{
	const ResGroupScheduler *scheduler = &ResGroupLaneCtl->scheduler;
	const ResGroupShare *share = &MyResGroupChain->lane->share;

	if (share->pool == RESGROUP_POOL_BACKGROUND)
		return resgroup_headroom_has_clients(&scheduler->headroom);
	if (share->pool == RESGROUP_POOL_WEIGHTED && !share->was_capped)
		return !share->is_light && now_ns < scheduler->pools[RESGROUP_POOL_WEIGHTED].light_until_ns;
	return MyResGroupChain->lane->options[RESGROUP_OPT_CPU_RATE] <= scheduler->machine.cores - 1 &&
		resgroup_scheduler_has_neighbours(scheduler, now_ns);
}

/* Has a member had to yield lately? */
bool
resgroup_lanes_contended(ResGroupSlot *slot, int64 now_ns)
{
	return slot->share_incarnation == slot->incarnation && now_ns - slot->share.yielded_ns < CONTENDED_NS;
}

/*
 * Count CPU time, and say whether we are to yield.  A group with only a CPU
 * limit takes part while it is "pressed" against that, or has members yielding.
 */
bool
resgroup_lanes_tick(int64 used_us, bool pressed, int64 now_ns)
{
	ResGroupProc *self = MyResGroupProc;

	if (MyResGroupChain->lane == NULL ||
		(MyResGroupChain->pool == RESGROUP_POOL_NONE &&
		 !pressed && !resgroup_lanes_contended(MyResGroupChain->lane, now_ns)))
	{
		self->uses_lanes = self->must_yield = false;
		return false;
	}

	/* Logins cannot yield, and must not use up the floor of other jobs. */
	pg_atomic_fetch_add_u64(&MyResGroupChain->lane->lane_cpu_us,
							self->uses_lanes ? used_us : Min(used_us, TICK_US));
	self->ticked_ns = now_ns;
	self->uses_lanes = true;
	decide(regular_interval_ns());

	/*
	 * The kernel does not always look for the free core, and wakes a
	 * neighbour on ours.  It would then wait for the end of our time slice.
	 */
	if (!self->must_yield && has_neighbours(now_ns) && !resgroup_loans_in_force(now_ns))
		sched_yield();
	return self->must_yield;
}

/* How soon we must tick again, or 0 for no need; *fine is whether to the dot. */
int64
resgroup_lanes_tick_us(int64 now_ns, bool *fine)
{
	*fine = true;
	if (!MyResGroupProc->uses_lanes)
		return 0;

	switch (MyResGroupChain->pool)
	{
		case RESGROUP_POOL_BACKGROUND:
			return has_neighbours(now_ns) ? TICK_US : QUIET_TICK_US;
		case RESGROUP_POOL_WEIGHTED:
			*fine = resgroup_lanes_contended(MyResGroupChain->lane, now_ns);
			return !*fine ? UNCONTENDED_TICK_US : has_neighbours(now_ns) ? TICK_US : QUIET_TICK_US;
		default:
			return resgroup_lanes_contended(MyResGroupChain->lane, now_ns) ? TICK_US : 0;
	}
}

/* Ask for a lane if we must.  Returns the time to wait before asking again. */
int64
resgroup_lanes_wait_ns(void)
{
	ResGroupProc *self = MyResGroupProc;
	bool		is_new = !self->is_yielding;

	/* A decision may reach us after we have left, and would never be revised. */
	if (!self->uses_lanes)
		self->must_yield = false;
	if (!self->must_yield)
		return 0;

	if (is_new)
	{
		self->is_yielding = true;
		ResGroupLaneCtl->watcher = self;
		pg_memory_barrier();
	}
	decide(is_new ? 0 : WATCH_NS * 3 / 4);

	if (!self->must_yield)
		return 0;
	if (ResGroupLaneCtl->watcher != self)
		return PG_INT64_MAX;
	return MyResGroupChain->lane->share.pool == RESGROUP_POOL_BACKGROUND &&
		ResGroupLaneCtl->scheduler.background_lanes == 0 ? IDLE_WATCH_NS : WATCH_NS;
}

/* Called when a wait ends, however it does. */
void
resgroup_lanes_stop_waiting(void)
{
	ResGroupProc *self = MyResGroupProc;

	if (!self->is_yielding)
		return;
	self->ticked_ns = resgroup_now_ns();
	self->is_yielding = false;
	pg_memory_barrier();

	/* Check each choice, since two members may stop waiting at once. */
	for (ProcNumber procno = 0; procno < MaxBackends && !ResGroupLaneCtl->watcher->is_yielding; procno++)
	{
		if (!ResGroupProcs[procno].is_yielding)
			continue;
		ResGroupLaneCtl->watcher = &ResGroupProcs[procno];
		pg_memory_barrier();
		resgroup_proc_wake(&ResGroupProcs[procno]);
	}
}

void
resgroup_lanes_leave(void)
{
	resgroup_lanes_stop_waiting();
	if (MyResGroupProc->uses_lanes && MyResGroupChain->pool == RESGROUP_POOL_BACKGROUND)
		MyResGroupProc->began_work = MyResGroupProc->is_client = false;
	MyResGroupProc->uses_lanes = MyResGroupProc->must_yield = false;
}

/* The cores that a group's priority or weight allow it now; 0 if any number */
double
resgroup_lanes_allowed(ResGroupSlot *slot, int64 now_ns)
{
	if (slot->share_incarnation != slot->incarnation || slot->share.pool == RESGROUP_POOL_NONE ||
		now_ns - slot->share_seen_ns > NS_PER_S)
		return 0;
	return slot->share.allowed;
}

/*-------------------------------------------------------------------------
 *
 * resgroup_scheduler.c
 *	  Which members may be on a core now, as a pure function of their states.
 *
 * The kernel shares cores among processes, and cannot be told of groups without
 * privilege.  So we keep it from having to choose: only so many members are let
 * run at once, one in each *lane*, and the rest yield.
 *
 * - Background groups have the lanes that resgroup_headroom.c allows.
 * - Groups with a weight have a lane for each core, unless one is alone.
 * - A group at its CPU limit has as few lanes as that limit needs, while the
 *   server has other clients.  Its members would otherwise bunch.
 *
 * The first two are each a *pool*.  A lane goes to the pool's group that has had
 * the least CPU time for its weight, its *virtual time*, and to that group's
 * members in turn.  A group that stays behind without ever yielding is *light*:
 * it wants less than its share.  It needs no lane, and a core is kept free for it.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/core/resgroup_scheduler.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <math.h>

#include "core_layer.h"

/* A turn in a lane.  Changing over can leave a core idle for a while. */
#define TURN_US				16000

/* How far an idle group may fall behind, in its own CPU time */
#define MAX_LAG_US			50000

/* How far a group may get ahead, on a loan say, in the whole pool's time */
#define MAX_LEAD_US			250000

/* A weighted group needs lanes for this long after another was active. */
#define SHARED_NS			(5 * NS_PER_S)

/* A group's use is averaged over this long, and it is light after as long. */
#define USE_NS				(100 * NS_PER_MS)

/* A group that uses less than this many cores is idle. */
#define MIN_USE				0.002

/* From this demand on, a group has a member that never rests. */
#define STEADY_DEMAND		0.9

/* What is kept free for light groups beyond one core, for each core they use */
#define LIGHT_MARGIN		1.2

/*
 * A fraction of a lane opens when so much time is saved for it: on a full
 * machine a few long turns disturb fewer transactions than many short ones.
 * What it may owe is bounded, so that a lump does not starve the pool.
 */
#define FRACTION_OPENS_US	1000
#define MAX_FRACTION_SAVED_US 2000
#define MAX_FRACTION_DEBT_US 20000

static double
virtual_us(const ResGroupShare *share, double cpu_us)
{
	return cpu_us / share->weight;
}

bool
resgroup_scheduler_is_active(const ResGroupShare *share)
{
	return share->contenders > 0 || share->use >= MIN_USE;
}

/*
 * Move a pool's clock up to its most deserving group that wants more, but not
 * past all that run: one turn takes a group of low weight far ahead.
 */
static void
advance_clock(ResGroupPool *pool, ResGroupPoolKind kind, ResGroupShare **shares, int nshares)
{
	double		least_waiting = INFINITY;
	double		greatest = pool->clock_us;

	for (int i = 0; i < nshares; i++)
	{
		if (shares[i]->pool != kind)
			continue;
		if (shares[i]->contenders > shares[i]->yielders)
			greatest = Max(greatest, shares[i]->virtual_us);
		if (shares[i]->yielders > 0 && !shares[i]->was_capped)
			least_waiting = Min(least_waiting, shares[i]->virtual_us);
	}
	pool->clock_us = Max(pool->clock_us, Min(least_waiting, greatest));
}

/* Turn a number of cores into whole lanes for the time until the next call. */
static int
open_lanes(ResGroupPool *pool, double cores, int64 used_us, int64 elapsed_ns)
{
	double		saved_us = pool->saved_us + pool->cores * elapsed_ns / NS_PER_US - used_us;

	pool->saved_us = Max(-MAX_FRACTION_DEBT_US, Min(saved_us, MAX_FRACTION_SAVED_US));
	pool->cores = cores;
	if (cores == floor(cores))
		pool->saved_us = 0;
	pool->fraction_open = pool->saved_us > (pool->fraction_open ? 0 : FRACTION_OPENS_US);
	return (int) cores + pool->fraction_open;
}

static double
active_weight(ResGroupPoolKind kind, ResGroupShare **shares, int nshares)
{
	double		weight = 0;

	for (int i = 0; i < nshares; i++)
	{
		if (shares[i]->pool == kind && resgroup_scheduler_is_active(shares[i]))
			weight += shares[i]->weight;
	}
	return weight;
}

/* Other programs can keep a group behind that wants its whole share. */
static bool
wants_its_share(const ResGroupShare *share, double cores, double pool_weight)
{
	return share->demand >= STEADY_DEMAND && share->demand * pool_weight > cores * share->weight;
}

/* Returns the lanes of a pool that has so many cores, and notes each share. */
static int
divide_pool(ResGroupPool *pool, ResGroupPoolKind kind, double cores, const ResGroupMachine *machine,
			ResGroupShare **shares, int nshares, int64 now_ns, int64 elapsed_ns)
{
	double		light_use = 0;
	double		light_weight = 0;
	double		other_weight = 0;
	int64		used_us = 0;
	double		for_others = cores;
	double		max_lead_us = Max(cores * MAX_LEAD_US, 2 * TURN_US);
	double		pool_weight = active_weight(kind, shares, nshares);
	int			nactive = 0;
	bool		light_ran = false;

	advance_clock(pool, kind, shares, nshares);
	for (int i = 0; i < nshares; i++)
	{
		ResGroupShare *share = shares[i];

		if (share->pool != kind)
			continue;
		share->virtual_us = Max(share->virtual_us, pool->clock_us - virtual_us(share, MAX_LAG_US));
		share->virtual_us = Min(share->virtual_us, pool->clock_us + virtual_us(share, max_lead_us));
		share->was_capped = false;
		share->is_light = kind == RESGROUP_POOL_WEIGHTED && now_ns - share->yielded_ns > USE_NS &&
			share->virtual_us < pool->clock_us - virtual_us(share, TURN_US) &&
			!wants_its_share(share, cores, pool_weight);
		if (!resgroup_scheduler_is_active(share))
			continue;
		nactive++;
		if (share->is_light)
		{
			light_use += share->use;
			light_weight += share->weight;
			light_ran |= share->used_us > 0;
		}
		else
		{
			other_weight += share->weight;
			used_us += share->used_us;
		}
	}

	if (light_ran)
	{
		pool->light_use = light_use;
		pool->light_weight = light_weight;
		resgroup_headroom_hold(&pool->light_until_ns, now_ns);
	}
	else if (light_weight == 0 && now_ns < pool->light_until_ns)
	{
		light_use = pool->light_use;
		light_weight = pool->light_weight;
		nactive++;
	}

	if (light_weight > 0)
	{
		for_others = cores - light_use;
		if (machine->cores > 1)
			for_others = Min(for_others, machine->cores - Max(1, 1 + LIGHT_MARGIN * (light_use - 1)));
		for_others = Max(for_others, cores * other_weight / (other_weight + light_weight));
	}

	for (int i = 0; i < nshares; i++)
	{
		ResGroupShare *share = shares[i];
		double		own = resgroup_scheduler_is_active(share) ? 0 : share->weight;

		if (share->pool == kind)
			share->allowed = share->is_light ?
				cores * share->weight / (other_weight + light_weight + own) :
				for_others * share->weight / (other_weight + own);
	}

	if (nactive > 1)
		pool->shared_until_ns = now_ns + SHARED_NS;
	if (kind == RESGROUP_POOL_WEIGHTED && now_ns >= pool->shared_until_ns)
		return INT_MAX;
	return open_lanes(pool, for_others, used_us, elapsed_ns);
}

/* Those that cannot stop, then turns under way, then whoever has waited longest */
static int
compare_turns(const void *a, const void *b)
{
	const ResGroupTask *first = a;
	const ResGroupTask *second = b;

	if (first->standing != second->standing)
		return first->standing - second->standing;
	return (first->since_ns > second->since_ns) - (first->since_ns < second->since_ns);
}

static int
compare_keys(const void *a, const void *b)
{
	const ResGroupTask *first = a;
	const ResGroupTask *second = b;

	if (first->key != second->key)
		return first->key < second->key ? -1 : 1;
	return compare_turns(a, b);
}

/* Put the tasks in the order in which they get lanes. */
static void
rank_tasks(ResGroupTask *tasks, int ntasks, int64 now_ns)
{
	for (int i = 0; i < ntasks; i++)
	{
		ResGroupTask *task = &tasks[i];

		if (task->standing == RESGROUP_TASK_RUNNING && now_ns - task->since_ns >= TURN_US * NS_PER_US)
			task->standing = RESGROUP_TASK_HAD_TURN;
	}
	qsort(tasks, ntasks, sizeof(ResGroupTask), compare_turns);

	/* Each lane that a group takes puts its next member a turn further back. */
	for (int i = 0; i < ntasks; i++)
	{
		ResGroupTask *task = &tasks[i];
		int			turns = task->share->ranked++ - 2 * (task->standing == RESGROUP_TASK_RUNNING);

		task->key = task->standing == RESGROUP_TASK_UNSTOPPABLE ? -INFINITY :
			task->share->virtual_us + virtual_us(task->share, turns * TURN_US);
	}
	qsort(tasks, ntasks, sizeof(ResGroupTask), compare_keys);
}

/* A tenant behind a pooler is in no census between its transactions. */
static void
note_demand(ResGroupShare *share, int64 elapsed_ns, int64 now_ns)
{
	int64		present_ns = Min(elapsed_ns, USE_NS / 10);
	int64		absent_ns = now_ns - elapsed_ns - share->counted_ns;

	if (absent_ns > 0)
		share->demand = resgroup_smooth(share->demand, 0, absent_ns, USE_NS);
	share->demand = resgroup_smooth(share->demand, share->contenders, present_ns, USE_NS);
	share->counted_ns = now_ns;
}

/* Decide which tasks run, and reorder them. */
void
resgroup_scheduler_decide(ResGroupScheduler *scheduler, ResGroupCensus *census, int64 now_ns)
{
	ResGroupShare **shares = census->shares;
	ResGroupTask *tasks = census->tasks;
	int			nshares = census->nshares;
	int			ntasks = census->ntasks;
	bool		neighbour_seen = census->outsider_came || census->outsiders > scheduler->headroom.phantoms;
	const ResGroupMachine *machine = &scheduler->machine;
	int64		elapsed_ns = Max(now_ns - scheduler->decided_ns, 1);
	double		cores[RESGROUP_NUM_POOLS];
	int			lanes[RESGROUP_NUM_POOLS];

	scheduler->decided_ns = now_ns;
	resgroup_headroom_sample(&scheduler->headroom, census->clients, census->helpers,
							 census->client_came, now_ns);
	for (int i = 0; i < nshares; i++)
	{
		ResGroupShare *share = shares[i];

		share->virtual_us += virtual_us(share, share->used_us);
		share->use = resgroup_smooth(share->use, (double) share->used_us * NS_PER_US / elapsed_ns,
									 elapsed_ns, USE_NS);
		note_demand(share, elapsed_ns, now_ns);
		neighbour_seen |= share->is_light && share->used_us > 0;
		share->contenders = share->yielders = share->ranked = share->running = 0;
	}
	if (neighbour_seen)
		resgroup_headroom_hold(&scheduler->neighbours_until_ns, now_ns);
	for (int i = 0; i < ntasks; i++)
	{
		tasks[i].share->contenders++;
		tasks[i].share->yielders += (tasks[i].standing == RESGROUP_TASK_YIELDING);
	}

	cores[RESGROUP_POOL_NONE] = machine->cores;
	cores[RESGROUP_POOL_WEIGHTED] = machine->quota > 0 ? Min(machine->quota, machine->cores) : machine->cores;
	cores[RESGROUP_POOL_BACKGROUND] = resgroup_headroom_allowance(&scheduler->headroom, machine);
	lanes[RESGROUP_POOL_NONE] = ntasks;
	for (int kind = RESGROUP_POOL_NONE + 1; kind < RESGROUP_NUM_POOLS; kind++)
		lanes[kind] = divide_pool(&scheduler->pools[kind], kind, cores[kind], machine, shares, nshares,
								  now_ns, elapsed_ns);
	scheduler->background_lanes = lanes[RESGROUP_POOL_BACKGROUND];

	rank_tasks(tasks, ntasks, now_ns);
	for (int i = 0; i < ntasks; i++)
	{
		ResGroupShare *share = tasks[i].share;
		bool		needs_lane = !(share->pool == RESGROUP_POOL_WEIGHTED && share->is_light);
		bool		is_capped = resgroup_scheduler_has_neighbours(scheduler, now_ns) &&
			share->max_lanes > 0 && share->max_lanes < machine->cores &&
			share->running >= share->max_lanes;

		share->was_capped |= is_capped;
		tasks[i].runs = !is_capped && (!needs_lane || lanes[share->pool] > 0);
		if (tasks[i].runs)
		{
			lanes[share->pool] -= needs_lane;
			share->running++;
		}
		else
			share->yielded_ns = now_ns;
	}
}

/*-------------------------------------------------------------------------
 *
 * test_scheduler.c
 *	  The scheduler on a simulated machine, and the reading of a quota.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/test/resgroup/test_scheduler.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "enforce/enforce_layer.h"
#include "fmgr.h"
#include "test_property.h"
#include "utils/builtins.h"

#define STEP_NS			(250 * NS_PER_US)
#define MEASURE_STEPS	1000
#define MAX_GROUPS		100
#define MAX_MEMBERS		600

/* Members always want a core.  The kernel shares cores evenly among processes. */
typedef struct Machine
{
	ResGroupScheduler scheduler;
	int64		now_ns;
	int			steps;

	int			clients;		/* running now, in no group */
	int			phantoms;		/* that only seem to */
	int			programs;		/* busy, outside the server */
	double		others_us;		/* what those used in this window */

	int			ngroups;
	ResGroupShare groups[MAX_GROUPS];
	double		busy_fraction[MAX_GROUPS];	/* of its members' time */
	bool		is_pooled[MAX_GROUPS];	/* and so in no census while idle */
	double		cores_used[MAX_GROUPS]; /* in the last run */
	int			most_running[MAX_GROUPS];
	int			times_yielded[MAX_GROUPS];

	int			nmembers;
	struct
	{
		int			group;
		bool		yields;
		int64		since_ns;
	}			members[MAX_MEMBERS];
} Machine;

static Machine *
new_machine(int cores, double quota)
{
	Machine    *machine = palloc0_object(Machine);

	machine->scheduler.machine = (ResGroupMachine)
	{
		cores, quota
	};
	machine->now_ns = pg_prng_int64_range(&prng, NS_PER_S, 1000 * NS_PER_S);
	return machine;
}

static int
add_group(Machine *machine, ResGroupPoolKind pool, double weight, int members)
{
	int			group = machine->ngroups++;

	machine->groups[group] = (ResGroupShare)
	{
		.pool = pool,.weight = weight
	};
	machine->busy_fraction[group] = 1;
	while (members-- > 0)
		machine->members[machine->nmembers++].group = group;
	return group;
}

static void
step(Machine *machine)
{
	ResGroupShare *shares[MAX_GROUPS];
	ResGroupTask tasks[MAX_MEMBERS];
	ResGroupShare *counted[MAX_GROUPS];
	ResGroupCensus census = {.shares = counted,.tasks = tasks};
	bool		has_task[MAX_GROUPS] = {0};
	int			running[MAX_GROUPS] = {0};
	int			ntasks = 0;
	int			runnable = machine->clients + machine->programs;
	double		each_us;

	machine->now_ns += STEP_NS;
	for (int i = 0; i < machine->ngroups; i++)
		shares[i] = &machine->groups[i];
	for (int i = 0; i < machine->nmembers; i++)
	{
		int			group = machine->members[i].group;

		if (machine->members[i].yields || pg_prng_double(&prng) < machine->busy_fraction[group])
		{
			ResGroupTask *task = &tasks[ntasks++];

			has_task[group] = true;
			task->id = i;
			task->share = shares[group];
			task->since_ns = machine->members[i].since_ns;
			task->standing = machine->members[i].yields ? RESGROUP_TASK_YIELDING : RESGROUP_TASK_RUNNING;
		}
	}

	census.nshares = 0;
	for (int i = 0; i < machine->ngroups; i++)
	{
		if (!machine->is_pooled[i] || has_task[i])
			counted[census.nshares++] = shares[i];
	}
	census.ntasks = ntasks;
	census.clients = census.outsiders = machine->clients + machine->phantoms;
	resgroup_scheduler_decide(&machine->scheduler, &census, machine->now_ns);

	for (int i = 0; i < ntasks; i++)
	{
		int			id = tasks[i].id;

		if (machine->members[id].yields == tasks[i].runs)
			machine->members[id].since_ns = machine->now_ns;
		machine->members[id].yields = !tasks[i].runs;
		machine->times_yielded[machine->members[id].group] += !tasks[i].runs;
		running[machine->members[id].group] += tasks[i].runs;
		runnable += tasks[i].runs;
	}

	each_us = STEP_NS / NS_PER_US * Min(1, (double) machine->scheduler.machine.cores / Max(runnable, 1));
	for (int i = 0; i < machine->ngroups; i++)
	{
		shares[i]->used_us = rint(running[i] * each_us);
		machine->cores_used[i] += shares[i]->used_us;
		machine->most_running[i] = Max(machine->most_running[i], running[i]);
	}

	machine->others_us += (machine->clients + machine->programs) * each_us;
	if (++machine->steps % MEASURE_STEPS == 0)
	{
		resgroup_headroom_measure(&machine->scheduler.headroom,
								  machine->others_us * NS_PER_US / (MEASURE_STEPS * STEP_NS));
		machine->others_us = 0;
	}
}

/* Run for a while, with each of so many clients busy for a part of the time. */
static void
run(Machine *machine, double seconds, int clients, double busy_fraction)
{
	for (int i = 0; i < machine->ngroups; i++)
		machine->cores_used[i] = machine->most_running[i] = machine->times_yielded[i] = 0;

	for (int steps = rint(seconds * NS_PER_S / STEP_NS); steps > 0; steps--)
	{
		machine->clients = 0;
		for (int i = 0; i < clients; i++)
			machine->clients += pg_prng_double(&prng) < busy_fraction;
		step(machine);
	}

	for (int i = 0; i < machine->ngroups; i++)
		machine->cores_used[i] /= seconds * USECS_PER_SEC;
}

static void
check_background(int cores)
{
	Machine    *machine = new_machine(cores, 0);
	int			job = add_group(machine, RESGROUP_POOL_BACKGROUND, 100, 2 * cores);

	run(machine, 0.5, 0, 0);
	EXPECT(machine->cores_used[job] >= 0.99 * cores);

	/* A burst has the machine to itself within 5 ms, but for the floor. */
	run(machine, 0.005, cores, 1);
	run(machine, 2, 2 * cores, 1);
	EXPECT(machine->most_running[job] == 1);
	EXPECT(fabs(machine->cores_used[job] / RESGROUP_FLOOR_CORES - 1) < 0.1);

	/*
	 * Beside a light load a core stays free, and the job has most of the
	 * rest.
	 */
	run(machine, 0.5, cores, 0.03);
	run(machine, 0.5, cores, 0.03);
	EXPECT(machine->most_running[job] < cores);
	EXPECT(machine->cores_used[job] >= 0.9 * Max(1, 0.85 * cores - 1));

	run(machine, 0.8, 0, 0);
	run(machine, 0.1, 0, 0);
	EXPECT(machine->cores_used[job] >= 0.99 * cores);

	/*
	 * Other programs get the cores they want; a process that sleeps gets
	 * none.
	 */
	machine->programs = cores / 2;
	run(machine, 2, 0, 0);
	run(machine, 0.5, 0, 0);
	EXPECT(fabs(machine->cores_used[job] - (cores - cores / 2)) < 0.01);

	machine->programs = 0;
	machine->phantoms = 1;
	run(machine, 1.5, 0, 0);
	run(machine, 0.25, 0, 0);
	EXPECT(machine->cores_used[job] >= 0.99 * cores);
}

static void
check_quota(int cores)
{
	double		quota = cores * random_magnitude(0.2, 0.9);
	Machine    *machine = new_machine(cores, quota);
	int			job = add_group(machine, RESGROUP_POOL_BACKGROUND, 100, cores);

	run(machine, 0.5, 0, 0);
	EXPECT(machine->cores_used[job] >= 0.95 * quota && machine->cores_used[job] < quota);

	run(machine, 0.25, cores, 0.05);
	run(machine, 0.5, cores, 0.05);
	EXPECT(machine->cores_used[job] + 0.05 * cores < quota);
	EXPECT(machine->cores_used[job] > 0.2 * quota);
}

/* Shares follow the weights, whatever the numbers of members. */
static void
check_weights(int cores, ResGroupPoolKind pool, int ngroups)
{
	Machine    *machine = new_machine(cores, 0);
	double		weights = 0;
	double		used = 0;

	for (int i = 0; i < ngroups; i++)
	{
		double		weight = ngroups == MAX_GROUPS ? 100 : rint(random_magnitude(1, 10000));

		add_group(machine, pool, weight, ngroups == MAX_GROUPS ? 2 :
				  pg_prng_int64_range(&prng, cores, Max(cores, 30)));
		weights += weight;
	}

	run(machine, 0.5, 0, 0);
	run(machine, Max(16.0 / cores, 1), 0, 0);
	for (int i = 0; i < ngroups; i++)
	{
		EXPECT(fabs(machine->cores_used[i] / cores - machine->groups[i].weight / weights) <
			   (ngroups == MAX_GROUPS ? 0.004 : 0.01));
		used += machine->cores_used[i];
	}
	EXPECT(used >= 0.99 * cores);
}

static void
check_light_group(int cores)
{
	Machine    *machine = new_machine(cores, 0);
	int			busy = add_group(machine, RESGROUP_POOL_WEIGHTED, 100, 2 * cores);
	int			light = add_group(machine, RESGROUP_POOL_WEIGHTED, 100, 4);
	int			single;

	machine->busy_fraction[light] = 0.02;
	run(machine, 0.5, 0, 0);
	run(machine, 0.5, 0, 0);
	EXPECT(machine->times_yielded[light] == 0);
	EXPECT(machine->most_running[busy] == cores - 1);

	/* An idle share goes to the rest, and so does what one member cannot use. */
	machine->busy_fraction[light] = 0;
	single = add_group(machine, RESGROUP_POOL_WEIGHTED, 10000, 1);
	run(machine, 1, 0, 0);
	run(machine, 0.5, 0, 0);
	EXPECT(machine->cores_used[single] >= 0.98);
	EXPECT(machine->cores_used[busy] >= 0.98 * (cores - 1));
}

static void
check_pooled_tenant(int cores)
{
	Machine    *machine = new_machine(cores, 0);
	int			tenant = add_group(machine, RESGROUP_POOL_WEIGHTED, 1, 1);

	add_group(machine, RESGROUP_POOL_WEIGHTED, cores, 2 * cores);
	machine->is_pooled[tenant] = true;
	machine->busy_fraction[tenant] = 0.1;
	run(machine, 4, 0, 0);
	EXPECT(machine->groups[tenant].is_light);
}

/* A group that the kernel keeps behind is not taken for a light one. */
static void
check_weights_beside_programs(int cores)
{
	Machine    *machine = new_machine(cores, 0);
	int			heavy = add_group(machine, RESGROUP_POOL_WEIGHTED, 300, cores);
	int			slight = add_group(machine, RESGROUP_POOL_WEIGHTED, 100, 2 * cores);

	machine->busy_fraction[heavy] = 0.02;
	run(machine, 1, 0, 0);
	machine->busy_fraction[heavy] = 1;
	machine->programs = 2 * cores;
	run(machine, 1, 0, 0);
	run(machine, 4, 0, 0);
	EXPECT(fabs(machine->cores_used[heavy] / (machine->cores_used[heavy] + machine->cores_used[slight]) - 0.75) < 0.03);
}

static void
check_lanes_of_limit(int cores)
{
	Machine    *machine = new_machine(cores, 0);
	int			group = add_group(machine, RESGROUP_POOL_NONE, 100, 2 * cores);

	machine->groups[group].max_lanes = cores - 1;
	run(machine, 0.1, 0, 0);
	EXPECT(machine->times_yielded[group] == 0);

	run(machine, 0.1, 1, 0.1);
	run(machine, 0.1, 1, 0.1);
	EXPECT(machine->most_running[group] == cores - 1);
}

/* What a group could not use for its limit is not owed to it, or to a newcomer. */
static void
check_capped_group(int cores)
{
	Machine    *machine = new_machine(cores, 0);
	int			capped = add_group(machine, RESGROUP_POOL_WEIGHTED, 300, cores);
	int			other = add_group(machine, RESGROUP_POOL_WEIGHTED, 100, cores);

	machine->groups[capped].max_lanes = 1;
	run(machine, 2, 1, 0.05);
	machine->groups[capped].max_lanes = 0;
	run(machine, 1, 1, 0.05);
	EXPECT(machine->cores_used[other] > 0.2 * cores);
}

static void
check_lone_group(int cores)
{
	Machine    *machine = new_machine(cores, 0);
	int			group = add_group(machine, RESGROUP_POOL_WEIGHTED, 100, 2 * cores);

	run(machine, 0.1, 1, 0.5);
	EXPECT(machine->times_yielded[group] == 0);
}

/* On a full machine, a group that has had a loan soon gets its turns again. */
static void
check_lead_at_floor(int cores)
{
	Machine    *machine = new_machine(cores, 0);
	int			borrower = add_group(machine, RESGROUP_POOL_BACKGROUND, 100, 1);

	add_group(machine, RESGROUP_POOL_BACKGROUND, 100, 1);
	run(machine, 0.5, cores, 1);
	machine->groups[borrower].used_us += 2 * USECS_PER_SEC;
	run(machine, 5, cores, 1);
	EXPECT(machine->cores_used[borrower] > RESGROUP_FLOOR_CORES / 10);
}

PG_FUNCTION_INFO_V1(test_scheduler);
Datum
test_scheduler(PG_FUNCTION_ARGS)
{
	int			cores = PG_GETARG_INT32(1);

	pg_prng_seed(&prng, PG_GETARG_INT64(0));
	check_background(cores);
	check_quota(cores);
	check_weights(cores, RESGROUP_POOL_WEIGHTED, 2);
	check_weights(cores, RESGROUP_POOL_WEIGHTED, 4);
	check_weights(cores, RESGROUP_POOL_WEIGHTED, MAX_GROUPS);
	check_weights(cores, RESGROUP_POOL_BACKGROUND, 2);
	check_light_group(cores);
	check_pooled_tenant(cores);
	check_weights_beside_programs(cores);
	check_lanes_of_limit(cores);
	check_capped_group(cores);
	check_lone_group(cores);
	check_lead_at_floor(cores);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(test_quota);
Datum
test_quota(PG_FUNCTION_ARGS)
{
	PG_RETURN_FLOAT8(resgroup_machine_quota(text_to_cstring(PG_GETARG_TEXT_PP(0)),
											text_to_cstring(PG_GETARG_TEXT_PP(1))));
}

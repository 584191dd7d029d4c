/*-------------------------------------------------------------------------
 *
 * resgroup_headroom.c
 *	  How many cores background work may have, as pure functions of what was seen.
 *
 * A neighbour feels a job when it wakes and finds no core free.  So while the
 * server has other clients at work, whole cores are kept free for them: their
 * mean demand and a margin for bursts, which as in any queue grows with the
 * square root of the demand.  With no such client, other programs get the cores
 * that they use, and the job gets the rest.
 *
 * There are two sources.  Samples of which server processes are running come
 * thousands of times a second, and show a burst at once.  The kernel's count of
 * idle time comes a few times a second, and shows what we cannot: other programs,
 * and time that a hypervisor withholds.  Both cover only the cores that we may
 * run on, so a container or a busy host needs no special case.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/core/resgroup_headroom.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <math.h>

#include "core_layer.h"

/* The demand of clients is averaged over this long. */
#define DEMAND_NS			(20 * NS_PER_MS)

/*
 * Each sight of a client keeps cores free for so much longer, up to a bound.
 * A lone monitoring query then costs the job little.
 */
#define HOLD_STEP_NS		(100 * NS_PER_MS)
#define MAX_HOLD_NS			(500 * NS_PER_MS)

/* The margin for bursts, in square roots of the demand */
#define BURST_MARGIN		1.5

/* The margin, in cores, over what the kernel says that others use */
#define KERNEL_MARGIN		0.2

/*
 * A program that shares a core with the job gets only part of it.  One that
 * uses this much is taken to want a whole core.
 */
#define WANTS_CORE			0.3

/* Exceeding a quota stops the whole server, so we use only this much of it. */
#define QUOTA_FRACTION		0.97
#define QUOTA_FRACTION_WITH_CLIENTS 0.85

void
resgroup_headroom_hold(int64 *until_ns, int64 now_ns)
{
	*until_ns = Min(Max(*until_ns, now_ns) + HOLD_STEP_NS, now_ns + MAX_HOLD_NS);
}

/* Note how many clients, and how many of the server's helpers, are running. */
void
resgroup_headroom_sample(ResGroupHeadroom *headroom, int clients, int helpers,
						 bool client_came, int64 now_ns)
{
	int64		elapsed_ns = now_ns - headroom->sampled_ns;

	headroom->window_ns += elapsed_ns;
	headroom->window_running_ns += (double) (clients + helpers) * elapsed_ns;
	headroom->window_min_clients = Min(headroom->window_min_clients, clients);

	headroom->seen_clients = clients;
	headroom->clients = Max(clients - headroom->phantoms, 0);
	headroom->demand = resgroup_smooth(headroom->demand, headroom->clients, elapsed_ns, DEMAND_NS);
	if (headroom->clients > 0 || client_came)
		resgroup_headroom_hold(&headroom->hold_until_ns, now_ns);
	headroom->sampled_ns = now_ns;
}

/*
 * Note the cores that all but background work used, since the last such note;
 * negative if the kernel could not say.
 */
void
resgroup_headroom_measure(ResGroupHeadroom *headroom, double others)
{
	headroom->server = others < 0 ? 0 : headroom->window_running_ns / Max(headroom->window_ns, 1);
	headroom->others = Max(others, 0);

	/*
	 * A process that sleeps under no wait event seems to run.  One that does
	 * run gets half a core at least, until the cores are all taken.
	 */
	headroom->phantoms = others < 0 ? 0 :
		Max(headroom->window_min_clients - (int) rint(2 * headroom->others), 0);

	headroom->window_ns = headroom->window_running_ns = 0;
	headroom->window_min_clients = headroom->seen_clients;
}

bool
resgroup_headroom_has_clients(const ResGroupHeadroom *headroom)
{
	return headroom->sampled_ns < headroom->hold_until_ns;
}

/* The cores for all background work together; at least RESGROUP_FLOOR_CORES */
double
resgroup_headroom_allowance(const ResGroupHeadroom *headroom, const ResGroupMachine *machine)
{
	double		wanted = headroom->demand + BURST_MARGIN * sqrt(headroom->demand);
	double		kept_free;
	double		of_quota;
	double		allowance;

	if (resgroup_headroom_has_clients(headroom))
	{
		kept_free = Max(ceil(Max(wanted, headroom->others + KERNEL_MARGIN)), headroom->clients);
		of_quota = QUOTA_FRACTION_WITH_CLIENTS * machine->quota -
			Max(headroom->demand, headroom->server);
	}
	else
	{
		kept_free = Max(floor(headroom->others - headroom->server + 1 - WANTS_CORE), 0);
		of_quota = QUOTA_FRACTION * machine->quota - Min(headroom->server, headroom->others);
	}

	allowance = machine->cores - kept_free;
	if (machine->quota > 0 && machine->quota < machine->cores)
		allowance = Min(allowance, of_quota);
	return Max(allowance, RESGROUP_FLOOR_CORES);
}

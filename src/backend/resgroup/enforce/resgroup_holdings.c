/*-------------------------------------------------------------------------
 *
 * resgroup_holdings.c
 *	  Adding up the memory or the temporary space that a group's members hold.
 *
 * A group has no counter of its own.  Each process shows what it holds, and whoever
 * is about to hold more adds up.  So nothing can leak, however a process ends or
 * changes groups.  Of two that grow at once, at least one sees the other.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/enforce/resgroup_holdings.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "enforce_layer.h"
#include "utils/wait_event.h"

/* Enough for a favoured session to look at the server and to act */
#define FAVOURED_BYTES (64 * 1024 * 1024)

/* A client that takes longer to read an error has stopped reading. */
#define MAX_REPORT_NS (1 * NS_PER_S)

/* In bytes, or 0 */
int64
resgroup_holdings_limit(ResGroupResource resource, int link)
{
	const ResGroupResourceDef *def = &ResGroupResources[resource];
	ResGroupChain *chain = MyResGroupChain;

	if (link >= chain->nlimiting || !resgroup_handle_is_live(chain->links[link]))
		return 0;
	return ceil(chain->links[link].slot->options[def->option] * def->scale);
}

int64
resgroup_holdings_least_limit(ResGroupResource resource)
{
	int64		least = 0;

	for (int link = 0; link < MyResGroupChain->nlimiting; link++)
	{
		int64		limit = resgroup_holdings_limit(resource, link);

		if (limit > 0 && (least == 0 || limit < least))
			least = limit;
	}
	return least;
}

/* A failed statement lets go once its error is sent, so that is worth waiting for. */
static bool
awaits_client(PGPROC *pgproc)
{
	uint32		event = *(volatile uint32 *) &pgproc->wait_event_info;

	if (event == WAIT_EVENT_CLIENT_WRITE)
		return resgroup_now_ns() - resgroup_proc_of(pgproc)->out_of_memory_ns > MAX_REPORT_NS;
	return resgroup_wait_class(event) == PG_WAIT_CLIENT;
}

/* Returns a link that is over its limit, or -1. */
int
resgroup_holdings_add_up(ResGroupResource resource, ResGroupHoldings *holdings)
{
	ResGroupChain *own = MyResGroupChain;
	int			exceeded = -1;

	memset(holdings, 0, sizeof(*holdings));
	pg_memory_barrier();

	for (ProcNumber procno = 0; procno < MaxBackends; procno++)
	{
		ResGroupProc *proc = &ResGroupProcs[procno];
		PGPROC	   *pgproc = GetPGProcByNumber(procno);
		int64		bytes = pg_atomic_read_u64(resource == RESGROUP_MEMORY ? &proc->memory : &proc->temp_space);
		ResGroupChain chain;
		bool		is_idle;

		/* A worker that holds nothing yet is about to. */
		if (bytes <= 0 && (procno < MaxConnections || resgroup_leader_of(pgproc) == pgproc))
			continue;

		is_idle = (pgproc != MyProc && awaits_client(pgproc));
		resgroup_proc_chain(proc, &chain);
		for (int link = 0; link < own->nlinks; link++)
		{
			if (resgroup_chain_find(&chain, own->links[link].slot) < 0)
				continue;
			holdings->bytes[link] += Max(bytes, 0);
			holdings->idle_bytes[link] += is_idle ? Max(bytes, 0) : 0;
			holdings->other_users[link] += (pgproc != MyProc && !is_idle);
		}
	}

	for (int link = own->nlinks - 1; link >= 0; link--)
	{
		int64		limit = resgroup_holdings_limit(resource, link);

		if (limit > 0 && holdings->bytes[link] > limit)
			exceeded = link;
	}
	for (int link = 0; link < own->nlinks && exceeded < 0; link++)
	{
		if (resgroup_handle_is_live(own->links[link]))
			resgroup_usage_note_peak(own->links[link].slot, resource, holdings->bytes[link]);
	}
	return exceeded;
}

/* May this session hold so much, however full its group is? */
bool
resgroup_holdings_are_favoured(PGPROC *leader, int64 bytes)
{
	return resgroup_proc_of(leader)->is_favoured && bytes <= FAVOURED_BYTES;
}

int64
resgroup_holdings_session_memory(PGPROC *leader)
{
	int64		bytes = pg_atomic_read_u64(&resgroup_proc_of(leader)->memory);

	for (ProcNumber procno = MaxConnections; procno < MaxBackends && leader->lockGroupLeader; procno++)
	{
		PGPROC	   *worker = GetPGProcByNumber(procno);

		if (worker != leader && worker->lockGroupLeader == leader)
			bytes += pg_atomic_read_u64(&ResGroupProcs[procno].memory);
	}
	return bytes;
}

/* The session that holds the most memory in a slot, of those with a statement to fail */
PGPROC *
resgroup_holdings_largest(ResGroupSlot *slot)
{
	PGPROC	   *largest = resgroup_leader_of(MyProc);
	int64		most = resgroup_holdings_session_memory(largest);

	for (ProcNumber procno = 0; procno < MaxBackends; procno++)
	{
		PGPROC	   *leader = resgroup_leader_of(GetPGProcByNumber(procno));
		ResGroupChain chain;
		int64		bytes;

		if (pg_atomic_read_u64(&ResGroupProcs[procno].memory) == 0 || awaits_client(leader))
			continue;
		resgroup_proc_chain(&ResGroupProcs[procno], &chain);
		bytes = resgroup_chain_find(&chain, slot) < 0 ? 0 : resgroup_holdings_session_memory(leader);
		if (resgroup_holdings_are_favoured(leader, bytes))
			continue;

		/* All must agree on a tie. */
		if (bytes > most || (bytes == most && leader < largest))
		{
			largest = leader;
			most = bytes;
		}
	}
	return largest;
}

/* Within ereport(): say which limit is exceeded, and by what. */
int
resgroup_holdings_errmsg(ResGroupResource resource, int link, const ResGroupHoldings *holdings)
{
	NameData	name;

	resgroup_slot_name(MyResGroupChain->links[link], &name);
	resgroup_usage_count_event(resource, RESGROUP_EVENT_REFUSAL);
	if (holdings->idle_bytes[link] > 0)
		errhint("Sessions that are waiting for their clients hold %" PRId64 " kB.",
				holdings->idle_bytes[link] / 1024);
	return errmsg("resource group \"%s\" would exceed its \"%s\" (%" PRId64 " kB) by holding %" PRId64 " kB",
				  NameStr(name), ResGroupOptions[ResGroupResources[resource].option].name,
				  resgroup_holdings_limit(resource, link) / 1024, holdings->bytes[link] / 1024);
}

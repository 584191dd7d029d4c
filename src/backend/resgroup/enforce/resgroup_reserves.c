/*-------------------------------------------------------------------------
 *
 * resgroup_reserves.c
 *	  What limited groups must leave to others.
 *
 * A member that is held back keeps its connection and its workers for longer, so
 * limited groups could come to hold them all.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/enforce/resgroup_reserves.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "enforce_layer.h"
#include "postmaster/autovacuum.h"
#include "postmaster/bgworker.h"
#include "postmaster/postmaster.h"
#include "utils/guc_tables.h"

/* A role may raise its own max_parallel_workers, but not the server's. */
static int
server_max_parallel_workers(void)
{
	struct config_int *setting = (struct config_int *) find_option("max_parallel_workers",
																   false, false, ERROR);

	return setting->gen.reset_source > PGC_S_ARGV ?
		Min(setting->reset_val, setting->boot_val) : setting->reset_val;
}

/*
 * Limited groups together get half of the parallel workers.  The caller holds
 * BackgroundWorkerLock.
 */
bool
ResGroupMayStartParallelWorker(void)
{
	int			available = max_worker_processes;
	int			taken = 0;

	if (!resgroup_chain_is_limited(MyResGroupChain))
		return true;

	for (int slotno = 0; slotno < max_worker_processes; slotno++)
	{
		int			flags;

		if (!BackgroundWorkerSlotInUse(slotno, &flags))
			continue;
		if (!(flags & BGWORKER_CLASS_PARALLEL))
			available--;
		else if (ResGroupInheritances[slotno].was_limited)
			taken++;
	}
	return taken < Min(available, server_max_parallel_workers()) / 2;
}

/* The same for an autovacuum worker that has just joined, but always one */
bool
resgroup_reserves_allow_autovacuum(void)
{
	int			taken = 0;

	if (!resgroup_chain_is_limited(MyResGroupChain))
		return true;

	pg_memory_barrier();
	for (ProcNumber procno = 0; procno < ResGroupNumProcs; procno++)
	{
		ResGroupChain chain;

		if (!(GetPGProcByNumber(procno)->statusFlags & PROC_IS_AUTOVACUUM))
			continue;
		resgroup_proc_chain(&ResGroupProcs[procno], &chain);
		taken += resgroup_chain_is_limited(&chain);
	}
	return taken <= Max(autovacuum_max_workers / 2, 1);
}

/* Names a group or a tenant for as long as a session lasts, which a slot does not */
static uint64
login_token(ResGroupSlot *slot)
{
	return !resgroup_slot_is_tenant(slot) ? slot->groupid :
		hash_bytes_extended((const unsigned char *) &slot->tenant, sizeof(slot->tenant), 0);
}

/* The caller holds ResourceGroupLock. */
int
resgroup_reserves_logins_to(ResGroupSlot *slot)
{
	uint64		token = login_token(slot);
	int			logins = 0;

	for (ProcNumber procno = 0; procno < MaxBackends; procno++)
	{
		for (int i = 0; i < ResGroupProcs[procno].nlogins; i++)
			logins += (ResGroupProcs[procno].logins[i] == token);
	}
	return logins;
}

/* Count this session against max_sessions until it ends, wherever it goes. */
void
resgroup_reserves_count_login(bool is_exempt)
{
	ResGroupChain *chain = MyResGroupChain;

	if (chain->nlinks == 0)
		return;

	LWLockAcquire(ResourceGroupLock, LW_EXCLUSIVE);
	for (int i = 0; i < chain->nlinks; i++)
	{
		ResGroupSlot *slot = chain->links[i].slot;
		int			limit = i < chain->nlimiting ? slot->options[RESGROUP_OPT_MAX_SESSIONS] : 0;
		int			logins = limit > 0 ? resgroup_reserves_logins_to(slot) : 0;

		if (limit > 0 && logins >= limit && !is_exempt)
		{
			NameData	name = slot->name;

			LWLockRelease(ResourceGroupLock);
			resgroup_usage_count_event(RESGROUP_SESSIONS, RESGROUP_EVENT_REFUSAL);
			ereport(FATAL,
					errcode(ERRCODE_TOO_MANY_CONNECTIONS),
					errmsg("too many connections for resource group \"%s\"", NameStr(name)),
					errdetail("It has reached its \"%s\" of %d.", "max_sessions", limit));
		}
		if (limit > 0)
			resgroup_usage_note_peak(slot, RESGROUP_SESSIONS, logins + 1);
		MyResGroupProc->logins[i] = login_token(slot);
	}
	MyResGroupProc->nlogins = chain->nlinks;
	LWLockRelease(ResourceGroupLock);
	resgroup_usage_count(RESGROUP_SESSIONS, 1);
}

/* The last tenth of the connections is not for sessions that would only wait. */
void
resgroup_reserves_check_login(void)
{
	int			tenth = Max(MaxConnections / 10, 1);
	ResGroupSlot *home = MyResGroupChain->home;
	int			places;
	int			members = 0;
	int			waiting = 0;
	int			nfree;
	NameData	name;

	if (!resgroup_handle_is_live(MyResGroup))
		return;
	places = resgroup_chain_find(MyResGroupChain, home) < MyResGroupChain->nlimiting ?
		home->options[RESGROUP_OPT_MAX_CONCURRENCY] : 0;
	if ((places == 0 && !resgroup_chain_is_limited(MyResGroupChain)) ||
		HaveNFreeProcs(SuperuserReservedConnections + ReservedConnections + tenth, &nfree))
		return;

	for (ProcNumber procno = 0; procno < MaxConnections; procno++)
	{
		if (ResGroupProcs[procno].chain.home != home)
			continue;
		members++;
		waiting += ResGroupProcs[procno].is_waiting || GetPGProcByNumber(procno)->waitLock != NULL;
	}

	if (((places > 0 && members > places) || waiting >= tenth) &&
		resgroup_slot_name(MyResGroup, &name))
	{
		resgroup_usage_count_event(RESGROUP_SESSIONS, RESGROUP_EVENT_REFUSAL);
		ereport(FATAL,
				errcode(ERRCODE_TOO_MANY_CONNECTIONS),
				errmsg("too many connections for resource group \"%s\"", NameStr(name)),
				errdetail("The group has more sessions than its limits let run, and the remaining connection slots are reserved for others."));
	}
}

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

	if (!resgroup_rates_are_limited(MyResGroup))
		return true;

	for (int slotno = 0; slotno < max_worker_processes; slotno++)
	{
		int			flags;

		if (!BackgroundWorkerSlotInUse(slotno, &flags))
			continue;
		if (!(flags & BGWORKER_CLASS_PARALLEL))
			available--;
		else if (resgroup_rates_are_limited(ResGroupInheritances[slotno].group))
			taken++;
	}
	return taken < Min(available, server_max_parallel_workers()) / 2;
}

/* The same for an autovacuum worker that has just joined, but always one */
bool
resgroup_reserves_allow_autovacuum(void)
{
	int			taken = 0;

	if (!resgroup_rates_are_limited(MyResGroup))
		return true;

	pg_memory_barrier();
	for (ProcNumber procno = 0; procno < ResGroupNumProcs; procno++)
	{
		if ((GetPGProcByNumber(procno)->statusFlags & PROC_IS_AUTOVACUUM) &&
			resgroup_rates_are_limited(resgroup_proc_group(&ResGroupProcs[procno])))
			taken++;
	}
	return taken <= Max(autovacuum_max_workers / 2, 1);
}

/* The last tenth of the connections is not for sessions that would only wait. */
void
resgroup_reserves_check_login(void)
{
	int			tenth = Max(MaxConnections / 10, 1);
	int			places;
	int			members = 0;
	int			waiting = 0;
	int			nfree;
	NameData	name;

	if (!resgroup_handle_is_live(MyResGroup))
		return;
	places = MyResGroup.slot->options[RESGROUP_OPT_MAX_CONCURRENCY];
	if ((places == 0 && !resgroup_rates_are_limited(MyResGroup)) ||
		HaveNFreeProcs(SuperuserReservedConnections + ReservedConnections + tenth, &nfree))
		return;

	for (ProcNumber procno = 0; procno < MaxConnections; procno++)
	{
		if (ResGroupProcs[procno].group.groupid != MyResGroup.groupid)
			continue;
		members++;
		waiting += ResGroupProcs[procno].is_waiting || GetPGProcByNumber(procno)->waitLock != NULL;
	}

	if (((places > 0 && members > places) || waiting >= tenth) &&
		resgroup_slot_name(MyResGroup, &name))
		ereport(FATAL,
				errcode(ERRCODE_TOO_MANY_CONNECTIONS),
				errmsg("too many connections for resource group \"%s\"", NameStr(name)),
				errdetail("The group has more sessions than its limits let run, and the remaining connection slots are reserved for others."));
}

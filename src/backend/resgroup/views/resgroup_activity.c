/*-------------------------------------------------------------------------
 *
 * resgroup_activity.c
 *	  The SQL functions that describe single processes.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/views/resgroup_activity.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/procarray.h"
#include "utils/builtins.h"
#include "views_layer.h"

typedef struct Activity
{
	pid_t		pid;
	Oid			roleid;
	Oid			groupid;
	ResGroupTenantId tenant;
	bool		is_moved;
} Activity;

/* Returns false if the process is no member. */
static bool
read_activity(ProcNumber procno, Activity *activity)
{
	PGPROC	   *leader = resgroup_leader_of(GetPGProcByNumber(procno));
	ResGroupProc *moves = resgroup_proc_of(leader);
	ResGroupChain chain;

	/* The lock keeps the process from giving way to another. */
	LWLockAcquire(ResourceGroupLock, LW_SHARED);
	resgroup_proc_chain(&ResGroupProcs[procno], &chain);
	activity->pid = resgroup_handle_is_live(chain.group) ? ResGroupProcs[procno].pid : 0;
	if (activity->pid != 0)
	{
		activity->roleid = GetPGProcByNumber(procno)->roleId;
		activity->groupid = chain.group.groupid;
		activity->tenant = chain.home->tenant;
		activity->is_moved = moves->moved_pid == leader->pid && moves->moved_groupid == chain.group.groupid;
	}
	LWLockRelease(ResourceGroupLock);
	return activity->pid != 0;
}

static void
return_activity(FunctionCallInfo fcinfo, ResGroupProc *proc, const Activity *activity)
{
	bool		is_tenant = OidIsValid(activity->tenant.groupid);
	Datum		values[] = {
		Int32GetDatum(activity->pid),
		ObjectIdGetDatum(activity->groupid),
		Float8GetDatum((double) pg_atomic_read_u64(&proc->throttled_ns) / NS_PER_MS),
		Float8GetDatum((double) resgroup_proc_statement_throttled_ns(proc) / NS_PER_MS),
		[4] = is_tenant ? resgroup_tally_tenant_name(&activity->tenant) : (Datum) 0,
		BoolGetDatum(activity->is_moved),
		Int64GetDatum(pg_atomic_read_u64(&proc->memory) / 1024),
		Int64GetDatum(pg_atomic_read_u64(&proc->temp_space) / 1024),
	};
	bool		nulls[lengthof(values)] = {[4] = !is_tenant};

	if (proc != MyResGroupProc && !resgroup_tally_sees_role(activity->roleid))
		memset(nulls + 1, true, lengthof(nulls) - 1);
	resgroup_return_row(fcinfo, values, nulls);
}

Datum
pg_stat_get_resource_group_activity(PG_FUNCTION_ARGS)
{
	InitMaterializedSRF(fcinfo, 0);
	for (ProcNumber procno = 0; procno < MaxBackends; procno++)
	{
		Activity	activity;

		if (read_activity(procno, &activity))
			return_activity(fcinfo, &ResGroupProcs[procno], &activity);
	}
	return (Datum) 0;
}

/* For pg_blocking_pids(): add those who hold the places that a process queues for. */
int
ResGroupAddBlockers(int blocked_pid, Datum **pids, int npids)
{
	PGPROC	   *blocked = BackendPidGetProc(blocked_pid);

	for (int i = 0; blocked != NULL && i < RESGROUP_MAX_LIMITING; i++)
	{
		ResGroupPlace place = resgroup_place_of(resgroup_proc_of(blocked), i);
		ResGroupHandle awaited = {place.groupid, &ResGroupSlots[place.slotno]};

		if (place.state != RESGROUP_PLACE_QUEUED)
			continue;
		*pids = repalloc_array(*pids, Datum, npids + MaxBackends);
		for (ProcNumber procno = 0; procno < MaxBackends; procno++)
		{
			pid_t		pid = GetPGProcByNumber(procno)->pid;

			if (pid != 0 && pid != blocked_pid && resgroup_places_find_held(&ResGroupProcs[procno], awaited) >= 0)
				(*pids)[npids++] = Int32GetDatum(pid);
		}
	}
	return npids;
}

/*-------------------------------------------------------------------------
 *
 * resgroup_stats.c
 *	  The SQL functions behind the statistics views.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/views/resgroup_stats.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "../catalog/catalog_layer.h"
#include "catalog/edb_resource_group.h"
#include "catalog/pg_authid_d.h"
#include "funcapi.h"
#include "resgroup/resgroup_guc.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

/* How many members of the group in one slot are doing what */
typedef struct Census
{
	Oid			groupid;
	int			members;
	int			busy;
	int			running;
	int			waiting[RESGROUP_NUM_RESOURCES];
} Census;

/* Count the members in each slot.  The caller holds ResourceGroupLock. */
static Census *
take_census(void)
{
	Census	   *censuses = palloc0_array(Census, edb_max_resource_groups);

	for (ProcNumber procno = 0; procno < ResGroupNumProcs; procno++)
	{
		ResGroupProc *proc = &ResGroupProcs[procno];
		ResGroupHandle group = resgroup_proc_group(proc);
		ResGroupPlace place = resgroup_place_of(proc);
		int			waiting_for = *(volatile int *) &proc->waiting_for;
		Census	   *census;

		if (resgroup_place_is_running(place) &&
			ResGroupSlots[place.slotno].groupid == place.groupid)
		{
			censuses[place.slotno].groupid = place.groupid;
			censuses[place.slotno].running++;
		}
		if (!resgroup_handle_is_live(group))
			continue;

		census = &censuses[group.slot - ResGroupSlots];
		census->groupid = group.groupid;
		census->members++;
		if (GetPGProcByNumber(procno)->wait_event_info != WAIT_EVENT_CLIENT_READ)
			census->busy++;
		if (waiting_for != RESGROUP_NOT_WAITING)
			census->waiting[waiting_for]++;
	}
	return censuses;
}

static void
return_row(FunctionCallInfo fcinfo, const Datum *values, const bool *nulls)
{
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;

	tuplestore_putvalues(rsinfo->setResult, rsinfo->setDesc, values, nulls);
}

Datum
pg_stat_get_resource_group_members(PG_FUNCTION_ARGS)
{
	Census	   *censuses;

	InitMaterializedSRF(fcinfo, 0);

	LWLockAcquire(ResourceGroupLock, LW_SHARED);
	censuses = take_census();
	LWLockRelease(ResourceGroupLock);

	for (int slotno = 0; slotno < edb_max_resource_groups; slotno++)
	{
		Census	   *census = &censuses[slotno];
		Datum		values[] = {
			ObjectIdGetDatum(census->groupid),
			Int32GetDatum(census->members),
			Int32GetDatum(census->busy),
		};
		bool		nulls[lengthof(values)] = {0};

		if (census->members > 0)
			return_row(fcinfo, values, nulls);
	}
	return (Datum) 0;
}

/* One row of pg_stat_resource_groups, in the units that it shows */
typedef struct ResourceReport
{
	double		used;
	double		recent_rate;
	int64		waits;
	double		wait_ms;
	int			waiting;
	TimestampTz stats_reset;
	double		allowed;		/* by priority or weight; 0 if there is no
								 * such bound */
	bool		yields;
} ResourceReport;

static ResourceReport
report_resource(ResGroupSlot *slot, const Census *census, ResGroupResource resource)
{
	ResGroupCounters *counters = &slot->counters[resource];
	double		scale = ResGroupResources[resource].scale;
	int64		now_ns = resgroup_now_ns();
	ResourceReport report = {
		.waits = pg_atomic_read_u64(&counters->waits),
		.wait_ms = (double) pg_atomic_read_u64(&counters->wait_ns) / NS_PER_MS,
		.waiting = census->groupid == slot->groupid ? census->waiting[resource] : 0,
	};

	SpinLockAcquire(&slot->usage_mutex);
	report.stats_reset = slot->stats_reset;
	report.used = counters->used / scale;
	report.recent_rate = resgroup_usage_recent_rate(slot, resource, now_ns) / scale;
	SpinLockRelease(&slot->usage_mutex);

	if (resource == RESGROUP_CONCURRENCY)
		report.recent_rate = census->groupid == slot->groupid ? census->running : 0;
	if (resource == RESGROUP_CPU)
	{
		report.allowed = resgroup_lanes_allowed(slot, now_ns);
		report.yields = report.allowed > 0 && resgroup_lanes_contended(slot, now_ns);
	}
	return report;
}

/* The name of the option that holds the group back now, if any */
static const char *
holder_of(const ResGroupRow *row, ResGroupResource resource, const ResourceReport *report)
{
	ResGroupOption option = ResGroupResources[resource].option;
	double		limit = row->options[option];

	if (report->yields && (limit == 0 || report->allowed < limit))
		option = row->options[RESGROUP_OPT_PRIORITY] == RESGROUP_PRIORITY_BACKGROUND ?
			RESGROUP_OPT_PRIORITY : RESGROUP_OPT_CPU_WEIGHT;
	else if (report->waiting == 0 || limit == 0)
		return NULL;
	return ResGroupOptions[option].name;
}

static void
return_resource(FunctionCallInfo fcinfo, const ResGroupRow *row,
				ResGroupResource resource, const ResourceReport *report)
{
	double		limit = row->options[ResGroupResources[resource].option];
	double		allowed = limit > 0 && report->allowed > 0 ?
		Min(limit, report->allowed) : Max(limit, report->allowed);
	const char *holder = holder_of(row, resource, report);
	Datum		values[] = {
		NameGetDatum(&row->name),
		CStringGetTextDatum(ResGroupResources[resource].name),
		Float8GetDatum(limit),
		Float8GetDatum(report->used),
		Float8GetDatum(report->recent_rate),
		Int64GetDatum(report->waits),
		Float8GetDatum(report->wait_ms),
		Int32GetDatum(report->waiting),
		TimestampTzGetDatum(report->stats_reset),
		Float8GetDatum(allowed),
		holder ? CStringGetTextDatum(holder) : (Datum) 0,
	};
	bool		nulls[lengthof(values)] = {
		[lengthof(values) - 3] = (report->stats_reset == 0),
		allowed == 0,
		holder == NULL,
	};

	return_row(fcinfo, values, nulls);
}

Datum
pg_stat_get_resource_groups(PG_FUNCTION_ARGS)
{
	List	   *rows = resgroup_catalog_all();
	Census	   *censuses;

	InitMaterializedSRF(fcinfo, 0);

	LWLockAcquire(ResourceGroupLock, LW_SHARED);
	resgroup_usage_collect();
	censuses = take_census();
	LWLockRelease(ResourceGroupLock);

	foreach_ptr(ResGroupRow, row, rows)
	{
		ResourceReport reports[RESGROUP_NUM_RESOURCES] = {0};
		ResGroupSlot *slot;

		LWLockAcquire(ResourceGroupLock, LW_SHARED);
		slot = resgroup_slot_find(row->groupid);
		for (int resource = 0; slot && resource < RESGROUP_NUM_RESOURCES; resource++)
			reports[resource] = report_resource(slot, &censuses[slot - ResGroupSlots],
												resource);
		LWLockRelease(ResourceGroupLock);

		for (int resource = 0; resource < RESGROUP_NUM_RESOURCES; resource++)
			return_resource(fcinfo, row, resource, &reports[resource]);
	}
	return (Datum) 0;
}

Datum
pg_stat_get_resource_group_activity(PG_FUNCTION_ARGS)
{
	bool		sees_all = has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS);

	InitMaterializedSRF(fcinfo, 0);

	for (ProcNumber procno = 0; procno < ResGroupNumProcs; procno++)
	{
		ResGroupProc *shared = &ResGroupProcs[procno];
		ResGroupHandle group;
		Datum		values[3];
		bool		nulls[3] = {0};
		Oid			roleid;
		bool		is_member;

		/* The lock keeps the process from giving way to another. */
		LWLockAcquire(ResourceGroupLock, LW_SHARED);
		group = resgroup_proc_group(shared);
		is_member = shared->pid != 0 && resgroup_handle_is_live(group);
		roleid = GetPGProcByNumber(procno)->roleId;
		values[0] = Int32GetDatum(shared->pid);
		values[1] = ObjectIdGetDatum(group.groupid);
		values[2] = Float8GetDatum((double) pg_atomic_read_u64(&shared->throttled_ns) / NS_PER_MS);
		LWLockRelease(ResourceGroupLock);

		if (!is_member)
			continue;
		nulls[1] = nulls[2] = !sees_all && !has_privs_of_role(GetUserId(), roleid);
		return_row(fcinfo, values, nulls);
	}
	return (Datum) 0;
}

/* Reset the statistics of one group, or with NULL of all. */
Datum
pg_stat_reset_resource_group(PG_FUNCTION_ARGS)
{
	Oid			groupid = PG_ARGISNULL(0) ? InvalidOid :
		get_resource_group_oid(NameStr(*PG_GETARG_NAME(0)), false);

	LWLockAcquire(ResourceGroupLock, LW_SHARED);
	resgroup_usage_collect();
	for (int slotno = 0; slotno < edb_max_resource_groups; slotno++)
	{
		if (!OidIsValid(groupid) || ResGroupSlots[slotno].groupid == groupid)
			resgroup_usage_reset(&ResGroupSlots[slotno]);
	}
	LWLockRelease(ResourceGroupLock);

	PG_RETURN_VOID();
}

/*-------------------------------------------------------------------------
 *
 * resgroup_stats.c
 *	  Counters of use and waits, and the SQL functions that show them.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/views/resgroup_stats.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/edb_resource_group.h"
#include "catalog/pg_authid_d.h"
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#include "funcapi.h"
#include "resgroup/resgroup_guc.h"
#include "resgroup/resgroup_internal.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

/* The recent rate covers the current period and the one before. */
#define PERIOD_NS (2 * NS_PER_S)

/* How many members of the group in one slot are doing what */
typedef struct Census
{
	Oid			groupid;
	int			members;
	int			busy;
	int			waiting[RESGROUP_NUM_RESOURCES];
} Census;

bool		debug_hide_throttle_time = false;

void
resgroup_stats_init(ResGroupSlot *slot)
{
	for (int resource = 0; resource < RESGROUP_NUM_RESOURCES; resource++)
	{
		ResGroupCounters *counters = &slot->counters[resource];

		pg_atomic_init_u64(&counters->used, 0);
		pg_atomic_init_u64(&counters->waits, 0);
		pg_atomic_init_u64(&counters->wait_ns, 0);
		pg_atomic_init_u64(&counters->period, 0);
	}
}

void
resgroup_stats_reset(ResGroupSlot *slot)
{
	TimestampTz now = GetCurrentTimestamp();
	int64		now_ns = resgroup_now_ns();

	SpinLockAcquire(&slot->mutex);
	for (int resource = 0; resource < RESGROUP_NUM_RESOURCES; resource++)
	{
		ResGroupCounters *counters = &slot->counters[resource];

		pg_atomic_write_u64(&counters->used, 0);
		pg_atomic_write_u64(&counters->waits, 0);
		pg_atomic_write_u64(&counters->wait_ns, 0);
		counters->used_at_period = counters->used_at_previous_period = 0;
	}
	slot->admissions = 0;
	slot->stats_reset = now;
	slot->stats_reset_ns = now_ns;
	SpinLockRelease(&slot->mutex);
}

/* The caller holds the mutex. */
static void
advance_period(ResGroupCounters *counters, uint64 period)
{
	uint64		last_period = pg_atomic_read_u64(&counters->period);
	uint64		used = pg_atomic_read_u64(&counters->used);

	if (period <= last_period)
		return;
	counters->used_at_previous_period =
		period == last_period + 1 ? counters->used_at_period : used;
	counters->used_at_period = used;
	pg_atomic_write_u64(&counters->period, period);
}

void
resgroup_stats_count_use(ResGroupSlot *slot, ResGroupResource resource,
						 int64 amount, int64 now_ns)
{
	ResGroupCounters *counters = &slot->counters[resource];
	uint64		period = now_ns / PERIOD_NS;

	if (period > pg_atomic_read_u64(&counters->period))
	{
		SpinLockAcquire(&slot->mutex);
		advance_period(counters, period);
		SpinLockRelease(&slot->mutex);
	}
	pg_atomic_fetch_add_u64(&counters->used, amount);
}

void
resgroup_stats_count_wait(ResGroupSlot *slot, ResGroupResource resource,
						  bool is_new, int64 duration_ns)
{
	if (is_new)
		pg_atomic_fetch_add_u64(&slot->counters[resource].waits, 1);
	pg_atomic_fetch_add_u64(&slot->counters[resource].wait_ns, duration_ns);
}

/* Count the members in each slot.  The caller holds ResourceGroupLock. */
static Census *
take_census(void)
{
	Census	   *censuses = palloc0_array(Census, edb_max_resource_groups);

	for (ProcNumber procno = 0; procno < ResGroupNumProcs; procno++)
	{
		volatile ResGroupProc *proc = &ResGroupProcs[procno];
		Oid			groupid = proc->groupid;
		int			slotno = proc->slotno;
		int			waiting_for = proc->waiting_for;
		Census	   *census = &censuses[slotno];

		if (!OidIsValid(groupid) || ResGroupSlots[slotno].groupid != groupid)
			continue;

		census->groupid = groupid;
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
} ResourceReport;

static ResourceReport
report_resource(ResGroupSlot *slot, const Census *census, ResGroupResource resource)
{
	ResGroupCounters *counters = &slot->counters[resource];
	double		scale = ResGroupResources[resource].scale;
	int64		now_ns = resgroup_now_ns();
	int64		period = now_ns / PERIOD_NS;
	ResourceReport report = {
		.waits = pg_atomic_read_u64(&counters->waits),
		.wait_ms = (double) pg_atomic_read_u64(&counters->wait_ns) / NS_PER_MS,
		.waiting = census->groupid == slot->groupid ? census->waiting[resource] : 0,
	};

	SpinLockAcquire(&slot->mutex);
	report.stats_reset = slot->stats_reset;
	if (resource == RESGROUP_CONCURRENCY)
	{
		report.used = slot->admissions;
		report.recent_rate = slot->running;
	}
	else
	{
		int64		since_ns = Max((period - 1) * PERIOD_NS, slot->stats_reset_ns);
		uint64		used;

		advance_period(counters, period);
		used = pg_atomic_read_u64(&counters->used);
		report.used = used / scale;
		report.recent_rate = (used - counters->used_at_previous_period) / scale *
			NS_PER_S / Max(now_ns - since_ns, 1);
	}
	SpinLockRelease(&slot->mutex);

	return report;
}

static void
return_resource(FunctionCallInfo fcinfo, const ResGroupRow *row,
				ResGroupResource resource, const ResourceReport *report)
{
	Datum		values[] = {
		NameGetDatum(&row->name),
		CStringGetTextDatum(ResGroupResources[resource].name),
		Float8GetDatum(row->options[ResGroupResources[resource].option]),
		Float8GetDatum(report->used),
		Float8GetDatum(report->recent_rate),
		Int64GetDatum(report->waits),
		Float8GetDatum(report->wait_ms),
		Int32GetDatum(report->waiting),
		TimestampTzGetDatum(report->stats_reset),
	};
	bool		nulls[lengthof(values)] = {0};

	nulls[lengthof(values) - 1] = (report->stats_reset == 0);
	return_row(fcinfo, values, nulls);
}

Datum
pg_stat_get_resource_groups(PG_FUNCTION_ARGS)
{
	List	   *rows = resgroup_catalog_all();
	Census	   *censuses;

	InitMaterializedSRF(fcinfo, 0);

	LWLockAcquire(ResourceGroupLock, LW_SHARED);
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
		group.groupid = shared->groupid;
		group.slot = &ResGroupSlots[shared->slotno];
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
	for (int slotno = 0; slotno < edb_max_resource_groups; slotno++)
	{
		if (!OidIsValid(groupid) || ResGroupSlots[slotno].groupid == groupid)
			resgroup_stats_reset(&ResGroupSlots[slotno]);
	}
	LWLockRelease(ResourceGroupLock);

	PG_RETURN_VOID();
}

/* Nanoseconds that this process and its parallel workers have been held up */
int64
ResGroupThrottledTime(void)
{
	ResGroupProc *self = MyResGroupProc;

	/* Until we first join a group, the counters are a predecessor's. */
	if (self->pid != MyProcPid)
		return 0;
	return pg_atomic_read_u64(&self->throttled_ns) +
		pg_atomic_read_u64(&self->workers_throttled_ns);
}

void
ResGroupExplainThrottleTime(ExplainState *es, int64 throttled_before)
{
	int64		throttled_ns = ResGroupThrottledTime() - throttled_before;

	if (es->analyze && es->summary && throttled_ns > 0 && !debug_hide_throttle_time)
		ExplainPropertyFloat("Throttle Time", "ms", (double) throttled_ns / NS_PER_MS, 3, es);
}

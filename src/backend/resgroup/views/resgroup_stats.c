/*-------------------------------------------------------------------------
 *
 * resgroup_stats.c
 *	  The SQL functions behind the statistics of groups and tenants.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/views/resgroup_stats.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/edb_resource_group.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"
#include "views_layer.h"

/* A tenant with no member is shown for this long after its last work. */
#define TENANT_SHOWN_NS (60 * NS_PER_S)

/* What there is to say of one resource beyond its totals, in charged units */
typedef struct Present
{
	double		recent_rate;
	double		bound;			/* that something other than a limit sets, or
								 * 0 */
	bool		yields;
	int64		debt;
} Present;

typedef struct Report
{
	NameData	name;
	ResGroupTenantId tenant;
	double		options[RESGROUP_NUM_OPTIONS];
	ResGroupTally tally;
	ResGroupTotals totals;
	Present		present[RESGROUP_NUM_RESOURCES];
} Report;

/* Of two bounds, either of which may be 0 for none */
static double
tighter(double a, double b)
{
	return a > 0 && b > 0 ? Min(a, b) : Max(a, b);
}

static int64
debt_of(ResGroupRate *rate, int64 now_ns)
{
	ResGroupAccount account = resgroup_rates_account(rate);

	return Max(resgroup_account_debt(&account, now_ns), 0);
}

static void
report_rate(Present *present, ResGroupSlot *slot, ResGroupResource rate, int64 now_ns)
{
	SpinLockAcquire(&slot->usage_mutex);
	present->recent_rate = resgroup_usage_recent_rate(slot, rate, now_ns);
	SpinLockRelease(&slot->usage_mutex);

	present->debt = debt_of(&slot->rates[rate], now_ns);
	present->bound = slot->rates[rate].steered;
	if (slot->options[RESGROUP_OPT_PRIORITY] == RESGROUP_PRIORITY_BACKGROUND)
		present->bound = tighter(present->bound, ResGroupDiskSlot->rates[rate].steered);

	if (rate == RESGROUP_WAL)
	{
		int64		paced_debt = debt_of(&slot->paced_wal, now_ns);

		present->debt = Max(present->debt, paced_debt);
		present->bound = tighter(present->bound, slot->group_slot->paced_wal.steered);
	}
	if (rate == RESGROUP_CPU)
	{
		present->bound = resgroup_lanes_allowed(slot, now_ns) * USECS_PER_SEC;
		present->yields = present->bound > 0 && resgroup_lanes_contended(slot, now_ns);
	}
}

/* The caller holds ResourceGroupLock, and has set the options. */
static void
report_slot(Report *report, ResGroupSlot *slot, const ResGroupTally *tally)
{
	int64		now_ns = resgroup_now_ns();

	report->tally = *tally;
	if (tally->members > 0 || slot->options[RESGROUP_OPT_MAX_SESSIONS] > 0)
		report->tally.held[RESGROUP_SESSIONS] = resgroup_reserves_logins_to(slot);

	for (int resource = 0; resource < RESGROUP_NUM_RESOURCES; resource++)
	{
		if (resource < RESGROUP_NUM_RATES)
			report_rate(&report->present[resource], slot, resource, now_ns);
		else
			report->present[resource].recent_rate = report->tally.held[resource];
	}
}

/* The name of the option that holds the group back now, if any */
static const char *
holder_of(const Report *report, ResGroupResource resource, double limit)
{
	const Present *present = &report->present[resource];

	if (!present->yields || (limit > 0 && present->bound >= limit))
		return report->tally.held_back_by[resource];
	return ResGroupOptions[report->options[RESGROUP_OPT_PRIORITY] == RESGROUP_PRIORITY_BACKGROUND ?
						   RESGROUP_OPT_PRIORITY :
						   report->options[RESGROUP_OPT_CPU_WEIGHT] > 0 ?
						   RESGROUP_OPT_CPU_WEIGHT : RESGROUP_OPT_PARENT].name;
}

/* A group's rows lack the last column, the tenant. */
static void
return_resource(FunctionCallInfo fcinfo, const Report *report, ResGroupResource resource, Datum tenant)
{
	const ResGroupResourceDef *def = &ResGroupResources[resource];
	const ResGroupTotal *total = &report->totals.of[resource];
	const Present *present = &report->present[resource];
	double		scale = def->scale;
	double		limit = report->options[def->option];
	double		allowed = tighter(limit, present->bound / scale);
	const char *holder = holder_of(report, resource, limit * scale);
	Datum		values[] = {
		NameGetDatum(&report->name),
		CStringGetTextDatum(def->name),
		Float8GetDatum(limit),
		Float8GetDatum((resource < RESGROUP_NUM_TOTALS ? total->used : present->recent_rate) / scale),
		Float8GetDatum(present->recent_rate / scale),
		Int64GetDatum(total->waits),
		Float8GetDatum((double) total->wait_ns / NS_PER_MS),
		Int32GetDatum(report->tally.waiting[resource]),
		[8] = TimestampTzGetDatum(report->totals.stats_reset),
		Float8GetDatum(allowed),
		holder ? CStringGetTextDatum(holder) : (Datum) 0,
		Float8GetDatum(present->debt / scale),
		Int64GetDatum(total->events[RESGROUP_EVENT_LOAN]),
		Float8GetDatum(Max(total->peak, resource < RESGROUP_NUM_RATES ? 0 : present->recent_rate) / scale),
		Int64GetDatum(total->events[RESGROUP_EVENT_REFUSAL]),
		Int64GetDatum(total->events[RESGROUP_EVENT_TIMEOUT]),
		tenant,
	};
	bool		nulls[lengthof(values)] = {
		[8] = (report->totals.stats_reset == 0),
		allowed == 0,
		holder == NULL,
	};

	resgroup_return_row(fcinfo, values, nulls);
}

static void
return_reports(FunctionCallInfo fcinfo, List *reports)
{
	InitMaterializedSRF(fcinfo, 0);
	foreach_ptr(Report, report, reports)
	{
		Datum		tenant = OidIsValid(report->tenant.groupid) ?
			resgroup_tally_tenant_name(&report->tenant) : (Datum) 0;

		CHECK_FOR_INTERRUPTS();
		for (int resource = 0; resource < RESGROUP_NUM_RESOURCES; resource++)
			return_resource(fcinfo, report, resource, tenant);
	}
}

static Report *
new_report(const NameData *name, const double *options)
{
	Report	   *report = palloc0_object(Report);

	report->name = *name;
	memcpy(report->options, options, sizeof(report->options));
	return report;
}

/* Let whoever waits for the lock have it.  Slots may have new owners after that. */
static void
relock(void)
{
	LWLockRelease(ResourceGroupLock);
	LWLockAcquire(ResourceGroupLock, LW_SHARED);
}

/* Tally the slots, and note their owners.  Returns with the lock held. */
static ResGroupTally *
take_tallies(int *nslots, uint32 **incarnations)
{
	ResGroupTally *tallies = resgroup_tally_take(nslots);

	resgroup_usage_collect();
	*incarnations = palloc_array(uint32, *nslots);
	for (int slotno = 0; slotno < *nslots; slotno++)
		(*incarnations)[slotno] = ResGroupSlots[slotno].incarnation;
	return tallies;
}

Datum
pg_stat_get_resource_groups(PG_FUNCTION_ARGS)
{
	List	   *rows = resgroup_catalog_all();
	ResGroupTally no_members = {.is_visible = resgroup_tally_sees_all()};
	List	   *reports = NIL;
	uint32	   *incarnations;
	int			nslots;
	ResGroupTally *tallies = take_tallies(&nslots, &incarnations);

	foreach_ptr(ResGroupRow, row, rows)
	{
		ResGroupSlot *slot = resgroup_slot_find(row->groupid);
		ResGroupTally *tally = slot && slot->incarnation == incarnations[slot - ResGroupSlots] ?
			&tallies[slot - ResGroupSlots] : &no_members;
		Report	   *report;

		if (!tally->is_visible)
			continue;
		report = new_report(&row->name, row->options);
		resgroup_archive_totals(row->groupid, slot, &report->totals);
		if (slot != NULL)
			report_slot(report, slot, tally);
		reports = lappend(reports, report);
		relock();
	}
	LWLockRelease(ResourceGroupLock);

	return_reports(fcinfo, reports);
	return (Datum) 0;
}

Datum
pg_stat_get_resource_group_tenants(PG_FUNCTION_ARGS)
{
	List	   *reports = NIL;
	uint32	   *incarnations;
	int			nslots;
	ResGroupTally *tallies = take_tallies(&nslots, &incarnations);
	int64		now_ns = resgroup_now_ns();

	for (int slotno = edb_max_resource_groups; slotno < nslots; slotno++)
	{
		ResGroupSlot *slot = &ResGroupSlots[slotno];
		ResGroupTally *tally = &tallies[slotno];
		int64		rested_at_ns[RESGROUP_NUM_RATES];
		Report	   *report;

		if (!tally->is_visible || !OidIsValid(slot->groupid) || slot->incarnation != incarnations[slotno] ||
			slot->tenant.per != slot->options[RESGROUP_OPT_PER] ||
			(tally->members == 0 && now_ns - slot->used_at_ns > TENANT_SHOWN_NS &&
			 resgroup_rates_rest_ns(slot, rested_at_ns, now_ns) == 0))
			continue;
		report = new_report(&slot->name, slot->options);
		report->tenant = slot->tenant;
		resgroup_archive_totals(InvalidOid, slot, &report->totals);
		report_slot(report, slot, tally);
		reports = lappend(reports, report);
		relock();
	}
	LWLockRelease(ResourceGroupLock);

	return_reports(fcinfo, reports);
	return (Datum) 0;
}

/* The counts are null for a group that the current user may not see. */
Datum
pg_stat_get_resource_group_members(PG_FUNCTION_ARGS)
{
	List	   *rows = resgroup_catalog_all();
	ResGroupTally no_members = {.is_visible = resgroup_tally_sees_all()};
	ResGroupTally *tallies;
	int			nslots;

	InitMaterializedSRF(fcinfo, 0);
	tallies = resgroup_tally_take(&nslots);
	foreach_ptr(ResGroupRow, row, rows)
	{
		ResGroupSlot *slot = resgroup_slot_find(row->groupid);
		ResGroupTally *tally = slot ? &tallies[slot - ResGroupSlots] : &no_members;
		Datum		values[] = {
			ObjectIdGetDatum(row->groupid),
			Int32GetDatum(tally->members),
			Int32GetDatum(tally->busy),
		};
		bool		nulls[] = {false, !tally->is_visible, !tally->is_visible};

		resgroup_return_row(fcinfo, values, nulls);
	}
	LWLockRelease(ResourceGroupLock);
	return (Datum) 0;
}

/* Reset the statistics of one group and its tenants, or with NULL of all. */
Datum
pg_stat_reset_resource_group(PG_FUNCTION_ARGS)
{
	Oid			groupid = PG_ARGISNULL(0) ? InvalidOid :
		get_resource_group_oid(NameStr(*PG_GETARG_NAME(0)), false);

	LWLockAcquire(ResourceGroupLock, LW_EXCLUSIVE);
	resgroup_usage_collect();
	for (int slotno = 0; slotno < edb_max_resource_groups + ResGroupCtl->tenants_made; slotno++)
	{
		if (!OidIsValid(groupid) || ResGroupSlots[slotno].groupid == groupid)
			resgroup_usage_reset(&ResGroupSlots[slotno]);
	}
	if (OidIsValid(groupid))
		resgroup_archive_forget(groupid);
	else
		ResGroupDiscardStats();
	LWLockRelease(ResourceGroupLock);

	PG_RETURN_VOID();
}

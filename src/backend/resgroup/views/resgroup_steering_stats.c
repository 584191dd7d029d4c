/*-------------------------------------------------------------------------
 *
 * resgroup_steering_stats.c
 *	  The functions behind the views of steering.
 *
 * They take no lock, so one row may have figures of two successive steps.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/views/resgroup_steering_stats.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "../enforce/steering.h"
#include "funcapi.h"
#include "resgroup/resgroup_guc.h"
#include "utils/builtins.h"

static const char *const wait_names[] = {
	[RESGROUP_WAIT_FLUSH] = "wal flush",
	[RESGROUP_WAIT_READ] = "read",
};

static Datum
in_ms(int64 duration_ns)
{
	return Float8GetDatum((double) duration_ns / NS_PER_MS);
}

static Datum
in_kb(double bytes)
{
	return Float8GetDatum(bytes / RESGROUP_BYTES_PER_KB);
}

/* The kind of wait that is nearest to its target, or -1 if none has been seen */
static int
loudest_signal(const ResGroupDisk *disk)
{
	int			loudest = -1;
	double		greatest = 0;

	for (int kind = 0; kind < RESGROUP_NUM_DISK_WAITS; kind++)
	{
		const ResGroupSignal *signal = &disk->signals[kind];
		double		ratio = (double) signal->recent_ns / resgroup_signal_target_ns(signal);

		if (signal->waits_per_s >= 0.1 && ratio > greatest)
		{
			loudest = kind;
			greatest = ratio;
		}
	}
	return loudest;
}

Datum
pg_stat_get_resource_group_disk(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;
	ResGroupDisk disk = ResGroupNeighbourCtl->disk;
	int			kind = loudest_signal(&disk);
	const ResGroupSignal *signal = &disk.signals[Max(kind, 0)];

	InitMaterializedSRF(fcinfo, 0);
	if (resgroup_now_ns() - disk.stepped_ns > RESGROUP_AT_WORK_NS)
		return (Datum) 0;

	for (int rate = RESGROUP_FIRST_DISK_RATE; rate < RESGROUP_NUM_RATES; rate++)
	{
		double		allowance = resgroup_disk_allowance(&disk, rate);
		Datum		values[] = {
			CStringGetTextDatum(ResGroupResources[rate].name),
			in_kb(rint(disk.flows[rate].use)),
			in_kb(rint(allowance)),
			CStringGetTextDatum(wait_names[Max(kind, 0)]),
			in_ms(signal->recent_ns),
			in_ms(signal->usual_ns),
			in_ms(resgroup_signal_target_ns(signal)),
		};
		bool		nulls[lengthof(values)] = {
			false, false, allowance == 0, kind < 0, kind < 0, kind < 0 || signal->usual_ns == 0, kind < 0,
		};

		tuplestore_putvalues(rsinfo->setResult, rsinfo->setDesc, values, nulls);
	}
	return (Datum) 0;
}

static void
return_standby(ReturnSetInfo *rsinfo, ResGroupSlot *slot, Name group_name, int senderno)
{
	ResGroupOpinion opinion = resgroup_standbys_opinions(slot)[senderno];
	const ResGroupFollowed *followed = &ResGroupFollowedStandbys[senderno];
	ResGroupSenderIdentity identity = followed->last.identity;
	int64		target_ns = resgroup_standbys_target_ns(slot);
	bool		is_gone = (opinion.verdict == RESGROUP_STANDBY_GONE);
	Datum		values[] = {
		NameGetDatum(group_name),
		Int32GetDatum(opinion.pid),
		CStringGetTextDatum(NameStr(identity.name)),
		CStringGetTextDatum(ResGroupVerdicts[opinion.verdict].name),
		in_ms(followed->standby.lag_ns),
		in_ms(target_ns),
		in_kb(rint(followed->standby.speed)),
		in_kb(rint(resgroup_lag_allowance(&followed->standby, Max(target_ns, 1)))),
	};
	bool		nulls[lengthof(values)] = {
		false, is_gone, false, false, is_gone, false, is_gone, opinion.verdict != RESGROUP_STANDBY_COUNTS,
	};

	if (opinion.pid != 0 && opinion.pid == identity.pid && target_ns > 0)
		tuplestore_putvalues(rsinfo->setResult, rsinfo->setDesc, values, nulls);
}

Datum
pg_stat_get_resource_group_standbys(PG_FUNCTION_ARGS)
{
	int64		now_ns = resgroup_now_ns();

	InitMaterializedSRF(fcinfo, 0);
	for (int slotno = 0; slotno < edb_max_resource_groups; slotno++)
	{
		ResGroupSlot *slot = &ResGroupSlots[slotno];
		const ResGroupPace *pace = resgroup_standbys_pace(slot);
		ResGroupHandle group = {pace->groupid, slot};
		NameData	name;

		if (now_ns - pace->paced_ns > RESGROUP_AT_WORK_NS || !resgroup_slot_name(group, &name))
			continue;
		for (int senderno = 0; senderno < max_wal_senders; senderno++)
			return_standby((ReturnSetInfo *) fcinfo->resultinfo, slot, &name, senderno);
	}
	return (Datum) 0;
}

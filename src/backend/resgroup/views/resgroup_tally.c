/*-------------------------------------------------------------------------
 *
 * resgroup_tally.c
 *	  Counting each slot's members for the views, and who may see them.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/views/resgroup_tally.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_authid_d.h"
#include "commands/dbcommands.h"
#include "common/string.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/wait_event.h"
#include "views_layer.h"

bool
resgroup_tally_sees_all(void)
{
	return has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS) || resgroup_acl_may_manage();
}

bool
resgroup_tally_sees_role(Oid roleid)
{
	return resgroup_tally_sees_all() || has_privs_of_role(GetUserId(), roleid);
}

static bool
descends_from(ResGroupSlot *slot, ResGroupSlot *ancestor)
{
	for (int depth = 0; depth < RESGROUP_MAX_DEPTH && slot != NULL; depth++)
	{
		Oid			parent = slot->options[RESGROUP_OPT_PARENT];

		if (parent == ancestor->groupid)
			return true;
		slot = OidIsValid(parent) ? resgroup_slot_find(parent) : NULL;
	}
	return false;
}

static void
count_member(ResGroupTally *tally, ProcNumber procno, ResGroupSlot *slot)
{
	volatile ResGroupProc *proc = &ResGroupProcs[procno];
	int			waiting_for = proc->waiting_for;
	ResGroupSlot *holder = proc->held_back_by;

	tally->members++;
	tally->busy += (GetPGProcByNumber(procno)->wait_event_info != WAIT_EVENT_CLIENT_READ);
	tally->held[RESGROUP_MEMORY] += pg_atomic_read_u64(&proc->memory);
	tally->held[RESGROUP_TEMP_SPACE] += pg_atomic_read_u64(&proc->temp_space);
	if (waiting_for == RESGROUP_NOT_WAITING)
		return;

	tally->waiting[waiting_for]++;
	if (holder == NULL || proc->is_yielding)
		return;
	if (holder->group_slot == slot->group_slot)
		tally->held_back_by[waiting_for] = ResGroupOptions[proc->held_back_by_option].name;
	else if (tally->held_back_by[waiting_for] == NULL && descends_from(slot, holder))
		tally->held_back_by[waiting_for] = ResGroupOptions[RESGROUP_OPT_PARENT].name;
}

static void
count_places(ResGroupTally *tallies, ResGroupProc *proc)
{
	for (int i = 0; i < RESGROUP_MAX_LIMITING; i++)
	{
		ResGroupPlace place = resgroup_place_of(proc, i);
		ResGroupSlot *slot = &ResGroupSlots[place.slotno];

		if (!resgroup_place_is_running(place) || slot->groupid != place.groupid)
			continue;
		tallies[place.slotno].held[RESGROUP_CONCURRENCY]++;
		if (resgroup_slot_is_tenant(slot))
			tallies[slot->group_slot - ResGroupSlots].held[RESGROUP_CONCURRENCY]++;
	}
}

/*
 * Returns a tally for each slot, with ResourceGroupLock held.  A role sees the
 * slots that one of its sessions is in.
 */
ResGroupTally *
resgroup_tally_take(int *nslots)
{
	bool		sees_all = resgroup_tally_sees_all();
	Oid		   *visible_roles = palloc0_array(Oid, MaxBackends);
	ResGroupTally *tallies;

	/* This reads catalogs, and so cannot be done under the lock. */
	for (ProcNumber procno = 0; procno < MaxBackends && !sees_all; procno++)
	{
		Oid			roleid = GetPGProcByNumber(procno)->roleId;

		if (ResGroupProcs[procno].chain.nlinks > 0 && has_privs_of_role(GetUserId(), roleid))
			visible_roles[procno] = roleid;
	}

	LWLockAcquire(ResourceGroupLock, LW_SHARED);
	*nslots = edb_max_resource_groups + ResGroupCtl->tenants_made;
	tallies = MemoryContextAllocExtended(CurrentMemoryContext, *nslots * sizeof(ResGroupTally),
										 MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	for (int slotno = 0; slotno < *nslots; slotno++)
		tallies[slotno].is_visible = sees_all;

	for (ProcNumber procno = 0; procno < MaxBackends; procno++)
	{
		ResGroupChain chain;

		count_places(tallies, &ResGroupProcs[procno]);
		resgroup_proc_chain(&ResGroupProcs[procno], &chain);
		for (int i = 0; i < chain.nlinks; i++)
		{
			ResGroupTally *tally = &tallies[chain.links[i].slot - ResGroupSlots];

			if (!resgroup_handle_is_live(chain.links[i]))
				continue;
			count_member(tally, procno, chain.links[i].slot);
			tally->is_visible |= procno == MyProcNumber ||
				(OidIsValid(visible_roles[procno]) && visible_roles[procno] == GetPGProcByNumber(procno)->roleId);
		}
	}
	return tallies;
}

/* As text.  The caller holds no LWLock. */
Datum
resgroup_tally_tenant_name(const ResGroupTenantId *tenant)
{
	const char *name = NULL;

	switch (tenant->per)
	{
		case RESGROUP_PER_GROUP:
			break;
		case RESGROUP_PER_ROLE:
			name = GetUserNameFromId(tenant->objectid, true);
			break;
		case RESGROUP_PER_DATABASE:
			name = get_database_name(tenant->objectid);
			break;
		case RESGROUP_PER_SESSION:
			name = psprintf("%" PRId64, tenant->session.pid);
			break;
		case RESGROUP_PER_KEY:
			/* It may come from a database with another encoding. */
			name = NameStr(tenant->key);
			if (!pg_verifymbstr(name, strlen(name), true))
				name = pg_clean_ascii(name, 0);
			break;
	}
	return CStringGetTextDatum(name ? name : psprintf("%u", tenant->objectid));
}

/*-------------------------------------------------------------------------
 *
 * resgroup_tenant.c
 *	  Slots of tenants, which are made on first use.
 *
 * When the room is full, a new tenant takes the slot of one that no process is in.
 * As a rule that one has rested, and has nothing to remember.  Otherwise the time
 * at which it will have rested goes to a table of *ghosts*, where it is found if the
 * tenant returns.  Ghosts that collide are merged, to the longer debt.
 *
 * Callers hold ResourceGroupLock; to make or change a tenant, exclusively.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/shared/resgroup_tenant.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "shared_layer.h"

/* Indebted slots that we look at, before we take the least indebted */
#define MAX_CANDIDATES 8

ResGroupSlot *
resgroup_tenant_find(const ResGroupTenantId *tenant)
{
	ResGroupTenantIndexEntry *entry = hash_search(ResGroupTenantIndex, tenant, HASH_FIND, NULL);

	return entry ? entry->slot : NULL;
}

static void
unindex(ResGroupSlot *slot)
{
	hash_search(ResGroupTenantIndex, &slot->tenant, HASH_REMOVE, NULL);
	slot->tenant.groupid = InvalidOid;
}

static ResGroupGhost *
ghost_of(uint32 hash)
{
	return &ResGroupGhosts[hash % ResGroupNumGhosts];
}

static void
leave_ghost(ResGroupSlot *slot, int64 now_ns)
{
	int64		rested_at_ns[RESGROUP_NUM_RATES];
	ResGroupGhost *ghost;
	uint32		hash;
	bool		is_taken = false;

	if (resgroup_rates_rest_ns(slot, rested_at_ns, now_ns) == 0)
		return;

	hash = get_hash_value(ResGroupTenantIndex, &slot->tenant);
	ghost = ghost_of(hash);
	for (int rate = 0; rate < RESGROUP_NUM_RATES; rate++)
	{
		is_taken |= ghost->rested_at_ns[rate] > now_ns;
		ghost->rested_at_ns[rate] = Max(ghost->rested_at_ns[rate], rested_at_ns[rate]);
	}
	ghost->hash = is_taken && ghost->hash != hash ? 0 : hash;
}

/* Returns NULL if a process needs every one. */
static ResGroupSlot *
choose_slot(int64 now_ns)
{
	ResGroupSlot *best = NULL;
	int64		best_rest_ns = PG_INT64_MAX;
	int			candidates = 0;

	/* Memory that no tenant has needed is never touched. */
	if (ResGroupCtl->tenants_made < ResGroupNumTenants)
	{
		best = &ResGroupTenants[ResGroupCtl->tenants_made++];
		resgroup_shmem_init_slot(best);
		if (ResGroupCtl->tenants_made == ResGroupNumTenants)
			memset(ResGroupGhosts, 0, ResGroupNumGhosts * sizeof(ResGroupGhost));
		return best;
	}

	for (int i = 0; i < ResGroupNumTenants && best_rest_ns > 0 && candidates < MAX_CANDIDATES; i++)
	{
		ResGroupSlot *slot = &ResGroupTenants[ResGroupCtl->next_tenant_victim];
		int64		rested_at_ns[RESGROUP_NUM_RATES];
		int64		rest_ns;

		ResGroupCtl->next_tenant_victim = (ResGroupCtl->next_tenant_victim + 1) % ResGroupNumTenants;
		if (pg_atomic_read_u32(&slot->references) > 0 || resgroup_places_in_use(slot))
			continue;

		candidates++;
		rest_ns = resgroup_rates_rest_ns(slot, rested_at_ns, now_ns);
		if (best == NULL || rest_ns < best_rest_ns)
		{
			best = slot;
			best_rest_ns = rest_ns;
		}
	}

	if (best != NULL && OidIsValid(best->tenant.groupid))
	{
		if (best_rest_ns > 0)
			leave_ghost(best, now_ns);
		unindex(best);
	}
	return best;
}

static void
copy_group(ResGroupSlot *slot, bool is_new)
{
	SpinLockAcquire(&slot->mutex);
	memcpy(slot->options, slot->group_slot->options, sizeof(slot->options));
	slot->name = slot->group_slot->name;
	slot->groupid = slot->group_slot->groupid;
	if (is_new || !OidIsValid(slot->groupid))
		resgroup_places_reset(slot);
	SpinLockRelease(&slot->mutex);
}

/* Returns NULL if there is no room. */
ResGroupSlot *
resgroup_tenant_make(const ResGroupTenantId *tenant, ResGroupSlot *group_slot)
{
	int64		now_ns = resgroup_now_ns();
	ResGroupSlot *slot = choose_slot(now_ns);
	uint32		hash = get_hash_value(ResGroupTenantIndex, tenant);
	ResGroupGhost *ghost = ghost_of(hash);
	ResGroupTenantIndexEntry *entry;

	if (slot == NULL)
		return NULL;
	entry = hash_search_with_hash_value(ResGroupTenantIndex, tenant, hash, HASH_ENTER, NULL);
	entry->slot = slot;

	memcpy(&slot->tenant, tenant, sizeof(*tenant));
	slot->group_slot = group_slot;
	slot->incarnation++;
	resgroup_rates_reopen(slot, group_slot->options,
						  ResGroupCtl->tenants_made == ResGroupNumTenants &&
						  (ghost->hash == hash || ghost->hash == 0) ? ghost->rested_at_ns : NULL,
						  now_ns);
	copy_group(slot, true);
	resgroup_usage_reset(slot);
	return slot;
}

/* A group's slot has changed or been freed, and its tenants do likewise. */
void
resgroup_tenant_follow(ResGroupSlot *group_slot)
{
	for (int i = 0; i < ResGroupCtl->tenants_made; i++)
	{
		ResGroupSlot *slot = &ResGroupTenants[i];
		ResGroupHandle tenant = {slot->groupid, slot};

		if (slot->group_slot != group_slot || !OidIsValid(slot->groupid))
			continue;

		resgroup_rates_configure(slot, group_slot->options);
		copy_group(slot, false);
		resgroup_rates_note_change(slot);
		if (!OidIsValid(slot->groupid))
			unindex(slot);
		else if (pg_atomic_read_u32(&slot->references) > 0)
			resgroup_places_apply_limit(tenant);
	}
}

/* Until all a group's tenants have rested; for ever if one holds a place */
int64
resgroup_tenant_rest_ns(ResGroupSlot *group_slot, int64 now_ns)
{
	int64		rested_at_ns[RESGROUP_NUM_RATES];
	int64		longest_ns = 0;

	for (int i = 0; i < ResGroupCtl->tenants_made; i++)
	{
		ResGroupSlot *slot = &ResGroupTenants[i];

		if (slot->group_slot != group_slot || !OidIsValid(slot->groupid))
			continue;
		if (resgroup_places_in_use(slot))
			return PG_INT64_MAX;
		longest_ns = Max(longest_ns, resgroup_rates_rest_ns(slot, rested_at_ns, now_ns));
	}
	return longest_ns;
}

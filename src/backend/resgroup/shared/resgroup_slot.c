/*-------------------------------------------------------------------------
 *
 * resgroup_slot.c
 *	  Slots: the shared copies of the groups in use.
 *
 * A slot outlives its members, so that debt and statistics do too, until the
 * group is dropped or another group needs the room.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/shared/resgroup_slot.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "shared_layer.h"

/* The caller holds ResourceGroupLock. */
ResGroupSlot *
resgroup_slot_find(Oid groupid)
{
	ResGroupSlotIndexEntry *entry;

	entry = hash_search(ResGroupSlotIndex, &groupid, HASH_FIND, NULL);
	return entry ? entry->slot : NULL;
}

/* The group that a slot has under this name, if any */
Oid
resgroup_slot_find_name(const char *name)
{
	Oid			groupid = InvalidOid;

	LWLockAcquire(ResourceGroupLock, LW_SHARED);
	for (int slotno = 0; slotno < edb_max_resource_groups && !OidIsValid(groupid); slotno++)
	{
		if (strcmp(NameStr(ResGroupSlots[slotno].name), name) == 0)
			groupid = ResGroupSlots[slotno].groupid;
	}
	LWLockRelease(ResourceGroupLock);
	return groupid;
}

bool
resgroup_slot_any_free(void)
{
	return pg_atomic_read_u32(&ResGroupCtl->slots_in_use) < edb_max_resource_groups;
}

/* Make a slot match a row.  An all-zero row frees it. */
static void
store_row(ResGroupSlot *slot, const ResGroupRow *row)
{
	Oid			old_groupid = slot->groupid;

	/* A member that is idle or blocked holds memory and space all the same. */
	bool		concerns_holdings = row->options[RESGROUP_OPT_PARENT] != slot->options[RESGROUP_OPT_PARENT] ||
		row->options[RESGROUP_OPT_PER] != slot->options[RESGROUP_OPT_PER] ||
		row->options[RESGROUP_OPT_MEMORY] != slot->options[RESGROUP_OPT_MEMORY];

	Assert(LWLockHeldByMeInMode(ResourceGroupLock, LW_EXCLUSIVE));

	resgroup_rates_configure(slot, row->options);

	SpinLockAcquire(&slot->mutex);
	memcpy(slot->options, row->options, sizeof(slot->options));
	slot->name = row->name;
	slot->groupid = row->groupid;
	slot->stale = false;
	if (row->groupid != old_groupid)
	{
		slot->incarnation++;
		resgroup_places_reset(slot);
	}
	SpinLockRelease(&slot->mutex);
	resgroup_rates_note_change(slot);

	if (OidIsValid(old_groupid))
	{
		ResGroupHandle group = {old_groupid, slot};

		resgroup_places_apply_limit(group);
		resgroup_tenant_follow(slot);
		resgroup_proc_wake_members(old_groupid, concerns_holdings);
	}
}

static void
free_slot(ResGroupSlot *slot)
{
	static const ResGroupRow no_group = {0};

	hash_search(ResGroupSlotIndex, &slot->groupid, HASH_REMOVE, NULL);
	store_row(slot, &no_group);
	pg_atomic_write_u32(&slot->references, 0);
	pg_atomic_fetch_sub_u32(&ResGroupCtl->slots_in_use, 1);
}

/* A process that is moved may be slow to take its reference. */
static bool
is_needed(ResGroupSlot *slot)
{
	if (pg_atomic_read_u32(&slot->references) > 0 || resgroup_places_in_use(slot))
		return true;
	for (ProcNumber procno = 0; procno < MaxBackends; procno++)
	{
		if (ResGroupProcs[procno].moved_groupid == slot->groupid &&
			ResGroupProcs[procno].moved_pid == GetPGProcByNumber(procno)->pid)
			return true;
	}
	return false;
}

/* Choose a free slot, or else an unreferenced one, if possible without debt. */
static ResGroupSlot *
choose_slot(void)
{
	bool		all_in_use = !resgroup_slot_any_free();
	int64		now_ns = resgroup_now_ns();
	ResGroupSlot *indebted = NULL;

	for (int i = 0; i < edb_max_resource_groups; i++)
	{
		ResGroupSlot *slot = &ResGroupSlots[ResGroupCtl->next_victim];
		int64		rested_at_ns[RESGROUP_NUM_RATES];
		int64		rest_ns;

		ResGroupCtl->next_victim = (ResGroupCtl->next_victim + 1) % edb_max_resource_groups;

		if (!OidIsValid(slot->groupid))
			return slot;
		if (!all_in_use || is_needed(slot))
			continue;
		rest_ns = resgroup_tenant_rest_ns(slot, now_ns);
		if (rest_ns == 0 && resgroup_rates_rest_ns(slot, rested_at_ns, now_ns) == 0)
			return slot;
		if (rest_ns < PG_INT64_MAX)
			indebted = slot;
	}
	return indebted;
}

/* Returns NULL if there is no room.  The caller holds ResourceGroupLock. */
ResGroupSlot *
resgroup_slot_allocate(const ResGroupRow *row)
{
	ResGroupSlot *slot = choose_slot();
	ResGroupSlotIndexEntry *entry;

	if (slot == NULL)
		return NULL;
	if (OidIsValid(slot->groupid))
	{
		resgroup_archive_store(slot);
		free_slot(slot);
	}

	entry = hash_search(ResGroupSlotIndex, &row->groupid, HASH_ENTER, NULL);
	entry->slot = slot;
	pg_atomic_fetch_add_u32(&ResGroupCtl->slots_in_use, 1);
	resgroup_usage_reset(slot);
	slot->stats_reset = 0;
	store_row(slot, row);
	return slot;
}

/* Bring a group's slot, if any, in line with its row, NULL if it is gone. */
ResGroupSlot *
resgroup_slot_update(Oid groupid, const ResGroupRow *row)
{
	ResGroupSlot *slot = resgroup_slot_find(groupid);

	if (slot == NULL)
		return NULL;
	if (row == NULL)
	{
		free_slot(slot);
		return NULL;
	}
	store_row(slot, row);
	return slot;
}

/* Keep a slot from being reused.  The caller holds ResourceGroupLock. */
ResGroupHandle
resgroup_slot_reference(ResGroupSlot *slot)
{
	/* Counting begins when the group is first joined. */
	if (slot->stats_reset == 0)
		resgroup_usage_reset(slot);
	pg_atomic_fetch_add_u32(&slot->references, 1);
	return (ResGroupHandle)
	{
		slot->groupid, slot
	};
}

/* The caller holds the lock.  Freeing a slot clears only a group's references. */
void
resgroup_slot_unreference(ResGroupHandle link)
{
	if (resgroup_handle_is_live(link) || (link.slot != NULL && resgroup_slot_is_tenant(link.slot)))
		pg_atomic_fetch_sub_u32(&link.slot->references, 1);
}

void
resgroup_slot_release(ResGroupHandle group)
{
	LWLockAcquire(ResourceGroupLock, LW_SHARED);
	resgroup_slot_unreference(group);
	LWLockRelease(ResourceGroupLock);
}

/* Get a group's present name.  If there is no such group, it is empty. */
bool
resgroup_slot_name(ResGroupHandle group, NameData *name)
{
	NameStr(*name)[0] = '\0';
	if (OidIsValid(group.groupid))
	{
		SpinLockAcquire(&group.slot->mutex);
		if (resgroup_handle_is_live(group))
			*name = group.slot->name;
		SpinLockRelease(&group.slot->mutex);
	}
	return NameStr(*name)[0] != '\0';
}

/* Apply a change that has become visible; "row" is NULL for a drop. */
void
resgroup_slot_publish(Oid groupid, const ResGroupRow *row)
{
	LWLockAcquire(ResourceGroupLock, LW_EXCLUSIVE);
	pg_atomic_fetch_add_u64(&ResGroupCtl->catalog_generation, 1);
	if (resgroup_slot_update(groupid, row) == NULL && row != NULL && resgroup_slot_any_free())
		resgroup_slot_allocate(row);
	if (row == NULL)
		resgroup_archive_forget(groupid);
	LWLockRelease(ResourceGroupLock);
}

/* Have every group reloaded from the catalog when it is next used. */
void
resgroup_slot_mark_all_stale(void)
{
	LWLockAcquire(ResourceGroupLock, LW_EXCLUSIVE);
	pg_atomic_fetch_add_u64(&ResGroupCtl->catalog_generation, 1);
	for (int slotno = 0; slotno < edb_max_resource_groups; slotno++)
		ResGroupSlots[slotno].stale = true;
	LWLockRelease(ResourceGroupLock);
}

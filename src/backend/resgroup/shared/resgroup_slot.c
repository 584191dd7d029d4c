/*-------------------------------------------------------------------------
 *
 * resgroup_slot.c
 *	  Slots: the shared copies of the groups in use.
 *
 * A slot is loaded when its group is first joined.  It outlives its members, so
 * that debt and statistics do too, until the group is dropped or another group
 * needs the room.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/shared/resgroup_slot.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/parallel.h"
#include "resgroup/resgroup_guc.h"
#include "resgroup/resgroup_internal.h"
#include "utils/injection_point.h"

/* The caller holds ResourceGroupLock. */
ResGroupSlot *
resgroup_slot_find(Oid groupid)
{
	ResGroupSlotIndexEntry *entry;

	entry = hash_search(ResGroupSlotIndex, &groupid, HASH_FIND, NULL);
	return entry ? entry->slot : NULL;
}

bool
resgroup_slot_in_debt(ResGroupSlot *slot, int64 now_ns)
{
	ResGroupAllowance allowances[RESGROUP_NUM_RATES];

	SpinLockAcquire(&slot->mutex);
	memcpy(allowances, slot->allowances, sizeof(allowances));
	SpinLockRelease(&slot->mutex);

	for (int rate = 0; rate < RESGROUP_NUM_RATES; rate++)
	{
		if (resgroup_bucket_wait_ns(&allowances[rate],
									pg_atomic_read_u64(&slot->drawn[rate]),
									now_ns) > 0)
			return true;
	}
	return false;
}

static void
notify_members(Oid groupid)
{
	for (ProcNumber procno = 0; procno < ResGroupNumProcs; procno++)
	{
		ResGroupProc *proc = &ResGroupProcs[procno];

		if (proc->groupid != groupid || proc->pid == 0)
			continue;
		resgroup_cpu_signal(proc->pid);
		SetLatch(&GetPGProcByNumber(procno)->procLatch);
	}
}

/* Make a slot match a row.  An all-zero row frees it. */
static void
store_row(ResGroupSlot *slot, const ResGroupRow *row)
{
	Oid			old_groupid = slot->groupid;
	int64		now_ns;

	Assert(LWLockHeldByMeInMode(ResourceGroupLock, LW_EXCLUSIVE));

	/*
	 * Members read the clock and then the version; we do the opposite.  So a
	 * member that still uses the old rate uses it for a time before the
	 * change, and cannot push the drawn total past what was granted.
	 */
	SpinLockAcquire(&slot->mutex);
	pg_atomic_fetch_add_u32(&slot->version, 1);
	now_ns = resgroup_now_ns();

	for (int rate = 0; rate < RESGROUP_NUM_RATES; rate++)
	{
		uint64		drawn = pg_atomic_read_u64(&slot->drawn[rate]);
		uint64		abandoned = pg_atomic_read_u64(&slot->abandoned[rate]);

		if (row->options[ResGroupResources[rate].option] != slot->options[ResGroupResources[rate].option])
			resgroup_bucket_set_rate(&slot->allowances[rate], Max(drawn, abandoned),
									 row->options[ResGroupResources[rate].option] * ResGroupResources[rate].scale,
									 now_ns);
	}
	memcpy(slot->options, row->options, sizeof(slot->options));
	slot->name = row->name;
	slot->groupid = row->groupid;
	slot->stale = false;
	if (row->groupid != old_groupid)
	{
		slot->running = 0;
		dlist_init(&slot->queue);
	}
	SpinLockRelease(&slot->mutex);

	if (OidIsValid(old_groupid))
	{
		ResGroupHandle group = {old_groupid, slot};

		resgroup_queue_admit_waiters(group);
		notify_members(old_groupid);
	}
}

static void
free_slot(ResGroupSlot *slot)
{
	static const ResGroupRow no_group = {0};

	hash_search(ResGroupSlotIndex, &slot->groupid, HASH_REMOVE, NULL);
	store_row(slot, &no_group);
	pg_atomic_write_u32(&slot->pins, 0);
	pg_atomic_fetch_sub_u32(&ResGroupCtl->slots_in_use, 1);
}

/* Choose a free slot, or else an unpinned one, if possible without debt. */
static ResGroupSlot *
choose_slot(void)
{
	bool		all_in_use = (pg_atomic_read_u32(&ResGroupCtl->slots_in_use) ==
							  (uint32) edb_max_resource_groups);
	int64		now_ns = resgroup_now_ns();
	ResGroupSlot *indebted = NULL;

	for (int i = 0; i < edb_max_resource_groups; i++)
	{
		ResGroupSlot *slot = &ResGroupSlots[ResGroupCtl->next_victim];

		ResGroupCtl->next_victim = (ResGroupCtl->next_victim + 1) % edb_max_resource_groups;

		if (!OidIsValid(slot->groupid))
			return slot;
		if (!all_in_use || pg_atomic_read_u32(&slot->pins) > 0)
			continue;
		if (!resgroup_slot_in_debt(slot, now_ns))
			return slot;
		indebted = slot;
	}
	return indebted;
}

static ResGroupSlot *
allocate_slot(const ResGroupRow *row)
{
	ResGroupSlot *slot = choose_slot();
	ResGroupSlotIndexEntry *entry;

	if (slot == NULL)
		return NULL;
	if (OidIsValid(slot->groupid))
		free_slot(slot);

	entry = hash_search(ResGroupSlotIndex, &row->groupid, HASH_ENTER, NULL);
	entry->slot = slot;
	pg_atomic_fetch_add_u32(&ResGroupCtl->slots_in_use, 1);
	resgroup_stats_reset(slot);
	store_row(slot, row);
	return slot;
}

/* Bring a group's slot, if any, in line with its row, NULL if it is gone. */
static ResGroupSlot *
update_slot(Oid groupid, const ResGroupRow *row)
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

/*
 * Read a group's committed row and take ResourceGroupLock exclusively.  A
 * change that the row lacks has then yet to be published.
 */
static bool
read_row_and_lock(Oid groupid, ResGroupRow *row)
{
	for (;;)
	{
		uint64		generation = pg_atomic_read_membarrier_u64(&ResGroupCtl->catalog_generation);
		bool		found = resgroup_ddl_xact_committed_row(groupid, row);

		if (found && row->has_unknown_options)
			ereport(LOG,
					errmsg("ignoring unrecognized options of resource group \"%s\"",
						   NameStr(row->name)));
		INJECTION_POINT("resgroup-row-read", NULL);

		LWLockAcquire(ResourceGroupLock, LW_EXCLUSIVE);
		if (generation == pg_atomic_read_u64(&ResGroupCtl->catalog_generation))
			return found;
		LWLockRelease(ResourceGroupLock);
		CHECK_FOR_INTERRUPTS();
	}
}

/* Pin a group's slot, loading it if need be.  Sets *group only on success. */
ResGroupPinResult
resgroup_slot_pin(Oid groupid, ResGroupHandle *group)
{
	ResGroupSlot *slot;
	bool		found = true;

	LWLockAcquire(ResourceGroupLock, LW_SHARED);
	slot = resgroup_slot_find(groupid);

	/* A starting parallel worker could not see what its leader sees. */
	if (InitializingParallelWorker)
		found = (slot != NULL);
	else if (slot == NULL || slot->stale)
	{
		ResGroupRow row;

		LWLockRelease(ResourceGroupLock);
		found = read_row_and_lock(groupid, &row);
		slot = update_slot(groupid, found ? &row : NULL);
		if (found && slot == NULL)
			slot = allocate_slot(&row);
	}

	if (slot != NULL)
	{
		pg_atomic_fetch_add_u32(&slot->pins, 1);
		group->groupid = groupid;
		group->slot = slot;
	}
	LWLockRelease(ResourceGroupLock);

	if (!found)
		return RESGROUP_MISSING;
	return slot ? RESGROUP_PINNED : RESGROUP_NO_SLOT;
}

void
resgroup_slot_unpin(ResGroupHandle group)
{
	LWLockAcquire(ResourceGroupLock, LW_SHARED);
	if (resgroup_handle_is_live(group))
		pg_atomic_fetch_sub_u32(&group.slot->pins, 1);
	LWLockRelease(ResourceGroupLock);
}

/* Apply a change that has become visible; "row" is NULL for a drop. */
void
resgroup_slot_publish(Oid groupid, const ResGroupRow *row)
{
	LWLockAcquire(ResourceGroupLock, LW_EXCLUSIVE);
	pg_atomic_fetch_add_u64(&ResGroupCtl->catalog_generation, 1);
	update_slot(groupid, row);
	LWLockRelease(ResourceGroupLock);
}

/* Reload a stale slot from the catalog. */
void
resgroup_slot_refresh(ResGroupHandle group)
{
	ResGroupRow row;
	bool		found = read_row_and_lock(group.groupid, &row);

	update_slot(group.groupid, found ? &row : NULL);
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

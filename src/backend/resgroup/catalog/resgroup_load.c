/*-------------------------------------------------------------------------
 *
 * resgroup_load.c
 *	  Loading a group from the catalog into its slot.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/catalog/resgroup_load.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog_layer.h"
#include "utils/injection_point.h"

static void
report_unknown_options(const ResGroupRow *row)
{
	if (row->has_unknown_options)
		ereport(LOG,
				errmsg("ignoring unrecognized options of resource group \"%s\"",
					   NameStr(row->name)));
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

		if (found)
			report_unknown_options(row);
		INJECTION_POINT("resgroup-row-read", NULL);

		LWLockAcquire(ResourceGroupLock, LW_EXCLUSIVE);
		if (generation == pg_atomic_read_u64(&ResGroupCtl->catalog_generation))
			return found;
		LWLockRelease(ResourceGroupLock);
		CHECK_FOR_INTERRUPTS();
	}
}

/* Take a reference to a group's slot, loading it if need be and allowed. */
ResGroupLoadResult
resgroup_load(Oid groupid, bool may_read, ResGroupHandle *group)
{
	ResGroupSlot *slot;
	bool		found = true;

	LWLockAcquire(ResourceGroupLock, LW_SHARED);
	slot = resgroup_slot_find(groupid);

	if (!may_read)
		found = (slot != NULL);
	else if (slot == NULL || slot->stale)
	{
		ResGroupRow row;

		LWLockRelease(ResourceGroupLock);
		found = read_row_and_lock(groupid, &row);
		slot = resgroup_slot_update(groupid, found ? &row : NULL);
		if (found && slot == NULL)
			slot = resgroup_slot_allocate(&row);
	}

	*group = slot ? resgroup_slot_reference(slot) : RESGROUP_NO_HANDLE;
	LWLockRelease(ResourceGroupLock);

	if (!found)
		return RESGROUP_MISSING;
	return slot ? RESGROUP_LOADED : RESGROUP_NO_SLOT;
}

/*
 * The first login gives every group a slot, as far as there is room, so that a
 * running statement can be put in one by name.  Later groups get theirs when
 * they are published.
 */
void
resgroup_load_all(void)
{
	while (!ResGroupCtl->all_loaded)
	{
		uint64		generation = pg_atomic_read_membarrier_u64(&ResGroupCtl->catalog_generation);
		List	   *rows = resgroup_catalog_all();

		foreach_ptr(ResGroupRow, row, rows)
			report_unknown_options(row);

		LWLockAcquire(ResourceGroupLock, LW_EXCLUSIVE);
		if (generation == pg_atomic_read_u64(&ResGroupCtl->catalog_generation))
		{
			foreach_ptr(ResGroupRow, row, rows)
			{
				if (resgroup_slot_any_free() && resgroup_slot_find(row->groupid) == NULL)
					resgroup_slot_allocate(row);
			}
			ResGroupCtl->all_loaded = true;
		}
		LWLockRelease(ResourceGroupLock);
		list_free_deep(rows);
	}
}

/* Reload a stale slot. */
void
resgroup_load_again(Oid groupid)
{
	ResGroupRow row;
	bool		found = read_row_and_lock(groupid, &row);

	resgroup_slot_update(groupid, found ? &row : NULL);
	LWLockRelease(ResourceGroupLock);
}

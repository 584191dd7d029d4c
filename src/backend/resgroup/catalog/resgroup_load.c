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

#include "access/parallel.h"
#include "catalog_layer.h"
#include "utils/injection_point.h"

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

/* Take a reference to a group's slot, loading it if need be. */
ResGroupLoadResult
resgroup_load(Oid groupid, ResGroupHandle *group)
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

/* Reload a stale slot. */
void
resgroup_load_again(Oid groupid)
{
	ResGroupRow row;
	bool		found = read_row_and_lock(groupid, &row);

	resgroup_slot_update(groupid, found ? &row : NULL);
	LWLockRelease(ResourceGroupLock);
}

/*-------------------------------------------------------------------------
 *
 * test_slots.c
 *	  Shows the resource manager's slots, for comparison with the catalog.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/test/resgroup/test_slots.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/catalog_layer.h"
#include "funcapi.h"
#include "resgroup/resgroup_guc.h"

PG_FUNCTION_INFO_V1(test_slots);
Datum
test_slots(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;

	InitMaterializedSRF(fcinfo, 0);

	LWLockAcquire(ResourceGroupLock, LW_SHARED);
	for (int i = 0; i < edb_max_resource_groups + ResGroupCtl->tenants_made; i++)
	{
		ResGroupSlot *slot = &ResGroupSlots[i];
		ResGroupRow row;
		Datum		values[4];
		bool		nulls[4] = {0};

		if (!OidIsValid(slot->groupid))
			continue;

		values[0] = BoolGetDatum(resgroup_catalog_find_oid(slot->groupid, &row) &&
								 strcmp(NameStr(row.name), NameStr(slot->name)) == 0 &&
								 memcmp(row.options, slot->options, sizeof(row.options)) == 0);
		values[1] = Int32GetDatum(pg_atomic_read_u32(&slot->references));
		values[2] = BoolGetDatum(resgroup_places_in_use(slot));
		values[3] = BoolGetDatum(!dclist_is_empty(&slot->queue));
		tuplestore_putvalues(rsinfo->setResult, rsinfo->setDesc, values, nulls);
	}
	LWLockRelease(ResourceGroupLock);

	return (Datum) 0;
}

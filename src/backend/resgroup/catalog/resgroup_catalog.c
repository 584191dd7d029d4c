/*-------------------------------------------------------------------------
 *
 * resgroup_catalog.c
 *	  Reading and forming rows of edb_resource_group.
 *
 * The catalog has no syscache, because a new one would renumber the caches that
 * extensions use.  In return, a scan with no snapshot given takes a fresh one.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/catalog/resgroup_catalog.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/reloptions.h"
#include "access/table.h"
#include "catalog/edb_resource_group.h"
#include "catalog/pg_type_d.h"
#include "common/shortest_dec.h"
#include "resgroup/resgroup_internal.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

static void
deform_tuple(Relation catalog, HeapTuple tuple, ResGroupRow *row)
{
	Form_edb_resource_group form = (Form_edb_resource_group) GETSTRUCT(tuple);
	Datum		values[Natts_edb_resource_group];
	bool		nulls[Natts_edb_resource_group];

	heap_deform_tuple(tuple, RelationGetDescr(catalog), values, nulls);

	row->groupid = form->oid;
	row->name = form->rgrpname;
	row->tid = tuple->t_self;
	for (int limit = 0; limit < RESGROUP_NUM_LIMITS; limit++)
	{
		AttrNumber	attnum = ResGroupLimitDefs[limit].attnum;

		row->limits[limit] = AttributeNumberIsValid(attnum) ?
			DatumGetFloat8(values[attnum - 1]) : 0;
	}
	if (!nulls[Anum_edb_resource_group_rgrpoptions - 1])
		resgroup_limits_apply(NULL,
							  untransformRelOptions(values[Anum_edb_resource_group_rgrpoptions - 1]),
							  row->limits);
}

HeapTuple
resgroup_catalog_form_tuple(Relation catalog, const ResGroupRow *row)
{
	Datum		values[Natts_edb_resource_group] = {0};
	bool		nulls[Natts_edb_resource_group] = {0};
	Datum		options[RESGROUP_NUM_LIMITS];
	int			noptions = 0;

	values[Anum_edb_resource_group_oid - 1] = ObjectIdGetDatum(row->groupid);
	values[Anum_edb_resource_group_rgrpname - 1] = NameGetDatum(&row->name);

	for (int limit = 0; limit < RESGROUP_NUM_LIMITS; limit++)
	{
		const ResGroupLimitDef *def = &ResGroupLimitDefs[limit];
		double		value = row->limits[limit];

		if (AttributeNumberIsValid(def->attnum))
			values[def->attnum - 1] = Float8GetDatum(value);
		else if (value != 0)
			options[noptions++] =
				CStringGetTextDatum(psprintf("%s=%s", def->name,
											 double_to_shortest_decimal(value)));
	}

	if (noptions > 0)
		values[Anum_edb_resource_group_rgrpoptions - 1] =
			PointerGetDatum(construct_array_builtin(options, noptions, TEXTOID));
	else
		nulls[Anum_edb_resource_group_rgrpoptions - 1] = true;

	return heap_form_tuple(RelationGetDescr(catalog), values, nulls);
}

/* Return the ResGroupRows that match a key, or all of them if it is NULL. */
static List *
scan_catalog(Oid index, ScanKey key, Snapshot snapshot)
{
	Relation	catalog = table_open(ResourceGroupRelationId, AccessShareLock);
	SysScanDesc scan;
	HeapTuple	tuple;
	List	   *rows = NIL;

	scan = systable_beginscan(catalog, index, true, snapshot, key ? 1 : 0, key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		ResGroupRow *row = palloc_object(ResGroupRow);

		deform_tuple(catalog, tuple, row);
		rows = lappend(rows, row);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);

	return rows;
}

static bool
find_row(Oid index, ScanKey key, Snapshot snapshot, ResGroupRow *row)
{
	List	   *rows = scan_catalog(index, key, snapshot);

	if (rows == NIL)
		return false;
	*row = *(ResGroupRow *) linitial(rows);
	list_free_deep(rows);
	return true;
}

bool
resgroup_catalog_find_name(const char *name, Snapshot snapshot, ResGroupRow *row)
{
	ScanKeyData key;

	ScanKeyInit(&key, Anum_edb_resource_group_rgrpname, BTEqualStrategyNumber,
				F_NAMEEQ, DirectFunctionCall1(namein, CStringGetDatum(name)));
	return find_row(ResourceGroupNameIndexId, &key, snapshot, row);
}

bool
resgroup_catalog_find_oid(Oid groupid, ResGroupRow *row)
{
	ScanKeyData key;

	ScanKeyInit(&key, Anum_edb_resource_group_oid, BTEqualStrategyNumber,
				F_OIDEQ, ObjectIdGetDatum(groupid));
	return find_row(ResourceGroupOidIndexId, &key, NULL, row);
}

List *
resgroup_catalog_all(void)
{
	return scan_catalog(ResourceGroupNameIndexId, NULL, NULL);
}

Oid
get_resource_group_oid(const char *name, bool missing_ok)
{
	ResGroupRow row;

	if (resgroup_catalog_find_name(name, NULL, &row))
		return row.groupid;
	if (!missing_ok)
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("resource group \"%s\" does not exist", name));
	return InvalidOid;
}

char *
get_resource_group_name(Oid groupid, bool missing_ok)
{
	ResGroupRow row;

	if (resgroup_catalog_find_oid(groupid, &row))
		return pstrdup(NameStr(row.name));
	if (!missing_ok)
		elog(ERROR, "could not find tuple for resource group %u", groupid);
	return NULL;
}

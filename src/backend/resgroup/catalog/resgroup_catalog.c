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
#include "access/table.h"
#include "catalog/edb_resource_group.h"
#include "catalog/indexing.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_type_d.h"
#include "catalog_layer.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

/* Read rgrpoptions.  Returns the text Datums that were not understood. */
static List *
decode_options(Relation catalog, HeapTuple tuple, double *options)
{
	List	   *unknown = NIL;
	Datum	   *items;
	int			nitems;
	bool		isnull;
	Datum		array = heap_getattr(tuple, Anum_edb_resource_group_rgrpoptions,
									 RelationGetDescr(catalog), &isnull);

	if (isnull)
		return NIL;
	deconstruct_array_builtin(DatumGetArrayTypeP(array), TEXTOID, &items, NULL, &nitems);
	for (int i = 0; i < nitems; i++)
	{
		if (!resgroup_option_decode(TextDatumGetCString(items[i]), options))
			unknown = lappend(unknown, DatumGetPointer(items[i]));
	}
	return unknown;
}

static void
deform_tuple(Relation catalog, HeapTuple tuple, ResGroupRow *row)
{
	Form_edb_resource_group form = (Form_edb_resource_group) GETSTRUCT(tuple);

	row->groupid = form->oid;
	row->name = form->rgrpname;
	for (int option = 0; option < RESGROUP_NUM_OPTIONS; option++)
	{
		AttrNumber	attnum = ResGroupOptions[option].attnum;
		bool		isnull;

		row->options[option] = AttributeNumberIsValid(attnum) ?
			DatumGetFloat8(heap_getattr(tuple, attnum, RelationGetDescr(catalog), &isnull)) : 0;
	}
	row->has_unknown_options = decode_options(catalog, tuple, row->options) != NIL;
}

/* "unknown" has options to carry over; they go first, so a new value wins. */
static HeapTuple
form_tuple(Relation catalog, const ResGroupRow *row, List *unknown, const Acl *acl)
{
	Datum		values[Natts_edb_resource_group] = {0};
	bool		nulls[Natts_edb_resource_group] = {0};
	Datum	   *items = palloc_array(Datum, list_length(unknown) + RESGROUP_NUM_OPTIONS);
	int			nitems = 0;

	values[Anum_edb_resource_group_oid - 1] = ObjectIdGetDatum(row->groupid);
	values[Anum_edb_resource_group_rgrpname - 1] = NameGetDatum(&row->name);

	foreach_ptr(text, item, unknown)
		items[nitems++] = PointerGetDatum(item);
	for (int option = 0; option < RESGROUP_NUM_OPTIONS; option++)
	{
		AttrNumber	attnum = ResGroupOptions[option].attnum;
		double		value = row->options[option];

		if (AttributeNumberIsValid(attnum))
			values[attnum - 1] = Float8GetDatum(value);
		else if (value != 0)
			items[nitems++] = CStringGetTextDatum(resgroup_option_encode(option, value));
	}

	if (nitems > 0)
		values[Anum_edb_resource_group_rgrpoptions - 1] =
			PointerGetDatum(construct_array_builtin(items, nitems, TEXTOID));
	else
		nulls[Anum_edb_resource_group_rgrpoptions - 1] = true;

	nulls[Anum_edb_resource_group_rgrpacl - 1] = (acl == NULL);
	values[Anum_edb_resource_group_rgrpacl - 1] = PointerGetDatum(acl);

	return heap_form_tuple(RelationGetDescr(catalog), values, nulls);
}

/* The caller has locked the group, so it exists. */
static HeapTuple
fetch_tuple(Relation catalog, Oid groupid)
{
	HeapTuple	tuple = get_catalog_object_by_oid(catalog, Anum_edb_resource_group_oid, groupid);

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "could not find tuple for resource group %u", groupid);
	return tuple;
}

void
resgroup_catalog_insert(Relation catalog, const ResGroupRow *row)
{
	CatalogTupleInsert(catalog, form_tuple(catalog, row, NIL, NULL));
}

/* NULL if nothing was ever granted or revoked, or if there is no such group */
Acl *
resgroup_catalog_acl(Relation catalog, Oid groupid)
{
	HeapTuple	tuple = get_catalog_object_by_oid(catalog, Anum_edb_resource_group_oid, groupid);
	bool		isnull = true;
	Datum		acl = 0;

	if (HeapTupleIsValid(tuple))
		acl = heap_getattr(tuple, Anum_edb_resource_group_rgrpacl, RelationGetDescr(catalog),
						   &isnull);
	return isnull ? NULL : DatumGetAclP(acl);
}

/* Options that we do not understand stay, unless the row says it has none. */
void
resgroup_catalog_update(Relation catalog, const ResGroupRow *row, const Acl *acl)
{
	HeapTuple	old = fetch_tuple(catalog, row->groupid);
	double		unused[RESGROUP_NUM_OPTIONS];
	List	   *unknown = row->has_unknown_options ? decode_options(catalog, old, unused) : NIL;

	CatalogTupleUpdate(catalog, &old->t_self, form_tuple(catalog, row, unknown, acl));
}

void
resgroup_catalog_delete(Relation catalog, Oid groupid)
{
	CatalogTupleDelete(catalog, &fetch_tuple(catalog, groupid)->t_self);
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

/*-------------------------------------------------------------------------
 *
 * resgroup_rule_catalog.c
 *	  Reading and forming rows of pg_resource_rule.
 *
 * As for groups there is no syscache, and so each scan takes a fresh snapshot.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/catalog/resgroup_rule_catalog.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/catalog.h"
#include "catalog/indexing.h"
#include "catalog/pg_resource_rule.h"
#include "catalog/pg_type_d.h"
#include "resgroup_rule_catalog.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"

static ResRuleRow *
deform_tuple(Relation catalog, HeapTuple tuple)
{
	Form_pg_resource_rule form = (Form_pg_resource_rule) GETSTRUCT(tuple);
	ResRuleRow *row = palloc0_object(ResRuleRow);
	Datum	   *items;
	int			nitems;
	bool		isnull;
	Datum		array = heap_getattr(tuple, Anum_pg_resource_rule_rrulconditions,
									 RelationGetDescr(catalog), &isnull);

	row->ruleid = form->oid;
	row->name = form->rrulname;
	row->groupid = form->rrulgroup;
	row->action = form->rrulaction;
	row->by_superuser = form->rrulsuper;
	row->tid = tuple->t_self;

	deconstruct_array_builtin(DatumGetArrayTypeP(array), TEXTOID, &items, NULL, &nitems);
	for (int i = 0; i < nitems; i++)
		row->conditions = lappend(row->conditions, TextDatumGetCString(items[i]));
	return row;
}

/* The rows that match a key, or all if it is NULL, in the order of the index */
static List *
read_rows(Oid indexid, ScanKey key)
{
	Relation	catalog = table_open(ResourceRuleRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, indexid, true, NULL, key != NULL, key);
	List	   *rows = NIL;

	for (HeapTuple tuple; (tuple = systable_getnext(scan)) != NULL;)
		rows = lappend(rows, deform_tuple(catalog, tuple));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return rows;
}

static int
compare_names(const ListCell *a, const ListCell *b)
{
	return strcmp(NameStr(((ResRuleRow *) lfirst(a))->name), NameStr(((ResRuleRow *) lfirst(b))->name));
}

/* In the order of their names, even under ignore_system_indexes */
List *
resrule_catalog_all(void)
{
	List	   *rows = read_rows(ResourceRuleNameIndexId, NULL);

	list_sort(rows, compare_names);
	return rows;
}

ResRuleRow *
resrule_catalog_find(Oid ruleid)
{
	ScanKeyData key;
	List	   *rows;

	ScanKeyInit(&key, Anum_pg_resource_rule_oid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(ruleid));
	rows = read_rows(ResourceRuleOidIndexId, &key);
	return rows ? linitial(rows) : NULL;
}

Oid
get_resource_rule_oid(const char *name, bool missing_ok)
{
	ScanKeyData key;
	List	   *rows;

	ScanKeyInit(&key, Anum_pg_resource_rule_rrulname, BTEqualStrategyNumber, F_NAMEEQ,
				DirectFunctionCall1(namein, CStringGetDatum(name)));
	rows = read_rows(ResourceRuleNameIndexId, &key);
	if (rows == NIL && !missing_ok)
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("resource rule \"%s\" does not exist", name));
	return rows ? ((ResRuleRow *) linitial(rows))->ruleid : InvalidOid;
}

char *
get_resource_rule_name(Oid ruleid, bool missing_ok)
{
	ResRuleRow *row = resrule_catalog_find(ruleid);

	if (row == NULL && !missing_ok)
		elog(ERROR, "could not find tuple for resource rule %u", ruleid);
	return row ? NameStr(row->name) : NULL;
}

/* The invalidation is for standbys, and for get_object_address() after a wait. */
static void
end_change(Relation catalog)
{
	CacheInvalidateRelcache(catalog);
	table_close(catalog, NoLock);
	CommandCounterIncrement();
}

/* Update a row or, if it has no OID yet, insert it. */
void
resrule_catalog_store(ResRuleRow *row)
{
	Relation	catalog = table_open(ResourceRuleRelationId, RowExclusiveLock);
	bool		is_new = !OidIsValid(row->ruleid);
	Datum		values[Natts_pg_resource_rule];
	bool		nulls[Natts_pg_resource_rule] = {0};
	Datum	   *items = palloc_array(Datum, list_length(row->conditions));
	HeapTuple	tuple;

	if (is_new)
		row->ruleid = GetNewOidWithIndex(catalog, ResourceRuleOidIndexId, Anum_pg_resource_rule_oid);
	foreach_ptr(char, condition, row->conditions)
		items[foreach_current_index(condition)] = CStringGetTextDatum(condition);

	values[Anum_pg_resource_rule_oid - 1] = ObjectIdGetDatum(row->ruleid);
	values[Anum_pg_resource_rule_rrulname - 1] = NameGetDatum(&row->name);
	values[Anum_pg_resource_rule_rrulgroup - 1] = ObjectIdGetDatum(row->groupid);
	values[Anum_pg_resource_rule_rrulaction - 1] = CharGetDatum(row->action);
	values[Anum_pg_resource_rule_rrulsuper - 1] = BoolGetDatum(row->by_superuser);
	values[Anum_pg_resource_rule_rrulconditions - 1] =
		PointerGetDatum(construct_array_builtin(items, list_length(row->conditions), TEXTOID));
	tuple = heap_form_tuple(RelationGetDescr(catalog), values, nulls);

	if (is_new)
		CatalogTupleInsert(catalog, tuple);
	else
		CatalogTupleUpdate(catalog, &row->tid, tuple);
	end_change(catalog);
}

void
resrule_catalog_delete(const ResRuleRow *row)
{
	Relation	catalog = table_open(ResourceRuleRelationId, RowExclusiveLock);
	ItemPointerData tid = row->tid;

	CatalogTupleDelete(catalog, &tid);
	end_change(catalog);
}

/*-------------------------------------------------------------------------
 *
 * resgroup_autovacuum.c
 *	  Autovacuum, where it evaluates a user's expressions.
 *
 * Otherwise it is exempt.  But an index or a statistics object can call any
 * function, so for that work the worker joins the group of the table's owner.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/session/resgroup_autovacuum.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/edb_resource_group.h"
#include "catalog/pg_index.h"
#include "catalog/pg_statistic_ext.h"
#include "session_layer.h"
#include "utils/syscache.h"

static bool
attribute_is_set(int cacheid, Oid objectid, AttrNumber attnum)
{
	HeapTuple	tuple = SearchSysCache1(cacheid, ObjectIdGetDatum(objectid));
	bool		is_set;

	if (!HeapTupleIsValid(tuple))
		return false;
	is_set = !heap_attisnull(tuple, attnum, NULL);
	ReleaseSysCache(tuple);
	return is_set;
}

static bool
index_has_expressions(Oid indexid)
{
	return attribute_is_set(INDEXRELID, indexid, Anum_pg_index_indexprs) ||
		attribute_is_set(INDEXRELID, indexid, Anum_pg_index_indpred);
}

static bool
table_has_expressions(Relation table)
{
	List	   *indexes = RelationGetIndexList(table);
	List	   *statistics = RelationGetStatExtList(table);

	foreach_oid(indexid, indexes)
	{
		if (index_has_expressions(indexid))
			return true;
	}
	foreach_oid(statid, statistics)
	{
		if (attribute_is_set(STATEXTOID, statid, Anum_pg_statistic_ext_stxexprs))
			return true;
	}
	return false;
}

/* Returns false if the work must be left for a later round. */
static bool
join_group_of_owner(Relation table)
{
	Oid			ownerid = table->rd_rel->relowner;
	ResGroupHandle group;
	Oid			groupid;

	/* Nothing may hold back a vacuum against wraparound. */
	if ((MyProc->statusFlags & PROC_VACUUM_FOR_WRAPAROUND) || superuser_arg(ownerid))
		return true;

	groupid = get_resource_group_oid(resgroup_defaults_of(MyDatabaseId, ownerid), true);
	if (!OidIsValid(groupid))
		return true;
	if (resgroup_references_take(groupid, true, &group) == RESGROUP_NO_SLOT)
		return false;

	resgroup_membership_lend(group);
	if (resgroup_reserves_allow_autovacuum())
		return true;
	resgroup_membership_lend(RESGROUP_NO_HANDLE);
	return false;
}

bool
ResGroupAdmitAnalyze(Relation table)
{
	return !AmAutoVacuumWorkerProcess() || !table_has_expressions(table) ||
		join_group_of_owner(table);
}

/* Before block ranges are summarized in a BRIN index */
bool
ResGroupAdmitSummarizing(Relation table, Relation index)
{
	return !AmAutoVacuumWorkerProcess() || !index_has_expressions(RelationGetRelid(index)) ||
		join_group_of_owner(table);
}

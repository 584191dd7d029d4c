/*-------------------------------------------------------------------------
 *
 * resgroup_autovacuum.c
 *	  Autovacuum, where it evaluates a user's expressions.
 *
 * Otherwise it is exempt.  But an index, a statistics object or a range type can
 * call any function, so for that work the worker joins the group of the
 * table's owner.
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
#include "catalog/pg_auth_members.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_database.h"
#include "catalog/pg_index.h"
#include "catalog/pg_range.h"
#include "catalog/pg_statistic_ext.h"
#include "session_layer.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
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

/* Analyzing a range calls its type's subtype_diff. */
static bool
type_has_user_function(Oid typid)
{
	typid = getBaseType(typid);
	if (type_is_multirange(typid))
		typid = get_multirange_range(typid);
	return GetSysCacheOid1(RANGETYPE, Anum_pg_range_rngsubdiff,
						   ObjectIdGetDatum(typid)) >= FirstNormalObjectId;
}

static bool
table_has_expressions(Relation table)
{
	List	   *indexes = RelationGetIndexList(table);
	List	   *statistics = RelationGetStatExtList(table);

	for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), i);

		if (!column->attisdropped && type_has_user_function(column->atttypid))
			return true;
	}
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

/* The group of a role or, if it cannot log in, of one that can act as it */
static Oid
group_of_role(Oid roleid)
{
	HeapTuple	tuple = SearchSysCache1(AUTHOID, ObjectIdGetDatum(roleid));
	bool		is_superuser;
	bool		can_log_in;
	CatCList   *members;
	Oid			groupid;

	check_stack_depth();
	if (!HeapTupleIsValid(tuple))
		return InvalidOid;
	is_superuser = ((Form_pg_authid) GETSTRUCT(tuple))->rolsuper;
	can_log_in = ((Form_pg_authid) GETSTRUCT(tuple))->rolcanlogin;
	ReleaseSysCache(tuple);

	if (is_superuser)
		return InvalidOid;
	groupid = get_resource_group_oid(resgroup_defaults_of(MyDatabaseId, roleid), true);
	if (OidIsValid(groupid) || can_log_in)
		return groupid;

	if (roleid == ROLE_PG_DATABASE_OWNER)
	{
		Oid			ownerid = GetSysCacheOid1(DATABASEOID, Anum_pg_database_datdba,
											  ObjectIdGetDatum(MyDatabaseId));

		return ownerid == roleid ? InvalidOid : group_of_role(ownerid);
	}

	members = SearchSysCacheList1(AUTHMEMROLEMEM, ObjectIdGetDatum(roleid));
	for (int i = 0; i < members->n_members && !OidIsValid(groupid); i++)
		groupid = group_of_role(((Form_pg_auth_members) GETSTRUCT(&members->members[i]->tuple))->member);
	ReleaseSysCacheList(members);
	return groupid;
}

/* Returns false if the work must be left for a later round. */
static bool
join_group_of_owner(Relation table)
{
	Oid			groupid = group_of_role(table->rd_rel->relowner);
	ResGroupHandle group;

	if (!OidIsValid(groupid))
		return true;

	/* Nothing may hold back a vacuum against wraparound. */
	if (MyProc->statusFlags & PROC_VACUUM_FOR_WRAPAROUND)
		return false;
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

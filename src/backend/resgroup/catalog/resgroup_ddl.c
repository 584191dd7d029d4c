/*-------------------------------------------------------------------------
 *
 * resgroup_ddl.c
 *	  CREATE, ALTER and DROP RESOURCE GROUP.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/catalog/resgroup_ddl.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/dependency.h"
#include "catalog/edb_resource_group.h"
#include "catalog/objectaccess.h"
#include "catalog/objectaddress.h"
#include "catalog_layer.h"
#include "commands/comment.h"
#include "resgroup/resgroup_ddl.h"
#include "resgroup/resgroup_rule_ddl.h"
#include "utils/builtins.h"
#include "utils/inval.h"

ResourceGroupStmt *
makeResourceGroupStmt(ResourceGroupStmtKind kind, char *name, bool skip_ok)
{
	ResourceGroupStmt *stmt = makeNode(ResourceGroupStmt);

	stmt->kind = kind;
	stmt->name = name;
	stmt->skip_ok = skip_ok;
	return stmt;
}

CommandTag
ResourceGroupStmtTag(ResourceGroupStmt *stmt)
{
	switch (stmt->kind)
	{
		case RESGROUP_STMT_CREATE:
			return CMDTAG_CREATE_RESOURCE_GROUP;
		case RESGROUP_STMT_SET:
		case RESGROUP_STMT_RESET_ALL:
		case RESGROUP_STMT_RENAME:
			return CMDTAG_ALTER_RESOURCE_GROUP;
		case RESGROUP_STMT_DROP:
			return CMDTAG_DROP_RESOURCE_GROUP;
	}
	pg_unreachable();
}

static void
check_name_is_free(const char *name)
{
	if (OidIsValid(get_resource_group_oid(name, true)))
		ereport(ERROR,
				errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("resource group \"%s\" already exists", name));
}

/* Lock and read the group that a statement is about to change. */
static bool
begin_change(ResourceGroupStmt *stmt, ResGroupRow *row)
{
	bool		removes_name = (stmt->kind == RESGROUP_STMT_DROP ||
								stmt->kind == RESGROUP_STMT_RENAME);
	Relation	unused;
	ObjectAddress address;

	address = get_object_address(OBJECT_RESOURCE_GROUP,
								 (Node *) makeString(stmt->name), &unused,
								 removes_name ? RESGROUP_LOCK_REMOVE : RESGROUP_LOCK_ALTER,
								 stmt->skip_ok);
	if (!OidIsValid(address.objectId))
		return false;
	if (!resgroup_catalog_find_oid(address.objectId, row))
		elog(ERROR, "could not find tuple for resource group %u", address.objectId);

	resgroup_ddl_xact_note(row, false);
	return true;
}

static void
create_group(ParseState *pstate, ResourceGroupStmt *stmt, Relation catalog)
{
	ResGroupRow row = {0};

	resgroup_parse_options(pstate, stmt->limits, row.options);

	if (stmt->skip_ok && OidIsValid(get_resource_group_oid(stmt->name, true)))
	{
		ereport(NOTICE,
				errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("resource group \"%s\" already exists, skipping", stmt->name));
		return;
	}
	check_name_is_free(stmt->name);

	row.groupid = GetNewOidWithIndex(catalog, ResourceGroupOidIndexId,
									 Anum_edb_resource_group_oid);
	namestrcpy(&row.name, stmt->name);
	resgroup_hierarchy_check_parent(&row);
	resgroup_catalog_insert(catalog, &row);
	resgroup_ddl_xact_note(&row, true);

	InvokeObjectPostCreateHook(ResourceGroupRelationId, row.groupid, 0);
}

static void
alter_group(ParseState *pstate, ResourceGroupStmt *stmt, Relation catalog)
{
	ResGroupRow row;
	Oid			old_parent;

	begin_change(stmt, &row);
	old_parent = row.options[RESGROUP_OPT_PARENT];

	if (stmt->kind == RESGROUP_STMT_RENAME)
	{
		check_name_is_free(stmt->newname);
		namestrcpy(&row.name, stmt->newname);
	}
	else if (stmt->kind == RESGROUP_STMT_RESET_ALL)
	{
		memset(row.options, 0, sizeof(row.options));
		row.has_unknown_options = false;
	}
	else
		resgroup_parse_options(pstate, stmt->limits, row.options);

	if (row.options[RESGROUP_OPT_PARENT] != old_parent)
		resgroup_hierarchy_check_parent(&row);
	resgroup_catalog_update(catalog, &row, resgroup_catalog_acl(catalog, row.groupid));

	if (stmt->kind == RESGROUP_STMT_RENAME)
	{
		CommandCounterIncrement();
		resgroup_defaults_rename(stmt->name, stmt->newname);
	}

	InvokeObjectPostAlterHook(ResourceGroupRelationId, row.groupid, 0);
}

static void
drop_group(ResourceGroupStmt *stmt, Relation catalog)
{
	ResGroupRow row;

	if (!begin_change(stmt, &row))
	{
		ereport(NOTICE,
				errmsg("resource group \"%s\" does not exist, skipping", stmt->name));
		return;
	}

	InvokeObjectDropHook(ResourceGroupRelationId, row.groupid, 0);

	resgroup_hierarchy_check_childless(&row);
	ResRuleAtDropGroup(row.groupid, stmt->behavior);
	resgroup_defaults_drop(stmt->name, stmt->behavior);
	DeleteSharedComments(row.groupid, ResourceGroupRelationId);
	deleteSharedDependencyRecordsFor(ResourceGroupRelationId, row.groupid, 0);
	resgroup_catalog_delete(catalog, row.groupid);
}

void
ExecResourceGroupStmt(ParseState *pstate, ResourceGroupStmt *stmt)
{
	Relation	catalog;

	resgroup_acl_check_manager(psprintf("execute %s", GetCommandTagName(ResourceGroupStmtTag(stmt))));

	catalog = table_open(ResourceGroupRelationId, RowExclusiveLock);

	if (stmt->kind == RESGROUP_STMT_CREATE)
		create_group(pstate, stmt, catalog);
	else if (stmt->kind == RESGROUP_STMT_DROP)
		drop_group(stmt, catalog);
	else
		alter_group(pstate, stmt, catalog);

	/*
	 * With no syscache, the change sends no invalidation of itself.  Standbys
	 * need one, and so does get_object_address(), to look a name up again
	 * after a lock wait.
	 */
	CacheInvalidateRelcache(catalog);

	table_close(catalog, NoLock);
}

/*-------------------------------------------------------------------------
 *
 * resgroup_acl.c
 *	  USAGE on a group, which says who may choose it.
 *
 * Upstream's GRANT needs a syscache and an owner, and groups have neither.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/catalog/resgroup_acl.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/edb_resource_group.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_authid_d.h"
#include "catalog_layer.h"
#include "resgroup/resgroup_ddl.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/memutils.h"

/* OIDs of groups known to be open to all, in TopMemoryContext */
static List *open_groups = NIL;
static uint64 invalidations = 0;

/* The caller has locked the group. */
static void
change_acl(Oid groupid, List *grantees, bool is_grant)
{
	Relation	catalog = table_open(ResourceGroupRelationId, RowExclusiveLock);
	Acl		   *acl = resgroup_catalog_acl(catalog, groupid);
	ResGroupRow row;
	Oid		   *old_members;
	Oid		   *new_members;
	int			nold_members = aclmembers(acl, &old_members);
	int			nnew_members;

	/* DROP OWNED may have waited for a DROP of the group. */
	if (resgroup_catalog_find_oid(groupid, &row))
	{
		if (acl == NULL)
			acl = make_empty_acl();
		foreach_oid(grantee, grantees)
		{
			AclItem		item = {.ai_grantee = grantee,.ai_grantor = BOOTSTRAP_SUPERUSERID};

			ACLITEM_SET_PRIVS_GOPTIONS(item, ACL_USAGE, ACL_NO_RIGHTS);
			acl = aclupdate(acl, &item, is_grant ? ACL_MODECHG_ADD : ACL_MODECHG_DEL,
							BOOTSTRAP_SUPERUSERID, DROP_RESTRICT);
		}
		resgroup_catalog_update(catalog, &row, acl);

		nnew_members = aclmembers(acl, &new_members);
		updateAclDependencies(ResourceGroupRelationId, groupid, 0, BOOTSTRAP_SUPERUSERID,
							  nold_members, old_members, nnew_members, new_members);
		CacheInvalidateRelcache(catalog);
		CommandCounterIncrement();
	}
	table_close(catalog, NoLock);
}

bool
resgroup_acl_may_manage(void)
{
	return resgroup_defaults_may_assign();
}

/* "action" completes "permission denied to". */
void
resgroup_acl_check_manager(const char *action)
{
	if (!resgroup_acl_may_manage())
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to %s", action),
				errdetail("Only roles with privileges of the \"%s\" role may manage resource groups.",
						  "pg_manage_resource_groups"));
}

/* For COMMENT */
void
ResGroupCheckOwnership(void)
{
	resgroup_acl_check_manager("comment on a resource group");
}

static void
check_statement(GrantStmt *stmt)
{
	resgroup_acl_check_manager("change privileges on a resource group");
	if (stmt->grant_option)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("resource groups have no grant option"));

	foreach_node(AccessPriv, privilege, stmt->privileges)
	{
		if (privilege->cols != NIL)
			ereport(ERROR,
					errcode(ERRCODE_INVALID_GRANT_OPERATION),
					errmsg("column privileges are only valid for relations"));
		if (strcmp(privilege->priv_name, "usage") != 0)
			ereport(ERROR,
					errcode(ERRCODE_INVALID_GRANT_OPERATION),
					errmsg("invalid privilege type %s for resource group", privilege->priv_name));
	}
}

void
ExecResourceGroupGrant(GrantStmt *stmt)
{
	List	   *grantees = NIL;

	check_statement(stmt);
	foreach_node(RoleSpec, role, stmt->grantees)
		grantees = lappend_oid(grantees, role->roletype == ROLESPEC_PUBLIC ?
							   ACL_ID_PUBLIC : get_rolespec_oid(role, false));

	foreach_ptr(Node, name, stmt->objects)
	{
		Relation	unused;
		ObjectAddress group = get_object_address(OBJECT_RESOURCE_GROUP, name, &unused,
												 RESGROUP_LOCK_ALTER, false);

		change_acl(group.objectId, grantees, stmt->is_grant);
	}
}

/* For DROP OWNED.  As upstream's, it revokes only what the caller could. */
void
RemoveRoleFromResourceGroup(Oid roleid, Oid groupid)
{
	if (!resgroup_acl_may_manage())
	{
		ereport(WARNING,
				errcode(ERRCODE_WARNING_PRIVILEGE_NOT_REVOKED),
				errmsg("no privileges could be revoked for resource group \"%s\"",
					   get_resource_group_name(groupid, false)));
		return;
	}
	LockSharedObject(ResourceGroupRelationId, groupid, 0, RESGROUP_LOCK_ALTER);
	change_acl(groupid, list_make1_oid(roleid), false);
}

static void
forget_open_groups(Datum arg, Oid relid)
{
	if (OidIsValid(relid) && relid != ResourceGroupRelationId)
		return;
	list_free(open_groups);
	open_groups = NIL;
	invalidations++;
}

/* Descendants count.  Finding out takes a scan of all stored defaults, so we remember. */
static bool
is_assigned_to_nobody(const ResGroupRow *row)
{
	static bool callback_registered = false;
	uint64		invalidations_before = invalidations;
	MemoryContext oldcontext;
	NameData	file_group;
	List	   *names;

	if (!callback_registered)
		CacheRegisterRelcacheCallback(forget_open_groups, 0);
	callback_registered = true;

	resgroup_file_read(&file_group);
	if (resgroup_hierarchy_contains(row->groupid, NameStr(file_group)))
		return false;
	if (list_member_oid(open_groups, row->groupid))
		return true;

	names = resgroup_defaults_stored_names();
	foreach_ptr(char, name, names)
	{
		if (resgroup_hierarchy_contains(row->groupid, name))
			return false;
	}

	oldcontext = MemoryContextSwitchTo(TopMemoryContext);
	if (invalidations == invalidations_before)
		open_groups = lappend_oid(open_groups, row->groupid);
	MemoryContextSwitchTo(oldcontext);
	return true;
}

/*
 * A member can take a group's places and run it into debt, and so its parents'.
 * The nearest group with privileges of its own has the last word.
 */
void
resgroup_acl_check_usage(const ResGroupRow *row)
{
	Relation	catalog = table_open(ResourceGroupRelationId, AccessShareLock);
	ResGroupRow nearest = *row;
	Acl		   *acl;
	bool		allowed;

	do
	{
		acl = resgroup_catalog_acl(catalog, nearest.groupid);
		allowed = acl == NULL ? is_assigned_to_nobody(&nearest) :
			aclmask(acl, GetUserId(), BOOTSTRAP_SUPERUSERID, ACL_USAGE, ACLMASK_ANY) != 0;
	} while (allowed && acl == NULL && resgroup_hierarchy_find_parent(&nearest, &nearest));
	table_close(catalog, AccessShareLock);

	if (!allowed)
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for resource group \"%s\"", NameStr(row->name)),
				nearest.groupid != row->groupid ?
				errdetail("Its ancestor \"%s\" is closed to you.", NameStr(nearest.name)) :
				acl == NULL ? errdetail("The group is assigned to others.") : 0,
				errhint("Choosing it takes the %s privilege on it.", "USAGE"));
}

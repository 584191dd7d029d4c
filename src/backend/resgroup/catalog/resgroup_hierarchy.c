/*-------------------------------------------------------------------------
 *
 * resgroup_hierarchy.c
 *	  Keeping the groups a forest of bounded depth.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/catalog/resgroup_hierarchy.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/edb_resource_group.h"
#include "catalog_layer.h"
#include "storage/lmgr.h"
#include "utils/inval.h"

static Oid
parent_of(const ResGroupRow *row)
{
	return row->options[RESGROUP_OPT_PARENT];
}

bool
resgroup_hierarchy_find_parent(const ResGroupRow *row, ResGroupRow *parent)
{
	return OidIsValid(parent_of(row)) && resgroup_catalog_find_oid(parent_of(row), parent);
}

/* Is the named group this one, or a descendant of it? */
bool
resgroup_hierarchy_contains(Oid groupid, const char *name)
{
	ResGroupRow row;
	bool		found = name[0] != '\0' && resgroup_catalog_find_name(name, NULL, &row);

	while (found && row.groupid != groupid)
	{
		CHECK_FOR_INTERRUPTS();
		found = resgroup_hierarchy_find_parent(&row, &row);
	}
	return found;
}

/* Levels from a group down to its furthest descendant, itself included */
static int
height_of(Oid groupid, List *children)
{
	int			below = 0;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	foreach_ptr(ResGroupRow, child, children)
	{
		if (parent_of(child) == groupid)
		{
			int			height = height_of(child->groupid, children);

			below = Max(below, height);
		}
	}
	return below + 1;
}

/*
 * A group is about to get a parent, which the caller has locked against DROP.
 * One that is new has no descendants, and so spares the scan for them.
 */
void
resgroup_hierarchy_check_parent(const ResGroupRow *row)
{
	ResGroupRow ancestor = *row;
	int			levels = 1;

	if (!OidIsValid(parent_of(row)))
		return;

	/* The parent may no longer be open to all. */
	CacheInvalidateRelcacheByRelid(ResourceGroupRelationId);

	/* Two changes that are each harmless could together close a circle. */
	LockSharedObject(ResourceGroupRelationId, InvalidOid, 0, ExclusiveLock);

	for (; levels <= RESGROUP_MAX_DEPTH && OidIsValid(parent_of(&ancestor)); levels++)
	{
		if (parent_of(&ancestor) == row->groupid)
			ereport(ERROR,
					errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
					errmsg("resource group \"%s\" cannot be its own ancestor", NameStr(row->name)));
		if (!resgroup_catalog_find_oid(parent_of(&ancestor), &ancestor))
			elog(ERROR, "could not find tuple for resource group %u", parent_of(&ancestor));
	}
	if (resgroup_catalog_find_oid(row->groupid, &ancestor))
		levels += height_of(row->groupid, resgroup_catalog_all()) - 1;
	if (levels > RESGROUP_MAX_DEPTH)
		ereport(ERROR,
				errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("resource groups cannot be nested more than %d deep", RESGROUP_MAX_DEPTH));
}

/* Not even CASCADE drops children or frees them: either would lift limits. */
void
resgroup_hierarchy_check_childless(const ResGroupRow *row)
{
	List	   *rows = resgroup_catalog_all();

	foreach_ptr(ResGroupRow, other, rows)
	{
		if (parent_of(other) == row->groupid)
			ereport(ERROR,
					errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					errmsg("cannot drop resource group \"%s\" because it is the parent of \"%s\"",
						   NameStr(row->name), NameStr(other->name)),
					errhint("Drop its children first, or change their \"%s\".", "parent"));
	}
	list_free_deep(rows);
}

/*-------------------------------------------------------------------------
 *
 * catalog_layer.h
 *	  Rows, DDL, stored defaults, and carrying changes to shared memory.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/catalog/catalog_layer.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef CATALOG_LAYER_H
#define CATALOG_LAYER_H

#include "../enforce/enforce_layer.h"
#include "parser/parse_node.h"
#include "utils/acl.h"
#include "utils/relcache.h"

/*
 * Locks on a group.  None conflicts with AccessShareLock, which any role can
 * take through pg_get_object_address() and keep.
 */
#define RESGROUP_LOCK_NAME		RowShareLock	/* to store its name */
#define RESGROUP_LOCK_ALTER		ShareUpdateExclusiveLock
#define RESGROUP_LOCK_REMOVE	ExclusiveLock	/* to drop or rename it */

/* resgroup_acl.c */
extern bool resgroup_acl_may_manage(void);
extern void resgroup_acl_check_manager(const char *action);
extern void resgroup_acl_check_usage(const ResGroupRow *row);

/* resgroup_catalog.c */
extern bool resgroup_catalog_find_name(const char *name, Snapshot snapshot, ResGroupRow *row);
extern bool resgroup_catalog_find_oid(Oid groupid, ResGroupRow *row);
extern List *resgroup_catalog_all(void);
extern void resgroup_catalog_insert(Relation catalog, const ResGroupRow *row);
extern Acl *resgroup_catalog_acl(Relation catalog, Oid groupid);
extern void resgroup_catalog_update(Relation catalog, const ResGroupRow *row, const Acl *acl);
extern void resgroup_catalog_delete(Relation catalog, Oid groupid);

/* resgroup_ddl_xact.c */
extern void resgroup_ddl_xact_note(const ResGroupRow *row, bool created);
extern bool resgroup_ddl_xact_committed_row(Oid groupid, ResGroupRow *row);

/* resgroup_defaults.c */
extern char *resgroup_defaults_of(Oid databaseid, Oid roleid);
extern List *resgroup_defaults_stored_names(void);
extern void resgroup_defaults_rename(const char *name, char *newname);
extern void resgroup_defaults_drop(const char *name, DropBehavior behavior);
extern void resgroup_defaults_store(Oid databaseid, Oid roleid, char *setting, char *value);
extern bool resgroup_defaults_may_override(void);
extern bool resgroup_defaults_may_assign(void);

/* resgroup_hierarchy.c */
extern bool resgroup_hierarchy_find_parent(const ResGroupRow *row, ResGroupRow *parent);
extern bool resgroup_hierarchy_contains(Oid groupid, const char *name);
extern void resgroup_hierarchy_check_parent(const ResGroupRow *row);
extern void resgroup_hierarchy_check_childless(const ResGroupRow *row);

/* resgroup_load.c */
typedef enum ResGroupLoadResult
{
	RESGROUP_LOADED,
	RESGROUP_MISSING,
	RESGROUP_NO_SLOT,
} ResGroupLoadResult;

extern ResGroupLoadResult resgroup_load(Oid groupid, bool may_read, ResGroupHandle *group);
extern void resgroup_load_all(void);
extern void resgroup_load_again(Oid groupid);

/* resgroup_parse.c */
extern void resgroup_parse_options(ParseState *pstate, List *settings, double *options);

/* resgroup_replay.c */
extern void resgroup_replay_log(Oid groupid, const ResGroupRow *row);

#endif							/* CATALOG_LAYER_H */

/*-------------------------------------------------------------------------
 *
 * resgroup_guc.h
 *	  The resource manager's settings, and their stored defaults.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/include/resgroup/resgroup_guc.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef RESGROUP_GUC_H
#define RESGROUP_GUC_H

#include "utils/guc.h"

#define RESGROUP_SETTING "edb_resource_group"
#define RESGROUP_KEY_SETTING "resource_group_key"

extern PGDLLIMPORT char *edb_resource_group;
extern PGDLLIMPORT int edb_max_resource_groups;
extern PGDLLIMPORT char *resource_group_key;
extern PGDLLIMPORT int max_resource_group_tenants;
extern PGDLLIMPORT int log_resource_group_waits;
extern PGDLLIMPORT bool debug_hide_throttle_time;

extern bool check_resource_group(char **newval, void **extra, GucSource source);
extern void assign_resource_group(const char *newval, void *extra);
extern const char *show_resource_group(void);
extern bool check_resource_group_key(char **newval, void **extra, GucSource source);
extern void assign_resource_group_key(const char *newval, void *extra);

extern bool ResGroupMayAssign(const char *setting);
extern bool ResGroupDefaultIsProtected(const char *setting);
extern void ResGroupCheckDefaultChange(const char *setting, const char *value);
extern void ResGroupCheckSystemChange(const char *setting, const char *value);
extern void ResGroupAssignNewRole(Oid roleid);
extern void ResGroupAssignNewDatabase(Oid databaseid);

#endif							/* RESGROUP_GUC_H */

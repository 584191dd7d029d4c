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

extern PGDLLIMPORT char *edb_resource_group;
extern PGDLLIMPORT int edb_max_resource_groups;
extern PGDLLIMPORT bool debug_hide_throttle_time;

extern bool check_resource_group(char **newval, void **extra, GucSource source);
extern void assign_resource_group(const char *newval, void *extra);
extern const char *show_resource_group(void);

extern bool ResGroupDefaultIsProtected(const char *setting);
extern void ResGroupCheckDefaultChange(const char *setting, const char *value);
extern void ResGroupCheckSystemChange(const char *setting, const char *value);
extern void ResGroupAssignNewRole(Oid roleid);
extern void ResGroupAssignNewDatabase(Oid databaseid);

#endif							/* RESGROUP_GUC_H */

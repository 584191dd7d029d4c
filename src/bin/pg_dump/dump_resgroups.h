/*-------------------------------------------------------------------------
 *
 * dump_resgroups.h
 *	  Resource groups and rules in pg_dump and pg_dumpall.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/bin/pg_dump/dump_resgroups.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef DUMP_RESGROUPS_H
#define DUMP_RESGROUPS_H

#include "libpq-fe.h"

struct Archive;
struct _dumpableObject;

extern int	no_resource_groups;

extern bool omitResourceGroupSetting(const char *setting);
extern bool omitResourceGroupRole(const char *name);
extern bool omitResourceGroupObject(struct Archive *fout, const struct _dumpableObject *dobj);
extern const char *resourceGroupMembershipFilter(void);

extern void dropResourceRules(PGconn *conn, FILE *out, bool if_exists);
extern void dropResourceGroups(PGconn *conn, FILE *out, bool if_exists);
extern void dumpResourceGroups(PGconn *conn, FILE *out, bool clean, bool comments);
extern void dumpResourceGroupPrivileges(PGconn *conn, FILE *out);
extern void dumpResourceRules(PGconn *conn, FILE *out, const char *restrict_key,
							  bool after_databases, bool clean, bool comments);

#endif							/* DUMP_RESGROUPS_H */

/*-------------------------------------------------------------------------
 *
 * dump_resgroups.h
 *	  Resource groups in pg_dump and pg_dumpall.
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

struct _dumpableObject;

extern int	no_resource_groups;

extern bool omitResourceGroupSetting(const char *setting);
extern bool omitResourceGroupObject(const struct _dumpableObject *dobj);

extern void dropResourceGroups(PGconn *conn, FILE *out, bool if_exists);
extern void dumpResourceGroups(PGconn *conn, FILE *out, bool clean, bool comments);
extern void dumpResourceGroupPrivileges(PGconn *conn, FILE *out);

#endif							/* DUMP_RESGROUPS_H */

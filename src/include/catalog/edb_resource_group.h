/*-------------------------------------------------------------------------
 *
 * edb_resource_group.h
 *	  Definition of the "resource group" system catalog.
 *
 * The Catalog.pm module reads this file and derives schema information.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/include/catalog/edb_resource_group.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef EDB_RESOURCE_GROUP_H
#define EDB_RESOURCE_GROUP_H

#include "catalog/edb_resource_group_d.h"	/* IWYU pragma: export */
#include "catalog/genbki.h"

CATALOG(edb_resource_group,8700,ResourceGroupRelationId) BKI_SHARED_RELATION
{
	Oid			oid;			/* oid */
	NameData	rgrpname;		/* name of the group */
	float8		rgrpcpuratelimit;	/* cores, or 0 */
	float8		rgrpdirtyratelimit; /* kB/s, or 0 */

#ifdef CATALOG_VARLEN			/* variable-length fields start here */
	text		rgrpoptions[1]; /* other limits that are set, as name=value */
	aclitem		rgrpacl[1];		/* who may choose it; null until a GRANT or
								 * REVOKE */
#endif
} FormData_edb_resource_group;

typedef FormData_edb_resource_group *Form_edb_resource_group;

DECLARE_TOAST_WITH_MACRO(edb_resource_group, 8701, 8702, ResourceGroupToastTable, ResourceGroupToastIndex);

DECLARE_UNIQUE_INDEX_PKEY(edb_resource_group_oid_index, 8703, ResourceGroupOidIndexId, edb_resource_group, btree(oid oid_ops));
DECLARE_UNIQUE_INDEX(edb_resource_group_name_index, 8704, ResourceGroupNameIndexId, edb_resource_group, btree(rgrpname name_ops));

extern Oid	get_resource_group_oid(const char *name, bool missing_ok);
extern char *get_resource_group_name(Oid groupid, bool missing_ok);

#endif							/* EDB_RESOURCE_GROUP_H */

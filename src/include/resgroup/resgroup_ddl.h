/*-------------------------------------------------------------------------
 *
 * resgroup_ddl.h
 *	  CREATE, ALTER and DROP RESOURCE GROUP, and GRANT on one.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/include/resgroup/resgroup_ddl.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef RESGROUP_DDL_H
#define RESGROUP_DDL_H

#include "nodes/resgroupnodes.h"
#include "parser/parse_node.h"
#include "tcop/cmdtag.h"

extern void ExecResourceGroupStmt(ParseState *pstate, ResourceGroupStmt *stmt);
extern void ExecResourceGroupGrant(GrantStmt *stmt);
extern void RemoveRoleFromResourceGroup(Oid roleid, Oid groupid);
extern void ResGroupCheckOwnership(void);
extern CommandTag ResourceGroupStmtTag(ResourceGroupStmt *stmt);

#endif							/* RESGROUP_DDL_H */

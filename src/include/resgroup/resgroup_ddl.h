/*-------------------------------------------------------------------------
 *
 * resgroup_ddl.h
 *	  CREATE, ALTER and DROP RESOURCE GROUP.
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
extern CommandTag ResourceGroupStmtTag(ResourceGroupStmt *stmt);

#endif							/* RESGROUP_DDL_H */

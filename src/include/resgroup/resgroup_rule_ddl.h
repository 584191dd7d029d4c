/*-------------------------------------------------------------------------
 *
 * resgroup_rule_ddl.h
 *	  The statements on resource rules, and what rules depend on.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/include/resgroup/resgroup_rule_ddl.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef RESGROUP_RULE_DDL_H
#define RESGROUP_RULE_DDL_H

#include "catalog/objectaddress.h"
#include "nodes/resgroupnodes.h"
#include "parser/parse_node.h"
#include "tcop/cmdtag.h"

extern void ExecResourceRuleStmt(ParseState *pstate, ResourceRuleStmt *stmt);
extern CommandTag ResourceRuleStmtTag(ResourceRuleStmt *stmt);
extern void ResRuleCheckOwnership(Oid ruleid);

extern void ResRuleAtDropRole(Oid roleid);
extern void ResRuleAtDropDatabase(const char *name);
extern void ResRuleAtRenameDatabase(const char *name, const char *newname);
extern void ResRuleAtDropGroup(Oid groupid, DropBehavior behavior);

#endif							/* RESGROUP_RULE_DDL_H */

/*-------------------------------------------------------------------------
 *
 * resgroupnodes.h
 *	  Parse nodes of the statements on resource groups and rules.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/include/nodes/resgroupnodes.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef RESGROUPNODES_H
#define RESGROUPNODES_H

#include "nodes/parsenodes.h"

typedef enum ResourceGroupStmtKind
{
	RESGROUP_STMT_CREATE,
	RESGROUP_STMT_SET,
	RESGROUP_STMT_RESET_ALL,
	RESGROUP_STMT_RENAME,
	RESGROUP_STMT_DROP,
} ResourceGroupStmtKind;

typedef struct ResourceGroupStmt
{
	/* well clear of the numbers that minor releases may append */
	pg_node_attr(nodetag_number(870))

	NodeTag		type;
	ResourceGroupStmtKind kind;
	char	   *name;
	bool		skip_ok;		/* IF EXISTS or IF NOT EXISTS */
	List	   *limits;			/* DefElems; a NULL arg means DEFAULT */
	char	   *newname;		/* for RENAME */
	DropBehavior behavior;		/* for DROP */
} ResourceGroupStmt;

extern ResourceGroupStmt *makeResourceGroupStmt(ResourceGroupStmtKind kind,
												char *name, bool skip_ok);

typedef enum ResourceRuleStmtKind
{
	RESRULE_STMT_CREATE,
	RESRULE_STMT_RENAME,
	RESRULE_STMT_DROP,
} ResourceRuleStmtKind;

typedef struct ResourceRuleStmt
{
	pg_node_attr(nodetag_number(871))

	NodeTag		type;
	ResourceRuleStmtKind kind;
	char	   *name;
	bool		replace;		/* OR REPLACE */
	bool		missing_ok;		/* IF EXISTS */
	List	   *conditions;		/* ResourceRuleConditions */
	char		action;			/* as in the catalog */
	char	   *group;			/* for MOVE TO */
	char	   *newname;		/* for RENAME */
} ResourceRuleStmt;

typedef struct ResourceRuleCondition
{
	pg_node_attr(nodetag_number(872))

	NodeTag		type;
	char	   *subject;
	char	   *field;			/* the NAME of tag.NAME, or NULL */
	char	   *opname;
	Node	   *value;			/* an Integer, Float or String */
	ParseLoc	location;
} ResourceRuleCondition;

extern ResourceRuleStmt *makeResourceRuleStmt(ResourceRuleStmtKind kind, char *name);

#endif							/* RESGROUPNODES_H */

/*-------------------------------------------------------------------------
 *
 * resgroupnodes.h
 *	  Parse node of the resource group statements.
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

#endif							/* RESGROUPNODES_H */

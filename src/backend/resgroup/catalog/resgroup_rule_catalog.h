/*-------------------------------------------------------------------------
 *
 * resgroup_rule_catalog.h
 *	  Rows of rules, their syntax, and carrying them to shared memory.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/catalog/resgroup_rule_catalog.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef RESGROUP_RULE_CATALOG_H
#define RESGROUP_RULE_CATALOG_H

#include "../shared/resgroup_rule_shared.h"
#include "catalog_layer.h"

/* The values of backend_type that rules apply to */
#define RESRULE_BACKEND_TYPES \
	"client backend", "walsender", "autovacuum worker", \
	"logical replication apply worker", "logical replication parallel worker", \
	"logical replication tablesync worker"

/* A row of the catalog */
typedef struct ResRuleRow
{
	Oid			ruleid;
	NameData	name;
	Oid			groupid;
	char		action;
	bool		by_superuser;
	List	   *conditions;		/* strings, in their stored form */
	ItemPointerData tid;
} ResRuleRow;

/* resgroup_rule_catalog.c */
extern ResRuleRow *resrule_catalog_find(Oid ruleid);
extern List *resrule_catalog_all(void);
extern void resrule_catalog_store(ResRuleRow *row);
extern void resrule_catalog_delete(const ResRuleRow *row);

/* resgroup_rule_publish.c */
extern void resrule_publish_begin_change(void);
extern void resrule_publish_if_stale(void);

/* resgroup_rule_syntax.c */
extern List *resrule_syntax_parse(ParseState *pstate, List *conditions);
extern char *resrule_syntax_deparse(List *conditions);
extern Oid	resrule_syntax_lock_group(char *name);

#endif							/* RESGROUP_RULE_CATALOG_H */

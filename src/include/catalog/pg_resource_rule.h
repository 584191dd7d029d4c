/*-------------------------------------------------------------------------
 *
 * pg_resource_rule.h
 *	  Definition of the "resource rule" system catalog.
 *
 * The Catalog.pm module reads this file and derives schema information.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/include/catalog/pg_resource_rule.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef PG_RESOURCE_RULE_H
#define PG_RESOURCE_RULE_H

#include "catalog/genbki.h"
#include "catalog/pg_resource_rule_d.h" /* IWYU pragma: export */

CATALOG(pg_resource_rule,8730,ResourceRuleRelationId) BKI_SHARED_RELATION
{
	Oid			oid;			/* oid */
	NameData	rrulname;		/* name of the rule */
	Oid			rrulgroup;		/* where it moves statements, or 0 */
	char		rrulaction;		/* see RESRULE_ACTION_* below */
	bool		rrulsuper;		/* was it made by a superuser? */

#ifdef CATALOG_VARLEN			/* variable-length fields start here */
	/* each is "subject operator value" */
	text		rrulconditions[1] BKI_FORCE_NOT_NULL;
#endif
} FormData_pg_resource_rule;

typedef FormData_pg_resource_rule *Form_pg_resource_rule;

DECLARE_TOAST_WITH_MACRO(pg_resource_rule, 8731, 8732, ResourceRuleToastTable, ResourceRuleToastIndex);

DECLARE_UNIQUE_INDEX_PKEY(pg_resource_rule_oid_index, 8733, ResourceRuleOidIndexId, pg_resource_rule, btree(oid oid_ops));
DECLARE_UNIQUE_INDEX(pg_resource_rule_name_index, 8734, ResourceRuleNameIndexId, pg_resource_rule, btree(rrulname name_ops));

#ifdef EXPOSE_TO_CLIENT_CODE

#define RESRULE_ACTION_MOVE		'm'
#define RESRULE_ACTION_CANCEL	'c'
#define RESRULE_ACTION_LOG		'l'

#endif							/* EXPOSE_TO_CLIENT_CODE */

extern Oid	get_resource_rule_oid(const char *name, bool missing_ok);
extern char *get_resource_rule_name(Oid ruleid, bool missing_ok);

#endif							/* PG_RESOURCE_RULE_H */

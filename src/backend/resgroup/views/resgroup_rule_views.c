/*-------------------------------------------------------------------------
 *
 * resgroup_rule_views.c
 *	  The SQL functions behind the views of rules.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/views/resgroup_rule_views.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "../catalog/resgroup_rule_catalog.h"
#include "catalog/pg_authid_d.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

Datum
pg_get_resource_rule_conditions(PG_FUNCTION_ARGS)
{
	ResRuleRow *row = resrule_catalog_find(PG_GETARG_OID(0));
	char	   *sql = row ? resrule_syntax_deparse(row->conditions) : NULL;

	if (sql == NULL)
		PG_RETURN_NULL();
	PG_RETURN_TEXT_P(cstring_to_text(sql));
}

/* A conversion could fail, and so let anyone break the view. */
static Datum
query_text(ResRuleMatch *match)
{
	for (char *c = match->query; match->encoding != GetDatabaseEncoding() && *c != '\0'; c++)
	{
		if (IS_HIGHBIT_SET(*c))
			*c = '?';
	}
	return CStringGetTextDatum(match->query);
}

/*
 * Those who manage rules see their effect, but a statement's text can hold a
 * secret, and so takes what it takes in pg_stat_activity.
 */
Datum
pg_stat_get_resource_rules(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;
	bool		reads_all = has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS);
	bool		sees_use = reads_all || resgroup_acl_may_manage();
	List	   *rows = resrule_catalog_all();

	InitMaterializedSRF(fcinfo, 0);

	foreach_ptr(ResRuleRow, row, rows)
	{
		ResRuleMatch latest = {0};
		int64		matches = resrule_store_read(row->ruleid, &latest);
		bool		sees_text = matches > 0 && (reads_all || has_privs_of_role(GetUserId(), latest.roleid));
		bool		hides = !(sees_text || (sees_use && matches > 0));
		Datum		values[] = {
			ObjectIdGetDatum(row->ruleid),
			Int64GetDatum(matches),
			TimestampTzGetDatum(latest.at),
			Int32GetDatum(latest.pid),
			ObjectIdGetDatum(latest.roleid),
			ObjectIdGetDatum(latest.databaseid),
			Int64GetDatum(latest.query_id),
			query_text(&latest),
		};
		bool		nulls[lengthof(values)] = {
			false, !sees_use, hides, hides, hides, hides, hides || latest.query_id == 0, !sees_text,
		};

		tuplestore_putvalues(rsinfo->setResult, rsinfo->setDesc, values, nulls);
	}
	return (Datum) 0;
}

/*-------------------------------------------------------------------------
 *
 * describe_resgroups.c
 *	  Resource groups in psql: \dRg, and what tab completion needs.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/bin/psql/describe_resgroups.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres_fe.h"

#include "common.h"
#include "common/logging.h"
#include "describe_resgroups.h"
#include "fe_utils/string_utils.h"
#include "settings.h"

const char *const resource_group_limit_names[] = {
#define RESGROUP_OPTION(symbol, name, kind, attnum) name,
#include "resgroup/resgroup_optionlist.h"
#undef RESGROUP_OPTION
	NULL
};

static const char *const probe =
"SELECT 1 FROM pg_catalog.pg_class WHERE relname = 'edb_resource_group' AND relisshared";

/* Silent, and harmless to an open transaction on a server that has none. */
bool
serverHasResourceGroups(void)
{
	PGresult   *res = PQexec(pset.db, probe);
	bool		found = PQntuples(res) > 0;

	PQclear(res);
	return found;
}

static void
append_columns(PQExpBuffer buf, bool verbose)
{
	appendPQExpBuffer(buf,
					  "SELECT g.rgrpname AS \"%s\",\n"
					  "  pg_catalog.concat_ws(E'\\n',\n"
					  "    'cpu_rate_limit=' || NULLIF(g.rgrpcpuratelimit, 0),\n"
					  "    'dirty_rate_limit=' || NULLIF(g.rgrpdirtyratelimit, 0),\n"
					  "    pg_catalog.array_to_string(g.rgrpoptions, E'\\n')) AS \"%s\"",
					  _("Name"), _("Limits"));

	/* By way of JSON, since Sluice 0.1 has no rgrpacl. */
	if (verbose)
		appendPQExpBuffer(buf,
						  ",\n  a.active_processes AS \"%s\",\n"
						  "  pg_catalog.array_to_string(ARRAY(SELECT pg_catalog.jsonb_array_elements_text(\n"
						  "    NULLIF(pg_catalog.to_jsonb(g) -> 'rgrpacl', 'null'))), E'\\n') AS \"%s\",\n"
						  "  pg_catalog.shobj_description(g.oid, 'edb_resource_group') AS \"%s\"",
						  _("Processes"), _("Access privileges"), _("Description"));
}

/* \dRg */
bool
listResourceGroups(const char *pattern, bool verbose)
{
	printQueryOpt options = pset.popt;
	PQExpBufferData buf;
	PGresult   *res = PSQLexec(probe);
	bool		supported = PQntuples(res) > 0;
	int			dots;

	if (res == NULL)
		return false;
	PQclear(res);
	if (!supported)
	{
		pg_log_error("The server does not support resource groups.");
		return true;
	}

	initPQExpBuffer(&buf);
	append_columns(&buf, verbose);
	appendPQExpBufferStr(&buf,
						 "\nFROM pg_catalog.edb_resource_group g\n"
						 "  JOIN pg_catalog.edb_all_resource_groups a ON a.group_name = g.rgrpname\n");
	processSQLNamePattern(pset.db, &buf, pattern, false, false,
						  NULL, "g.rgrpname", NULL, NULL, NULL, &dots);
	appendPQExpBufferStr(&buf, "ORDER BY 1;");

	if (dots > 0)
		pg_log_error("improper qualified name (too many dotted names): %s", pattern);
	res = dots > 0 ? NULL : PSQLexec(buf.data);
	termPQExpBuffer(&buf);
	if (res == NULL)
		return false;

	options.title = _("List of resource groups");
	printQuery(res, &options, pset.queryFout, false, pset.logfile);
	PQclear(res);
	return true;
}

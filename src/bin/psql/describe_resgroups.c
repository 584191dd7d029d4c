/*-------------------------------------------------------------------------
 *
 * describe_resgroups.c
 *	  Resource groups and rules in psql: \dRg, \dRr, and what tab completion needs.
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

const char *const resource_rule_subject_names[] = {
#define RESRULE_SUBJECT(symbol, name, type) name,
#include "resgroup/resgroup_rule_subjects.h"
#undef RESRULE_SUBJECT
	NULL
};

#define PROBE(catalog) \
	"SELECT 1 FROM pg_catalog.pg_class WHERE relname = '" catalog "' AND relisshared"

/* Silent, and harmless to an open transaction on a server that has none. */
static bool
server_has(const char *probe)
{
	PGresult   *res = PQexec(pset.db, probe);
	bool		found = PQntuples(res) > 0;

	PQclear(res);
	return found;
}

bool
serverHasResourceGroups(void)
{
	return server_has(PROBE("edb_resource_group"));
}

bool
serverHasResourceRules(void)
{
	return server_has(PROBE("pg_resource_rule"));
}

/* The unit in which an option of this kind is stored, if it has one */
static const char *
unit_of(const char *kind)
{
	static const char *const units[][2] = {
		{"CORES", "cores"}, {"KB_PER_S", "kB/s"}, {"MS", "ms"}, {"SIZE", "kB"},
	};

	for (int i = 0; i < lengthof(units); i++)
	{
		if (strcmp(kind, units[i][0]) == 0)
			return units[i][1];
	}
	return NULL;
}

/* An expression that shows the value "v" of the option named "k" */
static void
append_option_value(PQExpBuffer buf)
{
	static const char *const options[][2] = {
#define RESGROUP_OPTION(symbol, name, kind, attnum) {name, #kind},
#include "resgroup/resgroup_optionlist.h"
#undef RESGROUP_OPTION
	};

	appendPQExpBufferStr(buf,
						 "CASE k\n"
						 "      WHEN 'parent' THEN (SELECT pg_catalog.quote_ident(p.rgrpname)\n"
						 "        FROM pg_catalog.edb_resource_group p WHERE p.oid = v::pg_catalog.oid)\n");
	for (int i = 0; i < lengthof(options); i++)
	{
		const char *unit = unit_of(options[i][1]);

		if (unit == NULL)
			continue;
		appendPQExpBuffer(buf, "      WHEN '%s' THEN ", options[i][0]);

		/* Rates are not rounded, and their kB is not pg_size_pretty()'s. */
		if (strcmp(unit, "kB") == 0)
			appendPQExpBufferStr(buf, "pg_catalog.pg_size_pretty(pg_catalog.round(v::pg_catalog.numeric * 1024))\n");
		else
			appendPQExpBuffer(buf, "v || ' %s'\n", unit);
	}
	appendPQExpBufferStr(buf, "      ELSE v END");
}

static void
append_group_query(PQExpBuffer buf, bool verbose)
{
	appendPQExpBuffer(buf,
					  "SELECT g.rgrpname AS \"%s\",\n"
					  "  pg_catalog.array_to_string(ARRAY(SELECT k || '=' || ",
					  _("Name"));
	append_option_value(buf);
	appendPQExpBuffer(buf,
					  "\n    FROM pg_catalog.unnest(ARRAY['cpu_rate_limit=' || NULLIF(g.rgrpcpuratelimit, 0),\n"
					  "        'dirty_rate_limit=' || NULLIF(g.rgrpdirtyratelimit, 0)] || g.rgrpoptions)\n"
					  "        WITH ORDINALITY AS o(option, n),\n"
					  "      pg_catalog.split_part(option, '=', 1) AS k,\n"
					  "      pg_catalog.split_part(option, '=', 2) AS v\n"
					  "    ORDER BY n), E'\\n') AS \"%s\"",
					  _("Limits"));

	/* By way of JSON, since Sluice 0.1 has no rgrpacl. */
	if (verbose)
		appendPQExpBuffer(buf,
						  ",\n  a.active_processes AS \"%s\",\n"
						  "  pg_catalog.array_to_string(ARRAY(SELECT pg_catalog.jsonb_array_elements_text(\n"
						  "    NULLIF(pg_catalog.to_jsonb(g) -> 'rgrpacl', 'null'))), E'\\n') AS \"%s\",\n"
						  "  pg_catalog.shobj_description(g.oid, 'edb_resource_group') AS \"%s\"",
						  _("Processes"), _("Access privileges"), _("Description"));

	appendPQExpBufferStr(buf, "\nFROM pg_catalog.edb_resource_group g\n");
	if (verbose)
		appendPQExpBufferStr(buf,
							 "  LEFT JOIN pg_catalog.edb_all_resource_groups a ON a.group_name = g.rgrpname\n");
}

static void
append_rule_query(PQExpBuffer buf, bool verbose)
{
	appendPQExpBuffer(buf,
					  "SELECT r.rule_name AS \"%s\",\n"
					  "  r.conditions AS \"%s\",\n"
					  "  pg_catalog.concat(r.action, ' TO ' || pg_catalog.quote_ident(r.group_name)) AS \"%s\"",
					  _("Name"), _("When"), _("Then"));
	if (verbose)
		appendPQExpBuffer(buf,
						  ",\n  r.by_superuser AS \"%s\",\n"
						  "  s.matches AS \"%s\",\n"
						  "  pg_catalog.shobj_description(c.oid, 'pg_resource_rule') AS \"%s\"",
						  _("Superusers too"), _("Matches"), _("Description"));

	appendPQExpBufferStr(buf, "\nFROM pg_catalog.pg_resource_rules r\n");
	if (verbose)
		appendPQExpBufferStr(buf,
							 "  JOIN pg_catalog.pg_resource_rule c ON c.rrulname = r.rule_name\n"
							 "  LEFT JOIN pg_catalog.pg_stat_resource_rules s ON s.rule_name = r.rule_name\n");
}

typedef struct Listing
{
	const char *probe;
	const char *unsupported;
	const char *title;
	const char *name_column;
	void		(*append_query) (PQExpBuffer buf, bool verbose);
} Listing;

static bool
list_objects(const Listing *listing, const char *pattern, bool verbose)
{
	printQueryOpt options = pset.popt;
	PQExpBufferData buf;
	PGresult   *res = PSQLexec(listing->probe);
	bool		supported = PQntuples(res) > 0;
	int			dots;

	if (res == NULL)
		return false;
	PQclear(res);
	if (!supported)
	{
		pg_log_error("%s", listing->unsupported);
		return true;
	}

	initPQExpBuffer(&buf);
	listing->append_query(&buf, verbose);
	processSQLNamePattern(pset.db, &buf, pattern, false, false,
						  NULL, listing->name_column, NULL, NULL, NULL, &dots);
	appendPQExpBufferStr(&buf, "ORDER BY 1;");

	if (dots > 0)
		pg_log_error("improper qualified name (too many dotted names): %s", pattern);
	res = dots > 0 ? NULL : PSQLexec(buf.data);
	termPQExpBuffer(&buf);
	if (res == NULL)
		return false;

	options.title = unconstify(char *, listing->title);
	printQuery(res, &options, pset.queryFout, false, pset.logfile);
	PQclear(res);
	return true;
}

/* \dRg */
bool
listResourceGroups(const char *pattern, bool verbose)
{
	Listing		groups = {
		PROBE("edb_resource_group"), _("The server does not support resource groups."),
		_("List of resource groups"), "g.rgrpname", append_group_query
	};

	return list_objects(&groups, pattern, verbose);
}

/* \dRr */
bool
listResourceRules(const char *pattern, bool verbose)
{
	Listing		rules = {
		PROBE("pg_resource_rule"), _("The server does not support resource rules."),
		_("List of resource rules"), "r.rule_name", append_rule_query
	};

	return list_objects(&rules, pattern, verbose);
}

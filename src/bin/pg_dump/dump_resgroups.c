/*-------------------------------------------------------------------------
 *
 * dump_resgroups.c
 *	  Resource groups and rules in pg_dump and pg_dumpall.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/bin/pg_dump/dump_resgroups.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres_fe.h"

#include "access/transam.h"
#include "connectdb.h"
#include "dump_resgroups.h"
#include "fe_utils/string_utils.h"
#include "mb/pg_wchar.h"
#include "pg_backup_db.h"
#include "pg_dump.h"

/* The block that holds Sluice's catalogs, functions and role */
#define FIRST_SLUICE_OID	8700
#define LAST_SLUICE_OID		8749
#define SLUICE_OID_PATTERN	"87[0-4][0-9]"

#define MANAGER_ROLE		"pg_manage_resource_groups"

/* --no-resource-groups: make a dump that unpatched PostgreSQL can restore */
int			no_resource_groups = 0;

/*
 * Should this "name" or "name=value" be left out?  The server cannot say which
 * settings are ours, so they go by their names.  Those with a dot are not.
 */
bool
omitResourceGroupSetting(const char *setting)
{
	char	   *name;
	bool		is_ours;

	if (!no_resource_groups)
		return false;
	name = pnstrdup(setting, strcspn(setting, "="));
	is_ours = strchr(name, '.') == NULL &&
		(strstr(name, "resource_group") != NULL || strstr(name, "throttle") != NULL ||
		 strcmp(name, "paced_standby_names") == 0);
	free(name);
	return is_ours;
}

/* Should grants of and to this role be left out? */
bool
omitResourceGroupRole(const char *name)
{
	return no_resource_groups && strcmp(name, MANAGER_ROLE) == 0;
}

/* A condition on pg_auth_members, as "a", for the grants that are dumped */
const char *
resourceGroupMembershipFilter(void)
{
	return !no_resource_groups ? "" :
		" AND NOT EXISTS (SELECT FROM pg_catalog.pg_roles WHERE rolname = '" MANAGER_ROLE "' "
		"AND oid IN (a.roleid, a.member, a.grantor)) ";
}

/* initdb numbers the views, so they are known by what they read. */
static bool
is_our_view(Archive *fout, Oid oid)
{
	char	   *query = psprintf("SELECT 1 FROM pg_catalog.pg_rewrite WHERE ev_class = %u "
								 "AND ev_action::pg_catalog.text ~ ':(funcid|relid) " SLUICE_OID_PATTERN " '",
								 oid);
	PGresult   *res = ExecuteSqlQuery(fout, query, PGRES_TUPLES_OK);
	bool		found = PQntuples(res) > 0;

	PQclear(res);
	free(query);
	return found;
}

/*
 * Should the privileges on this object, if it is built in, be left out?
 *
 * A low OID alone does not make it so: users choose those of large objects, and
 * entries such as a table's statistics have the table's name and no OID.
 */
bool
omitResourceGroupObject(Archive *fout, const DumpableObject *dobj)
{
	Oid			oid = dobj->catId.oid;

	if (!no_resource_groups || oid >= FirstNormalObjectId || (dobj->dump & dobj->components) == 0 ||
		(dobj->objType != DO_TABLE && dobj->objType != DO_FUNC))
		return false;

	return (oid >= FIRST_SLUICE_OID && oid <= LAST_SLUICE_OID) ||
		(dobj->objType == DO_TABLE && is_our_view(fout, oid));
}

static bool
has_rows(PGconn *conn, const char *query)
{
	PGresult   *res = executeQuery(conn, query);
	bool		found = PQntuples(res) > 0;

	PQclear(res);
	return found;
}

/* Versions cannot tell: pg_upgrade also dumps unpatched servers of ours. */
static bool
want_catalog(PGconn *conn, const char *name)
{
	char		query[128];

	snprintf(query, sizeof(query),
			 "SELECT 1 FROM pg_catalog.pg_class WHERE relname = '%s' AND relisshared", name);
	return !no_resource_groups && has_rows(conn, query);
}

static bool
want_resource_groups(PGconn *conn)
{
	return want_catalog(conn, "edb_resource_group");
}

/* "noun" is GROUP or RULE, and the query gives their names. */
static void
drop_all(PGconn *conn, FILE *out, bool if_exists, const char *noun, const char *title, const char *query)
{
	PGresult   *res = executeQuery(conn, query);

	if (PQntuples(res) > 0)
		fprintf(out, "--\n-- %s\n--\n\n", title);
	for (int i = 0; i < PQntuples(res); i++)
		fprintf(out, "DROP RESOURCE %s %s%s;\n", noun, if_exists ? "IF EXISTS " : "",
				fmtId(PQgetvalue(res, i, 0)));
	if (PQntuples(res) > 0)
		fprintf(out, "\n\n");
	PQclear(res);
}

/* These go first, since they keep what they name from being dropped. */
void
dropResourceRules(PGconn *conn, FILE *out, bool if_exists)
{
	if (want_catalog(conn, "pg_resource_rule"))
		drop_all(conn, out, if_exists, "RULE", "Drop resource rules",
				 "SELECT rrulname FROM pg_catalog.pg_resource_rule ORDER BY 1");
}

/*
 * Children go before their parents.
 *
 * Not CASCADE: that would remove defaults which this dump may not restore.  If
 * a group survives, the ALTER commands still give it the dumped limits.
 */
void
dropResourceGroups(PGconn *conn, FILE *out, bool if_exists)
{
	if (want_resource_groups(conn))
		drop_all(conn, out, if_exists, "GROUP", "Drop resource groups",
				 "WITH RECURSIVE descent(oid, rgrpname, depth) AS ("
				 "SELECT oid, rgrpname, 0 FROM pg_catalog.edb_resource_group "
				 "UNION ALL SELECT c.oid, c.rgrpname, depth + 1 FROM descent p "
				 "JOIN pg_catalog.edb_resource_group c ON 'parent=' || p.oid = ANY (c.rgrpoptions)) "
				 "SELECT rgrpname FROM descent GROUP BY 1 ORDER BY max(depth) DESC, 1");
}

/* A parent is stored as its OID, and must exist before it is named. */
static void
append_parents(PGconn *conn, PQExpBuffer buf)
{
	PGresult   *res;

	res = executeQuery(conn,
					   "SELECT c.rgrpname, p.rgrpname "
					   "FROM pg_catalog.edb_resource_group c, unnest(c.rgrpoptions) AS o, "
					   "pg_catalog.edb_resource_group p WHERE o = 'parent=' || p.oid ORDER BY 1");
	for (int i = 0; i < PQntuples(res); i++)
	{
		appendPQExpBuffer(buf, "ALTER RESOURCE GROUP %s ", fmtId(PQgetvalue(res, i, 0)));
		appendPQExpBuffer(buf, "SET parent = %s;\n", fmtId(PQgetvalue(res, i, 1)));
	}
	PQclear(res);
}

static void
append_comment(PGconn *conn, PQExpBuffer buf, const char *noun, const char *name, const char *comment)
{
	appendPQExpBuffer(buf, "COMMENT ON RESOURCE %s %s IS ", noun, fmtId(name));
	appendStringLiteralConn(buf, comment, conn);
	appendPQExpBufferStr(buf, ";\n");
}

/* pg_dumpall has no other place for the defaults of ALTER ROLE ALL. */
static void
append_default_of_all_roles(PGconn *conn, PQExpBuffer buf)
{
	PGresult   *res;

	res = executeQuery(conn,
					   "SELECT substr(setting, strpos(setting, '=') + 1) "
					   "FROM pg_catalog.pg_db_role_setting, unnest(setconfig) AS setting "
					   "WHERE setdatabase = 0 AND setrole = 0 "
					   "AND starts_with(setting, 'edb_resource_group=')");
	if (PQntuples(res) > 0)
	{
		appendPQExpBufferStr(buf, "ALTER ROLE ALL SET edb_resource_group TO ");
		appendStringLiteralConn(buf, PQgetvalue(res, 0, 0), conn);
		appendPQExpBufferStr(buf, ";\n");
	}
	PQclear(res);
}

/* The server takes a default that names no group only from a dump. */
static bool
any_default_dangles(PGconn *conn)
{
	return has_rows(conn,
					"SELECT 1 FROM pg_catalog.pg_db_role_setting, unnest(setconfig) AS setting "
					"WHERE setting ~ '^edb_resource_group=.' AND NOT EXISTS ("
					"SELECT 1 FROM pg_catalog.edb_resource_group "
					"WHERE setting = 'edb_resource_group=' || rgrpname)");
}

void
dumpResourceGroups(PGconn *conn, FILE *out, bool clean, bool comments)
{
	PQExpBuffer buf;
	PGresult   *res;

	if (!want_resource_groups(conn))
		return;

	/* The role's own setting might round the limits. */
	PQclear(executeQuery(conn, "SELECT set_config('extra_float_digits', '3', false)"));
	res = executeQuery(conn,
					   "SELECT rgrpname, "
					   "array_to_string(ARRAY['cpu_rate_limit=' || rgrpcpuratelimit, "
					   "'dirty_rate_limit=' || rgrpdirtyratelimit] || "
					   "ARRAY(SELECT o FROM unnest(rgrpoptions) AS o WHERE o !~ '^parent='), ', '), "
					   "shobj_description(oid, 'edb_resource_group') "
					   "FROM pg_catalog.edb_resource_group ORDER BY 1");

	buf = createPQExpBuffer();
	if (any_default_dangles(conn))
		appendPQExpBufferStr(buf, "SET check_function_bodies = false;\n");
	for (int i = 0; i < PQntuples(res); i++)
	{
		char	   *name = pg_strdup(fmtId(PQgetvalue(res, i, 0)));

		appendPQExpBuffer(buf, "CREATE RESOURCE GROUP %s;\n", name);
		if (clean)
			appendPQExpBuffer(buf, "ALTER RESOURCE GROUP %s RESET ALL;\n", name);
		appendPQExpBuffer(buf, "ALTER RESOURCE GROUP %s SET %s;\n", name,
						  PQgetvalue(res, i, 1));
		if (comments && !PQgetisnull(res, i, 2))
			append_comment(conn, buf, "GROUP", PQgetvalue(res, i, 0), PQgetvalue(res, i, 2));
		pg_free(name);
	}
	append_parents(conn, buf);
	append_default_of_all_roles(conn, buf);

	if (buf->len > 0)
		fprintf(out, "--\n-- Resource groups\n--\n\n%s\n\n", buf->data);
	destroyPQExpBuffer(buf);
	PQclear(res);
}

/* A group with an empty list of privileges is closed; one with none is not. */
void
dumpResourceGroupPrivileges(PGconn *conn, FILE *out)
{
	PGresult   *res;

	if (!want_resource_groups(conn) ||
		!has_rows(conn,
				  "SELECT 1 FROM pg_catalog.pg_attribute WHERE attname = 'rgrpacl' "
				  "AND attrelid = 'pg_catalog.edb_resource_group'::regclass"))
		return;

	res = executeQuery(conn,
					   "SELECT rgrpname, grantee IS NULL, rolname "
					   "FROM pg_catalog.edb_resource_group "
					   "LEFT JOIN LATERAL aclexplode(rgrpacl) WITH ORDINALITY ON true "
					   "LEFT JOIN pg_catalog.pg_roles r ON r.oid = grantee "
					   "WHERE rgrpacl IS NOT NULL ORDER BY 1, ordinality");
	if (PQntuples(res) > 0)
		fprintf(out, "--\n-- Privileges on resource groups\n--\n\n");
	for (int i = 0; i < PQntuples(res); i++)
	{
		bool		is_closed = (PQgetvalue(res, i, 1)[0] == 't');

		fprintf(out, "%s USAGE ON RESOURCE GROUP %s ", is_closed ? "REVOKE" : "GRANT",
				fmtId(PQgetvalue(res, i, 0)));
		fprintf(out, "%s %s;\n", is_closed ? "FROM" : "TO",
				PQgetisnull(res, i, 2) ? "PUBLIC" : fmtId(PQgetvalue(res, i, 2)));
	}
	if (PQntuples(res) > 0)
		fprintf(out, "\n\n");
	PQclear(res);
}

static void
append_rule(PQExpBuffer buf, PGresult *res, int i, bool clean)
{
	const char *name = PQgetvalue(res, i, 0);

	if (PQgetisnull(res, i, 1))
		pg_fatal("could not read the conditions of resource rule \"%s\"", name);

	appendPQExpBuffer(buf, "CREATE %sRESOURCE RULE %s WHEN %s THEN %s", clean ? "OR REPLACE " : "",
					  fmtId(name), PQgetvalue(res, i, 1), PQgetvalue(res, i, 2));
	if (!PQgetisnull(res, i, 3))
		appendPQExpBuffer(buf, " TO %s", fmtId(PQgetvalue(res, i, 3)));
	appendPQExpBufferStr(buf, ";\n");
}

/*
 * Rules come last, so that they neither act on the restore nor keep it from
 * dropping a database.  After the databases we are connected to one of them,
 * with pg_dump's settings.
 */
void
dumpResourceRules(PGconn *conn, FILE *out, const char *restrict_key, bool after_databases,
				  bool clean, bool comments)
{
	PQExpBuffer buf;
	PGresult   *res;

	if (!want_catalog(conn, "pg_resource_rule"))
		return;

	buf = createPQExpBuffer();
	res = executeQuery(conn,
					   "SELECT rule_name, conditions, action, group_name, by_superuser, "
					   "shobj_description(oid, 'pg_resource_rule') "
					   "FROM pg_catalog.pg_resource_rules "
					   "JOIN pg_catalog.pg_resource_rule ON rrulname = rule_name ORDER BY 1");
	for (int i = 0; i < PQntuples(res); i++)
	{
		/* Made by a superuser, it would come to act on superusers. */
		bool		is_delegated = (PQgetvalue(res, i, 4)[0] == 'f');

		if (is_delegated)
			appendPQExpBufferStr(buf, "SET ROLE " MANAGER_ROLE ";\n");
		append_rule(buf, res, i, clean);
		if (is_delegated)
			appendPQExpBufferStr(buf, "RESET ROLE;\n");
		if (comments && !PQgetisnull(res, i, 5))
			append_comment(conn, buf, "RULE", PQgetvalue(res, i, 0), PQgetvalue(res, i, 5));
	}

	if (buf->len > 0)
		fprintf(out,
				"--\n-- Resource rules\n--\n\n"
				"%s\\restrict %s\n\n"
				"SET default_transaction_read_only = off;\n"
				"SET client_encoding = '%s';\n"
				"SET standard_conforming_strings = %s;\n"
				"SET check_function_bodies = false;\n\n"
				"%s\n\\unrestrict %s\n\n",
				after_databases ? "\\connect template1\n\n" : "", restrict_key,
				pg_encoding_to_char(PQclientEncoding(conn)),
				PQparameterStatus(conn, "standard_conforming_strings"), buf->data, restrict_key);
	destroyPQExpBuffer(buf);
	PQclear(res);
}

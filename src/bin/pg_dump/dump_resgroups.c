/*-------------------------------------------------------------------------
 *
 * dump_resgroups.c
 *	  Resource groups in pg_dump and pg_dumpall.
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
#include "pg_dump.h"

/* The block that holds Sluice's catalog and functions */
#define FIRST_SLUICE_OID	8700
#define LAST_SLUICE_OID		8749

/* --no-resource-groups: make a dump that unpatched PostgreSQL can restore */
int			no_resource_groups = 0;

/* Should this "name" or "name=value" be left out? */
bool
omitResourceGroupSetting(const char *setting)
{
	static const char *const ours[] = {
		"edb_resource_group", "edb_max_resource_groups", "debug_hide_throttle_time",
	};
	size_t		length = strcspn(setting, "=");

	for (int i = 0; no_resource_groups && i < lengthof(ours); i++)
	{
		if (strlen(ours[i]) == length && strncmp(setting, ours[i], length) == 0)
			return true;
	}
	return false;
}

static bool
is_our_view(const char *name)
{
	static const char *const ours[] = {
		"edb_all_resource_groups", "pg_stat_resource_groups",
		"pg_stat_resource_group_activity", "pg_stat_buffer_cleaner",
	};

	for (int i = 0; i < lengthof(ours); i++)
	{
		if (strcmp(name, ours[i]) == 0)
			return true;
	}
	return false;
}

/*
 * Should the privileges on this object, if it is built in, be left out?
 *
 * A low OID alone does not make it so: users choose those of large objects, and
 * entries such as a table's statistics have the table's name and no OID.
 */
bool
omitResourceGroupObject(const DumpableObject *dobj)
{
	Oid			oid = dobj->catId.oid;

	if (!no_resource_groups || oid >= FirstNormalObjectId ||
		(dobj->objType != DO_TABLE && dobj->objType != DO_FUNC))
		return false;

	/* initdb numbers the views, so their OIDs are not fixed. */
	return (oid >= FIRST_SLUICE_OID && oid <= LAST_SLUICE_OID) ||
		(dobj->objType == DO_TABLE && is_our_view(dobj->name));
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
want_resource_groups(PGconn *conn)
{
	return !no_resource_groups &&
		has_rows(conn,
				 "SELECT 1 FROM pg_catalog.pg_class "
				 "WHERE relname = 'edb_resource_group' AND relisshared");
}

/*
 * Not CASCADE: that would remove defaults which this dump may not restore.  If
 * a group survives, the ALTER commands still give it the dumped limits.
 */
void
dropResourceGroups(PGconn *conn, FILE *out, bool if_exists)
{
	PGresult   *res;

	if (!want_resource_groups(conn))
		return;

	res = executeQuery(conn, "SELECT rgrpname FROM pg_catalog.edb_resource_group ORDER BY 1");
	if (PQntuples(res) > 0)
		fprintf(out, "--\n-- Drop resource groups\n--\n\n");
	for (int i = 0; i < PQntuples(res); i++)
		fprintf(out, "DROP RESOURCE GROUP %s%s;\n", if_exists ? "IF EXISTS " : "",
				fmtId(PQgetvalue(res, i, 0)));
	if (PQntuples(res) > 0)
		fprintf(out, "\n\n");
	PQclear(res);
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
					   "'dirty_rate_limit=' || rgrpdirtyratelimit] || rgrpoptions, ', '), "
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
		{
			appendPQExpBuffer(buf, "COMMENT ON RESOURCE GROUP %s IS ", name);
			appendStringLiteralConn(buf, PQgetvalue(res, i, 2), conn);
			appendPQExpBufferStr(buf, ";\n");
		}
		pg_free(name);
	}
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

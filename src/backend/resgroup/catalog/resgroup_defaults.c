/*-------------------------------------------------------------------------
 *
 * resgroup_defaults.c
 *	  Role and database defaults that name a resource group.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/catalog/resgroup_defaults.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/edb_resource_group.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_authid_d.h"
#include "catalog/pg_db_role_setting.h"
#include "catalog_layer.h"
#include "commands/dbcommands.h"
#include "nodes/makefuncs.h"
#include "parser/scansup.h"
#include "resgroup/resgroup_guc.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/conffiles.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/rel.h"

/* How many defaults an error lists for the client; the log gets them all */
#define MAX_REPORTED_DEFAULTS 100

typedef struct StoredDefault
{
	Oid			databaseid;
	Oid			roleid;
	char	   *name;
} StoredDefault;

/* Set while we store a default ourselves, on nobody's authority but ours */
static bool storing_default = false;

static bool
is_our_setting(const char *setting)
{
	return setting != NULL && pg_strcasecmp(setting, RESGROUP_SETTING) == 0;
}

/* The group that a row of pg_db_role_setting names, or NULL */
static char *
group_named_by(Relation catalog, HeapTuple tuple)
{
	bool		isnull;
	Datum		config = heap_getattr(tuple, Anum_pg_db_role_setting_setconfig,
									  RelationGetDescr(catalog), &isnull);
	List	   *settings;
	List	   *values;
	ListCell   *setting;
	ListCell   *value;

	if (isnull)
		return NULL;
	TransformGUCArray(DatumGetArrayTypeP(config), &settings, &values);
	forboth(setting, settings, value, values)
	{
		if (strcmp(lfirst(setting), RESGROUP_SETTING) == 0)
		{
			truncate_identifier(lfirst(value), strlen(lfirst(value)), false);
			return lfirst(value);
		}
	}
	return NULL;
}

static char *
stored_default_of(Oid databaseid, Oid roleid)
{
	Relation	catalog = table_open(DbRoleSettingRelationId, AccessShareLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple	tuple;
	char	   *name;

	ScanKeyInit(&keys[0], Anum_pg_db_role_setting_setdatabase, BTEqualStrategyNumber,
				F_OIDEQ, ObjectIdGetDatum(databaseid));
	ScanKeyInit(&keys[1], Anum_pg_db_role_setting_setrole, BTEqualStrategyNumber,
				F_OIDEQ, ObjectIdGetDatum(roleid));
	scan = systable_beginscan(catalog, DbRoleSettingDatidRolidIndexId, true,
							  NULL, lengthof(keys), keys);
	tuple = systable_getnext(scan);
	name = HeapTupleIsValid(tuple) ? group_named_by(catalog, tuple) : NULL;
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);

	return name;
}

/* The name of the group that such a login would be assigned to; may be empty */
char *
resgroup_defaults_of(Oid databaseid, Oid roleid)
{
	NameData	file_group;
	char	   *name;

	if ((name = stored_default_of(databaseid, roleid)) != NULL ||
		(name = stored_default_of(InvalidOid, roleid)) != NULL ||
		(name = stored_default_of(databaseid, InvalidOid)) != NULL ||
		(name = stored_default_of(InvalidOid, InvalidOid)) != NULL)
		return name;
	resgroup_file_read(&file_group);
	return pstrdup(NameStr(file_group));
}

/* Those that name a group, or with NULL any group */
static List *
find_defaults(const char *name)
{
	Relation	catalog = table_open(DbRoleSettingRelationId, AccessShareLock);
	SysScanDesc scan;
	HeapTuple	tuple;
	List	   *defaults = NIL;

	scan = systable_beginscan(catalog, DbRoleSettingDatidRolidIndexId, true,
							  NULL, 0, NULL);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_db_role_setting form = (Form_pg_db_role_setting) GETSTRUCT(tuple);
		char	   *named = group_named_by(catalog, tuple);

		if (named != NULL && (name == NULL || strcmp(named, name) == 0))
		{
			StoredDefault *stored = palloc_object(StoredDefault);

			stored->databaseid = form->setdatabase;
			stored->roleid = form->setrole;
			stored->name = named;
			defaults = lappend(defaults, stored);
		}
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);

	return defaults;
}

/* Store a value of one of our settings, or remove it if that is NULL. */
void
resgroup_defaults_store(Oid databaseid, Oid roleid, char *setting, char *value)
{
	VariableSetStmt *stmt = makeNode(VariableSetStmt);

	stmt->name = setting;
	stmt->kind = value ? VAR_SET_VALUE : VAR_RESET;
	if (value)
		stmt->args = list_make1(makeStringConst(value, -1));

	storing_default = true;
	PG_TRY();
	{
		AlterSetting(databaseid, roleid, stmt);
	}
	PG_FINALLY();
	{
		storing_default = false;
	}
	PG_END_TRY();
}

static char *
describe_default(const StoredDefault *stored)
{
	char	   *role = OidIsValid(stored->roleid) ?
		GetUserNameFromId(stored->roleid, true) : NULL;
	char	   *database = OidIsValid(stored->databaseid) ?
		get_database_name(stored->databaseid) : NULL;

	if (role && database)
		return psprintf(_("default of role %s in database %s"), role, database);
	if (role)
		return psprintf(_("default of role %s"), role);
	if (database)
		return psprintf(_("default of database %s"), database);
	return _("default of all roles");
}

static char *
describe_defaults(List *defaults, int max_listed)
{
	int			unlisted = list_length(defaults) - max_listed;
	StringInfoData description;

	initStringInfo(&description);
	for (int i = 0; i < Min(list_length(defaults), max_listed); i++)
		appendStringInfo(&description, "%s%s", i > 0 ? "\n" : "",
						 describe_default(list_nth(defaults, i)));
	if (unlisted > 0)
		appendStringInfo(&description, _("\nand %d more (see server log for list)"),
						 unlisted);
	return description.data;
}

/* Does the configuration name this group, as loaded or as it is on disk? */
static bool
configuration_names(const char *name)
{
	ConfigVariable *head = NULL;
	ConfigVariable *tail = NULL;
	NameData	on_disk = {0};
	NameData	loaded;

	ParseConfigFile(ConfigFileName, false, NULL, 0, CONF_FILE_START_DEPTH, DEBUG3, &head, &tail);
	ParseConfigFile(PG_AUTOCONF_FILENAME, false, NULL, 0, CONF_FILE_START_DEPTH, DEBUG3, &head, &tail);
	for (ConfigVariable *item = head; item != NULL; item = item->next)
	{
		if (is_our_setting(item->name) && item->value != NULL)
			namestrcpy(&on_disk, item->value);
	}
	resgroup_file_read(&loaded);
	return namestrcmp(&loaded, name) == 0 || namestrcmp(&on_disk, name) == 0;
}

/* We cannot edit the file, and its sessions would be left with no limits. */
static void
check_not_configured(const char *name)
{
	if (configuration_names(name))
		ereport(ERROR,
				errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot drop or rename resource group \"%s\" because the server's configuration names it",
					   name),
				errhint("Change \"%s\" in the configuration, and reload it.", RESGROUP_SETTING));
}

List *
resgroup_defaults_stored_names(void)
{
	List	   *defaults = find_defaults(NULL);
	List	   *names = NIL;

	foreach_ptr(StoredDefault, stored, defaults)
		names = lappend(names, stored->name);
	return names;
}

void
resgroup_defaults_rename(const char *name, char *newname)
{
	List	   *defaults = find_defaults(name);

	check_not_configured(name);
	foreach_ptr(StoredDefault, stored, defaults)
		resgroup_defaults_store(stored->databaseid, stored->roleid, RESGROUP_SETTING, newname);
}

void
resgroup_defaults_drop(const char *name, DropBehavior behavior)
{
	List	   *defaults = find_defaults(name);
	char	   *for_client;
	char	   *for_log;

	check_not_configured(name);
	if (defaults == NIL)
		return;

	for_client = describe_defaults(defaults, MAX_REPORTED_DEFAULTS);
	for_log = describe_defaults(defaults, INT_MAX);

	foreach_ptr(StoredDefault, stored, defaults)
	{
		/* A default for all roles is a superuser's to set, too. */
		if (behavior == DROP_CASCADE && !superuser() &&
			(OidIsValid(stored->roleid) ? superuser_arg(stored->roleid) : !OidIsValid(stored->databaseid)))
			ereport(ERROR,
					errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					errmsg("permission denied to remove %s", describe_default(stored)),
					errdetail("Only roles with the %s attribute may change it.", "SUPERUSER"));
	}

	if (behavior == DROP_RESTRICT)
		ereport(ERROR,
				errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot drop resource group \"%s\" because role or database defaults name it",
					   name),
				errdetail_internal("%s", for_client),
				errdetail_log("%s", for_log),
				errhint("Use DROP ... CASCADE to remove those defaults too."));

	ereport(NOTICE,
			errmsg_plural("drop cascades to %d default",
						  "drop cascades to %d defaults",
						  list_length(defaults), list_length(defaults)),
			errdetail_internal("%s", for_client),
			errdetail_log("%s", for_log));
	foreach_ptr(StoredDefault, stored, defaults)
		resgroup_defaults_store(stored->databaseid, stored->roleid, RESGROUP_SETTING, NULL);
}

/* May the current user leave an assigned group, and choose a key? */
bool
resgroup_defaults_may_override(void)
{
	return pg_parameter_aclcheck(RESGROUP_SETTING, GetUserId(), ACL_SET) == ACLCHECK_OK;
}

bool
resgroup_defaults_may_assign(void)
{
	return has_privs_of_role(GetUserId(), ROLE_PG_MANAGE_RESOURCE_GROUPS);
}

static bool
is_assignment(const char *setting)
{
	return is_our_setting(setting) ||
		(setting != NULL && pg_strcasecmp(setting, RESGROUP_KEY_SETTING) == 0);
}

/* May the current user store this for roles and databases that are not its own? */
bool
ResGroupMayAssign(const char *setting)
{
	return is_assignment(setting) && resgroup_defaults_may_assign();
}

/* Must the current user leave stored values of this setting alone? */
bool
ResGroupDefaultIsProtected(const char *setting)
{
	return is_assignment(setting) && !resgroup_defaults_may_assign();
}

/* A concurrent DROP or RENAME must see a new default, or we its effect. */
static void
lock_named_group(const char *name, bool missing_ok)
{
	Relation	unused;

	if (name[0] != '\0')
		get_object_address(OBJECT_RESOURCE_GROUP, (Node *) makeString(pstrdup(name)),
						   &unused, RESGROUP_LOCK_NAME, missing_ok);
}

/*
 * Called before ALTER ROLE or ALTER DATABASE changes a default.  "setting" is
 * NULL for RESET ALL, and "value" for any RESET.
 */
void
ResGroupCheckDefaultChange(const char *setting, const char *value)
{
	if (!storing_default && ResGroupDefaultIsProtected(setting))
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to change a default resource group"),
				errdetail("Only roles with privileges of the \"%s\" role may change it.",
						  "pg_manage_resource_groups"));

	if (!is_our_setting(setting) || value == NULL)
		return;

	/*
	 * A dump of one database holds its default but no group, and must
	 * restore.
	 */
	lock_named_group(value, !check_function_bodies || IsBinaryUpgrade);

	/* The group may no longer be open to all. */
	CacheInvalidateRelcacheByRelid(ResourceGroupRelationId);
}

/* Called before ALTER SYSTEM writes a setting; "value" is NULL for RESET. */
void
ResGroupCheckSystemChange(const char *setting, const char *value)
{
	if (is_our_setting(setting) && value != NULL)
		lock_named_group(value, false);
}

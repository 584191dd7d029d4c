/*-------------------------------------------------------------------------
 *
 * resgroup_offspring.c
 *	  Roles and databases that an assigned user creates.
 *
 * A user who cannot leave a group must not escape it, or a key, through either.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/session/resgroup_offspring.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/edb_resource_group.h"
#include "resgroup/resgroup_guc.h"
#include "session_layer.h"
#include "storage/lmgr.h"
#include "utils/guc_tables.h"

static void
pass_on_assignment(Oid databaseid, Oid roleid)
{
	Oid			groupid = resgroup_membership_assigned().groupid;

	if (!OidIsValid(groupid) || resgroup_defaults_may_assign())
		return;

	/* The name must stay the group's until we commit. */
	LockSharedObject(ResourceGroupRelationId, groupid, 0, RESGROUP_LOCK_NAME);
	resgroup_defaults_store(databaseid, roleid, RESGROUP_SETTING, get_resource_group_name(groupid, true));
	CommandCounterIncrement();
}

static struct config_string *
key_record(void)
{
	return (struct config_string *) find_option(RESGROUP_KEY_SETTING, false, false, ERROR);
}

static void
pass_on_key(Oid databaseid, Oid roleid)
{
	char	   *key = key_record()->reset_val;

	if (key[0] != '\0' && !resgroup_defaults_may_assign() && !resgroup_defaults_may_override())
		resgroup_defaults_store(databaseid, roleid, RESGROUP_KEY_SETTING, pstrdup(key));
}

/* Defaults from other sources already hold in every database. */
static void
pass_to_database(void (*pass_on) (Oid, Oid), GucSource source, Oid databaseid)
{
	if (source == PGC_S_DATABASE)
		pass_on(databaseid, InvalidOid);
	else if (source == PGC_S_DATABASE_USER)
		pass_on(databaseid, GetAuthenticatedUserId());
}

void
ResGroupAssignNewRole(Oid roleid)
{
	pass_on_assignment(InvalidOid, roleid);
	pass_on_key(InvalidOid, roleid);
}

void
ResGroupAssignNewDatabase(Oid databaseid)
{
	pass_to_database(pass_on_assignment, resgroup_membership_source(), databaseid);
	pass_to_database(pass_on_key, key_record()->gen.reset_source, databaseid);
}

/*-------------------------------------------------------------------------
 *
 * resgroup_offspring.c
 *	  Roles and databases that an assigned user creates.
 *
 * A user who cannot leave a group must not escape it through either.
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

static void
pass_on_assignment(Oid databaseid, Oid roleid)
{
	Oid			groupid = resgroup_membership_assigned().groupid;

	if (!OidIsValid(groupid) || resgroup_defaults_may_assign())
		return;

	/* The name must stay the group's until we commit. */
	LockSharedObject(ResourceGroupRelationId, groupid, 0, RESGROUP_LOCK_NAME);
	resgroup_defaults_store(databaseid, roleid, get_resource_group_name(groupid, true));
}

void
ResGroupAssignNewRole(Oid roleid)
{
	pass_on_assignment(InvalidOid, roleid);
}

/* Other assignments already hold in every database. */
void
ResGroupAssignNewDatabase(Oid databaseid)
{
	if (resgroup_membership_source() == PGC_S_DATABASE)
		pass_on_assignment(databaseid, InvalidOid);
	else if (resgroup_membership_source() == PGC_S_DATABASE_USER)
		pass_on_assignment(databaseid, GetAuthenticatedUserId());
}

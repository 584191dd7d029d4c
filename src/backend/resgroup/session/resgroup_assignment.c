/*-------------------------------------------------------------------------
 *
 * resgroup_assignment.c
 *	  Whether the administrator assigned this session to a group.
 *
 * Normally the assignment is the value that RESET would restore.  A connection
 * option outranks role and database defaults and so hides theirs; we catch it
 * on its way through the check hook.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/session/resgroup_assignment.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "resgroup/resgroup_guc.h"
#include "resgroup/resgroup_internal.h"
#include "utils/acl.h"
#include "utils/builtins.h"

/* The administrator's highest-ranking value seen at login */
static NameData login_name;
static GucSource login_source = PGC_S_DEFAULT;

/* An assignment that the setting's default does not show */
static Oid	hidden_groupid = InvalidOid;

static bool
is_administrators(GucSource source)
{
	return source >= PGC_S_FILE && source < PGC_S_CLIENT;
}

bool
resgroup_assignment_may_leave(void)
{
	return pg_parameter_aclcheck(RESGROUP_SETTING, GetUserId(), ACL_SET) == ACLCHECK_OK;
}

/* The group this session is assigned to, unless that has been dropped */
Oid
resgroup_assignment_current(void)
{
	ResGroupRow row;

	if (OidIsValid(hidden_groupid))
		return resgroup_catalog_find_oid(hidden_groupid, &row) ? hidden_groupid : InvalidOid;
	if (is_administrators(resgroup_setting_default_source()))
		return resgroup_setting_default_groupid();
	return InvalidOid;
}

/* The same as far as it is known with no catalog access; may be outdated */
Oid
resgroup_assignment_known(void)
{
	if (OidIsValid(hidden_groupid))
		return hidden_groupid;
	if (is_administrators(resgroup_setting_default_source()))
		return resgroup_setting_default_handle().groupid;
	return InvalidOid;
}

void
resgroup_assignment_inherit(Oid groupid)
{
	hidden_groupid = groupid;
}

/* Called with each value offered to the setting while a session logs in. */
void
resgroup_assignment_note_login_value(const char *name, GucSource source)
{
	/* The first connection option replaces the configuration file's value. */
	if (source == PGC_S_CLIENT)
	{
		name = edb_resource_group;
		source = resgroup_setting_default_source();
	}

	if (is_administrators(source) && source >= login_source)
	{
		namestrcpy(&login_name, name);
		login_source = source;
	}
}

/* Refuse a login whose connection option would take it out of its group. */
void
resgroup_assignment_check_login(Snapshot snapshot)
{
	ResGroupRow row;

	if (resgroup_setting_default_source() != PGC_S_CLIENT ||
		!resgroup_catalog_find_name(NameStr(login_name), snapshot, &row))
		return;

	if (namestrcmp(&login_name, edb_resource_group) != 0 &&
		!resgroup_assignment_may_leave())
		resgroup_assignment_refuse_leaving(NameStr(login_name));
	hidden_groupid = row.groupid;
}

void
resgroup_assignment_refuse_leaving(const char *name)
{
	ereport(ERROR,
			errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("permission denied to leave resource group \"%s\"", name),
			errdetail("Only roles with the %s privilege on parameter \"%s\" may leave the group they are assigned to.",
					  "SET", RESGROUP_SETTING));
}

/*-------------------------------------------------------------------------
 *
 * resgroup_setting.c
 *	  The hooks of the settings edb_resource_group and resource_group_key.
 *
 * The assign hook runs during abort and cannot fail, so the check hook finds the
 * group and takes a reference to its slot.  Values that come from the
 * administrator are no choice of the session's, and need neither.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/session/resgroup_setting.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/parallel.h"
#include "catalog/edb_resource_group.h"
#include "resgroup/resgroup_guc.h"
#include "session_layer.h"
#include "utils/guc_tables.h"

static struct config_string *
setting_record(void)
{
	static struct config_string *record = NULL;

	if (record == NULL)
		record = (struct config_string *) find_option(RESGROUP_SETTING, false, false, ERROR);
	return record;
}

/* The group that RESET would choose, as it does after a connection option */
Oid
resgroup_setting_reset_groupid(void)
{
	return ((ResGroupChoice *) setting_record()->reset_extra)->group.groupid;
}

/* For a role with no privilege on the setting */
static void
check_may_choose(const char *name, Snapshot snapshot)
{
	ResGroupHandle assigned = resgroup_membership_assigned();
	NameData	assigned_name;
	ResGroupRow row;
	bool		found = resgroup_catalog_find_name(name, snapshot, &row);

	if (!resgroup_slot_name(assigned, &assigned_name))
	{
		if (found)
			resgroup_acl_check_usage(&row);
	}
	else if (!found || row.groupid != assigned.groupid)
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to leave resource group \"%s\"", NameStr(assigned_name)),
				errdetail("Only roles with the %s privilege on parameter \"%s\" may leave the group they are assigned to.",
						  "SET", RESGROUP_SETTING));
}

static ResGroupChoice
make_choice(const char *name, Snapshot snapshot, int no_slot_elevel)
{
	ResGroupChoice choice = {.made = true,.overrides = resgroup_defaults_may_override()};

	if (!choice.overrides)
		check_may_choose(name, snapshot);
	choice.group = resgroup_references_take_name(name, snapshot, ERROR, no_slot_elevel);
	return choice;
}

bool
check_resource_group(char **newval, void **extra, GucSource source)
{
	const char *name = *newval;
	ResGroupChoice choice = {0};

	if (source == PGC_S_TEST)
	{
		/* A stored value may name a group that is yet to be made. */
		if (IsTransactionState() && OidIsValid(MyDatabaseId) && name[0] != '\0' &&
			!OidIsValid(get_resource_group_oid(name, true)))
			ereport(NOTICE,
					errcode(ERRCODE_UNDEFINED_OBJECT),
					errmsg("resource group \"%s\" does not exist", name));
	}
	else if (resgroup_membership_is_exempt() || InitializingParallelWorker)
	{
		/*
		 * A parallel worker has its leader's groups; the name may be
		 * outdated.
		 */
	}
	else if (source <= PGC_S_ARGV)
		ResGroupAtConfigReload();
	else if (source < PGC_S_CLIENT)
		resgroup_membership_offer_default(name, source);
	else if (IsNormalProcessingMode())
	{
		if (!IsTransactionState() || !OidIsValid(MyDatabaseId))
		{
			GUC_check_errdetail("A resource group can be chosen only in a transaction.");
			return false;
		}
		choice = make_choice(name, NULL, ERROR);
	}

	*extra = guc_malloc(LOG, sizeof(choice));
	if (*extra == NULL)
		return false;
	memcpy(*extra, &choice, sizeof(choice));
	return true;
}

void
assign_resource_group(const char *newval, void *extra)
{
	if (IsUnderPostmaster)
		resgroup_membership_choose(extra);
	else if (ResGroupCtl != NULL)
		resgroup_file_publish(newval);
}

/*
 * Show the group's present name, which follows RENAME and DROP.  What is reported
 * between commands leaves a move out, since a pooler would repeat it as a SET.
 */
const char *
show_resource_group(void)
{
	static NameData name;

	if (resgroup_membership_is_exempt())
		return edb_resource_group;
	resgroup_slot_name(resgroup_safepoint_in_command() ? MyResGroup : resgroup_membership_chosen(), &name);
	return NameStr(name);
}

/* A connection option is set before the assignment is known, so check it now. */
void
resgroup_setting_log_in(Snapshot snapshot)
{
	struct config_string *record = setting_record();

	if (record->gen.source != PGC_S_CLIENT)
		return;
	Assert(record->gen.extra == record->reset_extra);
	*(ResGroupChoice *) record->reset_extra =
		make_choice(edb_resource_group, snapshot, superuser() ? WARNING : ERROR);
	resgroup_membership_choose(record->reset_extra);
}

/* A connection option comes before the stored key is known, and would outrank it. */
static bool
is_stored_key(const char *key, GucSource source)
{
	return source != PGC_S_CLIENT && strcmp(key, GetConfigOptionResetString(RESGROUP_KEY_SETTING)) == 0;
}

/* Any new key is a new budget, and so as good as leaving the group. */
bool
check_resource_group_key(char **newval, void **extra, GucSource source)
{
	if (strlen(*newval) >= NAMEDATALEN)
	{
		GUC_check_errdetail("A key can have at most %d bytes.", NAMEDATALEN - 1);
		return false;
	}
	if (source < PGC_S_CLIENT || source == PGC_S_TEST || InitializingParallelWorker ||
		(IsTransactionState() && resgroup_defaults_may_override()) ||
		is_stored_key(*newval, source))
		return true;

	GUC_check_errcode(ERRCODE_INSUFFICIENT_PRIVILEGE);
	GUC_check_errmsg("permission denied to set parameter \"%s\"", RESGROUP_KEY_SETTING);
	GUC_check_errdetail("Only roles with the %s privilege on parameter \"%s\" may change it.",
						"SET", RESGROUP_SETTING);
	return false;
}

/* A parallel worker has its leader's key from the start. */
void
assign_resource_group_key(const char *newval, void *extra)
{
	if (!InitializingParallelWorker)
		resgroup_membership_set_key(newval);
}

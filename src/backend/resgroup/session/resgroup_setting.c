/*-------------------------------------------------------------------------
 *
 * resgroup_setting.c
 *	  The hooks of the edb_resource_group setting.
 *
 * The assign hook runs during abort and cannot fail, so the check hook finds the
 * group and pins its slot.  It cannot do that for a value set outside a
 * transaction or during login; such a value is resolved before the next command.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/session/resgroup_setting.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "catalog/edb_resource_group.h"
#include "resgroup/resgroup_guc.h"
#include "resgroup/resgroup_internal.h"
#include "utils/guc_tables.h"

/* The setting's "extra" data */
typedef struct GroupSetting
{
	bool		resolved;
	ResGroupHandle group;
} GroupSetting;

char	   *edb_resource_group;

static GroupSetting *current_setting = NULL;

static struct config_string *
setting_record(void)
{
	static struct config_string *record = NULL;

	if (record == NULL)
		record = (struct config_string *) find_option(RESGROUP_SETTING, false, false, ERROR);
	return record;
}

/* These three describe the value that RESET would restore. */
GucSource
resgroup_setting_default_source(void)
{
	return setting_record()->gen.reset_source;
}

ResGroupHandle
resgroup_setting_default_handle(void)
{
	return ((GroupSetting *) setting_record()->reset_extra)->group;
}

Oid
resgroup_setting_default_groupid(void)
{
	GroupSetting *setting = setting_record()->reset_extra;

	if (!setting->resolved)
		return get_resource_group_oid(setting_record()->reset_val, true);
	return resgroup_handle_is_live(setting->group) ? setting->group.groupid : InvalidOid;
}

static void
report_missing(int elevel, const char *name)
{
	ereport(elevel,
			errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("resource group \"%s\" does not exist", name),
			elevel == WARNING ?
			errdetail("The session runs in no resource group.") : 0);
}

/* Find and pin a group.  If that fails below ERROR, the result is no group. */
static ResGroupHandle
pin_by_name(const char *name, Snapshot snapshot,
			int missing_elevel, int no_slot_elevel)
{
	ResGroupHandle group = RESGROUP_NO_HANDLE;
	ResGroupPinResult result = RESGROUP_MISSING;
	ResGroupRow row;

	if (resgroup_catalog_find_name(name, snapshot, &row))
		result = resgroup_member_pin(row.groupid, &group);

	if (result == RESGROUP_MISSING)
		report_missing(missing_elevel, name);
	else if (result == RESGROUP_NO_SLOT)
		ereport(no_slot_elevel,
				errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("cannot join resource group \"%s\": more than \"%s\" (%d) groups would be in use",
					   name, "edb_max_resource_groups", edb_max_resource_groups),
				no_slot_elevel == WARNING ?
				errdetail("The session runs in no resource group.") : 0);
	return group;
}

static void
check_may_switch_to(const char *name)
{
	Oid			assigned = resgroup_assignment_current();
	char	   *assigned_name;

	if (!OidIsValid(assigned) || resgroup_assignment_may_leave())
		return;

	assigned_name = get_resource_group_name(assigned, true);
	if (assigned_name != NULL && get_resource_group_oid(name, true) != assigned)
		resgroup_assignment_refuse_leaving(assigned_name);
}

/* A reload repeats the file's value, which RENAME may have made outdated. */
static bool
repeats_live_default(const char *name)
{
	return strcmp(name, setting_record()->reset_val) == 0 &&
		resgroup_handle_is_live(resgroup_setting_default_handle());
}

bool
check_resource_group(char **newval, void **extra, GucSource source)
{
	const char *name = *newval;
	bool		is_empty = (name[0] == '\0');
	GroupSetting setting = {.resolved = is_empty};

	if (InitializingParallelWorker)
	{
		/* The name may be outdated; what counts is the leader's group. */
		Oid			groupid = resgroup_session_inheritance().group.groupid;

		if (!is_empty && OidIsValid(groupid))
			resgroup_member_pin(groupid, &setting.group);
		setting.resolved = true;
	}
	else if (source < PGC_S_INTERACTIVE)
	{
		if (IsUnderPostmaster && IsInitProcessingMode())
			resgroup_assignment_note_login_value(name, source);
		else if (IsUnderPostmaster && repeats_live_default(name))
			setting = *(GroupSetting *) setting_record()->reset_extra;
	}
	else if (IsTransactionState() && OidIsValid(MyDatabaseId))
	{
		/* A stored value may name a group that is yet to be made. */
		if (source == PGC_S_TEST)
		{
			if (!is_empty && !OidIsValid(get_resource_group_oid(name, true)))
				report_missing(NOTICE, name);
		}
		else if (!resgroup_session_is_exempt())
		{
			check_may_switch_to(name);
			if (!is_empty)
				setting.group = pin_by_name(name, NULL, ERROR, ERROR);
			setting.resolved = true;
		}
	}

	*extra = guc_malloc(LOG, sizeof(setting));
	if (*extra == NULL)
		return false;
	memcpy(*extra, &setting, sizeof(setting));
	return true;
}

void
assign_resource_group(const char *newval, void *extra)
{
	current_setting = extra;

	/* Until a value is resolved we stay put, lest a reload free a member. */
	if (current_setting->resolved)
		resgroup_member_switch(current_setting->group);
	else
		ResGroupSessionActive = true;
}

/* Show the group's present name, which follows RENAME and DROP. */
const char *
show_resource_group(void)
{
	static NameData name;
	ResGroupHandle group = current_setting->group;

	if (!current_setting->resolved)
		return edb_resource_group;

	NameStr(name)[0] = '\0';
	if (OidIsValid(group.groupid))
	{
		SpinLockAcquire(&group.slot->mutex);
		if (resgroup_handle_is_live(group))
			name = group.slot->name;
		SpinLockRelease(&group.slot->mutex);
	}
	return NameStr(name);
}

bool
resgroup_setting_is_resolved(void)
{
	return current_setting->resolved;
}

/*
 * Join the group that an unresolved value names.  At login, "snapshot" is the
 * one that the defaults were read with, so that a RENAME cannot come between.
 */
void
resgroup_setting_resolve(Snapshot snapshot)
{
	bool		from_client = (setting_record()->gen.source == PGC_S_CLIENT);

	Assert(!current_setting->resolved);

	current_setting->group = pin_by_name(edb_resource_group, snapshot,
										 from_client ? ERROR : WARNING,
										 superuser() ? WARNING : ERROR);
	current_setting->resolved = true;
	resgroup_member_switch(current_setting->group);
}

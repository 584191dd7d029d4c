/*-------------------------------------------------------------------------
 *
 * resgroup_membership.c
 *	  The one place that decides which group this process is in.
 *
 * There are two inputs.  The administrator *assigns* a group, by a role or
 * database default or else by the configuration file.  The session may *choose*
 * one, by SET or a connection option.  Whatever changes an input calls
 * resgroup_membership_resolve(), which needs no catalog and cannot fail.
 *
 * A background worker starts with the inputs of the process that registered it.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/session/resgroup_membership.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/parallel.h"
#include "replication/logicalworker.h"
#include "session_layer.h"
#include "utils/builtins.h"

/* The assigned group has yet to be looked up. */
bool		ResGroupMembershipOutdated = false;

/* A background worker's slot number, set by the postmaster before it forks */
int			ResGroupWorkerSlot = -1;

static bool started = false;
static ResGroupMembership membership = {.source = PGC_S_FILE};

/* The role or database default, until it has been looked up */
static NameData default_name;

/* What a worker falls back on when its own setting makes no choice */
static ResGroupChoice inherited_choice;

/* The server's own housekeeping and replication are never throttled. */
bool
resgroup_membership_is_exempt(void)
{
	if (IsBinaryUpgrade || !IsUnderPostmaster)
		return true;
	if (AmBackgroundWorkerProcess())
		return IsLogicalWorker();
	return !AmRegularBackendProcess();
}

void
resgroup_membership_resolve(void)
{
	ResGroupHandle group = membership.assigned;

	if (membership.choice.made)
		group = membership.choice.group;

	if (!resgroup_handle_is_live(group))
		group = RESGROUP_NO_HANDLE;
	if (group.groupid != MyResGroup.groupid)
		resgroup_throttle_switch(group);
	ResGroupReferencesChanged = true;
}

void
resgroup_membership_choose(const ResGroupChoice *choice)
{
	membership.choice = choice->made ? *choice : inherited_choice;
	resgroup_membership_resolve();
}

/* Called at login with each role and database default; the highest wins. */
void
resgroup_membership_offer_default(const char *name, GucSource source)
{
	if (source < membership.source)
		return;
	membership.source = source;
	namestrcpy(&default_name, name);
}

/* Called while this process registers a background or parallel worker. */
void
ResGroupRegisterWorker(int worker_slot)
{
	ResGroupInheritances[worker_slot] = (ResGroupInheritance)
	{
		MyResGroup, membership
	};
}

static void
take_over(ResGroupHandle *group)
{
	if (OidIsValid(group->groupid))
		resgroup_references_take(group->groupid, group);
}

/* Returns false if this process is to follow defaults of its own. */
static bool
inherit(void)
{
	ResGroupInheritance inheritance;

	if (!AmBackgroundWorkerProcess())
		return false;
	inheritance = ResGroupInheritances[ResGroupWorkerSlot];
	if (!IsParallelWorker() && !OidIsValid(inheritance.group.groupid))
		return false;

	take_over(&inheritance.membership.assigned);
	take_over(&inheritance.membership.choice.group);
	membership = inheritance.membership;
	inherited_choice = membership.choice;
	resgroup_membership_resolve();
	return true;
}

/* Join the first group, at login.  Returns true if it is inherited. */
bool
resgroup_membership_start(Snapshot snapshot)
{
	started = true;
	if (inherit())
		return true;
	resgroup_membership_look_up(snapshot);
	return false;
}

/* Has a reload given us another assignment? */
static bool
file_changed(void)
{
	return started && membership.source == PGC_S_FILE &&
		membership.file_version != pg_atomic_read_u32(&ResGroupCtl->file_version);
}

/* Called by the handler of SIGHUP, and when the file has been read. */
void
ResGroupAtConfigReload(void)
{
	if (file_changed())
		resgroup_interrupt_request(RESGROUP_REQUEST_RELOAD);
}

/* Until the new name is looked up we stay put, lest a reload free a member. */
void
resgroup_membership_notice_file(void)
{
	if (file_changed())
		ResGroupSessionActive = ResGroupMembershipOutdated = true;
}

/*
 * Find the assigned group.  At login, "snapshot" is the one that the defaults
 * were read with, so that a RENAME cannot come between.
 */
void
resgroup_membership_look_up(Snapshot snapshot)
{
	NameData	name = default_name;
	uint32		file_version = membership.source == PGC_S_FILE ? resgroup_file_read(&name) : 0;

	membership.assigned = resgroup_references_take_name(NameStr(name), snapshot, WARNING,
														superuser() ? WARNING : ERROR);
	membership.file_version = file_version;
	ResGroupMembershipOutdated = false;
	resgroup_membership_resolve();
}

/* The group this session is assigned to, unless that has been dropped */
ResGroupHandle
resgroup_membership_assigned(void)
{
	if (ResGroupMembershipOutdated && !IsParallelWorker())
		resgroup_membership_look_up(NULL);
	return resgroup_handle_is_live(membership.assigned) ? membership.assigned : RESGROUP_NO_HANDLE;
}

/* Could this group be the answer, with no new choice or assignment? */
bool
resgroup_membership_needs(Oid groupid)
{
	return groupid == membership.assigned.groupid ||
		groupid == membership.choice.group.groupid ||
		groupid == inherited_choice.group.groupid;
}

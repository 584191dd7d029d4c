/*-------------------------------------------------------------------------
 *
 * resgroup_membership.c
 *	  The one place that decides which group this process is in.
 *
 * There are two inputs.  The administrator *assigns* a group, by a role or
 * database default or else by the configuration file.  The session may *choose*
 * one, by SET or a connection option; that counts if it had the privilege to
 * leave an assigned group, or has none.  Whatever changes an input calls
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
#include "replication/walsender.h"
#include "session_layer.h"
#include "utils/builtins.h"

/* The assigned group has yet to be looked up. */
bool		ResGroupMembershipOutdated = false;

/* A background worker's slot number, set by the postmaster before it forks */
int			ResGroupWorkerSlot = -1;

static bool started = false;
static bool suspended = false;
static ResGroupMembership membership = {.source = PGC_S_FILE};

/* The name that the assignment gives; its group may since have been renamed */
static NameData assigned_name;

/* What a worker falls back on when its own setting makes no choice */
static ResGroupChoice inherited_choice;

/* The server's own housekeeping and replication follow no default or setting. */
bool
resgroup_membership_is_exempt(void)
{
	if (IsBinaryUpgrade || !IsUnderPostmaster)
		return true;
	if (AmBackgroundWorkerProcess())
		return IsLogicalWorker();
	return !AmRegularBackendProcess() && !am_db_walsender;
}

void
resgroup_membership_resolve(void)
{
	ResGroupHandle group = membership.assigned;

	if (membership.choice.made &&
		(membership.choice.overrides || !resgroup_handle_is_live(group)))
		group = membership.choice.group;

	if (suspended || !resgroup_handle_is_live(group))
		group = RESGROUP_NO_HANDLE;
	if (group.groupid != MyResGroup.groupid)
		resgroup_throttle_switch(group);
	MyResGroupProc->is_favoured = resgroup_membership_is_favoured();
	ResGroupReferencesChanged = true;
}

void
resgroup_membership_choose(const ResGroupChoice *choice)
{
	membership.choice = choice->made ? *choice : inherited_choice;
	resgroup_membership_resolve();
}

void
resgroup_membership_suspend(bool suspend)
{
	if (suspended == suspend)
		return;
	suspended = suspend;
	resgroup_membership_resolve();
}

/* Assign an autovacuum worker, until its transaction ends. */
void
resgroup_membership_lend(ResGroupHandle group)
{
	Assert(AmAutoVacuumWorkerProcess());
	membership.assigned = group;
	resgroup_membership_resolve();
}

void
resgroup_membership_end_xact(void)
{
	if (AmAutoVacuumWorkerProcess())
		membership.assigned = RESGROUP_NO_HANDLE;
	resgroup_membership_resolve();
}

/*
 * A default that covers everybody covers superusers too, but must not keep one
 * from looking at the server or from acting.
 */
bool
resgroup_membership_is_favoured(void)
{
	return current_role_is_superuser && started && !membership.choice.made &&
		membership.source <= PGC_S_DATABASE;
}

/* Called at login with each role and database default; the highest wins. */
void
resgroup_membership_offer_default(const char *name, GucSource source)
{
	if (source < membership.source)
		return;
	membership.source = source;
	namestrcpy(&assigned_name, name);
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
		resgroup_references_take(group->groupid, !IsParallelWorker(), group);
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
	{
		ResGroupAtConfigReload();
		return true;
	}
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

/* A reload repeats the file's name, which on a standby RENAME can outdate. */
static bool
is_assigned_by(const NameData *name)
{
	return strcmp(NameStr(*name), NameStr(assigned_name)) == 0 &&
		resgroup_handle_is_live(membership.assigned);
}

static void
assign(const NameData *name, ResGroupHandle group, uint32 file_version)
{
	assigned_name = *name;
	membership.assigned = group;
	membership.file_version = file_version;
	ResGroupMembershipOutdated = false;
	resgroup_membership_resolve();
}

/*
 * Follow a reload without reading the catalog, which a running statement must
 * not do.  If the group has no slot we stay put until the next snapshot.
 * Returns true if we have changed groups.
 */
bool
resgroup_membership_follow_file(void)
{
	Oid			old_groupid = MyResGroup.groupid;
	ResGroupHandle group = RESGROUP_NO_HANDLE;
	NameData	name;
	uint32		file_version = resgroup_file_read(&name);

	ResGroupSessionActive = ResGroupMembershipOutdated = true;
	if (is_assigned_by(&name))
		group = membership.assigned;
	else if (NameStr(name)[0] != '\0' &&
			 resgroup_references_take(resgroup_slot_find_name(NameStr(name)),
									  false, &group) != RESGROUP_LOADED)
		return false;

	assign(&name, group, file_version);
	return MyResGroup.groupid != old_groupid;
}

/*
 * Find the assigned group.  At login, "snapshot" is the one that the defaults
 * were read with, so that a RENAME cannot come between.
 */
void
resgroup_membership_look_up(Snapshot snapshot)
{
	NameData	name = assigned_name;
	uint32		file_version = membership.source == PGC_S_FILE ? resgroup_file_read(&name) : 0;

	assign(&name,
		   resgroup_references_take_name(NameStr(name), snapshot, WARNING,
										 superuser() ? WARNING : ERROR),
		   file_version);
}

GucSource
resgroup_membership_source(void)
{
	return membership.source;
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

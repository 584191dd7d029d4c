/*-------------------------------------------------------------------------
 *
 * resgroup_membership.c
 *	  The one place that decides which group this process is in.
 *
 * The administrator *assigns* a group, by a role or
 * database default or else by the configuration file.  The session may *choose*
 * one, by SET or a connection option; that counts if it had the privilege to
 * leave an assigned group, or has none.  A *rule* adds a second group for one
 * statement, and a *move* replaces all of these.  Whatever changes an input calls
 * resgroup_membership_resolve(), which needs no catalog and cannot fail.
 *
 * A background worker starts with the inputs of the process that registered it.
 * A parallel worker also follows its leader's later rules and moves.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/session/resgroup_membership.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/parallel.h"
#include "catalog/edb_resource_group.h"
#include "replication/logicalworker.h"
#include "replication/walsender.h"
#include "resgroup/resgroup_memory.h"
#include "session_layer.h"
#include "utils/builtins.h"

/* The assigned group has yet to be looked up. */
bool		ResGroupMembershipOutdated = false;

bool		ResGroupMustRequeue = false;

/* A background worker's slot number, set by the postmaster before it forks */
int			ResGroupWorkerSlot = -1;

static bool started = false;
static bool suspended = false;
static ResGroupMembership membership = {.source = PGC_S_FILE};

/* The name that the assignment gives; its group may since have been renamed */
static NameData assigned_name;

/* What a worker falls back on when its own setting makes no choice */
static ResGroupChoice inherited_choice;

/* What the present chain was made of */
static ResGroupChainInputs built_from;
static uint32 built_at_version;
static Oid	missing_parent = InvalidOid;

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

/* The session's group by its assignment and its choice alone */
ResGroupHandle
resgroup_membership_chosen(void)
{
	if (membership.choice.made &&
		(membership.choice.overrides || !resgroup_handle_is_live(membership.assigned)))
		return membership.choice.group;
	return membership.assigned;
}

static ResGroupChainInputs
gather_inputs(void)
{
	ResGroupChainInputs inputs = {.identity = &membership.identity};

	if (resgroup_failsafe_reached())
		return inputs;
	if (resgroup_handle_is_live(membership.moved))
	{
		inputs.own = membership.moved;
		return inputs;
	}
	if (!suspended)
		inputs.own = resgroup_membership_chosen();
	inputs.ruled = membership.ruled;

	/*
	 * A pool's statements that choose a key come before it, and must not all
	 * count as one tenant's.
	 */
	inputs.awaits_key = membership.picks_keys && NameStr(membership.identity.key)[0] == '\0' &&
		inputs.own.groupid == membership.assigned.groupid;
	return inputs;
}

/* Without a rule's move */
Oid
resgroup_membership_own_group(void)
{
	ResGroupHandle own = gather_inputs().own;

	return resgroup_handle_is_live(own) ? own.groupid : InvalidOid;
}

/* Returns true if the chain has changed. */
static bool
build_chain(bool is_outdated)
{
	ResGroupChainInputs inputs = gather_inputs();
	ResGroupChain chain;

	/* The postmaster, and a process that has never been in a group */
	if (MyResGroupProc->pid == 0)
		return false;

	MyResGroupProc->is_favoured = resgroup_membership_is_favoured() || IsLogicalWorker();
	if (!is_outdated && inputs.own.groupid == built_from.own.groupid &&
		inputs.ruled.groupid == built_from.ruled.groupid && inputs.awaits_key == built_from.awaits_key &&
		built_at_version == pg_atomic_read_u32(&ResGroupCtl->version))
		return false;

	if (membership.identity.session_pid == 0)
	{
		membership.identity.session_pid = MyProcPid;
		membership.identity.session_start = MyStartTimestamp;
	}
	built_from = inputs;
	built_at_version = pg_atomic_read_u32(&ResGroupCtl->version);
	missing_parent = resgroup_chain_build(&chain, &inputs);

	if (resgroup_chain_equal(&chain, MyResGroupChain))
	{
		resgroup_chain_release(&chain);
		resgroup_memory_follow();
		return false;
	}
	resgroup_throttle_switch(&chain);
	return true;
}

void
resgroup_membership_resolve(void)
{
	build_chain(false);
	ResGroupReferencesChanged = true;
}

void
resgroup_membership_set_key(const char *key)
{
	if (strcmp(key, NameStr(membership.identity.key)) == 0)
		return;
	namestrcpy(&membership.identity.key, key);
	ResGroupMustRequeue |= build_chain(true);
}

/* Hold a running statement to limits that it did not begin under. */
static void
resolve_under_way(void)
{
	if (build_chain(false))
	{
		ResGroupMustRequeue = true;
		resgroup_interrupt_request(RESGROUP_REQUEST_PLACE);
		SetLatch(MyLatch);
	}
	if (MyResGroupChain->nlinks > 0)
		ResGroupOfStatement = MyResGroup;
	ResGroupReferencesChanged = true;
	if (ResGroupMemoryLimited)
		resgroup_memory_recheck();
}

/*
 * Put this statement and its workers in a second group, or with InvalidOid end
 * that.  Reads no catalog, and returns false if the group has no slot.
 */
bool
resgroup_membership_apply_rule(Oid groupid)
{
	ResGroupHandle group = RESGROUP_NO_HANDLE;

	Assert(!IsParallelWorker());
	if (groupid == membership.ruled.groupid)
		return true;
	if (OidIsValid(groupid) && resgroup_references_take(groupid, false, &group) != RESGROUP_LOADED)
		return false;

	membership.ruled = group;
	pg_atomic_write_u32(&resgroup_proc_of(MyProc)->ruled_groupid, groupid);
	resgroup_proc_signal_workers(MyProc);
	if (OidIsValid(groupid))
		resolve_under_way();
	else
		resgroup_membership_resolve();
	return true;
}

static void
follow_group(Oid groupid, ResGroupHandle *group)
{
	if (!OidIsValid(groupid))
		*group = RESGROUP_NO_HANDLE;
	else if (groupid != group->groupid || !resgroup_handle_is_live(*group))
		resgroup_references_take(groupid, false, group);
}

/* Read what others have decided for us. */
static void
follow_leader_and_mover(void)
{
	PGPROC	   *leader = IsParallelWorker() ? resgroup_leader_of(MyProc) : MyProc;
	ResGroupProc *shared = resgroup_proc_of(leader);
	bool		is_moved;
	Oid			groupid;

	LWLockAcquire(ResourceGroupLock, LW_SHARED);
	is_moved = (shared->moved_pid == leader->pid);
	groupid = shared->moved_groupid;
	LWLockRelease(ResourceGroupLock);

	if (is_moved)
		follow_group(groupid, &membership.moved);
	if (leader != MyProc)
		follow_group(pg_atomic_read_u32(&shared->ruled_groupid), &membership.ruled);
}

/* We were signalled, or one of our groups has changed. */
void
resgroup_membership_regroup(void)
{
	follow_leader_and_mover();
	resolve_under_way();
}

/* Read from the catalog any group of our chain that its slot is no good for. */
void
resgroup_membership_load_links(void)
{
	for (int i = 0; i < MyResGroupChain->nlinks; i++)
	{
		ResGroupHandle link = MyResGroupChain->links[i];

		if (resgroup_handle_is_live(link) && link.slot->stale && !resgroup_slot_is_tenant(link.slot))
			resgroup_load_again(link.groupid);
	}
	build_chain(false);

	for (int i = 0; i < RESGROUP_MAX_LIMITING && OidIsValid(missing_parent); i++)
	{
		ResGroupHandle parent;

		if (resgroup_references_take(missing_parent, true, &parent) == RESGROUP_NO_SLOT &&
			!resgroup_membership_is_favoured())
			resgroup_references_report_no_slot(get_resource_group_name(missing_parent, false), ERROR);
		build_chain(true);
	}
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
		!resgroup_handle_is_live(membership.moved) && !resgroup_handle_is_live(membership.ruled) &&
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
		MyResGroupChain->nlinks > 0, resgroup_chain_is_limited(MyResGroupChain), membership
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
	if (!IsParallelWorker() && !inheritance.was_member)
		return false;

	take_over(&inheritance.membership.assigned);
	take_over(&inheritance.membership.choice.group);
	take_over(&inheritance.membership.ruled);
	take_over(&inheritance.membership.moved);
	membership = inheritance.membership;
	inherited_choice = membership.choice;
	follow_leader_and_mover();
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
	resgroup_membership_load_links();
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

	membership.picks_keys = NameStr(name)[0] != '\0' &&
		pg_parameter_aclcheck(RESGROUP_SETTING, GetAuthenticatedUserId(), ACL_SET) == ACLCHECK_OK;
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
		groupid == membership.ruled.groupid || groupid == membership.moved.groupid ||
		groupid == inherited_choice.group.groupid;
}

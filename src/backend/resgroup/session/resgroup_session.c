/*-------------------------------------------------------------------------
 *
 * resgroup_session.c
 *	  What a session does at login and around commands and transactions.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/session/resgroup_session.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "catalog/edb_resource_group.h"
#include "replication/logicalworker.h"
#include "resgroup/resgroup_guc.h"
#include "resgroup/resgroup_internal.h"
#include "tcop/pquery.h"
#include "utils/snapmgr.h"

/* Is there anything to do in the hooks below? */
bool		ResGroupSessionActive = false;

/* A background worker's slot number, set by the postmaster before it forks */
int			ResGroupWorkerSlot = -1;

static bool may_join = false;
static bool takes_queue_place = true;

/* The server's own housekeeping and replication are never throttled. */
bool
resgroup_session_is_exempt(void)
{
	if (IsBinaryUpgrade || !IsUnderPostmaster)
		return true;
	if (AmBackgroundWorkerProcess())
		return IsLogicalWorker();
	return !AmRegularBackendProcess();
}

/* Called while this process registers a background or parallel worker. */
void
ResGroupRegisterWorker(int worker_slot)
{
	ResGroupInheritance *inheritance = &ResGroupInheritances[worker_slot];

	inheritance->group = MyResGroup;
	inheritance->assigned_groupid = resgroup_assignment_known();
}

ResGroupInheritance
resgroup_session_inheritance(void)
{
	Assert(AmBackgroundWorkerProcess());
	return ResGroupInheritances[ResGroupWorkerSlot];
}

static void
inherit_from_starter(void)
{
	ResGroupInheritance inheritance = resgroup_session_inheritance();
	char	   *name;

	resgroup_assignment_inherit(inheritance.assigned_groupid);

	/* The starter may be waiting for us, holding the only place. */
	takes_queue_place = !IsParallelWorker() && !OidIsValid(inheritance.group.groupid);
	if (!OidIsValid(inheritance.group.groupid))
		return;

	/* A parallel worker joins when it restores the leader's settings. */
	if (!IsParallelWorker() &&
		(name = get_resource_group_name(inheritance.group.groupid, true)) != NULL)
		SetConfigOption(RESGROUP_SETTING, name, PGC_SUSET, PGC_S_OVERRIDE);
}

/* Called at login, with the snapshot that read role and database defaults. */
void
ResGroupInitSession(Snapshot snapshot)
{
	if (resgroup_session_is_exempt())
		return;
	may_join = true;

	if (AmBackgroundWorkerProcess())
		inherit_from_starter();
	else
		resgroup_assignment_check_login(snapshot);

	if (!resgroup_setting_is_resolved() && !IsParallelWorker())
		resgroup_setting_resolve(snapshot);
}

static void
catch_up_with_catalog(void)
{
	if (!resgroup_setting_is_resolved())
		resgroup_setting_resolve(NULL);
	if (resgroup_handle_is_live(MyResGroup) && MyResGroup.slot->stale)
		resgroup_slot_refresh(MyResGroup);
}

void
resgroup_session_start_command(void)
{
	if (may_join && IsTransactionState())
		catch_up_with_catalog();

	/* A command that fails in the parser never checks for interrupts. */
	resgroup_throttle_retry();
	CHECK_FOR_INTERRUPTS();
}

/*
 * The last chance to pay: the session may never run another command.  It comes
 * while statement_timeout still applies.  A command that needs an immediate
 * commit has done what cannot be undone, and must not be cancelled now.
 */
void
resgroup_session_finish_command(void)
{
	if (ResGroupInterruptPending && INTERRUPTS_CAN_BE_PROCESSED() &&
		!(MyXactFlags & XACT_FLAGS_NEEDIMMEDIATECOMMIT))
		ProcessResGroupInterrupt();
	resgroup_throttle_set_working(false);
}

/*
 * The best moment to wait: the transaction holds no snapshot and, as a rule,
 * no locks.  SET, SHOW and BEGIN never get here, so a group can be chosen
 * first, and an administrator can always leave one.
 */
static void
before_first_snapshot(void)
{
	catch_up_with_catalog();
	InvalidateCatalogSnapshot();

	if (takes_queue_place)
		resgroup_queue_enter();
	if (resgroup_meter_start_xact())
		resgroup_throttle_pay();
}

/*
 * The transaction may have changed groups since it was admitted.  A nested
 * statement runs in its caller's place, if there is one.
 */
static bool
needs_other_place(void)
{
	Oid			admitted_to = resgroup_queue_admitted_to().groupid;

	return takes_queue_place && admitted_to != MyResGroup.groupid &&
		!(OidIsValid(admitted_to) && ActiveSnapshotSet());
}

void
resgroup_session_snapshot(void)
{
	if (!may_join)
		return;
	resgroup_throttle_set_working(true);
	resgroup_throttle_retry();

	if (!FirstSnapshotSet)
	{
		if (resgroup_safepoint_reached())
			before_first_snapshot();
	}
	else if (needs_other_place() && resgroup_safepoint_reached())
		resgroup_queue_enter();
}

/* Called ahead of the callbacks that extensions register. */
void
resgroup_session_xact_event(XactEvent event)
{
	resgroup_safepoint_set_committing(event == XACT_EVENT_PRE_COMMIT ||
									  event == XACT_EVENT_PARALLEL_PRE_COMMIT ||
									  event == XACT_EVENT_PRE_PREPARE);
	if (event == XACT_EVENT_ABORT)
		resgroup_throttle_at_abort();
}

/* Called after the transaction's settings have been kept or restored. */
void
resgroup_session_end_xact(void)
{
	resgroup_meter_end_xact();
	resgroup_throttle_cancel_request();

	/* VACUUM, procedures and the like keep their place to the end. */
	if (ActivePortal == NULL)
		resgroup_queue_leave();

	resgroup_member_release_pins();
	ResGroupSessionActive = resgroup_member_has_pins() ||
		!resgroup_setting_is_resolved();
}

/*-------------------------------------------------------------------------
 *
 * resgroup_session.c
 *	  What a session does at login, in an interrupt, and around its statements.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/session/resgroup_session.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/parallel.h"
#include "session_layer.h"
#include "tcop/pquery.h"
#include "utils/snapmgr.h"

static bool takes_places = true;

/* Called at login, with the snapshot that read role and database defaults. */
void
ResGroupInitSession(Snapshot snapshot)
{
	if (resgroup_membership_is_exempt())
		return;

	/* A worker's starter may be waiting for it, holding the only place. */
	if (resgroup_membership_start(snapshot))
		takes_places = false;
	else
		resgroup_setting_log_in(snapshot);
}

void
ProcessResGroupInterrupt(void)
{
	int			save_errno = errno;

	/* Charging now would move our ticket to the back, time after time. */
	if (MyResGroupPhase == RESGROUP_PHASE_WAITING)
		return;

	if (resgroup_interrupt_take(RESGROUP_REQUEST_RELOAD))
		resgroup_membership_notice_file();
	resgroup_throttle_serve();
	resgroup_interrupt_served();
	errno = save_errno;
}

void
resgroup_session_start_statement(void)
{
	/* A statement that fails in the parser never checks for interrupts. */
	if (unlikely(ResGroupInterruptPending))
	{
		ResGroupResumeInterrupts();
		CHECK_FOR_INTERRUPTS();
	}
}

/*
 * The last chance to pay: the session may never run another statement.  One
 * that needs an immediate commit has done what cannot be undone, and must not
 * be cancelled now.
 */
void
resgroup_session_end_statement(void)
{
	if (unlikely(ResGroupInterruptPending) && INTERRUPTS_CAN_BE_PROCESSED() &&
		!(MyXactFlags & XACT_FLAGS_NEEDIMMEDIATECOMMIT))
		ProcessResGroupInterrupt();
}

static bool
lags_catalog(void)
{
	return ResGroupMembershipOutdated ||
		(OidIsValid(MyResGroup.groupid) && MyResGroup.slot->stale);
}

static pg_noinline void
catch_up_with_catalog(void)
{
	if (IsInParallelMode() || !resgroup_safepoint_reached())
		return;
	if (ResGroupMembershipOutdated)
		resgroup_membership_look_up(NULL);
	if (resgroup_handle_is_live(MyResGroup) && MyResGroup.slot->stale)
		resgroup_load_again(MyResGroup.groupid);
}

/*
 * The transaction may have changed groups since it was admitted.  A nested
 * statement runs in its caller's place, if there is one.
 */
static bool
needs_place(void)
{
	Oid			place_groupid = resgroup_place_of(MyResGroupProc).groupid;

	return place_groupid != MyResGroup.groupid && takes_places &&
		!(OidIsValid(place_groupid) && FirstSnapshotSet && ActiveSnapshotSet());
}

/*
 * The first snapshot is the best moment to wait: the transaction holds none
 * yet and, as a rule, no locks.  SET, SHOW and BEGIN never get here, so a group
 * can be chosen first, and an administrator can always leave one.
 */
void
resgroup_session_snapshot(void)
{
	if (unlikely(ResGroupInterruptPending))
		resgroup_interrupt_retry();
	if (unlikely(lags_catalog()))
		catch_up_with_catalog();

	/* It would hold back vacuum for as long as we wait. */
	if (!FirstSnapshotSet)
		InvalidateCatalogSnapshot();

	if (needs_place() && resgroup_safepoint_reached())
		resgroup_queue_enter();
	if (!FirstSnapshotSet && resgroup_meter_start_xact() && resgroup_safepoint_reached())
		resgroup_throttle_pay();
}

static bool
reference_is_needed(Oid groupid)
{
	if (resgroup_membership_needs(groupid) || groupid == resgroup_setting_reset_groupid())
		return true;
	if (groupid != resgroup_place_of(MyResGroupProc).groupid)
		return false;

	/* Look again once the place has been given up. */
	ResGroupReferencesChanged = true;
	return true;
}

void
resgroup_session_end_xact(void)
{
	resgroup_meter_end_xact();

	/* Any debt is left for the start of the next transaction. */
	if (unlikely(ResGroupInterruptPending))
	{
		resgroup_interrupt_take(RESGROUP_REQUEST_SLEEP);
		ResGroupResumeInterrupts();
	}

	/* VACUUM, procedures and the like keep their place to the end. */
	if (ActivePortal == NULL)
		resgroup_places_leave();

	if (unlikely(ResGroupReferencesChanged || !resgroup_handle_is_live(MyResGroup)))
	{
		resgroup_membership_resolve();
		ResGroupSessionActive = resgroup_references_prune(reference_is_needed) ||
			ResGroupMembershipOutdated;
	}
}

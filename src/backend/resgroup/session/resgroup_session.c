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
#include "replication/walsender.h"
#include "resgroup/resgroup_memory.h"
#include "session_layer.h"
#include "tcop/pquery.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

/* Only client sessions and independent workers do. */
static bool takes_places = false;

/* The start of the statement at which the meter was last refreshed */
static TimestampTz refreshed_at = 0;
static TimestampTz statement_started_at = 0;

/* As of when we know that the slots of our chain match the catalog */
static uint64 loaded_generation;
static ResGroupSlot *loaded_for = NULL;

static void
reload_handler(SIGNAL_ARGS)
{
	ResGroupAtConfigReload();
}

/* Called at login, with the snapshot that read role and database defaults. */
void
ResGroupInitSession(Snapshot snapshot)
{
	if (resgroup_membership_is_exempt())
		return;

	MyResGroupWorkFlag = &ResGroupProcs[MyProcNumber].began_work;

	/* A parallel worker ignores reloads, but must follow its leader. */
	if (IsParallelWorker())
		pqsignal(SIGHUP, reload_handler);
	else
		resgroup_load_all();

	/* A worker's starter may be waiting for it, holding the only place. */
	if (resgroup_membership_start(snapshot))
		return;
	takes_places = true;
	resgroup_setting_log_in(snapshot);

	if (AmRegularBackendProcess() || am_db_walsender)
		resgroup_reserves_count_login(superuser());
	if (resgroup_membership_is_favoured())
		resgroup_meter_favour(true);
	else if (AmRegularBackendProcess() && !superuser())
		resgroup_reserves_check_login();
}

/* Only the SQL of a replication connection is subject to its group. */
void
ResGroupAtReplicationCommand(void)
{
	if (ResGroupSessionActive)
		resgroup_places_leave();
	resgroup_membership_suspend(true);
}

/*
 * The transaction may have changed groups since it was admitted.  A nested
 * statement runs in its caller's place, if there is one.
 */
static inline bool
needs_place(void)
{
	if (likely(!MyResGroupProc->place_passed_on) &&
		(resgroup_queue_is_placed() ||
		 (MyResGroupProc->nplaces > 0 && !ResGroupMustRequeue && FirstSnapshotSet && ActiveSnapshotSet())))
		return false;
	return takes_places && !resgroup_membership_is_favoured();
}

static void
take_places(bool under_way)
{
	ResGroupMustRequeue = false;
	resgroup_queue_enter(under_way);
}

void
ProcessResGroupInterrupt(void)
{
	int			save_errno = errno;

	if (resgroup_interrupt_take(RESGROUP_REQUEST_RELOAD) && resgroup_membership_follow_file())
	{
		if (resgroup_membership_is_favoured())
			resgroup_meter_favour(true);
		resgroup_interrupt_note(RESGROUP_REQUEST_PLACE);
		SetLatch(MyLatch);
	}

	if (resgroup_interrupt_take(RESGROUP_REQUEST_REGROUP))
		resgroup_membership_regroup();
	if (resgroup_interrupt_take(RESGROUP_REQUEST_MEMORY))
		resgroup_memory_serve();

	/* Charging now would move our ticket to the back, time after time. */
	if (MyResGroupPhase != RESGROUP_PHASE_WAITING)
	{
		resgroup_throttle_serve();
		if (ResGroupRequests[RESGROUP_REQUEST_PLACE] && resgroup_safepoint_may_wait())
		{
			resgroup_interrupt_take(RESGROUP_REQUEST_PLACE);
			if (needs_place())
				take_places(true);
		}
		resgroup_interrupt_served();
	}
	errno = save_errno;
}

void
resgroup_session_start_statement(void)
{
	TimestampTz now = GetCurrentStatementStartTimestamp();
	bool		refresh;

	if (unlikely(AmWalSenderProcess()))
		resgroup_membership_suspend(false);

	/* One message can hold several statements, and the log times them as one. */
	if (now != statement_started_at)
	{
		statement_started_at = now;
		ResGroupOfStatement = MyResGroup;
		pg_atomic_write_u64(&MyResGroupProc->throttled_before_ns, resgroup_proc_throttled_ns(MyResGroupProc));
	}
	if (!OidIsValid(MyResGroup.groupid))
		return;

	/* The unsigned difference is also large if the clock was set back. */
	refresh = (uint64) (now - refreshed_at) >= RESGROUP_FLUSH_NS / NS_PER_US ||
		resgroup_tabs_are_outdated();
	if (likely(!refresh && !ResGroupInterruptPending))
		return;

	if (refresh)
	{
		refreshed_at = now;
		resgroup_membership_resolve();
		if (resgroup_membership_is_favoured())
			resgroup_meter_favour(false);
	}
	resgroup_throttle_start_statement(refresh);
	resgroup_interrupt_served();
	ResGroupResumeInterrupts();
}

/*
 * The last chance to pay: the session may never run another statement.  One
 * that needs an immediate commit has done what cannot be undone, and must not
 * be cancelled now.
 */
void
resgroup_session_end_statement(void)
{
	resgroup_memory_end_statement();
	if (unlikely(ResGroupInterruptPending) && INTERRUPTS_CAN_BE_PROCESSED() &&
		!(MyXactFlags & XACT_FLAGS_NEEDIMMEDIATECOMMIT))
	{
		ProcessResGroupInterrupt();
		resgroup_memory_end_statement();
	}
}

void
resgroup_session_statement_error(void)
{
	resgroup_memory_end_statement();
	resgroup_throttle_at_error();
	if (resgroup_membership_is_favoured())
		resgroup_meter_favour(true);
}

static pg_noinline void
catch_up_with_catalog(void)
{
	uint64		generation = pg_atomic_read_membarrier_u64(&ResGroupCtl->catalog_generation);

	if (IsInParallelMode() || !resgroup_safepoint_reached())
		return;
	if (ResGroupMembershipOutdated)
		resgroup_membership_look_up(NULL);
	resgroup_membership_load_links();
	loaded_generation = generation;
	loaded_for = MyResGroup.slot;
}

/*
 * The first snapshot is the best moment to wait: the transaction holds none
 * yet and, as a rule, no locks.  SET, SHOW and BEGIN never get here, so a group
 * can be chosen first, and an administrator can always leave one.
 */
void
resgroup_session_snapshot(void)
{
	bool		must_queue;
	bool		must_settle;

	if (unlikely(ResGroupInterruptPending))
		resgroup_interrupt_retry();
	if (unlikely(ResGroupMembershipOutdated || loaded_for != MyResGroup.slot ||
				 loaded_generation != pg_atomic_read_u64(&ResGroupCtl->catalog_generation)))
		catch_up_with_catalog();
	ResGroupBeforeKeepingMemory();

	must_queue = needs_place();
	must_settle = ResGroupMeterUnsettled && !FirstSnapshotSet;
	if (!(must_queue || must_settle) || MyResGroupPhase == RESGROUP_PHASE_CONTROL ||
		!resgroup_safepoint_reached())
		return;

	/* It would hold back vacuum for as long as we wait. */
	if (!FirstSnapshotSet)
		InvalidateCatalogSnapshot();

	/* Debts first, so as not to sleep them off in a place that others want. */
	if (must_settle && resgroup_meter_start_xact())
		resgroup_throttle_pay();
	if (must_queue)
		take_places(false);
}

/* Of the statements that take no snapshot, those that can pile memory up */
static bool
keeps_memory(Node *statement)
{
	if (IsA(statement, VariableSetStmt))
	{
		const char *name = castNode(VariableSetStmt, statement)->name;

		/* Each new name of this form makes a setting. */
		return name != NULL && strchr(name, GUC_QUALIFIER_SEPARATOR) != NULL;
	}
	return IsA(statement, ListenStmt) ||
		(IsA(statement, TransactionStmt) && castNode(TransactionStmt, statement)->kind == TRANS_STMT_SAVEPOINT);
}

void
resgroup_session_utility(Node *statement)
{
	if (unlikely(ResGroupMemoryLimited) && keeps_memory(statement))
		ResGroupBeforeKeepingMemory();

	switch (nodeTag(statement))
	{
		case T_ClosePortalStmt:
		case T_DeallocateStmt:
		case T_DiscardStmt:
		case T_ResourceGroupStmt:
		case T_ResourceRuleStmt:
		case T_TransactionStmt:
		case T_UnlistenStmt:
		case T_VariableSetStmt:
		case T_VariableShowStmt:
			MyResGroupPhase = RESGROUP_PHASE_CONTROL;
			break;

			/* These take no snapshot, yet should wait before they act. */
		case T_LockStmt:
		case T_NotifyStmt:
			ResGroupAtSnapshot();
			break;
		default:
			break;
	}
}

static bool
reference_is_needed(Oid groupid)
{
	return resgroup_membership_needs(groupid) || groupid == resgroup_setting_reset_groupid();
}

void
resgroup_session_end_xact(void)
{
	if (OidIsValid(MyResGroup.groupid))
		resgroup_meter_end_xact();

	if (unlikely(ResGroupInterruptPending))
	{
		resgroup_interrupt_take(RESGROUP_REQUEST_PLACE);
		ResGroupResumeInterrupts();
	}

	/* VACUUM, procedures and the like keep their place to the end. */
	if (ActivePortal == NULL)
		resgroup_places_leave();

	if (unlikely(ResGroupReferencesChanged || !resgroup_handle_is_live(MyResGroup)))
	{
		resgroup_membership_end_xact();

		/* The next statement must not be blamed for this one's waits. */
		ResGroupSessionActive = resgroup_references_prune(reference_is_needed) ||
			ResGroupMembershipOutdated || OidIsValid(ResGroupOfStatement.groupid);
	}
}

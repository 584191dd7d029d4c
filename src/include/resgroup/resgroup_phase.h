/*-------------------------------------------------------------------------
 *
 * resgroup_phase.h
 *	  The state machine of throttling, and the hooks that drive it.
 *
 * A process is in one phase, which decides whether it may be made to wait.
 *
 *	event					from				to
 *	statement start			BETWEEN				LIGHT
 *	snapshot, fetch			LIGHT				WORKING
 *	LOCK or NOTIFY			LIGHT				WORKING
 *	ROLLBACK, SET etc.		LIGHT, WORKING		CONTROL
 *	statement end, error	any					BETWEEN
 *	pre-commit				BETWEEN				COMMITTING
 *	pre-commit				any other			COMMITTING_WITHIN
 *	transaction end			COMMITTING			BETWEEN
 *	transaction end			COMMITTING_WITHIN	WORKING
 *
 * Any phase that may wait goes to WAITING, and back.  Every process keeps its
 * phase, member or not, since it can join a group at any moment.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/include/resgroup/resgroup_phase.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef RESGROUP_PHASE_H
#define RESGROUP_PHASE_H

#include "access/xact.h"

typedef enum ResGroupPhase
{
	/*
	 * Idle, or about to commit after a statement.  Waits only under a
	 * snapshot, as a deferred trigger has.  A background worker has no
	 * statements, and so works in this phase.
	 */
	RESGROUP_PHASE_BETWEEN,

	/*
	 * A statement that has taken no snapshot.  It may turn out to be of the
	 * next kind, so it too waits only under a snapshot.
	 */
	RESGROUP_PHASE_LIGHT,

	/*
	 * A statement that controls the session or the groups.  Never waits: a
	 * timeout in ROLLBACK or RESET would be a trap.
	 */
	RESGROUP_PHASE_CONTROL,

	/* A statement at work.  Waits at any safe point. */
	RESGROUP_PHASE_WORKING,

	/*
	 * Never waits: NOTIFY may hold a lock that stops the whole cluster, and a
	 * foreign server may have committed, so a cancel would split the result.
	 */
	RESGROUP_PHASE_COMMITTING,

	/* The same inside a statement, such as VACUUM or a procedure */
	RESGROUP_PHASE_COMMITTING_WITHIN,

	/* Asleep or queued.  Waits do not nest. */
	RESGROUP_PHASE_WAITING,
} ResGroupPhase;

extern PGDLLIMPORT ResGroupPhase MyResGroupPhase;
extern PGDLLIMPORT bool ResGroupSessionActive;

/* Tells background work that there are clients, however short their statements */
extern PGDLLIMPORT bool *MyResGroupWorkFlag;

/* out-of-line parts of the hooks */
extern void resgroup_session_start_statement(void);
extern void resgroup_session_end_statement(void);
extern void resgroup_session_statement_error(void);
extern void resgroup_session_utility(Node *statement);
extern void resgroup_session_snapshot(void);
extern void resgroup_session_end_xact(void);

/* Called for each protocol message; only a statement's first counts. */
static inline void
ResGroupAtStatementStart(void)
{
	if (MyResGroupPhase != RESGROUP_PHASE_BETWEEN)
		return;
	MyResGroupPhase = RESGROUP_PHASE_LIGHT;
	if (unlikely(ResGroupSessionActive))
		resgroup_session_start_statement();
}

static inline void
ResGroupAtSnapshot(void)
{
	if (MyResGroupPhase == RESGROUP_PHASE_LIGHT)
	{
		MyResGroupPhase = RESGROUP_PHASE_WORKING;
		*MyResGroupWorkFlag = true;
	}
	if (unlikely(ResGroupSessionActive))
		resgroup_session_snapshot();
}

/* Called before rows are fetched, which can be under an earlier snapshot. */
static inline void
ResGroupAtFetch(void)
{
	if (unlikely(MyResGroupPhase == RESGROUP_PHASE_LIGHT))
		ResGroupAtSnapshot();
}

/* Called before a client's utility statement takes a snapshot, if it does. */
static inline void
ResGroupAtUtility(Node *statement)
{
	if (unlikely(ResGroupSessionActive))
		resgroup_session_utility(statement);
}

/* Called while statement_timeout still applies; may be repeated. */
static inline void
ResGroupAtStatementEnd(void)
{
	if (unlikely(ResGroupSessionActive) && MyResGroupPhase != RESGROUP_PHASE_BETWEEN)
		resgroup_session_end_statement();
	MyResGroupPhase = RESGROUP_PHASE_BETWEEN;
}

static inline void
ResGroupAtStatementError(void)
{
	if (ResGroupSessionActive)
		resgroup_session_statement_error();
	MyResGroupPhase = RESGROUP_PHASE_BETWEEN;
}

/* Called ahead of the callbacks that extensions register. */
static inline void
ResGroupAtXactEvent(XactEvent event)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PARALLEL_PRE_COMMIT ||
		event == XACT_EVENT_PRE_PREPARE)
		MyResGroupPhase = MyResGroupPhase == RESGROUP_PHASE_BETWEEN ?
			RESGROUP_PHASE_COMMITTING : RESGROUP_PHASE_COMMITTING_WITHIN;
}

/* Called after the transaction's settings have been kept or restored. */
static inline void
AtEOXact_ResGroup(void)
{
	if (MyResGroupPhase == RESGROUP_PHASE_COMMITTING)
		MyResGroupPhase = RESGROUP_PHASE_BETWEEN;
	else if (MyResGroupPhase == RESGROUP_PHASE_COMMITTING_WITHIN)
		MyResGroupPhase = RESGROUP_PHASE_WORKING;
	if (unlikely(ResGroupSessionActive))
		resgroup_session_end_xact();
}

#endif							/* RESGROUP_PHASE_H */

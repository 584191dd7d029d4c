/*-------------------------------------------------------------------------
 *
 * resgroup_rule.h
 *	  The hooks of resource rules in the rest of the server.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/include/resgroup/resgroup_rule.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef RESGROUP_RULE_H
#define RESGROUP_RULE_H

#include <signal.h>

#include "executor/instrument.h"
#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"
#include "storage/sinval.h"
#include "tcop/cmdtag.h"

struct CachedPlanSource;
struct PortalData;

/* Is a statement running that rules may apply to? */
extern PGDLLIMPORT bool ResRuleStatementIsSubject;

extern PGDLLIMPORT volatile sig_atomic_t ResRuleInterruptPending;

extern Size ResRuleShmemSize(void);
extern void ResRuleShmemInit(void);
extern void ResRuleInitProcess(const char *database);
extern void ResRuleReplayCommit(const SharedInvalidationMessage *msgs, int nmsgs);
extern void ResRuleLoaderMain(Datum database);

extern void HandleResRuleSignal(void);
extern void ProcessResRuleInterrupt(void);

/* The bounds of a client's statement */
extern void ResRuleAtSimpleQuery(const char *text, List *statements, int index, CommandTag tag);
extern void ResRuleAtParse(const char *text, RawStmt *statement);
extern void ResRuleAtBind(struct CachedPlanSource *source);
extern void ResRuleAtExecute(struct PortalData *portal, const char *text);
extern void ResRuleAtFunctionCall(void);
extern bool ResRuleAtDeferredTriggers(void);
extern bool ResRuleAtHoldCursor(struct PortalData *portal);
extern void ResRuleAtPause(const void *resumed_by);
extern void ResRuleAtStatementEnd(void);
extern void ResRuleAtStatementError(void);

/* What counts as a statement in the server's own processes */
extern void ResRuleAtAutovacuum(Oid relid, const char *schema, const char *table,
								bool vacuums, bool is_wraparound);
extern void ResRuleAtReplicationStep(void);
extern void ResRuleAtBaseBackup(const char *text);

extern void ResRuleAtEndOfAttempt(bool finished);
extern void ResRuleAtWorkerUsage(const BufferUsage *buffers, const WalUsage *wal);

/* out-of-line parts of the functions below */
extern void resrule_statement_query_id(int64 query_id);
extern void resrule_statement_plan(const PlannedStmt *plan, int eflags);

static inline void
ResRuleAtQueryId(int64 query_id)
{
	if (unlikely(ResRuleStatementIsSubject) && query_id != 0)
		resrule_statement_query_id(query_id);
}

static inline void
ResRuleAtExecutorStart(const PlannedStmt *plan, int eflags)
{
	if (unlikely(ResRuleStatementIsSubject))
		resrule_statement_plan(plan, eflags);
}

#endif							/* RESGROUP_RULE_H */

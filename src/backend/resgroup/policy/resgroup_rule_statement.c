/*-------------------------------------------------------------------------
 *
 * resgroup_rule_statement.c
 *	  The bounds of a top-level statement, and the rules' interrupt.
 *
 * In the simple protocol each statement of a message is one.  In the extended
 * protocol one statement spans several messages.  It pauses after Parse, Bind and
 * an Execute that leaves rows, and goes on if the next of those is about the same
 * prepared statement or portal.  Anything else begins a new one.
 *
 * Whatever a procedure or function runs is part of the statement that called it.
 * Any other commit's deferred triggers are a statement, and so is each cursor that
 * it runs to the end.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/policy/resgroup_rule_statement.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/parallel.h"
#include "executor/executor.h"
#include "resgroup/resgroup_guc.h"
#include "resgroup_rule_policy.h"
#include "storage/ipc.h"
#include "tcop/pquery.h"
#include "tcop/utility.h"
#include "utils/plancache.h"

typedef enum State
{
	STATE_NONE,					/* or one that is exempt */
	STATE_UNDER_WAY,
	STATE_PAUSED,
} State;

static State state = STATE_NONE;
static bool is_attached = false;

/* While paused: the CachedPlanSource or Portal, and ResRuleStatementIsSubject */
static const void *paused_at;
static bool was_subject;

/* Called at login.  Of other background workers we know no statements. */
void
ResRuleInitProcess(const char *database)
{
	if (!IsUnderPostmaster || IsBinaryUpgrade)
		return;

	resrule_match_init(database);
	resrule_store_attach();
	is_attached = true;
	if (IsParallelWorker())
		resrule_usage_start_worker();
}

static bool
is_our_object(ObjectType type)
{
	return type == OBJECT_RESOURCE_GROUP || type == OBJECT_RESOURCE_RULE;
}

static bool
assigns_group(const VariableSetStmt *stmt)
{
	return stmt->name != NULL && pg_strcasecmp(stmt->name, RESGROUP_SETTING) == 0;
}

/* No rule may keep anyone from ending a transaction, or from mending the rules. */
static inline bool
is_exempt(const Node *node)
{
	switch (nodeTag(node))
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
			return true;
		case T_CommentStmt:
			return is_our_object(((const CommentStmt *) node)->objtype);
		case T_GrantStmt:
			return is_our_object(((const GrantStmt *) node)->objtype);
		case T_AlterRoleSetStmt:
			return assigns_group(((const AlterRoleSetStmt *) node)->setstmt);
		case T_AlterDatabaseSetStmt:
			return assigns_group(((const AlterDatabaseSetStmt *) node)->setstmt);
		default:
			return false;
	}
}

static void
forget(void)
{
	state = STATE_NONE;
	ResRuleStatementIsSubject = false;
	resrule_match_release();
}

/* The caller has filled in MyResRuleStatement. */
static inline void
begin(bool with_message)
{
	state = STATE_UNDER_WAY;
	ResRuleStatementIsSubject = false;
	resrule_usage_begin(with_message);
	if (unlikely(resrule_store_version() != ResRuleQuietVersion))
		resrule_match_begin();
}

static inline void
begin_sql(ResRuleStep step, Node *node, CommandTag tag, const char *query, int length, bool with_message)
{
	ResRuleStatement statement = {.step = step,.tag = tag,.query = query,.length = length};

	if (!is_attached || (node != NULL && is_exempt(node)))
	{
		forget();
		return;
	}
	MyResRuleStatement = statement;
	begin(with_message);
}

void
resrule_statement_begin_maintenance(const char *command, const char *query, bool must_finish)
{
	ResRuleStatement statement = {
		.step = RESRULE_EXECUTING,.query = query,.length = -1,.command = command,.must_finish = must_finish
	};

	if (!is_attached)
		return;
	MyResRuleStatement = statement;
	begin(false);
}

bool
resrule_statement_is_running(void)
{
	return state == STATE_UNDER_WAY;
}

/* Returns false if the message is not about the statement that is paused. */
static inline bool
resume(const void *object, ResRuleStep step, const char *query)
{
	if (state != STATE_PAUSED || object != paused_at)
		return false;

	state = STATE_UNDER_WAY;
	MyResRuleStatement.step = step;
	MyResRuleStatement.query = query;
	ResRuleStatementIsSubject = was_subject;
	if (unlikely(was_subject || resrule_store_version() != ResRuleQuietVersion))
		resrule_match_resume();
	return true;
}

void
ResRuleAtPause(const void *resumed_by)
{
	if (state != STATE_UNDER_WAY)
		return;

	if (MyResRuleStatement.step == RESRULE_EXECUTING)
	{
		/* Rows can be fetched in batches that each end before a tick. */
		if (ResRuleStatementIsSubject)
			resrule_match_end();
		resrule_usage_stop_clock();
	}
	state = STATE_PAUSED;
	paused_at = resumed_by;
	was_subject = ResRuleStatementIsSubject;
	ResRuleStatementIsSubject = false;
}

static int
end_of(const RawStmt *statement)
{
	return statement->stmt_location + statement->stmt_len;
}

/* Comments go with the statement after them, and the last statement has the rest. */
void
ResRuleAtSimpleQuery(const char *query, List *statements, int index, CommandTag tag)
{
	RawStmt    *statement = list_nth_node(RawStmt, statements, index);
	int			start = index > 0 ? end_of(list_nth_node(RawStmt, statements, index - 1)) : 0;
	int			length = index + 1 < list_length(statements) ? end_of(statement) - start : -1;

	begin_sql(RESRULE_EXECUTING, statement->stmt, tag, query + start, length, index == 0);
}

void
ResRuleAtParse(const char *query, RawStmt *statement)
{
	begin_sql(RESRULE_PARSING, statement->stmt, CreateCommandTag(statement->stmt), query, -1, true);
}

void
ResRuleAtBind(CachedPlanSource *source)
{
	Node	   *node = source->raw_parse_tree ? source->raw_parse_tree->stmt : NULL;

	/*
	 * Any statement can be given parameters, whose domains run the user's
	 * code.
	 */
	if (node == NULL && source->num_params == 0)
		forget();
	else if (!resume(source, RESRULE_BINDING, source->query_string))
		begin_sql(RESRULE_BINDING, source->num_params == 0 ? node : NULL,
				  source->commandTag, source->query_string, -1, true);

	/* One that is not valid is about to be analyzed again. */
	if (unlikely(ResRuleStatementIsSubject) && source->is_valid)
	{
		foreach_node(Query, query, source->query_list)
			ResRuleAtQueryId(query->queryId);
	}
}

/* For a statement whose executor started before any rule was looking */
static void
learn_costs(Portal portal, bool may_read)
{
	foreach_node(PlannedStmt, plan, portal->stmts)
	{
		if (plan->commandType != CMD_UTILITY)
			resrule_match_cost(plan->planTree->total_cost, may_read);
	}
}

void
ResRuleAtExecute(Portal portal, const char *query)
{
	PlannedStmt *plan;

	if (!resume(portal, RESRULE_EXECUTING, query))
	{
		/* A rewrite rule can leave nothing to do. */
		plan = portal->stmts ? linitial_node(PlannedStmt, portal->stmts) : NULL;
		begin_sql(RESRULE_EXECUTING, plan ? plan->utilityStmt : NULL, portal->commandTag, query, -1, true);
		ResRuleAtQueryId(plan ? plan->queryId : 0);
	}
	else if (was_subject)
		return;

	if (unlikely(ResRuleStatementIsSubject))
		learn_costs(portal, true);
}

void
ResRuleAtFunctionCall(void)
{
	begin_sql(RESRULE_EXECUTING, NULL, CMDTAG_UNKNOWN, "<FASTPATH>", -1, true);
}

/* Is this a commit that a client has asked for, as opposed to a procedure? */
static bool
commits_for_client(void)
{
	return state != STATE_UNDER_WAY && IsCommandInProgress();
}

/*
 * A commit can run any amount of the user's code, which must not escape the
 * rules.  If these two return true they have begun a statement, and the caller
 * must end it.
 */
bool
ResRuleAtDeferredTriggers(void)
{
	if (!commits_for_client())
		return false;
	begin_sql(RESRULE_EXECUTING, NULL, CMDTAG_COMMIT, "COMMIT", -1, false);
	return true;
}

bool
ResRuleAtHoldCursor(Portal portal)
{
	if (!commits_for_client())
		return false;
	begin_sql(RESRULE_EXECUTING, NULL, CMDTAG_DECLARE_CURSOR, portal->sourceText, -1, false);
	ResRuleAtQueryId(portal->queryDesc->plannedstmt->queryId);
	if (ResRuleStatementIsSubject)
		learn_costs(portal, true);
	return true;
}

/* As in pg_stat_statements, EXECUTE has the id of what it executes. */
void
resrule_statement_query_id(int64 query_id)
{
	if (MyResRuleStatement.tag != CMDTAG_UNKNOWN && MyResRuleStatement.tag != CMDTAG_EXECUTE)
		resrule_match_query_id(query_id);
}

void
resrule_statement_plan(const PlannedStmt *plan, int eflags)
{
	if (MyResRuleStatement.tag == CMDTAG_EXECUTE)
		resrule_match_query_id(plan->queryId);
	if (!(eflags & EXEC_FLAG_EXPLAIN_ONLY))
		resrule_match_cost(plan->planTree->total_cost, true);
}

/* Called before the commit, and at Sync.  May be repeated. */
void
ResRuleAtStatementEnd(void)
{
	if (unlikely(ResRuleStatementIsSubject))
	{
		resrule_match_end();
		forget();
	}
	else if (state != STATE_PAUSED)
		state = STATE_NONE;
	else if (MyResRuleStatement.step == RESRULE_PARSING)
		forget();
	else
	{
		resrule_usage_stop_clock();
		resrule_match_release();
	}
}

void
ResRuleAtStatementError(void)
{
	forget();
}

/* End a statement but stay where it was moved, for the next is much the same. */
void
resrule_statement_end_in_place(void)
{
	state = STATE_NONE;
	ResRuleStatementIsSubject = false;
}

/* Called by the handler of SIGUSR1. */
void
HandleResRuleSignal(void)
{
	static uint32 heard_of_version = 0;

	if (!is_attached || resrule_store_version() == heard_of_version)
		return;
	heard_of_version = resrule_store_version();
	if (resrule_match_is_outdated())
		resrule_timer_request_tick();
}

void
ProcessResRuleInterrupt(void)
{
	int			save_errno = errno;
	bool		knew_statement = ResRuleStatementIsSubject;

	ResRuleInterruptPending = false;
	if (proc_exit_inprogress)
		return;

	if (IsParallelWorker())
		resrule_usage_worker_tick();
	else if (state == STATE_NONE && resrule_match_is_outdated())
		resrule_match_release();
	else if (state != STATE_UNDER_WAY)
	{
		/* The next statement or step arms the timer again. */
	}
	else if (QueryCancelHoldoffCount > 0 || MyResGroupPhase == RESGROUP_PHASE_COMMITTING ||
			 MyResGroupPhase == RESGROUP_PHASE_COMMITTING_WITHIN)
		resrule_timer_arm(RESRULE_TICK_MS);
	else
	{
		resrule_match_tick();
		if (!knew_statement && ResRuleStatementIsSubject &&
			ActivePortal != NULL && ActivePortal->status == PORTAL_ACTIVE)
			learn_costs(ActivePortal, false);
	}
	errno = save_errno;
}

/*-------------------------------------------------------------------------
 *
 * resgroup_rule_match.c
 *	  Finding the rules that hold for a statement, and carrying them out.
 *
 * Facts arrive in stages, and a short statement must pay for no rule that does
 * not concern it:
 *
 * - The session's facts seldom change, so what follows from them is remembered.
 * - The command, the tags and the query id are looked up in the index.
 * - Of the rules that wait for a cost or a threshold, only the lowest bound of each
 *   kind is kept.  All rules are gone through when one of those is crossed, and
 *   when the rules change.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/policy/resgroup_rule_match.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "commands/dbcommands.h"
#include "mb/pg_wchar.h"
#include "nodes/queryjumble.h"
#include "parser/parser.h"
#include "parser/scansup.h"
#include "port/pg_bitutils.h"
#include "postmaster/bgworker.h"
#include "resgroup_rule_policy.h"
#include "tcop/tcopprot.h"
#include "utils/backend_status.h"
#include "utils/builtins.h"
#include "utils/injection_point.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/timestamp.h"

/* What the rules that may yet hold are waiting for */
typedef struct Outlook
{
	uint32		subjects;
	bool		may_log;
	ResRuleAmounts floors;		/* the lowest bound of each of those */
} Outlook;

/* A match is counted once, and stands even if the amount falls again. */
typedef struct Match
{
	uint32		serial;
	ResRuleStats *stats;
} Match;

ResRuleStatement MyResRuleStatement;
bool		ResRuleStatementIsSubject = false;
bool		ResRuleNeedsQueryId = false;
uint32		ResRuleQuietVersion = 0;

/* Our copy of the rules */
static ResRuleSet *set = NULL;
static uint32 set_version = 0;
static bool has_logged = false; /* or may have, under this set */

/* What follows from facts.session */
static bool session_is_known = false;
static bool login_is_superuser;
static Outlook session_outlook;
static List *session_rules = NIL;	/* those that the statement decides */

/* The statement */
static ResRuleFacts facts;
static ResRuleTags tags;
static Outlook outlook;
static const ResRule *mover;
static const ResRule *canceller;
static bool holds_back;			/* an action, for a later step */
static bool has_ticked;
static bool warned_of_slot;
static int	nmatches;
static Match matches[RESRULE_MAX_RULES];

static Oid	moved_to = InvalidOid;

void
resrule_match_init(const char *database)
{
	namestrcpy(&facts.session.database, database);
	facts.session.backend_type = AmBackgroundWorkerProcess() ? MyBgworkerEntry->bgw_type :
		GetBackendTypeDesc(MyBackendType);
	login_is_superuser = GetSessionUserIsSuperuser();
}

bool
resrule_match_is_outdated(void)
{
	return resrule_store_version() != set_version;
}

/* With no memory for a copy we keep to the old rules, and try again later. */
static void
renew_set(void)
{
	ResRuleSet *copy = resrule_store_copy(TopMemoryContext, &set_version);

	if (copy == NULL)
		return;
	if (set != NULL)
		pfree(set);
	set = copy;
	session_is_known = has_logged = false;
	mover = canceller = NULL;
}

static inline bool
have_rules(void)
{
	return set != NULL && set->nrules > 0;
}

static bool
may_read_catalogs(void)
{
	return OidIsValid(MyDatabaseId) && IsTransactionState() && !IsInParallelMode();
}

/* The settings lag behind ALTER ROLE, and the catalog cannot always be read. */
static bool
is_superuser_session(const Oid *roles, bool may_read)
{
	if (login_is_superuser || current_role_is_superuser || GetSessionUserIsSuperuser())
		return true;
	for (int i = 0; may_read && i < lengthof(facts.session.roles); i++)
	{
		if ((i == 0 || roles[i] != roles[i - 1]) && superuser_arg(roles[i]))
			return true;
	}
	return false;
}

/* Facts that no rule is about are left out, so that they cannot change. */
static void
take_session_facts(bool may_read)
{
	ResRuleSession *session = &facts.session;
	Oid			roles[] = {GetAuthenticatedUserId(), GetSessionUserId(), GetOuterUserId()};
	Oid			groupid = (set->subjects & RESRULE_BIT(RESRULE_GROUP)) ?
		resgroup_membership_own_group() : InvalidOid;
	bool		is_superuser = set->spares_superusers &&
		is_superuser_session(roles, may_read && may_read_catalogs());
	bool		is_maintenance = (MyResRuleStatement.command != NULL);

	if (likely(memcmp(roles, session->roles, sizeof(roles)) == 0 && groupid == session->groupid &&
			   is_superuser == session->is_superuser && is_maintenance == session->is_maintenance &&
			   strcmp(application_name, NameStr(session->application)) == 0))
		return;

	memcpy(session->roles, roles, sizeof(roles));
	session->groupid = groupid;
	session->is_superuser = is_superuser;
	session->is_maintenance = is_maintenance;
	namestrcpy(&session->application, application_name);
	session_is_known = false;
}

static size_t
text_length(void)
{
	return MyResRuleStatement.length >= 0 ? MyResRuleStatement.length : strlen(MyResRuleStatement.query);
}

static void
take_statement_facts(void)
{
	facts.command = MyResRuleStatement.command ? MyResRuleStatement.command :
		GetCommandTagName(MyResRuleStatement.tag);
	facts.tags = &tags;
	tags.count = 0;
	if ((set->subjects & RESRULE_BIT(RESRULE_TAG)) && MyResRuleStatement.tag != CMDTAG_UNKNOWN)
		resrule_tags_read(MyResRuleStatement.query, text_length(), standard_conforming_strings, &tags);
}

static void
await_rule(Outlook *into, const ResRule *rule)
{
	foreach_condition(condition, rule)
	{
		ResRuleSubject subject = condition->subject;

		if (!(RESRULE_BIT(subject) & RESRULE_AMOUNTS) ||
			RESRULE_AMOUNT(facts.amounts, subject) > condition->bound)
			continue;
		if (!(into->subjects & RESRULE_BIT(subject)) ||
			condition->bound < RESRULE_AMOUNT(into->floors, subject))
			RESRULE_AMOUNT(into->floors, subject) = condition->bound;
		into->subjects |= RESRULE_BIT(subject);
	}
	into->may_log |= (rule->action == RESRULE_ACTION_LOG);
}

static bool
has_matched(const ResRule *rule)
{
	for (int i = 0; i < nmatches; i++)
	{
		if (matches[i].serial == rule->serial)
			return true;
	}
	return false;
}

static void
count_match(const ResRule *rule)
{
	const char *text = MyResRuleStatement.query;
	int			length = text_length();
	ResRuleMatch match = {
		.at = GetCurrentTimestamp(),
		.pid = MyProcPid,
		.roleid = facts.session.roles[1],
		.databaseid = MyDatabaseId,
		.encoding = GetDatabaseEncoding(),
		.query_id = facts.query_id,
	};

	for (; length > 0 && (*text == ';' || scanner_isspace(*text)); length--)
		text	  ++;

	memcpy(match.query, text, pg_mbcliplen(text, length, sizeof(match.query) - 1));
	resrule_store_count(rule->stats, rule->serial, &match);

	if (nmatches < lengthof(matches))
	{
		matches[nmatches].serial = rule->serial;
		matches[nmatches++].stats = rule->stats;
	}
}

/* What the statement had used, of the things that the rule is about */
static int
errdetail_amounts(const ResRule *rule)
{
	StringInfoData amounts;

	if (!(rule->subjects & RESRULE_AMOUNTS))
		return 0;
	initStringInfo(&amounts);
	for (int subject = RESRULE_PLAN_COST; subject < RESRULE_NUM_SUBJECTS; subject++)
	{
		ResRuleType type = ResRuleSubjects[subject].type;

		if (rule->subjects & RESRULE_BIT(subject))
			appendStringInfo(&amounts, "%s%s %.0f%s", amounts.len > 0 ? ", " : "",
							 ResRuleSubjects[subject].name, ceil(RESRULE_AMOUNT(facts.amounts, subject)),
							 type == RESRULE_TYPE_MS ? " ms" : type == RESRULE_TYPE_KB ? " kB" : "");
	}
	return errdetail("The statement had reached %s.", amounts.data);
}

static void
log_match(const ResRule *rule)
{
	/*
	 * ereport() serves interrupts, and ours may free the set under our
	 * caller.
	 */
	HOLD_INTERRUPTS();
	INJECTION_POINT("resrule-log", NULL);
	ereport(LOG_SERVER_ONLY,
			errmsg("statement matches resource rule \"%s\"", NameStr(rule->name)),
			errdetail_amounts(rule),
			debug_query_string == NULL && MyResRuleStatement.query[0] != '\0' ?
			errcontext("%s", MyResRuleStatement.query) : 0);
	RESUME_INTERRUPTS();
}

/* Of several, the first by name wins, and so the first in the set. */
static void
note_holding(const ResRule *rule)
{
	bool		cancels = (rule->action == RESRULE_ACTION_CANCEL);

	if (rule->action == RESRULE_ACTION_MOVE && (mover == NULL || rule < mover))
		mover = rule;
	has_logged |= (rule->action == RESRULE_ACTION_LOG);

	if (!(rule->subjects & RESRULE_USAGE) &&
		MyResRuleStatement.step < (cancels ? RESRULE_BINDING : RESRULE_EXECUTING))
	{
		holds_back = true;
		return;
	}

	if (cancels && (canceller == NULL || rule < canceller))
		canceller = rule;
	if (has_matched(rule))
		return;

	count_match(rule);
	if (rule->action == RESRULE_ACTION_LOG)
		log_match(rule);
}

static void
consider(const ResRule *rule)
{
	uint32		undecided = 0;

	if (!has_matched(rule) && !resrule_may_hold(rule, &facts, &undecided))
		return;
	if (undecided == 0)
		note_holding(rule);
	else
		await_rule(&outlook, rule);
}

static void
consider_for_session(const ResRule *rule)
{
	uint32		undecided;

	if (!resrule_may_hold(rule, &facts, &undecided))
		return;
	if (undecided != 0 && (undecided & ~RESRULE_AMOUNTS) == 0)
		await_rule(&session_outlook, rule);
	else
		session_rules = lappend(session_rules, unconstify(ResRule *, rule));
}

/* Nothing of the statement is known yet. */
static pg_noinline void
learn_session(void)
{
	MemoryContext oldcontext = MemoryContextSwitchTo(TopMemoryContext);

	list_free(session_rules);
	session_rules = NIL;
	memset(&session_outlook, 0, sizeof(session_outlook));
	facts.command = NULL;
	resrule_index_visit_session(set, &facts.session, consider_for_session);
	session_is_known = true;
	MemoryContextSwitchTo(oldcontext);
}

static inline void
consider_statement(void)
{
	foreach_ptr(ResRule, rule, session_rules)
		consider(rule);
	resrule_index_visit_text(set, RESRULE_COMMAND, "", facts.command, consider);
	for (int i = 0; i < tags.count; i++)
		resrule_index_visit_text(set, RESRULE_TAG, tags.names[i], tags.values[i], consider);
}

static void
consider_all(void)
{
	outlook.subjects = 0;
	holds_back = false;
	foreach_rule(rule, set)
		consider(rule);
}

static inline bool
crosses_a_floor(uint32 subjects)
{
	for (subjects &= outlook.subjects; subjects != 0; subjects &= subjects - 1)
	{
		int			subject = pg_rightmost_one_pos32(subjects);

		if (RESRULE_AMOUNT(facts.amounts, subject) > RESRULE_AMOUNT(outlook.floors, subject))
			return true;
	}
	return false;
}

/* Returns false if the group has no slot. */
static bool
follow_mover(void)
{
	Oid			groupid = mover ? mover->groupid : InvalidOid;

	if (!resgroup_membership_apply_rule(groupid))
		return false;
	moved_to = groupid;
	return true;
}

static pg_noinline void
move(bool may_read)
{
	ResGroupHandle unused;

	if (follow_mover())
		return;
	if (may_read && may_read_catalogs())
	{
		/* This serves interrupts, and so "mover" can change. */
		resgroup_references_take(mover->groupid, true, &unused);
		if (follow_mover())
			return;
	}

	resrule_match_release();
	if (!warned_of_slot)
		ereport(LOG_SERVER_ONLY,
				errmsg("resource rule \"%s\" could not move the statement, because its group is not loaded",
					   NameStr(mover->name)),
				errhint("You might need to increase \"%s\".", "edb_max_resource_groups"));
	warned_of_slot = true;
}

static pg_noinline void
cancel(void)
{
	if (MyResRuleStatement.must_finish)
		return;

	/* A procedure may catch the error by its name, but not for long. */
	resrule_timer_arm(RESRULE_TICK_MS);
	has_ticked = true;

	LockErrorCleanup();
	ereport(ERROR,
			errcode(ERRCODE_QUERY_CANCELED),
			errmsg("canceling statement due to resource rule \"%s\"", NameStr(canceller->name)),
			errdetail_amounts(canceller));
}

static inline void
act(bool may_read)
{
	if (unlikely(canceller != NULL))
		cancel();
	if (unlikely((mover ? mover->groupid : InvalidOid) != moved_to))
		move(may_read);
}

static double
floor_of(ResRuleSubject subject)
{
	return (outlook.subjects & RESRULE_BIT(subject)) ? RESRULE_AMOUNT(outlook.floors, subject) : HUGE_VAL;
}

/* A signal can cut an extension's sleep short, so take no more than needed. */
static double
time_to_next_tick_ms(void)
{
	const uint32 times = RESRULE_BIT(RESRULE_CPU_TIME) | RESRULE_BIT(RESRULE_RUN_TIME);
	double		run_ms = floor_of(RESRULE_RUN_TIME) - RESRULE_AMOUNT(facts.amounts, RESRULE_RUN_TIME);
	double		cpu_ms = floor_of(RESRULE_CPU_TIME) - RESRULE_AMOUNT(facts.amounts, RESRULE_CPU_TIME);

	/* The first tick settles the CPU time at the start. */
	if (!has_ticked)
		return Min(RESRULE_TICK_MS, Min(run_ms, cpu_ms));
	if (outlook.subjects & RESRULE_USAGE & ~times)
		return RESRULE_TICK_MS;

	/* Workers' reports are up to a tick behind. */
	return Max(RESRULE_TICK_MS, Min(run_ms, cpu_ms / (1 + max_worker_processes) - RESRULE_TICK_MS));
}

static inline void
watch(void)
{
	if ((outlook.subjects & RESRULE_USAGE) && unlikely(!resrule_timer_is_armed()))
	{
		resrule_usage_sample_cpu();
		resrule_timer_arm(time_to_next_tick_ms());
	}
}

/* LOG is for finding out what to write rules about, and so gives query ids. */
static inline void
decide_on_query_ids(void)
{
	bool		needed = have_rules() && (has_logged || (set->subjects & RESRULE_BIT(RESRULE_QUERY_ID)));

	if (likely(needed == ResRuleNeedsQueryId))
		return;

	/* Prepared statements get theirs when they are analyzed again. */
	if (needed && !IsQueryIdEnabled() && compute_query_id != COMPUTE_QUERY_ID_OFF)
		ResetPlanCache();
	ResRuleNeedsQueryId = needed;
}

static pg_noinline void
catch_up(void)
{
	static uint32 named_at_version = 0;
	char	   *database;

	if (may_read_catalogs())
		resrule_publish_if_stale();
	if (resrule_match_is_outdated())
		renew_set();
	if (set != NULL && set->nrules == 0 && !ResRuleCtl->stale)
		ResRuleQuietVersion = set_version;

	/* On a standby, a database can be renamed under its sessions. */
	if (have_rules() && named_at_version != set_version && may_read_catalogs() &&
		(database = get_database_name(MyDatabaseId)) != NULL)
	{
		namestrcpy(&facts.session.database, database);
		named_at_version = set_version;
		session_is_known = false;
	}
}

static inline void
forget_statement(void)
{
	/* The last statement may have left a distant tick. */
	if (unlikely(has_ticked))
		resrule_timer_disarm();
	facts.query_id = 0;
	memset(&facts.amounts, 0, sizeof(facts.amounts));
	mover = canceller = NULL;
	holds_back = has_ticked = warned_of_slot = false;
	nmatches = 0;
}

void
resrule_match_begin(void)
{
	if (unlikely(resrule_match_is_outdated() || ResRuleCtl->stale || !session_is_known))
		catch_up();
	if (unlikely(!have_rules()))
	{
		decide_on_query_ids();
		resrule_match_release();
		return;
	}

	forget_statement();
	resrule_usage_start_clock();
	take_session_facts(true);
	if (unlikely(!session_is_known))
		learn_session();
	outlook = session_outlook;
	take_statement_facts();
	ResRuleStatementIsSubject = true;

	consider_statement();
	has_logged |= outlook.may_log;
	decide_on_query_ids();
	watch();
	act(true);
}

/* The rules have changed under a statement.  Reads no catalog. */
static void
start_over(void)
{
	bool		was_subject = ResRuleStatementIsSubject;

	renew_set();
	if (!have_rules())
	{
		mover = canceller = NULL;
		outlook.subjects = 0;
		return;
	}

	if (!was_subject)
	{
		forget_statement();
		if (MyResRuleStatement.tag != CMDTAG_UNKNOWN)
			facts.query_id = pgstat_get_my_query_id();
	}
	resrule_usage_start_clock();
	take_session_facts(false);
	take_statement_facts();
	ResRuleStatementIsSubject = true;

	resrule_usage_measure(RESRULE_USAGE, 0, &facts.amounts);
	resrule_timer_disarm();
	has_ticked = true;
	consider_all();
}

/* Go on with the statement, at its present step. */
void
resrule_match_resume(void)
{
	if (unlikely(resrule_match_is_outdated()))
		start_over();
	if (!ResRuleStatementIsSubject)
		return;

	resrule_usage_start_clock();
	if (unlikely(holds_back))
	{
		/* Only a cost can have made a rule hold that the index does not find. */
		holds_back = false;
		if (!session_is_known || (set->subjects & RESRULE_BIT(RESRULE_PLAN_COST)))
			consider_all();
		else
		{
			consider_statement();
			resrule_index_visit_id(set, RESRULE_QUERY_ID, facts.query_id, consider);
		}
	}
	watch();
	act(true);
}

/* Only the first counts: later ones are those of nested statements. */
void
resrule_match_query_id(int64 query_id)
{
	if (facts.query_id != 0 || query_id == 0)
		return;

	facts.query_id = query_id;
	for (int i = 0; i < nmatches; i++)
		resrule_store_note_query_id(matches[i].stats, query_id);
	if (!(set->subjects & RESRULE_BIT(RESRULE_QUERY_ID)))
		return;

	resrule_index_visit_id(set, RESRULE_QUERY_ID, query_id, consider);
	if (unlikely(has_ticked))
		resrule_timer_arm(RESRULE_TICK_MS);
	watch();
	act(true);
}

void
resrule_match_cost(double cost, bool may_read)
{
	if (cost <= RESRULE_AMOUNT(facts.amounts, RESRULE_PLAN_COST))
		return;

	RESRULE_AMOUNT(facts.amounts, RESRULE_PLAN_COST) = cost;
	if (crosses_a_floor(RESRULE_BIT(RESRULE_PLAN_COST)))
	{
		consider_all();
		act(may_read);
	}
}

/* Called from the interrupt. */
void
resrule_match_tick(void)
{
	if (resrule_match_is_outdated())
		start_over();
	else if (ResRuleStatementIsSubject)
	{
		resrule_usage_measure(outlook.subjects, 0, &facts.amounts);
		has_ticked = true;
		if (crosses_a_floor(RESRULE_USAGE))
			consider_all();
	}
	if (!ResRuleStatementIsSubject)
		return;

	if (outlook.subjects & RESRULE_USAGE)
		resrule_timer_arm(time_to_next_tick_ms());
	act(false);
}

/* A statement can cross a threshold and end between two ticks. */
void
resrule_match_end(void)
{
	if (outlook.subjects & RESRULE_USAGE)
	{
		resrule_usage_measure(outlook.subjects, floor_of(RESRULE_CPU_TIME), &facts.amounts);
		if (unlikely(crosses_a_floor(RESRULE_USAGE)))
			consider_all();
	}

	/* One that needs an immediate commit has done what cannot be undone. */
	if (unlikely(canceller != NULL) && !(MyXactFlags & XACT_FLAGS_NEEDIMMEDIATECOMMIT))
		cancel();
}

/* The statement is over, or its client has gone quiet.  Cannot fail. */
void
resrule_match_release(void)
{
	if (unlikely(OidIsValid(moved_to)))
	{
		moved_to = InvalidOid;
		resgroup_membership_apply_rule(InvalidOid);
	}
}

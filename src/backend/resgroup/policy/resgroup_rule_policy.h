/*-------------------------------------------------------------------------
 *
 * resgroup_rule_policy.h
 *	  Applying rules to statements.
 *
 * 	statement	where a statement begins, pauses and ends
 * 	match		which rules hold for it, and what they do
 * 	usage		what it and its workers have used
 * 	timer		the ticks at which that is measured
 * 	maintenance	the statements of autovacuum, replication and base backups
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/policy/resgroup_rule_policy.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef RESGROUP_RULE_POLICY_H
#define RESGROUP_RULE_POLICY_H

#include "../catalog/resgroup_rule_catalog.h"
#include "../session/session_layer.h"
#include "resgroup/resgroup_rule.h"

/* The longest that a threshold goes unwatched while it could be crossed */
#define RESRULE_TICK_MS 20

/*
 * How far a statement has come.  A client may prepare one and never run it, or
 * bind several before it runs any, so the earlier steps hold some actions back.
 */
typedef enum ResRuleStep
{
	RESRULE_PARSING,			/* only moves, uncounted */
	RESRULE_BINDING,			/* also cancels */
	RESRULE_EXECUTING,
} ResRuleStep;

typedef struct ResRuleStatement
{
	ResRuleStep step;
	CommandTag	tag;			/* CMDTAG_UNKNOWN if it is not SQL */
	const char *query;			/* valid while it is not paused */
	int			length;			/* or -1 for all of it */

	/* for maintenance */
	const char *command;		/* in place of the tag */
	bool		must_finish;
} ResRuleStatement;

/* resgroup_rule_match.c */
extern PGDLLIMPORT ResRuleStatement MyResRuleStatement;

/* While the shared version is this, there are no rules. */
extern PGDLLIMPORT uint32 ResRuleQuietVersion;

extern void resrule_match_init(const char *database);
extern bool resrule_match_is_outdated(void);
extern void resrule_match_begin(void);
extern void resrule_match_resume(void);
extern void resrule_match_query_id(int64 query_id);
extern void resrule_match_cost(double cost, bool may_read);
extern void resrule_match_tick(void);
extern void resrule_match_end(void);
extern void resrule_match_release(void);

/* resgroup_rule_statement.c */
extern void resrule_statement_begin_maintenance(const char *command, const char *query, bool must_finish);
extern bool resrule_statement_is_running(void);
extern void resrule_statement_end_in_place(void);

/* resgroup_rule_timer.c */
extern void resrule_timer_request_tick(void);
extern bool resrule_timer_is_armed(void);
extern void resrule_timer_arm(double delay_ms);
extern void resrule_timer_disarm(void);

/* resgroup_rule_usage.c */
extern void resrule_usage_begin(bool with_message);
extern void resrule_usage_start_clock(void);
extern void resrule_usage_stop_clock(void);
extern void resrule_usage_sample_cpu(void);
extern void resrule_usage_measure(uint32 subjects, double cpu_floor_ms, ResRuleAmounts *amounts);
extern void resrule_usage_start_worker(void);
extern void resrule_usage_worker_tick(void);

#endif							/* RESGROUP_RULE_POLICY_H */

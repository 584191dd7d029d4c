/*-------------------------------------------------------------------------
 *
 * resgroup_rule_core.h
 *	  Rules as data: conditions, their index, and the tags of a statement.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/core/resgroup_rule_core.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef RESGROUP_RULE_CORE_H
#define RESGROUP_RULE_CORE_H

#include "catalog/pg_resource_rule_d.h"
#include "lib/stringinfo.h"
#include "nodes/pg_list.h"

typedef enum ResRuleSubject
{
#define RESRULE_SUBJECT(symbol, name, type) symbol,
#include "resgroup/resgroup_rule_subjects.h"
#undef RESRULE_SUBJECT
	RESRULE_NUM_SUBJECTS
} ResRuleSubject;

/* Sets of subjects */
#define RESRULE_BIT(subject)	(1U << (subject))
#define RESRULE_ALL				(RESRULE_BIT(RESRULE_NUM_SUBJECTS) - 1)
#define RESRULE_AMOUNTS			(RESRULE_ALL & ~(RESRULE_BIT(RESRULE_PLAN_COST) - 1))
#define RESRULE_USAGE			(RESRULE_AMOUNTS & ~RESRULE_BIT(RESRULE_PLAN_COST))

/* A number for each subject in RESRULE_AMOUNTS, in the unit of its type */
typedef struct ResRuleAmounts
{
	double		values[RESRULE_NUM_SUBJECTS - RESRULE_PLAN_COST];
} ResRuleAmounts;

#define RESRULE_AMOUNT(amounts, subject) ((amounts).values[(subject) - RESRULE_PLAN_COST])

/* Decides how a value is written, and which operators it takes */
typedef enum ResRuleType
{
	RESRULE_TYPE_OID,			/* = */
	RESRULE_TYPE_NAME,
	RESRULE_TYPE_BIGINT,
	RESRULE_TYPE_TEXT,			/* = and LIKE */
	RESRULE_TYPE_NUMBER,		/* > */
	RESRULE_TYPE_MS,
	RESRULE_TYPE_KB,
} ResRuleType;

typedef struct ResRuleSubjectDef
{
	const char *name;
	ResRuleType type;
} ResRuleSubjectDef;

/* Conditions, rules and sets point to nothing of their own, so memcpy() moves them. */
typedef struct ResRuleCondition
{
	uint32		size;
	ResRuleSubject subject;
	bool		is_like;
	uint32		text_offset;	/* in "strings" */
	union
	{
		int64		id;
		double		bound;
	};
	char		strings[FLEXIBLE_ARRAY_MEMBER]; /* the tag's name, then the
												 * text */
} ResRuleCondition;

#define resrule_condition_text(condition) ((condition)->strings + (condition)->text_offset)

/* Followed by its conditions */
typedef struct ResRule
{
	uint32		size;
	uint32		subjects;
	Oid			ruleid;
	Oid			groupid;
	char		action;
	bool		by_superuser;
	NameData	name;

	uint32		key;			/* what the index files it under */
	uint32		next;			/* offset in the set of the next in its bucket */

	/* These are set when it is published. */
	uint32		serial;			/* changes with its definition */
	struct ResRuleStats *stats;
} ResRule;

/* Followed by its rules in the order of their names, and then by the buckets */
typedef struct ResRuleSet
{
	uint32		size;
	uint32		nrules;
	uint32		buckets;		/* their offset */
	uint32		bucket_mask;
	uint32		subjects;
	uint32		key_subjects;
	bool		spares_superusers;	/* some rule does */

	/* A bit for each length of a LIKE pattern's fixed start that is a key */
	uint64		prefix_lengths[RESRULE_TAG + 1];
} ResRuleSet;

#define RESRULE_AT(type, base, offset) ((type *) ((char *) (base) + (offset)))

#define foreach_condition(condition, rule) \
	for (ResRuleCondition *condition = RESRULE_AT(ResRuleCondition, rule, sizeof(ResRule)); \
		 condition < RESRULE_AT(ResRuleCondition, rule, (rule)->size); \
		 condition = RESRULE_AT(ResRuleCondition, condition, condition->size))

#define foreach_rule(rule, set) \
	for (ResRule *rule = RESRULE_AT(ResRule, set, sizeof(ResRuleSet)); \
		 rule < RESRULE_AT(ResRule, set, (set)->buckets); \
		 rule = RESRULE_AT(ResRule, rule, rule->size))

/* The tags of a statement.  Those that do not fit are left out. */
typedef struct ResRuleTags
{
	int			count;
	int			used;			/* of "text" */
	const char *names[64];
	const char *values[64];
	char text[	4096];
} ResRuleTags;

/* What does not change from one statement to the next, as a rule */
typedef struct ResRuleSession
{
	Oid			roles[3];		/* of the login, the session and SET ROLE */
	Oid			groupid;
	bool		is_superuser;
	bool		is_maintenance; /* only subject to rules on backend_type */
	const char *backend_type;
	NameData	database;
	NameData	application;
} ResRuleSession;

/* What is known of a statement.  NULL or zero is "not yet". */
typedef struct ResRuleFacts
{
	ResRuleSession session;
	const char *command;
	const ResRuleTags *tags;
	int64		query_id;
	ResRuleAmounts amounts;
} ResRuleFacts;

/* resgroup_rule_condition.c */
extern PGDLLIMPORT const ResRuleSubjectDef ResRuleSubjects[];

extern bool resrule_subject_find(const char *name, size_t length, ResRuleSubject *subject);
extern const char *resrule_condition_operator(ResRuleSubject subject, bool is_like);
extern ResRuleCondition *resrule_condition_make(ResRuleSubject subject, const char *field,
												bool is_like, const char *text);
extern char *resrule_condition_encode(const ResRuleCondition *condition);
extern ResRuleCondition *resrule_condition_decode(const char *stored);
extern bool resrule_condition_matches_text(const ResRuleCondition *condition, const char *text);
extern bool resrule_may_hold(const ResRule *rule, const ResRuleFacts *facts, uint32 *undecided);

/* resgroup_rule_index.c */
typedef void (*ResRuleVisitor) (const ResRule *rule);

extern ResRuleSet *resrule_index_build(List *rules);
extern void resrule_index_visit_session(const ResRuleSet *set, const ResRuleSession *session,
										ResRuleVisitor visit);
extern void resrule_index_visit_text(const ResRuleSet *set, ResRuleSubject subject,
									 const char *field, const char *text, ResRuleVisitor visit);
extern void resrule_index_visit_id(const ResRuleSet *set, ResRuleSubject subject, int64 id,
								   ResRuleVisitor visit);

/* resgroup_rule_tags.c */
extern bool resrule_tags_is_name_char(char c);
extern void resrule_tags_read(const char *sql, size_t length, bool standard_strings,
							  ResRuleTags *tags);

#endif							/* RESGROUP_RULE_CORE_H */

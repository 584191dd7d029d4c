/*-------------------------------------------------------------------------
 *
 * resgroup_rule_condition.c
 *	  The conditions of rules: their stored form, and whether they hold.
 *
 * The catalog has a condition as "subject operator value", where the value is all
 * the rest and has no quotes or unit.  Users never write that form.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/core/resgroup_rule_condition.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/shortest_dec.h"
#include "mb/pg_wchar.h"
#include "resgroup_rule_core.h"

const ResRuleSubjectDef ResRuleSubjects[] = {
#define RESRULE_SUBJECT(symbol, name, type) {name, RESRULE_TYPE_##type},
#include "resgroup/resgroup_rule_subjects.h"
#undef RESRULE_SUBJECT
};

bool
resrule_subject_find(const char *name, size_t length, ResRuleSubject *subject)
{
	for (int i = 0; i < RESRULE_NUM_SUBJECTS; i++)
	{
		*subject = i;
		if (strncmp(name, ResRuleSubjects[i].name, length) == 0 &&
			ResRuleSubjects[i].name[length] == '\0')
			return true;
	}
	return false;
}

const char *
resrule_condition_operator(ResRuleSubject subject, bool is_like)
{
	if (RESRULE_BIT(subject) & RESRULE_AMOUNTS)
		return ">";
	return is_like && ResRuleSubjects[subject].type == RESRULE_TYPE_TEXT ? "LIKE" : "=";
}

/* Strings that do not apply are empty.  The caller sets the number, if any. */
ResRuleCondition *
resrule_condition_make(ResRuleSubject subject, const char *field, bool is_like, const char *text)
{
	size_t		text_offset = strlen(field) + 1;
	size_t		size = MAXALIGN(offsetof(ResRuleCondition, strings) + text_offset + strlen(text) + 1);
	ResRuleCondition *condition = palloc0(size);

	condition->size = size;
	condition->subject = subject;
	condition->is_like = is_like;
	condition->text_offset = text_offset;
	strcpy(condition->strings, field);
	strcpy(resrule_condition_text(condition), text);
	return condition;
}

static bool
has_id(ResRuleSubject subject)
{
	return ResRuleSubjects[subject].type == RESRULE_TYPE_OID ||
		ResRuleSubjects[subject].type == RESRULE_TYPE_BIGINT;
}

char *
resrule_condition_encode(const ResRuleCondition *condition)
{
	ResRuleSubject subject = condition->subject;
	const char *value = resrule_condition_text(condition);

	if (has_id(subject))
		value = psprintf(INT64_FORMAT, condition->id);
	else if (RESRULE_BIT(subject) & RESRULE_AMOUNTS)
		value = double_to_shortest_decimal(condition->bound);

	return psprintf("%s%s%s %s %s", ResRuleSubjects[subject].name,
					subject == RESRULE_TAG ? "." : "", condition->strings,
					resrule_condition_operator(subject, condition->is_like), value);
}

/* Returns NULL for one that this release does not understand. */
ResRuleCondition *
resrule_condition_decode(const char *stored)
{
	char	   *value = pstrdup(stored);
	char	   *field = strsep(&value, " ");
	char	   *name = strsep(&field, ".");
	char	   *opname = strsep(&value, " ");
	ResRuleSubject subject;
	ResRuleCondition *condition;
	bool		is_like;
	char	   *end;

	if (value == NULL || !resrule_subject_find(name, strlen(name), &subject) ||
		(field != NULL) != (subject == RESRULE_TAG))
		return NULL;
	is_like = (strcmp(opname, "LIKE") == 0);
	if (strcmp(opname, resrule_condition_operator(subject, is_like)) != 0)
		return NULL;
	if (!has_id(subject) && !(RESRULE_BIT(subject) & RESRULE_AMOUNTS))
		return resrule_condition_make(subject, field ? field : "", is_like, value);

	condition = resrule_condition_make(subject, "", false, "");
	if (has_id(subject))
		condition->id = strtoi64(value, &end, 10);
	else
		condition->bound = strtod(value, &end);
	return end > value && *end == '\0' ? condition : NULL;
}

static const char *
next_char(const char *text)
{
	return text +(IS_HIGHBIT_SET(*text) ?
				  strnlen(text, pg_encoding_mblen(GetDatabaseEncoding(), text)) : 1);
}

/*
 * SQL's LIKE raises errors for text in a wrong encoding, which a tag can be, and
 * checks for interrupts, inside one of which we run.
 */
static bool
is_like(const char *text, const char *pattern)
{
	const char *after_percent = NULL;
	const char *retry_from = NULL;

	while (*text !='\0')
	{
		if (*pattern == '%')
		{
			after_percent = ++pattern;
			retry_from = text;
		}
		else if (*pattern == '_')
		{
			pattern++;
			text = next_char(text);
		}
		else if (pattern[*pattern == '\\'] == *text)
		{
			pattern += 1 + (*pattern == '\\');
			text	  ++;
		}
		else if (after_percent == NULL)
			return false;
		else
		{
			pattern = after_percent;
			text = retry_from = next_char(retry_from);
		}
	}
	return pattern[strspn(pattern, "%")] == '\0';
}

bool
resrule_condition_matches_text(const ResRuleCondition *condition, const char *text)
{
	return condition->is_like ? is_like(text, resrule_condition_text(condition)) :
		strcmp(text, resrule_condition_text(condition)) == 0;
}

static bool
matches_a_tag(const ResRuleCondition *condition, const ResRuleTags *tags)
{
	for (int i = 0; i < tags->count; i++)
	{
		if (strcmp(tags->names[i], condition->strings) == 0 &&
			resrule_condition_matches_text(condition, tags->values[i]))
			return true;
	}
	return false;
}

static bool
is_decided(const ResRuleCondition *condition, const ResRuleFacts *facts)
{
	if (RESRULE_BIT(condition->subject) & RESRULE_AMOUNTS)
		return RESRULE_AMOUNT(facts->amounts, condition->subject) > condition->bound;
	if (condition->subject == RESRULE_QUERY_ID)
		return facts->query_id != 0;
	return condition->subject < RESRULE_COMMAND || facts->command != NULL;
}

static bool
holds(const ResRuleCondition *condition, const ResRuleFacts *facts)
{
	const ResRuleSession *session = &facts->session;

	switch (condition->subject)
	{
		case RESRULE_ROLE:
			return condition->id == session->roles[0] || condition->id == session->roles[1] ||
				condition->id == session->roles[2];
		case RESRULE_DATABASE:
			return resrule_condition_matches_text(condition, NameStr(session->database));
		case RESRULE_GROUP:
			return condition->id == session->groupid;
		case RESRULE_APPLICATION:
			return resrule_condition_matches_text(condition, NameStr(session->application));
		case RESRULE_BACKEND_TYPE:
			return resrule_condition_matches_text(condition, session->backend_type);
		case RESRULE_COMMAND:
			return resrule_condition_matches_text(condition, facts->command);
		case RESRULE_TAG:
			return matches_a_tag(condition, facts->tags);
		case RESRULE_QUERY_ID:
			return condition->id == facts->query_id;
		default:
			/* An amount can still grow, and so is only ever decided one way. */
			return true;
	}
}

/*
 * Returns false if the rule cannot come to hold for this statement.  Otherwise
 * it holds once no subject is left "undecided".
 */
bool
resrule_may_hold(const ResRule *rule, const ResRuleFacts *facts, uint32 *undecided)
{
	if ((facts->session.is_superuser && !rule->by_superuser) ||
		(facts->session.is_maintenance && !(rule->subjects & RESRULE_BIT(RESRULE_BACKEND_TYPE))))
		return false;

	*undecided = 0;
	foreach_condition(condition, rule)
	{
		if (!is_decided(condition, facts))
			*undecided |= RESRULE_BIT(condition->subject);
		else if (!holds(condition, facts))
			return false;
	}
	return true;
}

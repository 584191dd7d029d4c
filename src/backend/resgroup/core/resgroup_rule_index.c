/*-------------------------------------------------------------------------
 *
 * resgroup_rule_index.c
 *	  A set of rules, with an index that finds the few that may hold.
 *
 * Each rule is filed under the hash of one of its conditions: of the value, or of
 * the fixed start of a LIKE pattern.  A search hashes its text byte by byte, and
 * looks at each length that some pattern's start has.  It may find rules that do
 * not hold, and find one twice.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/core/resgroup_rule_index.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "port/pg_bitutils.h"
#include "resgroup_rule_core.h"

/* A longer start of a pattern is cut to this. */
#define MAX_PREFIX_LENGTH 63

/* The key of rules that have nothing but thresholds */
#define NO_KEY 0

/* FNV-1a, since it gives the hash of every prefix on the way */
static inline uint32
hash_byte(uint32 hash, char byte)
{
	return (hash ^ (unsigned char) byte) * 16777619;
}

static inline uint32
hash_subject(ResRuleSubject subject, const char *field)
{
	uint32		hash = hash_byte(2166136261U, subject);

	while (*field != '\0')
		hash = hash_byte(hash, *field++);
	return hash_byte(hash, '=');
}

static inline uint32
hash_id(ResRuleSubject subject, int64 id)
{
	return murmurhash32((uint32) id + subject);
}

static inline uint32
bucket_of(const ResRuleSet *set, uint32 key)
{
	return (key ^ (key >> 16)) & set->bucket_mask;
}

static int
prefix_length(const ResRuleCondition *condition)
{
	return Min(strcspn(resrule_condition_text(condition), "%_\\"), MAX_PREFIX_LENGTH);
}

static uint32
key_of(const ResRuleCondition *condition)
{
	ResRuleType type = ResRuleSubjects[condition->subject].type;
	const char *text = resrule_condition_text(condition);
	uint32		hash;
	size_t		length;

	if (type == RESRULE_TYPE_OID || type == RESRULE_TYPE_BIGINT)
		return hash_id(condition->subject, condition->id);

	/* The terminator tells a whole value from a prefix. */
	length = condition->is_like ? prefix_length(condition) : strlen(text) + 1;
	hash = hash_subject(condition->subject, condition->strings);
	for (size_t i = 0; i < length; i++)
		hash = hash_byte(hash, text[i]);
	return hash;
}

/*
 * Choose the condition that the fewest rules share.  A query id always wins: it
 * is known last, and only its own search happens then.
 */
static const ResRuleCondition *
choose_key(const ResRuleSet *set, const ResRule *rule, const uint32 *sharers)
{
	const ResRuleCondition *best = NULL;
	uint32		fewest = PG_UINT32_MAX;

	foreach_condition(condition, rule)
	{
		uint32		count;

		if (condition->subject == RESRULE_QUERY_ID)
			return condition;
		if (RESRULE_BIT(condition->subject) & RESRULE_AMOUNTS)
			continue;
		count = sharers[bucket_of(set, key_of(condition))];
		if (count < fewest)
		{
			best = condition;
			fewest = count;
		}
	}
	return best;
}

static void
file_rule(ResRuleSet *set, ResRule *rule, const ResRuleCondition *condition)
{
	uint32	   *bucket;

	rule->key = condition ? key_of(condition) : NO_KEY;
	bucket = &RESRULE_AT(uint32, set, set->buckets)[bucket_of(set, rule->key)];
	rule->next = *bucket;
	*bucket = (char *) rule - (char *) set;

	set->subjects |= rule->subjects;
	set->spares_superusers |= !rule->by_superuser;
	if (condition != NULL)
		set->key_subjects |= RESRULE_BIT(condition->subject);
	if (condition != NULL && condition->is_like)
		set->prefix_lengths[condition->subject] |= UINT64CONST(1) << prefix_length(condition);
}

/* "rules" are ResRules in the order of their names. */
ResRuleSet *
resrule_index_build(List *rules)
{
	uint32		nbuckets = pg_nextpower2_32(4 * list_length(rules) + 1);
	uint32	   *sharers = palloc0_array(uint32, nbuckets);
	Size		size = sizeof(ResRuleSet);
	ResRuleSet *set;

	foreach_ptr(ResRule, rule, rules)
		size += rule->size;
	set = palloc0(size + nbuckets * sizeof(uint32));
	set->size = size + nbuckets * sizeof(uint32);
	set->nrules = list_length(rules);
	set->bucket_mask = nbuckets - 1;
	set->buckets = sizeof(ResRuleSet);

	foreach_ptr(ResRule, rule, rules)
	{
		memcpy(RESRULE_AT(ResRule, set, set->buckets), rule, rule->size);
		set->buckets += rule->size;
		foreach_condition(condition, rule)
		{
			if (!(RESRULE_BIT(condition->subject) & RESRULE_AMOUNTS))
				sharers[bucket_of(set, key_of(condition))]++;
		}
	}
	foreach_rule(rule, set)
		file_rule(set, rule, choose_key(set, rule, sharers));

	pfree(sharers);
	return set;
}

static inline void
visit_key(const ResRuleSet *set, uint32 key, ResRuleVisitor visit)
{
	uint32		offset = RESRULE_AT(uint32, set, set->buckets)[bucket_of(set, key)];

	while (offset != 0)
	{
		const ResRule *rule = RESRULE_AT(ResRule, set, offset);

		if (rule->key == key)
			visit(rule);
		offset = rule->next;
	}
}

void
resrule_index_visit_id(const ResRuleSet *set, ResRuleSubject subject, int64 id,
					   ResRuleVisitor visit)
{
	if (set->key_subjects & RESRULE_BIT(subject))
		visit_key(set, hash_id(subject, id), visit);
}

void
resrule_index_visit_text(const ResRuleSet *set, ResRuleSubject subject,
						 const char *field, const char *text, ResRuleVisitor visit)
{
	uint64		lengths = set->prefix_lengths[subject];
	uint32		hash;

	if (!(set->key_subjects & RESRULE_BIT(subject)))
		return;

	hash = hash_subject(subject, field);
	do
	{
		if (lengths & 1)
			visit_key(set, hash, visit);
		lengths >>= 1;
		hash = hash_byte(hash, *text);
	} while (*text ++!= '\0');
	visit_key(set, hash, visit);
}

/* Visit the rules that no search for a command, a tag or a query id finds. */
void
resrule_index_visit_session(const ResRuleSet *set, const ResRuleSession *session,
							ResRuleVisitor visit)
{
	visit_key(set, NO_KEY, visit);
	for (int i = 0; i < lengthof(session->roles); i++)
	{
		if (i == 0 || session->roles[i] != session->roles[i - 1])
			resrule_index_visit_id(set, RESRULE_ROLE, session->roles[i], visit);
	}
	resrule_index_visit_id(set, RESRULE_GROUP, session->groupid, visit);
	resrule_index_visit_text(set, RESRULE_DATABASE, "", NameStr(session->database), visit);
	resrule_index_visit_text(set, RESRULE_APPLICATION, "", NameStr(session->application), visit);
	resrule_index_visit_text(set, RESRULE_BACKEND_TYPE, "", session->backend_type, visit);
}

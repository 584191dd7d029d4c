/*-------------------------------------------------------------------------
 *
 * resgroup_rule_publish.c
 *	  Carrying rules from the catalog to shared memory.
 *
 * One transaction at a time changes rules.  It reads them all just before it
 * commits, and publishes them once it has.  Startup and replay cannot read the
 * catalog.  They mark the shared copy as stale, and the next statement renews it.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/catalog/resgroup_rule_publish.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_resource_rule.h"
#include "resgroup/resgroup_rule.h"
#include "resgroup_rule_catalog.h"
#include "storage/lmgr.h"
#include "utils/injection_point.h"
#include "utils/memutils.h"

/* The outermost subtransaction that may have changed rules, and so has the lock */
static SubTransactionId changed_in = InvalidSubTransactionId;

/* From pre-commit on, in TopTransactionContext */
static ResRuleSet *to_publish;

/* Returns NULL for a rule that this release does not understand. */
static ResRule *
compile_rule(const ResRuleRow *row)
{
	ResRule		header = {
		.ruleid = row->ruleid,
		.groupid = row->groupid,
		.action = row->action,
		.by_superuser = row->by_superuser,
		.name = row->name,
	};
	StringInfoData rule;

	initStringInfoExt(&rule, 256);
	appendBinaryStringInfo(&rule, &header, sizeof(header));
	foreach_ptr(char, stored, row->conditions)
	{
		ResRuleCondition *condition = resrule_condition_decode(stored);

		if (condition == NULL)
			return NULL;
		header.subjects |= RESRULE_BIT(condition->subject);
		appendBinaryStringInfo(&rule, condition, condition->size);
	}
	header.size = rule.len;
	return memcpy(rule.data, &header, sizeof(header));
}

static ResRuleSet *
read_set(void)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "reading resource rules",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext oldcontext = MemoryContextSwitchTo(scratch);
	List	   *rows = resrule_catalog_all();
	List	   *rules = NIL;
	ResRuleSet *set;

	foreach_ptr(ResRuleRow, row, rows)
	{
		ResRule    *rule = compile_rule(row);

		if (rule != NULL)
			rules = lappend(rules, rule);
		else
			ereport(LOG,
					errmsg("ignoring resource rule \"%s\", which has an unrecognized condition",
						   NameStr(row->name)));
	}
	MemoryContextSwitchTo(oldcontext);
	set = resrule_index_build(rules);
	MemoryContextDelete(scratch);

	if (set->nrules > RESRULE_MAX_RULES || set->size > RESRULE_MAX_SET_SIZE)
		ereport(ERROR,
				errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("too many resource rules"),
				errdetail("There can be %d rules, which together can take %d kB.",
						  RESRULE_MAX_RULES, RESRULE_MAX_SET_SIZE / 1024));
	return set;
}

static void
at_xact_event(XactEvent event, void *arg)
{
	MemoryContext oldcontext;

	if (changed_in == InvalidSubTransactionId)
		return;

	if (event == XACT_EVENT_PRE_PREPARE)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot PREPARE a transaction that has created, altered, or dropped a resource rule"));
	else if (event == XACT_EVENT_PRE_COMMIT)
	{
		oldcontext = MemoryContextSwitchTo(TopTransactionContext);
		resgroup_load_all();
		to_publish = read_set();
		MemoryContextSwitchTo(oldcontext);
		return;
	}
	else if (event == XACT_EVENT_COMMIT)
		resrule_store_publish(to_publish, NULL);
	changed_in = InvalidSubTransactionId;
}

static void
at_subxact_event(SubXactEvent event, SubTransactionId subid, SubTransactionId parent_subid,
				 void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB && changed_in >= subid)
		changed_in = InvalidSubTransactionId;
}

/* Call this after locking what the rules name, and before reading their rows. */
void
resrule_publish_begin_change(void)
{
	static bool callbacks_registered = false;

	if (!callbacks_registered)
	{
		RegisterXactCallback(at_xact_event, NULL);
		RegisterSubXactCallback(at_subxact_event, NULL);
		callbacks_registered = true;
	}

	LockSharedObject(ResourceRuleRelationId, InvalidOid, 0, ExclusiveLock);
	if (changed_in == InvalidSubTransactionId)
		changed_in = GetCurrentSubTransactionId();
}

/* The caller may read catalogs.  Changes of our own must wait for the commit. */
void
resrule_publish_if_stale(void)
{
	while (ResRuleCtl->stale && changed_in == InvalidSubTransactionId)
	{
		uint32		version = pg_atomic_read_membarrier_u32(&ResRuleCtl->version);
		ResRuleSet *set = read_set();

		/* A process that reads no catalog will need their groups' slots. */
		if (set->nrules > 0)
			resgroup_load_all();

		INJECTION_POINT("resrule-set-read", NULL);
		resrule_store_publish(set, &version);
		pfree(set);
	}
}

/* Called once a replayed commit is visible, with its invalidations. */
void
ResRuleReplayCommit(const SharedInvalidationMessage *msgs, int nmsgs)
{
	for (const SharedInvalidationMessage *msg = msgs; msg < msgs + nmsgs; msg++)
	{
		if (msg->id == SHAREDINVALRELCACHE_ID && msg->rc.relId == ResourceRuleRelationId)
			resrule_store_mark_stale();
	}
}

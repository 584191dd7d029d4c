/*-------------------------------------------------------------------------
 *
 * resgroup_rule_store.c
 *	  The rules in force, and their matches, in shared memory.
 *
 * A running statement must not read catalogs, and a base backup cannot.  So the
 * rules are here, ready indexed.  Each process works from a copy of its own, and
 * renews that when the version changes.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/shared/resgroup_rule_store.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <signal.h>

#include "common/hashfn.h"
#include "resgroup/resgroup_rule.h"
#include "resgroup_rule_shared.h"
#include "storage/ipc.h"
#include "storage/shmem.h"

ResRuleControl *ResRuleCtl;
ResRuleProc *ResRuleProcs;

static ResRuleSet *shared_set;
static HTAB *all_stats;

static Size
procs_size(void)
{
	return mul_size(MaxBackends, sizeof(ResRuleProc));
}

Size
ResRuleShmemSize(void)
{
	return add_size(sizeof(ResRuleControl) + RESRULE_MAX_SET_SIZE +
					hash_estimate_size(RESRULE_MAX_RULES, sizeof(ResRuleStats)),
					procs_size());
}

void
ResRuleShmemInit(void)
{
	HASHCTL		info = {.keysize = sizeof(Oid),.entrysize = sizeof(ResRuleStats)};
	bool		found;

	ResRuleCtl = ShmemInitStruct("Resource Rule Control", sizeof(ResRuleControl), &found);
	ResRuleProcs = ShmemInitStruct("Resource Rule Processes", procs_size(), &found);
	shared_set = ShmemInitStruct("Resource Rules", RESRULE_MAX_SET_SIZE, &found);
	all_stats = ShmemInitHash("Resource Rule Matches", RESRULE_MAX_RULES, RESRULE_MAX_RULES,
							  &info, HASH_ELEM | HASH_BLOBS | HASH_FIXED_SIZE);
	Assert(!found);

	memset(ResRuleCtl, 0, sizeof(ResRuleControl));
	pg_atomic_init_u32(&ResRuleCtl->version, 1);
	ResRuleCtl->stale = true;

	memset(shared_set, 0, sizeof(ResRuleSet));
	shared_set->size = shared_set->buckets = sizeof(ResRuleSet);

	memset(ResRuleProcs, 0, procs_size());
	for (int i = 0; i < MaxBackends; i++)
	{
		pg_atomic_init_u32(&ResRuleProcs[i].workers, 0);
		for (int counter = 0; counter < RESRULE_NUM_WORKER_COUNTERS; counter++)
			pg_atomic_init_u64(&ResRuleProcs[i].counters[counter], 0);
	}
}

static void
detach(int code, Datum arg)
{
	ResRuleProcs[MyProcNumber].pid = 0;
}

/* From now on this process gets SIGUSR1 when the rules change. */
void
resrule_store_attach(void)
{
	on_shmem_exit(detach, 0);
	ResRuleProcs[MyProcNumber].pid = MyProcPid;
	pg_memory_barrier();
}

static void
advance_version(void)
{
	pg_atomic_write_membarrier_u32(&ResRuleCtl->version, Max(resrule_store_version() + 1, 1));
}

static uint64
hash_definition(const ResRule *rule)
{
	return hash_bytes_extended(RESRULE_AT(unsigned char, rule, sizeof(ResRule)),
							   rule->size - sizeof(ResRule),
							   (uint64) rule->action << 32 | rule->groupid);
}

/* Make room, before any new rule needs it. */
static void
remove_stats_of_dropped_rules(const ResRuleSet *set)
{
	HASH_SEQ_STATUS status;
	ResRuleStats *stats;

	foreach_rule(rule, shared_set)
		rule->stats->is_current = false;
	foreach_rule(rule, set)
	{
		if ((stats = hash_search(all_stats, &rule->ruleid, HASH_FIND, NULL)) != NULL)
			stats->is_current = true;
	}

	hash_seq_init(&status, all_stats);
	while ((stats = hash_seq_search(&status)) != NULL)
	{
		if (stats->is_current)
			continue;
		stats->serial = 0;
		hash_search(all_stats, &stats->ruleid, HASH_REMOVE, NULL);
	}
}

/*
 * A new definition counts from zero.  "changecount" is left alone, since a
 * process with an old copy of the set may be writing; it starts as zero, like
 * all new shared memory.
 */
static void
assign_stats(ResRule *rule)
{
	uint64		definition = hash_definition(rule);
	bool		found;
	ResRuleStats *stats = hash_search(all_stats, &rule->ruleid, HASH_ENTER, &found);

	if (!found || stats->definition != definition)
	{
		stats->serial = ++ResRuleCtl->last_serial;
		stats->definition = definition;
		pg_atomic_init_u64(&stats->matches, 0);
	}
	rule->stats = stats;
	rule->serial = stats->serial;
}

/*
 * Put a set in force, also for running statements.  Cannot fail.
 *
 * Whoever commits a change passes NULL.  Anyone else says at which version it
 * began to read the catalog, and is ignored if there has been a change since.
 */
void
resrule_store_publish(const ResRuleSet *set, const uint32 *read_at_version)
{
	bool		changes;

	Assert(set->size <= RESRULE_MAX_SET_SIZE && set->nrules <= RESRULE_MAX_RULES);

	LWLockAcquire(ResourceGroupLock, LW_EXCLUSIVE);
	if (read_at_version != NULL && *read_at_version != resrule_store_version())
	{
		LWLockRelease(ResourceGroupLock);
		return;
	}

	changes = (set->nrules > 0 || shared_set->nrules > 0);
	remove_stats_of_dropped_rules(set);
	memcpy(shared_set, set, set->size);
	foreach_rule(rule, shared_set)
		assign_stats(rule);
	ResRuleCtl->subjects = set->subjects;
	ResRuleCtl->stale = false;
	advance_version();
	LWLockRelease(ResourceGroupLock);

	/* As with SendProcSignal(), the pid may just have gone. */
	for (int i = 0; i < MaxBackends && changes; i++)
	{
		pid_t		pid = *(volatile pid_t *) &ResRuleProcs[i].pid;

		if (pid != 0 && pid != MyProcPid)
			(void) kill(pid, SIGUSR1);
	}
}

void
resrule_store_mark_stale(void)
{
	LWLockAcquire(ResourceGroupLock, LW_EXCLUSIVE);
	ResRuleCtl->stale = true;
	advance_version();
	LWLockRelease(ResourceGroupLock);
}

/* Returns NULL if out of memory. */
ResRuleSet *
resrule_store_copy(MemoryContext context, uint32 *version)
{
	ResRuleSet *copy;

	LWLockAcquire(ResourceGroupLock, LW_SHARED);
	copy = MemoryContextAllocExtended(context, shared_set->size, MCXT_ALLOC_NO_OOM);
	if (copy != NULL)
	{
		memcpy(copy, shared_set, shared_set->size);
		*version = resrule_store_version();
	}
	LWLockRelease(ResourceGroupLock);
	return copy;
}

/* Nobody waits to write the latest match: another one is as recent. */
static bool
begin_write(ResRuleStats *stats)
{
	uint32		even = pg_atomic_read_u32(&stats->changecount) & ~1U;

	return pg_atomic_compare_exchange_u32(&stats->changecount, &even, even + 1);
}

static void
end_write(ResRuleStats *stats)
{
	pg_atomic_fetch_add_u32(&stats->changecount, 1);
}

void
resrule_store_count(ResRuleStats *stats, uint32 serial, const ResRuleMatch *match)
{
	if (stats->serial != serial)
		return;
	if (begin_write(stats))
	{
		stats->latest = *match;
		end_write(stats);
	}
	pg_atomic_fetch_add_u64(&stats->matches, 1);
}

/* A statement can match before its query id is known. */
void
resrule_store_note_query_id(ResRuleStats *stats, int64 query_id)
{
	if (!begin_write(stats))
		return;
	if (stats->latest.pid == MyProcPid)
		stats->latest.query_id = query_id;
	end_write(stats);
}

/* Returns the number of matches.  "latest" is set unless that is zero. */
int64
resrule_store_read(Oid ruleid, ResRuleMatch *latest)
{
	for (;;)
	{
		ResRuleStats *stats;
		int64		matches = 0;
		bool		is_whole = true;

		LWLockAcquire(ResourceGroupLock, LW_SHARED);
		if ((stats = hash_search(all_stats, &ruleid, HASH_FIND, NULL)) != NULL)
		{
			uint32		before = pg_atomic_read_u32(&stats->changecount);

			pg_read_barrier();
			matches = pg_atomic_read_u64(&stats->matches);
			*latest = stats->latest;
			pg_read_barrier();
			is_whole = before % 2 == 0 && before == pg_atomic_read_u32(&stats->changecount);
		}
		LWLockRelease(ResourceGroupLock);

		if (is_whole)
			return matches;
		CHECK_FOR_INTERRUPTS();
	}
}

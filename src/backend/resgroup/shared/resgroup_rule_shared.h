/*-------------------------------------------------------------------------
 *
 * resgroup_rule_shared.h
 *	  Shared memory of the rules: the set in force, matches, and workers' use.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/shared/resgroup_rule_shared.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef RESGROUP_RULE_SHARED_H
#define RESGROUP_RULE_SHARED_H

#include "../core/resgroup_rule_core.h"
#include "shared_layer.h"

/* What shared memory has room for */
#define RESRULE_MAX_RULES		4096
#define RESRULE_MAX_SET_SIZE	(RESRULE_MAX_RULES * 512)

typedef struct ResRuleMatch
{
	TimestampTz at;
	pid_t		pid;
	Oid			roleid;
	Oid			databaseid;
	int			encoding;
	int64		query_id;
	char		query[256];
} ResRuleMatch;

typedef struct ResRuleStats
{
	/* These change under ResourceGroupLock. */
	Oid			ruleid;			/* the hash key */
	uint32		serial;			/* of the rule, as now defined */
	uint64		definition;		/* a hash of that */
	bool		is_current;

	pg_atomic_uint64 matches;
	pg_atomic_uint32 changecount;	/* odd while "latest" is being written */
	ResRuleMatch latest;
} ResRuleStats;

/* What parallel workers count for their leader */
typedef enum ResRuleWorkerCounter
{
	RESRULE_WORKER_CPU_US,
	RESRULE_WORKER_READ_BLOCKS,
	RESRULE_WORKER_WAL_BYTES,
	RESRULE_WORKER_MEMORY_BYTES,
	RESRULE_WORKER_THROTTLED_NS,	/* their mean, not their sum */
#define RESRULE_NUM_WORKER_COUNTERS (RESRULE_WORKER_THROTTLED_NS + 1)
} ResRuleWorkerCounter;

typedef struct ResRuleProc
{
	RESGROUP_OWN_LINE pid_t pid;	/* set while it wants to hear of changes */
	bool		had_workers;	/* since the counters were zeroed */
	pg_atomic_uint32 workers;
	pg_atomic_uint64 counters[RESRULE_NUM_WORKER_COUNTERS];
} ResRuleProc;

/* Changes under ResourceGroupLock. */
typedef struct ResRuleControl
{
	pg_atomic_uint32 version;	/* never 0 */
	bool		stale;			/* the catalog may have other rules */
	uint32		subjects;		/* of the set */
	uint32		last_serial;
} ResRuleControl;

/* resgroup_rule_store.c */
extern PGDLLIMPORT ResRuleControl *ResRuleCtl;
extern PGDLLIMPORT ResRuleProc *ResRuleProcs;

static inline uint32
resrule_store_version(void)
{
	return pg_atomic_read_u32(&ResRuleCtl->version);
}

extern void resrule_store_attach(void);
extern void resrule_store_publish(const ResRuleSet *set, const uint32 *read_at_version);
extern void resrule_store_mark_stale(void);
extern ResRuleSet *resrule_store_copy(MemoryContext context, uint32 *version);
extern void resrule_store_count(ResRuleStats *stats, uint32 serial, const ResRuleMatch *match);
extern void resrule_store_note_query_id(ResRuleStats *stats, int64 query_id);
extern int64 resrule_store_read(Oid ruleid, ResRuleMatch *latest);

#endif							/* RESGROUP_RULE_SHARED_H */

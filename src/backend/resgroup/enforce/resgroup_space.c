/*-------------------------------------------------------------------------
 *
 * resgroup_space.c
 *	  Holding members to temp_space_limit.
 *
 * Every session counts its temporary files and tables, member or not.  A file that
 * workers share can outlive its writer, so they count on their leader's entry.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/enforce/resgroup_space.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "enforce_layer.h"
#include "resgroup/resgroup_space.h"

/* A process adds up its group after so much growth, or less under a small limit. */
#define MAX_STEP			(1024 * 1024)
#define LIMIT_TO_STEP_RATIO 256

typedef struct TempRelation
{
	RelFileLocator locator;
	BlockNumber nblocks[MAX_FORKNUM + 1];
} TempRelation;

static HTAB *temp_relations = NULL;
static int64 unchecked_bytes = 0;

static pg_atomic_uint64 *
session_bytes(void)
{
	return &resgroup_proc_of(resgroup_leader_of(MyProc))->temp_space;
}

int64
resgroup_space_held(void)
{
	return Max((int64) pg_atomic_read_u64(session_bytes()), 0);
}

/* The last to write fails.  If it has not written yet, the growth is taken back. */
static void
grow(int64 bytes, bool is_written)
{
	ResGroupHoldings holdings;
	int64		limit;
	int			link;

	pg_atomic_fetch_add_u64(session_bytes(), bytes);
	if (MyResGroupChain->nlinks == 0)
		return;

	limit = resgroup_holdings_least_limit(RESGROUP_TEMP_SPACE);
	unchecked_bytes += bytes;
	if (unchecked_bytes < (limit > 0 ? Min(MAX_STEP, limit / LIMIT_TO_STEP_RATIO) : MAX_STEP) ||
		!resgroup_safepoint_may_fail() ||
		resgroup_holdings_are_favoured(resgroup_leader_of(MyProc), resgroup_space_held()))
		return;

	if ((link = resgroup_holdings_add_up(RESGROUP_TEMP_SPACE, &holdings)) < 0)
	{
		unchecked_bytes = 0;
		return;
	}
	if (!is_written)
		ResGroupGiveSpace(bytes);
	ereport(ERROR,
			errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			resgroup_holdings_errmsg(RESGROUP_TEMP_SPACE, link, &holdings),
			errdetail("This session holds %" PRId64 " kB in temporary files and tables.",
					  resgroup_space_held() / 1024));
}

void
ResGroupTakeSpace(int64 bytes)
{
	int			save_errno = errno;

	grow(bytes, true);
	errno = save_errno;
}

/* A replication worker can delete more than it is seen to write. */
void
ResGroupGiveSpace(int64 bytes)
{
	uint64		held;

	if (MyProc == NULL)
		return;
	held = pg_atomic_read_u64(session_bytes());
	while (!pg_atomic_compare_exchange_u64(session_bytes(), &held, held - Min(held, bytes)))
		;
}

static TempRelation *
find_relation(RelFileLocator locator)
{
	return temp_relations ? hash_search(temp_relations, &locator, HASH_FIND, NULL) : NULL;
}

void
ResGroupExtendTemp(RelFileLocator locator, ForkNumber fork, BlockNumber nblocks)
{
	TempRelation *relation;
	bool		found;

	if (temp_relations == NULL)
	{
		HASHCTL		info = {.keysize = sizeof(RelFileLocator),.entrysize = sizeof(TempRelation)};

		temp_relations = hash_create("Sizes of temporary relations", 16, &info, HASH_ELEM | HASH_BLOBS);
	}
	relation = hash_search(temp_relations, &locator, HASH_ENTER, &found);
	if (!found)
		memset(relation->nblocks, 0, sizeof(relation->nblocks));

	if (nblocks <= relation->nblocks[fork])
		return;
	grow((int64) (nblocks - relation->nblocks[fork]) * BLCKSZ, false);
	relation->nblocks[fork] = nblocks;
}

/* Safe in a critical section */
void
ResGroupTruncateTemp(RelFileLocator locator, ForkNumber fork, BlockNumber nblocks)
{
	TempRelation *relation = find_relation(locator);

	if (relation == NULL || nblocks >= relation->nblocks[fork])
		return;
	ResGroupGiveSpace((int64) (relation->nblocks[fork] - nblocks) * BLCKSZ);
	relation->nblocks[fork] = nblocks;
}

void
ResGroupUnlinkTemp(RelFileLocator locator)
{
	if (find_relation(locator) == NULL)
		return;
	for (ForkNumber fork = 0; fork <= MAX_FORKNUM; fork++)
		ResGroupTruncateTemp(locator, fork, 0);
	hash_search(temp_relations, &locator, HASH_REMOVE, NULL);
}

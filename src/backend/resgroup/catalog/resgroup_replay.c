/*-------------------------------------------------------------------------
 *
 * resgroup_replay.c
 *	  Carrying changes of groups to the shared memory of a standby.
 *
 * The startup process cannot read catalogs, and neither can a running query.  So
 * a transaction logs the groups it changed just before it commits, and replay
 * publishes them when it reaches the commit.  Replay may have begun after those
 * records; the members of other groups therefore reread the catalog too.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/catalog/resgroup_replay.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog.h"
#include "access/xloginsert.h"
#include "access/xlogutils.h"
#include "catalog/edb_resource_group.h"
#include "catalog/pg_control.h"
#include "resgroup/resgroup_internal.h"
#include "storage/procarray.h"
#include "utils/memutils.h"

/* The data of an XLOG_RESOURCE_GROUP record */
typedef struct LoggedChange
{
	Oid			groupid;
	bool		survives;
	ResGroupRow row;
} LoggedChange;

typedef struct ReplayedChange
{
	TransactionId xid;
	LoggedChange change;
} ReplayedChange;

/* Changes whose commit has not been replayed, in TopMemoryContext */
static List *uncommitted = NIL;

/* "row" is NULL for a group that is dropped. */
void
resgroup_replay_log(Oid groupid, const ResGroupRow *row)
{
	LoggedChange change;

	if (!XLogStandbyInfoActive())
		return;

	memset(&change, 0, sizeof(change));
	change.groupid = groupid;
	change.survives = (row != NULL);
	if (row != NULL)
		change.row = *row;

	XLogBeginInsert();
	XLogRegisterData(&change, sizeof(change));
	XLogInsert(RM_XLOG_ID, XLOG_RESOURCE_GROUP);
}

void
ResGroupReplayChange(XLogReaderState *record)
{
	MemoryContext oldcontext;
	ReplayedChange *replayed;

	/* A release with another set of limits logs another size. */
	if (standbyState == STANDBY_DISABLED ||
		XLogRecGetDataLen(record) != sizeof(LoggedChange))
		return;

	oldcontext = MemoryContextSwitchTo(TopMemoryContext);
	replayed = palloc_object(ReplayedChange);
	replayed->xid = XLogRecGetXid(record);
	memcpy(&replayed->change, XLogRecGetData(record), sizeof(LoggedChange));
	uncommitted = lappend(uncommitted, replayed);
	MemoryContextSwitchTo(oldcontext);
}

static bool
changes_groups(const SharedInvalidationMessage *msgs, int nmsgs)
{
	for (int i = 0; i < nmsgs; i++)
	{
		if (msgs[i].id == SHAREDINVALRELCACHE_ID &&
			msgs[i].rc.relId == ResourceGroupRelationId)
			return true;
	}
	return false;
}

/* Called once a replayed commit is visible, with its invalidations. */
void
ResGroupReplayCommit(TransactionId xid, const SharedInvalidationMessage *msgs,
					 int nmsgs)
{
	List	   *remaining = NIL;
	MemoryContext oldcontext;

	if (!changes_groups(msgs, nmsgs))
		return;
	resgroup_slot_mark_all_stale();

	oldcontext = MemoryContextSwitchTo(TopMemoryContext);
	foreach_ptr(ReplayedChange, replayed, uncommitted)
	{
		LoggedChange *change = &replayed->change;

		if (replayed->xid == xid)
			resgroup_slot_publish(change->groupid, change->survives ? &change->row : NULL);

		if (replayed->xid == xid || !TransactionIdIsInProgress(replayed->xid))
			pfree(replayed);
		else
			remaining = lappend(remaining, replayed);
	}
	list_free(uncommitted);
	uncommitted = remaining;
	MemoryContextSwitchTo(oldcontext);
}

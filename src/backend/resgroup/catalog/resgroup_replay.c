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
#include "catalog_layer.h"
#include "storage/procarray.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

/*
 * An XLOG_RESOURCE_GROUP record is this header and then strings, each ended by
 * a zero byte: the group's name, and the stored form of each option that is
 * set.  A group that is dropped has none.
 */
typedef struct xl_resource_group
{
	uint32		format;
	Oid			groupid;
} xl_resource_group;

/* Changes whenever the layout does; a new option is no such change. */
#define RECORD_FORMAT 0x52470001

typedef struct ReplayedChange
{
	TransactionId xid;
	bool		survives;
	ResGroupRow row;
} ReplayedChange;

/* Changes whose commit has not been replayed, in TopMemoryContext */
static List *uncommitted = NIL;

static void
append_string(StringInfo data, const char *string)
{
	appendBinaryStringInfo(data, string, strlen(string) + 1);
}

/* "row" is NULL for a group that is dropped. */
void
resgroup_replay_log(Oid groupid, const ResGroupRow *row)
{
	xl_resource_group header = {RECORD_FORMAT, groupid};
	StringInfoData data;

	if (!XLogStandbyInfoActive())
		return;

	initStringInfo(&data);
	appendBinaryStringInfo(&data, &header, sizeof(header));
	if (row != NULL)
	{
		append_string(&data, NameStr(row->name));
		for (int option = 0; option < RESGROUP_NUM_OPTIONS; option++)
		{
			if (row->options[option] != 0)
				append_string(&data, resgroup_option_encode(option, row->options[option]));
		}
	}

	XLogBeginInsert();
	XLogRegisterData(data.data, data.len);
	XLogInsert(RM_XLOG_ID, XLOG_RESOURCE_GROUP);
	pfree(data.data);
}

static bool
decode_record(const char *data, size_t length, ReplayedChange *change)
{
	const char *end = data + length;
	xl_resource_group header;

	if (length < sizeof(header))
		return false;
	memcpy(&header, data, sizeof(header));
	data += sizeof(header);
	if (header.format != RECORD_FORMAT || (data < end && end[-1] != '\0'))
		return false;

	change->row.groupid = header.groupid;
	change->survives = (data < end);
	if (!change->survives)
		return true;

	namestrcpy(&change->row.name, data);
	while ((data += strlen(data) + 1) < end)
	{
		if (!resgroup_option_decode(data, change->row.options))
			ereport(WARNING,
					errmsg("ignoring unrecognized option \"%s\" of resource group \"%s\"",
						   data, NameStr(change->row.name)));
	}
	return true;
}

void
ResGroupReplayChange(XLogReaderState *record)
{
	ReplayedChange change = {.xid = XLogRecGetXid(record)};
	MemoryContext oldcontext;

	if (standbyState == STANDBY_DISABLED)
		return;

	/* The catalog has the change too, so this is no reason to stop replay. */
	if (!decode_record(XLogRecGetData(record), XLogRecGetDataLen(record), &change))
	{
		ereport(WARNING,
				errmsg("resource group record has an unrecognized format"),
				errdetail("The change will not reach statements that are already running."));
		return;
	}

	oldcontext = MemoryContextSwitchTo(TopMemoryContext);
	uncommitted = lappend(uncommitted,
						  memcpy(palloc_object(ReplayedChange), &change, sizeof(change)));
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
		if (replayed->xid == xid)
			resgroup_slot_publish(replayed->row.groupid,
								  replayed->survives ? &replayed->row : NULL);

		if (replayed->xid == xid || !TransactionIdIsInProgress(replayed->xid))
			pfree(replayed);
		else
			remaining = lappend(remaining, replayed);
	}
	list_free(uncommitted);
	uncommitted = remaining;
	MemoryContextSwitchTo(oldcontext);
}

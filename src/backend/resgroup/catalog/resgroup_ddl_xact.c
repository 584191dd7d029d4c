/*-------------------------------------------------------------------------
 *
 * resgroup_ddl_xact.c
 *	  Carrying changes of groups to shared memory when they commit.
 *
 * The lock on each changed group is held until after it is published, so the
 * changes of one group reach shared memory in commit order.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/catalog/resgroup_ddl_xact.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog_layer.h"
#include "utils/memutils.h"

typedef struct GroupChange
{
	SubTransactionId subid;
	bool		created;
	ResGroupRow before;
	bool		survives;		/* this and "after" are set at pre-commit */
	ResGroupRow after;
} GroupChange;

/* This transaction's changes, oldest first, in TopTransactionContext */
static List *changes = NIL;

/* Forget the changes of a subtransaction and its children. */
static void
roll_back(SubTransactionId subid)
{
	while (changes != NIL)
	{
		GroupChange *change = llast(changes);

		if (change->subid < subid)
			break;

		/* We may have joined the group that we made. */
		if (change->created)
			resgroup_slot_publish(change->before.groupid, NULL);
		changes = list_delete_last(changes);
	}
}

static void
ddl_xact_callback(XactEvent event, void *arg)
{
	if (changes == NIL)
		return;

	switch (event)
	{
		case XACT_EVENT_PRE_COMMIT:
			foreach_ptr(GroupChange, change, changes)
			{
				Oid			groupid = change->before.groupid;

				change->survives = resgroup_catalog_find_oid(groupid, &change->after);
				resgroup_replay_log(groupid, change->survives ? &change->after : NULL);
			}
			break;
		case XACT_EVENT_COMMIT:
			foreach_ptr(GroupChange, change, changes)
				resgroup_slot_publish(change->before.groupid,
									  change->survives ? &change->after : NULL);
			changes = NIL;
			break;
		case XACT_EVENT_ABORT:
			roll_back(TopSubTransactionId);
			break;
		case XACT_EVENT_PRE_PREPARE:
			ereport(ERROR,
					errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot PREPARE a transaction that has created, altered, or dropped a resource group"));
			break;
		default:
			break;
	}
}

static void
ddl_subxact_callback(SubXactEvent event, SubTransactionId subid,
					 SubTransactionId parent_subid, void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		roll_back(subid);
}

/* Note a group that was just created, or is locked and about to change. */
void
resgroup_ddl_xact_note(const ResGroupRow *row, bool created)
{
	static bool callbacks_registered = false;
	MemoryContext oldcontext;
	GroupChange *change;

	if (!callbacks_registered)
	{
		RegisterXactCallback(ddl_xact_callback, NULL);
		RegisterSubXactCallback(ddl_subxact_callback, NULL);
		callbacks_registered = true;
	}

	oldcontext = MemoryContextSwitchTo(TopTransactionContext);
	change = palloc0_object(GroupChange);
	change->subid = GetCurrentSubTransactionId();
	change->created = created;
	change->before = *row;
	changes = lappend(changes, change);
	MemoryContextSwitchTo(oldcontext);
}

/*
 * Read a group as other sessions see it, without this transaction's changes.
 * A group that they cannot see yet is read as it stands.
 */
bool
resgroup_ddl_xact_committed_row(Oid groupid, ResGroupRow *row)
{
	foreach_ptr(GroupChange, change, changes)
	{
		if (change->before.groupid != groupid)
			continue;
		if (change->created)
			break;
		*row = change->before;
		return true;
	}
	return resgroup_catalog_find_oid(groupid, row);
}

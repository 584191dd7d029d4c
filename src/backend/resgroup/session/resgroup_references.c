/*-------------------------------------------------------------------------
 *
 * resgroup_references.c
 *	  This process's references to slots.
 *
 * It holds one to every group that a rollback or RESET could return it to, so
 * that switching groups cannot fail.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/session/resgroup_references.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "resgroup/resgroup_guc.h"
#include "session_layer.h"
#include "storage/ipc.h"
#include "utils/memutils.h"

/* Might a reference have become needless? */
bool		ResGroupReferencesChanged = false;

/* ResGroupHandles, in TopMemoryContext */
static List *references = NIL;

static void
at_subxact_event(SubXactEvent event, SubTransactionId subid,
				 SubTransactionId parent_subid, void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		ResGroupResumeInterrupts();
}

static void
at_exit(int code, Datum arg)
{
	static const ResGroupChain no_groups = {0};

	resgroup_places_leave();
	resgroup_throttle_switch(&no_groups);
	foreach_ptr(ResGroupHandle, reference, references)
		resgroup_slot_release(*reference);
	references = NIL;
	resgroup_proc_detach();
}

/* Do whatever could fail before this process first joins a group. */
static void
attach(void)
{
	if (MyResGroupProc->pid == MyProcPid)
		return;

	resgroup_cpu_attach();
	resgroup_lanes_attach();
	RegisterSubXactCallback(at_subxact_event, NULL);
	on_shmem_exit(at_exit, 0);
	resgroup_proc_attach();
}

/* Refer to a group's slot, at least until the transaction ends. */
ResGroupLoadResult
resgroup_references_take(Oid groupid, bool may_read, ResGroupHandle *group)
{
	MemoryContext oldcontext;
	ResGroupHandle *new_reference;
	ResGroupLoadResult result;

	foreach_ptr(ResGroupHandle, reference, references)
	{
		if (reference->groupid == groupid && resgroup_handle_is_live(*reference))
		{
			*group = *reference;
			return RESGROUP_LOADED;
		}
	}

	attach();
	ResGroupSessionActive = ResGroupReferencesChanged = true;

	/* Allocate first, so that running out of memory leaks no reference. */
	oldcontext = MemoryContextSwitchTo(TopMemoryContext);
	new_reference = palloc0_object(ResGroupHandle);
	references = lappend(references, new_reference);
	MemoryContextSwitchTo(oldcontext);

	result = resgroup_load(groupid, may_read, new_reference);
	*group = *new_reference;
	return result;
}

void
resgroup_references_report_no_slot(const char *name, int elevel)
{
	ereport(elevel,
			errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			errmsg("cannot join resource group \"%s\": more than \"%s\" (%d) groups would be in use",
				   name, "edb_max_resource_groups", edb_max_resource_groups),
			elevel == WARNING ? errdetail("The session runs in no resource group.") : 0);
}

/* Take a reference by name.  An empty name, or a failure below ERROR, gives no group. */
ResGroupHandle
resgroup_references_take_name(const char *name, Snapshot snapshot,
							  int missing_elevel, int no_slot_elevel)
{
	ResGroupHandle group = RESGROUP_NO_HANDLE;
	ResGroupLoadResult result = RESGROUP_MISSING;
	ResGroupRow row;

	if (name[0] == '\0')
		return group;
	if (resgroup_catalog_find_name(name, snapshot, &row))
		result = resgroup_references_take(row.groupid, true, &group);

	if (result == RESGROUP_MISSING)
		ereport(missing_elevel,
				errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("resource group \"%s\" does not exist", name),
				missing_elevel == WARNING ?
				errdetail("The session runs in no resource group.") : 0);
	else if (result == RESGROUP_NO_SLOT)
		resgroup_references_report_no_slot(name, no_slot_elevel);
	return group;
}

/* Give up the references that are not needed.  Returns true if any remain. */
bool
resgroup_references_prune(bool (*is_needed) (Oid groupid))
{
	ResGroupReferencesChanged = false;
	foreach_ptr(ResGroupHandle, reference, references)
	{
		if (resgroup_handle_is_live(*reference) && is_needed(reference->groupid))
			continue;
		resgroup_slot_release(*reference);
		references = foreach_delete_current(references, reference);
		pfree(reference);
	}
	return references != NIL;
}

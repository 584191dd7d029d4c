/*-------------------------------------------------------------------------
 *
 * resgroup_member.c
 *	  This process's membership of a group, and its pins on slots.
 *
 * Any value of the setting that a rollback or RESET could restore has its slot
 * pinned, so that switching groups cannot fail.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/session/resgroup_member.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "resgroup/resgroup_guc.h"
#include "resgroup/resgroup_internal.h"
#include "storage/ipc.h"
#include "utils/memutils.h"

ResGroupHandle MyResGroup;

/* ResGroupHandles that we have pinned, in TopMemoryContext */
static List *pins = NIL;

static void
member_subxact_callback(SubXactEvent event, SubTransactionId subid,
						SubTransactionId parent_subid, void *arg)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		resgroup_throttle_at_abort();
}

static void
set_shared_pid(pid_t pid)
{
	LWLockAcquire(ResourceGroupLock, LW_SHARED);
	MyResGroupProc->pid = pid;
	LWLockRelease(ResourceGroupLock);
}

static void
member_exit(int code, Datum arg)
{
	resgroup_queue_leave();
	resgroup_member_switch(RESGROUP_NO_HANDLE);
	foreach_ptr(ResGroupHandle, pin, pins)
		resgroup_slot_unpin(*pin);
	pins = NIL;

	MyResGroupProc->waiting_for = RESGROUP_NOT_WAITING;
	set_shared_pid(0);
}

/* Do whatever could fail before this process first joins a group. */
static void
attach(void)
{
	if (MyResGroupProc->pid == MyProcPid)
		return;

	resgroup_cpu_attach();
	RegisterSubXactCallback(member_subxact_callback, NULL);
	on_shmem_exit(member_exit, 0);

	pg_atomic_write_u64(&MyResGroupProc->throttled_ns, 0);
	pg_atomic_write_u64(&MyResGroupProc->workers_throttled_ns, 0);
	set_shared_pid(MyProcPid);
}

/* Pin a group's slot, at least until the transaction ends. */
ResGroupPinResult
resgroup_member_pin(Oid groupid, ResGroupHandle *group)
{
	MemoryContext oldcontext;
	ResGroupHandle *new_pin;
	ResGroupPinResult result;

	foreach_ptr(ResGroupHandle, pin, pins)
	{
		if (pin->groupid == groupid && resgroup_handle_is_live(*pin))
		{
			*group = *pin;
			return RESGROUP_PINNED;
		}
	}

	attach();
	ResGroupSessionActive = true;

	/* Allocate first, so that running out of memory leaks no pin. */
	oldcontext = MemoryContextSwitchTo(TopMemoryContext);
	new_pin = palloc0_object(ResGroupHandle);
	pins = lappend(pins, new_pin);
	MemoryContextSwitchTo(oldcontext);

	result = resgroup_slot_pin(groupid, new_pin);
	*group = *new_pin;
	return result;
}

static bool
pin_is_needed(ResGroupHandle pin)
{
	return resgroup_handle_is_live(pin) &&
		(pin.groupid == MyResGroup.groupid ||
		 pin.groupid == resgroup_queue_admitted_to().groupid ||
		 pin.groupid == resgroup_setting_default_handle().groupid);
}

/* At transaction end, give up the groups that nothing can return us to. */
void
resgroup_member_release_pins(void)
{
	if (!resgroup_handle_is_live(MyResGroup))
		resgroup_member_switch(RESGROUP_NO_HANDLE);

	foreach_ptr(ResGroupHandle, pin, pins)
	{
		if (pin_is_needed(*pin))
			continue;
		resgroup_slot_unpin(*pin);
		pins = foreach_delete_current(pins, pin);
		pfree(pin);
	}
}

bool
resgroup_member_has_pins(void)
{
	return pins != NIL;
}

/* Move to a pinned group, or to none.  Cannot fail. */
void
resgroup_member_switch(ResGroupHandle group)
{
	bool		starting_up = IsInitProcessingMode() || InitializingParallelWorker;

	if (!resgroup_handle_is_live(group))
		group = RESGROUP_NO_HANDLE;
	if (group.groupid == MyResGroup.groupid)
		return;

	/* CPU time so far is the old group's; that of start-up is the new one's. */
	if (OidIsValid(MyResGroup.groupid))
		resgroup_meter_close();
	else if (!starting_up)
		(void) resgroup_cpu_sample_us();
	resgroup_throttle_cancel_request();

	MyResGroup = group;
	MyResGroupProc->groupid = group.groupid;
	if (!OidIsValid(group.groupid))
		return;

	MyResGroupProc->slotno = group.slot - ResGroupSlots;
	MyResGroupProc->may_block_others = true;

	/* Either we see a change of the limits, or its publisher sees us. */
	pg_memory_barrier();
	resgroup_meter_open();
	resgroup_cpu_force_tick();
}

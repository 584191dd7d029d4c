/*-------------------------------------------------------------------------
 *
 * resgroup_failsafe.c
 *	  A vacuum whose table nears wraparound is in no group.
 *
 * Vacuum itself looks only after much work, which a limit could put off for ever.
 * So we look too, whenever it waits.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/enforce/resgroup_failsafe.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "commands/vacuum.h"
#include "enforce_layer.h"

static LocalTransactionId reached_in = InvalidLocalTransactionId;

/* Called by every vacuum, since it can be moved to a group at any moment. */
void
ResGroupAtVacuum(const struct VacuumCutoffs *cutoffs)
{
	ResGroupProc *self = resgroup_proc_of(MyProc);

	self->vacuum_frozen_xid = cutoffs->relfrozenxid;
	self->vacuum_min_multixact = cutoffs->relminmxid;
	self->vacuum_xact = MyProc->vxid.lxid;
	if (ResGroupSessionActive)
		resgroup_failsafe_watch();
}

bool
resgroup_failsafe_reached(void)
{
	return LocalTransactionIdIsValid(reached_in) && reached_in == MyProc->vxid.lxid;
}

void
resgroup_failsafe_watch(void)
{
	PGPROC	   *leader = resgroup_leader_of(MyProc);
	ResGroupProc *shared = resgroup_proc_of(leader);
	struct VacuumCutoffs cutoffs = {
		.relfrozenxid = shared->vacuum_frozen_xid,
		.relminmxid = shared->vacuum_min_multixact,
	};

	if (!LocalTransactionIdIsValid(shared->vacuum_xact) || shared->vacuum_xact != leader->vxid.lxid ||
		!vacuum_xid_failsafe_check(&cutoffs))
		return;
	reached_in = MyProc->vxid.lxid;
	resgroup_interrupt_request(RESGROUP_REQUEST_REGROUP);
}

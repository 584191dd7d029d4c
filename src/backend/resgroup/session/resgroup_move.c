/*-------------------------------------------------------------------------
 *
 * resgroup_move.c
 *	  Moving another session to a group.
 *
 * The mover only writes the group into the session's entry, and signals it.  The
 * session and its workers then move themselves, in an interrupt.  So a move cannot
 * race with a commit, and hands over nothing that an exit could leak.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/session/resgroup_move.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "session_layer.h"
#include "storage/procarray.h"
#include "utils/builtins.h"
#include "utils/injection_point.h"

/* Give a group and its ancestors slots.  If it is dropped, the move lapses. */
static ResGroupHandle
load_group(char *name)
{
	ResGroupHandle group = resgroup_references_take_name(name, NULL, ERROR, ERROR);
	ResGroupHandle link = group;

	/* The session cannot load them while its statement runs. */
	for (int depth = 1; depth < RESGROUP_MAX_DEPTH && resgroup_handle_is_live(link); depth++)
	{
		Oid			parent = link.slot->options[RESGROUP_OPT_PARENT];

		if (OidIsValid(parent) && resgroup_references_take(parent, true, &link) == RESGROUP_NO_SLOT)
			resgroup_references_report_no_slot(name, ERROR);
	}
	return group;
}

static void
check_may_move(PGPROC *leader)
{
	Oid			roleid = leader->roleId;
	ResGroupProc *shared = resgroup_proc_of(leader);

	/* As for signals, a process with no role counts as a superuser's. */
	if ((!OidIsValid(roleid) || superuser_arg(roleid)) && !superuser())
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to move process"),
				errdetail("Only roles with the %s attribute may move processes of roles with the %s attribute.",
						  "SUPERUSER", "SUPERUSER"));

	if (leader == MyProc && shared->moved_pid == MyProcPid && shared->mover_pid != MyProcPid &&
		OidIsValid(shared->moved_groupid))
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to move process"),
				errdetail("A session cannot undo a move that another has made."));
}

Datum
pg_move_to_resource_group(PG_FUNCTION_ARGS)
{
	ResGroupHandle group = RESGROUP_NO_HANDLE;
	PGPROC	   *leader;
	pid_t		pid;
	bool		is_there;

	resgroup_acl_check_manager("move process");
	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	if (!PG_ARGISNULL(1))
		group = load_group(NameStr(*PG_GETARG_NAME(1)));

	pid = PG_GETARG_INT32(0);
	if ((leader = BackendPidGetProc(pid)) != NULL && resgroup_leader_of(leader) != leader)
	{
		leader = resgroup_leader_of(leader);
		pid = leader->pid;
	}
	if (leader != NULL)
		check_may_move(leader);
	INJECTION_POINT("resgroup-move", NULL);

	/* If the process ends after this test, its successor ignores the pid. */
	LWLockAcquire(ResourceGroupLock, LW_EXCLUSIVE);
	is_there = (leader != NULL && pid != 0 && leader->pid == pid);
	if (is_there)
	{
		resgroup_proc_of(leader)->moved_pid = pid;
		resgroup_proc_of(leader)->mover_pid = MyProcPid;
		resgroup_proc_of(leader)->moved_groupid = group.groupid;
	}
	LWLockRelease(ResourceGroupLock);

	if (!is_there)
	{
		ereport(WARNING, errmsg("PID %d is not a PostgreSQL backend process", PG_GETARG_INT32(0)));
		PG_RETURN_BOOL(false);
	}
	resgroup_proc_signal(GetNumberFromPGProc(leader));
	resgroup_proc_signal_workers(leader);
	PG_RETURN_BOOL(true);
}

/*-------------------------------------------------------------------------
 *
 * resgroup_senders.c
 *	  What the WAL senders tell the members that steer, and do for them.
 *
 * A standby reports its position when WAL arrives, or every ten seconds.  A member
 * that sleeps would get no news, so it has the WAL sender ask for a reply.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/enforce/resgroup_senders.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "steering.h"
#include "utils/builtins.h"
#include "utils/varlena.h"

char	   *paced_standby_names;

/* One for each WalSnd */
ResGroupSender *ResGroupSenders;

static bool never = false;
volatile bool *ResGroupReplyIsWanted = &never;

static uint32 uncounted;
volatile uint32 *ResGroupLogicalMessages = &uncounted;

/* Returns false if the list is malformed. */
static bool
look_for_name(const char *list, const char *name, bool *found)
{
	char	   *copy = pstrdup(list);
	List	   *names;
	bool		is_valid = SplitGUCList(copy, ',', &names);

	*found = false;
	foreach_ptr(char, listed, names)
		* found |= (strcmp(listed, "*") == 0 || pg_strcasecmp(listed, name) == 0);
	list_free(names);
	pfree(copy);
	return is_valid;
}

bool
check_paced_standby_names(char **newval, void **extra, GucSource source)
{
	bool		found;

	if (look_for_name(*newval, "", &found))
		return true;
	GUC_check_errdetail("List syntax is invalid.");
	return false;
}

/* Called by a WAL sender when it starts to stream, and after each reload. */
void
ResGroupConfigureSender(void)
{
	ResGroupSender *sender = &ResGroupSenders[MyWalSnd - WalSndCtl->walsnds];
	ResGroupSenderIdentity identity = {.pid = MyProcPid,.procno = MyProcNumber};

	namestrcpy(&identity.name, application_name);
	(void) look_for_name(paced_standby_names, application_name, &identity.is_named);

	SpinLockAcquire(&MyWalSnd->mutex);
	sender->identity = identity;
	SpinLockRelease(&MyWalSnd->mutex);
	ResGroupReplyIsWanted = &sender->reply_is_wanted;
	ResGroupLogicalMessages = &sender->messages;
}

/* Returns false unless this WAL sender serves something that replays. */
bool
resgroup_senders_read(int senderno, ResGroupSenderReport *report)
{
	WalSnd	   *walsnd = &WalSndCtl->walsnds[senderno];
	bool		is_streaming;

	SpinLockAcquire(&walsnd->mutex);
	report->identity = ResGroupSenders[senderno].identity;
	report->is_logical = (walsnd->kind == REPLICATION_KIND_LOGICAL);
	report->reply_time = walsnd->replyTime;
	report->decoded = walsnd->sentPtr;
	report->messages = ResGroupSenders[senderno].messages;

	/*
	 * A subscriber applies what it receives before it replies.  Its "apply"
	 * position stands still until its own WAL has been flushed.
	 */
	report->position = report->is_logical ? walsnd->write : walsnd->apply;
	is_streaming = walsnd->pid != 0 && walsnd->pid == report->identity.pid &&
		(walsnd->state == WALSNDSTATE_CATCHUP || walsnd->state == WALSNDSTATE_STREAMING);
	SpinLockRelease(&walsnd->mutex);

	return is_streaming && !XLogRecPtrIsInvalid(report->position);
}

void
resgroup_senders_ask_for_reply(int senderno, const ResGroupSenderIdentity *identity)
{
	ResGroupSenders[senderno].reply_is_wanted = true;
	SetLatch(&GetPGProcByNumber(identity->procno)->procLatch);
}

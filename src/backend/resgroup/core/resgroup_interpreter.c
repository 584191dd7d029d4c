/*-------------------------------------------------------------------------
 *
 * resgroup_interpreter.c
 *	  Safe points inside the interpreter of a procedural language.
 *
 * A loop in Perl or Python never reaches CHECK_FOR_INTERRUPTS().  But each has
 * places at which it runs its own signal handlers, where any code may run and
 * may raise an exception.  We serve interrupts there.
 *
 * An interrupt can raise an error, as for a cancel, which must neither jump
 * through the interpreter nor be lost to code that catches every exception.
 * So we keep it, have the language raise an exception of its own, and throw
 * the error once the interpreter has returned.  Code that catches the exception
 * stays under its limits, and gets another at each interrupt.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/core/resgroup_interpreter.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <unistd.h>

#include "miscadmin.h"
#include "resgroup/resgroup.h"
#include "resgroup/resgroup_interpreter.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

/* Code has this long to clean up after an error.  Then every step of it fails. */
#define CLEANUP_MS 1000

/* Read by signal handlers */
static ResGroupInterpreter *volatile interpreters = NULL;

static MemoryContext kept_error_context = NULL;
static ErrorData *kept_error = NULL;
static TimestampTz kept_at;

/* To be called once for each language, with storage that lasts. */
void
ResGroupAddInterpreter(ResGroupInterpreter *interpreter)
{
	if (kept_error_context == NULL)
		kept_error_context = AllocSetContextCreate(TopMemoryContext,
												   "interpreter error",
												   ALLOCSET_SMALL_SIZES);
	interpreter->next = interpreters;
	interpreters = interpreter;
}

/* Safe in a signal handler. */
void
ResGroupNudgeInterpreters(void)
{
	for (ResGroupInterpreter *each = interpreters; each != NULL; each = each->next)
		each->nudge();
}

static void
serve_and_keep_error(void)
{
	MemoryContext caller_context = CurrentMemoryContext;

	/*
	 * An error in an earlier interrupt leaves our requests standing and the
	 * timer off.  An abort would retry them, but a language can catch an
	 * error without one, as from its function that sends a notice.
	 */
	if (INTERRUPTS_CAN_BE_PROCESSED())
		InterruptPending = true;

	PG_TRY();
	{
		CHECK_FOR_INTERRUPTS();
	}
	PG_CATCH();
	{
		if (kept_error == NULL)
		{
			MemoryContextReset(kept_error_context);
			MemoryContextSwitchTo(kept_error_context);
			kept_error = CopyErrorData();
			kept_at = GetCurrentTimestamp();
		}
		MemoryContextSwitchTo(caller_context);
		FlushErrorState();

		/* Come back for the requests that this error has left standing. */
		InterruptPending = true;
	}
	PG_END_TRY();
}

/*
 * Serve interrupts, which may sleep.  If the statement has to fail, returns the
 * message of an exception for the language to raise, and does so on every call
 * until ResGroupLeaveInterpreter().
 */
const char *
ResGroupServeInterpreter(void)
{
	/* The child of a fork() must not act for the backend. */
	if (getpid() != MyProcPid)
		return NULL;

	/* A destructor can run while another error is on its way up. */
	if (!ErrorIsBeingHandled())
		serve_and_keep_error();

	/* The timer is armed again only by an interrupt that has been served. */
	if (InterruptPending)
		ResGroupNudgeInterpreters();

	if (kept_error == NULL)
		return NULL;
	if (TimestampDifferenceExceeds(kept_at, GetCurrentTimestamp(), CLEANUP_MS))
		ResGroupNudgeInterpreters();
	return kept_error->message;
}

/*
 * To be called last by each handler of the language, also when it fails.  The
 * kept error then takes the place of the one that reports the exception.
 */
void
ResGroupLeaveInterpreter(void)
{
	ErrorData  *error = kept_error;

	if (error == NULL)
		return;
	kept_error = NULL;
	ReThrowError(error);
}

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
 * the error once the interpreter has returned.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/core/resgroup_interpreter.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "resgroup/resgroup_interpreter.h"
#include "utils/memutils.h"

/* Read by signal handlers */
static ResGroupInterpreter *volatile interpreters = NULL;

static MemoryContext kept_error_context = NULL;
static ErrorData *kept_error = NULL;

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
		}
		MemoryContextSwitchTo(caller_context);
		FlushErrorState();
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
	/* A destructor can run while another error is on its way up. */
	if (CurrentMemoryContext != ErrorContext)
		serve_and_keep_error();

	/* The timer is armed again only by an interrupt that has been served. */
	if (InterruptPending)
		ResGroupNudgeInterpreters();

	return kept_error != NULL ? kept_error->message : NULL;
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

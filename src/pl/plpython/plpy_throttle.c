/*-------------------------------------------------------------------------
 *
 * plpy_throttle.c
 *	  Holding Python code to the limits of a resource group.
 *
 * We give Python a handler for a signal that nobody sends, and tell it that the
 * signal has come.  Py_AddPendingCall() would be more direct, but takes a lock
 * and so cannot be called from a signal handler.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/pl/plpython/plpy_throttle.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <signal.h>

#include "miscadmin.h"
#include "plpy_elog.h"
#include "plpy_throttle.h"
#include "plpython.h"
#include "resgroup/resgroup_timer.h"

#if PY_VERSION_HEX >= 0x030A0000

/* Valgrind keeps the last one for itself. */
#define NUDGE_SIGNAL (SIGRTMAX - 1)

/* About the most ticks that interrupt one blocking call */
#define CALLS_PER_QUIET 16

/* In the stable ABI, but later than the version that plpython.h asks for */
PyAPI_FUNC(int) PyErr_SetInterruptEx(int signum);

static PLyExecutionContext *const *current_call;

static void
nudge_python(void)
{
	(void) PyErr_SetInterruptEx(NUDGE_SIGNAL);
}

static PyObject *
signal_handler(PyObject *self, PyObject *args)
{
	static unsigned calls = 0;

	/* Outside a call, as in the validator, nobody would throw a kept error. */
	if (*current_call == NULL)
		nudge_python();
	else if (ResGroupServeInterpreter() != NULL)
	{
		/* "except Exception" lets this one pass. */
		PyErr_SetNone(PyExc_KeyboardInterrupt);
		return NULL;
	}

	/*
	 * Python calls us when a tick interrupts a blocking call, which it then
	 * resumes, and so the ticks would never cease.  Now and then we leave the
	 * timer off.  Code that is running comes back at once to arm it.
	 */
	if (++calls % CALLS_PER_QUIET == 0)
		ResGroupQuietTimer();
	Py_RETURN_NONE;
}

/* Called once the interpreter is initialized, with the stack of calls. */
void
PLy_throttle_init(PLyExecutionContext *const *calls)
{
	static PyMethodDef method = {"throttle", signal_handler, METH_VARARGS, NULL};
	static ResGroupInterpreter python = {.nudge = nudge_python};
	struct sigaction action;
	PyObject   *module = PyImport_ImportModule("_signal");
	PyObject   *handler = module ? PyCFunction_New(&method, NULL) : NULL;
	PyObject   *previous = NULL;

	/* Only Python's table is to change, not what the real signal does. */
	sigaction(NUDGE_SIGNAL, NULL, &action);
	if (handler != NULL)
		previous = PyObject_CallMethod(module, "signal", "iO", NUDGE_SIGNAL, handler);
	sigaction(NUDGE_SIGNAL, &action, NULL);
	if (previous == NULL)
		PLy_elog(FATAL, "could not install the handler for resource groups");

	Py_DECREF(previous);
	Py_DECREF(handler);
	Py_DECREF(module);

	current_call = calls;
	ResGroupAddInterpreter(&python);
	if (InterruptPending)
		nudge_python();
}

#else

/* Older versions cannot be nudged, so their work is paid for afterwards. */
void
PLy_throttle_init(PLyExecutionContext *const *calls)
{
}

#endif

/*-------------------------------------------------------------------------
 *
 * plperl_throttle.c
 *	  Holding Perl code to the limits of a resource group.
 *
 * Perl calls PL_signalhook between two operations, and while a regular
 * expression backtracks, if PL_sig_pending is set.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/pl/plperl/plperl_throttle.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "plperl_throttle.h"
#include "resgroup/resgroup_timer.h"

/* A session has an interpreter for each role, and one for untrusted code. */
static PerlInterpreter *volatile active_interp = NULL;

/* Perl's own signals share the hook, and must not serve a non-member's cancel. */
static volatile sig_atomic_t nudged = false;

static Perl_ppaddr_t original_sleep;
static Perl_ppaddr_t original_select;

static void
nudge_perl(void)
{
	dTHXa(active_interp);

	nudged = true;
	if (PL_sig_pending == 0)
		PL_sig_pending = 1;
}

/*
 * An overloaded operator or a tied variable runs on a stack of its own, and may
 * have been called by PL/Perl itself, with no eval to stop a "die" from ending
 * the process or jumping over the server's frames.
 */
static bool
may_die(pTHX)
{
	for (int frame = cxstack_ix; frame >= 0; frame--)
	{
		if (CxTYPE(&cxstack[frame]) == CXt_EVAL)
			return true;
	}
	return false;
}

static void
signal_hook(pTHX)
{
	/* A thread's clone of the interpreter inherits the hook. */
	bool		is_ours = (PERL_GET_CONTEXT == active_interp);

	if (is_ours && nudged)
	{
		const char *failure;

		nudged = false;
		failure = ResGroupServeInterpreter();
		if (failure != NULL && may_die(aTHX))
			croak_cstr(failure);
	}

	/* Perl's own hook clears the flag, but crashes until %SIG has been used. */
	if (PL_psig_pend != NULL)
		Perl_despatch_signals(aTHX);
	else
		PL_sig_pending = 0;

	if (is_ours && nudged)
		nudge_perl();
}

/* Perl does not resume a sleep or a select that a tick has cut short. */
static OP  *
wait_quietly(pTHX)
{
	if (PERL_GET_CONTEXT == active_interp)
		ResGroupQuietTimer();
	return PL_op->op_type == OP_SLEEP ? original_sleep(aTHX) : original_select(aTHX);
}

/* Called before any Perl code is compiled. */
void
plperl_throttle_init(void)
{
	/* An error in plperl.on_init has the library initialized again. */
	if (original_sleep != NULL)
		return;
	original_sleep = PL_ppaddr[OP_SLEEP];
	original_select = PL_ppaddr[OP_SSELECT];
	PL_ppaddr[OP_SLEEP] = PL_ppaddr[OP_SSELECT] = wait_quietly;
}

/* Called when a fully initialized interpreter becomes the current one. */
void
plperl_throttle_activate(PerlInterpreter *interp)
{
	static ResGroupInterpreter perl = {.nudge = nudge_perl};
	bool		is_first = (active_interp == NULL);

	dTHXa(interp);

	if (PL_signalhook == Perl_despatch_signals)
		PL_signalhook = signal_hook;
	active_interp = interp;
	if (is_first)
		ResGroupAddInterpreter(&perl);

	/* The last nudge may have gone to another interpreter, or to none. */
	if (InterruptPending)
		nudge_perl();
}

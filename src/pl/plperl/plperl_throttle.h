/*-------------------------------------------------------------------------
 *
 * plperl_throttle.h
 *	  Holding Perl code to the limits of a resource group.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/pl/plperl/plperl_throttle.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef PLPERL_THROTTLE_H
#define PLPERL_THROTTLE_H

#include "plperl.h"
#include "resgroup/resgroup_interpreter.h"

extern void plperl_throttle_init(void);
extern void plperl_throttle_activate(PerlInterpreter *interp);

#endif							/* PLPERL_THROTTLE_H */

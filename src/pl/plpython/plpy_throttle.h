/*-------------------------------------------------------------------------
 *
 * plpy_throttle.h
 *	  Holding Python code to the limits of a resource group.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/pl/plpython/plpy_throttle.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef PLPY_THROTTLE_H
#define PLPY_THROTTLE_H

#include "plpy_main.h"
#include "resgroup/resgroup_interpreter.h"

extern void PLy_throttle_init(PLyExecutionContext *const *calls);

#endif							/* PLPY_THROTTLE_H */

/*-------------------------------------------------------------------------
 *
 * resgroup_machine.h
 *	  What the kernel says of the cores, for the rest of the server.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/include/resgroup/resgroup_machine.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef RESGROUP_MACHINE_H
#define RESGROUP_MACHINE_H

extern int64 ResGroupMachineIdleTime(int *ncores);

#endif							/* RESGROUP_MACHINE_H */

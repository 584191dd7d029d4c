/*-------------------------------------------------------------------------
 *
 * resgroup_timer.h
 *	  The part of the CPU timer that src/port needs.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/include/resgroup/resgroup_timer.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef RESGROUP_TIMER_H
#define RESGROUP_TIMER_H

extern void ResGroupQuietTimer(void);

#endif							/* RESGROUP_TIMER_H */

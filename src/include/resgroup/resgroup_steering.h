/*-------------------------------------------------------------------------
 *
 * resgroup_steering.h
 *	  The hooks by which the disk and the standbys steer resource groups.
 *
 * With no background or lag-limited member at work, each costs one test.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/include/resgroup/resgroup_steering.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef RESGROUP_STEERING_H
#define RESGROUP_STEERING_H

#include "utils/guc.h"

/* The neighbours' waits that steer background work */
typedef enum ResGroupDiskWait
{
	RESGROUP_WAIT_FLUSH,
	RESGROUP_WAIT_READ,
#define RESGROUP_NUM_DISK_WAITS (RESGROUP_WAIT_READ + 1)
} ResGroupDiskWait;

extern PGDLLIMPORT char *paced_standby_names;
extern PGDLLIMPORT volatile bool *ResGroupDiskIsWatched;
extern PGDLLIMPORT volatile bool *ResGroupReplyIsWanted;
extern PGDLLIMPORT volatile uint32 *ResGroupLogicalMessages;

extern Size ResGroupSteeringShmemSize(void);
extern void ResGroupSteeringShmemInit(void);

extern bool check_paced_standby_names(char **newval, void **extra, GucSource source);
extern void ResGroupConfigureSender(void);

/* out-of-line parts of the functions below */
extern int64 resgroup_neighbour_wait_begins(void);
extern void resgroup_neighbour_wait_ends(ResGroupDiskWait kind, int64 began_ns);

/* These two bracket a wait for the disk.  They are safe in a critical section. */
static inline int64
ResGroupBeginDiskWait(void)
{
	return unlikely(*ResGroupDiskIsWatched) ? resgroup_neighbour_wait_begins() : 0;
}

static inline void
ResGroupEndDiskWait(ResGroupDiskWait kind, int64 began_ns)
{
	if (unlikely(began_ns != 0))
		resgroup_neighbour_wait_ends(kind, began_ns);
}

/* Is this WAL sender to ask its standby for a reply now? */
static inline bool
ResGroupTakeReplyRequest(void)
{
	if (likely(!*ResGroupReplyIsWanted))
		return false;
	*ResGroupReplyIsWanted = false;
	return true;
}

/* This WAL sender has passed a piece of decoded output to its client. */
static inline void
ResGroupCountLogicalMessage(void)
{
	(*ResGroupLogicalMessages)++;
}

#endif							/* RESGROUP_STEERING_H */

/*-------------------------------------------------------------------------
 *
 * resgroup_space.h
 *	  The hooks of temp_space_limit.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/include/resgroup/resgroup_space.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef RESGROUP_SPACE_H
#define RESGROUP_SPACE_H

#include "storage/block.h"
#include "storage/relfilelocator.h"

/* Temporary files: after one has grown, and after it has shrunk or gone */
extern void ResGroupTakeSpace(int64 bytes);
extern void ResGroupGiveSpace(int64 bytes);

/* Temporary relations: before a fork grows or shrinks, and when all go */
extern void ResGroupExtendTemp(RelFileLocator locator, ForkNumber fork, BlockNumber nblocks);
extern void ResGroupTruncateTemp(RelFileLocator locator, ForkNumber fork, BlockNumber nblocks);
extern void ResGroupUnlinkTemp(RelFileLocator locator);

#endif							/* RESGROUP_SPACE_H */

/*-------------------------------------------------------------------------
 *
 * md_growth.h
 *	  Cheaper ways for a relation's file to grow by a page or a few.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/include/storage/md_growth.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef MD_GROWTH_H
#define MD_GROWTH_H

#include "storage/block.h"
#include "storage/fd.h"

extern bool MdGrowthPrepare(File file, BlockNumber blocknum, int nblocks);

#endif							/* MD_GROWTH_H */

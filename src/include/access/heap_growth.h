/*-------------------------------------------------------------------------
 *
 * heap_growth.h
 *	  How far to extend a table for a statement that keeps extending it.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/include/access/heap_growth.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef HEAP_GROWTH_H
#define HEAP_GROWTH_H

#include "utils/relcache.h"

extern uint32 HeapGrowthAdvise(Relation relation, uint32 needed_pages);

#endif							/* HEAP_GROWTH_H */

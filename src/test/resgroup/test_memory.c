/*-------------------------------------------------------------------------
 *
 * test_memory.c
 *	  Compares our count of memory with that of the memory contexts.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/test/resgroup/test_memory.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fmgr.h"
#include "resgroup/resgroup_memory.h"
#include "storage/dsm.h"
#include "utils/memutils.h"

/* More than aset.c keeps for reuse, of each of its two sizes */
#define MANY_CONTEXTS 300

/* Take and give back memory in every way that each allocator has. */
PG_FUNCTION_INFO_V1(test_allocators);
Datum
test_allocators(PG_FUNCTION_ARGS)
{
	MemoryContext parent = AllocSetContextCreate(CurrentMemoryContext, "aset", ALLOCSET_DEFAULT_SIZES);
	MemoryContext slab = SlabContextCreate(parent, "slab", SLAB_DEFAULT_BLOCK_SIZE, 4000);
	MemoryContext generation = GenerationContextCreate(parent, "generation", ALLOCSET_DEFAULT_SIZES);
	MemoryContext bump = BumpContextCreate(parent, "bump", ALLOCSET_DEFAULT_SIZES);
	void	   *chunks[100];

	for (int i = 0; i < lengthof(chunks); i++)
	{
		Size		size = 1 << (i % 22);

		pfree(repalloc(repalloc(MemoryContextAlloc(parent, size), 3 * size), size / 2 + 1));
		MemoryContextAlloc(parent, size);
		pfree(MemoryContextAlloc(generation, size));
		MemoryContextAlloc(generation, size);
		MemoryContextAlloc(bump, size);
		chunks[i] = MemoryContextAlloc(slab, 4000);
	}
	for (int i = 0; i < lengthof(chunks) / 2; i++)
		pfree(chunks[i]);
	for (int i = 0; i < MANY_CONTEXTS; i++)
		AllocSetContextCreate(parent, "small", ALLOCSET_SMALL_SIZES);

	MemoryContextResetOnly(parent);
	MemoryContextDelete(parent);
	dsm_detach(dsm_create(100000, 0));
	PG_RETURN_VOID();
}

/* Our count less that of the contexts, which misses only some of their headers */
PG_FUNCTION_INFO_V1(test_memory_drift);
Datum
test_memory_drift(PG_FUNCTION_ARGS)
{
	MemoryContext parent = AllocSetContextCreate(CurrentMemoryContext, "all", ALLOCSET_DEFAULT_SIZES);
	int64		drift;

	/* Those that are kept for reuse are in no tree, so put them in one. */
	for (int i = 0; i < MANY_CONTEXTS; i++)
	{
		AllocSetContextCreate(parent, "default", ALLOCSET_DEFAULT_SIZES);
		AllocSetContextCreate(parent, "small", ALLOCSET_SMALL_SIZES);
	}
	drift = ResGroupMemoryHeld - MemoryContextMemAllocated(TopMemoryContext, true);
	MemoryContextDelete(parent);
	PG_RETURN_INT64(drift);
}

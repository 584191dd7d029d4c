/*-------------------------------------------------------------------------
 *
 * resgroup_memory.h
 *	  The hooks of memory_limit, in the allocators and in whatever can spill.
 *
 * Every process counts its blocks, member or not, since it can join a group at any
 * moment.  That costs an addition and a comparison for each.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/include/resgroup/resgroup_memory.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef RESGROUP_MEMORY_H
#define RESGROUP_MEMORY_H

/* Bytes in this process's memory contexts, and in the segments that it made */
extern PGDLLIMPORT int64 ResGroupMemoryHeld;

/* Outside these bounds, the group must be told. */
extern PGDLLIMPORT int64 ResGroupMemoryHigh;
extern PGDLLIMPORT int64 ResGroupMemoryLow;

extern PGDLLIMPORT bool ResGroupMemoryLimited;

/* The planner is asking the executor's sizing functions, which cannot fail. */
extern PGDLLIMPORT bool ResGroupIsCosting;

/* out-of-line parts of the functions below */
extern void resgroup_memory_grew(MemoryContext context, int64 size, int flags);
extern void resgroup_memory_shrank(void);
extern void resgroup_memory_admit(void);
extern Size resgroup_memory_ceiling(void);
extern Size resgroup_memory_budget(Size budget);
extern Size resgroup_memory_fit(Size budget, Size used);

/*
 * Call this first.  It raises an error only where running out of memory could.
 * "context" is NULL for shared memory, and for a context's first block.
 */
static inline void
ResGroupTakeMemory(MemoryContext context, int64 size, int flags)
{
	ResGroupMemoryHeld += size;
	if (unlikely(ResGroupMemoryHeld > ResGroupMemoryHigh))
		resgroup_memory_grew(context, size, flags);
}

static inline void
ResGroupGiveMemory(int64 size)
{
	ResGroupMemoryHeld -= size;
	if (unlikely(ResGroupMemoryHeld < ResGroupMemoryLow))
		resgroup_memory_shrank();
}

/* "flags" are those of MemoryContextAllocExtended(). */
static inline void *
ResGroupMalloc(MemoryContext context, Size size, int flags)
{
	void	   *block;

	ResGroupTakeMemory(context, size, flags);
	block = malloc(size);
	if (unlikely(block == NULL))
		ResGroupGiveMemory(size);
	return block;
}

static inline void *
ResGroupRealloc(MemoryContext context, void *block, Size old_size, Size size, int flags)
{
	int64		growth = (int64) size - (int64) old_size;

	ResGroupTakeMemory(context, Max(growth, 0), flags);
	block = realloc(block, size);
	ResGroupGiveMemory(block == NULL ? Max(growth, 0) : Max(-growth, 0));
	return block;
}

/* Call this where an error is safe, before work whose memory may outlast the statement. */
static inline void
ResGroupBeforeKeepingMemory(void)
{
	if (unlikely(ResGroupMemoryLimited))
		resgroup_memory_admit();
}

/* The most that ResGroupBudget() gives.  A plan must not depend on the moment. */
static inline Size
ResGroupCapBudget(Size budget)
{
	return unlikely(ResGroupMemoryLimited) ? Min(budget, resgroup_memory_ceiling()) : budget;
}

/* The bytes that a new sort, hash table or the like may use, of those it asks for */
static inline Size
ResGroupBudget(Size budget)
{
	return unlikely(ResGroupMemoryLimited) ? resgroup_memory_budget(budget) : budget;
}

/* The same as it grows, since other members may have come */
static inline Size
ResGroupFitBudget(Size budget, Size used)
{
	return unlikely(ResGroupMemoryLimited) ? resgroup_memory_fit(budget, used) : budget;
}

/*
 * Each batch takes 40 kB of buffers in each process.  A table that is smaller than
 * those would only cost more by splitting its batches.
 */
static inline Size
ResGroupFitParallelHash(Size budget, Size used, int nbatch)
{
	return Max(ResGroupFitBudget(budget, used), Min(budget, (Size) nbatch * 2 * 5 * BLCKSZ));
}

extern int	ResGroupTempBuffers(void);
extern void ResGroupFitSort(int64 *allowed, int64 *available, Size fixed);

#endif							/* RESGROUP_MEMORY_H */

/*-------------------------------------------------------------------------
 *
 * resgroup_shmem.c
 *	  The resource manager's shared memory.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/shared/resgroup_shmem.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "resgroup/resgroup_guc.h"
#include "shared_layer.h"
#include "storage/shmem.h"
#include "utils/builtins.h"

char	   *edb_resource_group;
int			edb_max_resource_groups = 1024;

ResGroupControl *ResGroupCtl;
ResGroupLanes *ResGroupLaneCtl;
ResGroupSlot *ResGroupSlots;
ResGroupProc *ResGroupProcs;
ResGroupInheritance *ResGroupInheritances;
HTAB	   *ResGroupSlotIndex;

static Size
slots_size(void)
{
	return mul_size(edb_max_resource_groups, sizeof(ResGroupSlot));
}

static Size
procs_size(void)
{
	return mul_size(ResGroupNumProcs, sizeof(ResGroupProc));
}

static Size
inheritances_size(void)
{
	return mul_size(max_worker_processes, sizeof(ResGroupInheritance));
}

static int
index_entries(void)
{
	return Max(edb_max_resource_groups, 1);
}

Size
ResGroupShmemSize(void)
{
	Size		size = sizeof(ResGroupControl) + sizeof(ResGroupLanes);

	size = add_size(size, slots_size());
	size = add_size(size, procs_size());
	size = add_size(size, inheritances_size());
	return add_size(size, hash_estimate_size(index_entries(),
											 sizeof(ResGroupSlotIndexEntry)));
}

static void *
alloc_zeroed(const char *name, Size size)
{
	bool		found;
	void	   *memory = ShmemInitStruct(name, size, &found);

	/* Children inherit the pointers; there is no EXEC_BACKEND support. */
	Assert(!found);
	return memset(memory, 0, size);
}

void
ResGroupShmemInit(void)
{
	HASHCTL		info = {
		.keysize = sizeof(Oid),
		.entrysize = sizeof(ResGroupSlotIndexEntry),
	};

	ResGroupCtl = alloc_zeroed("Resource Group Control", sizeof(ResGroupControl));
	ResGroupLaneCtl = alloc_zeroed("Resource Group Lanes", sizeof(ResGroupLanes));
	ResGroupSlots = alloc_zeroed("Resource Group Slots", slots_size());
	ResGroupProcs = alloc_zeroed("Resource Group Processes", procs_size());
	ResGroupInheritances = alloc_zeroed("Resource Group Workers", inheritances_size());
	ResGroupSlotIndex = ShmemInitHash("Resource Group Index",
									  index_entries(), index_entries(), &info,
									  HASH_ELEM | HASH_BLOBS | HASH_FIXED_SIZE);

	pg_atomic_init_u64(&ResGroupCtl->catalog_generation, 0);
	pg_atomic_init_u32(&ResGroupCtl->slots_in_use, 0);
	pg_atomic_init_u32(&ResGroupCtl->attached, 0);
	pg_atomic_init_u32(&ResGroupCtl->announced_waits, 0);
	pg_atomic_init_flag(&ResGroupLaneCtl->deciding);
	pg_atomic_init_u32(&ResGroupCtl->file_version, 0);
	namestrcpy(&ResGroupCtl->file_group, edb_resource_group);

	for (int i = 0; i < edb_max_resource_groups; i++)
	{
		ResGroupSlot *slot = &ResGroupSlots[i];

		SpinLockInit(&slot->mutex);
		pg_atomic_init_u32(&slot->version, 0);
		pg_atomic_init_u32(&slot->references, 0);
		pg_atomic_init_u64(&slot->places, 0);
		resgroup_rates_init(slot);
		pg_atomic_init_u64(&slot->lane_cpu_us, 0);
		dlist_init(&slot->queue);
		SpinLockInit(&slot->usage_mutex);
		for (int resource = 0; resource < RESGROUP_NUM_RESOURCES; resource++)
		{
			pg_atomic_init_u64(&slot->counters[resource].waits, 0);
			pg_atomic_init_u64(&slot->counters[resource].wait_ns, 0);
		}
	}

	for (int i = 0; i < ResGroupNumProcs; i++)
	{
		ResGroupProc *proc = &ResGroupProcs[i];

		proc->waiting_for = RESGROUP_NOT_WAITING;
		pg_atomic_init_u64(&proc->place, 0);
		SpinLockInit(&proc->usage_mutex);
		for (int resource = 0; resource < RESGROUP_NUM_RESOURCES; resource++)
			pg_atomic_init_u64(&proc->used[resource], 0);
		pg_atomic_init_u64(&proc->io_cpu_ns, 0);
		pg_atomic_init_u64(&proc->throttled_ns, 0);
		pg_atomic_init_u64(&proc->workers_throttled_ns, 0);
	}
}

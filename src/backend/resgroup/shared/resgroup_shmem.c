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

#include "shared_layer.h"
#include "storage/shmem.h"
#include "utils/builtins.h"

static Size
slots_size(void)
{
	return mul_size(edb_max_resource_groups + ResGroupNumTenants, sizeof(ResGroupSlot));
}

static Size
ghosts_size(void)
{
	return mul_size(ResGroupNumGhosts, sizeof(ResGroupGhost));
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
	Size		size = sizeof(ResGroupControl) + sizeof(ResGroupLanes) + sizeof(ResGroupSlot);

	size = add_size(size, slots_size());
	size = add_size(size, ghosts_size());
	size = add_size(size, hash_estimate_size(ResGroupNumTenants, sizeof(ResGroupTenantIndexEntry)));
	size = add_size(size, procs_size());
	size = add_size(size, inheritances_size());
	return add_size(size, hash_estimate_size(index_entries(),
											 sizeof(ResGroupSlotIndexEntry)));
}

static void *
alloc(const char *name, Size size)
{
	bool		found;
	void	   *memory = ShmemInitStruct(name, size, &found);

	/* Children inherit the pointers; there is no EXEC_BACKEND support. */
	Assert(!found);
	return memory;
}

static void *
alloc_zeroed(const char *name, Size size)
{
	return memset(alloc(name, size), 0, size);
}

void
resgroup_shmem_init_slot(ResGroupSlot *slot)
{
	memset(slot, 0, sizeof(*slot));
	slot->group_slot = slot;
	SpinLockInit(&slot->mutex);
	pg_atomic_init_u32(&slot->version, 0);
	pg_atomic_init_u32(&slot->references, 0);
	pg_atomic_init_u64(&slot->places, 0);
	resgroup_rates_init(slot);
	pg_atomic_init_u64(&slot->lane_cpu_us, 0);
	dclist_init(&slot->queue);
	SpinLockInit(&slot->usage_mutex);
	for (int resource = 0; resource < RESGROUP_NUM_RESOURCES; resource++)
	{
		ResGroupCounters *counters = &slot->counters[resource];

		pg_atomic_init_u64(&counters->waits, 0);
		pg_atomic_init_u64(&counters->wait_ns, 0);
		pg_atomic_init_u64(&counters->peak, 0);
		for (int event = 0; event < RESGROUP_NUM_EVENTS; event++)
			pg_atomic_init_u64(&counters->events[event], 0);
	}
}

void
ResGroupShmemInit(void)
{
	HASHCTL		info = {
		.keysize = sizeof(Oid),
		.entrysize = sizeof(ResGroupSlotIndexEntry),
	};
	HASHCTL		tenant_info = {
		.keysize = sizeof(ResGroupTenantId),
		.entrysize = sizeof(ResGroupTenantIndexEntry),
	};

	ResGroupCtl = alloc_zeroed("Resource Group Control", sizeof(ResGroupControl));
	ResGroupLaneCtl = alloc_zeroed("Resource Group Lanes", sizeof(ResGroupLanes));
	ResGroupSlots = alloc("Resource Group Slots", slots_size());
	ResGroupDiskSlot = alloc("Resource Group Disk", sizeof(ResGroupSlot));
	ResGroupGhosts = alloc("Resource Group Ghosts", ghosts_size());
	ResGroupProcs = alloc_zeroed("Resource Group Processes", procs_size());
	ResGroupInheritances = alloc_zeroed("Resource Group Workers", inheritances_size());
	ResGroupSlotIndex = ShmemInitHash("Resource Group Index",
									  index_entries(), index_entries(), &info,
									  HASH_ELEM | HASH_BLOBS | HASH_FIXED_SIZE);
	ResGroupTenantIndex = ShmemInitHash("Resource Group Tenants",
										ResGroupNumTenants, ResGroupNumTenants, &tenant_info,
										HASH_ELEM | HASH_BLOBS | HASH_FIXED_SIZE);

	pg_atomic_init_u64(&ResGroupCtl->catalog_generation, 0);
	pg_atomic_init_u32(&ResGroupCtl->version, 0);
	pg_atomic_init_u32(&ResGroupCtl->slots_in_use, 0);
	pg_atomic_init_u32(&ResGroupCtl->attached, 0);
	pg_atomic_init_u32(&ResGroupCtl->announced_waits, 0);
	pg_atomic_init_flag(&ResGroupLaneCtl->deciding);
	pg_atomic_init_u32(&ResGroupCtl->file_version, 0);
	namestrcpy(&ResGroupCtl->file_group, edb_resource_group);

	resgroup_shmem_init_slot(ResGroupDiskSlot);
	for (int i = 0; i < edb_max_resource_groups; i++)
		resgroup_shmem_init_slot(&ResGroupSlots[i]);

	for (int i = 0; i < ResGroupNumProcs; i++)
	{
		ResGroupProc *proc = &ResGroupProcs[i];

		proc->waiting_for = RESGROUP_NOT_WAITING;
		for (int place = 0; place < RESGROUP_MAX_LIMITING; place++)
			pg_atomic_init_u64(&proc->places[place], 0);
		pg_atomic_init_u32(&proc->ruled_groupid, InvalidOid);
		pg_atomic_init_u64(&proc->memory, 0);
		pg_atomic_init_u64(&proc->temp_space, 0);
		pg_atomic_init_u64(&proc->throttled_before_ns, 0);
		SpinLockInit(&proc->usage_mutex);
		for (int resource = 0; resource < RESGROUP_NUM_TOTALS; resource++)
			pg_atomic_init_u64(&proc->used[resource], 0);
		pg_atomic_init_u64(&proc->io_cpu_ns, 0);
		pg_atomic_init_u64(&proc->throttled_ns, 0);
		pg_atomic_init_u64(&proc->workers_throttled_ns, 0);
	}
}

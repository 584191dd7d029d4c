/*-------------------------------------------------------------------------
 *
 * resgroup_globals.c
 *	  The settings that size shared memory, and the pointers into it.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/shared/resgroup_globals.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "shared_layer.h"

char	   *edb_resource_group;
char	   *resource_group_key;
int			edb_max_resource_groups = 1024;
int			max_resource_group_tenants = 4096;

ResGroupControl *ResGroupCtl;
ResGroupLanes *ResGroupLaneCtl;
ResGroupSlot *ResGroupSlots;
ResGroupProc *ResGroupProcs;
ResGroupInheritance *ResGroupInheritances;
HTAB	   *ResGroupSlotIndex;
HTAB	   *ResGroupTenantIndex;
ResGroupGhost *ResGroupGhosts;
ResGroupSlot *ResGroupDiskSlot;

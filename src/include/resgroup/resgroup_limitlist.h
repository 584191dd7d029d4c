/*-------------------------------------------------------------------------
 *
 * resgroup_limitlist.h
 *	  The limits that a group can have.
 *
 * Define RESGROUP_LIMIT() before including this file.  Rates come first.  A new
 * rate is a row here, a wait event, and a call of ResGroupCharge().
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/include/resgroup/resgroup_limitlist.h
 *
 *-------------------------------------------------------------------------
 */

/* there is deliberately not an #ifndef RESGROUP_LIMITLIST_H here */

/* symbol, name, name in statistics, unit, wait event, catalog column if any */
RESGROUP_LIMIT(RESGROUP_CPU, "cpu_rate_limit", "cpu", CORES, WAIT_EVENT_RESOURCE_GROUP_CPU, Anum_edb_resource_group_rgrpcpuratelimit)
RESGROUP_LIMIT(RESGROUP_DIRTY, "dirty_rate_limit", "dirty", KB_PER_S, WAIT_EVENT_RESOURCE_GROUP_DIRTY, Anum_edb_resource_group_rgrpdirtyratelimit)
RESGROUP_LIMIT(RESGROUP_WAL, "wal_rate_limit", "wal", KB_PER_S, WAIT_EVENT_RESOURCE_GROUP_WAL, 0)
RESGROUP_LIMIT(RESGROUP_READ, "read_rate_limit", "read", KB_PER_S, WAIT_EVENT_RESOURCE_GROUP_READ, 0)
RESGROUP_LIMIT(RESGROUP_TEMP, "temp_rate_limit", "temp", KB_PER_S, WAIT_EVENT_RESOURCE_GROUP_TEMP, 0)
RESGROUP_LIMIT(RESGROUP_CONCURRENCY, "max_concurrency", "concurrency", TRANSACTIONS, WAIT_EVENT_RESOURCE_GROUP_QUEUE, 0)
RESGROUP_LIMIT(RESGROUP_QUEUE_TIMEOUT, "queue_timeout", NULL, MS, 0, 0)

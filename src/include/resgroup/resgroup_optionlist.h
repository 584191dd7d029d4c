/*-------------------------------------------------------------------------
 *
 * resgroup_optionlist.h
 *	  The options that a group can have.
 *
 * Define RESGROUP_OPTION() before including this file.  The order means nothing:
 * the catalog and the WAL know an option by its name.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/include/resgroup/resgroup_optionlist.h
 *
 *-------------------------------------------------------------------------
 */

/* there is deliberately not an #ifndef RESGROUP_OPTIONLIST_H here */

/* symbol, name, kind, catalog column if not rgrpoptions */
RESGROUP_OPTION(RESGROUP_OPT_PRIORITY, "priority", PRIORITY, 0)
RESGROUP_OPTION(RESGROUP_OPT_CPU_WEIGHT, "cpu_weight", WEIGHT, 0)
RESGROUP_OPTION(RESGROUP_OPT_CPU_RATE, "cpu_rate_limit", CORES, Anum_edb_resource_group_rgrpcpuratelimit)
RESGROUP_OPTION(RESGROUP_OPT_DIRTY_RATE, "dirty_rate_limit", KB_PER_S, Anum_edb_resource_group_rgrpdirtyratelimit)
RESGROUP_OPTION(RESGROUP_OPT_WAL_RATE, "wal_rate_limit", KB_PER_S, 0)
RESGROUP_OPTION(RESGROUP_OPT_READ_RATE, "read_rate_limit", KB_PER_S, 0)
RESGROUP_OPTION(RESGROUP_OPT_TEMP_RATE, "temp_rate_limit", KB_PER_S, 0)
RESGROUP_OPTION(RESGROUP_OPT_MAX_CONCURRENCY, "max_concurrency", COUNT, 0)
RESGROUP_OPTION(RESGROUP_OPT_MAX_QUEUE_LENGTH, "max_queue_length", COUNT, 0)
RESGROUP_OPTION(RESGROUP_OPT_QUEUE_TIMEOUT, "queue_timeout", MS, 0)
RESGROUP_OPTION(RESGROUP_OPT_MAX_SESSIONS, "max_sessions", COUNT, 0)
RESGROUP_OPTION(RESGROUP_OPT_MEMORY, "memory_limit", SIZE, 0)
RESGROUP_OPTION(RESGROUP_OPT_TEMP_SPACE, "temp_space_limit", SIZE, 0)
RESGROUP_OPTION(RESGROUP_OPT_MAX_REPLICATION_LAG, "max_replication_lag", MS, 0)
RESGROUP_OPTION(RESGROUP_OPT_PARENT, "parent", GROUP, 0)
RESGROUP_OPTION(RESGROUP_OPT_PER, "per", PER, 0)

/*-------------------------------------------------------------------------
 *
 * resgroup_rule_subjects.h
 *	  What a rule's conditions can be about.
 *
 * Define RESRULE_SUBJECT() before including this file.  The catalog knows a
 * subject by its name.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/include/resgroup/resgroup_rule_subjects.h
 *
 *-------------------------------------------------------------------------
 */

/* there is deliberately not an #ifndef RESGROUP_RULE_SUBJECTS_H here */

/* symbol, name, type; in the order in which they become known */
RESRULE_SUBJECT(RESRULE_ROLE, "role", OID)
RESRULE_SUBJECT(RESRULE_DATABASE, "database", NAME)
RESRULE_SUBJECT(RESRULE_GROUP, "resource_group", OID)
RESRULE_SUBJECT(RESRULE_APPLICATION, "application_name", TEXT)
RESRULE_SUBJECT(RESRULE_BACKEND_TYPE, "backend_type", TEXT)
RESRULE_SUBJECT(RESRULE_COMMAND, "command", TEXT)
RESRULE_SUBJECT(RESRULE_TAG, "tag", TEXT)
RESRULE_SUBJECT(RESRULE_QUERY_ID, "query_id", BIGINT)
RESRULE_SUBJECT(RESRULE_PLAN_COST, "plan_cost", NUMBER)
RESRULE_SUBJECT(RESRULE_CPU_TIME, "cpu_time", MS)
RESRULE_SUBJECT(RESRULE_RUN_TIME, "run_time", MS)
RESRULE_SUBJECT(RESRULE_READ_SIZE, "read_size", KB)
RESRULE_SUBJECT(RESRULE_WAL_SIZE, "wal_size", KB)
RESRULE_SUBJECT(RESRULE_TEMP_SIZE, "temp_size", KB)
RESRULE_SUBJECT(RESRULE_MEMORY_SIZE, "memory_size", KB)
RESRULE_SUBJECT(RESRULE_XMIN_AGE, "xmin_age", NUMBER)

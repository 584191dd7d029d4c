/*-------------------------------------------------------------------------
 *
 * describe_resgroups.h
 *	  Resource groups and rules in psql.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/bin/psql/describe_resgroups.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef DESCRIBE_RESGROUPS_H
#define DESCRIBE_RESGROUPS_H

extern const char *const resource_group_limit_names[];
extern const char *const resource_rule_subject_names[];

extern bool serverHasResourceGroups(void);
extern bool serverHasResourceRules(void);
extern bool listResourceGroups(const char *pattern, bool verbose);
extern bool listResourceRules(const char *pattern, bool verbose);

#endif							/* DESCRIBE_RESGROUPS_H */

/*-------------------------------------------------------------------------
 *
 * session_layer.h
 *	  Which group a process is in, the setting, and the hooks of a session.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/session/session_layer.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef SESSION_LAYER_H
#define SESSION_LAYER_H

#include "../catalog/catalog_layer.h"

/* resgroup_membership.c */
extern PGDLLIMPORT bool ResGroupMembershipOutdated;

/* The next statement needs its places even if it is nested in another. */
extern PGDLLIMPORT bool ResGroupMustRequeue;

extern bool resgroup_membership_is_exempt(void);
extern void resgroup_membership_resolve(void);
extern void resgroup_membership_choose(const ResGroupChoice *choice);
extern void resgroup_membership_set_key(const char *key);
extern bool resgroup_membership_apply_rule(Oid groupid);
extern void resgroup_membership_regroup(void);
extern void resgroup_membership_load_links(void);
extern ResGroupHandle resgroup_membership_chosen(void);
extern Oid	resgroup_membership_own_group(void);
extern void resgroup_membership_offer_default(const char *name, GucSource source);
extern bool resgroup_membership_start(Snapshot snapshot);
extern bool resgroup_membership_follow_file(void);
extern void resgroup_membership_suspend(bool suspend);
extern void resgroup_membership_lend(ResGroupHandle group);
extern void resgroup_membership_end_xact(void);
extern bool resgroup_membership_is_favoured(void);
extern GucSource resgroup_membership_source(void);
extern void resgroup_membership_look_up(Snapshot snapshot);
extern ResGroupHandle resgroup_membership_assigned(void);
extern bool resgroup_membership_needs(Oid groupid);

/* resgroup_references.c */
extern PGDLLIMPORT bool ResGroupReferencesChanged;

extern ResGroupLoadResult resgroup_references_take(Oid groupid, bool may_read,
												   ResGroupHandle *group);
extern ResGroupHandle resgroup_references_take_name(const char *name, Snapshot snapshot,
													int missing_elevel, int no_slot_elevel);
extern void resgroup_references_report_no_slot(const char *name, int elevel);
extern bool resgroup_references_prune(bool (*is_needed) (Oid groupid));

/* resgroup_setting.c */
extern void resgroup_setting_log_in(Snapshot snapshot);
extern Oid	resgroup_setting_reset_groupid(void);

#endif							/* SESSION_LAYER_H */

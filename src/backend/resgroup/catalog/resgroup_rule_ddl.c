/*-------------------------------------------------------------------------
 *
 * resgroup_rule_ddl.c
 *	  CREATE, ALTER and DROP RESOURCE RULE, and what rules depend on.
 *
 * pg_shdepend cannot hold these dependencies: only roles and tablespaces are
 * looked up in it, and DROP OWNED would take a rule for a policy.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/catalog/resgroup_rule_ddl.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/edb_resource_group.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_resource_rule.h"
#include "commands/comment.h"
#include "resgroup/resgroup_rule_ddl.h"
#include "resgroup_rule_catalog.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"

/* How many rules an error lists */
#define MAX_REPORTED_RULES 100

ResourceRuleStmt *
makeResourceRuleStmt(ResourceRuleStmtKind kind, char *name)
{
	ResourceRuleStmt *stmt = makeNode(ResourceRuleStmt);

	stmt->kind = kind;
	stmt->name = name;
	return stmt;
}

CommandTag
ResourceRuleStmtTag(ResourceRuleStmt *stmt)
{
	static const CommandTag tags[] = {
		[RESRULE_STMT_CREATE] = CMDTAG_CREATE_RESOURCE_RULE,
		[RESRULE_STMT_RENAME] = CMDTAG_ALTER_RESOURCE_RULE,
		[RESRULE_STMT_DROP] = CMDTAG_DROP_RESOURCE_RULE,
	};

	return tags[stmt->kind];
}

static void
check_may_manage(void)
{
	if (!resgroup_acl_may_manage())
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to manage resource rules"),
				errdetail("Only roles with privileges of the \"%s\" role may manage resource rules.",
						  "pg_manage_resource_groups"));
}

static void
check_may_change(const ResRuleRow *row)
{
	if (row->by_superuser && !superuser())
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to change resource rule \"%s\"", NameStr(row->name)),
				errdetail("Only roles with the %s attribute may change a rule that such a role made.",
						  "SUPERUSER"));
}

/* For COMMENT, which has locked the rule */
void
ResRuleCheckOwnership(Oid ruleid)
{
	check_may_manage();
	check_may_change(resrule_catalog_find(ruleid));
}

/* The lock on the rule itself is against COMMENT. */
static void
prepare_to_change(const ResRuleRow *row)
{
	check_may_change(row);
	LockSharedObject(ResourceRuleRelationId, row->ruleid, 0, ExclusiveLock);
}

static ResRuleRow *
find_to_change(const char *name, bool missing_ok)
{
	ResRuleRow *row = resrule_catalog_find(get_resource_rule_oid(name, missing_ok));

	if (row != NULL)
		prepare_to_change(row);
	return row;
}

static void
check_name_is_free(const char *name)
{
	if (OidIsValid(get_resource_rule_oid(name, true)))
		ereport(ERROR,
				errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("resource rule \"%s\" already exists", name));
}

static void
update_rule(ResRuleRow *row)
{
	resrule_catalog_store(row);
	InvokeObjectPostAlterHook(ResourceRuleRelationId, row->ruleid, 0);
}

static void
create_rule(ParseState *pstate, ResourceRuleStmt *stmt)
{
	ResRuleRow	row = {.action = stmt->action,.by_superuser = superuser()};
	ResRuleRow *old = NULL;

	namestrcpy(&row.name, stmt->name);
	row.conditions = resrule_syntax_parse(pstate, stmt->conditions);
	if (stmt->action == RESRULE_ACTION_MOVE)
		row.groupid = resrule_syntax_lock_group(stmt->group);

	resrule_publish_begin_change();
	if (stmt->replace)
		old = find_to_change(stmt->name, true);
	if (old != NULL)
	{
		row.ruleid = old->ruleid;
		row.tid = old->tid;
		update_rule(&row);
		return;
	}

	check_name_is_free(stmt->name);
	resrule_catalog_store(&row);
	InvokeObjectPostCreateHook(ResourceRuleRelationId, row.ruleid, 0);
}

static void
drop_rule(const ResRuleRow *row)
{
	InvokeObjectDropHook(ResourceRuleRelationId, row->ruleid, 0);
	DeleteSharedComments(row->ruleid, ResourceRuleRelationId);
	resrule_catalog_delete(row);
}

void
ExecResourceRuleStmt(ParseState *pstate, ResourceRuleStmt *stmt)
{
	ResRuleRow *row;

	check_may_manage();
	if (stmt->kind == RESRULE_STMT_CREATE)
	{
		create_rule(pstate, stmt);
		return;
	}

	resrule_publish_begin_change();
	row = find_to_change(stmt->name, stmt->missing_ok);
	if (row == NULL)
		ereport(NOTICE, errmsg("resource rule \"%s\" does not exist, skipping", stmt->name));
	else if (stmt->kind == RESRULE_STMT_DROP)
		drop_rule(row);
	else
	{
		check_name_is_free(stmt->newname);
		namestrcpy(&row->name, stmt->newname);
		update_rule(row);
	}
}

/* The stored form of the condition that names a role, a group or a database */
static char *
condition_naming(ResRuleSubject subject, Oid objectid, const char *name)
{
	ResRuleCondition *condition = resrule_condition_make(subject, "", false, name);

	condition->id = objectid;
	return resrule_condition_encode(condition);
}

/* The caller has locked the object, so no rule can come to name it. */
static List *
find_dependents(const char *condition, Oid groupid)
{
	List	   *rows = resrule_catalog_all();
	List	   *dependents = NIL;

	foreach_ptr(ResRuleRow, row, rows)
	{
		bool		depends = OidIsValid(groupid) && row->groupid == groupid;

		foreach_ptr(char, stored, row->conditions)
			depends |= (strcmp(stored, condition) == 0);
		if (depends)
			dependents = lappend(dependents, row);
	}
	return dependents;
}

/* The same in order to change them; waits for others only if there are any */
static List *
find_dependents_to_change(const char *condition, Oid groupid)
{
	if (find_dependents(condition, groupid) == NIL)
		return NIL;
	resrule_publish_begin_change();
	return find_dependents(condition, groupid);
}

static int
errdetail_rules(List *rows)
{
	int			unlisted = list_length(rows) - MAX_REPORTED_RULES;
	StringInfoData names;

	initStringInfo(&names);
	for (int i = 0; i < Min(list_length(rows), MAX_REPORTED_RULES); i++)
	{
		appendStringInfoString(&names, i > 0 ? "\n" : "");
		appendStringInfo(&names, _("resource rule %s"), NameStr(((ResRuleRow *) list_nth(rows, i))->name));
	}
	if (unlisted > 0)
		appendStringInfo(&names, _("\nand %d more"), unlisted);
	return errdetail_internal("%s", names.data);
}

void
ResRuleAtDropRole(Oid roleid)
{
	List	   *rows = find_dependents(condition_naming(RESRULE_ROLE, roleid, ""), InvalidOid);

	if (rows != NIL)
		ereport(ERROR,
				errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot drop role \"%s\" because resource rules name it",
					   GetUserNameFromId(roleid, false)),
				errdetail_rules(rows));
}

void
ResRuleAtDropDatabase(const char *name)
{
	List	   *rows;

	/* A restore drops a database in order to create it again. */
	if (!check_function_bodies)
		return;

	rows = find_dependents(condition_naming(RESRULE_DATABASE, InvalidOid, name), InvalidOid);
	if (rows != NIL)
		ereport(ERROR,
				errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot drop database \"%s\" because resource rules name it", name),
				errdetail_rules(rows));
}

void
ResRuleAtRenameDatabase(const char *name, const char *newname)
{
	char	   *old = condition_naming(RESRULE_DATABASE, InvalidOid, name);
	List	   *rows = find_dependents_to_change(old, InvalidOid);

	foreach_ptr(ResRuleRow, row, rows)
	{
		ListCell   *cell;

		foreach(cell, row->conditions)
		{
			if (strcmp(lfirst(cell), old) == 0)
				lfirst(cell) = condition_naming(RESRULE_DATABASE, InvalidOid, newname);
		}
		update_rule(row);
	}
}

void
ResRuleAtDropGroup(Oid groupid, DropBehavior behavior)
{
	List	   *rows = find_dependents_to_change(condition_naming(RESRULE_GROUP, groupid, ""), groupid);

	if (rows == NIL)
		return;
	if (behavior == DROP_RESTRICT)
		ereport(ERROR,
				errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot drop resource group \"%s\" because resource rules name it",
					   get_resource_group_name(groupid, false)),
				errdetail_rules(rows),
				errhint("Use DROP ... CASCADE to drop those rules too."));

	foreach_ptr(ResRuleRow, row, rows)
	{
		prepare_to_change(row);
		drop_rule(row);
	}
	ereport(NOTICE,
			errmsg_plural("drop cascades to %d resource rule", "drop cascades to %d resource rules",
						  list_length(rows), list_length(rows)),
			errdetail_rules(rows));
}

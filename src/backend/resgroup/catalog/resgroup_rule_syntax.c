/*-------------------------------------------------------------------------
 *
 * resgroup_rule_syntax.c
 *	  The conditions of a rule, as users write them.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/catalog/resgroup_rule_syntax.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/edb_resource_group.h"
#include "catalog/objectaddress.h"
#include "commands/defrem.h"
#include "common/shortest_dec.h"
#include "nodes/makefuncs.h"
#include "nodes/miscnodes.h"
#include "nodes/queryjumble.h"
#include "nodes/resgroupnodes.h"
#include "parser/scansup.h"
#include "resgroup_rule_catalog.h"
#include "tcop/cmdtag.h"
#include "utils/builtins.h"

/* Bounds the time that a LIKE can take */
#define MAX_TEXT_LENGTH 1024

/* A condition as it was written, and where */
typedef struct Source
{
	ParseState *pstate;
	ResourceRuleCondition *node;
	ResRuleSubject subject;
	char	   *value;
} Source;

typedef struct Unit
{
	const char *name;
	double		size;
} Unit;

/* Largest first, down to the one that is stored */
static const Unit time_units[] = {{"h", 3600000}, {"min", 60000}, {"s", 1000}, {"ms", 1}};
static const Unit size_units[] = {{"TB", 1 << 30}, {"GB", 1 << 20}, {"MB", 1 << 10}, {"kB", 1}};

pg_noreturn static void
report_invalid_value(const Source *source, const char *detail)
{
	ereport(ERROR,
			errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for resource rule condition \"%s\": \"%s\"",
				   source->node->subject, source->value),
			errdetail_internal("%s", detail),
			parser_errposition(source->pstate, source->node->location));
}

static ResRuleSubject
parse_subject(ParseState *pstate, ResourceRuleCondition *node)
{
	ResRuleSubject subject;
	StringInfoData names;

	if (resrule_subject_find(node->subject, strlen(node->subject), &subject) &&
		(subject == RESRULE_TAG) == (node->field != NULL))
		return subject;

	initStringInfo(&names);
	for (int i = 0; i < RESRULE_NUM_SUBJECTS; i++)
		appendStringInfo(&names, "%s%s%s", i > 0 ? ", " : "", ResRuleSubjects[i].name,
						 i == RESRULE_TAG ? ".NAME" : "");
	ereport(ERROR,
			errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unrecognized resource rule condition \"%s%s%s\"", node->subject,
				   node->field ? "." : "", node->field ? node->field : ""),
			errhint("Valid conditions are: %s.", names.data),
			parser_errposition(pstate, node->location));
}

/* Returns true for LIKE. */
static bool
parse_operator(const Source *source)
{
	bool		is_like = (strcmp(source->node->opname, "LIKE") == 0);
	const char *valid = resrule_condition_operator(source->subject, is_like);

	if (strcmp(source->node->opname, valid) != 0)
		ereport(ERROR,
				errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("resource rule condition \"%s\" does not take the operator %s",
					   source->node->subject, source->node->opname),
				ResRuleSubjects[source->subject].type == RESRULE_TYPE_TEXT ?
				errhint("Use %s or %s.", "=", "LIKE") : errhint("Use %s.", valid),
				parser_errposition(source->pstate, source->node->location));
	return is_like;
}

static char *
parse_tag_name(const Source *source)
{
	char	   *name = pstrdup(source->node->field);

	for (char *c = name; *c != '\0'; c++)
	{
		if (!resrule_tags_is_name_char(*c))
			ereport(ERROR,
					errcode(ERRCODE_INVALID_NAME),
					errmsg("invalid tag name \"%s\"", source->node->field),
					errdetail("A tag's name consists of letters, digits, and the characters %s.", "_ . - /"),
					parser_errposition(source->pstate, source->node->location));
		*c = pg_ascii_tolower(*c);
	}
	return name;
}

static double
parse_bound(const Source *source)
{
	ResRuleType type = ResRuleSubjects[source->subject].type;
	int			unit = type == RESRULE_TYPE_MS ? GUC_UNIT_MS : type == RESRULE_TYPE_KB ? GUC_UNIT_KB : 0;
	double		bound;

	/*
	 * A value with a unit comes back rounded to this, so one without must
	 * too.
	 */
	double		step = type == RESRULE_TYPE_MS ? 1.0 / 1000 : 1.0 / 1024;

	if (parse_real(source->value, &bound, unit, NULL) && bound >= 0 && !isinf(bound / step))
		return fabs(unit != 0 ? rint(bound / step) * step : bound);

	if (type == RESRULE_TYPE_MS)
		report_invalid_value(source, _("Valid values are milliseconds from 0, or a quoted time such as '5s'."));
	if (type == RESRULE_TYPE_KB)
		report_invalid_value(source, _("Valid values are kilobytes from 0, or a quoted size such as '20MB'."));
	report_invalid_value(source, _("Valid values are numbers from 0."));
}

static int64
parse_query_id(const Source *source)
{
	ErrorSaveContext escontext = {.type = T_ErrorSaveContext};
	int64		id = pg_strtoint64_safe(source->value, (Node *) &escontext);

	if (escontext.error_occurred || id == 0)
		report_invalid_value(source, _("A query identifier is a bigint other than 0."));

	/* A dump must restore, whatever the setting. */
	if (compute_query_id == COMPUTE_QUERY_ID_OFF && check_function_bodies)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("resource rule condition \"%s\" needs query identifiers", "query_id"),
				errhint("Set \"%s\" to \"%s\" or \"%s\".", "compute_query_id", "auto", "on"));
	return id;
}

/* Keep an object, with this name, until we commit. */
static Oid
lock_object(ObjectType type, char *name, LOCKMODE lockmode, bool missing_ok)
{
	Relation	unused;

	truncate_identifier(name, strlen(name), false);
	return get_object_address(type, (Node *) makeString(name), &unused, lockmode, missing_ok).objectId;
}

Oid
resrule_syntax_lock_group(char *name)
{
	return lock_object(OBJECT_RESOURCE_GROUP, name, RESGROUP_LOCK_NAME, false);
}

static bool
matches_a_command(const ResRuleCondition *condition)
{
	static const char *const commands[] = {
#define PG_CMDTAG(tag, name, event_trigger_ok, table_rewrite_ok, display_rowcount) name,
#include "tcop/cmdtaglist.h"
#undef PG_CMDTAG
		"BASE_BACKUP",
	};

	for (int i = 0; i < lengthof(commands); i++)
	{
		if (resrule_condition_matches_text(condition, commands[i]))
			return true;
	}
	return false;
}

static void
check_backend_type(const Source *source, const ResRuleCondition *condition)
{
	static const char *const types[] = {RESRULE_BACKEND_TYPES};
	StringInfoData names;

	initStringInfo(&names);
	for (int i = 0; i < lengthof(types); i++)
	{
		if (resrule_condition_matches_text(condition, types[i]))
			return;
		appendStringInfo(&names, "%s%s", i > 0 ? ", " : "", types[i]);
	}
	report_invalid_value(source, psprintf(_("Rules apply to: %s."), names.data));
}

/* A rule that can never hold is a mistake, and better found now. */
static ResRuleCondition *
parse_text(const Source *source, bool is_like)
{
	ResRuleCondition *condition;
	char	   *text;

	if (strlen(source->value) > MAX_TEXT_LENGTH)
		report_invalid_value(source, psprintf(_("A value can be %d bytes long."), MAX_TEXT_LENGTH));
	condition = resrule_condition_make(source->subject,
									   source->node->field ? parse_tag_name(source) : "",
									   is_like, source->value);
	text = resrule_condition_text(condition);

	for (char *c = text; is_like && *c != '\0'; c++)
	{
		if (*c == '\\' && *++c == '\0')
			report_invalid_value(source, _("A LIKE pattern must not end with the escape character."));
	}

	if (source->subject == RESRULE_COMMAND)
	{
		for (char *c = text; *c != '\0'; c++)
			*c = pg_ascii_toupper(*c);
		if (!matches_a_command(condition))
			report_invalid_value(source, _("No command has such a tag."));
	}
	else if (source->subject == RESRULE_BACKEND_TYPE)
		check_backend_type(source, condition);
	else if (source->subject == RESRULE_APPLICATION && !is_like && strlen(text) >= NAMEDATALEN)
		report_invalid_value(source, psprintf(_("An application's name is cut to %d bytes."),
											  NAMEDATALEN - 1));
	return condition;
}

static ResRuleCondition *
parse_condition(const Source *source)
{
	bool		is_like = parse_operator(source);
	ResRuleCondition *condition;

	if (ResRuleSubjects[source->subject].type == RESRULE_TYPE_TEXT)
		return parse_text(source, is_like);

	/*
	 * Kept by name, since a dump of the globals is restored before any
	 * database.
	 */
	if (source->subject == RESRULE_DATABASE)
	{
		lock_object(OBJECT_DATABASE, source->value, AccessShareLock, !check_function_bodies);
		return resrule_condition_make(source->subject, "", false, source->value);
	}

	condition = resrule_condition_make(source->subject, "", false, "");
	if (source->subject == RESRULE_ROLE)
		condition->id = lock_object(OBJECT_ROLE, source->value, AccessShareLock, false);
	else if (source->subject == RESRULE_GROUP)
		condition->id = resrule_syntax_lock_group(source->value);
	else if (source->subject == RESRULE_QUERY_ID)
		condition->id = parse_query_id(source);
	else
		condition->bound = parse_bound(source);
	return condition;
}

/* Turn ResourceRuleConditions into their stored form, and lock what they name. */
List *
resrule_syntax_parse(ParseState *pstate, List *conditions)
{
	List	   *stored = NIL;

	foreach_node(ResourceRuleCondition, node, conditions)
	{
		Source		source = {
			.pstate = pstate,
			.node = node,
			.subject = parse_subject(pstate, node),
			.value = pstrdup(defGetString(makeDefElem(node->subject, node->value, -1))),
		};

		stored = lappend(stored, resrule_condition_encode(parse_condition(&source)));
	}
	return stored;
}

static char *
deparse_bound(double bound, const Unit *unit)
{
	while (unit->size > 1 && (bound == 0 || fmod(bound, unit->size) != 0))
		unit++;
	return psprintf("'%s%s'", double_to_shortest_decimal(bound / unit->size), unit->name);
}

/* Returns NULL if what it names has just been dropped. */
static const char *
deparse_value(const ResRuleCondition *condition)
{
	const char *name = resrule_condition_text(condition);

	switch (ResRuleSubjects[condition->subject].type)
	{
		case RESRULE_TYPE_OID:
			name = condition->subject == RESRULE_ROLE ? GetUserNameFromId(condition->id, true) :
				get_resource_group_name(condition->id, true);
			return name ? quote_identifier(name) : NULL;
		case RESRULE_TYPE_NAME:
			return name[0] != '\0' ? quote_identifier(name) : "''";
		case RESRULE_TYPE_BIGINT:
			return psprintf(INT64_FORMAT, condition->id);
		case RESRULE_TYPE_TEXT:
			return quote_literal_cstr(name);
		case RESRULE_TYPE_NUMBER:
			return double_to_shortest_decimal(condition->bound);
		case RESRULE_TYPE_MS:
			return deparse_bound(condition->bound, time_units);
		case RESRULE_TYPE_KB:
			return deparse_bound(condition->bound, size_units);
	}
	pg_unreachable();
}

/* The SQL for stored conditions, or NULL if there is none for one of them */
char *
resrule_syntax_deparse(List *conditions)
{
	StringInfoData sql;

	initStringInfo(&sql);
	foreach_ptr(char, stored, conditions)
	{
		ResRuleCondition *condition = resrule_condition_decode(stored);
		const char *value = condition ? deparse_value(condition) : NULL;

		if (value == NULL)
			return NULL;
		appendStringInfo(&sql, "%s%s", sql.len > 0 ? " AND " : "", ResRuleSubjects[condition->subject].name);
		if (condition->subject == RESRULE_TAG)
			appendStringInfo(&sql, ".%s", quote_identifier(condition->strings));
		appendStringInfo(&sql, " %s %s",
						 resrule_condition_operator(condition->subject, condition->is_like), value);
	}
	return sql.data;
}

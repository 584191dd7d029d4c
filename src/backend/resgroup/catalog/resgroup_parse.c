/*-------------------------------------------------------------------------
 *
 * resgroup_parse.c
 *	  The options of a group, as users write them.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/catalog/resgroup_parse.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/objectaddress.h"
#include "catalog_layer.h"
#include "commands/defrem.h"
#include "nodes/miscnodes.h"
#include "utils/builtins.h"
#include "utils/float.h"

static int
errdetail_valid_values(const ResGroupOptionDef *def)
{
	switch (def->kind)
	{
		case RESGROUP_KIND_CORES:
			return errdetail("Valid values are numbers of cores from 0 to %.0f.", def->max);
		case RESGROUP_KIND_KB_PER_S:
			return errdetail("Valid values are from 0 to %.0f kB per second, as a number or a quoted size such as '20MB'.", def->max);
		case RESGROUP_KIND_SIZE:
			return errdetail("Valid values are from 0 to %.0f kB, as a number or a quoted size such as '2GB'.", def->max);
		case RESGROUP_KIND_COUNT:
			return errdetail("Valid values are whole numbers from 0 to %.0f.", def->max);
		case RESGROUP_KIND_MS:
			return errdetail("Valid values are from 0 to %.0f milliseconds, as a number or a quoted time such as '5s'.", def->max);
		case RESGROUP_KIND_WEIGHT:
			return errdetail("Valid values are whole numbers from 1 to %.0f.", def->max);
		case RESGROUP_KIND_PRIORITY:
			return errdetail("Valid values are \"%s\" and \"%s\".", "normal", "background");
		case RESGROUP_KIND_GROUP:
			return errdetail("Valid values are names of resource groups.");
		case RESGROUP_KIND_PER:
			return errdetail("Valid values are \"%s\", \"%s\", \"%s\" and \"%s\".",
							 "role", "database", "session", "key");
	}
	pg_unreachable();
}

pg_noreturn static void
report_invalid_value(ParseState *pstate, DefElem *setting,
					 const ResGroupOptionDef *def)
{
	ereport(ERROR,
			errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for resource group limit \"%s\": \"%s\"",
				   def->name, defGetString(setting)),
			errdetail_valid_values(def),
			parser_errposition(pstate, setting->location));
}

static double
parse_size_as_kb(ParseState *pstate, DefElem *setting,
				 const ResGroupOptionDef *def)
{
	MemoryContext context = CurrentMemoryContext;
	Datum		size = CStringGetTextDatum(defGetString(setting));
	volatile int64 bytes = 0;

	/* pg_size_bytes() has no soft errors, and its own do not name the limit. */
	PG_TRY();
	{
		bytes = DatumGetInt64(DirectFunctionCall1(pg_size_bytes, size));
	}
	PG_CATCH();
	{
		if (ERRCODE_TO_CATEGORY(geterrcode()) != ERRCODE_DATA_EXCEPTION)
			PG_RE_THROW();
		MemoryContextSwitchTo(context);
		FlushErrorState();
		report_invalid_value(pstate, setting, def);
	}
	PG_END_TRY();

	return (double) bytes / (def->kind == RESGROUP_KIND_SIZE ? 1024 : RESGROUP_BYTES_PER_KB);
}

static double
parse_value(ParseState *pstate, DefElem *setting, ResGroupOption option)
{
	const ResGroupOptionDef *def = &ResGroupOptions[option];
	ErrorSaveContext escontext = {.type = T_ErrorSaveContext};
	char	   *string = defGetString(setting);
	double		value;

	if (def->kind == RESGROUP_KIND_GROUP)
	{
		Relation	unused;

		if (!IsA(setting->arg, String))
			report_invalid_value(pstate, setting, def);
		return get_object_address(OBJECT_RESOURCE_GROUP, setting->arg, &unused,
								  RESGROUP_LOCK_NAME, false).objectId;
	}
	if (resgroup_option_words(option) != NULL)
	{
		if (!resgroup_option_find_word(option, string, &value))
			report_invalid_value(pstate, setting, def);
		return value;
	}

	value = float8in_internal(string, NULL, "double precision", string,
							  (Node *) &escontext);
	if (escontext.error_occurred)
	{
		if ((def->kind == RESGROUP_KIND_KB_PER_S || def->kind == RESGROUP_KIND_SIZE) &&
			IsA(setting->arg, String))
			value = parse_size_as_kb(pstate, setting, def);
		else if (def->kind != RESGROUP_KIND_MS ||
				 !parse_real(string, &value, GUC_UNIT_MS, NULL))
			report_invalid_value(pstate, setting, def);

		/* Rounding must not turn a tiny limit into none. */
		if (value == 0 && strtod(string, NULL) != 0)
			report_invalid_value(pstate, setting, def);
	}

	if (!resgroup_option_is_valid(option, value))
		report_invalid_value(pstate, setting, def);

	return fabs(value);			/* no negative zero */
}

static ResGroupOption
lookup_option(ParseState *pstate, DefElem *setting)
{
	ResGroupOption option;
	StringInfoData names;

	if (resgroup_option_find(setting->defname, strlen(setting->defname), &option))
		return option;

	initStringInfo(&names);
	for (option = 0; option < RESGROUP_NUM_OPTIONS; option++)
		appendStringInfo(&names, "%s%s", option > 0 ? ", " : "",
						 ResGroupOptions[option].name);
	ereport(ERROR,
			errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unrecognized resource group limit \"%s\"", setting->defname),
			errhint("Valid limits are: %s.", names.data),
			parser_errposition(pstate, setting->location));
}

/* Apply a statement's DefElems to an array of values. */
void
resgroup_parse_options(ParseState *pstate, List *settings, double *options)
{
	bool		seen[RESGROUP_NUM_OPTIONS] = {0};

	foreach_node(DefElem, setting, settings)
	{
		ResGroupOption option = lookup_option(pstate, setting);

		if (seen[option])
			ereport(ERROR,
					errcode(ERRCODE_SYNTAX_ERROR),
					errmsg("resource group limit \"%s\" specified more than once",
						   setting->defname),
					parser_errposition(pstate, setting->location));
		seen[option] = true;

		options[option] = setting->arg == NULL ? 0 : parse_value(pstate, setting, option);
	}
}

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
			return errdetail("Valid values are numbers of cores from 0 to %d.", def->max);
		case RESGROUP_KIND_KB_PER_S:
			return errdetail("Valid values are from 0 to %d kB per second, as a number or a quoted size such as '20MB'.", def->max);
		case RESGROUP_KIND_TRANSACTIONS:
			return errdetail("Valid values are whole numbers from 0 to %d.", def->max);
		case RESGROUP_KIND_MS:
			return errdetail("Valid values are from 0 to %d milliseconds, as a number or a quoted time such as '5s'.", def->max);
		case RESGROUP_KIND_WEIGHT:
			return errdetail("Valid values are whole numbers from 1 to %d.", def->max);
		case RESGROUP_KIND_PRIORITY:
			return errdetail("Valid values are \"%s\" and \"%s\".", "normal", "background");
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

	return (double) bytes / RESGROUP_BYTES_PER_KB;
}

static double
parse_value(ParseState *pstate, DefElem *setting, ResGroupOption option)
{
	const ResGroupOptionDef *def = &ResGroupOptions[option];
	ErrorSaveContext escontext = {.type = T_ErrorSaveContext};
	char	   *string = defGetString(setting);
	double		value;

	if (def->kind == RESGROUP_KIND_PRIORITY)
	{
		if (!resgroup_option_find_priority(string, &value))
			report_invalid_value(pstate, setting, def);
		return value;
	}

	value = float8in_internal(string, NULL, "double precision", string,
							  (Node *) &escontext);
	if (escontext.error_occurred)
	{
		if (def->kind == RESGROUP_KIND_KB_PER_S && IsA(setting->arg, String))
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

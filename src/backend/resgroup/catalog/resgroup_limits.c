/*-------------------------------------------------------------------------
 *
 * resgroup_limits.c
 *	  The table of limits, and the parsing of their values.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/catalog/resgroup_limits.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/edb_resource_group.h"
#include "commands/defrem.h"
#include "nodes/miscnodes.h"
#include "resgroup/resgroup_internal.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/wait_event.h"

#define MAX_RATE		16777216
#define BYTES_PER_KB	1000	/* as in EDB's manual: a block is 8.192 */
#define US_PER_S		1000000

/* For each unit: the unit, its greatest value, and its scale */
#define UNIT_CORES			RESGROUP_UNIT_CORES, MAX_RATE, US_PER_S
#define UNIT_KB_PER_S		RESGROUP_UNIT_KB_PER_S, MAX_RATE, BYTES_PER_KB
#define UNIT_TRANSACTIONS	RESGROUP_UNIT_TRANSACTIONS, MAX_BACKENDS, 1
#define UNIT_MS				RESGROUP_UNIT_MS, INT_MAX, 1

const ResGroupLimitDef ResGroupLimitDefs[] = {
#define RESGROUP_LIMIT(symbol, name, resource, unit, wait_event, attnum) \
	{name, resource, UNIT_##unit, wait_event, attnum},
#include "resgroup/resgroup_limitlist.h"
#undef RESGROUP_LIMIT
};

StaticAssertDecl(lengthof(ResGroupLimitDefs) == RESGROUP_NUM_LIMITS,
				 "queue_timeout must be the last limit");

static int
errdetail_valid_values(const ResGroupLimitDef *def)
{
	switch (def->unit)
	{
		case RESGROUP_UNIT_CORES:
			return errdetail("Valid values are numbers of cores from 0 to %d.", def->max);
		case RESGROUP_UNIT_KB_PER_S:
			return errdetail("Valid values are from 0 to %d kB per second, as a number or a quoted size such as '20MB'.", def->max);
		case RESGROUP_UNIT_TRANSACTIONS:
			return errdetail("Valid values are whole numbers from 0 to %d.", def->max);
		case RESGROUP_UNIT_MS:
			return errdetail("Valid values are from 0 to %d milliseconds, as a number or a quoted time such as '5s'.", def->max);
	}
	pg_unreachable();
}

pg_noreturn static void
report_invalid_value(ParseState *pstate, DefElem *setting,
					 const ResGroupLimitDef *def)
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
				 const ResGroupLimitDef *def)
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

	return (double) bytes / BYTES_PER_KB;
}

static double
parse_value(ParseState *pstate, DefElem *setting, const ResGroupLimitDef *def)
{
	ErrorSaveContext escontext = {.type = T_ErrorSaveContext};
	char	   *string = defGetString(setting);
	double		value;

	value = float8in_internal(string, NULL, "double precision", string,
							  (Node *) &escontext);
	if (escontext.error_occurred)
	{
		if (def->unit == RESGROUP_UNIT_KB_PER_S && IsA(setting->arg, String))
			value = parse_size_as_kb(pstate, setting, def);
		else if (def->unit != RESGROUP_UNIT_MS ||
				 !parse_real(string, &value, GUC_UNIT_MS, NULL))
			report_invalid_value(pstate, setting, def);

		/* Rounding must not turn a tiny limit into none. */
		if (value == 0 && strtod(string, NULL) != 0)
			report_invalid_value(pstate, setting, def);
	}

	if (isnan(value) || value < 0 || value > def->max ||
		(def->unit == RESGROUP_UNIT_TRANSACTIONS && value != rint(value)))
		report_invalid_value(pstate, setting, def);

	return fabs(value);			/* no negative zero */
}

static ResGroupLimit
lookup_limit(ParseState *pstate, DefElem *setting)
{
	StringInfoData names;

	for (int limit = 0; limit < RESGROUP_NUM_LIMITS; limit++)
	{
		if (strcmp(setting->defname, ResGroupLimitDefs[limit].name) == 0)
			return limit;
	}

	initStringInfo(&names);
	for (int limit = 0; limit < RESGROUP_NUM_LIMITS; limit++)
		appendStringInfo(&names, "%s%s", limit > 0 ? ", " : "",
						 ResGroupLimitDefs[limit].name);
	ereport(ERROR,
			errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unrecognized resource group limit \"%s\"", setting->defname),
			errhint("Valid limits are: %s.", names.data),
			parser_errposition(pstate, setting->location));
}

/* Apply a list of DefElems to an array of limits.  pstate may be NULL. */
void
resgroup_limits_apply(ParseState *pstate, List *settings, double *limits)
{
	bool		seen[RESGROUP_NUM_LIMITS] = {0};

	foreach_node(DefElem, setting, settings)
	{
		ResGroupLimit limit = lookup_limit(pstate, setting);

		if (seen[limit])
			ereport(ERROR,
					errcode(ERRCODE_SYNTAX_ERROR),
					errmsg("resource group limit \"%s\" specified more than once",
						   setting->defname),
					parser_errposition(pstate, setting->location));
		seen[limit] = true;

		limits[limit] = setting->arg == NULL ? 0 :
			parse_value(pstate, setting, &ResGroupLimitDefs[limit]);
	}
}

/*-------------------------------------------------------------------------
 *
 * resgroup_options.c
 *	  The tables of options and resources, and the stored form of an option.
 *
 * The catalog and the WAL hold an option as "name=value".  Users never write
 * that form, so it does not change when the syntax grows.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/core/resgroup_options.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <math.h>

#include "catalog/edb_resource_group_d.h"
#include "common/shortest_dec.h"
#include "core_layer.h"
#include "utils/wait_event.h"

/* The greatest value of each kind */
#define MAX_CORES			16777216
#define MAX_KB_PER_S		16777216
#define MAX_SIZE			1099511627776.0 /* a petabyte */
#define MAX_COUNT			MAX_BACKENDS
#define MAX_MS				INT_MAX
#define MAX_WEIGHT			10000
#define MAX_PRIORITY		RESGROUP_PRIORITY_BACKGROUND
#define MAX_GROUP			OID_MAX
#define MAX_PER				RESGROUP_PER_KEY

static const char *const priority_names[] = {
	[RESGROUP_PRIORITY_NORMAL] = "normal",
	[RESGROUP_PRIORITY_BACKGROUND] = "background",
};

static const char *const per_names[] = {
	[RESGROUP_PER_ROLE] = "role",
	[RESGROUP_PER_DATABASE] = "database",
	[RESGROUP_PER_SESSION] = "session",
	[RESGROUP_PER_KEY] = "key",
};

const ResGroupOptionDef ResGroupOptions[] = {
#define RESGROUP_OPTION(symbol, name, kind, attnum) \
	{name, RESGROUP_KIND_##kind, MAX_##kind, attnum},
#include "resgroup/resgroup_optionlist.h"
#undef RESGROUP_OPTION
};

const ResGroupResourceDef ResGroupResources[] = {
	[RESGROUP_CPU] = {"cpu", RESGROUP_OPT_CPU_RATE, USECS_PER_SEC, WAIT_EVENT_RESOURCE_GROUP_CPU},
	[RESGROUP_DIRTY] = {"dirty", RESGROUP_OPT_DIRTY_RATE, RESGROUP_BYTES_PER_KB, WAIT_EVENT_RESOURCE_GROUP_DIRTY},
	[RESGROUP_WAL] = {"wal", RESGROUP_OPT_WAL_RATE, RESGROUP_BYTES_PER_KB, WAIT_EVENT_RESOURCE_GROUP_WAL},
	[RESGROUP_READ] = {"read", RESGROUP_OPT_READ_RATE, RESGROUP_BYTES_PER_KB, WAIT_EVENT_RESOURCE_GROUP_READ},
	[RESGROUP_TEMP] = {"temp", RESGROUP_OPT_TEMP_RATE, RESGROUP_BYTES_PER_KB, WAIT_EVENT_RESOURCE_GROUP_TEMP},
	[RESGROUP_CONCURRENCY] = {"concurrency", RESGROUP_OPT_MAX_CONCURRENCY, 1, WAIT_EVENT_RESOURCE_GROUP_QUEUE},
	[RESGROUP_SESSIONS] = {"sessions", RESGROUP_OPT_MAX_SESSIONS, 1},
	[RESGROUP_MEMORY] = {"memory", RESGROUP_OPT_MEMORY, 1024, WAIT_EVENT_RESOURCE_GROUP_MEMORY},
	[RESGROUP_TEMP_SPACE] = {"temp_space", RESGROUP_OPT_TEMP_SPACE, 1024},
};

StaticAssertDecl(lengthof(ResGroupResources) == RESGROUP_NUM_RESOURCES,
				 "every resource needs a row");

bool
resgroup_option_find(const char *name, size_t length, ResGroupOption *option)
{
	for (*option = 0; *option < RESGROUP_NUM_OPTIONS; (*option)++)
	{
		const char *candidate = ResGroupOptions[*option].name;

		if (strlen(candidate) == length && strncmp(name, candidate, length) == 0)
			return true;
	}
	return false;
}

/* The word for each value, or NULL for an option that is a number */
const char *const *
resgroup_option_words(ResGroupOption option)
{
	ResGroupOptionKind kind = ResGroupOptions[option].kind;

	return kind == RESGROUP_KIND_PRIORITY ? priority_names :
		kind == RESGROUP_KIND_PER ? per_names : NULL;
}

bool
resgroup_option_find_word(ResGroupOption option, const char *word, double *value)
{
	const char *const *words = resgroup_option_words(option);

	for (int i = 0; i <= ResGroupOptions[option].max; i++)
	{
		if (words[i] != NULL && pg_strcasecmp(word, words[i]) == 0)
		{
			*value = i;
			return true;
		}
	}
	return false;
}

/* A weight of 0 would read as "nothing", and mean "no weight". */
bool
resgroup_option_is_valid(ResGroupOption option, double value)
{
	const ResGroupOptionDef *def = &ResGroupOptions[option];
	bool		is_whole = (def->kind == RESGROUP_KIND_COUNT || def->kind == RESGROUP_KIND_WEIGHT);

	return value >= (def->kind == RESGROUP_KIND_WEIGHT ? 1 : 0) && value <= def->max &&
		(!is_whole || value == rint(value));
}

char *
resgroup_option_encode(ResGroupOption option, double value)
{
	const char *const *words = resgroup_option_words(option);

	return psprintf("%s=%s", ResGroupOptions[option].name,
					words ? words[(int) value] : double_to_shortest_decimal(value));
}

/*
 * Put a stored option into an array of values.  Returns false for one that
 * this release does not understand, such as a later release may have written.
 */
bool
resgroup_option_decode(const char *stored, double *options)
{
	const char *equals = strchr(stored, '=');
	ResGroupOption option;
	char	   *end;
	double		value;

	if (equals == NULL || !resgroup_option_find(stored, equals - stored, &option))
		return false;
	if (resgroup_option_words(option) != NULL)
		return resgroup_option_find_word(option, equals + 1, &options[option]);

	value = strtod(equals + 1, &end);
	if (end == equals + 1 || *end != '\0' || !resgroup_option_is_valid(option, value))
		return false;
	options[option] = value;
	return true;
}

/*-------------------------------------------------------------------------
 *
 * resgroup_log.c
 *	  The group and its throttle time in log messages.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/views/resgroup_log.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "views_layer.h"

/* Takes no lock, since any message can come here.  A rename may tear the name. */
static void
name_of(ResGroupHandle group, NameData *name)
{
	NameStr(*name)[0] = '\0';
	if (resgroup_handle_is_live(group))
		strlcpy(NameStr(*name), NameStr(group.slot->name), NAMEDATALEN);
}

/* For %g in log_line_prefix */
void
ResGroupAppendName(StringInfo buf, int padding)
{
	NameData	name;

	name_of(MyResGroup, &name);
	appendStringInfo(buf, "%*s", padding, NameStr(name));
}

/* Within ereport(), for a message on the duration of a statement */
int
errcontext_resource_group(void)
{
	NameData	name;

	name_of(ResGroupOfStatement, &name);
	if (NameStr(name)[0] == '\0')
		return 0;
	errcontext("resource group \"%s\", throttled for %.3f ms", NameStr(name),
			   (double) resgroup_proc_statement_throttled_ns(MyResGroupProc) / NS_PER_MS);
	return 0;
}

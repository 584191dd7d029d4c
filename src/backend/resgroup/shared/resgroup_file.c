/*-------------------------------------------------------------------------
 *
 * resgroup_file.c
 *	  The group that the configuration file names.
 *
 * The setting cannot tell a session this: a connection option hides the file's
 * value, and a running statement does not read the file.  So the postmaster
 * publishes it, before it passes a reload on.  It takes no lock for that; the
 * version is odd while it writes.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/shared/resgroup_file.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "shared_layer.h"
#include "utils/builtins.h"

void
resgroup_file_publish(const char *name)
{
	Assert(!IsUnderPostmaster);

	/* The same name again may by now mean a group. */
	if (name[0] == '\0' && NameStr(ResGroupCtl->file_group)[0] == '\0')
		return;
	pg_atomic_fetch_add_u32(&ResGroupCtl->file_version, 1);
	namestrcpy(&ResGroupCtl->file_group, name);
	pg_atomic_fetch_add_u32(&ResGroupCtl->file_version, 1);
}

/* Returns the version that the name belongs to. */
uint32
resgroup_file_read(NameData *name)
{
	for (;;)
	{
		uint32		version = pg_atomic_read_u32(&ResGroupCtl->file_version);

		pg_read_barrier();
		*name = ResGroupCtl->file_group;
		pg_read_barrier();
		if (version % 2 == 0 && version == pg_atomic_read_u32(&ResGroupCtl->file_version))
			return version;
		CHECK_FOR_INTERRUPTS();
	}
}

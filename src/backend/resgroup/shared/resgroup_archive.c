/*-------------------------------------------------------------------------
 *
 * resgroup_archive.c
 *	  Statistics that outlast a slot.
 *
 * When a group loses its slot, or the server shuts down cleanly, the counters are
 * added to a small file of the group's.  As with PostgreSQL's own statistics, a crash
 * discards them.  Those could not hold ours: a new kind would change the layout of
 * structs that extensions use.
 *
 * Callers hold ResourceGroupLock, and no function here raises an error.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/shared/resgroup_archive.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <fcntl.h>
#include <unistd.h>

#include "pgstat.h"
#include "shared_layer.h"
#include "storage/fd.h"

#define ARCHIVE_DIRECTORY PGSTAT_STAT_PERMANENT_DIRECTORY "/resource_groups"

/* Changes whenever the meaning does; the size is checked anyway. */
#define ARCHIVE_FORMAT 0x52470001

typedef struct Archive
{
	uint64		format;
	ResGroupTotals totals;
} Archive;

static const char *
path_of(Oid groupid)
{
	static char path[MAXPGPATH];

	snprintf(path, sizeof(path), "%s/%u", ARCHIVE_DIRECTORY, groupid);
	return path;
}

static void
read_archive(Oid groupid, ResGroupTotals *totals)
{
	int			fd = BasicOpenFile(path_of(groupid), O_RDONLY | O_CLOEXEC | PG_BINARY);
	Archive		archive;

	if (fd < 0)
		return;
	if (read(fd, &archive, sizeof(archive)) == sizeof(archive) && archive.format == ARCHIVE_FORMAT)
		*totals = archive.totals;
	close(fd);
}

/* What a group's file, if the OID is valid, and a slot, if any, have counted */
void
resgroup_archive_totals(Oid groupid, ResGroupSlot *slot, ResGroupTotals *totals)
{
	memset(totals, 0, sizeof(*totals));
	if (OidIsValid(groupid))
		read_archive(groupid, totals);
	if (slot == NULL)
		return;

	SpinLockAcquire(&slot->usage_mutex);
	if (totals->stats_reset == 0)
		totals->stats_reset = slot->stats_reset;
	for (int resource = 0; resource < RESGROUP_NUM_RESOURCES; resource++)
	{
		ResGroupCounters *counters = &slot->counters[resource];
		ResGroupTotal *total = &totals->of[resource];

		total->used += counters->used;
		total->waits += pg_atomic_read_u64(&counters->waits);
		total->wait_ns += pg_atomic_read_u64(&counters->wait_ns);
		for (int event = 0; event < RESGROUP_NUM_EVENTS; event++)
			total->events[event] += pg_atomic_read_u64(&counters->events[event]);
		total->peak = Max(total->peak, resgroup_usage_peak(counters));
	}
	SpinLockRelease(&slot->usage_mutex);
}

/* The slot is about to be given up. */
void
resgroup_archive_store(ResGroupSlot *slot)
{
	Archive		archive = {.format = ARCHIVE_FORMAT};
	int			fd;

	if (!OidIsValid(slot->groupid) || slot->stats_reset == 0)
		return;
	resgroup_archive_totals(slot->groupid, slot, &archive.totals);

	(void) MakePGDirectory(ARCHIVE_DIRECTORY);
	errno = ENOSPC;				/* which a short write does not set */
	fd = BasicOpenFile(path_of(slot->groupid), O_WRONLY | O_CREAT | O_CLOEXEC | PG_BINARY);
	if (fd < 0 || write(fd, &archive, sizeof(archive)) != sizeof(archive))
		ereport(LOG,
				errcode_for_file_access(),
				errmsg("could not write file \"%s\": %m", path_of(slot->groupid)));
	if (fd >= 0)
		close(fd);
}

void
resgroup_archive_forget(Oid groupid)
{
	if (unlink(path_of(groupid)) != 0 && errno != ENOENT)
		ereport(LOG,
				errcode_for_file_access(),
				errmsg("could not remove file \"%s\": %m", path_of(groupid)));
}

/* Called where PostgreSQL writes its own statistics: no member is left. */
void
ResGroupSaveStats(void)
{
	for (int slotno = 0; slotno < edb_max_resource_groups; slotno++)
		resgroup_archive_store(&ResGroupSlots[slotno]);
}

/* Called where it discards them */
void
ResGroupDiscardStats(void)
{
	if (access(ARCHIVE_DIRECTORY, F_OK) == 0)
		(void) rmtree(ARCHIVE_DIRECTORY, true);
}

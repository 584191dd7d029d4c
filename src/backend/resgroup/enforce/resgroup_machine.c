/*-------------------------------------------------------------------------
 *
 * resgroup_machine.c
 *	  What the kernel says of the cores that we may use.
 *
 * This runs in an interrupt, so it raises no error.  What cannot be read counts
 * as no quota, or as no sign of other programs.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/enforce/resgroup_machine.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <sched.h>
#include <unistd.h>

#include "enforce_layer.h"
#include "resgroup/resgroup_machine.h"

/* Read up to two numbers from a file.  Returns how many there were. */
static int
read_numbers(const char *directory, const char *name, double *first, double *second)
{
	char		path[MAXPGPATH];
	FILE	   *file;
	int			count;

	snprintf(path, sizeof(path), "%s/%s", directory, name);
	if ((file = fopen(path, "re")) == NULL)
		return 0;
	count = fscanf(file, "%lf %lf", first, second);
	fclose(file);
	return count;
}

static double
quota_in(const char *directory)
{
	double		quota_us;
	double		period_us;
	double		unused;

	if (read_numbers(directory, "cpu.max", &quota_us, &period_us) == 2 ||
		(read_numbers(directory, "cpu.cfs_quota_us", &quota_us, &unused) == 1 && quota_us > 0 &&
		 read_numbers(directory, "cpu.cfs_period_us", &period_us, &unused) == 1))
		return quota_us / period_us;
	return INFINITY;
}

/*
 * The least quota from a cgroup up to the root.  In a container the root may
 * be our own cgroup, with the path to it not there.
 */
static double
quota_along(const char *mount, char *cgroup)
{
	double		quota = INFINITY;

	for (char *slash = cgroup + strlen(cgroup); slash != NULL; slash = strrchr(cgroup, '/'))
	{
		char		directory[MAXPGPATH];

		*slash = '\0';
		snprintf(directory, sizeof(directory), "%s%s", mount, cgroup);
		quota = fmin(quota, quota_in(directory));
	}
	return quota;
}

/* In cores, or 0.  Takes the paths of /proc/self/cgroup and /sys/fs/cgroup. */
double
resgroup_machine_quota(const char *membership, const char *mount)
{
	FILE	   *file = fopen(membership, "re");
	char		line[MAXPGPATH];
	double		quota = INFINITY;

	if (file == NULL)
		return 0;

	/* Each line is ID:CONTROLLERS:PATH; version 2 names no controllers. */
	while (fgets(line, sizeof(line), file) != NULL)
	{
		char	   *rest = line;
		char	   *controllers;
		char		directory[MAXPGPATH];

		strsep(&rest, ":");
		controllers = strsep(&rest, ":");
		if (rest == NULL || (controllers[0] != '\0' && strstr(controllers, "cpu") == NULL))
			continue;
		snprintf(directory, sizeof(directory), "%s/%s", mount, controllers);
		quota = fmin(quota, quota_along(directory, strsep(&rest, "\n")));
	}
	fclose(file);
	return isinf(quota) ? 0 : quota;
}

/*
 * The total over these cores, or -1.  Time that a hypervisor took is not idle.
 * Some containers list only their own cores, under other numbers.
 */
static int64
read_idle_us(const cpu_set_t * cores)
{
	FILE	   *file = fopen("/proc/stat", "re");
	char		line[256];
	int64		ticks = 0;
	int64		all_ticks = 0;
	int			listed = 0;

	if (file == NULL)
		return -1;
	while (fgets(line, sizeof(line), file) != NULL && strncmp(line, "cpu", 3) == 0)
	{
		int			core;
		long long	idle;
		long long	iowait;

		if (line[3] == ' ' ||
			sscanf(line, "cpu%d %*d %*d %*d %lld %lld", &core, &idle, &iowait) != 3)
			continue;
		listed++;
		all_ticks += idle + iowait;
		if (CPU_ISSET(core, cores))
			ticks += idle + iowait;
	}
	fclose(file);

	if (listed <= CPU_COUNT(cores))
		ticks = listed == CPU_COUNT(cores) ? all_ticks : 0;
	return ticks > 0 ? ticks * USECS_PER_SEC / sysconf(_SC_CLK_TCK) : -1;
}

/* Counts our cores, and returns their idle microseconds, or -1 if unknown. */
int64
ResGroupMachineIdleTime(int *ncores)
{
	cpu_set_t	cores;

	/* That fails only with more cores than the set has room for. */
	if (sched_getaffinity(PostmasterPid, sizeof(cores), &cores) != 0)
		memset(&cores, 0xFF, sizeof(cores));
	*ncores = CPU_COUNT(&cores);
	return read_idle_us(&cores);
}

/* Returns the time for which our cores have been idle, or -1 if unknown. */
int64
resgroup_machine_read(ResGroupMachine *machine)
{
	machine->quota = resgroup_machine_quota("/proc/self/cgroup", "/sys/fs/cgroup");
	return ResGroupMachineIdleTime(&machine->cores);
}

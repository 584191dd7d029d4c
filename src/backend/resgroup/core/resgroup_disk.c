/*-------------------------------------------------------------------------
 *
 * resgroup_disk.c
 *	  How much of the disk background work may have, as pure functions.
 *
 * A job runs free until it harms a neighbour.  Nobody times waits unless a job is
 * at work, so it is then held low for a moment, to learn what is usual.
 *
 * A cloud volume gives no warning: all is well up to its cap, and beyond that
 * everyone stalls.  So each rate has a *level*, which grows while the job uses
 * it, and a *cliff*, the level that last did harm.  The level returns quickly to
 * just below the cliff, creeps over it, and speeds up if nothing happens there.
 *
 * Disks also stall by themselves.  Harm at the job's own cliff comes back at once
 * if nothing is done, so only incidents in close succession lower a cliff.  Any
 * harm applies the *brake*, which lets a queue drain and is soon released.  If
 * harm goes on though the job is at its floor, it becomes part of what is usual.
 *
 * Which rate did the harm cannot be known, so all that are in use are cut.
 *
 * Bounds: an allowance is at least RESGROUP_DISK_FLOOR, grows only while half of
 * it is used, and ends at most RESGROUP_MAX_HOLD_NS after the last neighbour's wait.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/core/resgroup_disk.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "steering_core.h"

/* Levels start here, and a job below twice this is "held low". */
#define LOW_LEVEL			(4 * RESGROUP_DISK_FLOOR)

/* It is held low for no longer to hear one kind of wait, if it knows another. */
#define MAX_LISTENING_NS	(1 * NS_PER_S)

/* After so long near the floor, harm is not the job's doing. */
#define BLAMELESS_NS		(5 * NS_PER_S)

#define USE_NS				(50 * NS_PER_MS)
#define PEAK_USE_NS			(1 * NS_PER_S)

/*
 * Growth of a level, in e-folds a second: with no cliff, and around one.  Away
 * from that it is greater by so much for each e-fold of distance.
 */
#define SEARCH_GROWTH		3.0
#define WARY_SEARCH_GROWTH	1.0
#define CREEP_GROWTH		0.01
#define GROWTH_WITH_DISTANCE 3.0
#define SAFE_PART_OF_CLIFF	0.82

/* A cliff that fell with no stall in so long may be noise, and is soon tried again. */
#define STALL_MEMORY_NS		(2 * NS_PER_S)
#define DOUBTING_GROWTH		0.08

/* A level grows for this long on the word of one wait. */
#define EVIDENCE_NS			(100 * NS_PER_MS)

/* Harm within this time is one incident; less, once there have been several. */
#define INCIDENT_NS			(300 * NS_PER_MS)
#define REPEATED_INCIDENT_NS (80 * NS_PER_MS)

/* Their count fades over this time. */
#define INCIDENTS_NS		(1 * NS_PER_S)
#define CLOSE_SUCCESSION	0.5

/* While the count is above this, a search is slower, and harm ends it. */
#define WARY				0.2

/* An incident cuts levels by the first, and by the second for each before it. */
#define LEAST_CUT			0.18
#define CUT_PER_INCIDENT	0.12
#define GREATEST_CUT		0.3

/* The brake fades over this time, and levels do not grow until it is this low. */
#define BRAKE_RELEASE_NS	(100 * NS_PER_MS)
#define RELEASED_BRAKE		0.02

/* Neighbours have left after so many of their usual gaps, within bounds. */
#define GAPS_TO_HOLD		4
#define MIN_HOLD_NS			(1 * NS_PER_S)

/* What was learnt serves for so long after that. */
#define MEMORY_NS			(60 * NS_PER_S)

/* Fewer are stray waits, which neither bring pacing back nor interrupt it. */
#define STEADY_WAITS_PER_S	10

#define foreach_flow(flow, disk) \
	for (ResGroupDiskFlow *flow = &(disk)->flows[RESGROUP_FIRST_DISK_RATE]; \
		 flow < &(disk)->flows[RESGROUP_NUM_RATES]; flow++)

static void
note_use(ResGroupDisk *disk, const ResGroupDiskNews *news, int64 elapsed_ns)
{
	foreach_flow(flow, disk)
	{
		double		use = (double) news->used[flow - disk->flows] * NS_PER_S / elapsed_ns;

		flow->use = resgroup_smooth(flow->use, use, elapsed_ns, USE_NS);
		flow->peak_use = Max(flow->use, resgroup_smooth(flow->peak_use, flow->use, elapsed_ns, PEAK_USE_NS));
	}
}

static ResGroupLesson
choose_lesson(ResGroupDisk *disk, int64 now_ns)
{
	bool		was_low = disk->is_low;
	double		greatest = 0;

	foreach_flow(flow, disk)
	{
		double		allowance = resgroup_disk_allowance(disk, flow - disk->flows);

		greatest = Max(greatest, allowance == 0 ? HUGE_VAL : Min(allowance, flow->use));
	}
	disk->is_low = (greatest <= 2 * LOW_LEVEL);
	if (greatest > 2 * RESGROUP_DISK_FLOOR)
		disk->above_floor_ns = now_ns;

	for (int kind = 0; kind < RESGROUP_NUM_DISK_WAITS && disk->is_low && !was_low; kind++)
		resgroup_signal_new_batch(&disk->signals[kind], now_ns);

	return !disk->is_low ? RESGROUP_LEARN_LESS :
		now_ns - disk->above_floor_ns < BLAMELESS_NS ? RESGROUP_LEARN_USUAL : RESGROUP_LEARN_NOISE;
}

static void
hear_neighbours(ResGroupDisk *disk, int64 now_ns)
{
	int64		gap_ns = now_ns - disk->heard_ns;

	disk->gap_ns = gap_ns > RESGROUP_MAX_HOLD_NS / 2 ? 0 : disk->gap_ns + (gap_ns - disk->gap_ns) / 4;
	disk->heard_ns = now_ns;
}

static bool
neighbours_have_left(const ResGroupDisk *disk, const ResGroupDiskNews *news, int64 now_ns)
{
	int64		silence_ns = now_ns - disk->heard_ns;

	return silence_ns > RESGROUP_MAX_HOLD_NS ||
		(silence_ns > MIN_HOLD_NS + GAPS_TO_HOLD * disk->gap_ns && !news->is_anyone_stuck);
}

static void
start_listening(ResGroupDisk *disk, ResGroupDiskWait kind, int64 now_ns)
{
	disk->mode = RESGROUP_DISK_LISTENING;
	disk->listens_to = kind;
	disk->harmed_ns = now_ns;
	foreach_flow(flow, disk)
	{
		if (flow->level == 0)
			flow->level = LOW_LEVEL;
	}
}

static void
cut_levels(ResGroupDisk *disk)
{
	bool		is_repeated = (disk->incidents >= CLOSE_SUCCESSION);
	double		cut = Min(LEAST_CUT + CUT_PER_INCIDENT * disk->incidents, GREATEST_CUT);

	foreach_flow(flow, disk)
	{
		double		level = Min(flow->level, flow->peak_use);

		if (level < RESGROUP_DISK_FLOOR / 2 || (!is_repeated && level < flow->cliff))
			continue;

		flow->level = Max(level * (1 - (flow->cliff == 0 ? GREATEST_CUT : cut)), RESGROUP_DISK_FLOOR);

		flow->is_cliff_doubted = disk->incidents > 1 && level < flow->cliff &&
			disk->stepped_ns - disk->stalled_ns > STALL_MEMORY_NS;

		/* A search that one stray stall ended would take long to resume. */
		if (disk->incidents >= WARY || flow->cliff > 0)
			flow->cliff = Max(level, RESGROUP_DISK_FLOOR);
	}
}

static double
growth_of(const ResGroupDisk *disk, const ResGroupDiskFlow *flow)
{
	double		distance;

	if (flow->cliff == 0)
		return disk->incidents >= WARY ? WARY_SEARCH_GROWTH : SEARCH_GROWTH;
	distance = Max(log(flow->level / flow->cliff), log(SAFE_PART_OF_CLIFF * flow->cliff / flow->level));
	return Min((flow->is_cliff_doubted ? DOUBTING_GROWTH : CREEP_GROWTH) +
			   GROWTH_WITH_DISTANCE * Max(distance, 0), SEARCH_GROWTH);
}

static void
pace(ResGroupDisk *disk, bool is_harmed, int64 elapsed_ns, int64 now_ns)
{
	disk->incidents = resgroup_smooth(disk->incidents, 0, elapsed_ns, INCIDENTS_NS);
	if (is_harmed)
	{
		disk->brake = (1 + disk->brake) / 2;
		if (now_ns - disk->harmed_ns < (disk->incidents > 1 ? REPEATED_INCIDENT_NS : INCIDENT_NS))
			return;
		cut_levels(disk);
		disk->incidents++;
		disk->harmed_ns = now_ns;
		return;
	}

	/* Silence may mean that the neighbours are stuck. */
	if (now_ns - disk->heard_ns > EVIDENCE_NS)
		return;
	elapsed_ns = Min(elapsed_ns, EVIDENCE_NS);
	disk->brake = resgroup_smooth(disk->brake, 0, elapsed_ns, BRAKE_RELEASE_NS);
	if (now_ns - disk->harmed_ns < INCIDENT_NS || disk->brake > RELEASED_BRAKE)
		return;
	foreach_flow(flow, disk)
	{
		if (flow->use >= flow->level / 2)
			flow->level *= exp(growth_of(disk, flow) * elapsed_ns / NS_PER_S);
	}
}

/* A zeroed struct starts afresh.  Time must have passed since the last step. */
void
resgroup_disk_step(ResGroupDisk *disk, const ResGroupDiskNews *news, int64 now_ns)
{
	int64		elapsed_ns = now_ns - disk->stepped_ns;
	bool		is_harmed = false;
	int			unknown = -1;
	bool		is_any_known = false;
	double		waits_per_s = 0;
	ResGroupLesson lesson;

	/* The disk, or its load, may be another by now. */
	if (elapsed_ns > MEMORY_NS ||
		(disk->mode == RESGROUP_DISK_FREE && disk->harmed_ns != 0 && now_ns - disk->heard_ns > MEMORY_NS))
		memset(disk, 0, sizeof(*disk));
	if (elapsed_ns > MIN_HOLD_NS)
		disk->above_floor_ns = now_ns;
	disk->stepped_ns = now_ns;

	note_use(disk, news, elapsed_ns);
	lesson = choose_lesson(disk, now_ns);

	/* Harm that was not the job's doing marks no cliff of its own. */
	foreach_flow(flow, disk)
	{
		if (lesson == RESGROUP_LEARN_NOISE && flow->cliff <= LOW_LEVEL)
			flow->cliff = 0;
	}
	for (int kind = 0; kind < RESGROUP_NUM_DISK_WAITS; kind++)
	{
		ResGroupSignal *signal = &disk->signals[kind];
		const ResGroupWaits *waits = &news->waits[kind];

		if (resgroup_signal_count(waits) > 0 && disk->heard_ns != now_ns)
			hear_neighbours(disk, now_ns);
		resgroup_signal_learn(signal, waits, lesson, now_ns);
		if (resgroup_signal_shows_harm(signal, waits, elapsed_ns))
		{
			is_harmed = true;
			if (signal->usual_ns == 0 &&
				(disk->mode == RESGROUP_DISK_FREE || signal->waits_per_s >= STEADY_WAITS_PER_S))
				unknown = kind;
		}
		if (resgroup_signal_shows_stall(signal, waits))
			disk->stalled_ns = now_ns;
		is_any_known |= (signal->usual_ns > 0);
		waits_per_s += signal->waits_per_s;
	}

	if (neighbours_have_left(disk, news, now_ns))
		disk->mode = RESGROUP_DISK_FREE;
	else if (unknown >= 0)
		start_listening(disk, unknown, now_ns);
	else if (disk->mode == RESGROUP_DISK_LISTENING && disk->signals[disk->listens_to].usual_ns == 0 &&
			 now_ns - disk->harmed_ns < MAX_LISTENING_NS)
		return;
	else if (is_any_known && (disk->mode != RESGROUP_DISK_FREE || is_harmed ||
							  waits_per_s >= STEADY_WAITS_PER_S))
	{
		disk->mode = RESGROUP_DISK_PACING;
		pace(disk, is_harmed, elapsed_ns, now_ns);
	}
}

/* In bytes a second, for all background work together; 0 for any amount */
double
resgroup_disk_allowance(const ResGroupDisk *disk, ResGroupResource rate)
{
	if (disk->mode == RESGROUP_DISK_FREE)
		return 0;
	if (disk->mode == RESGROUP_DISK_LISTENING)
		return Min(disk->flows[rate].level, LOW_LEVEL);
	return Max(disk->flows[rate].level * (1 - disk->brake), RESGROUP_DISK_FLOOR);
}

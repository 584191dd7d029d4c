/*-------------------------------------------------------------------------
 *
 * steering_core.h
 *	  The controllers that pace groups by the disk and by standbys.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/core/steering_core.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef STEERING_CORE_H
#define STEERING_CORE_H

#include "core_layer.h"
#include "resgroup/resgroup_steering.h"

/* The controllers run at most this often. */
#define RESGROUP_STEP_NS (10 * NS_PER_MS)

/* resgroup_timeline.c */
typedef struct ResGroupMoment
{
	int64		time_ns;
	uint64		position;
} ResGroupMoment;

typedef struct ResGroupTimeline
{
	int			npoints;
	ResGroupMoment points[256];
} ResGroupTimeline;

extern void resgroup_timeline_add(ResGroupTimeline *timeline, uint64 position, int64 now_ns);
extern uint64 resgroup_timeline_latest(const ResGroupTimeline *timeline);
extern int64 resgroup_timeline_age_ns(const ResGroupTimeline *timeline, uint64 position,
									  int64 now_ns);
extern double resgroup_timeline_speed(const ResGroupTimeline *timeline, int64 window_ns);

/* resgroup_lag.c */

/* In bytes a second: what a group may write, whatever the lag */
#define RESGROUP_LAG_FLOOR 100000.0

/* A standby holds a group back for at least this long before it is left out. */
#define RESGROUP_LAG_PATIENCE_NS (5 * NS_PER_S)

typedef enum ResGroupVerdict
{
	RESGROUP_STANDBY_COUNTS,
	RESGROUP_STANDBY_STALLED,
	RESGROUP_STANDBY_DELAYED,
	RESGROUP_STANDBY_CATCHING_UP,

	/* not the controller's to give */
	RESGROUP_STANDBY_GONE,
	RESGROUP_STANDBY_NOT_NAMED,
} ResGroupVerdict;

typedef struct ResGroupStandby
{
	ResGroupTimeline replayed;
	int64		lag_ns;			/* the age of the oldest WAL that it lacks */
	uint64		backlog;
	double		speed;			/* in bytes a second */
	int64		moved_ns;		/* when it last did, or had no need to */
	int64		paced_ns;		/* when a group last kept it behind */

	/* When we first saw it, the end of WAL then, and what it lacks of that */
	int64		observed_ns;
	int64		met_ns;
	uint64		end_when_met;
	uint64		old_backlog;

	/* The greatest lag in this period, and in the like ones before it */
	int64		period_began_ns;
	int64		peak_ns;
	int64		flat_peak_ns;
	int			flat_periods;
} ResGroupStandby;

extern void resgroup_lag_observe(ResGroupStandby *standby, const ResGroupTimeline *wal,
								 uint64 position, bool is_busy, int64 now_ns);
extern double resgroup_lag_allowance(const ResGroupStandby *standby, int64 target_ns);
extern ResGroupVerdict resgroup_lag_judge(ResGroupStandby *standby, ResGroupVerdict verdict,
										  int64 target_ns, int64 now_ns);

/* resgroup_signal.c */

/* A shorter wait was served from memory, and says nothing about the disk. */
#define RESGROUP_LEAST_WAIT_NS (50 * NS_PER_US)

/* From that up, three to an octave */
#define RESGROUP_WAIT_BUCKETS 48

/* Neighbours' waits of one kind */
typedef struct ResGroupWaits
{
	uint32		counts[RESGROUP_WAIT_BUCKETS];
	int64		stalled_ns;		/* one was overdue, and none ended */
} ResGroupWaits;

typedef struct ResGroupSignal
{
	int64		usual_ns;		/* 90% of waits, with no job; 0 if unknown */
	int64		noise_ns;		/* the longest of those, lately */
	int64		recent_ns;		/* 99% of waits, in the last batch */
	double		waits_per_s;
	double		late;			/* waits over the target and the tolerance */

	/* The batch under way */
	ResGroupWaits batch;
	int64		batch_began_ns;
} ResGroupSignal;

/* What waits can tell of the disk without the job */
typedef enum ResGroupLesson
{
	RESGROUP_LEARN_LESS,		/* the job runs: it is no slower than this */
	RESGROUP_LEARN_USUAL,		/* the job is held low */
	RESGROUP_LEARN_NOISE,		/* long at its floor, so none is its doing */
} ResGroupLesson;

extern int	resgroup_signal_bucket(int64 wait_ns);
extern int64 resgroup_signal_stall_ns(int64 began_ns, int64 target_ns, int64 last_ended_ns,
									  int64 now_ns);
extern int	resgroup_signal_count(const ResGroupWaits *waits);
extern int64 resgroup_signal_target_ns(const ResGroupSignal *signal);
extern void resgroup_signal_new_batch(ResGroupSignal *signal, int64 now_ns);
extern void resgroup_signal_learn(ResGroupSignal *signal, const ResGroupWaits *waits,
								  ResGroupLesson lesson, int64 now_ns);
extern bool resgroup_signal_shows_harm(ResGroupSignal *signal, const ResGroupWaits *waits,
									   int64 elapsed_ns);
extern bool resgroup_signal_shows_stall(const ResGroupSignal *signal, const ResGroupWaits *waits);

/* resgroup_disk.c */

/* In bytes a second: what background work gets of each rate, whatever the harm */
#define RESGROUP_DISK_FLOOR 500000.0

/* Pacing ends at most this long after the last neighbour's wait did. */
#define RESGROUP_MAX_HOLD_NS (10 * NS_PER_S)

/* The rates that reach the disk are this one and those after it. */
#define RESGROUP_FIRST_DISK_RATE RESGROUP_DIRTY

typedef enum ResGroupDiskMode
{
	RESGROUP_DISK_FREE,			/* no neighbour, or none has been harmed */
	RESGROUP_DISK_LISTENING,	/* the job is held low, to learn what is usual */
	RESGROUP_DISK_PACING,
} ResGroupDiskMode;

/* One rate of background work, in bytes a second */
typedef struct ResGroupDiskFlow
{
	double		use;
	double		peak_use;
	double		level;			/* the allowance, but for the brake */
	double		cliff;			/* the level that did harm; 0 if none has */
	bool		is_cliff_doubted;	/* it may be the work of noise */
} ResGroupDiskFlow;

typedef struct ResGroupDisk
{
	ResGroupDiskMode mode;
	ResGroupDiskWait listens_to;
	ResGroupSignal signals[RESGROUP_NUM_DISK_WAITS];
	ResGroupDiskFlow flows[RESGROUP_NUM_RATES];
	int64		stepped_ns;

	int64		heard_ns;		/* when a neighbour's wait last ended */
	double		gap_ns;			/* the usual time between two */
	bool		is_low;			/* the job is held low, or uses little */
	int64		above_floor_ns; /* when it last used more than its floor */

	int64		harmed_ns;		/* when the last incident began */
	double		incidents;		/* their number, fading */
	int64		stalled_ns;		/* when a wait was last far over its target */
	double		brake;			/* the part of the levels that is withheld */
} ResGroupDisk;

/* What has happened since the last step */
typedef struct ResGroupDiskNews
{
	ResGroupWaits waits[RESGROUP_NUM_DISK_WAITS];
	uint64		used[RESGROUP_NUM_RATES];
	bool		is_anyone_stuck;	/* in a wait that has not ended */
} ResGroupDiskNews;

extern void resgroup_disk_step(ResGroupDisk *disk, const ResGroupDiskNews *news, int64 now_ns);
extern double resgroup_disk_allowance(const ResGroupDisk *disk, ResGroupResource rate);

#endif							/* STEERING_CORE_H */

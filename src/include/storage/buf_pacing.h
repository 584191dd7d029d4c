/*-------------------------------------------------------------------------
 *
 * buf_pacing.h
 *	  Whether the background writer cleans, and how large a reserve it keeps.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/include/storage/buf_pacing.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUF_PACING_H
#define BUF_PACING_H

/* Ten times a write to the kernel's cache */
#define CLEANER_SLOW_WRITE_S 0.0001

typedef struct CleanerPacing
{
	double		demand_per_s;	/* victims taken, smoothed */
	double		response_s;		/* the cleaner's worst recent delay, smoothed */
	int64		sample_taken;	/* not yet folded into demand_per_s */
	double		sample_s;
	double		rewritten;		/* sums of the observations', fading */
	double		lead;
} CleanerPacing;

/* What happened since the previous observation */
typedef struct CleanerObservation
{
	double		elapsed_s;
	int64		taken;			/* victims that the clock hand passed */
	double		response_s;		/* longest the reserve went unreplenished */
	bool		ran_dry;		/* a full reserve proved too small */

	/* Of the pages that we cleaned and the hand has now passed: */
	int			cleaned;
	int			rewritten;		/* how many were dirty again */
	int64		lead;			/* the victims ahead of each when cleaned */
} CleanerObservation;

/* In clean victims ahead of the clock hand */
typedef struct CleanerLevels
{
	int			wake;			/* the cleaner is woken at this level */
	int			target;			/* and fills the reserve to this one */
} CleanerLevels;

/* What decides whether cleaning pays */
typedef struct CleanerConditions
{
	int			cores;
	double		spare_cores;	/* idle or running the cleaner; -1 if unknown */
	double		page_wait_s;	/* mean wait for the disk, or for WAL */
	double		pages_per_write;	/* how well dirty victims combine */
	bool		direct_io;
	bool		in_recovery;
} CleanerConditions;

extern bool cleaner_pacing_pays(const CleanerConditions *conditions, bool cleaning);
extern int	cleaner_pacing_max_reserve(int pool_size);
extern void cleaner_pacing_observe(CleanerPacing *pacing,
								   const CleanerObservation *observation);
extern CleanerLevels cleaner_pacing_levels(const CleanerPacing *pacing,
										   int pool_size, double multiplier);

#endif							/* BUF_PACING_H */

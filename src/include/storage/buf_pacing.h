/*-------------------------------------------------------------------------
 *
 * buf_pacing.h
 *	  How large a reserve of clean buffers the background writer keeps.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/include/storage/buf_pacing.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef BUF_PACING_H
#define BUF_PACING_H

typedef struct CleanerPacing
{
	double		demand_per_s;	/* victims taken, smoothed */
	double		response_s;		/* the cleaner's worst recent delay, smoothed */
	int64		sample_taken;	/* not yet folded into demand_per_s */
	double		sample_s;
} CleanerPacing;

/* What happened since the previous observation */
typedef struct CleanerObservation
{
	double		elapsed_s;
	int64		taken;			/* victims that the clock hand passed */
	double		response_s;		/* longest the reserve went unreplenished */
	bool		ran_dry;		/* a full reserve proved too small */
} CleanerObservation;

/* In clean victims ahead of the clock hand */
typedef struct CleanerLevels
{
	int			wake;			/* the cleaner is woken at this level */
	int			target;			/* and fills the reserve to this one */
} CleanerLevels;

extern int	cleaner_pacing_max_reserve(int pool_size);
extern void cleaner_pacing_observe(CleanerPacing *pacing,
								   const CleanerObservation *observation);
extern CleanerLevels cleaner_pacing_levels(const CleanerPacing *pacing,
										   int pool_size, double multiplier);

#endif							/* BUF_PACING_H */

/*-------------------------------------------------------------------------
 *
 * resgroup_bucket.h
 *	  Arithmetic of the rate limiter.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/include/resgroup/resgroup_bucket.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef RESGROUP_BUCKET_H
#define RESGROUP_BUCKET_H

/* Faster rates count as this one, so that totals fit an int64 for 17 years. */
#define RESGROUP_MAX_UNITS_PER_S	17179869184.0

/* The total that a group has been granted, as a function of time */
typedef struct ResGroupAllowance
{
	double		units_per_ns;	/* 0 means no limit */
	int64		since_ns;
	int64		total;			/* at since_ns */
} ResGroupAllowance;

static inline bool
resgroup_bucket_is_limited(const ResGroupAllowance *allowance)
{
	return allowance->units_per_ns > 0;
}

extern int64 resgroup_bucket_units_in(const ResGroupAllowance *allowance,
									  int64 duration_ns);
extern int64 resgroup_bucket_granted(const ResGroupAllowance *allowance,
									 int64 now_ns);
extern int64 resgroup_bucket_draw(const ResGroupAllowance *allowance,
								  int64 drawn, int64 amount,
								  int64 credit_ns, int64 now_ns);
extern int64 resgroup_bucket_give_way(int64 *head_start, int64 amount,
									  int64 unpaid, int64 credit);
extern int64 resgroup_bucket_wait_ns(const ResGroupAllowance *allowance,
									 int64 ticket, int64 now_ns);
extern void resgroup_bucket_set_rate(ResGroupAllowance *allowance, int64 drawn,
									 double units_per_s, int64 now_ns);

#endif							/* RESGROUP_BUCKET_H */

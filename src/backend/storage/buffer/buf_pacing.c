/*-------------------------------------------------------------------------
 *
 * buf_pacing.c
 *	  Whether the background writer cleans, and how large a reserve it keeps.
 *
 * A lone page goes to the kernel's cache in microseconds, whoever writes it.
 * With no core to spare the cleaner saves none of that.  It only gathers many
 * small delays into one long one, for the client that it preempts.  So it cleans
 * only if it has a core, or writes wait for the disk, or it can combine them, or
 * it relieves replay, which cannot use a second core.
 *
 * The reserve must last from the moment the cleaner is woken until it has
 * cleaned more: demand times response time, times a multiplier for safety.  Both
 * estimates jump to any higher observation and sink slowly, and only while
 * there is demand, so a burst after idleness finds the reserve it last needed.
 *
 * Too large a reserve is not free.  A page that is cleaned early and dirtied
 * again is written twice.  The chance of that grows in step with the page's lead
 * over the hand, so we measure the chance per buffer of lead, and bound the
 * reserve by it, as well as by the pool's size.
 *
 * These are pure functions of their arguments.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/storage/buffer/buf_pacing.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <math.h>

#include "storage/buf_pacing.h"

/* Demand is measured over at least this long; less would measure jitter. */
#define MIN_SAMPLE_S		0.01

/* How fast the estimates sink, in seconds of activity */
#define HALF_LIFE_S			5.0

/* A sample longer than this was mostly idleness. */
#define MAX_ACTIVE_S		0.2

/* Bounds of the response time: a scheduler slice, and a stalled disk */
#define MIN_RESPONSE_S		0.004
#define MAX_RESPONSE_S		0.1

/* Bounds of the wake level, in buffers and as a fraction of the pool */
#define MIN_WAKE_LEVEL		128
#define MAX_WAKE_LEVEL		32768
#define POOL_TO_WAKE_RATIO	8

/* Buffers cleaned for each wake-up, at least: enough to combine and amortize */
#define MIN_REFILL			64
#define WAKE_TO_REFILL_RATIO 4

/* The share of cleaned pages that may be dirtied again */
#define MAX_REWRITTEN		0.01

/* That share is judged over about this many pages: dozens of rewrites. */
#define HALF_LIFE_PAGES		4096.0

/* Rewrites shrink the reserve no further, or waking would cost too much. */
#define MIN_TARGET			32

/* Runs this long halve the cost of a page. */
#define MIN_COMBINED_PAGES	4

/*
 * As in any queue with many servers, the chance of finding a core free goes by
 * the spare cores over the root of all.  The gap keeps the verdict steady.
 */
#define SPARE_TO_START		0.5
#define SPARE_TO_GO_ON		0.4

static bool
has_spare_core(const CleanerConditions *conditions, bool cleaning)
{
	/* A lone core is never free when we are woken: the waker has it. */
	if (conditions->cores == 1)
		return false;
	return conditions->spare_cores < 0 ||
		conditions->spare_cores >= (cleaning ? SPARE_TO_GO_ON : SPARE_TO_START) * sqrt(conditions->cores);
}

/* Is it better that the cleaner writes victims than that backends do? */
bool
cleaner_pacing_pays(const CleanerConditions *conditions, bool cleaning)
{
	return conditions->in_recovery || conditions->direct_io ||
		conditions->page_wait_s >= CLEANER_SLOW_WRITE_S ||
		conditions->pages_per_write >= MIN_COMBINED_PAGES ||
		has_spare_core(conditions, cleaning);
}

static int
max_wake_level(int pool_size)
{
	return Max(1, Min(MAX_WAKE_LEVEL, pool_size / POOL_TO_WAKE_RATIO));
}

static int
target_for(int wake_level)
{
	return wake_level + Max(wake_level / WAKE_TO_REFILL_RATIO,
							Min(wake_level, MIN_REFILL));
}

int
cleaner_pacing_max_reserve(int pool_size)
{
	return target_for(max_wake_level(pool_size));
}

void
cleaner_pacing_observe(CleanerPacing *pacing, const CleanerObservation *observation)
{
	double		response_s = Max(pacing->response_s, MIN_RESPONSE_S);
	double		fading = exp2(-observation->cleaned / HALF_LIFE_PAGES);

	pacing->rewritten = pacing->rewritten * fading + observation->rewritten;
	pacing->lead = pacing->lead * fading + observation->lead;

	if (observation->ran_dry)
		response_s *= 2;
	response_s = Max(response_s, observation->response_s);

	pacing->sample_taken += observation->taken;
	pacing->sample_s += observation->elapsed_s;
	if (pacing->sample_s >= MIN_SAMPLE_S)
	{
		double		rate = pacing->sample_taken / pacing->sample_s;
		double		active_s = Min(pacing->sample_s, MAX_ACTIVE_S);
		double		decay = pacing->sample_taken > 0 ? exp2(-active_s / HALF_LIFE_S) : 1;

		pacing->demand_per_s = Max(rate, pacing->demand_per_s * decay);
		response_s *= decay;
		pacing->sample_taken = 0;
		pacing->sample_s = 0;
	}

	pacing->response_s = Min(response_s, MAX_RESPONSE_S);
}

CleanerLevels
cleaner_pacing_levels(const CleanerPacing *pacing, int pool_size, double multiplier)
{
	double		needed = pacing->demand_per_s * pacing->response_s * multiplier;
	CleanerLevels levels;

	levels.wake = Min(Max(needed, MIN_WAKE_LEVEL), max_wake_level(pool_size));
	levels.target = target_for(levels.wake);

	if (levels.target > MIN_TARGET &&
		levels.target * pacing->rewritten > MAX_REWRITTEN * pacing->lead)
	{
		int			target = Max(MAX_REWRITTEN * pacing->lead / pacing->rewritten, MIN_TARGET);

		levels.wake = (int64) levels.wake * target / levels.target;
		levels.target = target;
	}
	return levels;
}

/*-------------------------------------------------------------------------
 *
 * resgroup_fairness.c
 *	  Dividing a parent's rate among its children, as pure functions.
 *
 * Tickets alone would divide it by sessions.  So each draw also gets a *tag*: what
 * its child has drawn so far, for its weight.  The member then waits until the
 * parent's *level* has reached that tag.  The level rises while the parent has
 * allowance to spare.  So a child that is behind has the parent to itself until it
 * has caught up or wants no more, and nothing goes unused.  Nobody needs to know
 * which children are busy, which suits tenants that come and go.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/core/resgroup_fairness.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "core_layer.h"

/* How far an idle child may fall behind, in steps of the parent's account */
#define MAX_LAG_STEPS		8

/* With allowance to spare, the level rises this much faster than one child draws. */
#define RISE_RATIO			2

/*
 * With none to spare it rises this much slower.  Otherwise a stream of new
 * tenants could hold up a busy one for good.
 */
#define FLOOR_RATIO			1000

/* A weight counts as the greatest for this long after its last draw. */
#define TOP_WEIGHT_NS		(200 * NS_PER_MS)

/* With many children the level is slow, so naps grow with the wait. */
#define WAIT_TO_NAP_RATIO	4

/* Bring the level up to date.  Returns the allowance that is to spare. */
static int64
raise_level(ResGroupLevel *level, const ResGroupAccount *account, int64 now_ns)
{
	int64		granted = resgroup_bucket_granted(&account->allowance, now_ns);
	int64		spare = granted - account->drawn;
	double		elapsed = Max(0, Min(granted - level->granted, resgroup_account_step(account)));

	level->granted = granted;
	level->height += Max(RISE_RATIO * Min(elapsed, spare), elapsed / FLOOR_RATIO) / level->top_weight;
	return spare;
}

/* Call this before the amount is drawn.  Returns the tag to wait for. */
double
resgroup_fairness_tag(ResGroupLevel *level, ResGroupFlow *flow, const ResGroupAccount *account,
					  int64 amount, double weight, int64 now_ns)
{
	int64		step = resgroup_account_step(account);
	int64		spare;

	if (weight >= level->top_weight || now_ns - level->top_seen_ns > TOP_WEIGHT_NS)
	{
		level->top_weight = weight;
		level->top_seen_ns = now_ns;
	}
	spare = raise_level(level, account, now_ns);

	if (flow->level != level)
	{
		flow->level = level;
		flow->tag = -INFINITY;
	}

	/* The rest of a lump goes to the arrears, which stand in nobody's way. */
	flow->tag = Max(flow->tag, level->height - MAX_LAG_STEPS * step / weight) +
		Min(amount, step) / weight;

	/* Allowance is going to waste, so nobody has had too much. */
	if (spare >= resgroup_account_credit(account) && spare > 0)
		level->height = Max(level->height, flow->tag + step / weight);
	return flow->tag;
}

/* Returns zero once the tag is reached, and otherwise when to ask again. */
int64
resgroup_fairness_wait_ns(ResGroupLevel *level, const ResGroupAccount *account, double tag,
						  int64 waited_ns, int64 now_ns)
{
	double		units;

	if (tag <= level->height || !resgroup_bucket_is_limited(&account->allowance))
		return 0;
	raise_level(level, account, now_ns);
	if (tag <= level->height)
		return 0;

	units = Min((tag - level->height) * level->top_weight / RISE_RATIO, resgroup_account_step(account));
	return Max(resgroup_bucket_wait_ns(&account->allowance, level->granted + ceil(units), now_ns),
			   Min(waited_ns / WAIT_TO_NAP_RATIO, TOP_WEIGHT_NS));
}

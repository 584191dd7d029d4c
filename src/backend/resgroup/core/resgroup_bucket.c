/*-------------------------------------------------------------------------
 *
 * resgroup_bucket.c
 *	  Arithmetic of the rate limiter, as pure functions of state and time.
 *
 * A group is granted units at a steady rate and draws them as it works.  Both
 * are running totals.  The drawn total just after a draw is that draw's ticket,
 * which is paid once the granted total reaches it.  Tickets are therefore paid
 * in order, and a change of rate leaves every debt the same amount of work.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/core/resgroup_bucket.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "common/int.h"
#include "core_layer.h"
#include "portability/instr_time.h"

static int64
add_saturating(int64 total, int64 amount)
{
	int64		sum;

	Assert(amount >= 0);
	return pg_add_s64_overflow(total, amount, &sum) ? PG_INT64_MAX : sum;
}

static int64
truncate_saturating(double value)
{
	return FLOAT8_FITS_IN_INT64(value) ? (int64) value : PG_INT64_MAX;
}

/* Whole units granted in a stretch of time */
int64
resgroup_bucket_units_in(const ResGroupAllowance *allowance, int64 duration_ns)
{
	return truncate_saturating(allowance->units_per_ns * duration_ns);
}

/* now_ns may precede since_ns, if it was read before the rate changed. */
int64
resgroup_bucket_granted(const ResGroupAllowance *allowance, int64 now_ns)
{
	int64		elapsed_ns = Max(now_ns - allowance->since_ns, 0);

	return add_saturating(allowance->total,
						  resgroup_bucket_units_in(allowance, elapsed_ns));
}

/*
 * Return the drawn total after drawing "amount".  Unused allowance beyond
 * credit_ns worth is forfeited, which bounds the burst after idleness.
 */
int64
resgroup_bucket_draw(const ResGroupAllowance *allowance, int64 drawn,
					 int64 amount, int64 credit_ns, int64 now_ns)
{
	int64		oldest_unspent = resgroup_bucket_granted(allowance, now_ns) -
		resgroup_bucket_units_in(allowance, credit_ns);

	return add_saturating(Max(drawn, oldest_unspent), amount);
}

/*
 * The first to come after a pause gets all the saved credit.  To even that out
 * it later waits twice for the draws ahead of it, which costs it a turn.
 *
 * "unpaid" is what this draw must wait for, other than the caller's earlier
 * ones.  Returns how much longer to wait: never more than the credit, so the
 * group loses nothing.
 */
int64
resgroup_bucket_give_way(int64 *head_start, int64 amount, int64 unpaid,
						 int64 credit)
{
	int64		ahead = unpaid - amount;
	int64		extra = Min(ahead, credit);

	if (unpaid <= 0)
		*head_start = Min(*head_start + amount, credit);
	if (*head_start <= 0 || ahead <= 0)
		return 0;

	*head_start -= (int64) ((double) amount * extra / ahead);
	return extra;
}

/* Time until a ticket is paid: zero if and only if it is paid already */
int64
resgroup_bucket_wait_ns(const ResGroupAllowance *allowance, int64 ticket,
						int64 now_ns)
{
	double		due_after_ns;

	if (!resgroup_bucket_is_limited(allowance) ||
		ticket <= resgroup_bucket_granted(allowance, now_ns))
		return 0;

	due_after_ns = (ticket - allowance->total) / allowance->units_per_ns;
	return Max(truncate_saturating(ceil(due_after_ns - (now_ns - allowance->since_ns))), 1);
}

/* Change the rate from now on.  Lifting the limit forgives the debt. */
void
resgroup_bucket_set_rate(ResGroupAllowance *allowance, int64 drawn,
						 double units_per_s, int64 now_ns)
{
	int64		granted = resgroup_bucket_granted(allowance, now_ns);

	if (units_per_s == 0 || !resgroup_bucket_is_limited(allowance))
		granted = Max(granted, drawn);

	allowance->total = granted;
	allowance->since_ns = now_ns;
	allowance->units_per_ns = Min(units_per_s, RESGROUP_MAX_UNITS_PER_S) / NS_PER_S;

	/* The tiniest limit must not underflow into none. */
	if (units_per_s > 0)
		allowance->units_per_ns = Max(allowance->units_per_ns, DBL_MIN);
}

/*-------------------------------------------------------------------------
 *
 * test_bucket.c
 *	  Property test of the limiter's arithmetic, on a fake clock.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/test/resgroup/test_bucket.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "core/core_layer.h"
#include "fmgr.h"
#include "test_property.h"

#define CREDIT_NS		(50 * NS_PER_MS)
#define NS_PER_YEAR		(NS_PER_S * 3600 * 24 * 365)
#define MAX_WORKERS		64

static ResGroupAllowance
new_allowance(double rate, int64 now_ns)
{
	ResGroupAllowance allowance = {0};

	resgroup_bucket_set_rate(&allowance, 0, rate, now_ns);
	return allowance;
}

/* Workers that draw as soon as they may get the rate, and equal shares. */
static void
check_saturated_workers(double rate)
{
	int			nworkers = pg_prng_int64_range(&prng, 1, MAX_WORKERS);
	int64		amount = ceil(rate * random_magnitude(1e-4, 1e-1));
	int64		start_ns = pg_prng_int64_range(&prng, 0, NS_PER_YEAR);
	int64		now_ns = start_ns;
	ResGroupAllowance allowance = new_allowance(rate, now_ns);
	int64		tickets[MAX_WORKERS] = {0};
	int64		drawn = 0;
	int			ndraws = 20 * nworkers;

	for (int i = 0; i < ndraws; i++)
	{
		int			worker = i % nworkers;
		int64		wait_ns = resgroup_bucket_wait_ns(&allowance, tickets[worker], now_ns);

		/* Nobody's turn comes before this worker's. */
		for (int other = 0; other < nworkers; other++)
			EXPECT(resgroup_bucket_wait_ns(&allowance, tickets[other], now_ns) >= wait_ns);

		/* Waking late costs nothing while the credit covers it. */
		now_ns += wait_ns;
		if (wait_ns > 0)
			now_ns += pg_prng_int64_range(&prng, 0, CREDIT_NS / 2);
		drawn = resgroup_bucket_draw(&allowance, drawn, amount, CREDIT_NS, now_ns);
		tickets[worker] = drawn;
	}

	EXPECT(drawn == ndraws * amount);
	now_ns += resgroup_bucket_wait_ns(&allowance, drawn, now_ns);
	EXPECT((now_ns - start_ns) * rate / NS_PER_S >= drawn * (1 - 1e-9));
	EXPECT((now_ns - start_ns - CREDIT_NS) * rate / NS_PER_S <= drawn);
}

/* Equal jobs end together, though the first to start took all the credit. */
static void
check_head_start(double rate)
{
	int			nworkers = pg_prng_int64_range(&prng, 2, MAX_WORKERS);
	int			turns_each = 10000 / nworkers;
	ResGroupAllowance allowance = new_allowance(rate, 0);
	int64		turn = resgroup_bucket_units_in(&allowance, NS_PER_MS);
	int64		credit = resgroup_bucket_units_in(&allowance, CREDIT_NS);
	int64		now_ns = NS_PER_S;
	int64		start = resgroup_bucket_granted(&allowance, now_ns);
	int64		drawn = 0;
	int64		first_end = PG_INT64_MAX;
	int64		last_end = 0;
	struct
	{
		int64		ticket;
		int64		head_start;
		int			turns;
	}			workers[MAX_WORKERS] = {0};

	for (int i = 0; i < nworkers; i++)
		workers[i].ticket = start;

	for (int ndraws = 0; ndraws < nworkers * turns_each; ndraws++)
	{
		int			next = -1;
		int64		unpaid;

		for (int i = 0; i < nworkers; i++)
		{
			if (workers[i].turns < turns_each &&
				(next < 0 || workers[i].ticket < workers[next].ticket))
				next = i;
		}
		now_ns += resgroup_bucket_wait_ns(&allowance, workers[next].ticket, now_ns);
		drawn = resgroup_bucket_draw(&allowance, drawn, turn, CREDIT_NS, now_ns);
		unpaid = drawn - resgroup_bucket_granted(&allowance, now_ns);
		workers[next].ticket = drawn +
			resgroup_bucket_give_way(&workers[next].head_start, turn, unpaid, credit);

		if (++workers[next].turns == turns_each)
		{
			first_end = Min(first_end, workers[next].ticket);
			last_end = Max(last_end, workers[next].ticket);
		}
	}

	EXPECT(last_end - first_end <= 0.02 * (last_end - start));
	EXPECT(drawn == start - credit + turn * nworkers * turns_each);
}

/* However long the idleness, only the credit can be had without waiting. */
static void
check_burst(double rate)
{
	ResGroupAllowance allowance = new_allowance(rate, 0);
	int64		now_ns = random_magnitude(CREDIT_NS, NS_PER_YEAR);
	int64		credit = resgroup_bucket_units_in(&allowance, CREDIT_NS);
	int64		drawn = resgroup_bucket_draw(&allowance, 0, credit, CREDIT_NS, now_ns);

	EXPECT(fabs(credit - rate * CREDIT_NS / NS_PER_S) <= 1);
	EXPECT(resgroup_bucket_wait_ns(&allowance, drawn, now_ns) == 0);
	drawn = resgroup_bucket_draw(&allowance, drawn, 1, CREDIT_NS, now_ns);
	EXPECT(resgroup_bucket_wait_ns(&allowance, drawn, now_ns) > 0);
}

/* A debt is the same work at a new rate, and is forgiven with the limit. */
static void
check_rate_change(double rate, double new_rate)
{
	ResGroupAllowance allowance = new_allowance(rate, 0);
	ResGroupAllowance outdated = allowance;
	int64		now_ns = random_magnitude(NS_PER_S, NS_PER_S * 3600);
	int64		debt = random_magnitude(1, 1e6);
	int64		ticket = resgroup_bucket_granted(&allowance, now_ns) + debt;
	double		expected_ns = debt / new_rate * NS_PER_S;

	resgroup_bucket_set_rate(&allowance, ticket, new_rate, now_ns);
	EXPECT(fabs(resgroup_bucket_wait_ns(&allowance, ticket, now_ns) - expected_ns) <=
		   1 + expected_ns * 1e-9);

	/* A draw that raced with the change adds its amount and no more. */
	EXPECT(resgroup_bucket_draw(&outdated, ticket, 1, CREDIT_NS, now_ns) == ticket + 1);

	resgroup_bucket_set_rate(&allowance, ticket, 0, now_ns);
	EXPECT(resgroup_bucket_wait_ns(&allowance, ticket, now_ns) == 0);
	resgroup_bucket_set_rate(&allowance, ticket, rate, now_ns);
	EXPECT(resgroup_bucket_wait_ns(&allowance, ticket, now_ns) == 0);
	EXPECT(resgroup_bucket_wait_ns(&allowance, ticket + 1, now_ns) > 0);
}

static void
check_tiny_rate(double rate)
{
	ResGroupAllowance allowance = new_allowance(rate, 0);
	int64		ticket = resgroup_bucket_draw(&allowance, 0, BLCKSZ, CREDIT_NS, NS_PER_YEAR);

	EXPECT(resgroup_bucket_is_limited(&allowance));
	EXPECT(resgroup_bucket_wait_ns(&allowance, ticket, NS_PER_YEAR) == PG_INT64_MAX);
	resgroup_bucket_set_rate(&allowance, ticket, BLCKSZ, NS_PER_YEAR);
	EXPECT(resgroup_bucket_wait_ns(&allowance, ticket, NS_PER_YEAR + NS_PER_S + 1) == 0);
}

static void
check_huge_rate(double rate)
{
	ResGroupAllowance allowance = new_allowance(rate, 0);
	int64		now_ns = 16 * NS_PER_YEAR;
	int64		ticket = resgroup_bucket_draw(&allowance, 0, BLCKSZ, CREDIT_NS, now_ns);

	EXPECT(resgroup_bucket_wait_ns(&allowance, ticket, now_ns) == 0);

	/* After all that time, a small limit is still exact. */
	ticket = resgroup_bucket_granted(&allowance, now_ns) + 10;
	resgroup_bucket_set_rate(&allowance, ticket, 10, now_ns);
	EXPECT(i64abs(resgroup_bucket_wait_ns(&allowance, ticket, now_ns) - NS_PER_S) <= 1);

	/* Totals saturate; they do not wrap into debt. */
	allowance = new_allowance(rate, 0);
	EXPECT(resgroup_bucket_granted(&allowance, 200 * NS_PER_YEAR) == PG_INT64_MAX);
	EXPECT(resgroup_bucket_draw(&allowance, PG_INT64_MAX - 1, BLCKSZ, CREDIT_NS, 0) == PG_INT64_MAX);
}

PG_FUNCTION_INFO_V1(test_bucket);
Datum
test_bucket(PG_FUNCTION_ARGS)
{
	pg_prng_seed(&prng, PG_GETARG_INT64(0));

	for (int round = 0; round < PG_GETARG_INT32(1); round++)
	{
		check_saturated_workers(random_magnitude(1e3, RESGROUP_MAX_UNITS_PER_S));
		check_burst(random_magnitude(10, RESGROUP_MAX_UNITS_PER_S));
		check_rate_change(random_magnitude(10, RESGROUP_MAX_UNITS_PER_S),
						  random_magnitude(10, RESGROUP_MAX_UNITS_PER_S));
		check_tiny_rate(random_magnitude(1e-320, 1e-15));
		if (round % 10 == 0)
			check_head_start(random_magnitude(1e6, RESGROUP_MAX_UNITS_PER_S));
		check_huge_rate(random_magnitude(16777216e3, 16777216e6));
	}
	PG_RETURN_VOID();
}

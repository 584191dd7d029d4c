/*-------------------------------------------------------------------------
 *
 * resgroup_rates.c
 *	  The effective rates: those that members are held to now.
 *
 * Each is the lesser of the configured limit and what a controller steers it to,
 * which takes no catalog write, WAL or signal.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/shared/resgroup_rates.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "shared_layer.h"

/*
 * Credit makes up for late wake-ups and I/O stalls.  CPU gets less, because
 * neighbours feel a burst directly.  The least step is above what a member
 * does between two safe points, as a rule.  Overlooking some debt keeps a few
 * cancelled writers from stopping readers too.
 */
static const ResGroupTerms cpu_terms = {
	.credit_ns = RESGROUP_CPU_CREDIT_NS,
	.min_step = 2000,
	.overlooked = 2000,
};

static const ResGroupTerms byte_terms = {
	.credit_ns = 50 * NS_PER_MS,
	.min_step = 8 * BLCKSZ,
	.overlooked = 1024 * 1024,
	.evens_head_start = true,
};

/* The slot is zeroed. */
void
resgroup_rates_init(ResGroupSlot *slot)
{
	pg_atomic_init_u32(&slot->limited_rates, 0);
	for (int rate = 0; rate < RESGROUP_NUM_RATES; rate++)
	{
		SpinLockInit(&slot->rates[rate].mutex);
		slot->rates[rate].account.terms = rate == RESGROUP_CPU ? &cpu_terms : &byte_terms;
	}
	SpinLockInit(&slot->paced_wal.mutex);
	slot->paced_wal.account.terms = &byte_terms;
}

/* Have the slot's members look at it again. */
void
resgroup_rates_note_change(ResGroupSlot *slot)
{
	pg_atomic_fetch_add_u32(&slot->version, 1);
	pg_atomic_fetch_add_u32(&ResGroupCtl->version, 1);
}

/*
 * Change "configured" or "steered".  If that leaves no limit, the debt is
 * forgiven.  Returns true if the rate has just become limited or unlimited.
 */
static bool
change(ResGroupSlot *slot, ResGroupRate *rate, uint32 bit, double *input, double units_per_s)
{
	int64		now_ns = resgroup_now_ns();
	double		effective;
	bool		toggles;

	SpinLockAcquire(&rate->mutex);
	*input = units_per_s;
	effective = rate->configured > 0 && rate->steered > 0 ?
		Min(rate->configured, rate->steered) : Max(rate->configured, rate->steered);
	toggles = (effective > 0) != resgroup_bucket_is_limited(&rate->account.allowance);

	if (toggles || effective > 0)
		resgroup_account_set_rate(&rate->account, effective, now_ns);
	if (toggles && effective > 0)
		pg_atomic_fetch_or_u32(&slot->limited_rates, bit);
	else if (toggles)
		pg_atomic_fetch_and_u32(&slot->limited_rates, ~bit);
	SpinLockRelease(&rate->mutex);

	return toggles;
}

static double
limit_in(const double *options, ResGroupResource rate)
{
	return options[ResGroupResources[rate].option] * ResGroupResources[rate].scale;
}

/* The caller holds ResourceGroupLock exclusively, and notes the change. */
void
resgroup_rates_configure(ResGroupSlot *slot, const double *options)
{
	for (int i = 0; i < RESGROUP_NUM_RATES; i++)
	{
		ResGroupRate *rate = &slot->rates[i];

		if (limit_in(options, i) != rate->configured)
			change(slot, rate, 1 << i, &rate->configured, limit_in(options, i));
	}
	if (options[RESGROUP_OPT_MAX_REPLICATION_LAG] == 0)
		change(slot, &slot->paced_wal, RESGROUP_PACED_WAL_BIT, &slot->paced_wal.steered, 0);
}

/* The same for a new tenant, with full credit unless it has yet to rest */
void
resgroup_rates_reopen(ResGroupSlot *slot, const double *options, const int64 *rested_at_ns,
					  int64 now_ns)
{
	uint32		limited = 0;

	for (int i = 0; i < RESGROUP_NUM_RATES; i++)
	{
		ResGroupRate *rate = &slot->rates[i];
		double		limit = limit_in(options, i);

		slot->parent_flows[i].level = slot->disk_flows[i].level = NULL;
		if (limit == 0 && !(pg_atomic_read_u32(&slot->limited_rates) & (1 << i)))
			continue;

		SpinLockAcquire(&rate->mutex);
		rate->configured = limit;
		resgroup_account_reopen(&rate->account, limit,
								rested_at_ns ? Max(rested_at_ns[i] - now_ns, 0) : 0, now_ns);
		SpinLockRelease(&rate->mutex);
		limited |= (limit > 0) << i;
	}
	pg_atomic_write_u32(&slot->limited_rates, limited);
}

/* Hold a rate below its configured limit; 0 ends that. */
void
resgroup_rates_steer(ResGroupSlot *slot, ResGroupResource rate, double units_per_s)
{
	if (change(slot, &slot->rates[rate], 1 << rate, &slot->rates[rate].steered, units_per_s))
		resgroup_rates_note_change(slot);
}

/* The same for the WAL of a whole group, all its tenants together */
void
resgroup_rates_pace_wal(ResGroupSlot *slot, double bytes_per_s)
{
	if (change(slot, &slot->paced_wal, RESGROUP_PACED_WAL_BIT, &slot->paced_wal.steered, bytes_per_s))
		resgroup_rates_note_change(slot);
}

ResGroupAccount
resgroup_rates_account(ResGroupRate *rate)
{
	ResGroupAccount account;

	SpinLockAcquire(&rate->mutex);
	account = rate->account;
	SpinLockRelease(&rate->mutex);
	return account;
}

/* Say when each rate will have rested, and return the time until all have. */
int64
resgroup_rates_rest_ns(ResGroupSlot *slot, int64 *rested_at_ns, int64 now_ns)
{
	int64		longest_ns = 0;

	for (int rate = 0; rate < RESGROUP_NUM_RATES; rate++)
	{
		int64		rest_ns = 0;

		if (pg_atomic_read_u32(&slot->limited_rates) & (1 << rate))
		{
			ResGroupAccount account = resgroup_rates_account(&slot->rates[rate]);

			rest_ns = Min(resgroup_account_rest_ns(&account, now_ns), PG_INT64_MAX - now_ns);
		}
		rested_at_ns[rate] = now_ns + rest_ns;
		longest_ns = Max(longest_ns, rest_ns);
	}
	return longest_ns;
}

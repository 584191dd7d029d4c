/*-------------------------------------------------------------------------
 *
 * resgroup_rates.c
 *	  The effective rates: those that members are held to now.
 *
 * DDL makes them equal to the configured limits.  A controller may then move
 * them, with no catalog write, WAL or signal.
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
	.credit_ns = 10 * NS_PER_MS,
	.min_step = 2000,
	.overlooked = 2000,
};

static const ResGroupTerms byte_terms = {
	.credit_ns = 50 * NS_PER_MS,
	.min_step = 8 * BLCKSZ,
	.overlooked = 1024 * 1024,
	.evens_head_start = true,
};

void
resgroup_rates_init(ResGroupSlot *slot)
{
	pg_atomic_init_u32(&slot->limited_rates, 0);
	for (int rate = 0; rate < RESGROUP_NUM_RATES; rate++)
	{
		SpinLockInit(&slot->rates[rate].mutex);
		slot->rates[rate].account.terms = rate == RESGROUP_CPU ? &cpu_terms : &byte_terms;
	}
}

/* 0 means no limit, and forgives the debt. */
void
resgroup_rates_set(ResGroupSlot *slot, ResGroupResource rate, double units_per_s)
{
	int64		now_ns = resgroup_now_ns();

	SpinLockAcquire(&slot->rates[rate].mutex);
	resgroup_account_set_rate(&slot->rates[rate].account, units_per_s, now_ns);
	if (units_per_s > 0)
		pg_atomic_fetch_or_u32(&slot->limited_rates, 1 << rate);
	else
		pg_atomic_fetch_and_u32(&slot->limited_rates, ~(1 << rate));
	SpinLockRelease(&slot->rates[rate].mutex);
}

bool
resgroup_rates_in_debt(ResGroupSlot *slot, int64 now_ns)
{
	for (int rate = 0; rate < RESGROUP_NUM_RATES; rate++)
	{
		ResGroupAccount account;

		SpinLockAcquire(&slot->rates[rate].mutex);
		account = slot->rates[rate].account;
		SpinLockRelease(&slot->rates[rate].mutex);

		if (resgroup_bucket_wait_ns(&account.allowance,
									account.drawn + account.arrears +
									account.installments - account.installments_repaid,
									now_ns) > 0)
			return true;
	}
	return false;
}

ResGroupPoolKind
resgroup_rates_pool(const ResGroupSlot *slot)
{
	if (slot->options[RESGROUP_OPT_PRIORITY] == RESGROUP_PRIORITY_BACKGROUND)
		return RESGROUP_POOL_BACKGROUND;
	return slot->options[RESGROUP_OPT_CPU_WEIGHT] > 0 ? RESGROUP_POOL_WEIGHTED : RESGROUP_POOL_NONE;
}

/* Might this group's members be made to sleep? */
bool
resgroup_rates_are_limited(ResGroupHandle group)
{
	return resgroup_handle_is_live(group) &&
		(pg_atomic_read_u32(&group.slot->limited_rates) != 0 ||
		 resgroup_rates_pool(group.slot) != RESGROUP_POOL_NONE);
}

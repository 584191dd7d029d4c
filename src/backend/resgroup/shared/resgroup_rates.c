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

/* 0 means no limit, and forgives the debt.  The caller holds the mutex. */
void
resgroup_rates_set(ResGroupSlot *slot, ResGroupResource rate, double units_per_s)
{
	uint64		drawn;

	/*
	 * Members read the clock and then the version; we do the opposite.  So a
	 * member that still uses the old rate uses it for a time before the
	 * change, and cannot push the drawn total past what was granted.
	 */
	pg_atomic_fetch_add_u32(&slot->version, 1);
	drawn = Max(pg_atomic_read_u64(&slot->drawn[rate]),
				pg_atomic_read_u64(&slot->abandoned[rate]));
	resgroup_bucket_set_rate(&slot->allowances[rate], drawn, units_per_s,
							 resgroup_now_ns());
}

bool
resgroup_rates_in_debt(ResGroupSlot *slot, int64 now_ns)
{
	ResGroupAllowance allowances[RESGROUP_NUM_RATES];

	SpinLockAcquire(&slot->mutex);
	memcpy(allowances, slot->allowances, sizeof(allowances));
	SpinLockRelease(&slot->mutex);

	for (int rate = 0; rate < RESGROUP_NUM_RATES; rate++)
	{
		if (resgroup_bucket_wait_ns(&allowances[rate],
									pg_atomic_read_u64(&slot->drawn[rate]),
									now_ns) > 0)
			return true;
	}
	return false;
}

/*-------------------------------------------------------------------------
 *
 * resgroup_meter.c
 *	  Drawing this process's use of resources from its group's allowance.
 *
 * ResGroupCharge() only lowers a local balance.  When that runs out we draw the
 * shortfall and a little more from the group, and ask for a sleep if the ticket
 * is not yet paid.  What is left at transaction end goes back, so idle members
 * hold nothing.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/enforce/resgroup_meter.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "enforce_layer.h"

/*
 * Saved credit, in time's worth of the limit.  It makes up for late wake-ups
 * and I/O stalls.  CPU gets less, because neighbours feel a burst directly.
 */
#define CREDIT_NS			(50 * NS_PER_MS)
#define CPU_CREDIT_NS		(10 * NS_PER_MS)

/*
 * How much is drawn ahead of need: members then take turns of this length.
 * The cap keeps the statistics fresh.
 */
#define TURN_NS				(1 * NS_PER_MS)
#define MAX_TURN_BYTES		(256 * 1024)

/*
 * A transaction that follows one this small pays as much in advance, so that
 * it sleeps before it takes locks.  Below the credit, or a refund is lost.
 */
#define MAX_ADVANCE_NS		(CREDIT_NS / 2)

/*
 * CPU time between looks at the clock.  The upper bound is how long a member
 * can keep a neighbour off a core; low limits get shorter slices to stay even.
 * With credit to spare, or no limit, we look less often.
 */
#define CPU_SLICE_NS		(4 * NS_PER_MS) /* of the limit */
#define MIN_CPU_SLICE_US	100
#define MAX_CPU_SLICE_US	250
#define RELAXED_CPU_SLICE_US 100000

/*
 * A joiner waits for what earlier members left unpaid, or reconnecting would
 * shed debt.  So much is overlooked, lest every small debt stop readers too.
 */
#define OVERLOOKED_DEBT		(1024 * 1024)

typedef struct Meter
{
	ResGroupAllowance allowance;	/* copy of the slot's */
	int64		counted_balance;	/* the balance when use was last counted */
	int64		ticket;			/* of our latest draw */
	int64		spare;			/* the group's credit after that draw */
	int64		head_start;		/* saved credit that this transaction took */
	int64		grace;			/* may be used and paid for next transaction */
	int64		xact_use;
	int64		previous_xact_use;
} Meter;

int64		ResGroupBalance[RESGROUP_NUM_RATES];

static Meter meters[RESGROUP_NUM_RATES];

/* The group that the meters describe: ours, or the last one we were in */
static ResGroupHandle metered;
static uint32 metered_version;
static bool metering = false;
static bool any_limited = false;

static bool
is_limited(ResGroupResource rate)
{
	return resgroup_bucket_is_limited(&meters[rate].allowance);
}

static void
set_balance(ResGroupResource rate, int64 balance)
{
	ResGroupBalance[rate] = meters[rate].counted_balance = balance;
}

static void
count_use(ResGroupResource rate, int64 now_ns)
{
	Meter	   *meter = &meters[rate];
	int64		use = meter->counted_balance - ResGroupBalance[rate];

	if (use == 0)
		return;
	meter->counted_balance = ResGroupBalance[rate];
	meter->xact_use += use;
	resgroup_usage_count(rate, use);
	if (now_ns - MyResGroupProc->flushed_at_ns >= RESGROUP_FLUSH_NS)
		resgroup_usage_flush(now_ns);
}

/* Add to the balance.  Returns true if the group is now in debt. */
static bool
draw(ResGroupResource rate, int64 amount, int64 now_ns)
{
	Meter	   *meter = &meters[rate];
	pg_atomic_uint64 *shared = &metered.slot->drawn[rate];
	int64		credit_ns = rate == RESGROUP_CPU ? CPU_CREDIT_NS : CREDIT_NS;
	uint64		drawn;

	count_use(rate, now_ns);
	set_balance(rate, ResGroupBalance[rate] + amount);
	if (!is_limited(rate))
		return false;

	drawn = pg_atomic_read_u64(shared);
	do
		meter->ticket = resgroup_bucket_draw(&meter->allowance, drawn, amount,
											 credit_ns, now_ns);
	while (!pg_atomic_compare_exchange_u64(shared, &drawn, meter->ticket));

	meter->spare = resgroup_bucket_granted(&meter->allowance, now_ns) - meter->ticket;
	return meter->spare < 0;
}

static void
refund(ResGroupResource rate, int64 now_ns)
{
	int64		unused = ResGroupBalance[rate];

	count_use(rate, now_ns);
	if (unused <= 0)
		return;

	set_balance(rate, 0);
	if (is_limited(rate))
	{
		pg_atomic_fetch_sub_u64(&metered.slot->drawn[rate], unused);
		meters[rate].ticket -= unused;
	}
}

static void
stop_metering(void)
{
	metering = any_limited = false;
	for (int rate = 0; rate < RESGROUP_NUM_RATES; rate++)
		set_balance(rate, 0);
}

static void
copy_allowances(void)
{
	ResGroupSlot *slot = metered.slot;

	SpinLockAcquire(&slot->mutex);
	metering = resgroup_handle_is_live(metered);
	metered_version = pg_atomic_read_u32(&slot->version);
	for (int rate = 0; rate < RESGROUP_NUM_RATES; rate++)
		meters[rate].allowance = slot->allowances[rate];
	SpinLockRelease(&slot->mutex);

	any_limited = false;
	for (int rate = 0; rate < RESGROUP_NUM_RATES; rate++)
		any_limited |= is_limited(rate);
	if (!metering)
		stop_metering();
}

/* Adopt any change of the group.  now_ns must have been read before. */
void
resgroup_meter_sync(int64 now_ns)
{
	pg_read_barrier();
	if (!metering || metered_version == pg_atomic_read_u32(&metered.slot->version))
		return;

	if (resgroup_handle_is_live(metered))
	{
		for (int rate = 0; rate < RESGROUP_NUM_RATES; rate++)
		{
			refund(rate, now_ns);
			meters[rate].grace = meters[rate].spare = meters[rate].head_start = 0;
		}
	}
	copy_allowances();
}

/* Start metering for MyResGroup.  Coming back to a group finds our tickets. */
void
resgroup_meter_open(void)
{
	if (metered.groupid != MyResGroup.groupid || metered.slot != MyResGroup.slot)
		memset(meters, 0, sizeof(meters));
	metered = MyResGroup;

	for (int rate = 0; rate < RESGROUP_NUM_RATES; rate++)
	{
		int64		abandoned = pg_atomic_read_u64(&metered.slot->abandoned[rate]);

		meters[rate].ticket = Max(meters[rate].ticket, abandoned - OVERLOOKED_DEBT);
		set_balance(rate, 0);
	}
	copy_allowances();
}

void
resgroup_meter_close(void)
{
	resgroup_meter_charge_cpu();
	resgroup_meter_end_xact();
	for (int rate = 0; rate < RESGROUP_NUM_RATES && metering; rate++)
	{
		if (is_limited(rate) && meters[rate].ticket > 0)
			pg_atomic_monotonic_advance_u64(&metered.slot->abandoned[rate],
											meters[rate].ticket);
	}
	stop_metering();
}

/* Draw a shortfall and one turn more.  Returns true if we should sleep. */
static bool
draw_turn(ResGroupResource rate, int64 shortfall, int64 now_ns)
{
	Meter	   *meter = &meters[rate];
	int64		turn = resgroup_bucket_units_in(&meter->allowance, TURN_NS);
	int64		credit = resgroup_bucket_units_in(&meter->allowance, CREDIT_NS);
	int64		amount = shortfall + Min(turn, MAX_TURN_BYTES);
	int64		previous_ticket = meter->ticket;
	bool		in_debt;
	int64		unpaid;

	in_debt = draw(rate, amount, now_ns);
	unpaid = Min(-meter->spare, meter->ticket - previous_ticket);
	meter->ticket += resgroup_bucket_give_way(&meter->head_start, amount, unpaid, credit);
	return in_debt;
}

/* Cover a negative balance.  Returns true if we should sleep. */
static bool
cover_shortfall(ResGroupResource rate, int64 now_ns)
{
	Meter	   *meter = &meters[rate];
	int64		shortfall = -ResGroupBalance[rate];

	if (meter->grace > 0 && shortfall <= meter->grace)
	{
		meter->grace -= shortfall;
		draw(rate, shortfall, now_ns);
		return false;
	}

	meter->grace = 0;
	if (rate == RESGROUP_CPU)
		return draw(rate, shortfall, now_ns);
	if (!is_limited(rate))
		return draw(rate, shortfall + MAX_TURN_BYTES, now_ns);
	return draw_turn(rate, shortfall, now_ns);
}

/* The slow path of ResGroupCharge() */
void
resgroup_meter_refill(ResGroupResource rate)
{
	int64		now_ns = resgroup_now_ns();

	resgroup_meter_sync(now_ns);
	if (!metering)
		ResGroupBalance[rate] = PG_INT64_MAX;
	else if (cover_shortfall(rate, now_ns))
		resgroup_interrupt_request(RESGROUP_REQUEST_SLEEP);
}

/* Charge the CPU time since the last call.  Returns it if we should sleep. */
int64
resgroup_meter_charge_cpu(void)
{
	int64		used_us = resgroup_cpu_sample_us();
	int64		now_ns = resgroup_now_ns();

	resgroup_meter_sync(now_ns);
	if (!metering)
		return 0;
	ResGroupBalance[RESGROUP_CPU] -= used_us;
	return cover_shortfall(RESGROUP_CPU, now_ns) ? Max(used_us, 1) : 0;
}

static int64
limited_cpu_slice_us(void)
{
	int64		slice_us = resgroup_bucket_units_in(&meters[RESGROUP_CPU].allowance,
													CPU_SLICE_NS);

	return Max(MIN_CPU_SLICE_US, Min(slice_us, MAX_CPU_SLICE_US));
}

/* How long to run before charging CPU time again; 0 if in no group */
int64
resgroup_meter_cpu_slice_us(void)
{
	if (!metering)
		return 0;
	if (!is_limited(RESGROUP_CPU))
		return RELAXED_CPU_SLICE_US;
	return Max(limited_cpu_slice_us(),
			   Min(meters[RESGROUP_CPU].spare, RELAXED_CPU_SLICE_US));
}

/* Prepare for a transaction's work.  Returns true if we should sleep first. */
bool
resgroup_meter_start_xact(void)
{
	ResGroupResource unused;
	int64		now_ns;

	if (!any_limited)
		return false;
	now_ns = resgroup_now_ns();
	resgroup_meter_sync(now_ns);

	for (int rate = 0; rate < RESGROUP_NUM_RATES && metering; rate++)
	{
		Meter	   *meter = &meters[rate];
		int64		advance = meter->previous_xact_use;

		if (!is_limited(rate))
			continue;

		/* CPU use is unknown here; let one slice, even a late one, pass. */
		if (rate == RESGROUP_CPU)
			meter->grace = limited_cpu_slice_us() * 3 / 2;
		else if (advance > 0 &&
				 advance <= resgroup_bucket_units_in(&meter->allowance, MAX_ADVANCE_NS))
		{
			draw(rate, advance, now_ns);
			meter->grace = advance;
		}
	}
	return resgroup_meter_wait_ns(now_ns, 0, &unused) > 0;
}

void
resgroup_meter_end_xact(void)
{
	int64		now_ns = 0;

	for (int rate = 0; rate < RESGROUP_NUM_RATES && metering; rate++)
	{
		Meter	   *meter = &meters[rate];

		if (meter->counted_balance != 0)
		{
			if (now_ns == 0)
				now_ns = resgroup_now_ns();
			resgroup_meter_sync(now_ns);
			refund(rate, now_ns);
		}
		meter->previous_xact_use = meter->xact_use;
		meter->xact_use = meter->grace = meter->head_start = 0;
	}
}

/*
 * Time until all our tickets are paid, given a loan of loan_ns worth of each
 * limit.  If that is not zero, *rate is set to the slowest.
 */
int64
resgroup_meter_wait_ns(int64 now_ns, int64 loan_ns, ResGroupResource *rate)
{
	int64		longest_ns = 0;

	for (int i = 0; i < RESGROUP_NUM_RATES && metering; i++)
	{
		int64		wait_ns;

		if (!is_limited(i))
			continue;
		wait_ns = resgroup_bucket_wait_ns(&meters[i].allowance, meters[i].ticket,
										  now_ns) - loan_ns;
		if (wait_ns > longest_ns)
		{
			longest_ns = wait_ns;
			*rate = i;
		}
	}
	return longest_ns;
}

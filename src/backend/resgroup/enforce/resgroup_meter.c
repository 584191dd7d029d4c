/*-------------------------------------------------------------------------
 *
 * resgroup_meter.c
 *	  Drawing this process's use of resources from its groups' accounts.
 *
 * ResGroupCharge() only lowers a local balance.  When that runs out we draw the
 * shortfall and one turn more, and ask for a sleep if the group cannot afford it.
 * What is left of a turn serves the next transaction, so a member that is below
 * its limits seldom touches shared memory.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/enforce/resgroup_meter.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/parallel.h"
#include "common/hashfn.h"
#include "steering.h"

/*
 * How much is drawn ahead of need: members then take turns of this length.
 * The cap keeps the statistics fresh.
 */
#define TURN_NS				(1 * NS_PER_MS)
#define MAX_TURN_BYTES		(256 * 1024)

/*
 * CPU time between looks at the clock.  The upper bound is how long a member
 * can keep a neighbour off a core; low limits get shorter slices to stay even.
 * With credit to spare, or no limit, we look less often.
 */
#define CPU_SLICE_NS		(4 * NS_PER_MS) /* of the limit */
#define MIN_CPU_SLICE_US	100
#define MAX_CPU_SLICE_US	250
#define RELAXED_CPU_SLICE_US 50000

/* How long after its last debt a member counts as held back by the CPU limit */
#define PRESSED_NS			(100 * NS_PER_MS)

/* A debt this small, such as a commit record, waits for the next like it. */
#define NEGLIGIBLE_BYTES	1024

/* Enough to finish a small change of the catalogs */
#define CATALOG_GRACE_CPU_US 5000
#define CATALOG_GRACE_BYTES (16 * BLCKSZ)

/* What an administrator may use uncharged, and how long that takes to regain */
#define FREE_CPU_US			50000
#define FREE_BYTES			(2 * 1024 * 1024)
#define FREE_REFILL_NS		(10 * NS_PER_S)

typedef struct Meter
{
	int64		counted_balance;	/* the balance when use was last counted */
	int64		grace;			/* may be used, and paid for next transaction */
	int64		free;			/* may be used, and is not charged */
} Meter;

int64		ResGroupBalance[RESGROUP_NUM_RATES];

/* Has anything happened that the start or end of a transaction must see to? */
bool		ResGroupMeterUnsettled = false;

static Meter meters[RESGROUP_NUM_RATES];

/* Sets of rates: those with a limit, and those whose debt we are to sleep off */
static uint32 limited_rates = 0;
static uint32 due_rates = 0;

static int64 cpu_limit_us;		/* a second, when we last looked */
static int64 cpu_credit_us;		/* the group's, after our last draw */
static int64 cpu_drawn_ns;
static int64 cpu_slice_us;
static int64 pressed_until_ns;
static bool had_catalog_grace = false;
static bool cpu_predates_change = false;

#define is_limited(rate) ((limited_rates & (1 << (rate))) != 0)

/* CPU has no balance: it is counted and charged as it is sampled. */
static inline void
count_use(void)
{
	for (int rate = RESGROUP_CPU + 1; rate < RESGROUP_NUM_RATES; rate++)
	{
		if (meters[rate].counted_balance != ResGroupBalance[rate])
		{
			resgroup_usage_count(rate, meters[rate].counted_balance - ResGroupBalance[rate]);
			meters[rate].counted_balance = ResGroupBalance[rate];
		}
	}
}

/* The caller has counted the use so far. */
static void
set_balance(ResGroupResource rate, int64 balance)
{
	ResGroupBalance[rate] = meters[rate].counted_balance = balance;
}

static void
refund_balances(int64 now_ns)
{
	count_use();
	for (int rate = 0; rate < RESGROUP_NUM_RATES; rate++)
	{
		if (ResGroupBalance[rate] <= 0)
			continue;
		resgroup_tabs_refund(rate, ResGroupBalance[rate], now_ns);
		set_balance(rate, 0);
	}
}

static void
read_limits(int64 now_ns)
{
	limited_rates = resgroup_tabs_open(now_ns);
	cpu_limit_us = resgroup_tabs_units_in(RESGROUP_CPU, NS_PER_S);
}

/* Adopt any change of our groups.  A turn at the old limit may be far too long. */
void
resgroup_meter_follow(int64 now_ns)
{
	int64		old_cpu_limit_us = cpu_limit_us;

	if (!resgroup_tabs_are_outdated())
		return;
	refund_balances(now_ns);
	read_limits(now_ns);
	cpu_predates_change |= (cpu_limit_us != old_cpu_limit_us);
	resgroup_interrupt_request(RESGROUP_REQUEST_TICK);
	resgroup_interrupt_request(RESGROUP_REQUEST_REGROUP);
	if (MyResGroupPhase == RESGROUP_PHASE_WAITING)
		SetLatch(MyLatch);
}

static void
flush_if_due(int64 now_ns)
{
	if (now_ns - MyResGroupProc->flushed_at_ns >= RESGROUP_FLUSH_NS)
		resgroup_usage_flush(now_ns, false);
}

/* The group could not afford what we have just used. */
static void
fall_into_debt(ResGroupResource rate, int64 used)
{
	Meter	   *meter = &meters[rate];

	ResGroupMeterUnsettled = true;
	if (used <= meter->grace)
	{
		meter->grace -= used;
		return;
	}
	meter->grace = 0;
	due_rates |= 1 << rate;
	resgroup_interrupt_request(RESGROUP_REQUEST_SLEEP);
}

static bool
take_free(ResGroupResource rate, int64 used)
{
	if (used > meters[rate].free)
	{
		meters[rate].free = 0;
		return false;
	}
	meters[rate].free -= used;
	return true;
}

/* The slow path of ResGroupCharge() */
void
resgroup_meter_refill(ResGroupResource rate)
{
	int64		shortfall = -ResGroupBalance[rate];
	int64		turn = MAX_TURN_BYTES;
	int64		now_ns;

	if (!OidIsValid(MyResGroup.groupid))
	{
		ResGroupBalance[rate] = PG_INT64_MAX;
		return;
	}

	now_ns = resgroup_now_ns();
	resgroup_meter_follow(now_ns);
	count_use();
	flush_if_due(now_ns);
	resgroup_steering_note_work(now_ns);

	if (is_limited(rate) && take_free(rate, shortfall))
		turn = 0;
	else if (is_limited(rate))
	{
		turn = Min(turn, resgroup_tabs_units_in(rate, TURN_NS));
		if (resgroup_tabs_draw(rate, shortfall + turn, 0, now_ns) < 0)
			fall_into_debt(rate, shortfall + turn);
	}
	set_balance(rate, turn);
}

/* Returns true if the group could not afford it. */
static bool
draw_cpu(int64 used_us, int64 now_ns)
{
	/*
	 * On the CPU clock, ticks can be far apart for a member that mostly
	 * idles.
	 */
	cpu_credit_us = resgroup_tabs_draw(RESGROUP_CPU, used_us,
									   now_ns >= pressed_until_ns ? now_ns - cpu_drawn_ns : 0, now_ns);
	cpu_drawn_ns = now_ns;

	cpu_slice_us = resgroup_tabs_units_in(RESGROUP_CPU, CPU_SLICE_NS);
	cpu_slice_us = Max(MIN_CPU_SLICE_US, Min(cpu_slice_us, MAX_CPU_SLICE_US));
	if (MyResGroupChain->lane != NULL)
		MyResGroupChain->lane->below_cpu_limit =
			cpu_credit_us > resgroup_tabs_units_in(RESGROUP_CPU, RESGROUP_CPU_CREDIT_NS / 2);
	if (cpu_credit_us >= 0)
		return false;
	pressed_until_ns = now_ns + PRESSED_NS;
	fall_into_debt(RESGROUP_CPU, used_us);
	return true;
}

/* Returns the time if it leaves us with a reason to sleep, and otherwise zero. */
static int64
charge_cpu(int64 used_us, int64 now_ns)
{
	bool		is_free = take_free(RESGROUP_CPU, used_us);
	bool		in_debt = false;

	/* At a new low limit, what was used under the old one could take minutes. */
	if (cpu_predates_change)
		used_us = Min(used_us, MAX_CPU_SLICE_US);
	cpu_predates_change = false;

	cpu_credit_us = RELAXED_CPU_SLICE_US;
	if (is_free && meters[RESGROUP_CPU].free > 0)
	{
		resgroup_lanes_leave();
		return 0;
	}

	if (is_limited(RESGROUP_CPU))
		in_debt = draw_cpu(used_us, now_ns);
	if (resgroup_lanes_tick(used_us, is_limited(RESGROUP_CPU) && now_ns < pressed_until_ns, now_ns))
	{
		resgroup_interrupt_request(RESGROUP_REQUEST_SLEEP);
		return used_us;
	}
	return in_debt ? used_us : 0;
}

/* Charge the CPU time since the last call.  Returns it if it is owed. */
int64
resgroup_meter_charge_cpu(void)
{
	int64		used_us = resgroup_cpu_sample_us();
	int64		now_ns = resgroup_now_ns();

	resgroup_meter_follow(now_ns);
	flush_if_due(now_ns);
	return charge_cpu(used_us, now_ns);
}

/* The same, now and then between statements, lest an idle member hoard anything */
int64
resgroup_meter_refresh(void)
{
	int64		used_us = resgroup_cpu_sample_us();
	int64		now_ns = resgroup_now_ns();

	resgroup_meter_follow(now_ns);
	refund_balances(now_ns);
	resgroup_usage_flush(now_ns, true);
	return charge_cpu(used_us, now_ns);
}

/* Start metering for MyResGroupChain. */
void
resgroup_meter_open(int64 now_ns)
{
	memset(meters, 0, sizeof(meters));
	memset(ResGroupBalance, 0, sizeof(ResGroupBalance));
	cpu_drawn_ns = now_ns;
	pressed_until_ns = 0;
	read_limits(now_ns);
	ResGroupMeterUnsettled = true;
}

void
resgroup_meter_close(int64 now_ns)
{
	uint32		job = 0;

	/* The workers of one transaction leave one lump between them. */
	if (IsParallelWorker())
		job = hash_combine(ParallelLeaderProcNumber + 1,
						   GetPGProcByNumber(ParallelLeaderProcNumber)->vxid.lxid);

	resgroup_meter_follow(now_ns);
	charge_cpu(resgroup_cpu_sample_us(), now_ns);
	refund_balances(now_ns);
	resgroup_tabs_close(job, now_ns);
	limited_rates = due_rates = 0;
	resgroup_lanes_leave();
}

/* Arm the timer for the next look at the CPU clock. */
void
resgroup_meter_arm_timer(void)
{
	int64		now_ns = resgroup_now_ns();
	int64		delay_us = RELAXED_CPU_SLICE_US;
	bool		fine;
	int64		lane_us = resgroup_lanes_tick_us(now_ns, &fine);

	fine &= (lane_us > 0);
	if (is_limited(RESGROUP_CPU))
	{
		delay_us = Max(cpu_slice_us, Min(cpu_credit_us, delay_us));
		fine |= (now_ns < pressed_until_ns);
	}
	if (lane_us > 0)
		delay_us = Min(delay_us, lane_us);
	resgroup_cpu_arm(OidIsValid(MyResGroup.groupid) ? delay_us : 0, fine);
}

static int64
full_free(ResGroupResource rate)
{
	return rate == RESGROUP_CPU ? FREE_CPU_US : FREE_BYTES;
}

/* Top up what an administrator may use without waiting for the group. */
void
resgroup_meter_favour(bool in_full)
{
	static int64 topped_up_ns = 0;
	int64		now_ns = resgroup_now_ns();
	double		fraction = in_full ? 1 : (double) (now_ns - topped_up_ns) / FREE_REFILL_NS;

	topped_up_ns = now_ns;
	for (int rate = 0; rate < RESGROUP_NUM_RATES; rate++)
		meters[rate].free = Min(full_free(rate), meters[rate].free + fraction * full_free(rate));
}

/* Returns true if there are debts to sleep off before a transaction's work. */
bool
resgroup_meter_start_xact(void)
{
	int64		now_ns = resgroup_now_ns();

	resgroup_meter_follow(now_ns);
	ResGroupMeterUnsettled = false;
	for (int rate = 0; rate < RESGROUP_NUM_RATES; rate++)
	{
		int64		amount = resgroup_tabs_owed(rate, now_ns);

		ResGroupMeterUnsettled |= (amount > 0);
		if (meters[rate].free < full_free(rate) / 2 &&
			amount > (rate == RESGROUP_CPU ? 0 : ResGroupBalance[rate] + NEGLIGIBLE_BYTES))
			due_rates |= 1 << rate;
	}

	/*
	 * Let one slice pass, even a late one: it is better to sleep with no
	 * locks.
	 */
	if (now_ns < pressed_until_ns)
	{
		meters[RESGROUP_CPU].grace = cpu_slice_us * 3 / 2;
		ResGroupMeterUnsettled = true;
	}
	return due_rates != 0;
}

/* Any debt is left for the start of the next transaction. */
void
resgroup_meter_end_xact(void)
{
	count_use();
	if (likely(!ResGroupMeterUnsettled))
		return;

	for (int rate = 0; rate < RESGROUP_NUM_RATES; rate++)
		meters[rate].grace = 0;
	resgroup_tabs_end_xact();
	due_rates = 0;
	had_catalog_grace = false;
}

/*
 * Called before a catalog row is changed.  Often no lock guards it, and whoever
 * changes it too before we commit gets "tuple concurrently updated".  So sleep
 * now, and then not again for a while.
 */
void
resgroup_meter_catalog_change(void)
{
	if (had_catalog_grace || limited_rates == 0)
		return;
	CHECK_FOR_INTERRUPTS();

	had_catalog_grace = ResGroupMeterUnsettled = true;
	for (int rate = 0; rate < RESGROUP_NUM_RATES; rate++)
		meters[rate].grace = rate == RESGROUP_CPU ? CATALOG_GRACE_CPU_US : CATALOG_GRACE_BYTES;
}

/* A wait was cut short, and may not be taken up again soon. */
void
resgroup_meter_step_aside(void)
{
	int64		now_ns = resgroup_now_ns();

	resgroup_meter_follow(now_ns);
	refund_balances(now_ns);
	resgroup_tabs_step_aside(now_ns);
}

int64
resgroup_meter_cpu_owed_us(void)
{
	return resgroup_tabs_owed(RESGROUP_CPU, resgroup_now_ns());
}

/* Time to wait before our debt of one rate may be down to "keep" */
int64
resgroup_meter_rate_wait_ns(ResGroupResource rate, int64 keep, int64 now_ns)
{
	resgroup_meter_follow(now_ns);
	if (!is_limited(rate))
		return 0;
	if (rate == RESGROUP_CPU)
		pressed_until_ns = now_ns + PRESSED_NS;
	return resgroup_tabs_wait_ns(rate, keep, now_ns);
}

/* The same for all that is due.  If it is not zero, *slowest says for what. */
int64
resgroup_meter_wait_ns(int64 now_ns, ResGroupResource *slowest)
{
	int64		longest_ns = 0;

	for (int rate = 0; rate < RESGROUP_NUM_RATES; rate++)
	{
		int64		wait_ns;

		if (!(due_rates & (1 << rate)))
			continue;
		wait_ns = resgroup_meter_rate_wait_ns(rate, 0, now_ns);
		if (wait_ns == 0)
			due_rates &= ~(1 << rate);
		else if (wait_ns > longest_ns)
		{
			longest_ns = wait_ns;
			*slowest = rate;
		}
	}
	return longest_ns;
}

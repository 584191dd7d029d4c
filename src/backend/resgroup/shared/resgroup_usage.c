/*-------------------------------------------------------------------------
 *
 * resgroup_usage.c
 *	  Counters of a group's use and waits.
 *
 * A member counts into running totals of its own, and flushes what is new to its
 * group every RESGROUP_FLUSH_NS.  A reader of the statistics flushes for all
 * members first, so it misses nothing, and an idle member need not wake up.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/shared/resgroup_usage.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "shared_layer.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#define PERIOD_NS (RESGROUP_PERIOD_S * NS_PER_S)

/* For a rate.  The callers of these two hold the slot's usage_mutex. */
static void
advance_period(ResGroupCounters *counters, int64 period)
{
	if (period <= counters->period)
		return;
	pg_atomic_monotonic_advance_u64(&counters->peak, resgroup_usage_peak(counters));
	counters->used_in_previous_period =
		period == counters->period + 1 ? counters->used_in_period : 0;
	counters->used_in_period = 0;
	counters->period = period;
}

static void
add_use(ResGroupCounters *counters, uint64 amount, int64 period)
{
	advance_period(counters, period);
	if (period == counters->period)
		counters->used_in_period += amount;
	else if (period == counters->period - 1)
		counters->used_in_previous_period += amount;
}

static void
add_to_slot(ResGroupSlot *slot, const uint64 *amounts, int64 used_at_ns)
{
	SpinLockAcquire(&slot->usage_mutex);
	slot->used_at_ns = Max(slot->used_at_ns, used_at_ns);
	for (int resource = 0; resource < RESGROUP_NUM_TOTALS; resource++)
	{
		if (amounts[resource] == 0)
			continue;
		slot->counters[resource].used += amounts[resource];
		if (resource < RESGROUP_NUM_RATES)
			add_use(&slot->counters[resource], amounts[resource], used_at_ns / PERIOD_NS);
	}
	SpinLockRelease(&slot->usage_mutex);
}

/*
 * Flush a process's use, as of a time, and perhaps change its groups.  The total
 * for CPU is a reading of its clock; "cpu_us" may be a later one.
 */
static void
flush(ResGroupProc *proc, int64 cpu_us, int64 used_at_ns, const ResGroupChain *new_chain)
{
	uint64		amounts[RESGROUP_NUM_TOTALS];
	bool		used_any = false;
	ResGroupChain chain;

	SpinLockAcquire(&proc->usage_mutex);
	for (int resource = 0; resource < RESGROUP_NUM_TOTALS; resource++)
	{
		uint64		total = pg_atomic_read_u64(&proc->used[resource]);

		if (resource == RESGROUP_CPU)
			total = Max(total, Max(cpu_us, proc->flushed[resource]));
		amounts[resource] = total - proc->flushed[resource];
		used_any |= (amounts[resource] > 0);
		proc->flushed[resource] = total;
	}
	resgroup_chain_copy(&chain, &proc->chain);
	if (new_chain != NULL)
		resgroup_chain_copy(&proc->chain, new_chain);
	SpinLockRelease(&proc->usage_mutex);

	if (!used_any)
		return;
	for (int i = 0; i < chain.nlinks; i++)
	{
		if (resgroup_handle_is_live(chain.links[i]))
			add_to_slot(chain.links[i].slot, amounts, used_at_ns);
	}
	if (chain.pool == RESGROUP_POOL_BACKGROUND)
		add_to_slot(ResGroupDiskSlot, amounts, used_at_ns);
}

/* What an idle process has not flushed, it used soon after it last did. */
static int64
time_of_unflushed_use(ResGroupProc *proc, int64 now_ns)
{
	return Min(now_ns, proc->flushed_at_ns + RESGROUP_FLUSH_NS);
}

/* Flush our own use. */
void
resgroup_usage_flush(int64 now_ns, bool was_idle)
{
	flush(MyResGroupProc, 0, was_idle ? time_of_unflushed_use(MyResGroupProc, now_ns) : now_ns, NULL);
	MyResGroupProc->flushed_at_ns = now_ns;
}

/* From now on, our use is these groups'. */
void
resgroup_usage_switch(const ResGroupChain *chain, int64 now_ns)
{
	flush(MyResGroupProc, 0, time_of_unflushed_use(MyResGroupProc, now_ns), chain);
	MyResGroupProc->flushed_at_ns = now_ns;
}

/* Flush for all members.  The caller holds ResourceGroupLock. */
void
resgroup_usage_collect(void)
{
	int64		now_ns = resgroup_now_ns();

	for (ProcNumber procno = 0; procno < ResGroupNumProcs; procno++)
	{
		ResGroupProc *proc = &ResGroupProcs[procno];
		bool		is_idle = GetPGProcByNumber(procno)->wait_event_info == WAIT_EVENT_CLIENT_READ;

		if (proc->chain.nlinks > 0)
			flush(proc, resgroup_proc_cpu_us(proc),
				  is_idle ? time_of_unflushed_use(proc, now_ns) : now_ns, NULL);
	}
}

/* These two count in all our groups. */
void
resgroup_usage_count_wait(ResGroupResource resource, bool is_new, int64 duration_ns)
{
	for (int i = 0; i < MyResGroupChain->nlinks; i++)
	{
		ResGroupHandle link = MyResGroupChain->links[i];

		if (!resgroup_handle_is_live(link))
			continue;
		if (is_new)
			pg_atomic_fetch_add_u64(&link.slot->counters[resource].waits, 1);
		pg_atomic_fetch_add_u64(&link.slot->counters[resource].wait_ns, duration_ns);
	}
}

void
resgroup_usage_count_event(ResGroupResource resource, ResGroupEvent event)
{
	for (int i = 0; i < MyResGroupChain->nlinks; i++)
	{
		ResGroupHandle link = MyResGroupChain->links[i];

		if (resgroup_handle_is_live(link))
			pg_atomic_fetch_add_u64(&link.slot->counters[resource].events[event], 1);
	}
}

/* In charged units a second.  The caller holds the slot's usage_mutex. */
double
resgroup_usage_recent_rate(ResGroupSlot *slot, ResGroupResource resource, int64 now_ns)
{
	ResGroupCounters *counters = &slot->counters[resource];
	int64		period = now_ns / PERIOD_NS;
	int64		since_ns = Max((period - 1) * PERIOD_NS, slot->stats_reset_ns);

	advance_period(counters, period);
	return (double) (counters->used_in_period + counters->used_in_previous_period) *
		NS_PER_S / Max(now_ns - since_ns, 1);
}

void
resgroup_usage_reset(ResGroupSlot *slot)
{
	TimestampTz now = GetCurrentTimestamp();
	int64		now_ns = resgroup_now_ns();

	SpinLockAcquire(&slot->usage_mutex);
	for (int resource = 0; resource < RESGROUP_NUM_RESOURCES; resource++)
	{
		ResGroupCounters *counters = &slot->counters[resource];

		pg_atomic_write_u64(&counters->waits, 0);
		pg_atomic_write_u64(&counters->wait_ns, 0);
		pg_atomic_write_u64(&counters->peak, 0);
		for (int event = 0; event < RESGROUP_NUM_EVENTS; event++)
			pg_atomic_write_u64(&counters->events[event], 0);
		counters->used = counters->used_in_period = counters->used_in_previous_period = 0;
	}
	slot->stats_reset = now;
	slot->stats_reset_ns = now_ns;
	SpinLockRelease(&slot->usage_mutex);
}

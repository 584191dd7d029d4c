/*-------------------------------------------------------------------------
 *
 * resgroup_memory.c
 *	  Holding members to memory_limit.
 *
 * First we degrade: whatever can spill to disk gets a budget within what the group
 * has left.  If the group exceeds its limit all the same, the statement of its
 * largest consumer fails.  A smaller one that wants more waits for that.
 *
 * A process shows its group a little more than it holds, and turns to it again only
 * when that is used up.  Its first RESGROUP_FREE_MEMORY is not shown at all, so a
 * small statement neither touches shared memory nor ever fails.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/enforce/resgroup_memory.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "enforce_layer.h"
#include "resgroup/resgroup_memory.h"
#include "utils/wait_event.h"

#define RESGROUP_FREE_MEMORY (2 * 1024 * 1024)

/* What is shown ahead of need: so much, or less under a small limit */
#define MAX_STEP			(1024 * 1024)
#define LIMIT_TO_STEP_RATIO 256

/*
 * Memory that is freed and soon needed again is costly to give back.  Running
 * statements together may keep this part of the limit.
 */
#define LIMIT_TO_KEPT_RATIO 16

/* Less than this would cost more in the buffers of spill files than it saves. */
#define MIN_BUDGET			(256 * 1024)

/* A new budget rests on figures that are at most this old. */
#define BUDGET_AGE_NS		(10 * NS_PER_MS)

/* If the largest consumer has not let go by then, we fail in its stead. */
#define MAX_WAIT_NS			(10 * NS_PER_S)
#define POLL_US				1000

int64		ResGroupMemoryHeld = 0;
int64		ResGroupMemoryHigh = PG_INT64_MAX;
int64		ResGroupMemoryLow = PG_INT64_MIN;
bool		ResGroupMemoryLimited = false;

static int64 least_limit;
static int64 shown = 0;

/* We may be over a limit, and could not act on that. */
static bool must_check = false;

/* As of the last look at the group: what one budget may be, and grow by */
static int64 looked_ns;
static int64 share;
static int64 room;
static int	users = 1;

static int64
step(void)
{
	/* With no limit, the figure serves only the statistics. */
	return least_limit > 0 ? Min(MAX_STEP, least_limit / LIMIT_TO_STEP_RATIO) :
		Max(MAX_STEP, ResGroupMemoryHeld / 8);
}

static void
set_low(int64 kept)
{
	ResGroupMemoryLow = shown == 0 ? PG_INT64_MIN :
		Max(ResGroupMemoryHigh - 2 * step() - kept, kept > 0 ? 0 : RESGROUP_FREE_MEMORY);
}

static void
show(void)
{
	bool		is_member = MyResGroupChain->nlinks > 0;
	int64		excess = ResGroupMemoryHeld - RESGROUP_FREE_MEMORY;

	shown = is_member && excess > 0 ? excess + step() : 0;
	pg_atomic_write_u64(&MyResGroupProc->memory, shown);
	ResGroupMemoryHigh = is_member ? RESGROUP_FREE_MEMORY + shown : PG_INT64_MAX;
	set_low(MyResGroupPhase == RESGROUP_PHASE_WORKING ? least_limit / LIMIT_TO_KEPT_RATIO / users : 0);
}

/*
 * Returns a link that is over its limit, or -1.  A budget can be overdrawn
 * twofold, since blocks double, and must leave room for whoever comes next.
 */
static int
look_at_group(ResGroupHoldings *holdings)
{
	int			exceeded = resgroup_holdings_add_up(RESGROUP_MEMORY, holdings);

	looked_ns = resgroup_now_ns();
	share = room = PG_INT64_MAX / 2;
	users = 1;
	for (int link = 0; link < MyResGroupChain->nlimiting; link++)
	{
		int64		limit = resgroup_holdings_limit(RESGROUP_MEMORY, link);
		int			n = holdings->other_users[link] + 1;

		if (limit == 0)
			continue;
		share = Min(share, limit / (2 * n + 1));
		room = Min(room, Max(limit - holdings->bytes[link], 0) / (n + 2));
		users = Max(users, n);
	}
	return exceeded;
}

/* Return once no limit is exceeded, or fail.  "size" is yet to be allocated. */
static void
enforce_limits(int64 size)
{
	ResGroupHoldings holdings;
	uint32		outer_wait_event = *my_wait_event_info;
	int64		started_ns = 0;
	int64		own;
	int			link;

	must_check = false;
	while ((link = look_at_group(&holdings)) >= 0)
	{
		PGPROC	   *largest = resgroup_holdings_largest(MyResGroupChain->links[link].slot);
		bool		is_new = (started_ns == 0);

		if (is_new)
			started_ns = looked_ns;
		if (largest == resgroup_leader_of(MyProc) || looked_ns - started_ns > MAX_WAIT_NS ||
			QueryCancelPending || ProcDiePending)
			break;

		resgroup_proc_signal(GetNumberFromPGProc(largest));
		pgstat_report_wait_start(WAIT_EVENT_RESOURCE_GROUP_MEMORY);
		pg_usleep(POLL_US);
		pgstat_report_wait_start(outer_wait_event);
		resgroup_wait_count(RESGROUP_MEMORY, is_new, resgroup_now_ns() - looked_ns);
	}
	if (link < 0)
		return;

	own = shown;
	ResGroupMemoryHeld -= size;
	show();
	ereport(ERROR,
			errcode(ERRCODE_OUT_OF_MEMORY),
			resgroup_holdings_errmsg(RESGROUP_MEMORY, link, &holdings),
			errdetail("This process accounts for %" PRId64 " kB of that.", own / 1024));
}

static bool
may_fail(void)
{
	return INTERRUPTS_CAN_BE_PROCESSED() && resgroup_safepoint_may_fail();
}

void
resgroup_memory_grew(int64 size, int flags)
{
	int			save_errno = errno;

	show();
	if (!(flags & MCXT_ALLOC_NO_OOM) && may_fail())
		enforce_limits(size);
	else
		resgroup_memory_recheck();
	errno = save_errno;
}

/* The block has yet to be freed, so leave it to the interrupt. */
void
resgroup_memory_shrank(void)
{
	ResGroupMemoryLow = PG_INT64_MIN;
	resgroup_interrupt_request(RESGROUP_REQUEST_MEMORY);
}

/* Our chain or its limits have changed. */
void
resgroup_memory_follow(void)
{
	least_limit = resgroup_holdings_least_limit(RESGROUP_MEMORY);
	ResGroupMemoryLimited = (least_limit > 0);
	looked_ns = 0;
	share = room = least_limit;
	show();
}

/* Have the interrupt see whether this statement must fail. */
void
resgroup_memory_recheck(void)
{
	must_check = true;
	resgroup_interrupt_request(RESGROUP_REQUEST_MEMORY);
}

void
resgroup_memory_serve(void)
{
	int64		shown_before = shown;

	show();
#ifdef __GLIBC__
	/* What others may now use must really go back to the kernel. */
	if (ResGroupMemoryLimited && shown_before - shown >= MAX_STEP / 4)
		malloc_trim(0);
#endif

	/* A leader that holds nothing itself may have workers that do. */
	if (must_check && (shown > 0 || IsInParallelMode()) && resgroup_safepoint_in_command())
	{
		if (may_fail())
			enforce_limits(0);
		else if (IsTransactionState())
		{
			resgroup_interrupt_note(RESGROUP_REQUEST_MEMORY);
			return;
		}
	}
	must_check = false;
}

/* From now on keep nothing, since we may go idle. */
void
resgroup_memory_end_statement(void)
{
	if (likely(shown == 0))
		return;
	must_check = false;
	set_low(0);
	ResGroupGiveMemory(0);
}

Size
resgroup_memory_fit(Size budget, Size used)
{
	return Min(budget, Max(Min(share, (int64) used + room), MIN_BUDGET));
}

Size
resgroup_memory_budget(Size budget)
{
	ResGroupHoldings holdings;

	if (resgroup_now_ns() - looked_ns > BUDGET_AGE_NS)
		look_at_group(&holdings);
	return resgroup_memory_fit(budget, 0);
}

/*
 * The same for a sort or a tuplestore.  Spilling does not free its "fixed" part,
 * so there must be room for a run of useful length beside that.
 */
void
ResGroupFitSort(int64 *allowed, int64 *available, Size fixed)
{
	int64		used = *allowed - *available;
	int64		budget = resgroup_memory_fit(*allowed, Max(used, 0));

	*allowed = Min(*allowed, Max(budget, (int64) (fixed + fixed / 4 + MIN_BUDGET)));
	*available = *allowed - used;
}

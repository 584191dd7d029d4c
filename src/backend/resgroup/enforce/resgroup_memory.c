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
 * Much code has never seen an allocation fail, and not all of it survives that.  So
 * we fail at the next interrupt, and in the allocator only if that might be too late.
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

#include "access/xact.h"
#include "enforce_layer.h"
#include "resgroup/resgroup_memory.h"
#include "storage/bufmgr.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/wait_event.h"

#define RESGROUP_FREE_MEMORY (2 * 1024 * 1024)

/* A session may show this much where only idle ones put the group over its limit. */
#define BESIDE_IDLE_MEMORY	(6 * 1024 * 1024)

/* Too much to leave to the interrupt: in one block, and since the last check */
#define URGENT_BLOCK		(1024 * 1024)
#define URGENT_GROWTH		(4 * 1024 * 1024)

/* In a crowd that is less, so that together they overshoot by this part at most. */
#define LIMIT_TO_UNCHECKED_RATIO 4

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

#define LIMIT_TO_BUDGET_RATIO 4

/* Buffers of temporary tables are kept while idle, so they get less. */
#define BUDGET_TO_TEMP_BUFFERS_RATIO 4
#define MIN_TEMP_BUFFERS	100

/* A new budget rests on figures that are at most this old. */
#define BUDGET_AGE_NS		(10 * NS_PER_MS)

/* If the largest consumer has not let go by then, we fail in its stead. */
#define MAX_WAIT_NS			(10 * NS_PER_S)
#define POLL_NS				NS_PER_MS

/* The allocator can serve no interrupt, so it leaves a longer wait to the next. */
#define MAX_ALLOCATOR_WAIT_NS (200 * NS_PER_MS)

typedef enum Verdict
{
	MAY_GO_ON,
	MUST_WAIT,
	MUST_FAIL,
} Verdict;

int64		ResGroupMemoryHeld = 0;
int64		ResGroupMemoryHigh = PG_INT64_MAX;
int64		ResGroupMemoryLow = PG_INT64_MIN;
bool		ResGroupMemoryLimited = false;
bool		ResGroupIsCosting = false;

static int64 least_limit;
static int64 shown = 0;

/* We may be over a limit, and could not act on that. */
static bool must_check = false;
static int64 held_at_check = 0;
static int64 waiting_since_ns;

/* Unlike held_at_check, this is not renewed by a failure or by a statement's end. */
static int64 held_when_allowed = 0;

/* As of the last look at the group */
static int64 looked_ns;
static ResGroupHoldings holdings;
static int	exceeded_link;
static int64 share;				/* what one budget may be */
static int64 room;				/* and grow by */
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

static int64
due_to_show(void)
{
	int64		excess = ResGroupMemoryHeld - RESGROUP_FREE_MEMORY;

	return MyResGroupChain->nlinks > 0 && excess > 0 ? excess + step() : 0;
}

static void
show(void)
{
	bool		is_member = MyResGroupChain->nlinks > 0;

	held_at_check = Min(held_at_check, ResGroupMemoryHeld);
	held_when_allowed = Min(held_when_allowed, ResGroupMemoryHeld);
	shown = due_to_show();
	pg_atomic_write_u64(&MyResGroupProc->memory, shown);
	ResGroupMemoryHigh = is_member ? RESGROUP_FREE_MEMORY + shown : PG_INT64_MAX;
	set_low(MyResGroupPhase == RESGROUP_PHASE_WORKING ? least_limit / LIMIT_TO_KEPT_RATIO / users : 0);
}

/*
 * A budget can be overdrawn twofold, since blocks double, and must leave room for
 * whoever comes next.  So budgets are drawn from half of the limit, and once that
 * is gone they are slivers of the rest.
 */
static void
look_at_group(void)
{
	exceeded_link = resgroup_holdings_add_up(RESGROUP_MEMORY, &holdings);
	looked_ns = resgroup_now_ns();
	share = room = PG_INT64_MAX / 2;
	users = 1;
	for (int link = 0; link < MyResGroupChain->nlimiting; link++)
	{
		int64		limit = resgroup_holdings_limit(RESGROUP_MEMORY, link);
		int64		left = Max(limit - holdings.bytes[link], 0);
		int			n = holdings.other_users[link] + 1;

		if (limit == 0)
			continue;
		share = Min(share, limit / (2 * n + 2));
		room = Min(room, Max((left - limit / 2) / (n + 1), left / (8 * (n + 2))));
		users = Max(users, n);
	}
}

/* An idle session has no statement to fail, and must not stop the others for good. */
static bool
is_only_idle_excess(void)
{
	for (int link = 0; link < MyResGroupChain->nlimiting; link++)
	{
		int64		limit = resgroup_holdings_limit(RESGROUP_MEMORY, link);

		if (limit > 0 && holdings.bytes[link] > limit &&
			holdings.bytes[link] - holdings.idle_bytes[link] > limit)
			return false;
	}
	return true;
}

/* Tells the largest consumer, if that is another. */
static Verdict
judge(void)
{
	PGPROC	   *leader = resgroup_leader_of(MyProc);
	PGPROC	   *largest;
	int64		own;

	look_at_group();
	held_at_check = ResGroupMemoryHeld;
	if (exceeded_link < 0)
		return MAY_GO_ON;

	own = resgroup_holdings_session_memory(leader);
	if (resgroup_holdings_are_favoured(leader, own) || (own <= BESIDE_IDLE_MEMORY && is_only_idle_excess()))
		return MAY_GO_ON;

	largest = resgroup_holdings_largest(MyResGroupChain->links[exceeded_link].slot);
	if (largest == leader)
		return MUST_FAIL;
	resgroup_proc_signal(GetNumberFromPGProc(largest));
	return MUST_WAIT;
}

/* "size" is yet to be allocated. */
pg_noreturn static void
fail(int64 size)
{
	int64		own = shown;

	MyResGroupProc->out_of_memory_ns = resgroup_now_ns();
	ResGroupMemoryHeld -= size;
	show();
	ereport(ERROR,
			errcode(ERRCODE_OUT_OF_MEMORY),
			resgroup_holdings_errmsg(RESGROUP_MEMORY, exceeded_link, &holdings),
			errdetail("This process accounts for %" PRId64 " kB of that.", own / 1024));
}

static void
enforce_in_allocator(int64 size)
{
	uint32		outer_wait_event = *my_wait_event_info;
	int64		waited_ns = 0;
	Verdict		verdict;

	while ((verdict = judge()) == MUST_WAIT && waited_ns < MAX_ALLOCATOR_WAIT_NS &&
		   resgroup_safepoint_reached())
	{
		int64		nap_ns;

		pgstat_report_wait_start(WAIT_EVENT_RESOURCE_GROUP_MEMORY);
		pg_usleep(POLL_NS / NS_PER_US);
		pgstat_report_wait_start(outer_wait_event);
		nap_ns = resgroup_now_ns() - looked_ns;
		resgroup_wait_count(RESGROUP_MEMORY, waited_ns == 0, nap_ns);
		waited_ns += nap_ns;
	}
	if (verdict == MUST_FAIL)
		fail(size);
	if (verdict == MUST_WAIT)
		resgroup_memory_recheck();
}

static int64
remaining_ns(int64 now_ns, ResGroupResource *resource)
{
	Verdict		verdict = judge();

	if (verdict == MUST_FAIL || (verdict == MUST_WAIT && now_ns - waiting_since_ns > MAX_WAIT_NS))
		fail(0);
	*resource = RESGROUP_MEMORY;
	return verdict == MUST_WAIT && !resgroup_loans_granted(RESGROUP_MEMORY, now_ns) ? POLL_NS : 0;
}

/* Returns false if we should have waited, and could not. */
static bool
enforce_in_interrupt(void)
{
	switch (judge())
	{
		case MAY_GO_ON:
			return true;
		case MUST_WAIT:
			if (!resgroup_safepoint_may_wait())
				return false;
			waiting_since_ns = looked_ns;
			resgroup_wait(remaining_ns);
			return true;
		case MUST_FAIL:
			fail(0);
	}
	pg_unreachable();
}

static bool
may_fail(void)
{
	return INTERRUPTS_CAN_BE_PROCESSED() && resgroup_safepoint_may_fail();
}

static bool
may_fail_when_aborted(void)
{
	return IsAbortedTransactionBlockState() && resgroup_safepoint_in_command() &&
		INTERRUPTS_CAN_BE_PROCESSED() && !ErrorIsBeingHandled();
}

static bool
is_within(MemoryContext context, MemoryContext ancestor)
{
	while (context != NULL && context != ancestor)
		context = context->parent;
	return context != NULL;
}

static bool
may_fail_to_allocate(MemoryContext context)
{
	/* What is left half done in a cache would outlast the statement. */
	if (context != NULL &&
		(context == TopMemoryContext || is_within(context, CacheMemoryContext) ||
		 (context->parent == TopMemoryContext && strcmp(context->name, "dynahash") == 0)))
		return false;

	/* A failed transaction still parses whatever it is sent. */
	return may_fail() || (may_fail_when_aborted() && is_within(context, MessageContext));
}

void
resgroup_memory_grew(MemoryContext context, int64 size, int flags)
{
	int			save_errno = errno;
	int64		allowed = least_limit > 0 ? least_limit / LIMIT_TO_UNCHECKED_RATIO / users : URGENT_GROWTH;
	int64		unchecked = ResGroupMemoryHeld - held_at_check;
	bool		is_urgent = size >= URGENT_BLOCK || unchecked > Max(Min(allowed, URGENT_GROWTH), URGENT_BLOCK);

	show();
	if (is_urgent && !(flags & MCXT_ALLOC_NO_OOM) && may_fail_to_allocate(context))
		enforce_in_allocator(size);
	else
		resgroup_memory_recheck();
	errno = save_errno;
}

/*
 * A small statement can end before its check is served, and even one that fails may
 * leave something behind.  So refuse more once such remains have added up.
 */
void
resgroup_memory_admit(void)
{
	if (ResGroupMemoryHeld - held_when_allowed <= URGENT_GROWTH || shown == 0 ||
		!(may_fail() || may_fail_when_aborted()))
		return;
	if (judge() == MUST_FAIL)
		fail(0);
	held_when_allowed = ResGroupMemoryHeld;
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
	held_at_check = ResGroupMemoryHeld;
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
	bool		was_due = must_check;

	/* The statement may yet prove to be ROLLBACK, or one that frees memory. */
	bool		is_unknown = MyResGroupPhase == RESGROUP_PHASE_LIGHT && !ActiveSnapshotSet();

#ifdef __GLIBC__
	/* What others are to use must first go back to the kernel. */
	if (ResGroupMemoryLimited && shown - due_to_show() >= MAX_STEP / 4)
		malloc_trim(0);
#endif
	show();

	/* A leader that holds nothing itself may have workers that do. */
	must_check = false;
	if (was_due && (shown > 0 || IsInParallelMode()) && resgroup_safepoint_in_command() &&
		IsTransactionState() && (is_unknown || !(may_fail() && enforce_in_interrupt())))
	{
		must_check = true;
		resgroup_interrupt_note(RESGROUP_REQUEST_MEMORY);
	}
}

/* From now on keep nothing, since we may go idle. */
void
resgroup_memory_end_statement(void)
{
	if (likely(shown == 0))
		return;
	must_check = false;
	held_at_check = ResGroupMemoryHeld;
	set_low(0);
	ResGroupGiveMemory(0);
}

Size
resgroup_memory_ceiling(void)
{
	return Max(least_limit / LIMIT_TO_BUDGET_RATIO, MIN_BUDGET);
}

/* What temp_buffers amounts to.  Their headers take memory that we cannot count. */
int
ResGroupTempBuffers(void)
{
	if (NLocBuffer > 0)
		return NLocBuffer;
	if (!ResGroupMemoryLimited)
		return num_temp_buffers;
	return Min(num_temp_buffers,
			   Max(resgroup_memory_ceiling() / BUDGET_TO_TEMP_BUFFERS_RATIO / BLCKSZ, MIN_TEMP_BUFFERS));
}

Size
resgroup_memory_fit(Size budget, Size used)
{
	return Min(budget, Max(Min(share, (int64) used + room), MIN_BUDGET));
}

Size
resgroup_memory_budget(Size budget)
{
	if (ResGroupIsCosting)
		return ResGroupCapBudget(budget);
	if (resgroup_now_ns() - looked_ns > BUDGET_AGE_NS)
		look_at_group();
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

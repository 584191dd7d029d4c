/*-------------------------------------------------------------------------
 *
 * test_fairness.c
 *	  Property test of dividing a parent's rate, with a fake clock.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/test/resgroup/test_fairness.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "core/core_layer.h"
#include "fmgr.h"
#include "test_property.h"

#define MAX_CHILDREN	6
#define MAX_SESSIONS	32
#define PAGES_EACH_RUN	20000

typedef struct Child
{
	ResGroupFlow flow;
	double		weight;
	bool		is_light;
	int64		pages;
} Child;

typedef struct Session
{
	Child	   *child;
	ResGroupTab tab;
	double		tag;
	int64		tagged_ns;
	int64		wakes_ns;
	bool		is_waiting;
} Session;

static const ResGroupTerms terms = {
	.credit_ns = 50 * NS_PER_MS,
	.min_step = 8 * BLCKSZ,
	.evens_head_start = true,
};

/* Draw a page, or go on waiting for the last, with late wake-ups. */
static void
step(Session *session, ResGroupAccount *account, ResGroupLevel *level, int64 page_ns)
{
	int64		now_ns = session->wakes_ns;
	int64		wait_ns;

	if (!session->is_waiting)
	{
		session->tag = resgroup_fairness_tag(level, &session->child->flow, account, BLCKSZ,
											 session->child->weight, now_ns);
		session->tagged_ns = now_ns;
		resgroup_account_draw(account, &session->tab, BLCKSZ, now_ns);
		session->child->pages++;
	}

	wait_ns = resgroup_account_wait_ns(account, &session->tab, 0, now_ns);
	if (wait_ns == 0)
		wait_ns = resgroup_fairness_wait_ns(level, account, session->tag, now_ns - session->tagged_ns, now_ns);
	session->is_waiting = (wait_ns > 0);
	session->wakes_ns += wait_ns > 0 ? wait_ns + pg_prng_int64_range(&prng, 0, NS_PER_MS) :
		session->child->is_light ? 100 * page_ns : page_ns / 10;
}

static void
run_once(void)
{
	ResGroupAccount account = {.terms = &terms};
	ResGroupLevel level = {0};
	Child		children[MAX_CHILDREN] = {0};
	Session		sessions[MAX_CHILDREN * MAX_SESSIONS] = {0};
	int			nchildren = pg_prng_int64_range(&prng, 3, MAX_CHILDREN);
	int			nsessions = 0;
	int64		page_ns = random_magnitude(2, 200) * NS_PER_MS;
	int64		pages = 0;
	double		weights = 0;

	resgroup_account_set_rate(&account, (double) BLCKSZ * NS_PER_S / page_ns, 0);
	for (int i = 0; i < nchildren; i++)
	{
		int			count = i < 2 ? 1 : random_magnitude(1, MAX_SESSIONS);

		children[i].is_light = (i == 0);
		children[i].weight = random_magnitude(100, 400);
		weights += i == 0 ? 0 : children[i].weight;
		while (count-- > 0)
			sessions[nsessions++].child = &children[i];
	}

	for (;;)
	{
		Session    *next = &sessions[0];

		for (int i = 1; i < nsessions; i++)
			next = sessions[i].wakes_ns < next->wakes_ns ? &sessions[i] : next;
		if (next->wakes_ns > PAGES_EACH_RUN * page_ns)
			break;
		step(next, &account, &level, page_ns);
	}

	for (int i = 0; i < nchildren; i++)
		pages += children[i].pages;
	EXPECT(pages <= PAGES_EACH_RUN + nsessions + 25);
	EXPECT(pages >= 0.98 * PAGES_EACH_RUN);

	/* One that wants a hundredth gets it, and the rest divide what is left. */
	EXPECT(children[0].pages >= 0.9 * PAGES_EACH_RUN / 100);
	for (int i = 1; i < nchildren; i++)
		EXPECT(fabs((double) children[i].pages / (pages - children[0].pages) - children[i].weight / weights) < 0.03);
}

PG_FUNCTION_INFO_V1(test_fairness);
Datum
test_fairness(PG_FUNCTION_ARGS)
{
	pg_prng_seed(&prng, PG_GETARG_INT64(0));
	for (int round = 0; round < PG_GETARG_INT32(1); round++)
		run_once();
	PG_RETURN_VOID();
}

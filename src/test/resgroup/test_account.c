/*-------------------------------------------------------------------------
 *
 * test_account.c
 *	  Property test of debts, on a fake clock.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/test/resgroup/test_account.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "core/core_layer.h"
#include "fmgr.h"
#include "test_property.h"

#define MAX_SESSIONS	8
#define TURNS			4000

static const ResGroupTerms terms = {
	.credit_ns = 50 * NS_PER_MS,
	.min_step = 8 * BLCKSZ,
	.overlooked = 1024 * 1024,
	.evens_head_start = true,
};

typedef struct Session
{
	ResGroupTab tab;
	int64		wakes_ns;
	int64		used;
} Session;

static ResGroupAccount
new_account(double rate, Session *sessions, int nsessions)
{
	ResGroupAccount account = {.terms = &terms};

	resgroup_account_set_rate(&account, rate, 0);
	for (int i = 0; i < nsessions; i++)
		resgroup_account_join(&account, &sessions[i].tab, 0);
	return account;
}

static Session *
next_to_wake(Session *sessions, int nsessions)
{
	Session    *next = sessions;

	for (int i = 1; i < nsessions; i++)
	{
		if (sessions[i].wakes_ns < next->wakes_ns)
			next = &sessions[i];
	}
	return next;
}

/* Pay what is owed, and then work.  Returns false if that takes a sleep. */
static bool
work(ResGroupAccount *account, Session *session, int64 amount)
{
	int64		wait_ns = resgroup_account_wait_ns(account, &session->tab, 0, session->wakes_ns);

	EXPECT(wait_ns >= 0);
	session->wakes_ns += Min(wait_ns, NS_PER_S);
	if (wait_ns > 0)
		return false;
	resgroup_account_draw(account, &session->tab, amount, session->wakes_ns);
	session->used += amount;
	return true;
}

static bool
happens(double probability)
{
	return pg_prng_double(&prng) < probability;
}

/*
 * Sessions make lumps, run on loans, idle, are cancelled and reconnect, each by
 * habits of its own.  The group gets ahead of its limit by a bounded amount
 * that is small beside what a leak would let through, and never stops for good.
 */
static void
check_no_way_round(double rate)
{
	int			nsessions = pg_prng_int64_range(&prng, 1, MAX_SESSIONS);
	int64		max_lump = rate * random_magnitude(0.01, 3);
	int64		step = Max(terms.min_step, rate * terms.credit_ns / NS_PER_S);
	int64		bound = terms.overlooked +
		(2 * nsessions + 1 + RESGROUP_TOLERATED_LUMPS) * (max_lump + 2 * step);
	Session		sessions[MAX_SESSIONS] = {0};
	ResGroupAccount account = new_account(rate, sessions, nsessions);
	double		leaves[MAX_SESSIONS];
	double		gives_up[MAX_SESSIONS];
	double		idles[MAX_SESSIONS];
	int64		used = 0;
	int64		now_ns = 0;

	for (int i = 0; i < nsessions; i++)
	{
		leaves[i] = happens(0.3) ? 1 : happens(0.3) ? 0 : pg_prng_double(&prng);
		gives_up[i] = happens(0.5) ? 0 : pg_prng_double(&prng);
		idles[i] = happens(0.5) ? 0 : pg_prng_double(&prng);
	}

	for (int turn = 0; turn < TURNS || used < 10 * bound; turn++)
	{
		Session    *session = next_to_wake(sessions, nsessions);
		int			i = session - sessions;
		int64		lump = happens(0.5) ? max_lump : random_magnitude(1, max_lump);
		int64		first = happens(0.5) ? lump : lump / 10;
		bool		worked;

		now_ns = session->wakes_ns;
		EXPECT(turn < 10000 * TURNS);
		worked = work(&account, session, first);
		if (worked)
		{
			/* The rest is done on a loan, or was drawn and is given back. */
			for (int part = 0; part < 3; part++)
				resgroup_account_draw(&account, &session->tab, (lump - first) / 3, now_ns);
			if (happens(0.2))
				resgroup_account_refund(&account, &session->tab, (lump - first) / 3 * 3, now_ns);
			else
				used += (lump - first) / 3 * 3;
			used += first;
		}
		else if (happens(gives_up[i]))
		{
			resgroup_account_step_aside(&account, &session->tab, now_ns);
			session->wakes_ns = now_ns + 10 * NS_PER_MS;
		}
		else
			continue;

		if (happens(leaves[i]))
		{
			resgroup_account_leave(&account, &session->tab, 0, now_ns);
			resgroup_account_join(&account, &session->tab, now_ns);
		}
		if (happens(idles[i]))
			session->wakes_ns += random_magnitude(1, NS_PER_S);

		EXPECT(account.arrears >= 0 && account.installments >= account.installments_repaid);
		EXPECT(used <= rate * now_ns / NS_PER_S + bound);
	}

	/* Time alone repays everything. */
	now_ns += 2 * (bound / rate + 1) * NS_PER_S;
	for (int i = 0; i < nsessions; i++)
		EXPECT(resgroup_account_owed(&account, &sessions[i].tab, now_ns) == 0);
}

/* While a lump is repaid the others get half the limit, and it is repaid. */
static void
check_others_go_on(double rate)
{
	int			nsessions = pg_prng_int64_range(&prng, 2, MAX_SESSIONS);
	Session		sessions[MAX_SESSIONS] = {0};
	ResGroupAccount account = new_account(rate, sessions, nsessions);
	Session    *debtor = &sessions[0];
	double		lump_s = random_magnitude(10, 30);
	int64		amount = rate * random_magnitude(0.002, 0.04);
	int64		end_ns = lump_s * NS_PER_S;
	int64		others = 0;

	work(&account, debtor, rate * lump_s);
	if (happens(0.5))
	{
		resgroup_account_leave(&account, &debtor->tab, 0, 0);
		debtor->wakes_ns = PG_INT64_MAX;
		for (int i = 1; i < nsessions; i++)
			resgroup_account_join(&account, &sessions[i].tab, 0);
	}

	for (Session *next; (next = next_to_wake(sessions, nsessions))->wakes_ns < end_ns;)
		work(&account, next, amount);

	for (int i = 1; i < nsessions; i++)
		others += sessions[i].used;
	EXPECT(others >= rate * lump_s / 2);
	EXPECT(debtor->used == (int64) (rate * lump_s));

	for (Session *next; (next = next_to_wake(sessions, nsessions))->wakes_ns < 4 * end_ns;)
		work(&account, next, amount);
	EXPECT(account.arrears == 0);
}

/* A member that always works in lumps gets the limit, or a part beside a debtor. */
static void
check_lumpy_member(double rate)
{
	Session		sessions[2] = {0};
	int			nsessions = pg_prng_int64_range(&prng, 1, 2);
	ResGroupAccount account = new_account(rate, sessions, nsessions);
	int64		lump = rate * random_magnitude(0.1, 1);
	double		seconds = 100;

	if (nsessions == 2)
		work(&account, &sessions[1], rate * 10 * seconds);
	for (Session *next; (next = next_to_wake(sessions, nsessions))->wakes_ns < seconds * NS_PER_S;)
		work(&account, next, lump);

	EXPECT(sessions[0].used >= rate * seconds * (nsessions == 1 ? 0.999 : 0.499));
	EXPECT(sessions[0].used <= rate * seconds + lump);
}

/* However many workers one job has, their debts cost a joiner no dues. */
static void
check_workers_of_job(double rate)
{
	ResGroupAccount account = new_account(rate, NULL, 0);
	ResGroupTab tab;

	for (int worker = 0; worker < 100; worker++)
	{
		resgroup_account_join(&account, &tab, 0);
		EXPECT(resgroup_account_owed(&account, &tab, 0) == 0);
		resgroup_account_draw(&account, &tab, 100 * rate, 0);
		resgroup_account_leave(&account, &tab, 1, 0);
	}
}

/* Work at half the limit never waits for being noticed late, and none is free. */
static void
check_backdating(double rate)
{
	Session		session = {0};
	ResGroupAccount account = new_account(rate, &session, 1);
	int64		now_ns = NS_PER_S;
	int64		covered = 0;

	for (int i = 0; i < 100; i++)
	{
		int64		interval_ns = random_magnitude(NS_PER_MS, 190 * NS_PER_MS);
		int64		amount = rate / 2 * interval_ns / NS_PER_S;

		now_ns += interval_ns;
		amount = resgroup_account_backdate(&account, &session.tab, amount, interval_ns, now_ns);
		EXPECT(resgroup_account_draw(&account, &session.tab, amount, now_ns) >= 0);
	}
	for (int i = 0; i < 100; i++)
		covered += (int64) rate - resgroup_account_backdate(&account, &session.tab, rate, NS_PER_S, now_ns);
	EXPECT(covered <= rate / 10 + 1);
}

PG_FUNCTION_INFO_V1(test_account);
Datum
test_account(PG_FUNCTION_ARGS)
{
	pg_prng_seed(&prng, PG_GETARG_INT64(0));

	for (int round = 0; round < PG_GETARG_INT32(1); round++)
	{
		check_no_way_round(random_magnitude(2e5, 1e9));
		check_others_go_on(random_magnitude(2e5, 1e9));
		check_workers_of_job(random_magnitude(2e5, 1e9));
		check_backdating(random_magnitude(2e5, 1e9));
		check_lumpy_member(random_magnitude(2e5, 1e9));
	}
	PG_RETURN_VOID();
}

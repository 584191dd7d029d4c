/*-------------------------------------------------------------------------
 *
 * resgroup_account.c
 *	  A group's account for one rate, and each member's tab on it, as pure
 *	  functions of state and time.
 *
 * Ordinary work is drawn as tickets, which are paid in order.  That would make
 * everyone wait behind a lump: work that could not stop to sleep, or that ran on
 * a loan.  So a member has at most one *step* of unpaid tickets, and the rest of
 * its debt goes to the group's *arrears*, which stand in nobody's way.  Arrears
 * are repaid from the allowance that goes unused, and by a levy on tickets that
 * leaves other members two thirds of the limit.
 *
 * A member keeps a *claim* to its part of the arrears, and starts nothing new
 * until that is repaid.  While it waits it turns the claim into *installments*
 * of a step each.  Those are repaid first and in order, so debtors take turns.
 *
 * A member that leaves abandons its debt to the group.  A few such lumps are
 * tolerated.  Whoever joins while there is more must first repay the excess,
 * its *dues*, or reconnecting would beat the limit.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/core/resgroup_account.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "core_layer.h"

/* Repayment leaves this part of the credit, to cover members' late wake-ups. */
#define CREDIT_TO_RESERVE_RATIO 5

/* How late work can be charged, and still be set against its own time */
#define MAX_BACKDATING_NS (100 * NS_PER_MS)

int64
resgroup_account_credit(const ResGroupAccount *account)
{
	return resgroup_bucket_units_in(&account->allowance, account->terms->credit_ns);
}

int64
resgroup_account_step(const ResGroupAccount *account)
{
	return Max(resgroup_account_credit(account), account->terms->min_step);
}

/* Claims are repaid oldest first; "due" is arrears_repaid when this one is. */
static int64
claim_left(const ResGroupAccount *account, const ResGroupClaim *claim)
{
	int64		left = Min(claim->amount, claim->due - account->arrears_repaid);

	return Max(0, Min(left, account->arrears));
}

static void
reduce_arrears(ResGroupAccount *account, int64 amount)
{
	account->arrears -= amount;

	/* Withdrawals leave later claims' "due" too high; they must not revive. */
	if (account->arrears == 0)
		account->arrears_repaid = Max(account->arrears_repaid, account->last_due);
}

static void
claim_add(ResGroupAccount *account, ResGroupClaim *claim, int64 amount)
{
	if (amount == 0)
		return;
	claim->amount = claim_left(account, claim) + amount;
	account->arrears += amount;
	claim->due = account->arrears_repaid + account->arrears;
	account->last_due = Max(account->last_due, claim->due);
}

/* Take up to so much out of the arrears, unpaid.  Returns how much. */
static int64
claim_withdraw(ResGroupAccount *account, ResGroupClaim *claim, int64 limit)
{
	int64		left = claim_left(account, claim);
	int64		amount = Min(left, limit);

	claim->amount = left - amount;
	claim->due -= amount;
	reduce_arrears(account, amount);
	return amount;
}

/* Repay up to so much of installments, then of arrears.  Returns how much. */
static int64
repay(ResGroupAccount *account, int64 limit)
{
	int64		first = Min(limit, account->installments - account->installments_repaid);
	int64		second = Min(limit - first, account->arrears);

	account->installments_repaid += first;
	account->arrears_repaid += second;
	reduce_arrears(account, second);
	return first + second;
}

/* Bring an account and a tab up to date.  Returns the granted total. */
static int64
settle(ResGroupAccount *account, ResGroupTab *tab, int64 now_ns)
{
	int64		granted = resgroup_bucket_granted(&account->allowance, now_ns);
	int64		unused = granted - account->drawn - resgroup_account_credit(account) / CREDIT_TO_RESERVE_RATIO;
	int64		drawn;

	if (unused > 0)
		account->drawn += repay(account, unused);
	drawn = resgroup_bucket_draw(&account->allowance, account->drawn, 0,
								 account->terms->credit_ns, now_ns);
	account->forfeited = Min(account->forfeited + (drawn - account->drawn),
							 resgroup_bucket_units_in(&account->allowance, MAX_BACKDATING_NS));
	account->drawn = drawn;

	if (tab->epoch != account->epoch)
		*tab = (ResGroupTab)
	{
		.epoch = account->epoch
	};
	tab->unpaid = Max(0, Min(tab->unpaid, tab->ticket - granted));

	/* An installment ahead of ours may have been withdrawn. */
	tab->installment_due = Min(tab->installment_due, account->installments);
	tab->installment = Max(0, Min(tab->installment,
								  tab->installment_due - account->installments_repaid));
	return granted;
}

static int64
excess_abandoned(const ResGroupAccount *account)
{
	return Max(0, claim_left(account, &account->abandoned) -
			   Max(RESGROUP_TOLERATED_LUMPS * account->largest_lump, account->terms->overlooked));
}

static void
take_ticket(ResGroupAccount *account, ResGroupTab *tab, int64 amount)
{
	account->drawn += amount;
	tab->ticket = account->drawn;
	tab->unpaid += amount;
}

/* Change the rate from now on.  Lifting the limit forgives every debt. */
void
resgroup_account_set_rate(ResGroupAccount *account, double units_per_s, int64 now_ns)
{
	ResGroupTab nobody = {0};

	settle(account, &nobody, now_ns);
	if (units_per_s == 0)
		*account = (ResGroupAccount)
	{
		.terms = account->terms,.epoch = account->epoch + 1
	};
	resgroup_bucket_set_rate(&account->allowance, account->drawn, units_per_s, now_ns);
}

/* All that the group owes; if negative, its saved credit, without any bound */
int64
resgroup_account_debt(const ResGroupAccount *account, int64 now_ns)
{
	if (!resgroup_bucket_is_limited(&account->allowance))
		return 0;
	return account->drawn + account->arrears + account->installments - account->installments_repaid -
		resgroup_bucket_granted(&account->allowance, now_ns);
}

/* How long the account must go unused to be as good as new */
int64
resgroup_account_rest_ns(const ResGroupAccount *account, int64 now_ns)
{
	const ResGroupAllowance *allowance = &account->allowance;

	return resgroup_bucket_wait_ns(allowance,
								   resgroup_bucket_granted(allowance, now_ns) +
								   resgroup_account_debt(account, now_ns) + resgroup_account_credit(account),
								   now_ns);
}

/* Start afresh, with as much credit or debt as takes rest_ns to make good. */
void
resgroup_account_reopen(ResGroupAccount *account, double units_per_s, int64 rest_ns, int64 now_ns)
{
	int64		debt;

	resgroup_account_set_rate(account, 0, now_ns);
	resgroup_account_set_rate(account, units_per_s, now_ns);

	debt = resgroup_bucket_units_in(&account->allowance, rest_ns) - resgroup_account_credit(account);
	if (debt > 0)
		claim_add(account, &account->abandoned, debt);
	else
		account->allowance.total -= debt;
}

void
resgroup_account_join(ResGroupAccount *account, ResGroupTab *tab, int64 now_ns)
{
	*tab = (ResGroupTab)
	{
		0
	};
	settle(account, tab, now_ns);
	tab->dues = excess_abandoned(account);
}

/*
 * Work that is noticed late, and was done over interval_ns, would have used
 * allowance that has been forfeited since.  Returns what remains to be drawn.
 */
int64
resgroup_account_backdate(ResGroupAccount *account, ResGroupTab *tab, int64 amount,
						  int64 interval_ns, int64 now_ns)
{
	int64		covered = resgroup_bucket_units_in(&account->allowance, interval_ns);

	settle(account, tab, now_ns);
	covered = Min(Min(covered, amount), account->forfeited);
	account->forfeited -= covered;
	return amount - covered;
}

/* Charge work.  Returns the credit that is left, negative if it must wait. */
int64
resgroup_account_draw(ResGroupAccount *account, ResGroupTab *tab, int64 amount,
					  int64 now_ns)
{
	int64		granted = settle(account, tab, now_ns);
	int64		previous_ticket = tab->ticket;
	int64		ticketed;

	if (!resgroup_bucket_is_limited(&account->allowance))
		return PG_INT64_MAX;

	ticketed = Min(amount, Max(granted - account->drawn, 0) +
				   Max(resgroup_account_step(account) - tab->unpaid, 0));
	if (ticketed > 0)
	{
		take_ticket(account, tab, ticketed + repay(account, (ticketed + 1) / 2));
		if (account->terms->evens_head_start)
			tab->ticket += resgroup_bucket_give_way(&tab->head_start, ticketed,
													tab->ticket - Max(granted, previous_ticket),
													resgroup_account_credit(account));
	}
	claim_add(account, &tab->claim, amount - ticketed);

	if (tab->installment > 0 || claim_left(account, &tab->claim) > 0 || tab->dues > 0)
		return -1;
	return granted - account->drawn;
}

/* Give back what was drawn and not used. */
void
resgroup_account_refund(ResGroupAccount *account, ResGroupTab *tab, int64 amount,
						int64 now_ns)
{
	/* What was drawn before the limit was last lifted is not in the account. */
	if (tab->epoch != account->epoch || tab->ticket == 0)
		return;

	settle(account, tab, now_ns);
	amount -= claim_withdraw(account, &tab->claim, amount);
	account->drawn -= amount;
	tab->ticket -= amount;
	tab->unpaid = Max(0, tab->unpaid - amount);
}

/* All that resgroup_account_wait_ns() would wait for */
int64
resgroup_account_owed(ResGroupAccount *account, ResGroupTab *tab, int64 now_ns)
{
	settle(account, tab, now_ns);
	tab->dues = Min(tab->dues, excess_abandoned(account));
	return tab->unpaid + tab->installment + claim_left(account, &tab->claim) + tab->dues;
}

/*
 * Pay off a tab until its claim is down to "keep".  Returns zero when that is
 * done, and otherwise the least time after which it can be.
 */
int64
resgroup_account_wait_ns(ResGroupAccount *account, ResGroupTab *tab, int64 keep,
						 int64 now_ns)
{
	const ResGroupAllowance *allowance = &account->allowance;

	for (;;)
	{
		int64		granted = settle(account, tab, now_ns);
		int64		step = resgroup_account_step(account);
		int64		left;
		int64		amount;

		if (tab->ticket > granted)
			return resgroup_bucket_wait_ns(allowance, tab->ticket, now_ns);
		if (tab->installment > 0)
			return resgroup_bucket_wait_ns(allowance,
										   account->drawn + resgroup_account_credit(account) / CREDIT_TO_RESERVE_RATIO +
										   tab->installment_due - account->installments_repaid,
										   now_ns);

		tab->dues = Min(tab->dues, excess_abandoned(account));
		if ((left = claim_left(account, &tab->claim) - keep) > 0)
			amount = claim_withdraw(account, &tab->claim, Min(left, step));
		else if ((left = tab->dues) > 0)
			tab->dues -= amount = claim_withdraw(account, &account->abandoned, Min(left, step));
		else
			return 0;

		if (left <= step)
			take_ticket(account, tab, amount);
		else
		{
			tab->installment = amount;
			tab->installment_due = account->installments += amount;
		}
	}
}

/* The member has stopped waiting, so get its debt out of the others' way. */
void
resgroup_account_step_aside(ResGroupAccount *account, ResGroupTab *tab, int64 now_ns)
{
	settle(account, tab, now_ns);
	account->drawn -= tab->unpaid;
	account->installments -= tab->installment;
	claim_add(account, &tab->claim, tab->unpaid + tab->installment);
	tab->ticket = tab->unpaid = tab->installment = 0;
}

/* Debts that are left in a row with the same "job", unless 0, are one lump. */
void
resgroup_account_leave(ResGroupAccount *account, ResGroupTab *tab, uint32 job,
					   int64 now_ns)
{
	int64		debt;

	resgroup_account_step_aside(account, tab, now_ns);
	debt = claim_withdraw(account, &tab->claim, PG_INT64_MAX);
	if (job != 0 && debt > 0)
	{
		account->job_debt = debt + (job == account->job ? account->job_debt : 0);
		account->job = job;
	}
	account->largest_lump = Min(account->largest_lump, claim_left(account, &account->abandoned));
	account->largest_lump = Max(account->largest_lump, job != 0 && debt > 0 ? account->job_debt : debt);
	claim_add(account, &account->abandoned, debt);
}

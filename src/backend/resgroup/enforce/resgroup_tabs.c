/*-------------------------------------------------------------------------
 *
 * resgroup_tabs.c
 *	  This process's tabs: one on every account that limits it.
 *
 * For one rate those are the accounts of its chain's links, for WAL those that
 * replication lag paces, and for background work the disk's.  Work is drawn from
 * all alike, and is paid for when the slowest has been.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/enforce/resgroup_tabs.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "enforce_layer.h"

/* After a child's last draw, a parent's own members take turns for this long. */
#define CHILD_SEEN_NS (1 * NS_PER_S)

typedef struct Tab
{
	ResGroupRate *rate;
	ResGroupHandle link;		/* with no OID for the disk */
	ResGroupOption option;		/* that we blame for a wait */
	ResGroupFlow *flow;			/* of our child, if we come from one */
	double		weight;
	double		tag;			/* see resgroup_fairness.c */
	int64		tagged_ns;
	ResGroupTab owing;
} Tab;

typedef struct Tabs
{
	int			count;
	Tab		   *slowest;		/* in the last wait */

	/* Each link's account, each group's paced WAL, and the disk's */
	Tab			tabs[2 * RESGROUP_MAX_LIMITING + 1];
} Tabs;

/* Of all slots, when we last looked, and the sum of those of our links */
uint32		ResGroupTabsVersion;
static uint32 links_version;

static Tabs tabs_of[RESGROUP_NUM_RATES];

/* A dropped group's account may be another's by now. */
#define foreach_tab(tab, rate) \
	for (Tab *tab = tabs_of[rate].tabs; tab < tabs_of[rate].tabs + tabs_of[rate].count; tab++) \
		if (tab->link.slot->groupid == tab->link.groupid)

static ResGroupAccount *
lock_account(Tab *tab)
{
	SpinLockAcquire(&tab->rate->mutex);
	return &tab->rate->account;
}

static void
unlock_account(Tab *tab)
{
	SpinLockRelease(&tab->rate->mutex);
}

static uint32
sum_versions(void)
{
	ResGroupChain *chain = MyResGroupChain;
	uint32		sum = 0;

	for (int i = 0; i < chain->nlinks; i++)
		sum += pg_atomic_read_u32(&chain->links[i].slot->version);
	if (chain->pool == RESGROUP_POOL_BACKGROUND)
		sum += pg_atomic_read_u32(&ResGroupDiskSlot->version);
	return sum;
}

bool
resgroup_tabs_links_changed(void)
{
	uint32		version = pg_atomic_read_u32(&ResGroupCtl->version);

	pg_read_barrier();
	if (MyResGroupChain->nlinks > 0 && sum_versions() != links_version)
		return true;
	ResGroupTabsVersion = version;
	return false;
}

/* Keep our tab on an account, or open one.  The first *kept are wanted. */
static void
keep_tab(ResGroupResource rate, int *kept, Tab *wanted, int64 now_ns)
{
	Tabs	   *tabs = &tabs_of[rate];
	Tab		   *tab = &tabs->tabs[*kept];
	Tab		   *end = tabs->tabs + tabs->count;

	while (tab < end && tab->rate != wanted->rate)
		tab++;

	if (tab < end)
	{
		wanted->owing = tab->owing;
		wanted->tag = tab->tag;
		wanted->tagged_ns = tab->tagged_ns;
	}
	else
	{
		resgroup_account_join(lock_account(wanted), &wanted->owing, now_ns);
		wanted->tag = wanted->flow && wanted->flow->level == &wanted->rate->level ? wanted->flow->tag : 0;
		wanted->tagged_ns = now_ns;
		unlock_account(wanted);
		tabs->count++;
	}
	*tab = tabs->tabs[*kept];
	tabs->tabs[(*kept)++] = *wanted;
}

static void
keep_tabs_of_link(int *kept, ResGroupHandle link, uint32 limited, ResGroupSlot *child, int64 now_ns)
{
	bool		is_disk = (link.slot == ResGroupDiskSlot);

	for (int rate = 0; rate < RESGROUP_NUM_RATES; rate++)
	{
		if (limited & (1 << rate))
		{
			Tab			tab = {
				.rate = &link.slot->rates[rate],
				.link = link,
				.option = is_disk ? RESGROUP_OPT_PRIORITY : ResGroupResources[rate].option,
				.flow = !child ? NULL : is_disk ? &child->disk_flows[rate] : &child->parent_flows[rate],
				.weight = child ? resgroup_slot_weight(child) : RESGROUP_DEFAULT_WEIGHT,
			};

			keep_tab(rate, &kept[rate], &tab, now_ns);
		}
	}
	if (limited & RESGROUP_PACED_WAL_BIT)
	{
		Tab			tab = {
			.rate = &link.slot->paced_wal,
			.link = link,
			.option = RESGROUP_OPT_MAX_REPLICATION_LAG,
			.weight = RESGROUP_DEFAULT_WEIGHT,
		};

		keep_tab(RESGROUP_WAL, &kept[RESGROUP_WAL], &tab, now_ns);
	}
}

/* Open tabs, or bring them up to date.  Returns the set of rates that have any. */
uint32
resgroup_tabs_open(int64 now_ns)
{
	ResGroupChain *chain = MyResGroupChain;
	int			kept[RESGROUP_NUM_RATES] = {0};
	uint32		limited_rates = 0;

	ResGroupTabsVersion = pg_atomic_read_u32(&ResGroupCtl->version);
	pg_read_barrier();
	links_version = sum_versions();
	pg_read_barrier();

	for (int i = 0; i < chain->nlinks; i++)
	{
		uint32		limited = pg_atomic_read_u32(&chain->links[i].slot->limited_rates);
		int			child = i < chain->nlimiting ? chain->child_of[i] : -1;

		if (i >= chain->nlimiting)
			limited &= RESGROUP_PACED_WAL_BIT;
		if (limited != 0 && resgroup_handle_is_live(chain->links[i]))
			keep_tabs_of_link(kept, chain->links[i], limited,
							  child < 0 ? NULL : chain->links[child].slot, now_ns);
	}
	if (chain->pool == RESGROUP_POOL_BACKGROUND)
	{
		ResGroupHandle disk = {InvalidOid, ResGroupDiskSlot};

		keep_tabs_of_link(kept, disk, pg_atomic_read_u32(&disk.slot->limited_rates),
						  chain->lane_parent, now_ns);
	}

	for (int rate = 0; rate < RESGROUP_NUM_RATES; rate++)
	{
		tabs_of[rate].count = kept[rate];
		tabs_of[rate].slowest = NULL;
		limited_rates |= (kept[rate] > 0) << rate;
	}
	return limited_rates;
}

/* Abandon our debts; see resgroup_account_leave(). */
void
resgroup_tabs_close(uint32 job, int64 now_ns)
{
	for (int rate = 0; rate < RESGROUP_NUM_RATES; rate++)
	{
		foreach_tab(tab, rate)
		{
			resgroup_account_leave(lock_account(tab), &tab->owing, job, now_ns);
			unlock_account(tab);
		}
		tabs_of[rate].count = 0;
		tabs_of[rate].slowest = NULL;
	}
}

/* What the tightest limit grants in a stretch of time; it may be changing. */
int64
resgroup_tabs_units_in(ResGroupResource rate, int64 duration_ns)
{
	int64		least = PG_INT64_MAX;

	foreach_tab(tab, rate)
	{
		ResGroupAllowance allowance = tab->rate->account.allowance;

		if (resgroup_bucket_is_limited(&allowance))
			least = Min(least, resgroup_bucket_units_in(&allowance, duration_ns));
	}
	return least;
}

/* The caller has locked the account.  A group with no busy child needs none. */
static ResGroupFlow *
flow_of(Tab *tab, int64 now_ns)
{
	if (!resgroup_bucket_is_limited(&tab->rate->account.allowance))
		return NULL;
	if (tab->flow != NULL)
	{
		tab->rate->child_drew_ns = now_ns;
		return tab->flow;
	}
	return now_ns - tab->rate->child_drew_ns < CHILD_SEEN_NS ? &tab->rate->own_flow : NULL;
}

/*
 * Charge work, which was done over the last backdate_ns if that is not zero.
 * Returns the least credit that is left, negative if we must wait.
 */
int64
resgroup_tabs_draw(ResGroupResource rate, int64 amount, int64 backdate_ns, int64 now_ns)
{
	int64		least = PG_INT64_MAX;

	foreach_tab(tab, rate)
	{
		ResGroupAccount *account = lock_account(tab);
		ResGroupFlow *flow = flow_of(tab, now_ns);
		int64		due = backdate_ns == 0 ? amount :
			resgroup_account_backdate(account, &tab->owing, amount, backdate_ns, now_ns);
		int64		credit;

		if (flow != NULL)
		{
			tab->tag = resgroup_fairness_tag(&tab->rate->level, flow, account, due, tab->weight, now_ns);
			tab->tagged_ns = now_ns;
		}
		credit = resgroup_account_draw(account, &tab->owing, due, now_ns);
		least = Min(least, flow != NULL && tab->tag > tab->rate->level.height ? -1 : credit);
		unlock_account(tab);
	}
	return least;
}

void
resgroup_tabs_refund(ResGroupResource rate, int64 amount, int64 now_ns)
{
	foreach_tab(tab, rate)
	{
		ResGroupAccount *account = lock_account(tab);
		ResGroupFlow *flow = flow_of(tab, now_ns);

		resgroup_account_refund(account, &tab->owing, amount, now_ns);
		if (flow != NULL)
		{
			flow->tag -= amount / tab->weight;
			tab->tag -= amount / tab->weight;
		}
		unlock_account(tab);
	}
}

int64
resgroup_tabs_owed(ResGroupResource rate, int64 now_ns)
{
	int64		most = 0;

	foreach_tab(tab, rate)
	{
		int64		owed = resgroup_account_owed(lock_account(tab), &tab->owing, now_ns);
		double		ahead = (tab->tag - tab->rate->level.height) * tab->weight;

		unlock_account(tab);
		most = Max(most, Max(owed, (int64) ahead));
	}
	return most;
}

/* Time to wait before our debts of one rate may be down to "keep" */
int64
resgroup_tabs_wait_ns(ResGroupResource rate, int64 keep, int64 now_ns)
{
	int64		longest_ns = 0;

	foreach_tab(tab, rate)
	{
		ResGroupAccount *account = lock_account(tab);
		int64		wait_ns = resgroup_account_wait_ns(account, &tab->owing, keep, now_ns);

		if (wait_ns == 0 && keep == 0)
			wait_ns = resgroup_fairness_wait_ns(&tab->rate->level, account, tab->tag,
												now_ns - tab->tagged_ns, now_ns);
		unlock_account(tab);

		MyResGroupProc->repays_lump |= (tab->owing.installment > 0);
		if (wait_ns > longest_ns)
		{
			longest_ns = wait_ns;
			tabs_of[rate].slowest = tab;
		}
	}
	return longest_ns;
}

/* Tell the views which limit we are about to wait for. */
void
resgroup_tabs_blame(ResGroupResource rate)
{
	Tab		   *tab = tabs_of[rate].slowest;

	if (tab == NULL)
		return;
	MyResGroupProc->held_back_by =
		tab->link.slot == ResGroupDiskSlot ? MyResGroupChain->lane_parent : tab->link.slot;
	MyResGroupProc->held_back_by_option = tab->option;
}

void
resgroup_tabs_step_aside(int64 now_ns)
{
	for (int rate = 0; rate < RESGROUP_NUM_RATES; rate++)
	{
		foreach_tab(tab, rate)
		{
			resgroup_account_step_aside(lock_account(tab), &tab->owing, now_ns);
			unlock_account(tab);
		}
	}
}

void
resgroup_tabs_end_xact(void)
{
	for (int rate = 0; rate < RESGROUP_NUM_RATES; rate++)
	{
		foreach_tab(tab, rate)
			tab->owing.head_start = 0;
	}
}

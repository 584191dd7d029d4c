/*-------------------------------------------------------------------------
 *
 * core_layer.h
 *	  Arithmetic, the tables of options, and the interrupt flags.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/core/core_layer.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef CORE_LAYER_H
#define CORE_LAYER_H

#include <math.h>

#include "access/attnum.h"
#include "miscadmin.h"
#include "portability/instr_time.h"
#include "resgroup/resgroup.h"

typedef enum ResGroupOption
{
#define RESGROUP_OPTION(symbol, name, kind, attnum) symbol,
#include "resgroup/resgroup_optionlist.h"
#undef RESGROUP_OPTION
	RESGROUP_NUM_OPTIONS
} ResGroupOption;

/* Decides how a value is written, checked and described.  0 is always "unset". */
typedef enum ResGroupOptionKind
{
	RESGROUP_KIND_CORES,
	RESGROUP_KIND_KB_PER_S,
	RESGROUP_KIND_SIZE,			/* in kB of 1024 bytes, like work_mem */
	RESGROUP_KIND_COUNT,
	RESGROUP_KIND_MS,
	RESGROUP_KIND_WEIGHT,
	RESGROUP_KIND_PRIORITY,
	RESGROUP_KIND_GROUP,		/* an OID */
	RESGROUP_KIND_PER,
} ResGroupOptionKind;

typedef enum ResGroupPriority
{
	RESGROUP_PRIORITY_NORMAL,
	RESGROUP_PRIORITY_BACKGROUND,
} ResGroupPriority;

/* Who gets a group's limits for itself */
typedef enum ResGroupPer
{
	RESGROUP_PER_GROUP,
	RESGROUP_PER_ROLE,
	RESGROUP_PER_DATABASE,
	RESGROUP_PER_SESSION,
	RESGROUP_PER_KEY,
} ResGroupPer;

/* The most groups from one up to its root */
#define RESGROUP_MAX_DEPTH 6

/* The weight of a group that needs one and has none */
#define RESGROUP_DEFAULT_WEIGHT 100

/* as in EDB's manual: a block is 8.192 kB */
#define RESGROUP_BYTES_PER_KB 1000

typedef struct ResGroupOptionDef
{
	const char *name;
	ResGroupOptionKind kind;
	double		max;
	AttrNumber	attnum;			/* its catalog column, if not rgrpoptions */
} ResGroupOptionDef;

typedef struct ResGroupResourceDef
{
	const char *name;			/* in the statistics */
	ResGroupOption option;		/* the one that limits it */
	int			scale;			/* charged units in one unit of that option */
	uint32		wait_event;
} ResGroupResourceDef;

/* A row of the catalog */
typedef struct ResGroupRow
{
	Oid			groupid;
	NameData	name;
	double		options[RESGROUP_NUM_OPTIONS];
	bool		has_unknown_options;
} ResGroupRow;

static inline int64
resgroup_now_ns(void)
{
	instr_time	now;

	INSTR_TIME_SET_CURRENT(now);
	return INSTR_TIME_GET_NANOSEC(now);
}

/* Move an average, taken over period_ns, towards a value that held for a while. */
static inline double
resgroup_smooth(double average, double value, int64 elapsed_ns, int64 period_ns)
{
	return average + (value - average) * -expm1(-(double) elapsed_ns / period_ns);
}

/* resgroup_bucket.c */
/* Faster rates count as this one, so that totals fit an int64 for 17 years. */
#define RESGROUP_MAX_UNITS_PER_S	17179869184.0

/* The total that a group has been granted, as a function of time */
typedef struct ResGroupAllowance
{
	double		units_per_ns;	/* 0 means no limit */
	int64		since_ns;
	int64		total;			/* at since_ns */
} ResGroupAllowance;

static inline bool
resgroup_bucket_is_limited(const ResGroupAllowance *allowance)
{
	return allowance->units_per_ns > 0;
}

extern int64 resgroup_bucket_units_in(const ResGroupAllowance *allowance,
									  int64 duration_ns);
extern int64 resgroup_bucket_granted(const ResGroupAllowance *allowance,
									 int64 now_ns);
extern int64 resgroup_bucket_draw(const ResGroupAllowance *allowance,
								  int64 drawn, int64 amount,
								  int64 credit_ns, int64 now_ns);
extern int64 resgroup_bucket_give_way(int64 *head_start, int64 amount,
									  int64 unpaid, int64 credit);
extern int64 resgroup_bucket_wait_ns(const ResGroupAllowance *allowance,
									 int64 ticket, int64 now_ns);
extern void resgroup_bucket_set_rate(ResGroupAllowance *allowance, int64 drawn,
									 double units_per_s, int64 now_ns);

/* resgroup_account.c */
#define RESGROUP_TOLERATED_LUMPS 8

typedef struct ResGroupTerms
{
	int64		credit_ns;		/* saved credit, in time's worth of the limit */
	int64		min_step;		/* a step is the credit, or at least this */
	int64		overlooked;		/* abandoned debt that costs joiners no dues */
	bool		evens_head_start;	/* see resgroup_bucket_give_way() */
} ResGroupTerms;

typedef struct ResGroupClaim
{
	int64		amount;
	int64		due;
} ResGroupClaim;

typedef struct ResGroupAccount
{
	const ResGroupTerms *terms;
	uint32		epoch;			/* counts the times that debts were forgiven */
	uint32		job;			/* the last to abandon a debt, and its sum */
	int64		job_debt;
	ResGroupAllowance allowance;
	int64		drawn;
	int64		forfeited;		/* lately, for want of use */
	int64		arrears;		/* outstanding, other than installments */
	int64		arrears_repaid;
	int64		last_due;		/* of any claim */
	int64		installments;
	int64		installments_repaid;
	ResGroupClaim abandoned;
	int64		largest_lump;	/* in that */
} ResGroupAccount;

typedef struct ResGroupTab
{
	uint32		epoch;
	int64		ticket;			/* the latest */
	int64		unpaid;			/* our own part of what is ahead of it */
	int64		head_start;		/* saved credit that this transaction took */
	ResGroupClaim claim;
	int64		installment;	/* what is left of the present one */
	int64		installment_due;
	int64		dues;
} ResGroupTab;

extern void resgroup_account_set_rate(ResGroupAccount *account, double units_per_s, int64 now_ns);
extern int64 resgroup_account_credit(const ResGroupAccount *account);
extern int64 resgroup_account_step(const ResGroupAccount *account);
extern int64 resgroup_account_debt(const ResGroupAccount *account, int64 now_ns);
extern int64 resgroup_account_rest_ns(const ResGroupAccount *account, int64 now_ns);
extern void resgroup_account_reopen(ResGroupAccount *account, double units_per_s, int64 rest_ns,
									int64 now_ns);
extern void resgroup_account_join(ResGroupAccount *account, ResGroupTab *tab, int64 now_ns);
extern int64 resgroup_account_backdate(ResGroupAccount *account, ResGroupTab *tab, int64 amount,
									   int64 interval_ns, int64 now_ns);
extern int64 resgroup_account_draw(ResGroupAccount *account, ResGroupTab *tab,
								   int64 amount, int64 now_ns);
extern void resgroup_account_refund(ResGroupAccount *account, ResGroupTab *tab,
									int64 amount, int64 now_ns);
extern int64 resgroup_account_owed(ResGroupAccount *account, ResGroupTab *tab, int64 now_ns);
extern int64 resgroup_account_wait_ns(ResGroupAccount *account, ResGroupTab *tab,
									  int64 keep, int64 now_ns);
extern void resgroup_account_step_aside(ResGroupAccount *account, ResGroupTab *tab, int64 now_ns);
extern void resgroup_account_leave(ResGroupAccount *account, ResGroupTab *tab, uint32 job,
								   int64 now_ns);

/* resgroup_fairness.c */

/* Of a parent's rate; in units of work for each unit of weight */
typedef struct ResGroupLevel
{
	double		height;
	int64		granted;		/* the account's total when it last rose */
	double		top_weight;		/* the greatest that has drawn lately */
	int64		top_seen_ns;
} ResGroupLevel;

/* What one child has drawn of it */
typedef struct ResGroupFlow
{
	const ResGroupLevel *level;
	double		tag;
} ResGroupFlow;

extern double resgroup_fairness_tag(ResGroupLevel *level, ResGroupFlow *flow,
									const ResGroupAccount *account,
									int64 amount, double weight, int64 now_ns);
extern int64 resgroup_fairness_wait_ns(ResGroupLevel *level, const ResGroupAccount *account,
									   double tag, int64 waited_ns, int64 now_ns);

/* resgroup_headroom.c */

/* Background work gets this much on a full machine, so that it always ends. */
#define RESGROUP_FLOOR_CORES 0.02

typedef struct ResGroupMachine
{
	int			cores;			/* that we may run on */
	double		quota;			/* in cores; 0 for none */
} ResGroupMachine;

typedef struct ResGroupHeadroom
{
	int64		sampled_ns;
	int			seen_clients;	/* that seemed to run then */
	int			clients;		/* the same without the phantoms */
	int			phantoms;
	double		demand;			/* the average of "clients" */
	int64		hold_until_ns;

	/* Over the last window of the kernel's count, in cores */
	double		others;			/* used by all but background work */
	double		server;			/* of that, by the server, as sampled */

	/* The window under way */
	int64		window_ns;
	double		window_running_ns;
	int			window_min_clients;
} ResGroupHeadroom;

extern void resgroup_headroom_sample(ResGroupHeadroom *headroom, int clients, int helpers,
									 bool client_came, int64 now_ns);
extern void resgroup_headroom_hold(int64 *until_ns, int64 now_ns);
extern void resgroup_headroom_measure(ResGroupHeadroom *headroom, double others);
extern bool resgroup_headroom_has_clients(const ResGroupHeadroom *headroom);
extern double resgroup_headroom_allowance(const ResGroupHeadroom *headroom,
										  const ResGroupMachine *machine);

/* resgroup_interrupt.c */
/* Not SIGVTALRM, which code in Perl or Python may borrow and leave fatal */
#define RESGROUP_TICK_SIGNAL (SIGRTMIN + 5)

typedef enum ResGroupRequest
{
	RESGROUP_REQUEST_TICK,		/* look at the CPU clock and at the group */
	RESGROUP_REQUEST_SLEEP,		/* pay a debt, at the next safe point */
	RESGROUP_REQUEST_PLACE,		/* get a place, at the next safe point */
	RESGROUP_REQUEST_TIMER,		/* arm the timer, once a statement runs */
	RESGROUP_REQUEST_RELOAD,	/* the configuration file names another group */
	RESGROUP_REQUEST_REGROUP,	/* we were moved, or a group of ours changed */
	RESGROUP_REQUEST_MEMORY,	/* compare what we hold with the limits */
	RESGROUP_NUM_REQUESTS
} ResGroupRequest;

extern PGDLLIMPORT volatile sig_atomic_t ResGroupRequests[RESGROUP_NUM_REQUESTS];

extern void resgroup_interrupt_request(ResGroupRequest request);
extern void resgroup_interrupt_note(ResGroupRequest request);
extern bool resgroup_interrupt_take(ResGroupRequest request);
extern void resgroup_interrupt_retry(void);
extern void resgroup_interrupt_served(void);

/* resgroup_options.c */
extern PGDLLIMPORT const ResGroupOptionDef ResGroupOptions[];
extern PGDLLIMPORT const ResGroupResourceDef ResGroupResources[];

extern bool resgroup_option_find(const char *name, size_t length, ResGroupOption *option);
extern const char *const *resgroup_option_words(ResGroupOption option);
extern bool resgroup_option_find_word(ResGroupOption option, const char *word, double *value);
extern bool resgroup_option_is_valid(ResGroupOption option, double value);
extern char *resgroup_option_encode(ResGroupOption option, double value);
extern bool resgroup_option_decode(const char *stored, double *options);

/* resgroup_scheduler.c */
typedef enum ResGroupPoolKind
{
	RESGROUP_POOL_NONE,
	RESGROUP_POOL_WEIGHTED,
	RESGROUP_POOL_BACKGROUND,
	RESGROUP_NUM_POOLS
} ResGroupPoolKind;

/* A group, to the scheduler */
typedef struct ResGroupShare
{
	/* set by the caller */
	ResGroupPoolKind pool;
	double		weight;
	int			max_lanes;		/* that its CPU limit needs; 0 for any number */
	int64		used_us;

	double		virtual_us;
	double		use;			/* in cores */
	double		demand;			/* members that want a core, on average */
	int64		counted_ns;		/* when it was last in a census */
	double		allowed;		/* in cores, if all that are active contend */
	int64		yielded_ns;		/* when a member last was to yield */
	bool		is_light;
	bool		was_capped;		/* by max_lanes, in the last decision */

	/* counts of its tasks, in one decision */
	int			contenders;
	int			yielders;
	int			ranked;
	int			running;
} ResGroupShare;

/* In the order in which a group's members get its lanes */
typedef enum ResGroupStanding
{
	RESGROUP_TASK_UNSTOPPABLE,	/* was told to yield, and runs on */
	RESGROUP_TASK_RUNNING,
	RESGROUP_TASK_YIELDING,
	RESGROUP_TASK_HAD_TURN,		/* set by the scheduler */
} ResGroupStanding;

/* A member that runs, or would like to */
typedef struct ResGroupTask
{
	int			id;
	ResGroupShare *share;
	ResGroupStanding standing;
	int64		since_ns;		/* when it began to run or to yield */
	double		key;
	bool		runs;			/* the decision */
} ResGroupTask;

typedef struct ResGroupPool
{
	double		clock_us;		/* in virtual time */
	double		cores;			/* for its lanes, since the last decision */
	double		saved_us;		/* for a fraction of a lane */
	bool		fraction_open;
	int64		shared_until_ns;

	/* Light groups as last seen: a tenant is in a census only while it runs. */
	double		light_use;
	double		light_weight;
	int64		light_until_ns;
} ResGroupPool;

typedef struct ResGroupScheduler
{
	ResGroupMachine machine;
	ResGroupHeadroom headroom;
	ResGroupPool pools[RESGROUP_NUM_POOLS];
	int64		decided_ns;
	int64		neighbours_until_ns;
	int			background_lanes;
} ResGroupScheduler;

/* What the server's processes are doing at one moment */
typedef struct ResGroupCensus
{
	ResGroupShare **shares;		/* of every process that uses lanes */
	int			nshares;
	ResGroupTask *tasks;
	int			ntasks;

	/* running now */
	int			clients;		/* all but background work and helpers */
	int			outsiders;		/* those clients that use no lanes */
	int			helpers;

	/* has begun a statement since the last census */
	bool		client_came;
	bool		outsider_came;
} ResGroupCensus;

extern bool resgroup_scheduler_is_active(const ResGroupShare *share);
extern void resgroup_scheduler_decide(ResGroupScheduler *scheduler, ResGroupCensus *census,
									  int64 now_ns);

/* Has an outsider or a light group been at work lately? */
static inline bool
resgroup_scheduler_has_neighbours(const ResGroupScheduler *scheduler, int64 now_ns)
{
	return now_ns < scheduler->neighbours_until_ns;
}

#endif							/* CORE_LAYER_H */

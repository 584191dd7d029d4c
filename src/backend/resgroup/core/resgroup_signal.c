/*-------------------------------------------------------------------------
 *
 * resgroup_signal.c
 *	  Whether neighbours wait too long for the disk, as pure functions.
 *
 * A wait is late if it is over the target, which is a multiple of what is usual
 * without the job.  A few late waits are tolerated.  A client that is stuck sends
 * no further requests, so one wait can show a stall, and that is harm at once.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/core/resgroup_signal.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "steering_core.h"

#define BUCKETS_PER_OCTAVE	3

/* The scheduler alone can add this much to a wait. */
#define SLACK_NS			(650 * NS_PER_US)
#define TARGET_TO_USUAL_RATIO 2
#define TARGET_IF_UNKNOWN_NS (2 * NS_PER_MS)

/* The fraction of waits that may be late, and how much more makes harm */
#define TOLERANCE			0.004
#define HARMFUL_WAITS		2.5
#define HARMFUL_STALL_NS	(5 * NS_PER_MS)

/* Beyond this, a wait is more than late. */
#define STALL_TO_TARGET_RATIO 4

#define WAIT_RATE_NS		(500 * NS_PER_MS)

/* A batch ends with so many waits, or with fewer after a while. */
#define FULL_BATCH			64
#define MAX_BATCH_NS		(300 * NS_PER_MS)

/* Each full batch lowers what is usual this far towards it, and noise by this. */
#define USUAL_STEP			0.25
#define NOISE_DECAY			0.98

int
resgroup_signal_bucket(int64 wait_ns)
{
	double		octaves = log2((double) Max(wait_ns, RESGROUP_LEAST_WAIT_NS) / RESGROUP_LEAST_WAIT_NS);

	return Min((int) (octaves * BUCKETS_PER_OCTAVE), RESGROUP_WAIT_BUCKETS - 1);
}

static int64
top_of_bucket_ns(int bucket)
{
	return RESGROUP_LEAST_WAIT_NS * exp2((bucket + 1.0) / BUCKETS_PER_OCTAVE);
}

/* For how long a wait that ends now was overdue, while no other ended */
int64
resgroup_signal_stall_ns(int64 began_ns, int64 target_ns, int64 last_ended_ns, int64 now_ns)
{
	return Max(now_ns - Max(began_ns + target_ns, last_ended_ns), 0);
}

static int
count_from(const ResGroupWaits *waits, int first_bucket)
{
	int			count = 0;

	for (int bucket = first_bucket; bucket < RESGROUP_WAIT_BUCKETS; bucket++)
		count += waits->counts[bucket];
	return count;
}

int
resgroup_signal_count(const ResGroupWaits *waits)
{
	return count_from(waits, 0);
}

static int64
quantile_ns(const ResGroupWaits *waits, double fraction)
{
	double		left = fraction * resgroup_signal_count(waits);
	int			bucket = 0;

	while ((left -= waits->counts[bucket]) > 0)
		bucket++;
	return top_of_bucket_ns(bucket);
}

/* At least SLACK_NS */
int64
resgroup_signal_target_ns(const ResGroupSignal *signal)
{
	if (signal->usual_ns == 0)
		return TARGET_IF_UNKNOWN_NS;
	return Max(TARGET_TO_USUAL_RATIO * signal->usual_ns + SLACK_NS, signal->noise_ns);
}

void
resgroup_signal_new_batch(ResGroupSignal *signal, int64 now_ns)
{
	memset(&signal->batch, 0, sizeof(signal->batch));
	signal->batch_began_ns = now_ns;
}

void
resgroup_signal_learn(ResGroupSignal *signal, const ResGroupWaits *waits, ResGroupLesson lesson,
					  int64 now_ns)
{
	int			count;
	int64		usual_ns;

	for (int bucket = 0; bucket < RESGROUP_WAIT_BUCKETS; bucket++)
		signal->batch.counts[bucket] += waits->counts[bucket];
	count = resgroup_signal_count(&signal->batch);
	if (count == 0 ||
		now_ns - signal->batch_began_ns < (count < FULL_BATCH ? MAX_BATCH_NS : MAX_BATCH_NS / 3))
		return;

	usual_ns = quantile_ns(&signal->batch, 0.9);
	signal->recent_ns = quantile_ns(&signal->batch, 0.99);
	signal->noise_ns *= NOISE_DECAY;

	/* A stall must not pass for the usual, so only some of the tail counts. */
	usual_ns = Min(usual_ns, 3 * quantile_ns(&signal->batch, 0.5));

	if (lesson == RESGROUP_LEARN_NOISE)
		signal->noise_ns = Max(signal->noise_ns, signal->recent_ns);
	if (lesson == RESGROUP_LEARN_NOISE || (lesson == RESGROUP_LEARN_USUAL && signal->usual_ns == 0))
		signal->usual_ns = usual_ns;
	else if (count >= FULL_BATCH / 4 && 2 * usual_ns < signal->usual_ns)
		signal->usual_ns = 2 * usual_ns;
	else if (usual_ns < signal->usual_ns)
		signal->usual_ns += (usual_ns - signal->usual_ns) * USUAL_STEP * Min(count, FULL_BATCH) / FULL_BATCH;
	resgroup_signal_new_batch(signal, now_ns);
}

/* Takes the waits that ended in the last elapsed_ns. */
bool
resgroup_signal_shows_harm(ResGroupSignal *signal, const ResGroupWaits *waits, int64 elapsed_ns)
{
	int			count = resgroup_signal_count(waits);
	int			late = count_from(waits, resgroup_signal_bucket(resgroup_signal_target_ns(signal)) + 1);

	signal->waits_per_s = resgroup_smooth(signal->waits_per_s, (double) count * NS_PER_S / elapsed_ns,
										  elapsed_ns, WAIT_RATE_NS);
	signal->late = Max(signal->late + late - TOLERANCE * count, 0);
	if (signal->late < Max(HARMFUL_WAITS, signal->waits_per_s * HARMFUL_STALL_NS / NS_PER_S) &&
		waits->stalled_ns < HARMFUL_STALL_NS)
		return false;
	signal->late = 0;
	return true;
}

bool
resgroup_signal_shows_stall(const ResGroupSignal *signal, const ResGroupWaits *waits)
{
	return count_from(waits, resgroup_signal_bucket(STALL_TO_TARGET_RATIO * resgroup_signal_target_ns(signal))) > 0;
}

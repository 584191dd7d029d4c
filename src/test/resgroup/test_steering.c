/*-------------------------------------------------------------------------
 *
 * test_steering.c
 *	  Runs the steering controllers against a simulated disk or standby.
 *
 * Each array of the input has one value for each millisecond.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/test/resgroup/test_steering.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "core/steering_core.h"
#include "funcapi.h"
#include "test_property.h"
#include "utils/array.h"

#define MB				1e6
#define TICK_NS			(100 * NS_PER_US)
#define TICK_S			((double) TICK_NS / NS_PER_S)
#define START_NS		(1000 * NS_PER_S)

/* The job, if nothing holds it back */
#define JOB_SPEED		(200 * MB)
#define JOB_CREDIT_S	0.05
#define JOB_REQUEST		(32 * 1024)
#define JOB_QUEUE		(2 * MB)

#define CLIENTS			4
#define REPORT_DELAY_MS 5

static const double *
get_series(FunctionCallInfo fcinfo, int argno, int *length)
{
	ArrayType  *array = PG_GETARG_ARRAYTYPE_P(argno);

	EXPECT(!ARR_HASNULL(array) && (*length == 0 || *length == ARR_DIMS(array)[0]));
	*length = ARR_DIMS(array)[0];
	return (const double *) ARR_DATA_PTR(array);
}

/* A value that is not a number becomes a null. */
static void
return_row(FunctionCallInfo fcinfo, double first, double second, double third, double fourth, double fifth)
{
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;
	double		numbers[] = {first, second, third, fourth, fifth};
	Datum		values[lengthof(numbers)];
	bool		nulls[lengthof(numbers)];

	for (int i = 0; i < lengthof(numbers); i++)
	{
		values[i] = Float8GetDatum(numbers[i]);
		nulls[i] = isnan(numbers[i]);
	}
	tuplestore_putvalues(rsinfo->setResult, rsinfo->setDesc, values, nulls);
}

/* A queue behind a token bucket: "tokens" is negative while requests wait. */
typedef struct Volume
{
	double		speed;
	double		tokens;
} Volume;

static int64
request_ns(Volume *volume, double bytes)
{
	volume->tokens -= bytes;
	return Max(-volume->tokens, 0) / volume->speed * NS_PER_S;
}

/* Like pgbench --rate: the latency counts from when a request was due. */
typedef struct Client
{
	int64		due_ns;
	int64		began_ns;
	int64		ends_ns;		/* 0 while it is idle */
} Client;

/*
 * Arguments: a seed; the disk's MB/s, the neighbours' requests a second, and the
 * milliseconds that one takes on an idle disk; the disk's burst credit in MB;
 * and a fixed limit in MB/s, or 0 for the controller, or -1 for no job.
 *
 * Returns a row for each request and each 100 ms: the second, the latency, the
 * job's MB so far, its allowance, and the target.
 */
PG_FUNCTION_INFO_V1(simulate_disk);
Datum
simulate_disk(PG_FUNCTION_ARGS)
{
	int			length = 0;
	const double *speeds = get_series(fcinfo, 1, &length);
	const double *demand = get_series(fcinfo, 2, &length);
	const double *own_wait_ms = get_series(fcinfo, 3, &length);
	double		burst = PG_GETARG_FLOAT8(4) * MB;
	double		fixed = PG_GETARG_FLOAT8(5) * MB;
	ResGroupDisk disk = {0};
	ResGroupDiskNews news = {0};
	ResGroupWaits *waits = &news.waits[RESGROUP_WAIT_FLUSH];
	Volume		volume = {.tokens = burst};
	Client		clients[CLIENTS] = {0};
	int64		last_ended_ns = 0;
	double		credit = 0;
	double		done = 0;

	InitMaterializedSRF(fcinfo, 0);
	pg_prng_seed(&prng, PG_GETARG_INT64(0));

	for (int64 time_ns = 0; time_ns < length * NS_PER_MS; time_ns += TICK_NS)
	{
		int			ms = time_ns / NS_PER_MS;
		int64		now_ns = START_NS + time_ns;
		int64		target_ns = resgroup_signal_target_ns(&disk.signals[RESGROUP_WAIT_FLUSH]);
		double		allowance = fixed != 0 ? Max(fixed, 0) : resgroup_disk_allowance(&disk, RESGROUP_WAL);
		double		rate = fixed == 0 && allowance == 0 ? JOB_SPEED : Min(allowance, JOB_SPEED);

		EXPECT(fixed != 0 || allowance == 0 || allowance >= RESGROUP_DISK_FLOOR);
		EXPECT(allowance <= 3 * JOB_SPEED);
		volume.speed = speeds[ms] * MB;
		volume.tokens = Min(volume.tokens + volume.speed * TICK_S, burst);

		credit = Min(credit + rate * TICK_S, Max(rate * JOB_CREDIT_S, JOB_REQUEST));
		if (credit >= JOB_REQUEST && volume.tokens > -JOB_QUEUE)
		{
			request_ns(&volume, JOB_REQUEST);
			credit -= JOB_REQUEST;
			done += JOB_REQUEST;
			news.used[RESGROUP_WAL] += JOB_REQUEST;
		}

		for (Client *client = clients; client < clients + CLIENTS; client++)
		{
			if (client->ends_ns != 0 && now_ns >= client->ends_ns)
			{
				waits->counts[resgroup_signal_bucket(now_ns - client->began_ns)]++;
				waits->stalled_ns += resgroup_signal_stall_ns(client->began_ns, target_ns, last_ended_ns, now_ns);
				last_ended_ns = now_ns;
				return_row(fcinfo, ms / 1e3, (double) (now_ns - client->due_ns) / NS_PER_MS, NAN, NAN, NAN);
				client->due_ns += -log(1 - pg_prng_double(&prng)) * CLIENTS / Max(demand[ms], 1) * NS_PER_S;
				client->ends_ns = 0;
			}
			if (client->ends_ns == 0 && (demand[ms] == 0 || client->due_ns == 0))
				client->due_ns = now_ns + pg_prng_double(&prng) * 10 * NS_PER_MS + TICK_NS;
			if (client->ends_ns == 0 && now_ns >= client->due_ns)
			{
				client->began_ns = now_ns;
				client->ends_ns = now_ns + own_wait_ms[ms] * NS_PER_MS + request_ns(&volume, BLCKSZ);
			}
		}

		if (time_ns % RESGROUP_STEP_NS == 0)
		{
			for (Client *client = clients; client < clients + CLIENTS; client++)
				news.is_anyone_stuck |= (client->ends_ns != 0 && now_ns - client->began_ns > 100 * NS_PER_MS);
			resgroup_disk_step(&disk, &news, now_ns);
			memset(&news, 0, sizeof(news));
		}
		if (time_ns % (100 * NS_PER_MS) == 0)
			return_row(fcinfo, ms / 1e3, NAN, done / MB, allowance / MB, (double) target_ns / NS_PER_MS);
	}
	return (Datum) 0;
}

/*
 * Arguments: the standby's MB/s, and the MB/s that others write; its deliberate
 * delay in ms; its backlog at the start, in MB; and each group's target in ms.
 *
 * Returns a row every 10 ms: the second, the true lag in ms, the MB that the
 * first group has written, the MB replayed, and the first group's verdict.
 */
PG_FUNCTION_INFO_V1(simulate_standby);
Datum
simulate_standby(PG_FUNCTION_ARGS)
{
	int			length = 0;
	const double *speeds = get_series(fcinfo, 0, &length);
	const double *others = get_series(fcinfo, 1, &length);
	int			delay_ms = PG_GETARG_INT32(2);
	double		end = PG_GETARG_FLOAT8(3) * MB;
	int			ngroups = 0;
	const double *targets_ms = get_series(fcinfo, 4, &ngroups);
	double	   *rates = palloc0_array(double, ngroups);
	ResGroupVerdict *verdicts = palloc0_array(ResGroupVerdict, ngroups);
	double	   *written = palloc_array(double, length);
	double	   *replayed = palloc_array(double, length);
	ResGroupTimeline wal = {0};
	ResGroupStandby standby = {0};
	double		position = 0;
	double		done = 0;
	int			oldest_ms = 0;

	InitMaterializedSRF(fcinfo, 0);
	for (int ms = 0; ms < length; ms++)
	{
		int64		now_ns = START_NS + ms * NS_PER_MS;

		end += others[ms] * MB / 1000;
		for (int group = 0; group < ngroups; group++)
			end += rates[group] / 1000;
		done += rates[0] / 1000;
		written[ms] = end;
		if (ms >= delay_ms)
			position = Min(position + fabs(speeds[ms]) * MB / 1000, written[ms - delay_ms]);
		replayed[ms] = position;
		while (oldest_ms < ms && written[oldest_ms] <= position)
			oldest_ms++;

		/* A negative speed stands for a time with no job, when nobody looks. */
		if (speeds[ms] < 0)
			memset(rates, 0, ngroups * sizeof(double));
		if (speeds[ms] < 0 || ms * NS_PER_MS % RESGROUP_STEP_NS != 0)
			continue;

		resgroup_timeline_add(&wal, end, now_ns);
		resgroup_lag_observe(&standby, &wal, replayed[Max(ms - REPORT_DELAY_MS, 0)], false, now_ns);
		for (int group = 0; group < ngroups; group++)
		{
			int64		target_ns = targets_ms[group] * NS_PER_MS;

			verdicts[group] = resgroup_lag_judge(&standby, verdicts[group], target_ns, now_ns);
			rates[group] = verdicts[group] != RESGROUP_STANDBY_COUNTS ? JOB_SPEED :
				Min(resgroup_lag_allowance(&standby, target_ns), JOB_SPEED);
			EXPECT(rates[group] >= RESGROUP_LAG_FLOOR);
		}
		return_row(fcinfo, ms / 1e3, ms - oldest_ms, done / MB, position / MB, verdicts[0]);
	}
	return (Datum) 0;
}

/*-------------------------------------------------------------------------
 *
 * test_pacing.c
 *	  Runs the background writer's pacing controller against a demand trace.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/test/bgwriter/test_pacing.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type_d.h"
#include "funcapi.h"
#include "storage/buf_pacing.h"
#include "utils/array.h"

PG_MODULE_MAGIC;

#define STEP_S		0.001
#define MULTIPLIER	2.0

/*
 * Each element of the trace is the number of victims taken in one millisecond.
 * The simulated cleaner refills the reserve a fixed time after it is woken.
 * A cleaned page is dirtied again with a chance of its lead times the hazard, of
 * which a second array gives one for each millisecond.
 * Returns one row a millisecond: victims missed, and the reserve's target.
 */
PG_FUNCTION_INFO_V1(simulate_pacing);
Datum
simulate_pacing(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;
	int			pool_size = PG_GETARG_INT32(1);
	int			response_steps = PG_GETARG_INT32(2);
	CleanerPacing pacing = {0};
	CleanerObservation observation = {0};
	CleanerLevels levels = cleaner_pacing_levels(&pacing, pool_size, MULTIPLIER);
	int			reserve = levels.target;
	int			steps_awake = 0;
	Datum	   *trace;
	Datum	   *hazards;
	int			nsteps;
	int			nhazards;
	double		rewritten = 0;

	InitMaterializedSRF(fcinfo, 0);
	deconstruct_array_builtin(PG_GETARG_ARRAYTYPE_P(0), INT4OID, &trace, NULL, &nsteps);
	deconstruct_array_builtin(PG_GETARG_ARRAYTYPE_P(3), FLOAT8OID, &hazards, NULL, &nhazards);
	if (nhazards != nsteps)
		elog(ERROR, "the arrays differ in length");

	for (int step = 0; step < nsteps; step++)
	{
		int			taken = DatumGetInt32(trace[step]);
		int			missed = Max(taken - reserve, 0);
		Datum		values[3];
		bool		nulls[3] = {0};

		reserve -= taken - missed;
		observation.taken += taken;
		observation.elapsed_s += STEP_S;

		observation.cleaned += taken - missed;
		observation.lead += (int64) (taken - missed) * levels.target;
		rewritten += DatumGetFloat8(hazards[step]) * (taken - missed) * levels.target;
		observation.rewritten += (int) rewritten;
		rewritten -= (int) rewritten;

		if (reserve <= levels.wake && ++steps_awake > response_steps)
		{
			observation.response_s = response_steps * STEP_S;
			observation.ran_dry = (reserve == 0);
			cleaner_pacing_observe(&pacing, &observation);
			memset(&observation, 0, sizeof(observation));

			levels = cleaner_pacing_levels(&pacing, pool_size, MULTIPLIER);
			reserve = Max(reserve, levels.target);
			steps_awake = 0;
		}

		values[0] = Int32GetDatum(step);
		values[1] = Int32GetDatum(missed);
		values[2] = Int32GetDatum(levels.target);
		tuplestore_putvalues(rsinfo->setResult, rsinfo->setDesc, values, nulls);
	}
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(cleaning_pays);
Datum
cleaning_pays(PG_FUNCTION_ARGS)
{
	CleanerConditions conditions = {
		.cores = PG_GETARG_INT32(0),
		.spare_cores = PG_GETARG_FLOAT8(1),
		.page_wait_s = PG_GETARG_FLOAT8(2),
		.pages_per_write = PG_GETARG_FLOAT8(3),
		.direct_io = PG_GETARG_BOOL(4),
		.in_recovery = PG_GETARG_BOOL(5),
	};

	PG_RETURN_BOOL(cleaner_pacing_pays(&conditions, PG_GETARG_BOOL(6)));
}

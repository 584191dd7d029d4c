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
	int			nsteps;

	InitMaterializedSRF(fcinfo, 0);
	deconstruct_array_builtin(PG_GETARG_ARRAYTYPE_P(0), INT4OID, &trace, NULL, &nsteps);

	for (int step = 0; step < nsteps; step++)
	{
		int			taken = DatumGetInt32(trace[step]);
		int			missed = Max(taken - reserve, 0);
		Datum		values[3];
		bool		nulls[3] = {0};

		reserve -= taken - missed;
		observation.taken += taken;
		observation.elapsed_s += STEP_S;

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

/*-------------------------------------------------------------------------
 *
 * test_property.h
 *	  What the property tests share.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/test/resgroup/test_property.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef TEST_PROPERTY_H
#define TEST_PROPERTY_H

#include <math.h>

#include "common/pg_prng.h"

#define EXPECT(condition) \
	do { \
		if (!(condition)) \
			elog(ERROR, "%s:%d: %s", __func__, __LINE__, #condition); \
	} while (0)

static pg_prng_state prng;

static inline double
random_magnitude(double low, double high)
{
	return low * pow(high / low, pg_prng_double(&prng));
}

#endif							/* TEST_PROPERTY_H */

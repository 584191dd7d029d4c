/*-------------------------------------------------------------------------
 *
 * views_layer.h
 *	  SQL functions, EXPLAIN and logging.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/views/views_layer.h
 *
 *-------------------------------------------------------------------------
 */
#ifndef VIEWS_LAYER_H
#define VIEWS_LAYER_H

#include "../session/session_layer.h"
#include "funcapi.h"

/* What the members counted in one slot are doing and holding */
typedef struct ResGroupTally
{
	bool		is_visible;		/* to the current user */
	int			members;
	int			busy;
	int64		held[RESGROUP_NUM_RESOURCES];	/* for those that are no rate */
	int			waiting[RESGROUP_NUM_RESOURCES];
	const char *held_back_by[RESGROUP_NUM_RESOURCES];
} ResGroupTally;

/* resgroup_tally.c */
extern bool resgroup_tally_sees_all(void);
extern bool resgroup_tally_sees_role(Oid roleid);
extern ResGroupTally *resgroup_tally_take(int *nslots);
extern Datum resgroup_tally_tenant_name(const ResGroupTenantId *tenant);

static inline void
resgroup_return_row(FunctionCallInfo fcinfo, const Datum *values, const bool *nulls)
{
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;

	tuplestore_putvalues(rsinfo->setResult, rsinfo->setDesc, values, nulls);
}

#endif							/* VIEWS_LAYER_H */

/*-------------------------------------------------------------------------
 *
 * test_replay.c
 *	  Writes resource group records as another release might.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/test/resgroup/test_replay.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xloginsert.h"
#include "catalog/pg_control.h"
#include "fmgr.h"
#include "varatt.h"

PG_FUNCTION_INFO_V1(test_log_record);
Datum
test_log_record(PG_FUNCTION_ARGS)
{
	bytea	   *data = PG_GETARG_BYTEA_PP(0);

	XLogBeginInsert();
	XLogRegisterData(VARDATA_ANY(data), VARSIZE_ANY_EXHDR(data));
	XLogInsert(RM_XLOG_ID, XLOG_RESOURCE_GROUP);
	PG_RETURN_VOID();
}

/*-------------------------------------------------------------------------
 *
 * resgroup_rule_maintenance.c
 *	  What counts as a statement in the server's own work.
 *
 * That is a table for autovacuum, a transaction for logical replication, and the
 * whole of a base backup.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/policy/resgroup_rule_maintenance.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/htup_details.h"
#include "access/multixact.h"
#include "access/tableam.h"
#include "catalog/pg_database.h"
#include "catalog/pg_resource_rule.h"
#include "catalog/pg_tablespace_d.h"
#include "commands/vacuum.h"
#include "postmaster/bgworker.h"
#include "resgroup_rule_policy.h"
#include "storage/smgr.h"
#include "utils/relmapper.h"
#include "utils/syscache.h"

static bool
is_past_failsafe(Oid relid)
{
	HeapTuple	tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	struct VacuumCutoffs cutoffs;

	if (!HeapTupleIsValid(tuple))
		return false;
	cutoffs.relfrozenxid = ((Form_pg_class) GETSTRUCT(tuple))->relfrozenxid;
	cutoffs.relminmxid = ((Form_pg_class) GETSTRUCT(tuple))->relminmxid;
	ReleaseSysCache(tuple);

	return TransactionIdIsNormal(cutoffs.relfrozenxid) && MultiXactIdIsValid(cutoffs.relminmxid) &&
		vacuum_xid_failsafe_check(&cutoffs);
}

/* Nothing may keep a vacuum against wraparound from finishing. */
void
ResRuleAtAutovacuum(Oid relid, const char *schema, const char *table, bool vacuums, bool is_wraparound)
{
	static char text[3 * NAMEDATALEN];
	const char *command = GetCommandTagName(vacuums ? CMDTAG_VACUUM : CMDTAG_ANALYZE);

	/*
	 * A memory limit could fail it every time, before it came to leave the
	 * group.
	 */
	if (is_wraparound && is_past_failsafe(relid))
		return;

	snprintf(text, sizeof(text), "autovacuum: %s %s.%s", command, schema, table);
	resrule_statement_begin_maintenance(command, text, is_wraparound);
}

static void
at_replication_xact_event(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE || event == XACT_EVENT_ABORT)
		resrule_statement_end_in_place();
}

/* Called in a transaction, before each change that it applies. */
void
ResRuleAtReplicationStep(void)
{
	static bool callback_registered = false;

	if (resrule_statement_is_running())
		return;
	if (!callback_registered)
		RegisterXactCallback(at_replication_xact_event, NULL);
	callback_registered = true;
	resrule_statement_begin_maintenance("", "", false);
}

static bool
catalog_is_empty(void)
{
	RelFileLocator locator = {
		.spcOid = GLOBALTABLESPACE_OID,
		.relNumber = RelationMapOidToFilenumber(ResourceRuleRelationId, true),
	};

	return smgrnblocks(smgropen(locator, INVALID_PROC_NUMBER), MAIN_FORKNUM) == 0;
}

/* A database to read shared catalogs from, or InvalidOid if none is needed */
static Oid
database_for_loader(void)
{
	MemoryContext oldcontext = CurrentMemoryContext;
	Oid			databaseid = InvalidOid;

	StartTransactionCommand();
	if (!catalog_is_empty())
	{
		Relation	catalog = table_open(DatabaseRelationId, AccessShareLock);
		TableScanDesc scan = table_beginscan_catalog(catalog, 0, NULL);
		HeapTuple	tuple;

		while (!OidIsValid(databaseid) && (tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
		{
			Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);

			if (database->datallowconn && !database_is_invalid_form(database))
				databaseid = database->oid;
		}
		table_endscan(scan);
		table_close(catalog, AccessShareLock);
	}
	CommitTransactionCommand();
	MemoryContextSwitchTo(oldcontext);
	return databaseid;
}

void
ResRuleLoaderMain(Datum database)
{
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(database), InvalidOid,
											  BGWORKER_BYPASS_ROLELOGINCHECK);
	StartTransactionCommand();
	resrule_publish_if_stale();
	CommitTransactionCommand();
}

/*
 * A WAL sender has no database, and so cannot read our catalogs.  On a standby
 * that only serves backups no session ever does, so a worker has to.
 */
static void
have_rules_loaded(void)
{
	BackgroundWorker worker = {
		.bgw_name = "resource rule loader",
		.bgw_type = "resource rule loader",
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_ConsistentState,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "postgres",
		.bgw_function_name = "ResRuleLoaderMain",
		.bgw_main_arg = ObjectIdGetDatum(database_for_loader()),
		.bgw_notify_pid = MyProcPid,
	};
	BackgroundWorkerHandle *handle;

	if (!OidIsValid(DatumGetObjectId(worker.bgw_main_arg)))
		return;
	if (RegisterDynamicBackgroundWorker(&worker, &handle))
		WaitForBackgroundWorkerShutdown(handle);
	else
		ereport(LOG,
				errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("could not load resource rules for a base backup"),
				errhint("You might need to increase \"%s\".", "max_worker_processes"));
}

void
ResRuleAtBaseBackup(const char *text)
{
	if (ResRuleCtl->stale)
		have_rules_loaded();
	resrule_statement_begin_maintenance("BASE_BACKUP", text, false);
}

-- The statements on rules.  None of these rules holds for this session.
CREATE ROLE regress_rule_user;
CREATE RESOURCE GROUP rule_target;
CREATE RESOURCE GROUP "Rule Source";
CREATE DATABASE regression_rules;

CREATE RESOURCE RULE everything
	WHEN role = regress_rule_user AND database = regression_rules
	AND resource_group = "Rule Source" AND application_name LIKE 'it''s \_%'
	AND backend_type = 'client backend' AND command = 'create table'
	AND tag."Db.Driver" = 'a b = c' AND query_id = -9223372036854775808
	AND plan_cost > 1e6 AND cpu_time > '2s' AND run_time > 0.5
	AND read_size > '1024MB' AND wal_size > 1536 AND temp_size > '10GB'
	AND memory_size > 0 AND xmin_age > 1000000
	THEN MOVE TO rule_target;
CREATE RESOURCE RULE log WHEN role = 'regress_rule_user' THEN LOG;
CREATE RESOURCE RULE cancel WHEN tag.select LIKE '' THEN CANCEL;
COMMENT ON RESOURCE RULE log IS 'a dry run';
SELECT rule_name, string_to_table(conditions, ' AND ') AS condition, action, group_name
FROM pg_resource_rules ORDER BY 1;

-- What is shown can be given again.
CREATE TEMP TABLE before AS SELECT * FROM pg_resource_rule;
SELECT format('CREATE OR REPLACE RESOURCE RULE everything WHEN %s THEN MOVE TO rule_target', conditions) AS again
FROM pg_resource_rules WHERE rule_name = 'everything' \gset
:again;
TABLE pg_resource_rule EXCEPT TABLE before;

-- Rules are objects.
SELECT i.*, a.object_names
FROM pg_get_object_address('resource rule', '{log}', '{}') AS o,
	pg_identify_object(o.classid, o.objid, 0) AS i,
	pg_identify_object_as_address(o.classid, o.objid, 0) AS a;
CREATE RESOURCE RULE log WHEN run_time > '1h' THEN LOG;
ALTER RESOURCE RULE log RENAME TO cancel;
ALTER RESOURCE RULE log RENAME TO trial;
CREATE OR REPLACE RESOURCE RULE trial WHEN role = regress_rule_user THEN CANCEL;
\dRr+ trial
ALTER RESOURCE RULE missing RENAME TO other;
DROP RESOURCE RULE missing;
DROP RESOURCE RULE IF EXISTS missing;
DROP RESOURCE RULE cancel;

-- Bad input
CREATE RESOURCE RULE bad WHEN cpu > 1 THEN LOG;
CREATE RESOURCE RULE bad WHEN tag = 'a' THEN LOG;
CREATE RESOURCE RULE bad WHEN role.a = 'a' THEN LOG;
CREATE RESOURCE RULE bad WHEN tag."a b" = 'a' THEN LOG;
CREATE RESOURCE RULE bad WHEN cpu_time >= 1 THEN LOG;
CREATE RESOURCE RULE bad WHEN role LIKE 'a%' THEN LOG;
CREATE RESOURCE RULE bad WHEN command > 'a' THEN LOG;
CREATE RESOURCE RULE bad WHEN cpu_time > '1MB' THEN LOG;
CREATE RESOURCE RULE bad WHEN wal_size > -1 THEN LOG;
CREATE RESOURCE RULE bad WHEN plan_cost > 'NaN' THEN LOG;
CREATE RESOURCE RULE bad WHEN run_time > 'Infinity' THEN LOG;
CREATE RESOURCE RULE bad WHEN query_id = 0 THEN LOG;
CREATE RESOURCE RULE bad WHEN query_id = 1.5 THEN LOG;
CREATE RESOURCE RULE bad WHEN application_name LIKE 'a\' THEN LOG;
CREATE RESOURCE RULE bad WHEN command = 'SELEKT' THEN LOG;
CREATE RESOURCE RULE bad WHEN backend_type = 'autovacuum' THEN LOG;
CREATE RESOURCE RULE bad WHEN role = missing THEN LOG;
CREATE RESOURCE RULE bad WHEN database = missing THEN LOG;
CREATE RESOURCE RULE bad WHEN resource_group = missing THEN LOG;
CREATE RESOURCE RULE bad WHEN run_time > 1 THEN MOVE TO missing;
CREATE RESOURCE RULE bad WHEN run_time > 1 THEN KILL;
SET compute_query_id = off;
CREATE RESOURCE RULE bad WHEN query_id = 1 THEN LOG;
RESET compute_query_id;

-- Rules follow what they name, and keep it from being dropped.
ALTER ROLE regress_rule_user RENAME TO regress_rule_renamed;
ALTER DATABASE regression_rules RENAME TO regression_renamed;
ALTER RESOURCE GROUP "Rule Source" RENAME TO rule_source;
ALTER RESOURCE GROUP rule_target RENAME TO rule_renamed;
SELECT split_part(conditions, ' AND application', 1), group_name FROM pg_resource_rules ORDER BY rule_name;
DROP OWNED BY regress_rule_renamed;
DROP ROLE regress_rule_renamed;
DROP DATABASE regression_renamed;
DROP RESOURCE GROUP rule_source;
DROP RESOURCE GROUP rule_renamed;
BEGIN;
DROP RESOURCE GROUP rule_source CASCADE;
ROLLBACK;
DROP RESOURCE GROUP rule_renamed CASCADE;
DROP RESOURCE RULE trial;
SELECT count(*) FROM pg_shdescription WHERE classoid = 'pg_resource_rule'::regclass;
DROP ROLE regress_rule_renamed;
DROP DATABASE regression_renamed;
DROP RESOURCE GROUP rule_source;

-- A rule is in force from its commit.
BEGIN;
CREATE RESOURCE RULE kept WHEN tag.t = 'kept' THEN CANCEL;
SAVEPOINT s;
CREATE RESOURCE RULE undone WHEN tag.t = 'undone' THEN CANCEL;
ROLLBACK TO s;
SELECT 1 /*t='kept'*/;
COMMIT;
SELECT 1 /*t='kept'*/;
SELECT 1 /*t='undone'*/;
BEGIN;
DROP RESOURCE RULE kept;
ROLLBACK;
SELECT 1 /*t='kept'*/;
DROP RESOURCE RULE kept;
SELECT 1 /*t='kept'*/;

-- Shared memory has room for so many.
DO $$ BEGIN
	FOR i IN 1..4097 LOOP
		EXECUTE format('CREATE RESOURCE RULE r%s WHEN tag.t = %1$s THEN LOG', i);
	END LOOP;
END $$;
SELECT count(*) FROM pg_resource_rule;

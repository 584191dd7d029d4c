CREATE VIEW groups AS
    SELECT rgrpname, rgrpcpuratelimit AS cpu, rgrpdirtyratelimit AS dirty, rgrpoptions
    FROM edb_resource_group ORDER BY 1;

-- The forms that EDB documents and pgAdmin sends
\set QUIET off
CREATE RESOURCE GROUP a;
ALTER RESOURCE GROUP a SET dirty_rate_limit TO 12288;
ALTER RESOURCE GROUP a SET cpu_rate_limit = .5;
TABLE groups;
ALTER RESOURCE GROUP a SET cpu_rate_limit = 0, dirty_rate_limit = 1.67772e+07;
TABLE groups;
ALTER RESOURCE GROUP a SET dirty_rate_limit TO DEFAULT, cpu_rate_limit TO 2;
TABLE groups;
ALTER RESOURCE GROUP a RESET cpu_rate_limit;
ALTER RESOURCE GROUP a RENAME TO "B b";
TABLE groups;
DROP RESOURCE GROUP "B b";
DROP RESOURCE GROUP IF EXISTS a;
\set QUIET on

-- Every limit
CREATE RESOURCE GROUP a WITH (cpu_rate_limit = 0.1, dirty_rate_limit = '20MB',
    wal_rate_limit = '1.5 gb', read_rate_limit = '0.30000000000000004',
    temp_rate_limit = 16777216, max_concurrency = 4, queue_timeout = '1min');
TABLE groups;
CREATE RESOURCE GROUP IF NOT EXISTS a WITH (cpu_rate_limit = 9);
ALTER RESOURCE GROUP a RESET read_rate_limit;
ALTER RESOURCE GROUP a SET Queue_Timeout = 250, wal_rate_limit = -0.0;
TABLE groups;
ALTER RESOURCE GROUP a RESET ALL;
TABLE groups;

-- Priority and weight
ALTER RESOURCE GROUP a SET priority = background, cpu_weight = 10000;
TABLE groups;
ALTER RESOURCE GROUP a SET priority = 'Normal', cpu_weight = DEFAULT;
ALTER RESOURCE GROUP a SET priority = low;
ALTER RESOURCE GROUP a SET priority = 1;
ALTER RESOURCE GROUP a SET cpu_weight = 0;
ALTER RESOURCE GROUP a SET cpu_weight = 1.5;
ALTER RESOURCE GROUP a SET cpu_weight = 10001;
TABLE groups;

-- Bad values change nothing
ALTER RESOURCE GROUP a SET cpu_rate_limit = 1, dirty_rate_limit = -1;
\echo :LAST_ERROR_SQLSTATE
ALTER RESOURCE GROUP a SET cpu_rate_limit = '1MB';
ALTER RESOURCE GROUP a SET max_concurrency = 1.5;
ALTER RESOURCE GROUP a SET queue_timeout = '5 weeks';
ALTER RESOURCE GROUP a SET wal_rate_limit = '0.4 bytes';
ALTER RESOURCE GROUP a SET io_limit = 1;
ALTER RESOURCE GROUP a SET cpu_rate_limit = 1, cpu_rate_limit = DEFAULT;
\set VERBOSITY terse
ALTER RESOURCE GROUP a SET dirty_rate_limit = 16777217;
ALTER RESOURCE GROUP a SET dirty_rate_limit = NaN;
ALTER RESOURCE GROUP a SET dirty_rate_limit = 'Infinity';
ALTER RESOURCE GROUP a SET dirty_rate_limit = 1e400;
ALTER RESOURCE GROUP a SET dirty_rate_limit = 1e-400;
ALTER RESOURCE GROUP a SET dirty_rate_limit = '';
ALTER RESOURCE GROUP a SET dirty_rate_limit = '20 megs';
ALTER RESOURCE GROUP a SET dirty_rate_limit = '-1MB';
ALTER RESOURCE GROUP a SET dirty_rate_limit = '1TB';
ALTER RESOURCE GROUP a SET dirty_rate_limit = '99999999PB';
ALTER RESOURCE GROUP a RESET io_limit;
CREATE RESOURCE GROUP b WITH (cpu_rate_limit = -1);
\set VERBOSITY default
TABLE groups;

-- Bad names
CREATE RESOURCE GROUP a;
CREATE RESOURCE GROUP b;
ALTER RESOURCE GROUP b RENAME TO a;
ALTER RESOURCE GROUP missing SET cpu_rate_limit = 1;
ALTER RESOURCE GROUP missing RENAME TO other;
DROP RESOURCE GROUP missing;
SET edb_resource_group = missing;
\echo :LAST_ERROR_SQLSTATE

-- Transactions
BEGIN;
ALTER RESOURCE GROUP a SET cpu_rate_limit = 3;
SAVEPOINT s;
DROP RESOURCE GROUP a;
CREATE RESOURCE GROUP c;
ROLLBACK TO s;
DROP RESOURCE GROUP b;
COMMIT;
BEGIN;
ALTER RESOURCE GROUP a RENAME TO z;
PREPARE TRANSACTION 'resgroup';
BEGIN READ ONLY;
DROP RESOURCE GROUP a;
ROLLBACK;
TABLE groups;

-- Comments and object addresses
COMMENT ON RESOURCE GROUP a IS 'nightly jobs';
SELECT shobj_description(oid, 'edb_resource_group'),
       pg_describe_object(tableoid, oid, 0),
       pg_identify_object(tableoid, oid, 0),
       pg_identify_object_as_address(tableoid, oid, 0),
       (pg_get_object_address('resource group', '{a}', '{}')).objid = oid AS found
FROM edb_resource_group \gx
SELECT pg_describe_object('edb_resource_group'::regclass, 1, 0) IS NULL AS missing;
ALTER EXTENSION plpgsql ADD RESOURCE GROUP a;

-- Only superusers manage groups; anyone may look
CREATE ROLE regress_user CREATEDB CREATEROLE;
SET ROLE regress_user;
CREATE RESOURCE GROUP mine;
ALTER RESOURCE GROUP a RESET ALL;
ALTER RESOURCE GROUP a RENAME TO mine;
DROP RESOURCE GROUP a;
COMMENT ON RESOURCE GROUP a IS NULL;
SELECT pg_stat_reset_resource_group();
TABLE edb_all_resource_groups;
RESET ROLE;

-- Only a dump may store a default that names no group
ALTER ROLE regress_user SET edb_resource_group = missing;
ALTER DATABASE template1 SET edb_resource_group = 'A';
ALTER SYSTEM SET edb_resource_group = missing;
SET check_function_bodies = off;
ALTER ROLE regress_user SET edb_resource_group = missing;
RESET check_function_bodies;

-- Defaults follow a RENAME and stop a DROP
ALTER ROLE regress_user SET work_mem = '5MB';
ALTER ROLE regress_user SET edb_resource_group = a;
ALTER ROLE regress_user IN DATABASE template1 SET edb_resource_group = a;
ALTER DATABASE template1 SET edb_resource_group = a;
ALTER ROLE ALL SET edb_resource_group = a;
ALTER RESOURCE GROUP a RENAME TO "it's, a=b";
SELECT setconfig FROM pg_db_role_setting WHERE setconfig::text LIKE '%edb_%' ORDER BY 1;
DROP RESOURCE GROUP "it's, a=b";
DROP RESOURCE GROUP "it's, a=b" CASCADE;
SELECT setconfig FROM pg_db_role_setting WHERE setconfig::text ~ 'edb_|work_mem';
SELECT count(*) FROM pg_shdescription WHERE classoid = 'edb_resource_group'::regclass;
DROP ROLE regress_user;

-- Event triggers do not fire for shared objects
CREATE FUNCTION refuse() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN RAISE ''fired''; END';
CREATE EVENT TRIGGER refuse ON ddl_command_start WHEN TAG IN ('create resource group') EXECUTE FUNCTION refuse();
CREATE EVENT TRIGGER refuse ON ddl_command_start EXECUTE FUNCTION refuse();
CREATE RESOURCE GROUP resource;
COMMENT ON RESOURCE GROUP resource IS '';
DROP EVENT TRIGGER refuse;

-- "resource" is still a usable name
CREATE ROLE resource;
CREATE TABLE resource (resource integer);
SELECT resource resource FROM resource resource GROUP BY resource;
DROP ROLE resource;
DROP RESOURCE GROUP resource;

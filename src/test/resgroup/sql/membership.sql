CREATE RESOURCE GROUP a WITH (cpu_rate_limit = 4, dirty_rate_limit = 100000);
CREATE RESOURCE GROUP b;

-- The group that shared memory has us in, beside the setting
CREATE VIEW me AS
    SELECT (SELECT group_name FROM pg_stat_resource_group_activity
            WHERE pid = pg_backend_pid()) AS member_of,
           current_setting('edb_resource_group') AS setting;

TABLE me;
SET edb_resource_group TO a;
TABLE me;
SELECT * FROM edb_all_resource_groups ORDER BY 1 \gx

BEGIN;
SET LOCAL edb_resource_group = b;
TABLE me;
SAVEPOINT s;
SET edb_resource_group = '';
TABLE me;
ROLLBACK TO s;
TABLE me;
COMMIT;
TABLE me;

CREATE FUNCTION in_b(fail boolean) RETURNS name LANGUAGE sql SET edb_resource_group = b
    AS 'SELECT member_of FROM me WHERE 1 / (NOT fail)::int = 1';
SELECT in_b(false);
SELECT in_b(true);
TABLE me;

-- A parallel worker is in its leader's group, even after a RENAME
ALTER RESOURCE GROUP a RENAME TO c;
CREATE FUNCTION worker_group() RETURNS text LANGUAGE plpgsql PARALLEL SAFE
    AS $$ BEGIN RETURN current_setting('edb_resource_group'); END $$;
SET debug_parallel_query = on;
SELECT worker_group();
RESET debug_parallel_query;

-- A change that rolls back is never seen, even by a group loaded meanwhile
CREATE RESOURCE GROUP d;
CREATE TABLE t AS SELECT 1 AS i;
BEGIN;
ALTER RESOURCE GROUP d SET dirty_rate_limit = 0.01;
SET edb_resource_group = d;
INSERT INTO t SELECT generate_series(1, 1000);
ROLLBACK;
SET edb_resource_group = d;
INSERT INTO t SELECT generate_series(1, 1000);

-- A group can be joined by the transaction that makes it
BEGIN;
CREATE RESOURCE GROUP e;
SET edb_resource_group = e;
TABLE me;
ROLLBACK;
TABLE me;

-- A dropped group's members are in none, whatever takes its name
DROP RESOURCE GROUP d;
CREATE RESOURCE GROUP d;
TABLE me;
RESET edb_resource_group;
DROP RESOURCE GROUP b;
DROP RESOURCE GROUP c;
DROP RESOURCE GROUP d;

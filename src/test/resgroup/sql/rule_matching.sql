-- Which statements a rule holds for
\pset format unaligned
\pset tuples_only on

-- Tags, wherever ORMs put them.  Each of these is cancelled.
CREATE RESOURCE RULE tagged WHEN tag.job = 'a/b''c' THEN CANCEL;
/*job='a%2Fb%27c'*/ SELECT 1;
SELECT 1 /*action='x,y',job='a%2fb\'c',route='z'*/;
SELECT 1 \; /* job='a%2Fb%27c' */ \g
SELECT /*other='x'*/ 1 /*JOB = 'a/b\'c'*/ + 1;
SELECT 1 /*controller:Admin::Users,job:a/b'c,line:/app/x.rb:10*/;
SELECT 1 -- job='a%2Fb%27c'
;
SELECT '/*', E'\'', $x$ ' $x$, 1 AS "'", 2 AS a$b$ /*job='a%2Fb%27c'*/;
SELECT 1 /* one /* nested */ comment, job='a%2Fb%27c' */;
SELECT $1::int /*job='a%2Fb%27c'*/ \bind 1 \g

-- And none of these.
CREATE OR REPLACE RESOURCE RULE tagged WHEN tag.job = 'x' THEN CANCEL;
SELECT '/*job:x*/', 'a''/*job:x*/', E'\'/*job:x*/', $$/*job:x*/$$, $a$ $$ /*job:x*/ $a$, 1 AS "/*job:x*/";
SELECT E'a' -- the string goes on
'\' /*job:x*/ --'
;
SELECT 1 /*job='xx'*/ /*myjob='x'*/ /*job*/ /*job='x*/ /*other='a,job:x'*/ /*job='x%00'*/ /*job='%ff%'*/ /**/;
SET standard_conforming_strings = off;
SET escape_string_warning = off;
SELECT '\' /*job:x*/';
RESET ALL;

-- Each statement of a message has its own.
SELECT 1 \; /*job:x*/ SELECT 2;
SELECT 1 \; SELECT 2 \; /*job:x*/ \g
SELECT 1 /*job:x*/ \; SELECT 2;
DROP RESOURCE RULE tagged;

-- Our LIKE and the index agree with SQL's LIKE on every short pattern and value.
CREATE TABLE patterns AS
	SELECT DISTINCT a || b || c AS pattern
	FROM unnest('{"",a,%,_}'::text[]) a, unnest('{"",a,b,%,_,\\_}'::text[]) b, unnest('{"",b,%,_}'::text[]) c;
CREATE TABLE texts AS
	SELECT DISTINCT a || b || c || d AS value
	FROM unnest('{"",a,b}'::text[]) a, unnest('{"",a,_}'::text[]) b, unnest('{"",b}'::text[]) c, unnest('{"",b}'::text[]) d;
DO $$ DECLARE p text; BEGIN
	FOR p IN TABLE patterns LOOP
		EXECUTE format('CREATE RESOURCE RULE %I WHEN tag.v LIKE %L THEN LOG', 'like ' || p, p);
	END LOOP;
END $$;
\set ECHO none
SELECT format('DO $$ BEGIN END $$ /*v=%L*/', value) FROM texts \gexec
\set ECHO all
SELECT count(*), sum(matches), count(*) FILTER (WHERE matches <> (SELECT count(*) FROM texts WHERE value LIKE pattern)) AS wrong
FROM patterns JOIN pg_stat_resource_rules ON rule_name = 'like ' || pattern;
DO $$ DECLARE p text; BEGIN
	FOR p IN TABLE patterns LOOP
		EXECUTE format('DROP RESOURCE RULE %I', 'like ' || p);
	END LOOP;
END $$;

-- The session's facts
CREATE ROLE regress_web;
CREATE ROLE regress_other;
CREATE RESOURCE GROUP own;
CREATE RESOURCE RULE by_role WHEN role = regress_web THEN CANCEL;
CREATE RESOURCE RULE by_application WHEN application_name LIKE '%base_' AND command = 'SELECT' THEN CANCEL;
CREATE RESOURCE RULE by_group WHEN resource_group = own THEN CANCEL;
CREATE RESOURCE RULE by_database WHEN database = :"DBNAME" AND command LIKE 'TRUNC%' THEN CANCEL;
CREATE RESOURCE RULE elsewhere WHEN database = template1 THEN CANCEL;
SET ROLE regress_web;
SELECT 1;
SET ROLE regress_other;
SELECT 1;
RESET ROLE;
SET application_name = metabase1;
SELECT 1;
DELETE FROM texts;
SET application_name = metabase;
SELECT 1;
SET edb_resource_group = own;
SELECT 1;
RESET ALL;
TRUNCATE texts;
DROP RESOURCE RULE by_role;
DROP RESOURCE RULE by_application;
DROP RESOURCE RULE by_database;
DROP RESOURCE RULE elsewhere;
DROP RESOURCE GROUP own CASCADE;

-- A rule that cancels everything locks nobody out.
CREATE RESOURCE RULE "all" WHEN backend_type = 'client backend' THEN CANCEL;
SELECT 1;
BEGIN;
SAVEPOINT s;
SELECT 1;
ROLLBACK TO s;
CREATE RESOURCE GROUP rescue;
ALTER RESOURCE GROUP rescue SET cpu_weight = 1 \bind \g
GRANT USAGE ON RESOURCE GROUP rescue TO PUBLIC;
ALTER ROLE regress_web SET edb_resource_group = rescue;
ALTER ROLE regress_web RESET edb_resource_group;
COMMENT ON RESOURCE RULE "all" IS 'a mistake';
DROP RESOURCE GROUP rescue;
COMMIT;
DROP RESOURCE RULE "all" \bind \g
SELECT 1;

-- The cost of any plan that the statement runs
CREATE RESOURCE RULE costly WHEN plan_cost > 100000 THEN CANCEL;
\set VERBOSITY terse
\set costly 'SELECT count(*) FROM generate_series(1, 1000000000)'
SELECT count(*) FROM generate_series(1, 10);
:costly;
:costly \bind \g
CREATE TABLE never AS :costly;
EXPLAIN (COSTS OFF) :costly;
EXPLAIN ANALYZE :costly;
DO $$ BEGIN
	PERFORM count(*) FROM generate_series(1, 1000000000);
EXCEPTION WHEN OTHERS THEN
	RAISE NOTICE 'swallowed';
END $$;
\echo :SQLSTATE
\set VERBOSITY default
DROP RESOURCE RULE costly;

-- Query ids need no extension, even for a statement that is already prepared.
SET compute_query_id = auto;
PREPARE earlier AS SELECT value FROM texts WHERE value = 'a';
SELECT value FROM texts WHERE value = 'b' \parse earlier_too
CREATE RESOURCE RULE by_id WHEN tag.find = 'me' THEN LOG;
SELECT value FROM texts WHERE value = 'c' /*find='me'*/;
SELECT query_id, matches, query, pid = pg_backend_pid() AS is_us FROM pg_stat_resource_rules \gset
\echo :matches :query :is_us
CREATE OR REPLACE RESOURCE RULE by_id WHEN query_id = :query_id THEN CANCEL;
SELECT value FROM texts WHERE value = 'd';
EXECUTE earlier;
\bind_named earlier_too \g
SELECT value FROM texts WHERE value > 'd';
SELECT matches FROM pg_stat_resource_rules;
DROP RESOURCE RULE by_id;
EXPLAIN (VERBOSE, COSTS OFF) SELECT 1;

DROP TABLE patterns, texts;
DROP ROLE regress_web, regress_other;

# ALTER, RENAME and DROP against a member of the group, and against each other.

setup
{
	CREATE RESOURCE GROUP g;
	CREATE TABLE t (i integer);
	CREATE PROCEDURE await_sleeper() LANGUAGE plpgsql AS $$ BEGIN
		WHILE NOT EXISTS (SELECT FROM pg_stat_resource_groups WHERE waiting > 0) LOOP
			PERFORM pg_sleep(0.01);
		END LOOP;
	END $$;
}
teardown
{
	DROP RESOURCE GROUP IF EXISTS g CASCADE;
	DROP RESOURCE GROUP IF EXISTS h CASCADE;
	DROP TABLE t;
	DROP PROCEDURE await_sleeper;
}

session member
step join		{ SET edb_resource_group = g; }
step show		{ SHOW edb_resource_group; }
step write		{ INSERT INTO t SELECT generate_series(1, 1000); }
teardown		{ RESET edb_resource_group; }

session admin
step begin		{ BEGIN; }
step choke		{ ALTER RESOURCE GROUP g SET dirty_rate_limit = 0.01; }
step lift		{ CALL await_sleeper(); ALTER RESOURCE GROUP g RESET dirty_rate_limit; }
step drop_sleeper	{ CALL await_sleeper(); DROP RESOURCE GROUP g; }
step rename		{ ALTER RESOURCE GROUP g RENAME TO h; }
step drop		{ DROP RESOURCE GROUP g; }
step commit		{ COMMIT; }
step rollback	{ ROLLBACK; }

session other
step limit_cpu	{ ALTER RESOURCE GROUP g SET cpu_rate_limit = 8; }
step assign		{ ALTER DATABASE template1 SET edb_resource_group = g; }
step unassign	{ ALTER DATABASE template1 RESET edb_resource_group; }
step limits		{ SELECT rgrpcpuratelimit, rgrpdirtyratelimit FROM edb_resource_group; }

# An uncommitted limit holds nobody back, and does not block a join.
permutation begin choke join write rollback write

# A sleeper carries on when the limit is lifted or the group dropped.
permutation choke join write(*, lift) lift show
permutation choke join write(*, drop_sleeper) drop_sleeper show

# The member's setting changes when the change commits.
permutation join begin rename show commit show
permutation join begin drop show rollback show drop show

# Concurrent changes queue up, and neither is lost.
permutation begin choke limit_cpu commit limits
permutation begin rename limit_cpu commit
permutation begin drop limit_cpu commit
permutation begin drop assign commit unassign

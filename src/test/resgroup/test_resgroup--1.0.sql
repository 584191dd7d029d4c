\echo Use "CREATE EXTENSION test_resgroup" to load this file. \quit

CREATE FUNCTION test_bucket(seed bigint, rounds integer) RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION test_debt_while(state text) RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION test_debt_inside_wait() RETURNS text
    AS 'MODULE_PATHNAME' LANGUAGE C;
CREATE FUNCTION test_usleep(microseconds integer) RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION test_spin(milliseconds integer) RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL SAFE;
CREATE FUNCTION test_slots(OUT matches_catalog boolean, OUT refs integer,
                           OUT has_places boolean, OUT has_queue boolean) RETURNS SETOF record
    AS 'MODULE_PATHNAME' LANGUAGE C;
CREATE FUNCTION test_log_record(data bytea) RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION test_select(milliseconds integer) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION test_lump(pages integer) RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION test_account(seed bigint, rounds integer) RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION test_scheduler(seed bigint, cores integer) RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION test_quota(membership text, mount text) RETURNS float8
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION test_fairness(seed bigint, rounds integer) RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION test_allocators() RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE C;
CREATE FUNCTION test_memory_drift() RETURNS bigint
    AS 'MODULE_PATHNAME' LANGUAGE C;

/*
 * Sluice's system views and function privileges
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/catalog/sluice_views.sql
 *
 * initdb reads this file in single-user -j mode, where a semicolon followed
 * by a blank line ends a command, even inside a comment or a string.
 */

CREATE VIEW edb_all_resource_groups AS
    SELECT
        G.rgrpname AS group_name,
        M.members AS active_processes,
        G.rgrpcpuratelimit AS cpu_rate_limit,
        G.rgrpcpuratelimit / M.shares AS per_process_cpu_rate_limit,
        G.rgrpdirtyratelimit AS dirty_rate_limit,
        G.rgrpdirtyratelimit / M.shares AS per_process_dirty_rate_limit
    FROM edb_resource_group AS G
        LEFT JOIN (SELECT groupid, members,
                       CASE WHEN members > 0 THEN greatest(busy_members, 1) END AS shares
                   FROM pg_stat_get_resource_group_members()) AS M
            ON M.groupid = G.oid;

CREATE VIEW pg_stat_resource_groups AS
    SELECT * FROM pg_stat_get_resource_groups();

CREATE VIEW pg_stat_resource_group_tenants AS
    SELECT
        group_name, tenant, resource, limit_value, used, recent_rate, waits, wait_time,
        waiting, stats_reset, allowed, held_back_by, debt, loans, peak, refusals, timeouts
    FROM pg_stat_get_resource_group_tenants();

CREATE VIEW pg_stat_resource_group_activity AS
    SELECT
        A.pid,
        G.rgrpname AS group_name,
        A.throttle_time,
        A.statement_throttle_time,
        A.tenant,
        A.moved,
        A.memory,
        A.temp_space
    FROM pg_stat_get_resource_group_activity() AS A
        LEFT JOIN edb_resource_group AS G ON G.oid = A.groupid;

CREATE OR REPLACE FUNCTION pg_stat_reset_resource_group(group_name name DEFAULT NULL)
    RETURNS void
    LANGUAGE internal
    CALLED ON NULL INPUT VOLATILE PARALLEL SAFE
AS 'pg_stat_reset_resource_group';

REVOKE EXECUTE ON FUNCTION pg_stat_reset_resource_group(name) FROM PUBLIC;

CREATE VIEW pg_resource_rules AS
    SELECT
        R.rrulname AS rule_name,
        pg_get_resource_rule_conditions(R.oid) AS conditions,
        CASE R.rrulaction WHEN 'm' THEN 'MOVE' WHEN 'c' THEN 'CANCEL' WHEN 'l' THEN 'LOG' END AS action,
        G.rgrpname AS group_name,
        R.rrulsuper AS by_superuser
    FROM pg_resource_rule AS R
        LEFT JOIN edb_resource_group AS G ON G.oid = R.rrulgroup;

CREATE VIEW pg_stat_resource_rules AS
    SELECT
        R.rrulname AS rule_name,
        S.matches,
        S.last_match,
        S.pid,
        U.rolname AS usename,
        D.datname,
        S.query_id,
        S.query
    FROM pg_stat_get_resource_rules() AS S
        JOIN pg_resource_rule AS R ON R.oid = S.ruleid
        LEFT JOIN pg_authid AS U ON U.oid = S.roleid
        LEFT JOIN pg_database AS D ON D.oid = S.datid;

CREATE VIEW pg_stat_buffer_cleaner AS
    SELECT
        100 * pages_written::float8 / nullif(pages_written + dirty_victims, 0) AS cleaner_pct,
        allocation_rate,
        reserve,
        reserve_target,
        wakeups,
        dirty_victims,
        pages_written,
        pages_written::float8 / nullif(writes, 0) AS pages_per_write,
        stats_reset
    FROM pg_stat_get_buffer_cleaner();

CREATE VIEW pg_stat_resource_group_disk AS
    SELECT * FROM pg_stat_get_resource_group_disk();

CREATE VIEW pg_stat_resource_group_standbys AS
    SELECT * FROM pg_stat_get_resource_group_standbys();

REVOKE ALL ON pg_stat_resource_group_disk, pg_stat_resource_group_standbys FROM PUBLIC;
GRANT SELECT ON pg_stat_resource_group_disk, pg_stat_resource_group_standbys TO pg_read_all_stats;
REVOKE EXECUTE ON FUNCTION pg_stat_get_resource_group_disk(), pg_stat_get_resource_group_standbys() FROM PUBLIC;
GRANT EXECUTE ON FUNCTION pg_stat_get_resource_group_disk(), pg_stat_get_resource_group_standbys() TO pg_read_all_stats;

# Resource groups and the background writer, for sql_exporter.
collector_name: sluice

queries:
  # A null makes no series, and a group that was never used has none at all.
  # Counters go on while a group is idle, since a gap would lose their increase.
  # Those of a limit start at 0, or rate() would miss their first event.
  - query_name: resources
    query: |
      SELECT group_name, resource, held_back_by AS option,
             nullif(limit_value, 0) AS limit_value,
             CASE WHEN resource NOT IN ('memory', 'temp_space') THEN nullif(used, 0) END AS used,
             CASE WHEN waits > 0 OR is_limited AND NOT is_holding THEN waits END AS waits,
             CASE WHEN waits > 0 OR is_limited AND NOT is_holding THEN wait_time / 1000 END AS wait_seconds,
             CASE WHEN refusals > 0 OR is_limited AND can_refuse THEN refusals END AS refusals,
             CASE WHEN timeouts > 0 OR is_limited AND resource = 'concurrency' THEN timeouts END AS timeouts,
             nullif(loans, 0) AS loans,
             CASE WHEN is_active AND (is_limited OR recent_rate > 0) THEN recent_rate END AS recent_rate,
             CASE WHEN is_active AND (is_limited OR waits > 0) THEN waiting END AS waiting,
             CASE WHEN is_active THEN allowed END AS allowed,
             CASE WHEN is_active AND is_limited THEN peak END AS peak,
             nullif(debt, 0) AS debt,
             CASE WHEN held_back_by IS NOT NULL THEN 1 END AS held_back
      FROM (SELECT *, limit_value > 0 AS is_limited,
                   resource IN ('sessions', 'memory', 'temp_space') AS is_holding,
                   resource IN ('sessions', 'memory', 'temp_space', 'concurrency') AS can_refuse,
                   bool_or(used > 0 OR refusals > 0 OR waiting > 0) OVER same_group AS was_used,
                   bool_or(recent_rate > 0 OR waiting > 0) OVER same_group AS is_active
            FROM pg_stat_resource_groups
            WINDOW same_group AS (PARTITION BY group_name)) AS s
      WHERE was_used

  # With "per", the limit is each tenant's and the group's row has their sum.
  - query_name: holdings
    query: |
      SELECT group_name, resource,
             coalesce(max(recent_rate) FILTER (WHERE is_tenant), max(recent_rate)) / max(limit_value) AS fullness
      FROM (SELECT group_name, resource, limit_value, recent_rate, false AS is_tenant FROM pg_stat_resource_groups
            UNION ALL
            SELECT group_name, resource, limit_value, recent_rate, true FROM pg_stat_resource_group_tenants) AS s
      WHERE resource IN ('sessions', 'memory', 'temp_space') AND limit_value > 0 AND recent_rate > 0
      GROUP BY group_name, resource

  - query_name: members
    query: |
      SELECT m.group_name, count(*) AS processes,
             extract(epoch FROM clock_timestamp() - min(a.xact_start)
                     FILTER (WHERE a.backend_xmin IS NOT NULL OR a.backend_xid IS NOT NULL))::float8 AS oldest_transaction
      FROM pg_stat_resource_group_activity AS m LEFT JOIN pg_stat_activity AS a USING (pid)
      WHERE m.group_name IS NOT NULL
      GROUP BY m.group_name

  - query_name: server
    query: |
      SELECT count(*) AS groups,
             count(*) FILTER (WHERE active_processes > 0) AS groups_with_members,
             current_setting('edb_max_resource_groups')::integer AS groups_max,
             pg_has_role('pg_read_all_stats', 'USAGE')::integer AS sees_all_groups
      FROM edb_all_resource_groups

  - query_name: cleaner
    query: |
      SELECT allocation_rate, reserve, reserve_target, wakeups, dirty_victims, pages_written, maxwritten_clean
      FROM pg_stat_buffer_cleaner, pg_stat_bgwriter

metrics:
  - metric_name: sluice_group_limit_value
    type: gauge
    help: The limit, in cores, kB/s, kB, transactions or sessions.
    key_labels: [group_name, resource]
    values: [limit_value]
    query_ref: resources
  - metric_name: sluice_group_used_total
    type: counter
    help: CPU seconds or kB used, transactions admitted, or logins.
    key_labels: [group_name, resource]
    values: [used]
    query_ref: resources
  - metric_name: sluice_group_waits_total
    type: counter
    help: Times that a member waited.
    key_labels: [group_name, resource]
    values: [waits]
    query_ref: resources
  - metric_name: sluice_group_wait_seconds_total
    type: counter
    help: Time that members waited.
    key_labels: [group_name, resource]
    values: [wait_seconds]
    query_ref: resources
  - metric_name: sluice_group_refusals_total
    type: counter
    help: Logins, transactions or statements that a limit refused.
    key_labels: [group_name, resource]
    values: [refusals]
    query_ref: resources
  - metric_name: sluice_group_timeouts_total
    type: counter
    help: Transactions that queued for longer than queue_timeout.
    key_labels: [group_name, resource]
    values: [timeouts]
    query_ref: resources
  - metric_name: sluice_group_loans_total
    type: counter
    help: Transactions that ran at full speed because an outsider waited for them.
    key_labels: [group_name, resource]
    values: [loans]
    query_ref: resources
  - metric_name: sluice_group_recent_rate
    type: gauge
    help: Recent use, or what members hold now, in the unit of the limit.
    key_labels: [group_name, resource]
    values: [recent_rate]
    query_ref: resources
  - metric_name: sluice_group_waiting
    type: gauge
    help: Members waiting now.
    key_labels: [group_name, resource]
    values: [waiting]
    query_ref: resources
  - metric_name: sluice_group_allowed
    type: gauge
    help: What the group may use now, in the unit of the limit.
    key_labels: [group_name, resource]
    values: [allowed]
    query_ref: resources
  - metric_name: sluice_group_peak
    type: gauge
    help: The highest use since the statistics were reset, in the unit of the limit.
    key_labels: [group_name, resource]
    values: [peak]
    query_ref: resources
  - metric_name: sluice_group_debt
    type: gauge
    help: CPU seconds or kB used ahead of the limit, and still to be repaid.
    key_labels: [group_name, resource]
    values: [debt]
    query_ref: resources
  - metric_name: sluice_group_held_back
    type: gauge
    help: 1 for the option that is making members wait.
    key_labels: [group_name, resource, option]
    values: [held_back]
    query_ref: resources
  - metric_name: sluice_group_fullness_ratio
    type: gauge
    help: The share of a limit that the group, or its fullest tenant, holds now.
    key_labels: [group_name, resource]
    values: [fullness]
    query_ref: holdings
  - metric_name: sluice_group_members_processes
    type: gauge
    help: Processes in the group.
    key_labels: [group_name]
    values: [processes]
    query_ref: members
  - metric_name: sluice_group_oldest_transaction_seconds
    type: gauge
    help: The age of the oldest member's transaction that holds back vacuum.
    key_labels: [group_name]
    values: [oldest_transaction]
    query_ref: members
  - metric_name: sluice_groups
    type: gauge
    help: Groups that exist.
    values: [groups]
    query_ref: server
  - metric_name: sluice_groups_with_members
    type: gauge
    help: Groups that have members now.
    values: [groups_with_members]
    query_ref: server
  - metric_name: sluice_groups_max
    type: gauge
    help: How many groups can have members at one time.
    values: [groups_max]
    query_ref: server
  - metric_name: sluice_exporter_sees_all_groups
    type: gauge
    help: 1 if the exporter's role may read every group's statistics.
    values: [sees_all_groups]
    query_ref: server
  - metric_name: sluice_cleaner_allocation_rate
    type: gauge
    help: Buffers allocated a second.
    values: [allocation_rate]
    query_ref: cleaner
  - metric_name: sluice_cleaner_reserve
    type: gauge
    help: Clean victims ahead of the clock hand.
    values: [reserve]
    query_ref: cleaner
  - metric_name: sluice_cleaner_reserve_target
    type: gauge
    help: The size that the reserve is filled to.
    values: [reserve_target]
    query_ref: cleaner
  - metric_name: sluice_cleaner_wakeups_total
    type: counter
    help: Times that demand woke the background writer.
    values: [wakeups]
    query_ref: cleaner
  - metric_name: sluice_cleaner_dirty_victims_total
    type: counter
    help: Victims that other processes had to write.
    values: [dirty_victims]
    query_ref: cleaner
  - metric_name: sluice_cleaner_pages_written_total
    type: counter
    help: Pages that the background writer wrote.
    values: [pages_written]
    query_ref: cleaner
  - metric_name: sluice_cleaner_capped_total
    type: counter
    help: Times that bgwriter_lru_maxpages stopped the background writer.
    values: [maxwritten_clean]
    query_ref: cleaner

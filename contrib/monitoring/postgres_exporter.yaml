# Queries for the Prometheus PostgreSQL exporter: --extend.query-path=THIS_FILE

sluice_group:
  master: true
  query: |
    SELECT group_name, resource, limit_value, used AS used_total, recent_rate,
           waits AS waits_total, wait_time / 1000 AS wait_seconds_total, waiting,
           coalesce(allowed, 0) AS allowed
    FROM pg_stat_resource_groups
  metrics:
    - group_name: {usage: LABEL, description: Resource group}
    - resource: {usage: LABEL, description: Resource}
    - limit_value: {usage: GAUGE, description: "The limit in cores, kB/s or transactions; 0 for none"}
    - used_total: {usage: COUNTER, description: "CPU seconds, kB or transactions used"}
    - recent_rate: {usage: GAUGE, description: "Recent use, in the unit of the limit"}
    - waits_total: {usage: COUNTER, description: Times that a member waited}
    - wait_seconds_total: {usage: COUNTER, description: Time that members waited}
    - waiting: {usage: GAUGE, description: Members waiting now}
    - allowed: {usage: GAUGE, description: "What the group is allowed now, in the unit of the limit; 0 for no bound"}

sluice_group_members:
  master: true
  query: SELECT group_name, active_processes AS processes FROM edb_all_resource_groups
  metrics:
    - group_name: {usage: LABEL, description: Resource group}
    - processes: {usage: GAUGE, description: Processes in the group}

sluice_cleaner:
  master: true
  query: |
    SELECT allocation_rate, reserve, reserve_target, wakeups AS wakeups_total,
           dirty_victims AS dirty_victims_total, pages_written AS pages_written_total
    FROM pg_stat_buffer_cleaner
  metrics:
    - allocation_rate: {usage: GAUGE, description: Buffers allocated a second}
    - reserve: {usage: GAUGE, description: Clean victims ahead of the clock hand}
    - reserve_target: {usage: GAUGE, description: The size that the reserve is filled to}
    - wakeups_total: {usage: COUNTER, description: Times that demand woke the background writer}
    - dirty_victims_total: {usage: COUNTER, description: Victims that other processes had to write}
    - pages_written_total: {usage: COUNTER, description: Pages that the background writer wrote}

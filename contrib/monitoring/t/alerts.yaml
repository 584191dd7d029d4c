# For "promtool test rules": each alert beside a case that must not raise it.
rule_files: [../alerts.yaml]

tests:
  - name: refusals, but not old ones or a reset
    interval: 1m
    input_series:
      - {series: 'sluice_group_refusals_total{group_name="a", resource="memory"}', values: 0x9 1x20}
      - {series: 'sluice_group_refusals_total{group_name="old", resource="memory"}', values: 7x30}
      - {series: 'sluice_group_refusals_total{group_name="reset", resource="memory"}', values: 7x9 0x20}
    alert_rule_test:
      - eval_time: 11m
        alertname: SluiceGroupRefusesWork
        exp_alerts:
          - exp_labels: {severity: warning, group_name: a, resource: memory}
            exp_annotations: {summary: Group a refuses work for lack of memory.}
      - {eval_time: 20m, alertname: SluiceGroupRefusesWork}

  - name: timeouts, but not old ones
    interval: 1m
    input_series:
      - {series: 'sluice_group_timeouts_total{group_name="a"}', values: 0x9 1x20}
      - {series: 'sluice_group_timeouts_total{group_name="old"}', values: 7x30}
    alert_rule_test:
      - eval_time: 11m
        alertname: SluiceQueueTimesOut
        exp_alerts:
          - exp_labels: {severity: warning, group_name: a}
            exp_annotations: {summary: Transactions of group a fail with queue_timeout.}

  - name: a standing queue, but not one that empties or a sleep for a rate
    interval: 1m
    input_series:
      - {series: 'sluice_group_waiting{group_name="a", resource="concurrency"}', values: 3x20}
      - {series: 'sluice_group_waiting{group_name="bursts", resource="concurrency"}', values: 9x9 0 9x9}
      - {series: 'sluice_group_waiting{group_name="batch", resource="wal"}', values: 3x20}
    alert_rule_test:
      - eval_time: 16m
        alertname: SluiceQueueNeverEmpties
        exp_alerts:
          - exp_labels: {severity: info, group_name: a, resource: concurrency}
            exp_annotations: {summary: Group a has had a queue for 15 minutes.}

  - name: near a limit, but not below 90% or for a moment
    interval: 1m
    input_series:
      - {series: 'sluice_group_fullness_ratio{group_name="a", resource="temp_space"}', values: 0.95x10}
      - {series: 'sluice_group_fullness_ratio{group_name="a", resource="sessions"}', values: 0.85x10}
      - {series: 'sluice_group_fullness_ratio{group_name="a", resource="memory"}', values: 0.1x4 1x5}
    alert_rule_test:
      - eval_time: 6m
        alertname: SluiceGroupNearLimit
        exp_alerts:
          - exp_labels: {severity: warning, group_name: a, resource: temp_space}
            exp_annotations: {summary: Group a is at 95% of its limit on temp_space.}

  - name: an old transaction, but only in a group that is held back
    interval: 1m
    input_series:
      - {series: 'sluice_group_oldest_transaction_seconds{group_name="a"}', values: 0+60x70}
      - {series: 'sluice_group_wait_seconds_total{group_name="a", resource="cpu"}', values: 0+50x70}
      - {series: 'sluice_group_wait_seconds_total{group_name="a", resource="wal"}', values: 0+9x70}
      - {series: 'sluice_group_oldest_transaction_seconds{group_name="free"}', values: 0+60x70}
      - {series: 'sluice_group_wait_seconds_total{group_name="free", resource="cpu"}', values: 5x70}
      - {series: 'sluice_group_wait_seconds_total{group_name="free", resource="concurrency"}', values: 0+50x70}
    alert_rule_test:
      - {eval_time: 55m, alertname: SluiceHeldBackTransactionIsOld}
      - eval_time: 65m
        alertname: SluiceHeldBackTransactionIsOld
        exp_alerts:
          - exp_labels: {severity: warning, group_name: a}
            exp_annotations: {summary: 'Group a is held back, and its transaction of over an hour keeps vacuum from removing rows.'}

  - name: slots
    interval: 1m
    input_series:
      - {series: sluice_groups_with_members, values: 800x9 1000x10}
      - {series: sluice_groups_max, values: 1024x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: SluiceGroupSlotsRunOut}
      - eval_time: 16m
        alertname: SluiceGroupSlotsRunOut
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: 'Nearly edb_max_resource_groups groups have members; beyond that, joining a group fails.'}

  - name: a writer that is behind, but not one that is busy, nearly idle or standing down
    interval: 1m
    input_series:
      - {series: 'sluice_cleaner_dirty_victims_total{instance="behind"}', values: 0+60000x25}
      - {series: 'sluice_cleaner_pages_written_total{instance="behind"}', values: 0+6000x25}
      - {series: 'sluice_cleaner_dirty_victims_total{instance="busy"}', values: 0+60000x25}
      - {series: 'sluice_cleaner_pages_written_total{instance="busy"}', values: 0+6000000x25}
      - {series: 'sluice_cleaner_dirty_victims_total{instance="idle"}', values: 0+60x25}
      - {series: 'sluice_cleaner_pages_written_total{instance="idle"}', values: 0x25}
      - {series: 'sluice_cleaner_dirty_victims_total{instance="standing down"}', values: 0+60000x25}
      - {series: 'sluice_cleaner_pages_written_total{instance="standing down"}', values: 0+6000x25}
      - {series: 'sluice_cleaner_capped_total{instance="behind"}', values: 0+300x25}
      - {series: 'sluice_cleaner_capped_total{instance="busy"}', values: 0+300x25}
      - {series: 'sluice_cleaner_capped_total{instance="idle"}', values: 0+300x25}
      - {series: 'sluice_cleaner_capped_total{instance="standing down"}', values: 0x25}
    alert_rule_test:
      - eval_time: 22m
        alertname: SluiceBackgroundWriterIsBehind
        exp_alerts:
          - exp_labels: {severity: info, instance: behind}
            exp_annotations: {summary: bgwriter_lru_maxpages leaves most dirty victims to queries.}

  - name: the exporter itself
    interval: 1m
    input_series:
      - {series: 'up{job="sluice", instance="down"}', values: 1 0x20}
      - {series: 'sluice_groups{job="sluice", instance="down"}', values: 3 stale}
      - {series: 'up{job="sluice", instance="well"}', values: 1x20}
      - {series: 'sluice_groups{job="sluice", instance="well"}', values: 0x20}
      - {series: 'up{job="node", instance="other"}', values: 0x20}
      - {series: 'sluice_exporter_sees_all_groups{instance="blind"}', values: 0x20}
      - {series: 'sluice_exporter_sees_all_groups{instance="well"}', values: 1x20}
      - {series: 'scrape_errors_total{collector="sluice", query="resources"}', values: 0+1x20}
      - {series: 'scrape_errors_total{collector="sluice", query="once"}', values: 0 1x20}
      - {series: 'scrape_errors_total{collector="other", query="theirs"}', values: 0+1x20}
    alert_rule_test:
      - eval_time: 7m
        alertname: SluiceMetricsAreMissing
        exp_alerts:
          - exp_labels: {severity: critical, job: sluice, instance: down}
            exp_annotations: {summary: 'The exporter at down is down, or cannot reach its server.'}
      - eval_time: 7m
        alertname: SluiceExporterLacksPrivilege
        exp_alerts:
          - exp_labels: {severity: warning, instance: blind}
            exp_annotations: {summary: "The exporter cannot see other roles' groups; grant pg_monitor to its role."}
      - eval_time: 12m
        alertname: SluiceExporterQueryFails
        exp_alerts:
          - exp_labels: {severity: warning, collector: sluice, query: resources}
            exp_annotations: {summary: "The exporter's query resources fails; see its log."}

# Prometheus alerts for Sluice.  A group that waits for a rate limit, a weight or
# its priority is working as meant, so that alone is no alert.
groups:
  - name: sluice
    rules:
      - alert: SluiceGroupRefusesWork
        expr: increase(sluice_group_refusals_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: 'Group {{ $labels.group_name }} refuses work for lack of {{ $labels.resource }}.'

      - alert: SluiceQueueTimesOut
        expr: increase(sluice_group_timeouts_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: 'Transactions of group {{ $labels.group_name }} fail with queue_timeout.'

      - alert: SluiceQueueNeverEmpties
        expr: sluice_group_waiting{resource="concurrency"} > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: 'Group {{ $labels.group_name }} has had a queue for 15 minutes.'

      - alert: SluiceGroupNearLimit
        expr: sluice_group_fullness_ratio > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'Group {{ $labels.group_name }} is at {{ $value | humanizePercentage }} of its limit on {{ $labels.resource }}.'

      - alert: SluiceHeldBackTransactionIsOld
        expr: |
          sluice_group_oldest_transaction_seconds > 3600
          and ignoring (resource) rate(sluice_group_wait_seconds_total{resource!="concurrency"}[10m]) > 0.1
        labels: {severity: warning}
        annotations:
          summary: 'Group {{ $labels.group_name }} is held back, and its transaction of over an hour keeps vacuum from removing rows.'

      - alert: SluiceGroupSlotsRunOut
        expr: sluice_groups_with_members / sluice_groups_max > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'Nearly edb_max_resource_groups groups have members; beyond that, joining a group fails.'

      # A writer that stands down also leaves the writes to others, and rightly.
      - alert: SluiceBackgroundWriterIsBehind
        expr: |
          rate(sluice_cleaner_dirty_victims_total[5m]) > 100
          and rate(sluice_cleaner_dirty_victims_total[5m]) > rate(sluice_cleaner_pages_written_total[5m])
          and rate(sluice_cleaner_capped_total[5m]) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: 'bgwriter_lru_maxpages leaves most dirty victims to queries.'

      - alert: SluiceMetricsAreMissing
        expr: up{job="sluice"} unless on (job, instance) sluice_groups
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: 'The exporter at {{ $labels.instance }} is down, or cannot reach its server.'

      - alert: SluiceExporterQueryFails
        expr: increase(scrape_errors_total{collector=~"sluice.*"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The exporter's query {{ $labels.query }} fails; see its log."

      - alert: SluiceExporterLacksPrivilege
        expr: sluice_exporter_sees_all_groups == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The exporter cannot see other roles' groups; grant pg_monitor to its role."

# The ten busiest tenants for each resource, for sql_exporter.  They are kept
# apart, since each name that enters the ten is a new series for Prometheus.
collector_name: sluice_tenants

queries:
  - query_name: tenants
    query: |
      SELECT group_name, tenant, resource, recent_rate, waiting
      FROM (SELECT *, row_number() OVER (PARTITION BY resource ORDER BY recent_rate DESC, waiting DESC) AS place
            FROM (SELECT group_name, tenant, resource, sum(recent_rate) AS recent_rate, sum(waiting) AS waiting
                  FROM pg_stat_resource_group_tenants
                  WHERE recent_rate > 0 OR waiting > 0
                  GROUP BY group_name, tenant, resource) AS busy) AS ranked
      WHERE place <= 10

metrics:
  - metric_name: sluice_tenant_recent_rate
    type: gauge
    help: Recent use, or what the tenant holds now, in the unit of the limit.
    key_labels: [group_name, tenant, resource]
    values: [recent_rate]
    query_ref: tenants
  - metric_name: sluice_tenant_waiting
    type: gauge
    help: The tenant's processes waiting now.
    key_labels: [group_name, tenant, resource]
    values: [waiting]
    query_ref: tenants

# Runs sql_exporter for one Sluice server.  The environment names the server, in
# SQLEXPORTER_TARGET_DSN, and the collectors, in SQLEXPORTER_TARGET_COLLECTORS.
global:
  max_connections: 1
  max_idle_connections: 1

collector_files: ["*.collector.yaml"]

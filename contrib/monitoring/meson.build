# Copyright (c) 2027, Sluice contributors

install_data(
  'alerts.yaml',
  'dashboard.json',
  'sluice.collector.yaml',
  'sluice_tenants.collector.yaml',
  'sql_exporter.yaml',
  install_dir: dir_data / 'monitoring',
)

# Copyright (c) 2027, Sluice contributors

install_data('pg_experiment', install_dir: dir_bin, install_mode: 'rwxr-xr-x')

install_data(
  'examples/background-writer.conf',
  'examples/dirty-expire.conf',
  'examples/dirty-rate-limit.conf',
  'examples/protect-application.conf',
  install_dir: dir_data / 'pg_experiment',
)

tests += {
  'name': 'pg_experiment',
  'sd': meson.current_source_dir(),
  'bd': meson.current_build_dir(),
  'tap': {
    'tests': [
      't/001_statistics.pl',
      't/002_file.pl',
      't/003_runs.pl',
      't/004_cleanup.pl',
      't/005_connection.pl',
      't/006_replication.pl',
      't/007_job.pl',
    ],
  },
}

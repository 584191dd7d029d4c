# Copyright (c) 2027, Sluice contributors

tests += {
  'name': 'peers',
  'sd': meson.current_source_dir(),
  'bd': meson.current_build_dir(),
  'tap': {
    'env': {
      'PERL5LIB': meson.current_source_dir() / '../resgroup',
    },
    'tests': [
      't/001_pg_repack.pl',
      't/002_pgvector.pl',
      't/003_pg_cron.pl',
      't/004_pgbackrest.pl',
      't/005_patroni.pl',
      't/006_citus.pl',
    ],
  },
}

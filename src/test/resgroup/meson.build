# Copyright (c) 2027, Sluice contributors

test_install_libs += shared_module('test_resgroup',
  files('test_account.c', 'test_bucket.c', 'test_fairness.c', 'test_memory.c',
    'test_replay.c', 'test_safepoint.c', 'test_scheduler.c', 'test_slots.c'),
  include_directories: '../../backend/resgroup',
  kwargs: pg_test_mod_args,
)

test_install_data += files('test_resgroup.control', 'test_resgroup--1.0.sql')

tests += {
  'name': 'resgroup',
  'sd': meson.current_source_dir(),
  'bd': meson.current_build_dir(),
  'regress': {
    'sql': ['bucket', 'ddl', 'membership', 'nesting', 'rules', 'rule_matching', 'usage'],
    'runningcheck': false,
  },
  'isolation': {
    'specs': ['ddl_against_members'],
    'runningcheck': false,
  },
  'tap': {
    'env': {
      'enable_injection_points': get_option('injection_points') ? 'yes' : 'no',
      'PG_ISOLATION_REGRESS': pg_isolation_regress.full_path(),
      'SLUICE_RECIPES': meson.global_source_root() / 'doc/recipes.md',
    },
    'tests': [
      't/001_dirty_rate.pl',
      't/002_sleepers.pl',
      't/003_restart.pl',
      't/004_safe_points.pl',
      't/005_cpu_rate.pl',
      't/006_borrowing.pl',
      't/007_regress_throttled.pl',
      't/008_assignment.pl',
      't/009_write_paths.pl',
      't/010_wal_read_temp.pl',
      't/011_queue.pl',
      't/012_statistics.pl',
      't/013_pooler.pl',
      't/014_standby.pl',
      't/015_stress.pl',
      't/016_psql.pl',
      't/017_exporter.pl',
      't/018_recipes.pl',
      't/019_outsiders.pl',
      't/020_progress.pl',
      't/021_no_way_round.pl',
      't/022_sharing.pl',
      't/023_memory.pl',
      't/024_temp_space.pl',
      't/025_tenants.pl',
      't/026_admission.pl',
      't/027_moves.pl',
      't/028_explanations.pl',
      't/029_maintenance.pl',
      't/040_rule_statements.pl',
      't/041_rule_thresholds.pl',
      't/042_rule_servers.pl',
      't/043_rule_dump.pl',
      't/044_regress_moved.pl',
    ],
  },
}

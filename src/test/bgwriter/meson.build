# Copyright (c) 2027, Sluice contributors

test_install_libs += shared_module('test_pacing',
  files('test_pacing.c'),
  kwargs: pg_test_mod_args,
)

tests += {
  'name': 'bgwriter',
  'sd': meson.current_source_dir(),
  'bd': meson.current_build_dir(),
  'tap': {
    'env': {
      'enable_injection_points': get_option('injection_points') ? 'yes' : 'no',
    },
    'tests': [
      't/001_pacing.pl',
      't/002_share.pl',
      't/003_races.pl',
      't/004_crashes.pl',
      't/005_duty.pl',
    ],
  },
}

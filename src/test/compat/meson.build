# Copyright (c) 2027, Sluice contributors

tests += {
  'name': 'compat',
  'sd': meson.current_source_dir(),
  'bd': meson.current_build_dir(),
  'tap': {
    'tests': [
      't/001_dump.pl',
      't/002_upgrade.pl',
      't/003_extensions.pl',
      't/004_layout.pl',
    ],
  },
}

# Copyright (c) 2027, Sluice contributors

tests += {
  'name': 'source_tree',
  'sd': meson.current_source_dir(),
  'bd': meson.current_build_dir(),
  'tap': {
    'tests': [
      't/001_patches.pl',
      't/002_fetch.pl',
      't/003_packages.pl',
      't/004_server.pl',
    ],
  },
}

# Copyright (c) 2027, Sluice contributors

install_data('pg_cachescope', install_dir: dir_bin, install_mode: 'rwxr-xr-x')

tests += {
  'name': 'pg_cachescope',
  'sd': meson.current_source_dir(),
  'bd': meson.current_build_dir(),
  'tap': {
    'tests': [
      't/001_search.pl',
      't/002_server.pl',
    ],
  },
}

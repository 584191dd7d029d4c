# Upstream, patched and joined by our files, is the one subproject.

project('sluice',
  ['c'],
  version: '0.3',
  license: 'PostgreSQL',
  meson_version: '>=1.0',
  subproject_dir: 'upstream',
  # Only the outermost project's built-in options count, so these repeat
  # upstream's.  config/build passes the last three to the stock build as well.
  default_options: [
    'warning_level=1',
    'b_pch=false',
    'buildtype=debugoptimized',
    'prefix=/usr/local/pgsql',
    'auto_features=disabled',
    'libdir=lib',
    'c_std=gnu2x', # C23, as meson before 1.4 spells it
  ]
)

if host_machine.system() != 'linux'
  error('Sluice runs on Linux only')
endif

cc = meson.get_compiler('c')
if cc.get_id() != 'gcc' or cc.version().version_compare('<16')
  error('Sluice needs GCC 16 or later, not @0@ @1@; put it on the PATH as cc, or set CC and CXX'.format(
    cc.get_id(), cc.version()))
endif

fs = import('fs')

# Reading a file makes ninja reconfigure, and so reassemble, when it changes.
fs.read('config/upstream-pin')
foreach patch : fs.read('src/patches/series').split('\n')
  if patch != '' and not patch.startswith('#')
    fs.read('src/patches' / patch)
  endif
endforeach

assembly = run_command('config/source-tree', 'assemble', check: false)
if assembly.returncode() != 0
  error(assembly.stdout() + assembly.stderr())
elif assembly.stderr() != ''
  message(assembly.stderr().strip())
endif

upstream_options = ['extra_version= (Sluice-@0@)'.format(meson.project_version())]
foreach option : fs.read('config/build-options').split('\n')
  if option != '' and not option.startswith('#')
    upstream_options += option
  endif
endforeach

postgresql = subproject('postgresql', default_options: upstream_options)

add_test_setup('default',
  is_default: true,
  exe_wrapper: find_program('config/not-as-root'),
  exclude_suites: postgresql.get_variable('running_suites'))

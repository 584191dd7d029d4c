# Copyright (c) 2027, Sluice contributors

# The tools look for these in ../lib/perl from where they are installed.
foreach module : [
  'Cachescope/Probe',
  'Cachescope/Report',
  'Cachescope/Search',
  'Chart',
  'Clock',
  'Connection',
  'ConnectionString',
  'Experiment/Analysis',
  'Experiment/File',
  'Experiment/Job',
  'Experiment/Load',
  'Experiment/Report',
  'Experiment/Runner',
  'Experiment/ServerMeter',
  'Experiment/SystemMeter',
  'Experiment/Variant',
  'Experiment/Workload',
  'PageCounts',
  'Pgbench',
  'Report',
  'Statistics',
  'Table',
  'Tool',
]
  file = 'Sluice' / module + '.pm'
  install_data(file, install_dir: fs.parent('lib/perl' / file))
endforeach

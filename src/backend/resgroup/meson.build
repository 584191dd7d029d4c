# Copyright (c) 2027, Sluice contributors

backend_sources += files(
  'resgroup_assignment.c',
  'resgroup_bucket.c',
  'resgroup_catalog.c',
  'resgroup_cpu.c',
  'resgroup_ddl.c',
  'resgroup_ddl_xact.c',
  'resgroup_defaults.c',
  'resgroup_limits.c',
  'resgroup_locks.c',
  'resgroup_member.c',
  'resgroup_meter.c',
  'resgroup_queue.c',
  'resgroup_safepoint.c',
  'resgroup_session.c',
  'resgroup_setting.c',
  'resgroup_shmem.c',
  'resgroup_slot.c',
  'resgroup_stats.c',
  'resgroup_throttle.c',
  'resgroup_wait.c',
)

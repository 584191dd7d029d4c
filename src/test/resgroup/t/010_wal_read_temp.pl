# The WAL, read and temp limits hold, and count what pg_stat_statements does.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

my $KB_PER_SECOND = 10_000;

my $node = start_node('main', 'parallel_setup_cost = 0', 'parallel_tuple_cost = 0',
	'max_parallel_workers_per_gather = 0', 'work_mem = 256kB');
$node->safe_psql('postgres', insert_pages(1200) . q{
	CREATE TABLE wide AS SELECT generate_series(1, 20000) AS i, ''::char(500) AS pad;
	CREATE INDEX ON pages (i);
	CREATE EXTENSION pg_buffercache;
	VACUUM (FREEZE, ANALYZE)});
$node->safe_psql('postgres', "CREATE RESOURCE GROUP $_ WITH (${_}_rate_limit = $KB_PER_SECOND)")
  for qw(dirty wal read temp);

my %kilobytes = (
	dirty => 'shared_blks_dirtied * 8.192',
	wal => 'wal_bytes / 1000.0',
	read => 'shared_blks_read * 8.192',
	temp => '(temp_blks_written + local_blks_dirtied) * 8.192');

# Returns the time taken, and the kilobytes that pg_stat_statements counted.
sub measure
{
	my ($resource, $sql, $name) = @_;
	my $elapsed;
	my $run = sub {
		$elapsed = seconds(sub { $node->safe_psql('postgres', "SET edb_resource_group = $resource; $sql") });
	};

	# Once beforehand, so that planning has no catalog pages left to read.
	$node->safe_psql(
		'postgres', qq{
		BEGIN; $sql; ROLLBACK;
		SELECT pg_buffercache_evict_relation('pages');
		SELECT pg_stat_reset_resource_group(), pg_stat_statements_reset()});
	$name =~ /parallel/ ? uses_workers($node, $run, $name) : $run->();
	return $elapsed, $node->safe_psql('postgres', "SELECT sum($kilobytes{$resource}) FROM pg_stat_statements");
}

sub holds
{
	my ($resource, $sql, $name) = @_;
	my ($elapsed, $used) = measure($resource, $sql, $name);

	cmp_ok($used, '>', 5000, "$name: uses enough to tell");
	cmp_ok($elapsed, '>=', $used / $KB_PER_SECOND - 0.1, "$name: takes its time");
	cmp_ok(abs(group_stat($node, $resource, $resource, 'used') / $used - 1),
		'<', 0.01, "$name: the group's count agrees");
	return;
}

sub not_too_strict
{
	my ($resource, $sql) = @_;
	at_best_below(
		1.7,
		sub {
			my ($elapsed, $used) = measure($resource, $sql, $resource);
			return $elapsed / ($used / $KB_PER_SECOND);
		},
		"$resource: the group gets what the limit allows");
	return;
}

my $parallel = q{SET max_parallel_workers_per_gather = 2; SET parallel_leader_participation = off;
	SET min_parallel_table_scan_size = 0; SET cpu_tuple_cost = 1; SET cpu_operator_cost = 1;};
my $sort = 'SELECT count(pad) FROM (SELECT * FROM wide ORDER BY i OFFSET 0) s';

holds('temp', $sort, 'sort');
holds('temp', "$parallel $sort", 'parallel sort');
holds('temp', 'CREATE TEMP TABLE scratch AS TABLE wide', 'temporary table');

for my $method (split /,/,
	$node->safe_psql('postgres', "SELECT array_to_string(enumvals, ',') FROM pg_settings WHERE name = 'io_method'"))
{
	$node->append_conf('postgresql.conf', "io_method = $method");
  SKIP:
	{
		skip "the kernel refuses $method", 10
		  if !$node->restart(fail_ok => 1) and $method eq 'io_uring';
		holds('read', 'SELECT count(pad) FROM pages', "$method: scan");
		holds('read', "$parallel SELECT count(pad) FROM pages", "$method: parallel scan");
		holds('read', 'SET enable_seqscan = off; SET enable_indexscan = off; SELECT count(pad) FROM pages WHERE i > 0',
			"$method: bitmap scan");
	}
}
$node->append_conf('postgresql.conf', 'io_method = worker');
$node->restart;

not_too_strict('temp', $sort);
not_too_strict('read', 'SELECT count(pad) FROM pages');
not_too_strict('wal', 'UPDATE wide SET i = -i');

holds('wal', 'UPDATE wide SET i = -i', 'UPDATE');
holds('dirty', insert_pages(1000), 'INSERT');

done_testing();

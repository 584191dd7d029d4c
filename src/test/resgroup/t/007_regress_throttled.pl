# Upstream's suites give the same results when every session sleeps often.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;
$node->append_conf(
	'postgresql.conf', q{
	max_prepared_transactions = 10
	shared_buffers = 16MB
	log_statement = none
	debug_hide_throttle_time = on
	max_worker_processes = 24
	max_parallel_workers = 20});
$node->start;
$node->psql(
	'postgres', q{
	CREATE RESOURCE GROUP tight WITH (cpu_rate_limit = 0.6,
		dirty_rate_limit = '20MB', wal_rate_limit = '20MB',
		read_rate_limit = '20MB', temp_rate_limit = '20MB')},
	on_error_die => 1);

# A default for everybody would spare a superuser's small statements.
local $ENV{PGOPTIONS} = '-cedb_resource_group=tight';

for my $suite (
	[ 'regress', $ENV{PG_REGRESS}, 'parallel_schedule' ],
	[ 'isolation', $ENV{PG_ISOLATION_REGRESS}, 'isolation_schedule' ])
{
	my ($name, $runner, $schedule) = @$suite;
	my $output = "$PostgreSQL::Test::Utils::tmp_check/$name";
	mkdir $output;

	my $status = system_log(
		$runner,
		'--dlpath=' . ($ENV{REGRESS_SHLIB} =~ s{/[^/]*$}{}r),
		'--bindir=',
		'--host=' . $node->host,
		'--port=' . $node->port,
		"--schedule=../$name/$schedule",
		"--inputdir=../$name",
		"--expecteddir=../$name",
		"--outputdir=$output");
	is($status, 0, "$name suite passes")
	  or diag(slurp_file("$output/regression.diffs"));
}

is( $node->safe_psql(
		'postgres', q{
		SELECT string_agg(resource, ' ' ORDER BY resource)
		FROM pg_stat_resource_groups WHERE waits > 0}),
	'cpu dirty read temp wal',
	'every limit was reached');
cmp_ok(
	$node->safe_psql(
		'postgres', 'SELECT sum(waits) FROM pg_stat_resource_groups'),
	'>', 1000,
	'sessions slept often');

done_testing();

# Repeated kill -9 under load, with a tiny pool, corrupts nothing.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

use Time::HiRes qw(sleep);

plan skip_all => 'no injection points' unless $ENV{enable_injection_points} eq 'yes';

my $seed = $ENV{SLUICE_TEST_SEED} // 1;
srand $seed;

# The WAL writer is all but off, so only the WAL rule gets WAL out before data.
my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;
$node->append_conf(
	'postgresql.conf', q{
	shared_buffers = 4MB
	synchronous_commit = off
	wal_writer_delay = 10s
	wal_buffers = 16MB
	restart_after_crash = on
	log_statement = none});
$node->start;
$node->command_ok([qw(pgbench --initialize --scale=2 --quiet postgres)], 'tables');
$node->safe_psql('postgres', 'CREATE EXTENSION amcheck; CREATE EXTENSION injection_points; CREATE INDEX ON pgbench_accounts (abalance)');

my $script = PostgreSQL::Test::Utils::tempdir() . '/rings.sql';
append_to_file(
	$script, q{
	BEGIN; CREATE TABLE copy_:client_id AS SELECT * FROM pgbench_accounts LIMIT 20000;
	DROP TABLE copy_:client_id; COMMIT;
	CHECKPOINT;});

for my $victim (('background writer', 'checkpointer', 'client backend') x 3)
{
	# This load would have the background writer stand down.
	$node->safe_psql('postgres', "SELECT injection_points_attach('bgwriter-idle-cores', 'notice')");

	my $load = IPC::Run::start(
		[ qw(pgbench --no-vacuum --client=4 --time=600 --builtin=tpcb-like@999), "--file=$script\@1",
			'--random-seed=' . $seed++, $node->connstr('postgres') ],
		'>&', \my $output);
	$node->poll_query_until('postgres', 'SELECT pages_written > 1000 FROM pg_stat_buffer_cleaner')
	  or die 'the background writer does not write';
	sleep rand 0.5;

	my $log_offset = -s $node->logfile;
	kill 'KILL', $node->safe_psql('postgres',
		"SELECT min(pid) FROM pg_stat_activity WHERE backend_type = '$victim' AND pid <> pg_backend_pid()");
	$load->finish;
	$node->wait_for_log(qr/ready to accept connections/, $log_offset);

	is( $node->safe_psql(
			'postgres', q{
			SELECT count(DISTINCT total) FROM (
				SELECT sum(abalance) AS total FROM pgbench_accounts UNION ALL
				SELECT sum(tbalance) FROM pgbench_tellers UNION ALL
				SELECT sum(bbalance) FROM pgbench_branches UNION ALL
				SELECT coalesce(sum(delta), 0) FROM pgbench_history) totals}),
		1,
		"balances add up after killing a $victim");
}

$node->command_ok([qw(pg_amcheck --heapallindexed postgres)], 'pg_amcheck');
$node->stop;
command_ok([ 'pg_checksums', '--check', '--pgdata', $node->data_dir ], 'pg_checksums');

done_testing();

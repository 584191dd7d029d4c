# The background writer stands down where cleaning does not pay, and comes back.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

# A server with one core has none to spare, whatever else the machine is doing.
my ($allowed) = slurp_file('/proc/self/status') =~ /^Cpus_allowed_list:\s*(\S+)/m;
my ($core, $second_core) = map { /(\d+)-(\d+)/ ? $1 .. $2 : $_ } split /,/, $allowed;
system_or_bail(qw(taskset --cpu-list --pid), $core, $$);

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init(allows_streaming => 1);
$node->append_conf(
	'postgresql.conf', q{
	shared_buffers = 4MB
	autovacuum = off
	full_page_writes = off
	wal_log_hints = off
	log_statement = none
	log_min_messages = debug1});
$node->start;
$node->safe_psql(
	'postgres', q{
	CREATE EXTENSION pg_buffercache;
	CREATE TABLE pages (i integer, pad char(500)) WITH (fillfactor = 10);
	CREATE TABLE appended (LIKE pages) WITH (fillfactor = 10);
	INSERT INTO pages SELECT generate_series(1, 1500), '';
	CREATE INDEX ON pages (i);
	VACUUM ANALYZE pages;
	CREATE PROCEDURE scatter(updates integer) LANGUAGE plpgsql AS $$
	DECLARE wanted integer;
	BEGIN
		PERFORM setseed(0);
		FOR n IN 1..updates LOOP
			wanted := random(1, 1500);
			UPDATE pages SET pad = n WHERE i = wanted;
			COMMIT;
		END LOOP;
	END $$});

my $scatter = 'SET synchronous_commit = off; CALL scatter(5000)';

sub after_work
{
	my ($server, $work, $result) = @_;
	$server->safe_psql('postgres', 'SELECT pg_stat_reset_shared()');
	$node->safe_psql('postgres', $work);
	$node->wait_for_replay_catchup($server) if $server != $node;
	return $server->safe_psql('postgres', "SELECT $result FROM pg_stat_buffer_cleaner");
}

# A verdict takes a moment, and on a busy machine some writes do wait.
sub comes_to
{
	my ($server, $work, $condition, $name) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;
	my $met;
	$met = after_work($server, $work, $condition) eq 't' until $met or time > $deadline;
	return ok($met, $name);
}

sub stands_down
{
	my ($name) = @_;
	return comes_to($node, $scatter, 'pages_written = 0 AND dirty_victims > 1000 AND wakeups < dirty_victims / 200', $name);
}

sub pages_written
{
	$node->safe_psql('postgres', 'CHECKPOINT');
	return after_work(
		$node,
		'SET synchronous_commit = off; CALL scatter(20000)',
		'pages_written + dirty_victims + (SELECT buffers_dirty FROM pg_buffercache_summary())');
}

stands_down('it leaves scattered pages to the backends, and seldom wakes');
ok($node->log_contains(qr/background writer stands down: .* of 1 cores spare/), 'and can say why');

comes_to($node, "TRUNCATE appended; INSERT INTO appended SELECT generate_series(1, 5000), ''",
	'cleaner_pct > 50 AND pages_per_write > 4', 'it comes back for bulk work');
stands_down('and goes again');

# This delays every WAL flush, and victims in so small a pool often need one.
$node->append_conf('postgresql.conf', "fsync = on\ncommit_siblings = 0\ncommit_delay = 100000");
$node->reload;
my $log_offset = -s $node->logfile;
comes_to($node, $scatter, 'cleaner_pct > 25', 'it comes back for slow writes');
ok($node->log_contains(qr/background writer resumes: .* \d{3,} us of waiting a page/, $log_offset), 'because they are slow');
$node->append_conf('postgresql.conf', "fsync = off\ncommit_delay = 0");
$node->reload;
stands_down('and goes again');

$node->backup('backup');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'backup', has_streaming => 1);
$standby->start;
comes_to($standby, $scatter, 'pages_written > 100', 'it works on a standby');
ok(!$standby->log_contains(qr/stands down/), 'without a break');
$standby->stop;

SKIP:
{
	skip 'only one core', 1 unless defined $second_core;

	my @hogs = map { IPC::Run::start([ qw(taskset --cpu-list), $_, $^X, '-e', "1 while getppid == $$" ]) } $core, $second_core;
	my ($postmaster) = slurp_file($node->data_dir . '/postmaster.pid') =~ /^(\d+)/;
	system_or_bail(qw(taskset --cpu-list --pid), "$core,$second_core", $postmaster);
	stands_down('a second core does not bring it back if both are busy');
	system_or_bail(qw(taskset --cpu-list --pid), $core, $postmaster);
	$_->kill_kill for @hogs;
}

SKIP:
{
	skip 'no injection points', 3 unless $ENV{enable_injection_points} eq 'yes';

	my $unaided = pages_written();
	$node->safe_psql('postgres',
		"CREATE EXTENSION injection_points; SELECT injection_points_attach('bgwriter-idle-cores', 'notice')");
	comes_to($node, $scatter, 'cleaner_pct > 50', 'it comes back for an idle core');
	cmp_ok(pages_written() / $unaided, '<', 1.04, 'and writes few pages twice');
	cmp_ok($node->safe_psql('postgres', 'SELECT reserve_target FROM pg_stat_buffer_cleaner'),
		'<', 64, 'since it keeps a small reserve');
}

done_testing();

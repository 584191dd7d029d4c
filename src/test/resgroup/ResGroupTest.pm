# Helpers for the TAP tests of resource groups.
#
# A busy machine must not fail a time bound.  Work must always take as long as
# the limit says, but has several tries at not taking much longer.  What must
# not wait is tested at a limit so low that any wait would outlast the test.
package ResGroupTest;

use strict;
use warnings FATAL => 'all';
use Exporter 'import';
use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(clock_gettime CLOCK_MONOTONIC);

our @EXPORT = qw(start_node spawn finish await await_event signal_session
  seconds takes_at_least takes_about at_best_below uses_workers insert_pages
  group_stat process_cpu_seconds start_sleeper occupy release replace_limits);

my $sessions = 0;

sub start_node
{
	my ($name, @settings) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);
	$node->init(allows_streaming => 1);
	$node->append_conf(
		'postgresql.conf', join "\n",
		'shared_preload_libraries = pg_stat_statements',
		'shared_buffers = 64MB',
		'max_connections = 40',
		'max_wal_size = 1GB',
		'autovacuum = off',
		'log_statement = none',
		'log_min_messages = debug1',
		@settings);
	$node->start;
	$node->safe_psql(
		'postgres', q{
		CREATE EXTENSION pg_stat_statements;
		CREATE EXTENSION test_resgroup;
		CREATE TABLE pages (i integer, pad char(500)) WITH (fillfactor = 10);
		GRANT ALL ON pages TO PUBLIC;
		CREATE FUNCTION spin() RETURNS integer PARALLEL SAFE LANGUAGE plpgsql AS 'BEGIN LOOP END LOOP; END';});
	return $node;
}

# A statement that dirties this many pages
sub insert_pages
{
	my ($count) = @_;
	return "INSERT INTO pages SELECT generate_series(1, $count), '';";
}

# Run a script in a session of its own, without waiting for it.
sub spawn
{
	my ($node, $sql, $options) = @_;
	my $session =
	  { node => $node, name => 'session' . ++$sessions, out => '', err => '' };
	my $connstr = join ' ', $node->connstr('postgres'),
	  "application_name=$session->{name}", $options // '';
	my $script = PostgreSQL::Test::Utils::tempdir() . '/script.sql';

	append_to_file($script, $sql);
	$session->{psql} = IPC::Run::start(
		[ 'psql', '-XAtq', '-d', $connstr, '-f', $script ],
		'>' => \$session->{out},
		'2>' => \$session->{err},
		IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
	return $session;
}

# Wait for a spawned session to end, and return its errors and notices.
sub finish
{
	my ($session) = @_;
	$session->{psql}->finish;
	return $session->{err};
}

sub await
{
	my ($node, $condition) = @_;
	$node->poll_query_until('postgres', "SELECT $condition")
	  or die "timed out waiting for $condition";
	return;
}

sub await_event
{
	my ($session, $event) = @_;
	await(
		$session->{node},
		"EXISTS (SELECT FROM pg_stat_activity
		 WHERE application_name = '$session->{name}' AND wait_event = '$event')");
	return;
}

sub signal_session
{
	my ($session, $how) = @_;
	$session->{node}->safe_psql(
		'postgres',
		"SELECT pg_${how}_backend(pid) FROM pg_stat_activity
		 WHERE application_name = '$session->{name}' AND leader_pid IS NULL");
	return;
}

# Run a script until it sleeps for the dirty rate limit.
sub start_sleeper
{
	my @arguments = @_;
	my $session = spawn(@arguments);
	await_event($session, 'ResourceGroupDirty');
	return $session;
}

# Hold a place in a group, as only a running statement can, until released.
sub occupy
{
	my ($node, $group, $options) = @_;
	my $session = spawn($node, "SET edb_resource_group = $group; SELECT pg_sleep(3600)", $options);
	await_event($session, 'PgSleep');
	return $session;
}

sub release
{
	my @sessions = @_;
	signal_session($_, 'terminate') for @sessions;
	finish($_) for @sessions;
	return;
}

# Give the group "g" these limits and no others, and no debts.
sub replace_limits
{
	my ($node, $limits) = @_;
	$node->safe_psql('postgres', "ALTER RESOURCE GROUP g RESET ALL; ALTER RESOURCE GROUP g SET $limits");
	return;
}

sub seconds
{
	my ($work) = @_;
	my $start = clock_gettime(CLOCK_MONOTONIC);
	$work->();
	return clock_gettime(CLOCK_MONOTONIC) - $start;
}

# The slack covers saved credit and one turn that is left unpaid.
sub takes_at_least
{
	my ($minimum, $work, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return cmp_ok(seconds($work), '>=', $minimum - 0.1, $name);
}

# Measure until the result is below the bound, or five times.
sub at_best_below
{
	my ($bound, $measure, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $result;
	for (1 .. 5)
	{
		last if ($result = $measure->()) < $bound;
	}
	return cmp_ok($result, '<', $bound, $name);
}

# The upper bound catches a meter that is twice too strict.
sub takes_about
{
	my ($expected, $work, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my @first = seconds($work);
	cmp_ok($first[0], '>=', $expected - 0.1, $name);
	return at_best_below(1.7 * $expected, sub { shift(@first) // seconds($work) },
		"$name: and not much longer");
}

# Run the work, and check that the postmaster started parallel workers for it.
sub uses_workers
{
	my ($node, $work, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $offset = -s $node->logfile;
	$work->();
	return ok($node->log_contains(qr/starting background worker process "parallel worker/, $offset),
		"$name: workers started");
}

sub group_stat
{
	my ($node, $group, $resource, $column) = @_;
	return $node->safe_psql(
		'postgres',
		"SELECT $column FROM pg_stat_resource_groups
		 WHERE group_name = '$group' AND resource = '$resource'");
}

sub process_cpu_seconds
{
	my ($pid) = @_;
	return (split ' ', slurp_file("/proc/$pid/schedstat"))[0] / 1e9;
}

1;

# max_replication_lag, with real standbys and a real subscriber.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

my $FLOOR_KB = 100;

my $primary = start_node('primary', 'wal_level = logical', 'wal_keep_size = 1GB', 'log_min_messages = warning');
$primary->safe_psql(
	'postgres', q{
	CREATE RESOURCE GROUP g WITH (max_replication_lag = '500ms');
	CREATE ROLE ordinary LOGIN;
	CREATE ROLE watcher LOGIN IN ROLE pg_monitor;
	CREATE TABLE items (pad char(1000));
	CREATE PUBLICATION items FOR TABLE items});
$primary->backup('base');

sub start_standby
{
	my ($name, @settings) = @_;
	my $standby = PostgreSQL::Test::Cluster->new($name);
	$standby->init_from_backup($primary, 'base', has_streaming => 1);
	$standby->append_conf('postgresql.conf', join "\n", @settings, '');
	$standby->start;
	return $standby;
}

# Left alone, it writes at most 2 MB/s.
sub start_job
{
	my ($step) = @_;
	return spawn(
		$primary, qq{SET edb_resource_group = g; SET client_min_messages = log;
		DO \$\$ BEGIN LOOP
			INSERT INTO items SELECT '' FROM generate_series(1, 100);
			PERFORM pg_sleep(0.05);
			$step
		END LOOP; END \$\$});
}

sub await_row
{
	my ($name, $condition) = @_;
	return await($primary, "EXISTS (SELECT FROM pg_stat_resource_group_standbys
		WHERE group_name = 'g' AND application_name = '$name' AND $condition)");
}

sub await_wal
{
	my ($bytes) = @_;
	my $lsn = $primary->lsn('insert');
	return await($primary, "pg_current_wal_insert_lsn() - '$lsn' > $bytes");
}

sub is_unpaced
{
	my ($name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return at_best_below(
		1,
		sub {
			my $before = group_stat($primary, 'g', 'wal', 'wait_time');
			await_wal(500_000);
			return group_stat($primary, 'g', 'wal', 'wait_time') - $before;
		},
		$name);
}

sub times_logged
{
	my ($pattern) = @_;
	return scalar(() = slurp_file($primary->logfile) =~ /resource group "g" is $pattern/g);
}

sub name_standbys
{
	my ($names) = @_;
	$primary->safe_psql('postgres', "ALTER SYSTEM SET paced_standby_names = $names; SELECT pg_reload_conf()");
	return;
}

my $job = start_job('');
is_unpaced('with no standby, nothing is paced');

# It reports only when it is asked to, or has run out of WAL.
my $near = start_standby('near', 'wal_receiver_status_interval = 0');
await_row('near', "state = 'counted' AND lag < 500 AND target_lag = 500 AND replay_rate > 0 AND allowed > $FLOOR_KB");
pass('a standby that keeps up counts');

for my $source ('pg_stat_resource_group_standbys', 'pg_stat_get_resource_group_standbys()')
{
	my (undef, undef, $errors) = $primary->psql('postgres', "SET ROLE ordinary; SELECT FROM $source");
	like($errors, qr/permission denied/, "an ordinary role cannot read $source");
	is($primary->safe_psql('postgres', "SET ROLE watcher; SELECT count(*) FROM $source"), 1, 'pg_monitor can');
}

$near->safe_psql('postgres', 'SELECT pg_wal_replay_pause()');
await_row('near', "allowed = $FLOOR_KB AND lag > 500");
await_event($job, 'ResourceGroupWal');
takes_at_least(1, sub { await_wal(200_000) }, 'lag slows one long statement to the floor, and no further');

await_row('near', "state = 'stalled' AND allowed IS NULL");
is_unpaced('a paused standby is left out');
is(times_logged('no longer paced by standby "near"\n.*DETAIL:  Its replay stands still'), 1, 'with one line in the log');

$near->safe_psql('postgres', 'SELECT pg_wal_replay_resume()');
await_row('near', "state = 'counted'");
is(times_logged('paced by standby "near" again'), 1, 'it counts again when it has caught up');

$near->safe_psql('postgres', 'SELECT pg_wal_replay_pause()');
await_row('near', "allowed = $FLOOR_KB");
name_standbys(q{'other, "one more"'});
await_row('near', "state = 'not named'");
is_unpaced('a standby that is not named does not count');
name_standbys(q{other, 'NEAR'});
await_row('near', "state <> 'not named'");
pass('names are compared without regard to case');
name_standbys(q{'*'});

my (undef, undef, $errors) = $primary->psql('postgres', q{ALTER SYSTEM SET paced_standby_names = 'a,,b'});
like($errors, qr/List syntax is invalid/, 'a malformed list is refused');

$near->safe_psql('postgres', 'SELECT pg_wal_replay_resume()');
await_row('near', "state = 'counted' AND lag < 250");
$near->safe_psql('postgres', 'SELECT pg_wal_replay_pause()');
await_row('near', "allowed = $FLOOR_KB");
$primary->safe_psql('postgres', 'ALTER RESOURCE GROUP g RESET max_replication_lag');
is_unpaced('lifting the option reaches a running statement');
$near->safe_psql('postgres', 'SELECT pg_wal_replay_resume()');
$primary->wait_for_replay_catchup($near);
$primary->safe_psql('postgres', q{ALTER RESOURCE GROUP g SET max_replication_lag = '500ms'});
await_row('near', "state = 'counted'");

# While its writer sleeps, the allowance is under 3 MB/s.  This comes last, since
# the speed at which the standby replays it raises the floor.
at_best_below(
	15,
	sub {
		seconds(sub {
			$primary->safe_psql(
				'postgres', q{SET edb_resource_group = g;
				SELECT pg_logical_emit_message(false, '', repeat('x', 60000000));
				INSERT INTO items VALUES ('')});
		});
	},
	'the debt of a lump is forgiven once it has been replayed');
$primary->wait_for_replay_catchup($near);
await_row('near', "state = 'counted' AND lag < 250");

$near->stop('immediate');
await_row('near', "state = 'gone' AND pid IS NULL");
is_unpaced('a standby that is gone is left out');
is(times_logged('no longer paced by standby "near"\n.*DETAIL:  It has disconnected'), 1, 'with one line in the log');

signal_session($job, 'terminate');
unlike(finish($job), qr/standby/, "the member's client hears nothing of standbys");

# A delay holds back commits only.  A busy machine may make it look like a stall.
my $late = start_standby('late', 'recovery_min_apply_delay = 2s');
$primary->wait_for_replay_catchup($late);
$job = start_job('COMMIT;');
await_row('late', "state <> 'counted'");
is_unpaced('a standby that is delayed on purpose is left out');
is(times_logged('no longer paced by standby "late"'), 1, 'with one line in the log');
$late->stop('immediate');

my $subscriber = PostgreSQL::Test::Cluster->new('subscriber');
$subscriber->init;
$subscriber->start;
$subscriber->safe_psql(
	'postgres', qq{
	CREATE TABLE items (pad char(1000));
	CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.002); RETURN NULL; END';
	CREATE TRIGGER dawdle BEFORE INSERT ON items FOR EACH ROW EXECUTE FUNCTION dawdle();
	ALTER TABLE items ENABLE ALWAYS TRIGGER dawdle;
	CREATE SUBSCRIPTION sub CONNECTION '@{[ $primary->connstr ]} dbname=postgres' PUBLICATION items WITH (copy_data = false)});

# It takes 500 rows a second at most, and the job would write 2000.
await_row('sub', "state = 'counted'");
await_event($job, 'ResourceGroupWal');
await_wal(1_000_000);
at_best_below(
	1_000_000,
	sub {
		await_wal(300_000);
		$primary->safe_psql('postgres', "SELECT pg_current_wal_lsn() - write_lsn FROM pg_stat_replication WHERE application_name = 'sub'");
	},
	'a slow subscriber paces the job');
is(times_logged('no longer paced by standby "sub"'), 0, 'and is not left out');

my $blocker = spawn($subscriber, 'BEGIN; LOCK items; SELECT pg_sleep(3600)');
await_row('sub', "state = 'stalled'");
is_unpaced('a subscriber that is stuck is left out');
release($blocker, $job);
$subscriber->safe_psql('postgres', 'DROP SUBSCRIPTION sub');

# This one answers every request, but its WAL sender waits for a standby.
$primary->safe_psql('postgres', q{SELECT pg_create_physical_replication_slot('absent', true)});
$subscriber->safe_psql('postgres',
	"CREATE SUBSCRIPTION held CONNECTION '@{[ $primary->connstr ]} dbname=postgres' PUBLICATION items WITH (copy_data = false, failover)");
$primary->wait_for_catchup('held');
$primary->safe_psql('postgres', 'ALTER SYSTEM SET synchronized_standby_slots = absent; SELECT pg_reload_conf()');
$job = start_job('');
await_row('held', "state = 'stalled'");
is_unpaced('a subscriber that replies but cannot move is left out');
release($job);
$primary->safe_psql('postgres', 'ALTER SYSTEM RESET synchronized_standby_slots; SELECT pg_reload_conf()');
$primary->wait_for_catchup('held');

# One transaction that takes it over ten seconds
$job = spawn(
	$primary, q{SET edb_resource_group = g;
	DO $$ BEGIN LOOP PERFORM pg_logical_emit_message(false, '', repeat('x', 5000)), pg_sleep(0.01); END LOOP; END $$});
await_row('held', "state = 'counted'");
$primary->safe_psql('postgres', "INSERT INTO items SELECT '' FROM generate_series(1, 5000)");
await_row('held', 'lag > 8000');
is($primary->safe_psql('postgres', "SELECT state FROM pg_stat_resource_group_standbys WHERE application_name = 'held'"),
	'counted', 'one that works through a long transaction is not');
release($job);
$subscriber->stop('immediate');

done_testing();

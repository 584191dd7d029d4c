# A member in debt stays awake wherever sleeping would do harm.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

my $node = start_node('main');
$node->safe_psql('postgres',
	'CREATE RESOURCE GROUP g WITH (dirty_rate_limit = 0.01)');

for my $state ('extension lock', 'in-place lock', 'cancel holdoff', 'checkpoint delay')
{
	my $session = spawn($node,
		"SET edb_resource_group = g; SELECT test_debt_while('$state')");
	await_event($session, 'ResourceGroupDirty');
	signal_session($session, 'cancel');
	like(
		finish($session),
		qr/awake, not pending.*canceling statement/s,
		"$state: sleeps only afterwards");
}

# These can be held for long, so they must not switch sleeping off.
for my $state ('page lock', 'frozen ids lock')
{
	my $session = spawn($node,
		"SET edb_resource_group = g; SELECT test_debt_while('$state')");
	await_event($session, 'ResourceGroupDirty');
	signal_session($session, 'cancel');
	unlike(finish($session), qr/awake/, "$state: sleeps with it");
}

$node->safe_psql('postgres',
	'CREATE RESOURCE GROUP mild WITH (dirty_rate_limit = 20)');
is( $node->safe_psql(
		'postgres',
		'SET edb_resource_group = mild; SELECT test_debt_inside_wait()'),
	'slept 1, latch 1, event 1, errno 1',
	'an outer wait finds things as it left them');

# The commit record is the first thing that this transaction is charged for,
# and NOTIFY holds its lock by then.  The assertion build checks the rest.
$node->safe_psql('postgres',
	'CREATE RESOURCE GROUP quiet WITH (wal_rate_limit = 0.00001)');
is( $node->safe_psql(
		'postgres',
		'SET edb_resource_group = quiet; NOTIFY channel; SHOW edb_resource_group'
	),
	'quiet',
	'no sleep in a commit, nor while idle');

$node->safe_psql('postgres',
	'CREATE RESOURCE GROUP cpu WITH (cpu_rate_limit = 0.9)');
takes_at_least(
	1,
	sub {
		$node->safe_psql('postgres',
			'SET edb_resource_group = cpu; SELECT test_spin(50), test_usleep(1000000)'
		);
	},
	'the timer does not cut pg_usleep() short');

$node->safe_psql('postgres', 'CREATE RESOURCE GROUP unlimited');
for my $group (qw(unlimited cpu))
{
	is( $node->safe_psql('postgres', "SET edb_resource_group = $group; SELECT pg_sleep(0.3) \\g /dev/null\nSELECT test_select(1000)"),
		't', "nor select() in a member that is not held back: $group");
}

my $selecting = spawn($node, 'SET edb_resource_group = unlimited; SELECT test_select(2000)');
await($node, "EXISTS (SELECT FROM pg_stat_activity WHERE query LIKE 'SELECT test_select%')");
$node->safe_psql('postgres', 'ALTER RESOURCE GROUP unlimited SET cpu_rate_limit = 1');
finish($selecting);
is($selecting->{out}, "t\n", 'nor does a change of the group');

# Descending to a key this long takes many ticks of the timer.
is( $node->safe_psql(
		'postgres', q{
		CREATE TABLE long_keys (key text);
		CREATE INDEX ON long_keys USING spgist (key);
		SET edb_resource_group = cpu;
		INSERT INTO long_keys SELECT repeat('x', 1000000) || i FROM generate_series(1, 3) i;
		SELECT count(*) FROM long_keys}),
	3,
	'an SP-GiST insertion finishes');

done_testing();

# A sleeping member answers at once, and holds up nothing else.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

# With one slot, a second group is loaded only when it is joined.
my $node = start_node('main', 'edb_max_resource_groups = 1');
$node->safe_psql('postgres', 'CREATE RESOURCE GROUP g');

sub choke_sleeper
{
	my ($afterwards) = @_;
	$node->safe_psql('postgres',
		'ALTER RESOURCE GROUP g SET dirty_rate_limit = 0.01');
	return start_sleeper($node, 'SET edb_resource_group = g;' . insert_pages(100) . ($afterwards // ''));
}

my $sleeper = choke_sleeper();
$node->safe_psql('postgres',
	'ALTER RESOURCE GROUP g SET dirty_rate_limit = 100000');
is(finish($sleeper), '', 'a raised limit shortens the sleep');

$sleeper = choke_sleeper('RESET edb_resource_group;' . insert_pages(1));
signal_session($sleeper, 'cancel');
like(
	finish($sleeper),
	qr/^[^\n]*canceling statement due to user request\n$/,
	'cancel, after which the session can leave the group');

$sleeper = choke_sleeper();
signal_session($sleeper, 'terminate');
like(finish($sleeper), qr/terminating connection/, 'terminate');

for my $statement (insert_pages(100), "INSERT INTO pages VALUES (1, '')")
{
	like(
		finish(spawn($node, "SET edb_resource_group = g; SET statement_timeout = 300; $statement")),
		qr/statement timeout/,
		"statement_timeout: $statement");
}

$sleeper = spawn($node, 'SET edb_resource_group = g; BEGIN; SAVEPOINT s;' . insert_pages(100) . 'ROLLBACK');
await_event($sleeper, 'ResourceGroupDirty');
signal_session($sleeper, 'cancel');
like(finish($sleeper), qr/^[^\n]*user request\n$/, 'a cancelled transaction can be rolled back');

$node->safe_psql('postgres', 'ALTER RESOURCE GROUP g RESET ALL');
my $runner = spawn(
	$node, q{
	SET edb_resource_group = g;
	INSERT INTO pages SELECT i, pg_sleep(0.01) FROM generate_series(1, 100000) i});
await_event($runner, 'PgSleep');
$node->safe_psql('postgres',
	'ALTER RESOURCE GROUP g SET dirty_rate_limit = 0.01');
await_event($runner, 'ResourceGroupDirty');
signal_session($runner, 'cancel');
like(finish($runner), qr/canceling statement/,
	'a new limit reaches a running statement');

# A commit between reading the row and loading it must not be overwritten.
SKIP:
{
	skip 'no injection points', 1
	  unless $ENV{enable_injection_points} eq 'yes';
	$node->safe_psql(
		'postgres', q{
		CREATE EXTENSION injection_points;
		CREATE RESOURCE GROUP late WITH (dirty_rate_limit = 0.01);
		SELECT injection_points_attach('resgroup-row-read', 'wait')});
	my $joiner =
	  spawn($node, 'SET edb_resource_group = late;' . insert_pages(10));
	await_event($joiner, 'resgroup-row-read');
	$node->safe_psql(
		'postgres', q{
		ALTER RESOURCE GROUP late RESET ALL;
		SELECT injection_points_detach('resgroup-row-read');
		SELECT injection_points_wakeup('resgroup-row-read')});
	is(finish($joiner), '', 'a join that races with ALTER gets the new limit');
}

$node->safe_psql('postgres', 'CREATE DATABASE doomed');
$sleeper = choke_sleeper();
$node->safe_psql('postgres', 'CHECKPOINT; DROP DATABASE doomed');
await_event($sleeper, 'ResourceGroupDirty');
ok($node->stop('fast'), 'CHECKPOINT, DROP DATABASE and fast shutdown');
finish($sleeper);

done_testing();

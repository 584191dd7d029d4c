# Putting a job in a group makes nothing worse for those outside it.
#
# The limits are so low that an outsider who waited for one would time out.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

my $node = start_node('main', 'parallel_setup_cost = 0', 'parallel_tuple_cost = 0');
$node->safe_psql(
	'postgres', q{
	CREATE EXTENSION dblink;
	CREATE TABLE numbers AS SELECT generate_series(1, 300000) AS i;
	CREATE TABLE rows AS SELECT 0 AS n;
	CREATE ROLE tenant LOGIN;
	GRANT ALL ON numbers TO PUBLIC;
	VACUUM (FREEZE, ANALYZE)});

my $groups = 0;

sub new_group
{
	my ($limits) = @_;
	my $group = 'g' . ++$groups;
	$node->safe_psql('postgres', "CREATE RESOURCE GROUP $group WITH ($limits)");
	return "SET edb_resource_group = $group;";
}

sub choked { return new_group('dirty_rate_limit = 0.01'); }

sub runs
{
	my ($sql, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(finish(spawn($node, $sql)), '', $name);
}

my $job = start_sleeper($node, choked() . 'ALTER TABLE numbers ALTER i TYPE bigint');
runs('SELECT count(*) FROM numbers', 'a reader behind a table rewrite');
is(finish($job), '', 'which is not left to sleep off its loan');

my $join = new_group('wal_rate_limit = 0.01');
my $lump = spawn($node, "$join SELECT pg_logical_emit_message(false, '', repeat('x', 25000000))");
await_event($lump, 'ResourceGroupWal');
$job = spawn($node, "$join BEGIN; UPDATE rows SET n = 1; COMMIT");
await_event($job, 'ResourceGroupWal');
runs('UPDATE rows SET n = 2', "a writer behind a member, after another's huge WAL record");
release($lump, $job);

$join = new_group('max_concurrency = 1');
my $holder = occupy($node, "g$groups");
$job = spawn($node, "$join BEGIN; LOCK rows; INSERT INTO rows VALUES (3); ROLLBACK");
await_event($job, 'ResourceGroupQueue');
is($node->safe_psql('postgres', "SELECT count(*) FROM pg_locks WHERE relation = 'rows'::regclass"),
	0, 'LOCK queues before it locks');
release($job);

$job = spawn($node, "BEGIN; LOCK rows; $join INSERT INTO rows VALUES (3); ROLLBACK");
await_event($job, 'ResourceGroupQueue');
runs('TABLE rows', 'a reader behind a session that queues with its lock');
finish($job);

my $deferrable = 'BEGIN ISOLATION LEVEL SERIALIZABLE READ ONLY DEFERRABLE; SELECT 1; COMMIT';
my $serializable = 'BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1;';
$job = spawn($node, "$serializable $join SELECT 1; COMMIT");
await_event($job, 'ResourceGroupQueue');
runs($deferrable, 'a DEFERRABLE transaction behind one that queues');
release($job, $holder);

$job = start_sleeper($node, $serializable . choked() . insert_pages(100) . 'COMMIT');
runs($deferrable, 'and behind one that sleeps');
finish($job);

$join = choked();
$job = start_sleeper($node, $serializable . $join . insert_pages(100) . 'COMMIT');
my $fellow = spawn($node, "$join SELECT pg_advisory_lock(1); $deferrable");
await_event($fellow, 'SafeSnapshot');
runs('SELECT pg_advisory_lock(1)', 'an outsider behind a DEFERRABLE member, behind a sleeper');
finish($_) for $job, $fellow;

$join = choked();
my $remote = $node->connstr('postgres') =~ s/'//gr . " options=-cedb_resource_group=g$groups";
$job = spawn($node, "$join BEGIN; LOCK rows IN SHARE MODE; SELECT dblink_connect('$remote');"
	  . ('SELECT dblink_exec($$' . insert_pages(100) . '$$);') x 2);
await($node, "EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'ResourceGroupDirty')");
runs('UPDATE rows SET n = 4', 'an outsider behind a member that waits for its other connection');
finish($job);

# A member is stopped at the very end of the command, after its last unlock.
$node->safe_psql(
	'postgres', q{
	CREATE FUNCTION linger() RETURNS event_trigger LANGUAGE plpgsql AS
		$$ BEGIN IF current_setting('edb_resource_group') <> '' THEN PERFORM test_lump(100000); END IF; END $$;
	CREATE EVENT TRIGGER linger ON ddl_command_end EXECUTE FUNCTION linger()});
for my $command ('CREATE INDEX CONCURRENTLY ON target (i)', 'REINDEX TABLE CONCURRENTLY target',
	'DROP INDEX CONCURRENTLY old', 'ALTER TABLE parent DETACH PARTITION target CONCURRENTLY')
{
	for my $action ('TRUNCATE target', 'REINDEX TABLE target', 'DROP TABLE target')
	{
		$node->safe_psql(
			'postgres', q{
			DROP TABLE IF EXISTS parent, target;
			CREATE TABLE parent (i integer) PARTITION BY LIST (i);
			CREATE TABLE target PARTITION OF parent FOR VALUES IN (1);
			CREATE INDEX old ON target (i);
			CREATE INDEX other ON target (i);
			SELECT pg_stat_reset_resource_group()});
		$job = spawn($node, new_group('dirty_rate_limit = 8192') . $command);
		await($node, "EXISTS (SELECT FROM pg_stat_resource_groups WHERE resource = 'dirty' AND used > 800000)");
		runs($action, "$action beside $command");
		release($job);
	}
}
$node->safe_psql('postgres', 'DROP EVENT TRIGGER linger; VACUUM FREEZE; CHECKPOINT');

runs(choked() . 'GRANT SELECT ON rows TO tenant', 'a small change of the catalogs does not sleep before its commit');

my $scan = 'SET min_parallel_table_scan_size = 0; SET max_parallel_workers_per_gather = 8; SET cpu_tuple_cost = 1;';
my $workers = "(SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'parallel worker')";
$node->safe_psql('postgres', 'ALTER TABLE numbers SET (parallel_workers = 8)');
my @queries = map {
	spawn($node, new_group('cpu_rate_limit = 0.01') . "$scan SET max_parallel_workers = 100;
		SELECT count(test_spin(1)) FROM numbers")
} 1 .. 2;
await_event($_, 'ResourceGroupCpu') for @queries;
await($node, "$workers >= 3");
like($node->safe_psql('postgres', "$scan EXPLAIN ANALYZE SELECT count(*) FROM numbers"),
	qr/Workers Launched: 4/, 'limited groups leave half of the parallel workers');
release(@queries);

# The bound leaves a busy machine 3 s more than the promised 2.
sub notices_lost_client
{
	my ($session, $name) = @_;
	$session->{psql}->kill_kill;
	cmp_ok(seconds(sub { await($node, "NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = '$session->{name}')") }),
		'<', 5, "a lost client is noticed $name");
	return;
}

notices_lost_client(start_sleeper($node, choked() . insert_pages(100)), 'asleep');
$node->safe_psql('postgres', 'UPDATE numbers SET i = i WHERE i < 10000; CHECKPOINT');
$job = start_sleeper($node, choked() . "$scan SET parallel_leader_participation = off; SELECT count(*) FROM numbers");
await_event($job, 'ExecuteGather');
notices_lost_client($job, 'while its workers sleep');

$join = new_group('max_concurrency = 1');
$holder = occupy($node, "g$groups");
$job = spawn($node, "$join INSERT INTO rows VALUES (5)");
await_event($job, 'ResourceGroupQueue');
notices_lost_client($job, 'in the queue');

# Of 40 connections, 3 are for superusers and 4 more are to be left.
$node->safe_psql('postgres', "ALTER ROLE tenant SET edb_resource_group = g$groups; CREATE ROLE outsider LOGIN");
my $watcher = $node->background_psql('postgres');
my @crowd;
for my $connections (3 .. 33)
{
	push @crowd, spawn($node, 'SELECT 1', 'user=tenant');
	1 until $watcher->query_safe(
		"SELECT pg_sleep(0.01) \\g /dev/null\nSELECT count(*) FROM pg_stat_activity WHERE wait_event = 'ResourceGroupQueue'") == @crowd;
}
$node->connect_fails('dbname=postgres user=tenant', 'a group with a queue cannot take the last connections',
	expected_stderr => qr/too many connections for resource group "g$groups"/);
$node->connect_ok('dbname=postgres user=outsider', 'which others can');
release($holder);
is(join('', map { finish($_) } @crowd), '', 'the queue drains');
is($watcher->query_safe('SELECT count(*) FROM rows WHERE n = 5'), 0, "without the lost client's statement");
$watcher->quit;

$node->safe_psql('postgres', 'GRANT ALL ON rows TO tenant');
choked();
$node->safe_psql('postgres', "ALTER ROLE tenant SET edb_resource_group = g$groups");
@crowd = start_sleeper($node, 'BEGIN; LOCK rows;' . insert_pages(1), 'user=tenant');
while (@crowd < 40)
{
	my $session = spawn($node, 'TABLE rows', 'user=tenant');
	$session->{psql}->pump_nb
	  until $session->{err}
	  or $node->safe_psql('postgres', "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'") == @crowd;
	push @crowd, $session;
	last if $session->{err};
}
like(finish(pop @crowd), qr/too many connections for resource group/, 'nor can members that pile up behind a sleeper');
release(shift @crowd);
finish($_) for @crowd;

my $blocker = $node->background_psql('postgres', extra_params => [ '-U', 'outsider' ]);
$blocker->query_safe("BEGIN; SELECT pg_get_object_address('resource group', '{g1}', '{}')");
runs('ALTER RESOURCE GROUP g1 RESET ALL; ALTER RESOURCE GROUP g1 RENAME TO h; DROP RESOURCE GROUP h',
	'no role can block a change of a group');
$blocker->quit;

done_testing();

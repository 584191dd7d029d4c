# A group is never stopped for good, and an administrator can always act.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

my $node = start_node('main', 'max_connections = 80');
$node->safe_psql(
	'postgres', insert_pages(100) . q{
	CREATE EXTENSION dblink;
	CREATE EXTENSION postgres_fdw;
	CREATE TABLE second AS TABLE pages;
	CREATE TABLE third AS TABLE pages;
	CREATE RESOURCE GROUP g;
	CREATE ROLE member LOGIN SUPERUSER;
	ALTER ROLE member SET edb_resource_group = g});

sub as_member
{
	my ($sql) = @_;
	return spawn($node, $sql, 'user=member');
}

for my $places (2, 1)
{
	replace_limits($node, "max_concurrency = $places");
	my $directory = PostgreSQL::Test::Utils::tempdir() . '/dump';
	my $timeout = [ 'timeout', $PostgreSQL::Test::Utils::timeout_default ];
	$node->command_ok([ @$timeout, qw(pg_dump -Fd -j2 --no-sync -U member -f), $directory, 'postgres' ],
		"pg_dump -j2 on $places places");
	$node->safe_psql('postgres', "CREATE DATABASE restored$places");
	$node->command_ok([ @$timeout, qw(pg_restore -j2 -U member -d), "restored$places", $directory ],
		"pg_restore -j2 on $places places");
}

my $remote = $node->connstr('postgres') =~ s/'//gr . ' user=member';
is(finish(as_member("SELECT * FROM dblink('$remote', 'SELECT 1') AS t (i integer)")), '', 'dblink into its own group');
is( finish(
		as_member(
			qq{
			CREATE SERVER loopback FOREIGN DATA WRAPPER postgres_fdw
				OPTIONS (host '@{[ $node->host ]}', port '@{[ $node->port ]}', dbname 'postgres');
			CREATE USER MAPPING FOR member SERVER loopback;
			CREATE FOREIGN TABLE far (i integer) SERVER loopback OPTIONS (table_name 'second');
			BEGIN; INSERT INTO far VALUES (1); SELECT count(*) FROM far; COMMIT})),
	'',
	'and postgres_fdw');

is( finish(
		as_member(
			q{
			ALTER SERVER loopback OPTIONS (async_capable 'true', fetch_size '10');
			SELECT count(test_spin(1)) FROM (SELECT i FROM far UNION ALL SELECT i FROM far) s})),
	'',
	'also when it fetches asynchronously');
is(finish(as_member(qq{COPY second (i) FROM PROGRAM 'psql -XAt -d "$remote" -c "SELECT 1"'})),
	'', 'a program that connects');

$node->safe_psql('postgres', q{
	CREATE FUNCTION count_third() RETURNS bigint LANGUAGE plpgsql PARALLEL SAFE
		AS 'BEGIN RETURN (SELECT count(*) FROM third); END'});
for my $case (
	[ 'a worker that waits for a lock', 'LOCK third', 'SET debug_parallel_query = on; SELECT count_third()', 'relation' ],
	[ 'a loop that polls', 'SELECT pg_advisory_xact_lock(1)',
		'DO $$ BEGIN WHILE NOT pg_try_advisory_xact_lock(1) LOOP PERFORM pg_sleep(0.05); END LOOP; END $$', 'PgSleep' ])
{
	my ($name, $lock, $wait, $event) = @$case;
	my $locker = $node->background_psql('postgres', extra_params => [ '-U', 'member' ]);
	$locker->query_safe("BEGIN; $lock");
	my $blocked = as_member($wait);
	await_event($blocked, $event);
	$locker->query_safe('SELECT 1; COMMIT');
	is(finish($blocked), '', "$name does not keep the place");
	$locker->quit;
}

# The pending list holds some 1500 pages of work; 100 pages a second are allowed.
$node->safe_psql(
	'postgres', q{
	CREATE TABLE documents (words integer[]);
	CREATE INDEX words ON documents USING gin (words) WITH (gin_pending_list_limit = 1000000);
	INSERT INTO documents SELECT array_agg(j) FROM generate_series(1, 200000) j GROUP BY j / 100;
	ALTER INDEX words SET (gin_pending_list_limit = 64);
	CHECKPOINT});
replace_limits($node, 'dirty_rate_limit = 819.2');
$node->safe_psql('postgres', 'SELECT pg_stat_reset_resource_group()');
my $flusher = as_member("SET work_mem = '1GB'; INSERT INTO documents VALUES ('{1}')");
await($node, "EXISTS (SELECT FROM pg_locks WHERE locktype = 'page') AND
	EXISTS (SELECT FROM pg_stat_resource_groups WHERE resource = 'dirty' AND wait_time > 500)");
cmp_ok(group_stat($node, 'g', 'dirty', 'used - 819.2 * extract(epoch FROM clock_timestamp() - stats_reset)'),
	'<', 200, 'the flush of a GIN pending list is paced');
release($flusher);

# A thousand seconds of debt
my $debtor = start_sleeper($node, 'SELECT test_lump(100000)', 'user=member');
my $hundred_pages = sub { finish(as_member(insert_pages(100))) };
at_best_below(2, sub { seconds($hundred_pages) }, 'others get half the limit while a lump is repaid');
release($debtor);
$node->safe_psql('postgres', 'ALTER RESOURCE GROUP g SET max_concurrency = 1');
$debtor = start_sleeper($node, 'SELECT test_lump(100000)', 'user=member');
is(finish(as_member('SELECT 1')), '', 'and its place');
release($debtor);
at_best_below(2, sub { seconds($hundred_pages) }, 'also when the makers have gone');

release(start_sleeper($node, 'SELECT test_lump(100000)', 'user=member')) for 3 .. 9;
my $joiner = start_sleeper($node, 'SELECT 1', 'user=member');
replace_limits($node, 'max_concurrency = 0');
is(finish($joiner), '', 'but reconnecting does not shed lump after lump, until the limit is lifted');

replace_limits($node, 'cpu_rate_limit = 0.01');
my $session = $node->background_psql('postgres', on_error_stop => 0, extra_params => [ '-U', 'member' ]);
my $fails = 'SELECT test_spin(200);';
for my $case (
	[ "BEGIN; $fails", 'ROLLBACK' ],
	[ "BEGIN; $fails", "ROLLBACK \\bind \\g" ],
	[ "BEGIN; SAVEPOINT s; $fails", 'ROLLBACK TO s; RELEASE s; COMMIT' ],
	[ $fails, 'BEGIN; SHOW work_mem; SET work_mem = 100; COMMIT;' x 20 ],
	[ $fails, 'DEALLOCATE ALL; CLOSE ALL; UNLISTEN *; RESET statement_timeout' ],
	[ $fails, 'DISCARD ALL' ])
{
	my ($failing, $after) = @$case;
	$session->query("SET statement_timeout = '2s'; $failing");
	like($session->{stderr}, qr/statement timeout/, 'a statement times out');
	$session->{stderr} = '';
	$session->query($after);
	is($session->{stderr}, '', 'then this does not: ' . substr $after, 0, 50);
}
$session->quit;

# Each then owes a commit record, which at the second limit takes an hour.
replace_limits($node, 'wal_rate_limit = 200');
my @sessions = map { $node->background_psql('postgres', extra_params => [ '-U', 'member' ]) } 1 .. 20;
$_->query_safe("SELECT pg_logical_emit_message(true, '', repeat('x', 4000))") for @sessions;
$node->safe_psql('postgres', 'ALTER RESOURCE GROUP g SET wal_rate_limit = 0.00001');
is(join('', map { $_->query_safe('SELECT 1') } @sessions), '1' x 20, 'a reader pays nothing for having written');
$_->quit for @sessions;

$node->safe_psql('postgres', 'CREATE ROLE tenant LOGIN');
for my $alter ('ALTER SYSTEM', 'ALTER DATABASE postgres', 'ALTER ROLE ALL')
{
	replace_limits($node, 'max_concurrency = 1');
	$node->safe_psql('postgres', "$alter SET edb_resource_group = g");
	$node->reload;
	await($node, "current_setting('edb_resource_group') = 'g'");
	my $holder = occupy($node, 'g', 'user=tenant');
	my $waiter = spawn($node, 'SELECT 1', 'user=tenant');
	await_event($waiter, 'ResourceGroupQueue');
	$node->safe_psql('postgres',
		'ALTER RESOURCE GROUP g SET ' . join ', ', map { "${_}_rate_limit = 0.00001" } qw(cpu dirty wal read temp));

	is($node->safe_psql('postgres', 'SHOW edb_resource_group; SELECT pg_is_in_recovery()'),
		"g\nf", "$alter: a superuser in a choked default group can look");
	release($waiter);
	my $heavy = start_sleeper($node, 'SELECT test_lump(1000)');
	release($heavy);
	is(finish(as_member('ALTER RESOURCE GROUP g RESET ALL')), '', 'and act, though not run heavy work');
	release($holder);

	replace_limits($node, 'dirty_rate_limit = 0.01');
	my $locker = start_sleeper($node, 'BEGIN; LOCK pages;' . insert_pages(100) . 'COMMIT', 'user=tenant');
	is(finish(spawn($node, 'SELECT FROM pages LIMIT 1')), '', 'and is given loans as an outsider');
	finish($locker);
	replace_limits($node, 'max_concurrency = 0');
	$node->safe_psql('postgres', "$alter RESET edb_resource_group");
	$node->reload;
}

done_testing();

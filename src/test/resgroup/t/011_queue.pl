# max_concurrency and queue_timeout.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

my $node = start_node('main');
$node->safe_psql(
	'postgres', q{
	CREATE RESOURCE GROUP g WITH (max_concurrency = 1);
	CREATE TABLE arrivals (position serial, name text)});
my $join = 'SET edb_resource_group = g;';

sub enqueue
{
	my ($sql) = @_;
	my $session = spawn($node, "$join $sql");
	await_event($session, 'ResourceGroupQueue');
	return $session;
}

sub set_limits
{
	my ($limits) = @_;
	$node->safe_psql('postgres', "ALTER RESOURCE GROUP g SET $limits");
	return;
}

sub running_and_waiting
{
	return group_stat($node, 'g', 'concurrency', 'recent_rate, waiting');
}

sub no_place_lost
{
	my ($name) = @_;
	await($node, 'NOT EXISTS (SELECT FROM pg_stat_resource_group_activity)');
	is(running_and_waiting(), '0|0', "$name: no place is lost or gained");
	return;
}

my $holder = occupy($node, 'g');
my @waiters = map { enqueue("INSERT INTO arrivals (name) VALUES ('$_')") } 'a' .. 'e';
is(running_and_waiting(), '1|5', 'the rest queue');
signal_session($waiters[1], 'cancel');
signal_session($waiters[3], 'terminate');
finish($_) for @waiters[ 1, 3 ];
release($holder);
finish($_) for @waiters[ 0, 2, 4 ];
is($node->safe_psql('postgres', "SELECT string_agg(name, '' ORDER BY position) FROM arrivals"),
	'ace', 'in order of arrival');
no_place_lost('cancel and terminate');

set_limits('max_concurrency = 0');
$holder = occupy($node, 'g');
set_limits('max_concurrency = 1');
my $waiter = enqueue('SELECT 1');
is(running_and_waiting(), '1|1', 'a new limit counts the transactions that are running');
set_limits('max_concurrency = 2');
is(finish($waiter), '', 'a raised limit admits waiters');
my $second = occupy($node, 'g');
set_limits('max_concurrency = 1');
$waiter = enqueue('SELECT 1');
release($second);
is(running_and_waiting(), '1|1', 'a lowered limit drains the places first');
set_limits('queue_timeout = 50');
like(finish($waiter), qr/canceling statement due to queue timeout/, 'a new timeout reaches waiters');
takes_at_least(0.5, sub { set_limits("queue_timeout = '500ms'"); finish(spawn($node, "$join SELECT 1")) },
	'queue_timeout');
set_limits('queue_timeout = 0');
like(finish(spawn($node, "$join SET statement_timeout = 50; SELECT 1")),
	qr/statement timeout/, 'statement_timeout');

for my $late_join ('BEGIN; SET LOCAL edb_resource_group = g; SELECT 1',
	"BEGIN; SELECT set_config('edb_resource_group', 'g', true); SELECT 1")
{
	my $session = spawn($node, $late_join);
	await_event($session, 'ResourceGroupQueue');
	signal_session($session, 'cancel');
	like(finish($session), qr/user request/, "queues after $late_join");
}

is(finish(spawn($node, "BEGIN; SELECT 1; $join COMMIT")), '', 'COMMIT does not queue');

$node->safe_psql('postgres',
	"CREATE FUNCTION in_group() RETURNS integer LANGUAGE plpgsql SET edb_resource_group = g AS 'BEGIN RETURN (SELECT 1); END'");
$waiter = spawn($node, 'SELECT in_group()');
await_event($waiter, 'ResourceGroupQueue');
signal_session($waiter, 'cancel');
like(finish($waiter), qr/user request/, "a function's SET clause queues");

# The place is handed over after the waiter has decided to give up.
SKIP:
{
	skip 'no injection points', 1 unless $ENV{enable_injection_points} eq 'yes';
	$node->safe_psql(
		'postgres', q{
		CREATE EXTENSION injection_points;
		SELECT injection_points_attach('resgroup-queue-timeout', 'wait')});
	set_limits('queue_timeout = 1');
	my $late = spawn($node, "$join SELECT 1");
	await_event($late, 'resgroup-queue-timeout');
	set_limits('queue_timeout = 0');
	$waiter = enqueue('SELECT 1');
	release($holder);
	undef $holder;
	$node->safe_psql(
		'postgres', q{
		SELECT injection_points_detach('resgroup-queue-timeout');
		SELECT injection_points_wakeup('resgroup-queue-timeout')});
	finish($late);
	is(finish($waiter), '', 'a place that comes too late is passed on');
}
release($holder) if $holder;
no_place_lost('timeouts');

is( finish(
		spawn(
			$node, $join . q{
			SET debug_parallel_query = on; SELECT count(*) FROM arrivals;
			DO $$ BEGIN PERFORM 1; COMMIT; PERFORM 1; END $$;
			CREATE INDEX CONCURRENTLY ON arrivals (name);
			CREATE TEMP TABLE scratch ()})),
	'',
	'workers, nested statements and transactions of one command share a place');

my $in_worker = q{
	ALTER FUNCTION in_group() PARALLEL SAFE;
	SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0;
	BEGIN; SELECT in_group(); SET debug_parallel_query = on; SELECT in_group() FROM arrivals};
uses_workers($node, sub { is(finish(spawn($node, $in_worker)), '', 'a worker does not queue behind its leader') },
	'function in a group');

my $leaver = $node->background_psql('postgres');
$leaver->query_safe("$join CREATE TEMP TABLE leftover (); LISTEN news");
$holder = occupy($node, 'g');
$node->safe_psql('postgres', 'NOTIFY news');
$leaver->quit;
ok($node->poll_query_until('postgres', "SELECT NOT EXISTS (SELECT FROM pg_class WHERE relname = 'leftover')"),
	'notifications and exit cleanup do not queue');
release($holder);

# The holder of the only place waits for a lock that a queued session holds.
for my $case (
	[ 'advisory lock', 'SELECT pg_advisory_lock(1)', 'SELECT pg_advisory_unlock(1)', 'SELECT pg_advisory_xact_lock(1)' ],
	[ 'table lock', 'BEGIN; LOCK arrivals', 'SELECT 1; COMMIT', 'BEGIN; LOCK arrivals' ])
{
	my ($name, $lock, $unlock, $wait) = @$case;
	my $locker = $node->background_psql('postgres');
	$locker->query_safe("$join $lock");
	my $blocked = spawn($node, "$join $wait");
	await($node, "EXISTS (SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock')");
	$locker->query_safe($unlock);
	is(finish($blocked), '', "no deadlock with a queued $name");
	$locker->quit;
	no_place_lost($name);
}

# A place that has passed on must be had again before more work is done.
my $idler = $node->background_psql('postgres');
for my $next ('SELECT 1', 'FETCH numbers')
{
	$idler->query_safe("$join BEGIN; DECLARE numbers CURSOR FOR TABLE arrivals");
	$holder = occupy($node, 'g');
	$waiter = enqueue('SELECT pg_sleep(3600)');
	$idler->query_until(qr/sent/, "\\echo sent\n$next;\n");
	await($node, "(SELECT count(*) = 2 FROM pg_stat_activity WHERE wait_event = 'ResourceGroupQueue')");
	is(running_and_waiting(), '1|2', "an idle holder's place passes on, and it queues for $next");
	release($holder);
	like($idler->query_safe("\\echo done"), qr/done/, 'ahead of those who had none');
	await_event($waiter, 'PgSleep');
	$idler->query_safe('COMMIT');
	release($waiter);
}
$idler->quit;
no_place_lost('passing on');

my $writer = $node->background_psql('postgres');
$writer->query_safe("BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO arrivals (name) VALUES ('w')");
$waiter = spawn($node, "$join BEGIN ISOLATION LEVEL SERIALIZABLE READ ONLY DEFERRABLE; SELECT 1");
await_event($waiter, 'SafeSnapshot');
$writer->query_safe("$join SELECT 1; COMMIT");
$writer->quit;
is(finish($waiter), '', 'no deadlock with a DEFERRABLE transaction');

set_limits('max_concurrency = 2');
is(finish($_), '', 'three VACUUM FULL runs on two places')
  for map { spawn($node, $join . 'VACUUM FULL arrivals, pages;' x 10) } 1 .. 3;
no_place_lost('VACUUM FULL');

# Sessions count each other by holding a shared lock while they run.  They do
# it in one statement, since a client that stalls would lose its place.
$node->safe_psql('postgres', 'CREATE TABLE crowds (size bigint)');
$node->pgbench(
	'--no-vacuum --client=12 --transactions=100',
	0, [qr{processed: 1200/1200}], [qr/^$/],
	'contended places',
	{
		'011_crowd' => qq{$join
		DO 'BEGIN PERFORM pg_advisory_xact_lock_shared(7); INSERT INTO crowds SELECT count(*) FROM pg_locks WHERE locktype = ''advisory''; END';}
	});
cmp_ok($node->safe_psql('postgres', 'SELECT max(size) FROM crowds'), '<=', 2, 'never more than the limit');
no_place_lost('contention');

set_limits('max_concurrency = 1');
$holder = occupy($node, 'g');
$waiter = enqueue('SELECT 1');
$node->safe_psql('postgres', 'DROP RESOURCE GROUP g; CREATE RESOURCE GROUP g WITH (max_concurrency = 1)');
is(finish($waiter), '', 'DROP lets waiters go');
$second = occupy($node, 'g');
release($holder);
is(running_and_waiting(), '1|0', "and its places are not the next group's");
release($second);

done_testing();

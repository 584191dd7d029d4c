# max_queue_length and max_sessions, and the queue of a parent.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

my $node = start_node('main');
$node->safe_psql(
	'postgres', q{
	CREATE RESOURCE GROUP top;
	CREATE RESOURCE GROUP g WITH (max_concurrency = 1, max_queue_length = 1);
	CREATE RESOURCE GROUP hog WITH (parent = top);
	CREATE RESOURCE GROUP quiet WITH (parent = top);
	CREATE ROLE ann LOGIN;
	CREATE ROLE bob LOGIN;
	ALTER ROLE ann SET edb_resource_group = hog;
	ALTER ROLE bob SET edb_resource_group = quiet;
	CREATE TABLE turns (turn serial, who text)});

sub sql
{
	my ($sql) = @_;
	return $node->safe_psql('postgres', $sql);
}

sub in_group
{
	my ($group, $sql) = @_;
	return spawn($node, "\\set VERBOSITY verbose\nSET edb_resource_group = $group; $sql");
}

sub queued
{
	my @arguments = @_;
	my $session = in_group(@arguments);
	await_event($session, 'ResourceGroupQueue');
	return $session;
}

my $holder = occupy($node, 'g');
my $waiter = queued('g', 'SELECT');
my $refused = in_group('g', "SELECT; RESET edb_resource_group; SELECT 'alive'");
like(finish($refused), qr/53R01: the queue of resource group "g" is full/, 'one more than the queue holds is refused');
is($refused->{out}, "alive\n", 'and its session lives on');
is( sql(
		"SELECT pg_blocking_pids(w.pid) = ARRAY[h.pid] FROM pg_stat_activity w, pg_stat_activity h
		 WHERE w.wait_event = 'ResourceGroupQueue' AND h.wait_event = 'PgSleep'"),
	't', 'pg_blocking_pids() names the holder of the place');

sql('ALTER RESOURCE GROUP g SET queue_timeout = 1');
like(finish($waiter), qr/53R01: canceling statement due to queue timeout/, 'a timeout has the same SQLSTATE');
is(group_stat($node, 'g', 'concurrency', 'refusals, timeouts, peak'), '1|1|1', 'both are counted');
release($holder);

sql('ALTER RESOURCE GROUP top SET max_concurrency = 1');
$holder = occupy($node, 'hog');
my @waiters = map { queued($_, "INSERT INTO turns (who) VALUES ('$_')") } ('hog') x 5, ('quiet') x 2;
release($holder);
finish($_) for @waiters;
is(sql("SELECT string_agg(who, ' ' ORDER BY turn) FROM turns"),
	'hog quiet hog quiet hog hog hog', 'a parent admits its children in turn');

sql('ALTER RESOURCE GROUP hog SET max_concurrency = 1; ALTER RESOURCE GROUP top SET max_concurrency = 2');
$holder = occupy($node, 'hog');
@waiters = map { queued('hog', 'SELECT') } 1 .. 3;
is(finish(in_group('quiet', 'SELECT')), '', "those who queue in a child take none of the parent's places");
release($holder);
is(join('', map { finish($_) } @waiters), '', 'and get both in the end');

sql('ALTER RESOURCE GROUP hog RESET max_concurrency; ALTER RESOURCE GROUP top RESET ALL');

sub login
{
	my ($role, $options) = @_;
	return finish(spawn($node, 'SELECT', "user=$role " . ($options // '')));
}

sql('ALTER RESOURCE GROUP hog SET max_sessions = 2');
my @sessions = map { occupy($node, 'hog', 'user=ann') } 1 .. 2;
like(login('ann'), qr/too many connections for resource group "hog"/, 'one login more than max_sessions fails');
like(login('ann', 'replication=database'), qr/too many connections|WAL sender/, 'as a replication connection too');
is(login('bob'), '', 'a sibling is not affected');
await($node, "recent_rate = 2 FROM pg_stat_resource_groups WHERE group_name = 'top' AND resource = 'sessions'");

sql('ALTER RESOURCE GROUP top SET max_sessions = 2');
like(login('bob'), qr/too many connections for resource group "top"/, "but is by the parent's");
is(finish(spawn($node, 'SELECT', 'options=-cedb_resource_group=hog')), '', 'a superuser gets in');
release(pop @sessions);
await($node, "recent_rate = 1 FROM pg_stat_resource_groups WHERE group_name = 'top' AND resource = 'sessions'");
is(login('ann'), '', 'and an exit makes room');

sql('ALTER RESOURCE GROUP top SET per = role, max_sessions = 1');
push @sessions, occupy($node, 'quiet', 'user=bob');
like(login('bob'), qr/too many connections for resource group "top"/, 'each tenant has its own count');
release(@sessions);

done_testing();

# pg_move_to_resource_group(), and delegation.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

my $node = start_node('main');
$node->safe_psql(
	'postgres', q{
	CREATE RESOURCE GROUP home;
	CREATE RESOURCE GROUP penalty WITH (cpu_rate_limit = 0.001);
	CREATE RESOURCE GROUP g;
	CREATE ROLE ann LOGIN;
	CREATE ROLE bob LOGIN;
	CREATE ROLE manager LOGIN IN ROLE pg_manage_resource_groups;
	CREATE ROLE boss LOGIN SUPERUSER;
	ALTER ROLE ann SET edb_resource_group = home});

sub sql
{
	my ($sql) = @_;
	return $node->safe_psql('postgres', $sql);
}

sub as
{
	my ($role, $sql) = @_;
	my $session = spawn($node, $sql, "user=$role");
	my $errors = finish($session);
	return $session->{out} . $errors;
}

sub pid_of
{
	my ($session) = @_;
	my $row = "FROM pg_stat_activity WHERE application_name = '$session->{name}' AND leader_pid IS NULL AND state = 'active'";
	await($node, "true $row");
	return sql("SELECT pid $row");
}

sub move
{
	my ($pid, $group) = @_;
	return sql("SELECT pg_move_to_resource_group($pid, " . ($group ? "'$group'" : 'NULL') . ')');
}

sub await_members
{
	my ($group, $count) = @_;
	await($node, "count(*) = $count FROM pg_stat_resource_group_activity WHERE group_name = '$group'");
	return;
}

my $runaway = spawn($node, 'SET debug_parallel_query = on; SELECT spin()', 'user=bob');
await($node, "EXISTS (SELECT FROM pg_stat_activity WHERE backend_type = 'parallel worker' AND state = 'active')");
my $pid = pid_of($runaway);
my $worker = sql("SELECT pid FROM pg_stat_activity WHERE leader_pid = $pid");
is(move($worker, 'penalty'), 't', 'a session in no group is moved, by the pid of its worker too');
await_members('penalty', 2);
await_event($runaway, 'ResourceGroupCpu');
my $before = process_cpu_seconds($worker);
sql('SELECT pg_sleep(1)');
cmp_ok(process_cpu_seconds($worker) - $before, '<', 0.02, "by the kernel's count, the worker is held back");
is(sql('SELECT bool_and(moved) FROM pg_stat_resource_group_activity'), 't', 'the view shows the move');
move($pid, undef);
await_members('penalty', 0);
pass('a null group undoes it');
release($runaway);

my $session = $node->background_psql('postgres', on_error_stop => 0, extra_params => [ '-U', 'boss' ]);
$pid = $session->query_safe('BEGIN; SET LOCAL edb_resource_group = home; SAVEPOINT s; SELECT pg_backend_pid()');
move($pid, 'g');
is($session->query_safe("$_; SHOW edb_resource_group"), 'g', "a move survives $_")
  for 'ROLLBACK TO s', 'ROLLBACK', "SET edb_resource_group = ''", 'DISCARD ALL', 'SET edb_resource_group = home';
$session->query('SELECT pg_move_to_resource_group(pg_backend_pid(), NULL)');
like($session->{stderr}, qr/cannot undo a move/, 'not even a superuser undoes its own');
$session->{stderr} = '';
sql('DROP RESOURCE GROUP g; CREATE RESOURCE GROUP g');
is($session->query_safe('SHOW edb_resource_group'), 'home', 'a move lapses with its group');
$session->quit;

# The moved statement takes its turn in the queue, and is not refused.
sql('ALTER RESOURCE GROUP g SET max_concurrency = 1, max_queue_length = 1');
my @sessions = (occupy($node, 'g'), spawn($node, 'SET edb_resource_group = g; SELECT'));
await_event($sessions[1], 'ResourceGroupQueue');
$runaway = spawn($node, 'SELECT spin()', 'user=ann');
move(pid_of($runaway), 'g');
await_event($runaway, 'ResourceGroupQueue');
move(pid_of($sessions[1]), 'home');
is(finish(pop @sessions), '', 'a move takes a session out of a queue');
release($runaway, @sessions);

sql("ALTER RESOURCE GROUP g RESET ALL; ALTER RESOURCE GROUP g SET memory_limit = '5MB'");
$runaway = spawn($node, "SELECT length(t), pg_sleep(3600) FROM (SELECT repeat('x', 20000000 + pg_backend_pid()) t OFFSET 0) s", 'user=bob');
await_event($runaway, 'PgSleep');
move(pid_of($runaway), 'g');
like(finish($runaway), qr/"g" would exceed its "memory_limit"/, 'what a statement holds already counts in its new group');
sql('ALTER RESOURCE GROUP g RESET ALL');

like(as('boss', "SELECT pg_move_to_resource_group(1, 'g')"), qr/^f\n.*not a PostgreSQL backend/s, 'no such process');
like(as('boss', "SELECT pg_move_to_resource_group(pg_backend_pid(), 'x')"), qr/does not exist/, 'no such group');

SKIP:
{
	skip 'needs injection points', 4 unless $ENV{enable_injection_points} eq 'yes';
	sql('CREATE EXTENSION injection_points');

	# Do something between the mover's checks and its move.  Returns the mover's output.
	my $race = sub {
		my ($pid, $meanwhile) = @_;
		my $mover = spawn($node,
			"SELECT injection_points_set_local(), injection_points_attach('resgroup-move', 'wait') \\g /dev/null
			 SELECT pg_move_to_resource_group($pid, 'g')");
		await_event($mover, 'resgroup-move');
		$meanwhile->();
		sql("SELECT injection_points_detach('resgroup-move'), injection_points_wakeup('resgroup-move')");
		finish($mover);
		return $mover->{out};
	};

	$session = $node->background_psql('postgres');
	$pid = $session->query_safe('BEGIN; SET LOCAL edb_resource_group = home; SELECT pg_backend_pid()');
	$race->($pid, sub { $session->query_safe('COMMIT') });
	is($session->query_safe('SHOW edb_resource_group'), 'g', 'a move that races with a commit holds');
	move($pid, undef);

	$race->($pid, sub { sql('DROP RESOURCE GROUP g; CREATE RESOURCE GROUP g') });
	is($session->query_safe('SHOW edb_resource_group'), '', 'one that races with DROP lapses');

	is( $race->(
			$pid,
			sub {
				$session->quit;
				await($node, "NOT EXISTS (SELECT FROM pg_stat_activity WHERE pid = $pid)");
				@sessions = map { occupy($node, "''") } 1 .. 3;
			}),
		"f\n", 'one that races with an exit fails');
	await($node, 'NOT EXISTS (SELECT FROM test_slots() WHERE refs <> 0 OR has_places)');
	is(sql('SELECT count(*) FROM pg_stat_resource_group_activity'), 0, 'and moves no successor');
	release(@sessions);
}

is( as('manager',
		"CREATE RESOURCE GROUP m WITH (parent = g); ALTER RESOURCE GROUP m SET cpu_weight = 5;
		 COMMENT ON RESOURCE GROUP m IS 'mine'; GRANT USAGE ON RESOURCE GROUP m TO bob;
		 ALTER ROLE bob SET edb_resource_group = m; ALTER ROLE bob SET resource_group_key = b;
		 ALTER DATABASE template1 SET edb_resource_group = m; DROP RESOURCE GROUP m CASCADE"
	) =~ s/.*(NOTICE|DETAIL|default of).*\n//gr,
	'', 'a manager administers groups and assignments');

my ($theirs, $superusers) = map { occupy($node, 'home', "user=$_") } qw(ann boss);
is(as('manager', "SELECT pg_move_to_resource_group(@{[ pid_of($theirs) ]}, 'g')"), "t\n", 'and moves');
sql('ALTER ROLE boss SET edb_resource_group = g');
like(as('manager', $_), qr/permission denied|must be owner/, "but no more: $_")
  for "SELECT pg_move_to_resource_group(@{[ pid_of($superusers) ]}, 'g')",
  'ALTER ROLE boss RESET edb_resource_group', 'ALTER ROLE ALL SET edb_resource_group = g',
  'DROP RESOURCE GROUP g CASCADE', "ALTER ROLE bob SET search_path = ''", 'ALTER ROLE bob RESET ALL',
  "ALTER DATABASE postgres SET search_path = ''", 'ALTER SYSTEM SET edb_resource_group = g';
like(as('ann', 'SELECT pg_move_to_resource_group(pg_backend_pid(), NULL)'), qr/permission denied/, 'others move nobody');
release($theirs, $superusers);

my $seen = "SELECT string_agg(DISTINCT group_name::text, ',') FROM pg_stat_resource_groups;
	SELECT string_agg(group_name, ',' ORDER BY group_name) FROM edb_all_resource_groups WHERE active_processes IS NOT NULL;
	SELECT string_agg(DISTINCT tenant, ',') FROM pg_stat_resource_group_tenants";
sql('ALTER RESOURCE GROUP home SET per = role; ALTER ROLE bob SET edb_resource_group = home');
$theirs = occupy($node, 'home', 'user=bob');
is(as('ann', $seen), "home\nhome\nann\n", 'a role sees the use of its own group and tenant only');
sql('GRANT pg_read_all_stats TO ann');
is(as('ann', $seen), "g,home,penalty\n" x 2 . "ann,bob\n", 'and with pg_read_all_stats, of all');
release($theirs);

done_testing();

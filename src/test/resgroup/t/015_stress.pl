# Random DDL, membership changes, moves, rules, cancels and crashes under pgbench.
#
# SLUICE_STRESS_SECONDS sets the length, and SLUICE_TEST_SEED the seed.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

use Time::HiRes qw(sleep time);

my $seconds = $ENV{SLUICE_STRESS_SECONDS} // 60;
my $seed = $ENV{SLUICE_TEST_SEED} // 1;
my $EPOCH_SECONDS = 6;
my $MEDDLERS = 4;
srand $seed;

# More names than slots, so that slots run out and are reused.
my $node = start_node(
	'main',
	'edb_max_resource_groups = 4',
	'max_resource_group_tenants = 0',
	'restart_after_crash = on',
	'shared_buffers = 8MB',
	'max_wal_size = 128MB',
	'autovacuum = on',
	'deadlock_timeout = 100ms',
	'log_min_messages = warning',
	'log_error_verbosity = verbose',
	'log_min_error_statement = panic',
	'min_parallel_table_scan_size = 0',
	'parallel_setup_cost = 0');
$node->command_ok([qw(pgbench --initialize --quiet postgres)], 'tables');
$node->safe_psql(
	'postgres', q{
	CREATE EXTENSION amcheck;
	CREATE RESOURCE GROUP bank;
	CREATE ROLE teller LOGIN SUPERUSER;
	ALTER ROLE teller SET edb_resource_group = bank;
	CREATE ROLE drifter});

sub pick
{
	my @choices = @_;
	return $choices[ rand @choices ];
}

sub group { return pick(map { "g$_" } 1 .. 6); }

sub limit
{
	return pick(
		'cpu_rate_limit = ' . pick(0, 0.05, 0.5),
		'priority = ' . pick('normal', 'background'),
		'cpu_weight = ' . pick('DEFAULT', 10, 1000),
		'max_concurrency = ' . pick(0, 1, 2),
		'max_queue_length = ' . pick(0, 0, 4),
		'parent = ' . pick('DEFAULT', group(), group()),
		'per = ' . pick(qw(DEFAULT role database session key)),
		'memory_limit = ' . pick(0, 1000, 20_000),
		'temp_space_limit = ' . pick(0, 100, 20_000),
		'max_replication_lag = ' . pick(0, 100),
		map { "${_}_rate_limit = " . pick(0, 500, 50_000) } qw(dirty wal read temp));
}

sub rule { return pick(map { "r$_" } 1 .. 6); }

sub condition
{
	return pick(
		"command = '" . pick(qw(SELECT INSERT UPDATE DO COMMIT)) . "'",
		"tag.job LIKE 'a%'",
		'resource_group = ' . pick('bank', group()),
		'plan_cost > ' . pick(0, 500),
		'xmin_age > ' . pick(0, 20),
		(map { "${_}_time > " . pick(0, 2, 30) } qw(cpu run)),
		map { "${_}_size > " . pick(0, 50, 1000) } qw(read wal temp memory));
}

# None holds for this script's own sessions, and none ends a client of pgbench.
sub create_rule
{
	my $move = 'MOVE TO ' . pick('bank', group(), group());
	my ($whom, @verdicts) = @{
		pick(
			([ "application_name LIKE 'session%'", $move, $move, 'CANCEL', 'LOG' ]) x 3,
			([ 'role = teller', $move ]) x 2,
			[ "backend_type = 'autovacuum worker'", $move, 'CANCEL', 'LOG' ])
	};
	my @conditions = map { condition() } 1 .. pick(0, 1, 1, 2);
	push @conditions, 'query_id = 1' if rand() < 0.05;
	return 'CREATE OR REPLACE RESOURCE RULE ' . rule() . ' WHEN ' . join(' AND ', $whom, @conditions) . ' THEN ' . pick(@verdicts);
}

my $others = "FROM pg_stat_activity WHERE application_name LIKE 'session%' AND pid <> pg_backend_pid() ORDER BY random() LIMIT 1";
my @actions = (
	sub { 'CREATE RESOURCE GROUP ' . group() . ' WITH (' . limit() . ')' },
	sub { 'CREATE RESOURCE GROUP IF NOT EXISTS ' . group() },
	sub { 'ALTER RESOURCE GROUP ' . pick(group(), 'bank') . ' SET ' . limit() },
	sub { 'ALTER RESOURCE GROUP ' . group() . ' SET queue_timeout = ' . pick(0, 1, 50) },
	sub { 'ALTER RESOURCE GROUP ' . pick(group(), 'bank') . ' RESET ALL' },
	sub { 'ALTER RESOURCE GROUP ' . group() . ' RENAME TO ' . group() },
	sub { 'DROP RESOURCE GROUP ' . group() . ' CASCADE' },
	(\&create_rule) x 3,
	sub {
		pick('DROP RESOURCE RULE IF EXISTS ' . rule(), 'ALTER RESOURCE RULE ' . rule() . ' RENAME TO ' . rule(),
			'SET ROLE pg_manage_resource_groups; ' . create_rule() . '; RESET ROLE');
	},
	sub { pick("CREATE RESOURCE RULE probe WHEN tag.job = 'probe' THEN CANCEL", 'DROP RESOURCE RULE probe') },
	sub {
		pick("SELECT count(*) FROM pgbench_accounts /*job='audit'*/ \\bind \\g\n",
			'DECLARE c CURSOR WITH HOLD FOR SELECT aid FROM pgbench_accounts LIMIT 20000; CLOSE ALL',
			'DO $$ BEGIN FOR i IN 1 .. 5 LOOP PERFORM pg_sleep(0.01); COMMIT; END LOOP; END $$');
	},
	sub { 'ALTER ROLE drifter SET edb_resource_group = ' . group() },
	(sub { pick('SET', 'SET LOCAL') . ' edb_resource_group = ' . pick(group(), group(), 'bank', "''") }) x 3,
	(sub { pick('BEGIN', 'COMMIT', 'COMMIT', 'ROLLBACK', 'SAVEPOINT s', 'ROLLBACK TO s') }) x 4,
	sub { pick('SET', 'SET LOCAL') . " resource_group_key = 'k" . int(rand 200) . "'" },
	sub { 'SELECT pg_move_to_resource_group(pid, ' . pick('NULL', 'NULL', "'" . group() . "'") . ") $others" },
	sub { "SET work_mem = '" . pick('64kB', '1GB') . "'; SELECT count(DISTINCT aid::text) FROM pgbench_accounts WHERE aid < 30000" },
	sub { pick("SELECT length(repeat('x', 30000000))", 'CREATE TEMP TABLE t AS TABLE pgbench_accounts LIMIT 5000') },
	sub { insert_pages(1 + int rand 30) },
	sub { 'SELECT sum(abalance) FROM pgbench_accounts WHERE aid < 20000' },
	sub { pick('SELECT count(*) FROM pgbench_accounts', 'TABLE pg_stat_resource_groups', 'TABLE edb_all_resource_groups',
			'TABLE pg_stat_resource_group_tenants', 'TABLE pg_stat_resource_group_activity', 'TABLE pg_stat_resource_rules') },
	sub { 'UPDATE pgbench_tellers SET filler = tid WHERE tid = ' . (1 + int rand 10) },
	sub { pick('SELECT pg_advisory_lock(1)', ('SELECT pg_advisory_unlock_all()') x 3) },
	sub { pick('TRUNCATE pages', 'VACUUM FULL pages', 'VACUUM pgbench_branches', 'DISCARD TEMP') },
	sub { 'SELECT pg_' . pick(('cancel') x 9, 'terminate') . "_backend(pid) $others" });

sub start_meddler
{
	return spawn($node, join('', map { pick(@actions)->() . ";\n" } 1 .. 100),
		"options='-cstatement_timeout=300'");
}

# IPC::Run takes an exit between two calls for an error.
sub is_running
{
	my ($session) = @_;
	my $pumped = eval { $session->{psql}->pump_nb; 1 };
	die $@ unless $pumped or $@ =~ /^process ended prematurely/;
	return $session->{psql}->pumpable;
}

my $matches = 0;
my $deadline = time + $seconds;
for (my $epoch = 1; $epoch <= 2 or time < $deadline; $epoch++)
{
	my $log_offset = -s $node->logfile;
	my $bank = IPC::Run::start(
		[ qw(pgbench --no-vacuum --client=4 --max-tries=0 --username=teller), "--time=$EPOCH_SECONDS",
			'--random-seed=' . ($seed + $epoch), 'postgres', '--host=' . $node->host, '--port=' . $node->port ],
		'>&', \my $bank_output);
	my @meddlers = map { start_meddler() } 1 .. $MEDDLERS;

	my $epoch_end = time + $EPOCH_SECONDS - 1;
	while (time < $epoch_end)
	{
		sleep 0.02;
		for my $meddler (@meddlers)
		{
			next if is_running($meddler);
			finish($meddler);
			$meddler = start_meddler();
		}
	}

	my $crashes = ($epoch % 2 == 0);
	if ($crashes)
	{
		kill 'KILL', $node->safe_psql('postgres',
			"SELECT pid FROM pg_stat_activity WHERE usename = 'teller' OR backend_type = 'background writer' ORDER BY random() LIMIT 1");
		$node->wait_for_log(qr/ready to accept connections/, $log_offset);
	}

	# Nobody is ended by force from here on, so a hang shows as a timeout.
	finish($_) for @meddlers;
	await($node, "NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name LIKE 'session%')");
	is( ($node->psql('postgres', "SELECT 1 /*job='probe'*/"))[2] =~ /resource rule "probe"/ ? 1 : 0,
		$node->safe_psql('postgres', "SELECT count(*) FROM pg_resource_rules WHERE rule_name = 'probe'"),
		"epoch $epoch: the rules in force agree with the catalog");
	$matches += $node->safe_psql('postgres',
		"SELECT coalesce(sum(matches), 0) FROM pg_stat_resource_rules WHERE rule_name <> 'probe'");
	$node->safe_psql(
		'postgres', q{
		SELECT format('DROP RESOURCE RULE %I', rule_name) FROM pg_resource_rules \gexec
		ALTER RESOURCE GROUP bank RESET ALL});
	await($node,
		"NOT EXISTS (SELECT FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid())");
	$bank->finish;
	await($node, 'NOT EXISTS (SELECT FROM pg_stat_resource_group_activity)');

	ok( $node->poll_query_until('postgres',
			'SELECT NOT EXISTS (SELECT FROM test_slots() WHERE NOT matches_catalog OR refs <> 0 OR has_places OR has_queue)'),
		"epoch $epoch: slots agree with the catalog, and nothing is left in them");
	is( $node->safe_psql(
			'postgres', q{
			SELECT count(DISTINCT total) FROM (
				SELECT sum(abalance) AS total FROM pgbench_accounts UNION ALL
				SELECT sum(tbalance) FROM pgbench_tellers UNION ALL
				SELECT sum(bbalance) FROM pgbench_branches UNION ALL
				SELECT coalesce(sum(delta), 0) FROM pgbench_history) totals}),
		1,
		"epoch $epoch: balances add up");

	# Concurrent changes of one role's defaults fail that way upstream too.  And a
	# process that is exiting at a crash tells its client over a socket that it has given up.
	my $upstreams = $crashes ? qr/tuple concurrently|send data to client: Bad file descriptor/ : qr/tuple concurrently/;
	my @surprises = grep { /TRAP|PANIC|XX00|runtime error|by signal (?!9)/ and not /$upstreams/ }
	  split /\n/, slurp_file($node->logfile, $log_offset);
	is_deeply(\@surprises, [], "epoch $epoch: no crash or internal error");
}

cmp_ok($node->safe_psql('postgres', 'SELECT count(*) FROM pgbench_history'), '>', 0, 'pgbench got work done');
cmp_ok($matches, '>', 0, 'rules matched');
$node->command_ok([qw(pg_amcheck --heapallindexed postgres)], 'pg_amcheck');

done_testing();

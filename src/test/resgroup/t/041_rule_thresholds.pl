# Thresholds act whatever the statement is doing, and on nothing below them.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use RuleTest;
use Test::More;

my $node = start_rule_node('main', 'shared_buffers = 1MB');
my $cancelled = qr/canceling statement due to resource rule "r"/;
my $forever = 'SELECT pg_sleep(3600)';
my $spin = 'DO $$ BEGIN LOOP END LOOP; END $$';

$node->safe_psql(
	'postgres', insert_pages(1000) . q{
	CREATE EXTENSION plperl;
	CREATE EXTENSION plpython3u;
	CREATE TABLE fixed AS TABLE pages;
	CREATE TABLE wide (LIKE pages) WITH (fillfactor = 10);
	INSERT INTO wide TABLE pages;
	VACUUM ANALYZE;
	CREATE FUNCTION in_worker(sql text) RETURNS void LANGUAGE plpgsql PARALLEL SAFE AS $$
		BEGIN EXECUTE sql; PERFORM pg_sleep(3600); END $$;
	CREATE FUNCTION busy() RETURNS void LANGUAGE plpgsql PARALLEL SAFE AS $$ BEGIN LOOP END LOOP; END $$});

# The work, which then sleeps for good: in the session, and in a worker
for my $case (
	[ "cpu_time > '100ms'", 'SELECT busy()' ],
	[ "read_size > '4MB'", 'SELECT count(*) FROM wide' ],
	[ "wal_size > '1MB'", "SELECT pg_logical_emit_message(false, '', repeat('x', 2000000))" ],
	[ "temp_size > '1MB'", "SELECT pg_sleep(3600) FROM generate_series(1, 300000)" ],
	[ "memory_size > '20MB'", "SELECT pg_sleep(3600) WHERE length(repeat('x', 30000000 + (random() > 2)::int)) > 0" ])
{
	my ($condition, $work) = @$case;
	my ($subject) = $condition =~ /^(\w+)/;
	only_rule($node, "$condition THEN CANCEL");
	like(errors_of($node, "SET work_mem = 64; SELECT in_worker(\$\$$work\$\$)"),
		qr/$cancelled\nDETAIL:  The statement had reached $subject \d+/, $condition);
	uses_workers(
		$node,
		sub {
			like(errors_of($node, "SET work_mem = 64; SET debug_parallel_query = on; SELECT in_worker(\$\$$work\$\$)"),
				$cancelled, "$condition in a worker");
		},
		$condition);
}

# A scan reads about 8 MB, whoever does it.
my $parallel = join '', map { "SET $_ = 0;" }
  qw(parallel_setup_cost parallel_tuple_cost seq_page_cost min_parallel_table_scan_size parallel_leader_participation);
my $scan = 'SELECT count(*) FROM wide';
only_rule($node, "read_size > '12MB' THEN CANCEL");
uses_workers($node, sub { is(errors_of($node, "$parallel $scan; $scan; $scan"), '', "workers' reads count once") }, 'scan');
like(errors_of($node, "$parallel DO \$\$ BEGIN PERFORM count(*) FROM wide; PERFORM count(*) FROM wide; END \$\$"),
	$cancelled, 'and add up when the workers have gone');

only_rule($node, "cpu_time > '300ms' THEN CANCEL");
is(errors_of($node, "SELECT count(md5(g::text)) FROM generate_series(1, 5000) g;\n" x 150 . 'SELECT pg_sleep(0.5)'),
	'', 'neither earlier statements nor sleep count as CPU time');
only_rule($node, "temp_size > '1MB' THEN CANCEL");
is(errors_of($node, "CREATE TEMP TABLE t (LIKE pages) WITH (fillfactor = 10);" . "INSERT INTO t SELECT g, '' FROM generate_series(1, 50) g;" x 6),
	'', 'nor does what earlier statements hold');

only_rule($node, "wal_size > '1kB' THEN CANCEL");
like(errors_of($node, "INSERT INTO fixed SELECT 0, '' FROM generate_series(1, 5)"), $cancelled, 'a statement shorter than a tick');
is($node->safe_psql('postgres', 'SELECT count(*) FROM fixed WHERE i = 0'), 0, 'is cancelled before it commits');

# SP-GiST starts an insertion over at every interrupt, and this one takes several ticks.
only_rule($node, "wal_size > '1TB' THEN CANCEL");
is( errors_of(
		$node, q{
		CREATE TABLE long_keys (key text);
		CREATE INDEX ON long_keys USING spgist (key);
		INSERT INTO long_keys SELECT repeat('x', 1000000) || i FROM generate_series(1, 2) i}),
	'', 'an SP-GiST insertion finishes');

only_rule($node, 'xmin_age > 5 THEN CANCEL');
my $session = spawn($node, $forever);
await_event($session, 'PgSleep');
$node->safe_psql('postgres', 'SELECT pg_current_xact_id();' x 6);
like(finish($session), $cancelled, 'xmin_age');

my $holder = $node->background_psql('postgres');
$holder->query_safe('BEGIN; LOCK fixed');
only_rule($node, "application_name = timed AND run_time > '300ms' THEN CANCEL");
for my $case (
	[ computing => $spin ],
	[ 'in Perl' => "DO LANGUAGE plperl '1 while 1'" ],
	[ 'in Python' => "DO LANGUAGE plpython3u 'while True: pass'" ],
	[ sleeping => $forever ],
	[ 'waiting for a lock' => 'TABLE fixed' ],
	[ 'waiting for a lock in Parse' => 'TABLE fixed \bind \g' ],
	[ 'catching OTHERS' => 'DO $$ BEGIN LOOP BEGIN PERFORM pg_sleep(1); EXCEPTION WHEN OTHERS THEN END; END LOOP; END $$' ],
	[ 'catching the cancel' => 'DO $$ BEGIN BEGIN PERFORM pg_sleep(9); EXCEPTION WHEN query_canceled THEN END; PERFORM pg_sleep(3600); END $$' ])
{
	my ($doing, $sql) = @$case;
	at_best_below(
		400,
		sub {
			my (undef, $out, $err) = $node->psql('postgres', "SET application_name = timed;\n\\timing\n$sql");
			my ($ms) = $out =~ /Time: ([\d.]+) ms/;
			die "not cancelled at its threshold: $out $err" unless $err =~ $cancelled and $ms >= 300;
			return $ms;
		},
		"acts within 100 ms while $doing");
}
$holder->quit;

only_rule($node, "run_time > '500ms' AND application_name LIKE 'session%' THEN CANCEL");
$session = start_sleeper($node, 'SET edb_resource_group = crawl;' . insert_pages(100));
sleep 2;
is(matches_of($node, 'r'), 0, 'run_time leaves out throttling');
only_rule($node, "run_time > 0 AND application_name LIKE 'session%' THEN CANCEL");
like(finish($session), $cancelled, 'a throttled statement is reached');

# A rule reaches statements that began when there was none.
$node->safe_psql('postgres', 'DROP RESOURCE RULE r');
for my $condition ("tag.t = 'x'", "tag.t = 'x' AND run_time > 100", 'plan_cost > 1000', "cpu_time > '1s'")
{
	$session = spawn($node, "SET debug_parallel_query = on; SELECT busy() FROM generate_series(1, 10000) /*t='x'*/");
	await($node, "EXISTS (SELECT FROM pg_stat_activity WHERE leader_pid IS NOT NULL AND state = 'active')");
	only_rule($node, "$condition THEN CANCEL");
	like(finish($session), $cancelled, "a new rule on $condition");
	$node->safe_psql('postgres', 'DROP RESOURCE RULE r');
}

$session = spawn($node, "DO LANGUAGE plperl '1 while 1' /*t='x'*/");
await($node, "true FROM pg_stat_activity WHERE query LIKE 'DO%' AND now() - query_start > '0.5s'");
only_rule($node, "tag.t = 'x' THEN CANCEL");
like(finish($session), $cancelled, 'a new rule reaches Perl code');

only_rule($node, "wal_size > '20kB' AND command = 'INSERT' THEN MOVE TO crawl");
$session = start_sleeper($node, insert_pages(20000) . 'SELECT my_group()');
$node->safe_psql('postgres', 'CREATE RESOURCE RULE other WHEN role = pg_monitor THEN LOG');
await_event($session, 'ResourceGroupDirty');
is(matches_of($node, 'r'), 1, 'a threshold moves a statement, which stays moved as other rules come');
$node->safe_psql('postgres', 'DROP RESOURCE RULE r');
is(finish($session) . $session->{out}, "-\n", 'and is let go when its rule is dropped');

my $offset = -s $node->logfile;
only_rule($node, "run_time > 50 AND tag.t = 'x' THEN LOG");
$node->safe_psql('postgres', "SELECT pg_sleep(0.3) /*t='x'*/");
is(scalar(() = slurp_file($node->logfile, $offset) =~ /LOG:  statement matches resource rule "r"\n.*run_time \d+ ms.\n(?:.*\n)?.*STATEMENT:  SELECT pg_sleep/g),
	1, 'LOG writes the statement once');
is( $node->safe_psql(
		'postgres', q{
		SELECT count(*) FROM pg_stat_resource_rules JOIN pg_stat_statements s ON queryid = query_id
		WHERE s.query LIKE 'SELECT pg_sleep%'}),
	1, "the view has pg_stat_statements' query id");

done_testing();

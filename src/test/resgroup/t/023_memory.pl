# memory_limit: what can spill does, and otherwise the largest consumer fails.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

my $node = start_node('main', 'max_parallel_workers_per_gather = 0', 'jit = off', 'shared_buffers = 4MB');
$node->safe_psql(
	'postgres', q{
	CREATE RESOURCE GROUP top;
	CREATE RESOURCE GROUP g WITH (memory_limit = '24MB');
	CREATE ROLE analyst LOGIN;
	ALTER ROLE analyst SET edb_resource_group = g;
	ALTER ROLE analyst SET work_mem = '10GB';
	ALTER ROLE analyst SET maintenance_work_mem = '10GB';
	CREATE UNLOGGED TABLE wide AS SELECT i, repeat(md5(i::text), 8) COLLATE "C" AS t FROM generate_series(1, 200000) i;
	ANALYZE wide;
	ALTER TABLE wide OWNER TO analyst;
	GRANT CREATE ON SCHEMA public TO analyst;

	-- Holds so many megabytes while it runs a statement.
	CREATE FUNCTION hold(mb integer, meanwhile text) RETURNS void LANGUAGE plpgsql
		AS $$ DECLARE t text[] := '{}'; BEGIN FOR i IN 1 .. mb LOOP t[i] := repeat('x', 1000000); END LOOP; EXECUTE meanwhile; END $$});

my $exceeded = qr/53200: resource group "g" would exceed its "memory_limit" \(24576 kB\) by holding \d+ kB/;

sub as_analyst
{
	my ($sql) = @_;
	return spawn($node, "\\set VERBOSITY verbose\n$sql", 'user=analyst');
}

# Returns the output and the errors, and by how many MB the kernel saw the process grow.
sub run
{
	my ($sql, $options) = @_;
	my $status = '\! grep VmHWM /proc/$PID/status';
	my $session = as_analyst("SELECT pg_backend_pid() AS pid \\gset\n\\setenv PID :pid\n$status\n$sql;\n$status\n");
	my $errors = finish($session);
	my ($before, $output, $after) = $session->{out} =~ /^VmHWM:\s*(\d+) kB\n(.*)VmHWM:\s*(\d+) kB\n\z/s
	  or die "unexpected output: $session->{out}$errors";
	return $output . $errors, ($after - $before) / 1024;
}

my $parallel = 'SET max_parallel_workers_per_gather = 2; SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;';
my $hash_join = 'SET enable_mergejoin = off; SELECT count(*) FROM wide a JOIN wide b USING (t)';
my $sort = 'SELECT count(*) FROM (SELECT t FROM wide ORDER BY t OFFSET 0) s';
my %spilling = (
	'a sort' => $sort,
	'a hash join' => $hash_join,
	'an aggregate' => 'SET enable_sort = off; SELECT count(*) FROM (SELECT t FROM wide GROUP BY t) s',
	'a stored result' => 'WITH w AS MATERIALIZED (TABLE wide) SELECT count(*) FROM w a, (SELECT FROM w LIMIT 1) b',
	'an index build' => 'CREATE INDEX ix ON wide (t); DROP INDEX ix; SELECT count(*) FROM wide',
	'a temporary table' => "SET temp_buffers = '1TB'; CREATE TEMP TABLE c AS TABLE wide; SELECT count(*) FROM c",
	'a chain of twelve sorts' => 'SELECT count(*) FROM '
	  . '(SELECT t, row_number() OVER () n FROM (SELECT t FROM ' x 12 . 'wide'
	  . ' ORDER BY t OFFSET 0) s) s' x 12,
	'a GIN build' => 'CREATE INDEX ix ON wide USING gin ((ARRAY[t])); DROP INDEX ix; SELECT count(*) FROM wide');

# Sanitizers keep freed memory, and so does valgrind.
my $kernel_counts = !$ENV{ASAN_OPTIONS};
for my $name (sort keys %spilling)
{
	my ($result, $grown_mb) = run("SET max_parallel_maintenance_workers = 0; $spilling{$name}");
	is($result, "200000\n", "$name of 50 MB finishes");
	cmp_ok($grown_mb, '<', 24 + 16, 'within the limit, beside shared buffers and code') if $kernel_counts;
}
uses_workers($node, sub { is((run("$parallel $_"))[0], "200000\n", 'in parallel too') }, 'spilling')
  for $hash_join, $spilling{'an index build'};

my @sorters = map { as_analyst($sort) } 1 .. 6;
is(join('', map { finish($_) . $_->{out} } @sorters), "200000\n" x 6, 'six sorts at once all finish');

my %failing = (
	'array_agg' => 'SELECT cardinality(array_agg(t)) FROM wide',
	'many small aggregates' => 'SELECT cardinality(array_agg(a)) FROM (SELECT array_agg(t) a FROM wide GROUP BY i) s',
	'an array in PL/pgSQL' => "SELECT hold(100, 'SELECT')",
	'one large value' => "SELECT length(repeat('x', 900000000))",
	'a huge statement' => "SELECT 'SELECT 1' || repeat(', (SELECT 1 IN (' || repeat('1,', 1000) || '1))', 1000) \\gexec\n",
	'a huge statement in a failed transaction' =>
	  "SELECT 'SELECT 1' || repeat(',1', 1000000) AS huge \\gset\nBEGIN; SELECT 1 / 0; :huge; ROLLBACK");
for my $name (sort keys %failing)
{
	my ($result, $grown_mb) = run("$failing{$name}; SELECT 'alive'");
	like($result, qr/^alive\n.*$exceeded/s, "$name fails, and its session lives on");
	cmp_ok($grown_mb, '<', 24 + 16, 'within the limit') if $kernel_counts;
}
uses_workers(
	$node,
	sub {
		like((run("SET debug_parallel_query = on; $parallel $failing{array_agg}"))[0], $exceeded, 'a worker fails too');
	},
	'failing');
is( (run(q{DO $$ BEGIN PERFORM hold(100, 'SELECT'); EXCEPTION WHEN out_of_memory THEN PERFORM repeat('x', 8000000); END $$}))[0],
	'', 'a procedure can catch the error, and has the memory back');
cmp_ok(group_stat($node, 'g', 'memory', 'refusals'), '>=', 7, 'failures are counted');
is(group_stat($node, 'g', 'memory', 'peak BETWEEN 16000 AND 24576'), 't', 'and so is the peak');

# The largest consumer sleeps, and a smaller one takes the group over its limit.
my $large = as_analyst("SELECT hold(17, 'SELECT pg_sleep(3600)'); SELECT 'alive'");
await_event($large, 'PgSleep');
is((run("SELECT hold(9, 'SELECT')"))[0], "\n", 'a smaller consumer gets its memory');
like(finish($large), $exceeded, 'from the largest');
is($large->{out}, "alive\n", 'whose session lives on');

# Loans and waits are for the smaller consumers only.
my $retrying = as_analyst(q{SELECT hold(4, $$ DO 'BEGIN LOOP BEGIN PERFORM repeat(''x'', 900000000);
	EXCEPTION WHEN out_of_memory THEN PERFORM pg_sleep(0.1); END; END LOOP; END' $$)});
await_event($retrying, 'PgSleep');
$large = as_analyst(q{BEGIN; LOCK wide; DO $$ BEGIN
	WHILE NOT EXISTS (SELECT FROM pg_locks WHERE NOT granted) LOOP PERFORM pg_sleep(0.01); END LOOP; END $$;
	SELECT cardinality(array_agg(t)) FROM wide, generate_series(1, 4)});
await($node, "EXISTS (SELECT FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND relation = 'wide'::regclass)");
$node->safe_psql('postgres', 'SELECT FROM wide LIMIT 1');
cmp_ok((finish($large) =~ /by holding (\d+) kB/)[0] // 'inf', '<', 2 * 24576, 'the largest fails though an outsider waits for it');
release($retrying);

# Returns a client whose statement has failed, with an error that is too long for the socket.
sub fail_unread
{
	my $client = $node->raw_connect;
	my $startup = pack('N', 3 << 16) . "user\0analyst\0database\0postgres\0\0";
	my $query = "SELECT hold(12, 'SELECT hold(100, NULL) --' || repeat('x', 2000000))\0";
	print {$client} pack('N', 4 + length $startup), $startup, 'Q', pack('N', 4 + length $query), $query;
	await($node, "EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'ClientWrite')");
	return $client;
}

sub waits_behind_failure
{
	my $client = fail_unread();
	my $waits = group_stat($node, 'g', 'memory', 'waits');
	is((run("SELECT hold(5, 'SELECT')"))[0], "\n", 'a client that does not read its error stops nobody');
	$waits = group_stat($node, 'g', 'memory', 'waits') - $waits;
	close $client;
	await($node, "NOT EXISTS (SELECT FROM pg_stat_activity WHERE usename = 'analyst')");
	return $waits;
}
at_best_below(0, sub { -waits_behind_failure() }, 'but its memory is waited for at first');

$large = as_analyst("SELECT hold(17, 'SELECT pg_sleep(3600)')");
await_event($large, 'PgSleep');
$node->safe_psql('postgres', "ALTER RESOURCE GROUP top SET memory_limit = '8MB'; ALTER RESOURCE GROUP g SET parent = top");
like(finish($large), qr/resource group "top" would exceed/, "a new parent's limit reaches a statement that sleeps");
$node->safe_psql('postgres', 'ALTER RESOURCE GROUP g RESET parent');

my $idle = $node->background_psql('postgres', extra_params => [ '-U', 'analyst' ]);
$idle->query_safe("SELECT hold(15, 'SELECT')");

# It keeps its caches, and a plan with a constant of 1 MB.
await($node, "used < 3000 FROM pg_stat_resource_groups WHERE group_name = 'g' AND resource = 'memory'");
pass('an idle session holds nothing of its last statement');

my $explain_hashes = q{SET enable_mergejoin = off; EXPLAIN SELECT t FROM wide WHERE i < 10000 GROUP BY t;
	EXPLAIN SELECT FROM wide a JOIN wide b USING (t) WHERE b.i < 10000};
my ($quiet_plans) = run($explain_hashes);
like($quiet_plans, qr/HashAggregate.*Hash Join/s, 'the planner chooses hash tables that fit');

# Idle sessions hold more than the whole limit.
$idle->query_safe(q{CREATE FUNCTION pg_temp.big() RETURNS text IMMUTABLE LANGUAGE sql RETURN repeat('x', 1000000)});
$idle->query_safe("PREPARE p$_ AS SELECT octet_length(pg_temp.big() || random()); EXECUTE p$_") for 1 .. 12;

# EXPLAIN has the number of partitions from the executor.
is((run($explain_hashes))[0] =~ s/ *Planned Partitions.*\n//r, $quiet_plans, 'at the same cost when others hold half of the limit');
my $not_in = 'EXPLAIN (COSTS OFF) SELECT FROM wide WHERE i NOT IN (SELECT generate_series(1, 20000))';
$node->safe_psql('postgres', "ALTER RESOURCE GROUP g SET memory_limit = '10MB'");
is((run("SELECT hold(3, 'SELECT')"))[0], "\n", 'idle sessions leave room for a modest statement');
like((run("SELECT hold(9, 'SELECT')"))[0], qr/waiting for their clients hold \d{5} kB/, 'a larger one is told of them');
like((run($not_in))[0], qr/hashed SubPlan/, 'a plan does not depend on what others hold');

$node->safe_psql('postgres', 'ALTER DATABASE postgres SET edb_resource_group = g');
is($node->safe_psql('postgres', "SELECT hold(20, 'SELECT'), current_setting('edb_resource_group')"),
	'|g', "a database's default leaves a superuser room to act");
$node->safe_psql('postgres', 'ALTER DATABASE postgres RESET edb_resource_group');
$idle->quit;

# None of these statements is large, and some never reach a check of their own.
$node->safe_psql('postgres', "ALTER RESOURCE GROUP g SET memory_limit = '4MB'");
my $text = 'x' x 5000;
my %piling = (
	'PREPARE' => sub { "PREPARE p$_ AS SELECT '$text'::text;" },
	'SET' => sub { "SET a.b$_ = '$text';" },
	'set_config()' => sub { "SELECT set_config('a.b$_', '$text', false) \\g /dev/null" },
	'SAVEPOINT' => sub { ($_ == 1 ? 'BEGIN;' : '') . 'SAVEPOINT s;' },
	'Parse' => sub { "COMMIT /* $text */ \\parse p$_" },
	'Parse in a failed transaction' => sub { ($_ == 1 ? 'BEGIN; SELECT 1 / 0;' : '') . "COMMIT /* $text */ \\parse p$_" });
for my $name (sort keys %piling)
{
	my ($result, $grown_mb) = run(join "\n", (map { $piling{$name}->() } 1 .. 5000), 'ROLLBACK');
	ok($result =~ /53200/, "a stream of $name meets the limit");
	cmp_ok($grown_mb, '<', 4 + 16, 'and stops there') if $kernel_counts;
}

for my $way_out ('ROLLBACK', 'COMMIT', 'DEALLOCATE ALL; COMMIT')
{
	$node->safe_psql('postgres', "ALTER RESOURCE GROUP g SET memory_limit = '32MB'");
	my $full = $node->background_psql('postgres', extra_params => [ '-U', 'analyst' ], on_error_stop => 0);
	$full->query_safe(q{SELECT format('PREPARE p%s AS SELECT %L', i, repeat('x', 200000)) FROM generate_series(1, 30) i \gexec});
	$full->query_safe('BEGIN');
	$node->safe_psql('postgres', "ALTER RESOURCE GROUP g SET memory_limit = '4MB'");
	is(($full->query($way_out))[1], 0, "$way_out works in a session that is over the limit");
	$full->quit;
}

# Wherever the limit strikes while caches are being filled, they stay sound.
my $fill_caches = q{DO $$ DECLARE name text; BEGIN
	FOR name IN SELECT oid::regclass FROM pg_class WHERE relkind IN ('r', 'v') LOOP
		BEGIN EXECUTE format('SELECT FROM unnest(ARRAY[NULL::%s]) ORDER BY ARRAY[NULL::%1$s]', name);
		EXCEPTION WHEN out_of_memory OR undefined_function OR undefined_object OR feature_not_supported THEN END;
	END LOOP; END $$;};
for my $limit_kb (1, 200, 600, 1500)
{
	$node->safe_psql('postgres', "ALTER RESOURCE GROUP g SET memory_limit = $limit_kb");
	like((run("$fill_caches $fill_caches \\echo alive\n"))[0], qr/^alive/, "caches survive a limit of $limit_kb kB");
}

$node->safe_psql('postgres', 'ALTER RESOURCE GROUP g SET memory_limit = 1');
is((run('BEGIN; UPDATE wide SET i = i WHERE i = 1; SELECT count(*) FROM wide WHERE i < 9; COMMIT'))[0],
	"8\n", 'a small transaction runs under any limit');

# The count must not drift, in any allocator.  Contexts that are kept for reuse count too.
is( $node->safe_psql(
		'postgres', qq{
		SET work_mem = '1MB';
		SELECT test_memory_drift() AS before FROM test_allocators() \\gset
		$parallel $hash_join; $spilling{'a stored result'}; $sort;
		SELECT test_memory_drift() - :before FROM test_allocators()}),
	"200000\n200000\n200000\n0",
	'the count agrees with the memory contexts');

done_testing();

# The CPU limit holds, by the kernel's count.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

my $node = start_node('main');
$node->safe_psql(
	'postgres', q{
	CREATE RESOURCE GROUP g WITH (cpu_rate_limit = 0.1);
	CREATE TABLE numbers AS SELECT generate_series(1, 100000) AS i;
	VACUUM ANALYZE numbers});

my $member = $node->background_psql('postgres', on_error_stop => 0);
my $pid = $member->query_safe(
	'SET edb_resource_group = g; SELECT pg_backend_pid()');

my %loads = (
	'PL/pgSQL loop' => 'DO $$ BEGIN FOR i IN 1..3000000 LOOP END LOOP; END $$',
	'sort' => 'SELECT i FROM numbers ORDER BY md5(i::text) OFFSET 99999',
	'COPY' => "COPY (SELECT i, i, i, i FROM numbers) TO '/dev/null'",
	'index build' => 'CREATE INDEX ON numbers (md5(i::text))',
	'tiny statements' => "SELECT 1 \\g /dev/null\n" x 1500,
	'tiny statements in one transaction' => "BEGIN;\n"
	  . "SELECT 1 \\g /dev/null\n" x 1500
	  . 'COMMIT',
	'statements with no snapshot' => "SET work_mem = 1000;\n" x 2000,
	'no interrupt check' => 'SELECT test_spin(100); SELECT 1');

for my $load (sort keys %loads)
{
	my $before = process_cpu_seconds($pid);
	my $elapsed = seconds(sub { $member->query_safe($loads{$load}) });
	cmp_ok(process_cpu_seconds($pid) - $before,
		'<=', 0.1 * $elapsed + 0.01, $load);
}

at_best_below(
	1.7,
	sub {
		my $before = process_cpu_seconds($pid);
		my $elapsed = seconds(sub { $member->query_safe($loads{'PL/pgSQL loop'}) });
		return 0.1 * $elapsed / (process_cpu_seconds($pid) - $before);
	},
	'and the member gets what the limit allows');

my $long = 'SELECT ' . '1, ' x 5000;
my %failures = (
	'syntax errors' => "$long;\n" x 100,
	'parsing in a failed transaction' => 'BEGIN; SELECT 1 / 0;' . "$long 1;\n" x 100 . 'ROLLBACK');

for my $load (sort keys %failures)
{
	my $before = process_cpu_seconds($pid);
	my $elapsed = seconds(sub { $member->query($failures{$load}) });
	cmp_ok(process_cpu_seconds($pid) - $before, '<=', 0.1 * $elapsed + 0.01, $load);
	$member->{stderr} = '';
}

sub context_switches
{
	return (slurp_file("/proc/$pid/status") =~
		  /^voluntary_ctxt_switches:\s*(\d+)/m)[0];
}

# At one tick a slice there would be thousands.
my $switches = context_switches();
sleep 1;
cmp_ok(context_switches() - $switches, '<', 20, 'an idle member is left alone');
$switches = context_switches();
$member->query_safe('SELECT pg_sleep(1)');
cmp_ok(context_switches() - $switches, '<', 40, 'and so is a blocked one');
$member->quit;

my $parallel = q{
	SET edb_resource_group = g;
	SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
	SET min_parallel_table_scan_size = 0;
	SET parallel_leader_participation = off;
	SELECT count(test_spin(2)) FROM numbers WHERE i % 1000 = 0};
uses_workers(
	$node,
	sub { takes_at_least(2, sub { $node->safe_psql('postgres', $parallel) }, 'parallel workers') },
	'parallel query');

takes_at_least(
	1,
	sub {
		$node->safe_psql('postgres',
			'BEGIN; SET LOCAL edb_resource_group = g; SELECT test_spin(1); COMMIT;'
			  x 100);
	},
	'transactions that join and leave');

# A tenth of the limit is used, in statements too short for the timer to see.
$node->safe_psql('postgres', 'CREATE RESOURCE GROUP roomy WITH (cpu_rate_limit = 0.5)');
my $paced = $node->background_psql('postgres');
$paced->query_safe('SET edb_resource_group = roomy; SELECT test_spin(1), pg_sleep(0.5)');
at_best_below(
	1,
	sub {
		$node->safe_psql('postgres', "SELECT pg_stat_reset_resource_group('roomy')");
		$paced->query_safe('SELECT count((test_spin(1), pg_sleep(0.02))) FROM generate_series(1, 100)');
		return group_stat($node, 'roomy', 'cpu', 'waits');
	},
	'a member well below the limit never sleeps');
$node->safe_psql('postgres', 'ALTER RESOURCE GROUP roomy RESET ALL');
$paced->query_safe('SELECT test_spin(40)');
$node->safe_psql('postgres', 'ALTER RESOURCE GROUP roomy SET cpu_rate_limit = 0.001');
cmp_ok(seconds(sub { $paced->query_safe('SELECT 1') }), '<', 20, 'a new limit is not charged for earlier work');
$paced->quit;

$node->safe_psql('postgres', 'ALTER RESOURCE GROUP g RESET ALL; DROP RESOURCE GROUP roomy');
my $runner = spawn($node,
	'SET edb_resource_group = g; DO $$ BEGIN LOOP END LOOP; END $$');
await($node,
	"EXISTS (SELECT FROM pg_stat_activity WHERE query LIKE 'DO%')");
$node->safe_psql('postgres',
	'ALTER RESOURCE GROUP g SET cpu_rate_limit = 0.0001');
await_event($runner, 'ResourceGroupCpu');
is( $node->safe_psql(
		'postgres',
		'SELECT active_processes, per_process_cpu_rate_limit FROM edb_all_resource_groups'
	),
	'1|0.0001',
	'a new limit reaches a running statement');
signal_session($runner, 'cancel');
finish($runner);

# The group now owes seconds, and has earned nothing to pay them with.
$node->safe_psql('postgres', 'ALTER RESOURCE GROUP g SET cpu_rate_limit = 0.000001');
is(finish(spawn($node, 'BEGIN; SAVEPOINT s; RELEASE s; COMMIT; SET edb_resource_group = g; BEGIN; SAVEPOINT s; RELEASE s; ROLLBACK')),
	'', 'transaction control does not sleep');

done_testing();

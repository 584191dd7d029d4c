# The statistics views, and throttle time in EXPLAIN.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

use JSON::PP;

my $node = start_node('main');
$node->safe_psql(
	'postgres', q{
	CREATE RESOURCE GROUP unlimited;
	CREATE RESOURCE GROUP g WITH (dirty_rate_limit = 819.2);
	CREATE ROLE onlooker LOGIN});

is( $node->safe_psql(
		'postgres', q{
		SELECT string_agg(format('%s:%s:%s', resource, limit_value, used), ' ')
		FROM pg_stat_resource_groups WHERE group_name = 'g' AND stats_reset IS NULL}),
	'cpu:0:0 dirty:819.2:0 wal:0:0 read:0:0 temp:0:0 concurrency:0:0 sessions:0:0 memory:0:0 temp_space:0:0',
	'a group that was never joined');

my $member = $node->background_psql('postgres');
my $pid = $member->query_safe('SELECT pg_backend_pid()');
my $before = process_cpu_seconds($pid);
$member->query_safe('SET edb_resource_group = unlimited; SELECT test_spin(1000)');
my $kernel = process_cpu_seconds($pid) - $before;
ok( $node->poll_query_until(
		'postgres', "SELECT abs(used / $kernel - 1) < 0.01 FROM pg_stat_resource_groups
		WHERE group_name = 'unlimited' AND resource = 'cpu'"),
	"a group with no limit is metered, as the kernel counts");
is(group_stat($node, 'unlimited', 'concurrency', 'used > 0'), 't', 'so are its transactions');

$member->query_safe('SET edb_resource_group = g');
my $elapsed = seconds(sub { $member->query_safe(insert_pages(100)) });
my ($waits, $wait_ms, $rate) = split /\|/, group_stat($node, 'g', 'dirty', 'waits, wait_time, recent_rate');
cmp_ok($waits, '>', 0, 'waits');
ok($wait_ms > 0 && $wait_ms <= 1000 * $elapsed, 'wait_time');
cmp_ok($rate, '<=', 819.2 * 1.1, 'recent_rate');

# Once a writer has run for the whole window, that shows its rate.
$node->safe_psql('postgres', 'CREATE RESOURCE GROUP steady WITH (dirty_rate_limit = 819.2)');
my $writer = spawn($node, 'SET edb_resource_group = steady;' . insert_pages(100_000));
ok( $node->poll_query_until(
		'postgres', "SELECT used > 4 * 819.2 AND abs(recent_rate / 819.2 - 1) < 0.1
		FROM pg_stat_resource_groups WHERE group_name = 'steady' AND resource = 'dirty'"),
	'recent_rate of a steady writer');
signal_session($writer, 'terminate');
finish($writer);
$node->safe_psql('postgres', 'TRUNCATE pages');

my $activity = "SELECT group_name, round(throttle_time) FROM pg_stat_resource_group_activity WHERE pid = $pid";
is($node->safe_psql('postgres', $activity), sprintf('g|%.0f', $wait_ms), 'throttle_time of the session');
is($node->safe_psql('postgres', $activity, extra_params => [ '-U', 'onlooker' ]),
	'|', 'is hidden from other roles');
$node->safe_psql('postgres', 'GRANT pg_read_all_stats TO onlooker');
like($node->safe_psql('postgres', $activity, extra_params => [ '-U', 'onlooker' ]),
	qr/^g\|\d+$/, 'but not from pg_read_all_stats');

my %patterns = (
	text => qr/^Throttle Time: [\d.]+ ms$/m,
	json => qr/"Throttle Time": [\d.]+/,
	yaml => qr/Throttle Time: [\d.]+/,
	xml => qr{<Throttle-Time>[\d.]+</Throttle-Time>});
for my $format (sort keys %patterns)
{
	like($member->query_safe("EXPLAIN (ANALYZE, FORMAT $format) " . insert_pages(50)),
		$patterns{$format}, "EXPLAIN in $format");
}
unlike($member->query_safe('EXPLAIN ANALYZE SELECT 1'), qr/Throttle/, 'only when it is not zero');

$node->safe_psql('postgres', 'CHECKPOINT');
my $plan = decode_json(
	$member->query_safe(
		'SET debug_parallel_query = on; EXPLAIN (ANALYZE, FORMAT json) SELECT count(*) FROM pages'));
is($plan->[0]{Plan}{'Workers Launched'}, 1, 'a worker ran the scan');
cmp_ok($plan->[0]{'Throttle Time'}, '>', 0, "with the time of parallel workers");
$member->quit;

ok( $node->poll_query_until(
		'postgres', "SELECT recent_rate = 0 FROM pg_stat_resource_groups
		WHERE group_name = 'g' AND resource = 'dirty'"),
	'recent_rate returns to zero');

$node->safe_psql('postgres', "SELECT pg_stat_reset_resource_group('g')");
is(group_stat($node, 'g', 'dirty', 'used, waits, wait_time'), '0|0|0', 'reset of one group');
is(group_stat($node, 'unlimited', 'cpu', 'used > 0'), 't', 'leaves the others');
$node->safe_psql('postgres', 'SELECT pg_stat_reset_resource_group()');
is(group_stat($node, 'unlimited', 'cpu', 'used'), '0', 'reset of all');

done_testing();

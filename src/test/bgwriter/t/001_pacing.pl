# The pacing controller, on generated and recorded demand.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $POOL = 16_384;

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;
$node->start;
$node->safe_psql(
	'postgres', q{
	CREATE FUNCTION simulate_pacing(trace integer[], pool_size integer, response_ms integer)
	RETURNS TABLE (ms integer, missed integer, target integer)
	AS 'test_pacing' LANGUAGE C STRICT});

# $demand gives the victims taken in millisecond "t".
sub simulate
{
	my ($result, $demand, $length, %options) = @_;
	return $node->safe_psql(
		'postgres',
		"SELECT setseed(0.1) \\g /dev/null
		 SELECT $result FROM simulate_pacing(
			ARRAY(SELECT ($demand)::integer FROM generate_series(0, $length - 1) t),
			@{[ $options{pool} // $POOL ]}, @{[ $options{response} // 10 ]})");
}

is(simulate('sum(missed) FILTER (WHERE ms > 100)', 20, 10_000), 0, 'steady demand is met');
cmp_ok(simulate('max(target) FILTER (WHERE ms > 9000)', 20, 10_000),
	'<=', 20 * 10 * 3, 'by a reserve of no more than three response times');
is(simulate('sum(missed) FILTER (WHERE ms > 100)', 'random() * 60', 20_000), 0, 'so is noisy demand');

is(simulate('sum(missed) FILTER (WHERE ms > 5050)', 'CASE WHEN t < 5000 THEN 2 ELSE 80 END', 10_000),
	0, 'a rise is followed within 50 ms');

my $fall = 'CASE WHEN t < 1000 THEN 50 ELSE 2 END';
cmp_ok(simulate('min(target) FILTER (WHERE ms BETWEEN 1000 AND 2000)', $fall, 60_000),
	'>', 50 * 10, 'a fall is followed slowly');
cmp_ok(simulate('max(target) FILTER (WHERE ms > 59000)', $fall, 60_000), '<', 200, 'but it is followed');

is(simulate('sum(missed) FILTER (WHERE ms > 1000)', 'CASE WHEN t % 60000 < 500 THEN 50 ELSE 0 END', 200_000),
	0, 'bursts after a minute of idleness find the reserve ready');

is(simulate('sum(missed) FILTER (WHERE ms > 500)', 20, 10_000, response => 40),
	0, 'a slow cleaner keeps a larger reserve');

for my $pool (16, 1024, $POOL, 2**30 - 1)
{
	my ($least, $most) = split /\|/, simulate('min(target), max(target)', 'random() ^ 20 * 1e6', 5000, pool => $pool);
	ok($least > 0 && $most <= $pool / 4 && $most <= 50_000, "the reserve is bounded in a pool of $pool");
}

for my $trace ('traces/pgbench.txt')
{
	my @demand = map { split } grep { !/^#/ } split /\n/, slurp_file($trace);
	my $total = 0;
	$total += $_ for @demand;
	cmp_ok(simulate('sum(missed)', "('{@{[ join ',', @demand ]}}'::integer[])[t + 1]", scalar @demand),
		'<', $total / 100, "$trace: more than 99% of demand is met");
}

done_testing();

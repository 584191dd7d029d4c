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
	CREATE FUNCTION simulate_pacing(trace integer[], pool_size integer, response_ms integer, hazards float8[])
	RETURNS TABLE (ms integer, missed integer, target integer)
	AS 'test_pacing' LANGUAGE C STRICT;
	CREATE FUNCTION cleaning_pays(cores integer = 2, spare float8 = 0, wait_s float8 = 0,
		combined float8 = 1, direct boolean = false, recovery boolean = false, cleaning boolean = true)
	RETURNS boolean AS 'test_pacing' LANGUAGE C STRICT});

# $demand gives the victims taken in millisecond "t".
sub simulate
{
	my ($result, $demand, $length, %options) = @_;
	return $node->safe_psql(
		'postgres',
		"SELECT setseed(0.1) \\g /dev/null
		 SELECT $result FROM simulate_pacing(
			ARRAY(SELECT ($demand)::integer FROM generate_series(0, $length - 1) t),
			@{[ $options{pool} // $POOL ]}, @{[ $options{response} // 10 ]},
			ARRAY(SELECT (@{[ $options{hazard} // 0 ]})::float8 FROM generate_series(0, $length - 1) t))");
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

for my $index_pages (5000, 20_000, 50_000)
{
	my $rewritten_pct = simulate("100.0 * avg(target) FILTER (WHERE ms > 1000) / $index_pages",
		50, 10_000, hazard => "1.0 / $index_pages");
	ok($rewritten_pct > 0.8 && $rewritten_pct < 1.1, "random keys in $index_pages pages have 1% of them written twice")
	  or diag $rewritten_pct;
}
is(simulate('min(target)', 50, 5000, hazard => 0.01),
	32, 'rewrites never take the whole reserve');
is(simulate('sum(missed) FILTER (WHERE ms > 7000)', 50, 10_000, hazard => 'CASE WHEN t < 5000 THEN 1e-4 ELSE 0 END'),
	0, 'and it grows back when they stop');

for my $case (
	[ f => 'spare => 0', 'cheap, scattered writes on busy cores' ],
	[ t => 'spare => 0.9', 'an idle core' ],
	[ f => 'cores => 64, spare => 1', 'one idle core of many' ],
	[ t => 'cores => 64, spare => 8', 'several of many' ],
	[ f => 'cores => 1, spare => 0.9', 'a lone core' ],
	[ t => 'spare => -1', 'unknown idle time' ],
	[ t => 'wait_s => 0.001', 'slow writes' ],
	[ t => 'cores => 1, wait_s => 0.001', 'slow writes on a lone core' ],
	[ t => 'combined => 12', 'adjacent pages' ],
	[ f => 'combined => 0', 'clean victims' ],
	[ t => 'direct => true', 'direct I/O' ],
	[ t => 'recovery => true', 'replay' ])
{
	my ($pays, $conditions, $name) = @$case;
	is($node->safe_psql('postgres', "SELECT cleaning_pays($conditions), cleaning_pays($conditions, cleaning => false)"),
		"$pays|$pays", "with $name, cleaning " . ($pays eq 't' ? 'pays' : 'does not pay'));
}
is($node->safe_psql('postgres', 'SELECT cleaning_pays(spare => 0.65), cleaning_pays(spare => 0.65, cleaning => false)'),
	't|f', 'at the margin the last verdict stands');

for my $trace ('traces/pgbench.txt')
{
	my @demand = map { split } grep { !/^#/ } split /\n/, slurp_file($trace);
	my $total = 0;
	$total += $_ for @demand;
	cmp_ok(simulate('sum(missed)', "('{@{[ join ',', @demand ]}}'::integer[])[t + 1]", scalar @demand),
		'<', $total / 100, "$trace: more than 99% of demand is met");
}

done_testing();

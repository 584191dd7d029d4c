# The steering controllers, against simulated disks and standbys and on traces.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $SEED = $ENV{SLUICE_TEST_SEED} // 1;
my ($COUNTS, $STALLED, $DELAYED, $CATCHING_UP) = 0 .. 3;

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;
$node->start;
$node->safe_psql(
	'postgres', q{
	CREATE FUNCTION simulate_disk(bigint, float8[], float8[], float8[], float8, float8)
	RETURNS TABLE (s float8, latency float8, job float8, allowed float8, target float8)
	AS 'test_resgroup' LANGUAGE C STRICT;
	CREATE FUNCTION simulate_standby(float8[], float8[], integer, float8, float8[])
	RETURNS TABLE (s float8, lag float8, job float8, replayed float8, verdict float8)
	AS 'test_resgroup' LANGUAGE C STRICT});
my $session = $node->background_psql('postgres');
$session->query_safe("SET jit = off; SELECT setseed(1.0 / $SEED)");

# The values of an expression of the second "s"
sub series
{
	my ($value, $seconds) = @_;
	return "ARRAY(SELECT ($value)::float8 FROM (SELECT generate_series(0, 1000 * $seconds - 1) / 1e3::float8) t(s))";
}

sub simulate
{
	my ($function, @arguments) = @_;
	$session->query_safe("SET client_min_messages = warning; DROP TABLE IF EXISTS run;
		CREATE TEMPORARY TABLE run AS SELECT * FROM $function(" . join(', ', @arguments) . ')');
	return;
}

sub over
{
	my ($from, $to, $aggregate) = @_;
	return $session->query_safe("SELECT $aggregate FROM run WHERE s BETWEEN $from AND $to");
}

sub speed_of
{
	my ($column, @span) = @_;
	return over(@span, "(max($column) - min($column)) / (max(s) - min(s))");
}

sub p99
{
	my @span = @_;
	return over(@span, 'percentile_cont(0.99) WITHIN GROUP (ORDER BY latency)');
}

# Returns an expression that repeats a trace.  Each "ms:value" holds until the next.
sub trace
{
	my ($name) = @_;
	my @values;
	for (map { split } grep { !/^#/ } split /\n/, slurp_file("traces/$name.txt"))
	{
		my ($ms, $value) = split /:/;
		push @values, $values[-1] while @values < $ms;
		push @values, $value if @values == $ms;
	}
	my $function = $name =~ tr/-/_/r;
	$node->safe_psql('postgres',
		"CREATE FUNCTION $function() RETURNS float8[] IMMUTABLE RETURN '{" . join(',', @values) . "}'::float8[]");
	return "($function())[1 + round(1000 * s)::integer % " . @values . ']';
}

sub disk
{
	my (%disk) = (speed => 60, demand => 300, wait => '0.25 + 0.2 * random() - 0.1 * ln(random())', burst => 3, fixed => 0, seconds => 30, @_);
	return simulate('simulate_disk', $SEED, (map { series($_, $disk{seconds}) } @disk{qw(speed demand wait)}), @disk{qw(burst fixed)});
}

# The best fixed limit is found by bisection.
sub rivals_fixed_limit
{
	my ($name, %disk) = @_;
	disk(%disk, fixed => -1, seconds => 10);
	my $bound = 3 * p99(0, 10);
	my ($low, $high) = (0, $disk{speed});
	for (1 .. 5)
	{
		disk(%disk, fixed => ($low + $high) / 2, seconds => 10, burst => $disk{burst} > 10 ? 3 : $disk{burst});
		(p99(0, 10) <= $bound ? $low : $high) = ($low + $high) / 2;
	}
	disk(%disk, seconds => 60);
	cmp_ok(p99(0, 60), '<=', $bound, "$name: p99 is within three times alone");
	cmp_ok(speed_of('job', 0, 60), '>=', 0.8 * $low, "$name: the job gets 80% of the best fixed limit");
	return;
}

rivals_fixed_limit("a cap of $_ MB/s", speed => $_, burst => $_ / 20) for 15, 60, 150;
rivals_fixed_limit('burst credit that runs out', speed => 60, burst => 600);
rivals_fixed_limit('a queue that grows', speed => 60, burst => 0);
rivals_fixed_limit('a slow volume', speed => 60, burst => 3, wait => '2 + random()');
rivals_fixed_limit('recorded commits', speed => 60, burst => 3, wait => trace('commits-calm'));

disk(speed => 'CASE WHEN s < 15 THEN 60 ELSE 30 END', burst => 1.5, seconds => 45);
cmp_ok(p99(17, 45), '<', 3, 'two seconds after the speed halves, waits are short');
cmp_ok(speed_of('job', 17, 20), '>', 0.7 * 27.5, 'and the job has most of what is left');

disk(speed => 'CASE WHEN s < 10 THEN 30 ELSE 120 END', seconds => 45);
cmp_ok(speed_of('job', 35, 45), '>', 90, 'a disk that gets faster is found out by the next probe');

disk(demand => 'CASE WHEN s < 10 OR s > 20 THEN 300 ELSE 0 END');
is(over(12, 19, 'max(allowed)'), 0, 'two seconds after the neighbour leaves, the job is free');
cmp_ok(over(20.3, 21, 'min(allowed)'), '>', 0, 'when it is back, pacing is too');
cmp_ok(speed_of('job', 21, 23), '>', 30, 'without a new search');

disk(wait => 'CASE WHEN s BETWEEN 10 AND 11 THEN 4000 ELSE 0.4 END');
cmp_ok(over(5, 20, 'min(allowed)'), '>', 0, 'neighbours that are stuck have not left');

disk(speed => 1000, wait => '0.3 + 0.5 * random()');
is(over(0, 30, 'max(allowed)'), 0, 'a job that harms nobody is never paced');

disk(demand => 1);
cmp_ok(over(5, 30, 'avg((allowed > 0)::integer)'), '>', 0.8, 'a neighbour that comes once a second is protected');

for my $noise ([ 'stray slow waits', 'CASE WHEN random() < 0.003 THEN 5 ELSE 0.4 END' ], [ 'recorded stalls', trace('commits-stalls') ])
{
	disk(wait => $noise->[1], seconds => 120);
	cmp_ok(speed_of('job', 60, 120), '>', 0.7 * 57.5, "$noise->[0] do not wear the job down");
}

disk(wait => 'CASE WHEN s BETWEEN 8 AND 10 AND random() < 0.1 THEN 3 ELSE 0.4 END');
cmp_ok(speed_of('job', 20, 25), '>', 0.7 * 57.5, 'a spell of mild noise is soon forgotten');

disk(wait => 'CASE WHEN s < 5 THEN 0.4 ELSE 5 + random() END');
cmp_ok(speed_of('job', 6, 10), '>=', 0.45, 'harm that others do leaves the job its floor');
cmp_ok(speed_of('job', 25, 30), '>', 40, 'and in time becomes the usual');

sub standby
{
	my (%standby) = (speed => 20, others => 0, delay => 0, backlog => 0, targets => 1000, seconds => 40, @_);
	return simulate('simulate_standby', (map { series($_, $standby{seconds}) } @standby{qw(speed others)}),
		@standby{qw(delay backlog)}, "'{$standby{targets}}'");
}

sub verdicts
{
	return $session->query_safe("SELECT string_agg(verdict::text, ' ' ORDER BY s)
		FROM (SELECT s, verdict, lag(verdict) OVER (ORDER BY s) AS before FROM run) r WHERE verdict IS DISTINCT FROM before");
}

for my $target (200, 1000, 10_000)
{
	for my $case (
		[ 'a slow standby', speed => 2 ],
		[ 'a fast one', speed => 100 ],
		[ 'a noisy one', speed => '40 * random()' ],
		[ 'one that loses a third of its speed', speed => 'CASE WHEN s < 25 THEN 30 ELSE 20 END' ],
		[ 'one that others keep half busy', others => 10 ],
		[ 'three groups', targets => "$target, $target, $target" ])
	{
		my ($name, %standby) = @$case;
		standby(targets => $target, %standby);
		my $speed = $session->query_safe('SELECT avg(v) FROM unnest(' . series($standby{speed} // 20, 40) . ') v');
		cmp_ok(over(0, 40, 'max(lag)'), '<=', 1.25 * $target, "$name, $target ms: the lag is bounded");
		cmp_ok(speed_of('replayed', 0, 40), '>=', 0.9 * $speed, "$name, $target ms: the standby is busy");
		is(verdicts(), $COUNTS, "$name, $target ms: it always counts");
	}
}

standby(speed => 1000);
cmp_ok(speed_of('job', 1, 2), '>', 199, 'a standby that keeps up stops holding the job back within a second');

standby(speed => 'CASE WHEN s < 1 THEN 100 WHEN s < 4 THEN -100 ELSE 4 END', others => 'CASE WHEN s BETWEEN 1 AND 3.9 THEN 50 ELSE 0 END');
cmp_ok(over(4, 40, 'max(lag)'), '<=', 1250, 'its speed at other work, just before the job, does not count');

standby(others => 25);
is(verdicts(), $COUNTS, 'a standby that others overload still counts');
cmp_ok(speed_of('job', 10, 40), '>=', 0.1, 'and the job has its floor');
cmp_ok(speed_of('job', 10, 40), '<', 0.5, 'and little more');

standby(targets => '200, 5000');
is(verdicts(), $COUNTS, "a laxer group's lag is not taken for a delay");

standby(speed => 'CASE WHEN s < 5 THEN 20 WHEN s < 15 THEN 0 ELSE 400 END');
is(verdicts(), "$COUNTS $STALLED $COUNTS", 'a standby that stands still is left out, until it has caught up');
is(over(10.1, 15, 'min(verdict)'), $STALLED, 'after five seconds');

standby(speed => 'CASE WHEN s BETWEEN 5 AND 8 THEN 0 ELSE 20 END');
is(verdicts(), $COUNTS, 'a shorter halt is waited for');

for my $delay (900, 3000, 20_000)
{
	standby(speed => 400, others => 0.01, delay => $delay);
	like(verdicts(), qr/^$COUNTS [$STALLED$DELAYED]$/, "a delay of $delay ms is left out once");
	is(over(13, 40, 'min(verdict)') > 0, 1, 'within 13 seconds');
}

standby(backlog => 1000);
is(verdicts(), "$COUNTS $CATCHING_UP", 'a standby that is far behind is left out');
standby(backlog => 60);
is(verdicts(), $COUNTS, 'one that is a little behind is waited for');

$session->quit;
done_testing();

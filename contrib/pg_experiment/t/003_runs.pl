# Whole experiments, and their reports.
use strict;
use warnings FATAL => 'all';
use JSON::PP qw(decode_json);
use List::Util qw(all sum0);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Text::CSV qw(csv);

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;
$node->append_conf('postgresql.conf', 'log_statement = none');
$node->start;
chdir PostgreSQL::Test::Utils::tempdir() or die "chdir: $!";

sub experiment
{
	my ($text, @options) = @_;
	unlink 'e.conf';
	append_to_file('e.conf', $text);
	my ($summary, $errors) = run_command([ 'pg_experiment', '-d', $node->connstr('postgres'), '-o', 'r.json', @options, 'e.conf' ]);
	return decode_json(slurp_file('r.json')), $summary || die $errors;
}

# Sleeping, unlike computing, takes the same time on a busy machine.
append_to_file('nap.sql', "SELECT pg_sleep(current_setting('test.nap')::float8)");
my ($result, $summary) = experiment(<<'END');
clients = 1
seconds = 1
warmup = 0
rounds = 10
[load]
nap.sql = 1
[variant usual]
test.nap = 0.4
[variant slow]
test.nap = 0.5
queue_timeout = 5s
END
is($result->{comparisons}[0]{tps}{verdict}, 'lower', 'a planted slowdown of 20% is found');
like($summary, qr/"slow" against "usual": throughput is [\d.]+% lower \(99% confidence/, 'and reported');
like($summary, qr/in "slow", the group never made its members wait/, 'and not put down to its group');
is($result->{variants}[0]{top_wait_events}[0]{event}, 'Timeout:PgSleep', 'with its wait event');

# A sequence does not roll back, so exactly one transaction in four fails.
$node->safe_psql('postgres', 'CREATE SEQUENCE tries');
append_to_file('flaky.sql', q{
	DO $$ BEGIN
		IF current_setting('test.flaky', true) IS NULL THEN RETURN; END IF;
		IF nextval('tries') % 4 = 0 THEN RAISE serialization_failure; END IF;
	END $$});
($result, $summary) = experiment("clients = 1\nseconds = 1\nwarmup = 0\nrounds = 2\n[load]\nflaky.sql = 1\n"
	  . "[variant sound]\n[variant flaky]\ntest.flaky = on");

# pgbench ignores a failure that comes after a run's time is up.
my $uncounted = $node->safe_psql('postgres', 'SELECT last_value / 4 FROM tries') - sum0 map { $_->{failed} } @{ $result->{steps} };
like($uncounted, qr/^[012]$/, 'failed transactions are counted');
like($summary, qr/Warning: in "flaky", 2[\d.]+% of the load's transactions ended in a serialization failure/, 'and reported');
unlike($summary, qr/Warning: in "sound"/, 'for its own variant');

my $awkward = q{=1+1 <b>"it's"</b> `touch ran` é};
($result, $summary) = experiment(<<"END", qw(-o r.html -o r.csv));
clients = 1, 2
seconds = 2
warmup = 1
rounds = 2
rows = 1000
[variant free]
[variant $awkward]
wal_rate_limit = 5
dirty_rate_limit = 10000000
max_concurrency = 8
END
my $limited = $result->{variants}[1];
like($limited->{top_wait_events}[0]{event}, qr/:ResourceGroupWal$/, 'limits put the load in a group');
cmp_ok($limited->{means}{group_wait_ms_per_s}, '>', 0, 'whose statistics are sampled');
like($summary, qr/never reached its dirty_rate_limit of 10000000 kB\/s \(its busiest step used \d+\)/, 'a rate that is out of reach');
like($summary, qr/never reached its max_concurrency of 8,/, 'a queue that never forms');
unlike($summary, qr/reached its wal_rate_limit|Warning: (?:in )?"free"/, 'are the only limits warned of');
ok(defined $limited->{means}{$_}, "$_ is sampled") for qw(p99_ms hit_pct pages_written_per_s cpu_wait_pct iops);

my $rows = csv(in => 'r.csv', headers => 'auto', encoding => 'UTF-8');
is(scalar @$rows, 2 * 2 * 2 * 2, 'the CSV has a row for every second');
ok((all { $_->{tps} ne '' } grep { $_->{variant} eq 'free' and $_->{second} % 2 } @$rows), 'with its throughput');
ok((all { $_->{variant} =~ /^(?:free|'=1\+1 .*)$/ } @$rows), 'and no formula');

my $html = slurp_file('r.html');
like($html, qr/=1\+1 &lt;b&gt;&quot;it's&quot;&lt;\/b&gt; `touch ran` é/, 'a name stays text in HTML');
ok(!-e 'ran', 'and in charts');
cmp_ok(scalar(() = $html =~ /src="data:image\/svg/g), '>=', 5, 'the charts are inside the page');
cmp_ok(rindex($html, '<img'), '<', index($html, '<table'), 'before the tables');

is( $node->safe_psql(
		'postgres', q{
		SELECT nspname FROM pg_namespace WHERE nspname LIKE 'experiment%'
		UNION ALL SELECT rgrpname FROM edb_resource_group}),
	'', 'no schema or group is left');

chdir '/' or die "chdir: $!";
done_testing();

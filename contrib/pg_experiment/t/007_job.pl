# A job beside the load: who is in the group, what is measured, and how it ends.
use strict;
use warnings FATAL => 'all';
use IPC::Run;
use JSON::PP qw(decode_json);
use List::Util qw(all);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $scratch = PostgreSQL::Test::Utils::tempdir();
my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;
$node->append_conf('postgresql.conf', 'log_statement = none');
$node->start;
$node->safe_psql('postgres', 'CREATE TABLE seen (who text, variant text, grouped boolean); CREATE RESOURCE GROUP batch');

sub command
{
	my ($text, %scripts) = @_;
	for my $file (keys %scripts, 'e.conf')
	{
		unlink "$scratch/$file";
		append_to_file("$scratch/$file", $scripts{$file} // "warmup = 0\nrows = 1000\n$text");
	}
	return [ 'pg_experiment', '-d', $node->connstr('postgres'), (map { ('-o', "$scratch/r.$_") } qw(json html)), "$scratch/e.conf" ];
}

sub experiment
{
	my @plan = @_;
	my ($summary, $errors) = run_command(command(@plan));
	die $errors unless $summary;
	return decode_json(slurp_file("$scratch/r.json")), $summary;
}

sub leftovers
{
	return $node->safe_psql(
		'postgres', q{
		SELECT application_name FROM pg_stat_activity WHERE application_name LIKE 'experiment%'
		UNION ALL SELECT nspname FROM pg_namespace WHERE nspname LIKE 'experiment%'
		UNION ALL SELECT rgrpname FROM edb_resource_group WHERE rgrpname LIKE 'experiment%'});
}

sub note_down
{
	my ($who) = @_;
	return "INSERT INTO seen VALUES ('$who', current_setting('test.variant'), current_setting('edb_resource_group') <> '');\n";
}

# The harm is planted, and made of sleep, so that a busy machine does not change
# it: the load is slow while the job runs in no group.
my ($result, $summary) = experiment(
	<<'END',
clients = 1
seconds = 2
rounds = 4
[load]
load.sql = 1
[job]
clients = 2
job.sql = 1
[variant unprotected]
test.variant = unprotected
[variant protected]
test.variant = protected
group = batch
[variant alone]
test.variant = alone
job = off
END
	'job.sql' => note_down('job') . "SELECT pg_sleep(CASE current_setting('edb_resource_group') WHEN '' THEN 0.05 ELSE 0.5 END)",
	'load.sql' => note_down('load') . q{
		SELECT pg_sleep(CASE count(*) WHEN 0 THEN 0.1 ELSE 1 END) FROM pg_stat_activity
		WHERE application_name LIKE '%job' AND pid NOT IN (SELECT pid FROM pg_stat_resource_group_activity)});

is( $node->safe_psql('postgres', 'SELECT DISTINCT * FROM seen ORDER BY 1, 2') =~ s/\n/ /gr,
	'job|protected|t job|unprotected|f load|alone|f load|protected|f load|unprotected|f',
	'only the job is in the group, and it runs where it is on');
my ($protected, $alone) = @{ $result->{comparisons} };
is_deeply([ map { $_->{tps}{verdict} } $protected, $alone ], [qw(higher higher)], 'the load gains');
cmp_ok($protected->{job_tps}{change_pct}, '<', -50, 'at a cost to the job');
ok(!$alone->{job_tps}, 'which is not compared where it is off');
like($summary, qr/"protected" against "unprotected": throughput is .* higher.*p99 latency.*the job's throughput/, 'the summary has both sides');
is(leftovers(), '', 'nothing is left');

($result, $summary) = experiment(<<'END');
clients = 1
rate = 100
seconds = 2
rounds = 2
[load]
select = 1
[job]
bulk = 1
report = 1
[variant background]
priority = background
[variant limited]
wal_rate_limit = 1
END
ok((all { $_->{tps} < 150 } @{ $result->{steps} }), 'the load keeps to its rate');
cmp_ok($result->{variants}[1]{limits}[0]{held_back_pct}, '>', 10, 'the built-in job meets its limit');
is(leftovers(), '', 'and is ended while it waits');

my $endless = "clients = 1\nrounds = 2\n[job]\njob.sql = 1\n[variant a]\n[variant b]";
(undef, $summary) = experiment("seconds = 2\nrate = 10000000\n$endless", 'job.sql' => 'SELECT pg_sleep(3000)');
like($summary, qr/in "a" the load made \d+ of its 10000000 transactions a second/, 'a rate that is out of reach');
like($summary, qr/in 2 of the runs of "a" the job finished no transaction/, 'a transaction longer than the run');

(undef, $summary) = experiment("seconds = 2\n$endless", 'job.sql' => 'DO $$ BEGIN RAISE deadlock_detected; END $$');
like($summary, qr/in "a", 100% of the job's transactions ended in/, "the job's failed transactions");

command_fails_like(command("seconds = 3000\n$endless", 'job.sql' => 'SELECT pg_sleep(0.5); SELECT 1 / 0'),
	qr/the job stopped: .*division by zero/s, 'an error in the job ends the experiment');
is(leftovers(), '', 'and is cleaned up');

my $tool = IPC::Run::start(command("seconds = 3000\n$endless", 'job.sql' => 'SELECT pg_sleep(3000)'),
	'2>', \my $errors, IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
$node->poll_query_until('postgres', "SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
  or die 'the job did not start';
$tool->signal('TERM');
ok(!$tool->finish, 'a signal fails the run');
is(leftovers(), '', 'and ends the job');

done_testing();

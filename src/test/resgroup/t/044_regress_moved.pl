# Upstream's suite gives the same results when every statement is moved in mid-run.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use RuleTest;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;
$node->append_conf('postgresql.conf', join "\n", 'max_prepared_transactions = 10', 'log_statement = none',
	'debug_hide_throttle_time = on', 'max_worker_processes = 24', 'max_parallel_workers = 20');
$node->start;

# A statement starts in "begun", and then moves on as its plan starts and after a millisecond.
my %moves = (running => 'run_time > 1', planned => 'plan_cost > 0', begun => "backend_type LIKE '%'");
my $rank = 0;
for my $group (qw(running planned begun))
{
	$rank++;
	$node->safe_psql(
		'postgres', qq{
		CREATE RESOURCE GROUP $group WITH (cpu_rate_limit = 1.5, dirty_rate_limit = '100MB');
		CREATE RESOURCE RULE "$rank $group" WHEN $moves{$group} THEN MOVE TO $group});
}

# These keep every meter running, and the search for tags.
$node->safe_psql(
	'postgres', q{
	CREATE RESOURCE RULE tagged WHEN tag.never = 'matches' THEN CANCEL;
	CREATE RESOURCE RULE huge WHEN cpu_time > '1h' AND wal_size > '1TB' AND xmin_age > 1e9 THEN CANCEL});

my $output = "$PostgreSQL::Test::Utils::tmp_check/regress";
mkdir $output;
my @places = ('--host=' . $node->host, '--port=' . $node->port, '--inputdir=../regress', "--outputdir=$output");
is( system_log(
		$ENV{PG_REGRESS}, '--bindir=', @places, '--schedule=../regress/parallel_schedule',
		'--expecteddir=../regress', '--dlpath=' . ($ENV{REGRESS_SHLIB} =~ s{/[^/]*$}{}r)),
	0, 'the regression suite passes') or diag(slurp_file("$output/regression.diffs"));

cmp_ok(matches_of($node, $_), '>', 1000, "rule \"$_\" moved many statements") for '1 running', '2 planned', '3 begun';
is($node->safe_psql('postgres', "SELECT count(*) FROM pg_stat_resource_groups WHERE resource = 'dirty' AND used > 0"),
	3, 'work was done in each group');

done_testing();

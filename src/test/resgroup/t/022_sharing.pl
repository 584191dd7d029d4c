# Background priority and weights on a real server, by the kernel's count.
#
# The server is bound to one core, which other tests may be using too.  So the
# checks compare its processes with each other, not with the clock.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

use File::Path qw(make_path);
use List::Util qw(sum0);

my ($core) = slurp_file('/proc/self/status') =~ /^Cpus_allowed_list:\s*(\d+)/m;
system_or_bail(qw(taskset --cpu-list --pid), $core, $$);

my $node = start_node('main');
$node->safe_psql(
	'postgres', q{
	CREATE RESOURCE GROUP nightly WITH (priority = background);
	CREATE RESOURCE GROUP heavy WITH (cpu_weight = 300);
	CREATE RESOURCE GROUP slight WITH (cpu_weight = 100);
	CREATE TABLE rows AS SELECT 0 AS n});

my $loop = 'DO $$ BEGIN LOOP END LOOP; END $$';

sub start_loops
{
	my ($server, $group, $count) = @_;
	my @sessions = map { spawn($server, "SET edb_resource_group = '$group'; $loop") } 1 .. $count;
	for my $session (@sessions)
	{
		my $its = "FROM pg_stat_activity WHERE application_name = '$session->{name}'";
		await($server, "EXISTS (SELECT $its AND query LIKE 'DO%')");
		$session->{pid} = $server->safe_psql('postgres', "SELECT pid $its");
	}
	return \@sessions;
}

sub cpu_of
{
	my ($sessions) = @_;
	return sum0 map { process_cpu_seconds($_->{pid}) } @$sessions;
}

# The first sessions' part of what both use in two seconds
sub share
{
	my @both = @_;
	my @before = map { cpu_of($_) } @both;
	sleep 2;
	my @used = map { cpu_of($both[$_]) - $before[$_] } 0, 1;
	return $used[0] / sum0(@used);
}

sub yields
{
	my ($server, $name) = @_;
	my $job = start_loops($server, 'nightly', 4);
	my $client = start_loops($server, '', 1);
	at_best_below(0.2, sub { share($job, $client) }, "$name: four background sessions yield to one client");
	cmp_ok(share($job, $client), '>', 0.005, "$name: and are not starved");
	return $job, $client;
}

my ($job, $client) = yields($node, 'primary');
await_event($job->[0], 'ResourceGroupYield');
ok( $node->poll_query_until(
		'postgres', "SELECT allowed = 0.02 AND held_back_by = 'priority' AND waits > 0
		FROM pg_stat_resource_groups WHERE group_name = 'nightly' AND resource = 'cpu'"),
	'the view says what is allowed, and why');

my $holder = spawn($node,
	'BEGIN; UPDATE rows SET n = 1; SET edb_resource_group = nightly; SELECT count(test_spin(1)) FROM generate_series(1, 1000); COMMIT');
await_event($holder, 'ResourceGroupYield');
$node->safe_psql('postgres', 'UPDATE rows SET n = 2');
finish($holder);
cmp_ok($node->safe_psql('postgres', "SELECT max_exec_time FROM pg_stat_statements WHERE query LIKE 'SELECT count(test_spin%'"),
	'<', 30_000, 'a lock holder borrows, or would take minutes');

# Returns the times that a pooler's client yields in 20 transactions.
sub yields_after_key
{
	my ($work) = @_;
	$node->safe_psql('postgres', 'SELECT pg_stat_reset_resource_group()');
	finish(spawn($node, "BEGIN; SELECT set_config('resource_group_key', 'a', true); $work; ROLLBACK;" x 20, 'user=app'));
	return group_stat($node, 'keyed', 'cpu', 'waits');
}

$node->safe_psql(
	'postgres', q{
	CREATE RESOURCE GROUP keyed WITH (per = key, priority = background, max_concurrency = 1, queue_timeout = 1);
	CREATE ROLE app LOGIN;
	ALTER ROLE app SET edb_resource_group = keyed;
	GRANT SET ON PARAMETER edb_resource_group TO app});
my $occupant = occupy($node, 'keyed', 'user=app options=-cresource_group_key=a');
at_best_below(1, sub { yields_after_key('SELECT') }, 'a client that the queue turns away does not yield first');
release($occupant);
at_best_below(0, sub { -yields_after_key('SELECT') }, 'one that gets a place does, however short its work');
at_best_below(0, sub { -yields_after_key('') }, 'and so does one that never asks for a place');
at_best_below(0, sub { -yields_after_key('SELECT no_such_column') }, 'or fails as soon as it has one');

signal_session($job->[3], 'cancel');
like(finish(pop @$job), qr/user request/, 'a member that yields can be cancelled');

$node->safe_psql('postgres', 'ALTER RESOURCE GROUP nightly SET priority = normal');
at_best_below(0.5, sub { share($client, $job) }, 'a change of priority reaches running statements');
ok($node->poll_query_until('postgres', "SELECT allowed IS NULL AND held_back_by IS NULL
	FROM pg_stat_resource_groups WHERE group_name = 'nightly' AND resource = 'cpu'"), 'and the view');
$node->safe_psql('postgres', 'ALTER RESOURCE GROUP nightly SET priority = background');
at_best_below(0.2, sub { share($job, $client) }, 'and so does the change back');
release(@$job, @$client);

my $heavy = start_loops($node, 'heavy', 1);
my $slight = start_loops($node, 'slight', 6);
at_best_below(0.05, sub { abs(share($heavy, $slight) - 0.75) }, 'weights of 3 to 1 hold with 1 and 6 sessions');
ok( $node->poll_query_until(
		'postgres', "SELECT allowed = 0.25 AND held_back_by = 'cpu_weight'
		FROM pg_stat_resource_groups WHERE group_name = 'slight' AND resource = 'cpu'"),
	'the view has the share');

$client = start_loops($node, '', 1);
at_best_below(0.6, sub { share([ @$heavy, @$slight ], $client) }, 'a session with no weight is not held back');
$node->safe_psql('postgres', 'DROP RESOURCE GROUP slight');
at_best_below(0.3, sub { share($heavy, $slight) }, 'nor are the members of a dropped group');
release(@$heavy, @$slight, @$client);

$node->safe_psql('postgres', 'CREATE RESOURCE GROUP both_ways WITH (cpu_weight = 10, cpu_rate_limit = 0.05)');
$job = start_loops($node, 'both_ways', 2);
my $before = cpu_of($job);
my $elapsed = seconds(sub { sleep 2 });
cmp_ok(cpu_of($job) - $before, '<=', 0.05 * $elapsed + 0.02, 'a limit holds beside a weight');
ok($node->poll_query_until('postgres', "SELECT allowed = 0.05 AND held_back_by = 'cpu_rate_limit'
	FROM pg_stat_resource_groups WHERE group_name = 'both_ways' AND resource = 'cpu'"), 'and the view names it');
release(@$job);

$node->backup('backup');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'backup', has_streaming => 1);
$standby->start;
release(map { @$_ } yields($standby, 'standby'));

# What /proc/self/cgroup says, the files under /sys/fs/cgroup, and the quota
for my $case (
	[ 'version 2', '0::/a/b', { 'a/b/cpu.max' => '150000 100000', 'a/cpu.max' => 'max 100000' }, 1.5 ],
	[ 'a tighter parent', '0::/a/b', { 'a/b/cpu.max' => '400000 100000', 'a/cpu.max' => '50000 100000' }, 0.5 ],
	[ 'a namespace', '0::/', { 'cpu.max' => '200000 100000' }, 2 ],
	[ 'no quota', '0::/a', { 'a/cpu.max' => 'max 100000' }, 0 ],
	[ 'version 1 in a container', "3:memory:/m\n2:cpu,cpuacct:/docker/x",
		{ 'cpu,cpuacct/cpu.cfs_quota_us' => 25000, 'cpu,cpuacct/cpu.cfs_period_us' => 10000 }, 2.5 ],
	[ 'version 1, no quota', '1:cpu:/', { 'cpu/cpu.cfs_quota_us' => -1, 'cpu/cpu.cfs_period_us' => 100000 }, 0 ])
{
	my ($name, $membership, $files, $quota) = @$case;
	my $root = PostgreSQL::Test::Utils::tempdir();
	append_to_file("$root/membership", "$membership\n");
	for my $file (keys %$files)
	{
		make_path("$root/mount/$file" =~ s{/[^/]*$}{}r);
		append_to_file("$root/mount/$file", "$files->{$file}\n");
	}
	is($node->safe_psql('postgres', "SELECT test_quota('$root/membership', '$root/mount')"), $quota, "quota: $name");
}

done_testing();

# memory_limit, by the kernel's count.
package Sluice::Bench::Memory;

use strict;
use warnings FATAL => 'all';
use DBD::Pg qw(:async);
use List::Util qw(max pairs sum0);
use Path::Tiny;
use Sluice::Cgroup;
use Sluice::Cluster;
use Sluice::Table;
use Time::HiRes qw(sleep);

my $LIMIT_MB = 64;

# Beside what an idle session has, a process may hold this much uncounted.
my $FREE_MB = 2;

my $SORT = 'SELECT count(*) FROM (SELECT t FROM wide ORDER BY t OFFSET 0) s';
my $JOIN = 'SET enable_mergejoin = off; SELECT count(*) FROM wide a JOIN wide b USING (t)';
my $INDEX = 'BEGIN; CREATE INDEX ix_%d ON wide (t); ROLLBACK';
my $ARRAY = 'SELECT cardinality(array_agg(t)) FROM wide';
my @WORKLOADS = (
	sort => $SORT,
	'hash join' => $JOIN,
	aggregate => 'SET enable_sort = off; SELECT count(*) FROM (SELECT t FROM wide GROUP BY t) s',
	'index build' => $INDEX,
	array_agg => $ARRAY,
	'PL/pgSQL array' => q{DO $$ DECLARE a text[]; BEGIN FOR i IN 1 .. 1000000 LOOP a[i] := repeat('x', 200); END LOOP; END $$},
	'huge plan' => q{DO $$ BEGIN EXECUTE 'SELECT 1' || repeat(', (SELECT i IN (' || repeat('i,', 500) || '1) FROM wide LIMIT 1)', 1000); END $$},
	'parallel sort' => $SORT,
	'parallel hash join' => $JOIN,
	'parallel index build' => $INDEX);

sub new_cluster
{
	my (%options) = @_;
	my $cluster = Sluice::Cluster->new(
		%options,
		settings => {
			work_mem => '10GB',
			maintenance_work_mem => '10GB',
			shared_buffers => '16MB',
			shared_preload_libraries => '',
			parallel_setup_cost => 0,
			parallel_tuple_cost => 0,
			jit => 'off'
		});
	$cluster->sql(
		'CREATE UNLOGGED TABLE wide AS SELECT i, repeat(md5(i::text), 8) AS t FROM generate_series(1, 400000) i',
		'VACUUM ANALYZE wide');
	return $cluster;
}

# A process can end at any moment.
sub proc_file
{
	my ($pid, $name) = @_;
	return eval { path("/proc/$pid/$name")->slurp_raw } // '';
}

# The private memory of the server's processes with their dynamic segments, and how many they are
sub server_mb
{
	my ($postmaster) = @_;
	my @pids = split ' ', proc_file($postmaster, "task/$postmaster/children");
	my %segments = map { proc_file($_, 'maps') =~ m{(/dev/shm/PostgreSQL\.\d+)()}g } @pids;
	return sum0(map { proc_file($_, 'status') =~ /^RssAnon:\s*(\d+)/m } @pids) / 1024
	  + sum0(map { -s $_ || 0 } keys %segments) / 1024**2, scalar @pids;
}

# Returns the peak beyond the processes' fixed cost, and how many statements finished.
sub measure
{
	my ($cluster, $role, $members, $workers, $sql) = @_;
	my $postmaster = $cluster->postmaster_pid;
	my ($without_mb, $own_processes) = server_mb($postmaster);
	my @sessions = map { $cluster->session($role) } 1 .. $members;
	$_->do("SET max_parallel_workers_per_gather = $workers; SET max_parallel_maintenance_workers = $workers; SELECT FROM wide LIMIT 1")
	  for @sessions;
	my ($idle_mb, $idle_processes) = server_mb($postmaster);
	my $each_mb = ($idle_mb - $without_mb) / $members + $FREE_MB;

	$sessions[$_]->do($sql =~ s/%d/$_/r, { pg_async => PG_ASYNC }) for 0 .. $#sessions;
	my ($peak_mb, $most_processes) = (0, 0);

	# Every client must read: an error can be too long for the socket.
	while (grep { !$_->pg_ready } @sessions)
	{
		my ($mb, $processes) = server_mb($postmaster);
		$peak_mb = max($peak_mb, $mb - $without_mb - $each_mb * ($members + $processes - $idle_processes));
		$most_processes = max($most_processes, $processes);
		sleep 0.002;
	}
	die "no parallel worker started for: $sql\n" if $workers and $most_processes == $idle_processes;

	my $finished = grep { eval { $_->pg_result; 1 } or $_->state eq '53200' ? 0 : die $@ } @sessions;
	@sessions = ();
	$cluster->end_sessions_of($role);

	# A process leaves the views before it has given its memory back.
	sleep 0.01 while (server_mb($postmaster))[1] > $own_processes;
	return $peak_mb, $finished;
}

sub peaks
{
	my ($rounds) = @_;
	my $table = Sluice::Table->new("Peak memory under a limit of $LIMIT_MB MB",
		map { ("$_: % of the limit" => '%.0f', "$_: finished" => '%.0f') } '1 member', '16 members');
	my $cluster = new_cluster();
	my $role = $cluster->add_tenant("memory_limit = '${LIMIT_MB}MB'");

	for my $workload (map { pairs @WORKLOADS } 1 .. $rounds)
	{
		my ($name, $sql) = @$workload;
		for my $members (1, 16)
		{
			my ($peak_mb, $finished) = measure($cluster, $role, $members, $name =~ /^parallel/ ? 2 : 0, $sql);
			my $column = $members == 1 ? '1 member' : "$members members";
			$table->add($name, "$column: % of the limit" => 100 * $peak_mb / $LIMIT_MB, "$column: finished" => $finished);
			print {*STDERR} '.';
		}
	}
	return $table;
}

sub hog
{
	my $table = Sluice::Table->new('A hog in a server that a cgroup holds to 400 MB',
		"the hog's statement" => '%s', 'another session' => '%s');

	for my $stock (1, 0)
	{
		my $cgroup = Sluice::Cgroup->with_memory_limit(400 * 1024**2) // last;
		my $cluster = new_cluster(stock => $stock);
		my $role = $cluster->add_tenant($stock ? undef : "memory_limit = '256MB'");
		$cgroup->add($cluster->postmaster_pid);

		my ($hog, $other) = map { $cluster->session($_) } $role, 'postgres';
		my $finished = eval { $hog->do("$ARRAY, generate_series(1, 8)") };
		my $state = $hog->state;
		sleep 1;
		$table->add(
			$stock ? 'stock' : 'Sluice',
			"the hog's statement" => $finished ? 'finished' : $hog->ping ? "failed with $state" : 'killed',
			'another session' => $other->ping ? 'lives' : 'killed');
		$cluster->stop('immediate');
	}
	return $table;
}

sub cases
{
	return 'memory-peak' => \&peaks, 'memory-hog' => \&hog;
}

1;

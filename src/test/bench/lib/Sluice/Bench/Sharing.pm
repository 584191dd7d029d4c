# Background priority and weights, beside the kernel's idle class and no control.
package Sluice::Bench::Sharing;

use strict;
use warnings FATAL => 'all';
use IPC::Run;
use List::Util qw(max sum0);
use Path::Tiny;
use POSIX ();
use Sluice::Bench::Neighbour;
use Sluice::Cgroup;
use Sluice::Clock qw(cpu_seconds now sleep_until);
use Sluice::Cluster;
use Sluice::Statistics qw(percentile);
use Sluice::Table;

my $SECONDS = 4;
my $LOOP = "DO 'BEGIN LOOP END LOOP; END'";
my $SMALL = $Sluice::Bench::Neighbour::SMALL;
my $CORES = qx{nproc} + 0;

# A script and its clients
my %JOBS = (
	writer => [ $Sluice::Bench::Neighbour::BULK =~ s/20000/5000/r, 4 ],
	query => [ $Sluice::Bench::Neighbour::REPORT, 1 ],
	index => [ 'BEGIN; CREATE INDEX ON numbers (i); ROLLBACK', 1 ],
	small => [ $SMALL, 4 ]);

my @CONTROLS = ('no control', 'cpu.idle', 'background');

sub cases
{
	my @per_job = map { my $job = $_; ("background-$job" => sub { beside_job($job, @_) }) } sort keys %JOBS;
	return @per_job, 'background-burst' => \&burst, 'background-confined' => \&confined, 'weights' => \&weights;
}

sub new_cluster
{
	my (%settings) = @_;
	my $cluster = Sluice::Cluster->new(
		on_tmpfs => 1,
		settings => { max_wal_size => '2GB', parallel_tuple_cost => 0, %settings })->age_wal;
	$cluster->sql('CREATE TABLE numbers AS SELECT generate_series(1, 1500000) AS i', 'VACUUM ANALYZE numbers');
	return $cluster;
}

# Parallel workers start in the postmaster's cgroup, so under cpu.idle that goes
# in too, once the neighbour has connected.
sub start_job
{
	my ($cluster, $control, $script, $clients) = @_;
	my %job = (clients => $clients, role => $cluster->add_tenant($control eq 'background' ? 'priority = background' : undef));
	$job{cgroup} = Sluice::Cgroup->with_idle_cpu // return if $control eq 'cpu.idle';
	$job{pgbench} = Sluice::Bench::Neighbour::start_background($cluster, $job{role}, $script, $clients);
	$job{cgroup}->add($cluster->pids_of($job{role}, 'leaders')) if $job{cgroup};
	return \%job;
}

# The job's statements finished, and their seconds, by pg_stat_statements
sub steps
{
	my ($cluster, $role) = @_;
	return $cluster->sql(
		"SELECT coalesce(sum(calls), 0), coalesce(sum(total_exec_time), 0) / 1000 FROM pg_stat_statements
		WHERE userid = '$role'::regrole AND query !~ '^(BEGIN|ROLLBACK)'");
}

sub idle_seconds
{
	my ($totals) = path('/proc/stat')->lines({ count => 1 });
	return sum0((split ' ', $totals)[ 4, 5 ]) / POSIX::sysconf(POSIX::_SC_CLK_TCK);
}

# The neighbour's p99 and TPS, the job's steps a second, and the machine's use
sub run_beside
{
	my ($cluster, $job, $rate) = @_;
	my $neighbour;
	my $postmaster = $job && $job->{cgroup} && $cluster->postmaster_pid;

	if (defined $rate)
	{
		$neighbour = $cluster->pgbench(
			script => $SMALL,
			log => 1,
			args => [ '-c4', '-Mprepared', "-T$SECONDS", $rate ? "-R$rate" : () ]);
		$cluster->await("(SELECT count(*) FROM pg_stat_activity WHERE usename = 'postgres' AND application_name = 'pgbench') = 4");
	}
	$job->{cgroup}->add($postmaster) if $postmaster;

	my ($counted, @before) = (now(), $job ? steps($cluster, $job->{role}) : ());

	# To the job, that query was a client.
	sleep 1 unless $neighbour;
	my ($idle, $start) = (idle_seconds(), now());
	$neighbour ? $neighbour->finish : sleep $SECONDS;
	my $elapsed = now() - $start;
	my %result = (in_use => 1 - (idle_seconds() - $idle) / $elapsed / $CORES);

	$job->{cgroup}->take_out($postmaster) if $postmaster;
	if ($job)
	{
		# One client finishes too few statements to go by their number alone.
		my ($steps, $seconds) = steps($cluster, $job->{role});
		$result{speed} = ($steps - $before[0]) / ($job->{clients} == 1 && $seconds - $before[1] || now() - $counted);
	}
	@result{qw(p99 tps)} = (percentile(99, $neighbour->latencies), $neighbour->{tps}) if $neighbour;
	return \%result;
}

sub measure
{
	my ($cluster, $control, $job_name, $rate) = @_;
	Sluice::Bench::Neighbour::create_events($cluster);
	my $job = $control && (start_job($cluster, $control, @{ $JOBS{$job_name} }) // return);
	my $result = run_beside($cluster, $job, $rate);
	$cluster->end_sessions_of($job->{role}) if $job;
	return $result;
}

sub beside_job
{
	my ($job, $rounds) = @_;
	my $table = Sluice::Table->new(
		"Small transactions beside the job \"$job\"",
		'p99 ms' => '%.2f',
		'p99 / alone' => '%.2f',
		'TPS, % of alone' => '%.0f',
		"job's speed, % of no control" => '%.0f',
		'machine in use, %' => '%.0f')->chart('p99 ms', 'log');
	my $cluster = new_cluster();

	for (1 .. $rounds)
	{
		my $full = measure($cluster, undef, undef, 0);
		for my $percent (0, 3, 10, 50, 100)
		{
			my $rate = $percent == 0 ? undef : $percent == 100 ? 0 : int($full->{tps} * $percent / 100);
			my $alone = $percent && measure($cluster, undef, undef, $rate);
			my $uncontrolled;

			$table->add("$percent%, alone", 'p99 ms' => $alone->{p99}) if $alone;
			for my $control (grep { $percent or $_ ne 'cpu.idle' } @CONTROLS)
			{
				my $result = measure($cluster, $control, $job, $rate) or next;
				$uncontrolled //= $result->{speed};
				$table->add(
					"$percent%, $control",
					$alone ? ('p99 ms' => $result->{p99}, 'p99 / alone' => $result->{p99} / $alone->{p99}) : (),
					'TPS, % of alone' => $percent == 100 ? 100 * $result->{tps} / $alone->{tps} : undef,
					"job's speed, % of no control" => $uncontrolled ? 100 * $result->{speed} / $uncontrolled : undef,
					'machine in use, %' => 100 * $result->{in_use});
			}
		}
	}
	return $table;
}

# The cores that each list of processes uses, by the kernel's count
sub cores_used
{
	my ($seconds, @pid_lists) = @_;
	my ($start, @before) = (now(), map { cpu_seconds(@$_) } @pid_lists);
	sleep_until($start + $seconds);
	my ($elapsed, @after) = (now() - $start, map { cpu_seconds(@$_) } @pid_lists);
	return map { ($after[$_] - $before[$_]) / $elapsed } 0 .. $#pid_lists;
}

sub start_loops
{
	my ($cluster, $limits, $count) = @_;
	my %loops = (role => $cluster->add_tenant($limits));
	$loops{pgbench} = Sluice::Bench::Neighbour::start_background($cluster, $loops{role}, $LOOP, $count);
	$loops{pids} = [ $cluster->pids_of($loops{role}) ];
	return \%loops;
}

# After a quiet spell, as many sessions as there are cores start to compute.
sub burst
{
	my ($rounds) = @_;
	my $table = Sluice::Table->new(
		'A burst after a quiet spell, beside a background job',
		"job's ms on each core in the first 50" => '%.1f',
		"job's cores before" => '%.2f',
		"job's cores on the full machine" => '%.3f');
	my $cluster = new_cluster();

	for my $round (1 .. $rounds)
	{
		my $job = start_loops($cluster, 'priority = background', 2 * $CORES);
		my @sessions = map { $cluster->session } 1 .. $CORES;
		sleep($round == 1 ? 58 : 2);
		my ($before) = cores_used(2, $job->{pids});

		my $used = cpu_seconds(@{ $job->{pids} });
		$_->do($LOOP, { pg_async => DBD::Pg::PG_ASYNC() }) for @sessions;
		sleep_until(now() + 0.05);
		$used = cpu_seconds(@{ $job->{pids} }) - $used;

		$table->add(
			'background',
			"job's ms on each core in the first 50" => 1000 * $used / $CORES,
			"job's cores before" => $before,
			"job's cores on the full machine" => cores_used(4, $job->{pids}));
		$_->pg_cancel for @sessions;
		$cluster->end_sessions_of($job->{role});
	}
	return $table;
}

sub start_hog
{
	my @wrapper = @_;
	return IPC::Run::start([ @wrapper, $^X, '-e', 'alarm 60; 1 while 1' ]);
}

# As in a container, and beside other programs
sub confined
{
	my ($rounds) = @_;
	my $table = Sluice::Table->new(
		'A background job that does not have the machine',
		"job's cores, no neighbour" => '%.2f',
		"job's cores beside 500/s" => '%.2f',
		'p99 / alone' => '%.2f');
	my $cluster = new_cluster();
	my $last_core = $CORES - 1;

	for (1 .. $rounds)
	{
		for my $case (
			{ name => 'one core', wrapper => 'taskset -c 0' },
			{ name => 'one core, a busy program on another', wrapper => 'taskset -c 0', hog => [ qw(taskset -c), $last_core ] },
			{ name => 'a busy program on the same cores', hog => [] },
			{ name => 'a quota of 1 core', quota => 1 })
		{
			my $cgroup = $case->{quota} && (Sluice::Cgroup->with_cpu_quota($case->{quota}, 100_000) // next);
			$cluster->start(wrapper => $case->{wrapper});
			$cgroup->add($cluster->postmaster_pid) if $cgroup;
			my $hog = $case->{hog} && start_hog(@{ $case->{hog} });

			Sluice::Bench::Neighbour::create_events($cluster);
			my $alone = run_beside($cluster, undef, 500);
			my $job = start_loops($cluster, 'priority = background', 4);
			sleep 1;
			my ($unshared) = cores_used(2, $job->{pids});
			my ($start, $used) = (now(), cpu_seconds(@{ $job->{pids} }));
			my $beside = run_beside($cluster, undef, 500);

			$table->add(
				$case->{name},
				"job's cores, no neighbour" => $unshared,
				"job's cores beside 500/s" => (cpu_seconds(@{ $job->{pids} }) - $used) / (now() - $start),
				'p99 / alone' => $beside->{p99} / $alone->{p99});
			$hog->kill_kill if $hog;
			$cluster->stop;
		}
	}
	return $table;
}

sub weights
{
	my ($rounds) = @_;
	my $table = Sluice::Table->new(
		'Groups with weights',
		'worst error of a share, points' => '%.2f',
		'machine used by the groups, %' => '%.1f',
		'p99 / alone' => '%.2f');
	my $cluster = new_cluster(max_connections => 120);

	for (1 .. $rounds)
	{
		# A name, then the weight and the sessions of each group
		for my $case (
			[ '3:1, with 2 and 24 sessions', [ 300, 2 ], [ 100, 24 ] ],
			[ '3:1, with 24 and 2 sessions', [ 300, 24 ], [ 100, 2 ] ],
			[ '100 equal groups', ([ 100, 1 ]) x 100 ])
		{
			my ($name, @groups) = @$case;
			my @roles = map { $cluster->add_tenant("cpu_weight = $_->[0]") } @groups;
			my @sessions = map { my $index = $_; [ map { $cluster->session($roles[$index]) } 1 .. $groups[$index][1] ] } 0 .. $#groups;
			my @pids = map { [ map { $_->{pg_pid} } @$_ ] } @sessions;

			$_->do($LOOP, { pg_async => DBD::Pg::PG_ASYNC() }) for map { @$_ } @sessions;
			sleep 1;
			my @cores = cores_used(5, @pids);
			my $weights = sum0 map { $_->[0] } @groups;
			$table->add(
				$name,
				'worst error of a share, points' =>
				  100 * max(map { abs($cores[$_] / sum0(@cores) - $groups[$_][0] / $weights) } 0 .. $#groups),
				'machine used by the groups, %' => 100 * sum0(@cores) / $CORES);
			$_->pg_cancel for map { @$_ } @sessions;
		}

		Sluice::Bench::Neighbour::create_events($cluster);
		my $small = sub {
			my $pgbench = $cluster->pgbench(
				role => $cluster->add_tenant('cpu_weight = 100'),
				script => $SMALL,
				log => 1,
				args => [qw(-c4 -Mprepared -R500 -T5)]);
			return percentile(99, $pgbench->finish->latencies);
		};
		my $alone = $small->();
		for my $busy ([ 'no control', undef ], [ 'equal weights', 'cpu_weight = 100' ])
		{
			my $loops = start_loops($cluster, $busy->[1], 32);
			$table->add("small transactions beside 32 busy sessions, $busy->[0]", 'p99 / alone' => $small->() / $alone);
			$cluster->end_sessions_of($loops->{role});
		}
	}
	return $table;
}

1;

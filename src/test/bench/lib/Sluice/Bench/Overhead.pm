# What Sluice costs when no limit is reached.
package Sluice::Bench::Overhead;

use strict;
use warnings FATAL => 'all';
use IPC::Run;
use List::Util qw(max shuffle);
use Path::Tiny;
use Sluice::Cluster;
use Sluice::Statistics qw(error_pct paired_change);
use Sluice::Table;

my $GENEROUS = join ', ', 'cpu_rate_limit = 4', 'max_concurrency = 100', "memory_limit = '1GB'",
  map { "${_}_rate_limit = '10GB'" } qw(dirty wal read temp);

my @VARIANTS = (
	['stock'],
	['no group'],
	[ 'a memory limit only', "memory_limit = '1GB'" ],
	[ 'every limit, unreached', $GENEROUS ]);

my @WORKLOADS = qw(select-only tpcb-like);

# Counts are the difference of two runs, which cancels the cost of connecting.
my ($FEW, $MANY) = (500, 2500);

# A name, a cluster and a role.  A shared cluster would age faster than stock's.
sub set_up
{
	my ($name, $limits) = @_;
	my $cluster = Sluice::Cluster->new(
		stock => scalar($name =~ /^stock/),
		on_tmpfs => 1,
		settings => { shared_preload_libraries => '', shared_buffers => '256MB', io_method => 'sync' });
	return [ $name, $cluster, $cluster->add_tenant($limits) ];
}

sub run_transactions
{
	my ($cluster, $role, $workload, $count) = @_;
	$cluster->pgbench(role => $role, args => [ "-b$workload", "-t$count", '--random-seed=1' ])->finish;
	$cluster->await("NOT EXISTS (SELECT FROM pg_stat_activity WHERE usename = '$role')");
	return;
}

sub instructions
{
	my ($cluster, $role, $workload, $count) = @_;
	my $directory = path($cluster->file('.'));
	$_->remove for $directory->children(qr/^cachegrind/);
	run_transactions($cluster, $role, $workload, $count);

	# Valgrind writes its count a moment after the backend has left.
	sleep 1;
	return max map { $_->slurp =~ /^summary: (\d+)/m } $directory->children(qr/^cachegrind/);
}

sub system_calls
{
	my ($cluster, $role, $workload, $count) = @_;
	my $report = '';
	my $strace = IPC::Run::start([ qw(strace -f -c -U calls -p), $cluster->postmaster_pid ], '2>', \$report);
	$strace->pump until $report =~ /attached/;
	run_transactions($cluster, $role, $workload, $count);
	$strace->signal('INT');
	$strace->finish;
	return ($report =~ /(\d+) total/)[0];
}

sub per_transaction
{
	my ($meter, @run) = @_;
	run_transactions(@run, $MANY);
	return ($meter->(@run, $MANY) - $meter->(@run, $FEW)) / ($MANY - $FEW);
}

sub counts
{
	my $table = Sluice::Table->new(
		'Cost of a transaction',
		'instructions' => '%.0f',
		'over stock, %' => '%+.2f',
		'system calls' => '%.2f');
	my @variants = map { set_up(@$_) } @VARIANTS;

	for my $workload (@WORKLOADS)
	{
		my $stock_instructions;
		for my $variant (@variants)
		{
			my ($name, $cluster, $role) = @$variant;
			$cluster->create_pgbench_tables(1);
			$cluster->start(wrapper => 'valgrind -q --tool=cachegrind --cache-sim=no --cachegrind-out-file='
				  . $cluster->file('cachegrind.%p'));
			my $instructions = per_transaction(\&instructions, $cluster, $role, $workload);
			$stock_instructions //= $instructions;

			$cluster->start;
			$table->add(
				"$workload, $name",
				'instructions' => $instructions,
				'over stock, %' => error_pct($instructions, $stock_instructions),
				'system calls' => per_transaction(\&system_calls, $cluster, $role, $workload));
		}
	}
	return $table;
}

# Many short runs in turn: the machine's speed drifts more than we differ.
# A second stock server shows how much two like servers differ.
sub throughput
{
	my ($rounds) = @_;
	return map { throughput_of($_, $rounds) } 4, 64;
}

sub throughput_of
{
	my ($clients, $rounds) = @_;
	my $table = new_table("Throughput of $clients clients, against stock");
	my @compared = (@VARIANTS, ['stock again']);
	my %tps;

	for (1 .. $rounds)
	{
		my @variants = map { set_up(@$_) } @compared;
		$_->[1]->create_pgbench_tables(4) for @variants;
		for my $workload (map { ($_) x 10 } @WORKLOADS)
		{
			for my $variant (shuffle @variants)
			{
				my ($name, $cluster, $role) = @$variant;
				push @{ $tps{$workload}{$name} },
				  $cluster->pgbench(role => $role, args => [ "-b$workload", "-c$clients", '-T1' ])->finish->{tps};
			}
		}
	}

	compare($table, "$_, ", $tps{$_}, map { $_->[0] } @compared) for @WORKLOADS;
	return $table;
}

sub new_table
{
	my ($title) = @_;
	return Sluice::Table->new($title, TPS => '%.0f', 'change, %' => '%+.1f', '95% interval' => '%s');
}

# Add rows for runs that were made in turn; the first name is the baseline.
sub compare
{
	my ($table, $prefix, $tps, @names) = @_;
	for my $name (@names)
	{
		$table->add("$prefix$name", TPS => $_) for @{ $tps->{$name} };
		next if $name eq $names[0];

		my $change = paired_change(@$tps{ $names[0], $name }, 0.95);
		$table->add(
			"$prefix$name",
			'change, %' => $change->{change_pct},
			'95% interval' => sprintf '%+.1f to %+.1f', @$change{qw(low_pct high_pct)});
	}
	return;
}

# Two like servers differ by more than membership costs, so this uses one.
sub membership
{
	my ($rounds) = @_;
	my $table = new_table('Select-only throughput of members, on one server');
	my (undef, $cluster) = @{ set_up('one') };
	my @variants = @VARIANTS[ 1, -1 ];
	my %role = map { $_->[0] => $cluster->add_tenant($_->[1]) } @variants;

	$cluster->create_pgbench_tables(4);
	for my $clients (4, 64)
	{
		my %tps;
		for my $name (map { shuffle sort keys %role } 1 .. 10 * $rounds)
		{
			push @{ $tps{$name} },
			  $cluster->pgbench(role => $role{$name}, args => [ '-S', "-c$clients", '-T1' ])->finish->{tps};
		}
		compare($table, "$clients clients, ", \%tps, map { $_->[0] } @variants);
	}
	return $table;
}

1;

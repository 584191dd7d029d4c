# What Sluice costs when no limit is reached.
package Sluice::Bench::Overhead;

use strict;
use warnings FATAL => 'all';
use IPC::Run;
use List::Util qw(max);
use Path::Tiny;
use Sluice::Cluster;
use Sluice::Statistics qw(error_pct);
use Sluice::Table;

my $GENEROUS = join ', ', 'cpu_rate_limit = 4', 'max_concurrency = 100',
  map { "${_}_rate_limit = '10GB'" } qw(dirty wal read temp);

my @WORKLOADS = qw(select-only tpcb-like);

# Counts are the difference of two runs, which cancels the cost of connecting.
my ($FEW, $MANY) = (500, 2500);

# The ways to run: a name, a cluster and a role
sub variants
{
	my %settings = (shared_preload_libraries => '', shared_buffers => '256MB', io_method => 'sync');
	my ($stock, $sluice) =
	  map { Sluice::Cluster->new(stock => $_, on_tmpfs => 1, settings => \%settings) } 1, 0;
	return (
		[ 'stock', $stock, $stock->add_tenant(undef) ],
		[ 'no group', $sluice, $sluice->add_tenant(undef) ],
		[ 'a free place only', $sluice, $sluice->add_tenant('max_concurrency = 100') ],
		[ 'every limit, unreached', $sluice, $sluice->add_tenant($GENEROUS) ]);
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
	my @variants = variants();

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
sub throughput
{
	my ($rounds) = @_;
	my $table = Sluice::Table->new('Throughput of 4 clients', TPS => '%.0f', 'against stock, %' => '%+.1f');
	my @variants = variants();
	$_->[1]->create_pgbench_tables(4) for @variants[ 0, 1 ];

	for my $workload (@WORKLOADS)
	{
		for my $round (1 .. 7 * $rounds)
		{
			my %tps;
			for my $variant ($round % 2 ? @variants : reverse @variants)
			{
				my ($name, $cluster, $role) = @$variant;
				$tps{$name} = $cluster->pgbench(role => $role, args => [ "-b$workload", qw(-c4 -T1) ])->finish->{tps};
			}
			$table->add("$workload, $_", TPS => $tps{$_}, 'against stock, %' => error_pct($tps{$_}, $tps{stock}))
			  for map { $_->[0] } @variants;
		}
	}
	return $table;
}

1;

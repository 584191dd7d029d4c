# How exactly the CPU limit holds, by the kernel's count.
package Sluice::Bench::Cpu;

use strict;
use warnings FATAL => 'all';
use List::Util qw(sum0);
use Path::Tiny;
use Sluice::Cluster;
use Sluice::Clock qw(cpu_seconds now sleep_until);
use Sluice::Statistics qw(error_pct);
use Sluice::Table;

my $WINDOWS = 20;
my $WINDOW_SECONDS = 0.5;

my $LOOP = "DO 'BEGIN LOOP END LOOP; END'";

sub new_table
{
	my ($title) = @_;
	return Sluice::Table->new(
		$title,
		'cores used' => '%.4f',
		'error %' => '%+.2f',
		'half-seconds within 2%, %' => '%.0f',
		'sleeps a second' => '%.0f')->chart('error %', 'linear');
}

sub sleeps
{
	my @pids = @_;
	return sum0 map { path("/proc/$_/status")->slurp =~ /^voluntary_ctxt_switches:\s*(\d+)/m } @pids;
}

# Run cells side by side.  Each is a name, a limit, a number of processes, and
# optionally a script and arguments for pgbench.
sub run_cells
{
	my ($cluster, $table, @specs) = @_;
	my @cells;

	for my $spec (@specs)
	{
		my ($name, $limit, $processes, $script, @args) = @$spec;
		my $role = $cluster->add_tenant('');
		my %cell = (name => $name, limit => $limit, role => $role);

		# A low limit would make connecting slow, so it starts once all are in.
		$cell{pgbench} = $cluster->pgbench(
			role => $role,
			script => "\\sleep 500 ms\n" x !$script . ($script // $LOOP),
			args => [ "-c$processes", '-T600', @args ]);
		$cluster->await("(SELECT count(*) FROM pg_stat_activity WHERE usename = '$role' AND query <> '') >= $processes")
		  if $script;
		$cluster->await("(SELECT count(*) FROM pg_stat_activity WHERE usename = '$role') >= $processes");
		$cluster->sql("ALTER RESOURCE GROUP $role SET cpu_rate_limit = $limit");
		push @cells, \%cell;
	}
	sleep 2;
	$_->{pids} = [ $cluster->pids_of($_->{role}) ] for @cells;
	$_->{sleeps} = sleeps(@{ $_->{pids} }) for @cells;

	my $start = now();
	for my $window (0 .. $WINDOWS)
	{
		sleep_until($start + $window * $WINDOW_SECONDS);
		push @{ $_->{samples} }, [ cpu_seconds(@{ $_->{pids} }), now() ] for @cells;
	}

	for my $cell (@cells)
	{
		my $samples = $cell->{samples};
		my $cores = sub {
			my ($from, $to) = @$samples[@_];
			return ($to->[0] - $from->[0]) / ($to->[1] - $from->[1]);
		};
		my $even = grep { abs(error_pct($cores->($_ - 1, $_), $cell->{limit})) <= 2 } 1 .. $WINDOWS;

		$table->add(
			$cell->{name},
			'cores used' => $cores->(0, $WINDOWS),
			'error %' => error_pct($cores->(0, $WINDOWS), $cell->{limit}),
			'half-seconds within 2%, %' => 100 * $even / $WINDOWS,
			'sleeps a second' => (sleeps(@{ $cell->{pids} }) - $cell->{sleeps}) / (now() - $start));
	}
	$cluster->end_sessions_of($_->{role}) for @cells;
	return;
}

sub looping
{
	my ($limit, @counts) = @_;
	return map { [ "$_ x loop at $limit", $limit, $_ ] } @counts;
}

sub accuracy
{
	my ($rounds) = @_;
	my $table = new_table('CPU use against its limit, over 10 s');

	# The limit covers the I/O workers' time too, which the kernel cannot split by group.
	my $cluster = Sluice::Cluster->new(settings => { io_method => 'sync' });
	$cluster->sql('CREATE TABLE numbers AS SELECT generate_series(1, 1000000) AS i', 'VACUUM ANALYZE numbers');

	for (1 .. $rounds)
	{
		run_cells($cluster, $table, looping(0.05, 1, 2, 8, 32));
		run_cells($cluster, $table, looping(0.4, @$_)) for [ 1, 2 ], [ 8, 32 ];
		run_cells($cluster, $table, $_) for looping(1.5, 2, 8, 32);
		run_cells(
			$cluster, $table,
			[ '2 x SELECT 1 at 0.1', 0.1, 2, 'SELECT 1' ],
			[ '2 x SELECT 1, prepared, at 0.1', 0.1, 2, 'SELECT 1', '-Mprepared' ],
			[ '2 x sort at 0.2', 0.2, 2, 'SELECT i FROM numbers ORDER BY -i OFFSET 999999' ],
			[ '1 x COPY at 0.2', 0.2, 1, "COPY numbers TO '/dev/null'" ]);
	}
	return $table;
}

sub scale
{
	my ($rounds) = @_;
	my $table = new_table('CPU limit of 0.4 with many members and many groups');
	my $cluster = Sluice::Cluster->new(
		settings => { max_connections => 600, edb_max_resource_groups => 2000 });

	for (1 .. $rounds)
	{
		$cluster->start;
		run_cells($cluster, $table, looping(0.4, $_)) for 8, 500;

		# A group keeps its slot after its members have gone.
		$cluster->sql("CREATE RESOURCE GROUP IF NOT EXISTS g$_ WITH (cpu_rate_limit = 1)",
			"SET edb_resource_group = g$_", 'RESET edb_resource_group')
		  for 1 .. 1000;
		run_cells($cluster, $table, [ '8 x loop, 1,000 groups loaded', 0.4, 8 ]);
	}
	return $table;
}

sub example
{
	my $table = new_table('CPU: endless loops for 10 s');
	run_cells(Sluice::Cluster->new, $table, looping(0.4, 1), looping(0.3, 2));
	return $table;
}

1;

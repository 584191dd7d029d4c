# What rules cost, how soon they act, and what demoting a runaway does for others.
package Sluice::Bench::Rules;

use strict;
use warnings FATAL => 'all';
use DBD::Pg qw(:async);
use List::Util qw(max shuffle);
use Path::Tiny;
use Sluice::Bench::Neighbour;
use Sluice::Bench::Overhead;
use Sluice::Clock qw(now);
use Sluice::Cluster;
use Sluice::Statistics qw(error_pct);
use Sluice::Table;
use Time::HiRes qw(sleep);

my $RULES = 1000;

# None holds for the benchmark's statements.  N stands for the rule's number.
my @OF_OTHERS = (
	'role = other_N THEN MOVE TO penalty',
	"role = other_N AND cpu_time > '2s' THEN MOVE TO penalty",
	"database = postgres AND application_name = 'app N' THEN LOG",
	"application_name LIKE 'reportN%' THEN MOVE TO penalty",
	"application_name LIKE '%batchN' THEN MOVE TO penalty",
	"tag.controller = 'accountsN' THEN CANCEL",
	"command = 'SELECT' AND tag.route LIKE '/api/N/%' THEN LOG",
	"resource_group = penalty AND temp_size > 'NMB' THEN CANCEL",
	"command = 'DELETE' AND wal_size > 'NMB' THEN CANCEL",
	'plan_cost > N000000 THEN CANCEL');

my @RULE_SETS = (
	[ 'no rules' ],
	[ "$RULES rules", @OF_OTHERS ],
	[ "$RULES rules, some with thresholds for everyone", @OF_OTHERS, "cpu_time > 'Nh' THEN MOVE TO penalty", "wal_size > 'NGB' THEN CANCEL" ],
	[ "$RULES rules, some on query ids", @OF_OTHERS, 'query_id = N THEN CANCEL' ]);

my $TAGGED = <<'END';
\set aid random(1, 100000)
SELECT abalance FROM pgbench_accounts WHERE aid = :aid /*action='show',controller='accounts',route='%2Fapi%2Faccounts'*/;
END

my @WORKLOADS = (
	[ 'select-only', args => ['-S'] ],
	[ 'prepared', args => [ '-S', '-Mprepared' ] ],
	[ 'with three tags', args => [], script => $TAGGED ]);

# Counts are the difference of two runs, which cancels the cost of connecting.
my ($FEW, $MANY) = (300, 1300);

sub cases
{
	return (
		'rules-counts' => \&counts,
		'rules-tps' => \&throughput,
		'rules-delay' => \&delay,
		'rules-runaway' => \&runaway);
}

sub for_each_row
{
	my ($cluster, $query) = @_;
	$cluster->sql("DO \$do\$ DECLARE s text; BEGIN FOR s IN $query LOOP EXECUTE s; END LOOP; END \$do\$");
	return;
}

sub set_up
{
	my ($cluster, $role) = @{ Sluice::Bench::Overhead::set_up('rules') }[ 1, 2 ];
	$cluster->create_pgbench_tables(1);
	$cluster->sql('CREATE RESOURCE GROUP penalty');
	for_each_row($cluster, "SELECT 'CREATE ROLE other_' || generate_series(1, $RULES)");
	return $cluster, $role;
}

sub replace_rules
{
	my ($cluster, undef, @templates) = @_;
	for_each_row($cluster, "SELECT format('DROP RESOURCE RULE %I', rrulname) FROM pg_resource_rule");
	return unless @templates;

	my @rules = map { "CREATE RESOURCE RULE r$_ WHEN " . $templates[ $_ % @templates ] =~ s/(?<![A-Z])N/$_/gr } 1 .. $RULES;
	$cluster->sql('BEGIN', @rules, 'COMMIT');
	return;
}

sub check_none_matched
{
	my ($cluster) = @_;
	die "a rule matched\n" if $cluster->sql('SELECT sum(matches) FROM pg_stat_resource_rules');
	return;
}

sub instructions
{
	my ($cluster, $role, $count, undef, %workload) = @_;
	my $counts = path($cluster->file('.'));
	my %before = map { $_ => 1 } $counts->children(qr/^cachegrind/);

	$cluster->pgbench(%workload, role => $role, args => [ @{ $workload{args} }, "-t$count", '--random-seed=1' ])->finish;
	$cluster->await("NOT EXISTS (SELECT FROM pg_stat_activity WHERE usename = '$role')");

	# Valgrind writes its count a moment after the backend has left.
	sleep 1;
	return max map { $_->slurp =~ /^summary: (\d+)/m } grep { !$before{$_} } $counts->children(qr/^cachegrind/);
}

sub counts
{
	my $table = Sluice::Table->new('Cost of a transaction under rules that do not match',
		'instructions' => '%.0f', 'over no rules, %' => '%+.2f');
	my ($cluster, $role) = set_up();
	my %baseline;

	for my $rules (@RULE_SETS)
	{
		replace_rules($cluster->start, @$rules);
		$cluster->start(wrapper => 'valgrind -q --tool=cachegrind --cache-sim=no --cachegrind-out-file=' . $cluster->file('cachegrind.%p'));
		instructions($cluster, $role, $MANY, @{ $WORKLOADS[0] });
		for my $workload (@WORKLOADS)
		{
			my ($few, $many) = map { instructions($cluster, $role, $_, @$workload) } $FEW, $MANY;
			my $each = ($many - $few) / ($MANY - $FEW);
			$table->add("$workload->[0], $rules->[0]", 'instructions' => $each,
				'over no rules, %' => error_pct($each, $baseline{ $workload->[0] } //= $each));
		}
		check_none_matched($cluster);
	}
	return $table;
}

sub throughput
{
	my ($rounds) = @_;
	my $table = Sluice::Bench::Overhead::new_table('Select-only throughput of 4 clients under rules that do not match');
	my ($cluster, $role) = set_up();
	my %tps;

	for my $rules (map { shuffle @RULE_SETS } 1 .. 10 * $rounds)
	{
		replace_rules($cluster, @$rules);
		push @{ $tps{ $rules->[0] } }, $cluster->pgbench(role => $role, args => [qw(-S -c4 -T1)])->finish->{tps};
		check_none_matched($cluster);
		$cluster->sql('VACUUM pg_resource_rule');
	}
	Sluice::Bench::Overhead::compare($table, '', \%tps, map { $_->[0] } @RULE_SETS);
	return $table;
}

my $SPIN = 'CREATE FUNCTION spin() RETURNS void LANGUAGE plpgsql PARALLEL SAFE AS $$ BEGIN LOOP END LOOP; END $$';

# By the client's clock, from sending a statement to hearing of its cancel
sub delay
{
	my ($rounds) = @_;
	my $threshold_ms = 200;
	my $table = Sluice::Table->new("Time from a threshold of $threshold_ms ms to the cancel", 'ms' => '%.1f');
	my $cluster = Sluice::Cluster->new(on_tmpfs => 1);
	my ($holder, $session) = map { $cluster->session } 1, 2;

	$cluster->sql($SPIN, 'CREATE TABLE locked ()');
	$holder->do('BEGIN; LOCK locked');
	for my $case (
		[ 'cpu_time, computing', 'SELECT spin()' ],
		[ 'cpu_time, in a parallel worker', 'SET LOCAL debug_parallel_query = on; SELECT spin()' ],
		[ 'run_time, computing', 'SELECT spin()' ],
		[ 'run_time, sleeping', 'SELECT pg_sleep(10)' ],
		[ 'run_time, waiting for a lock', 'TABLE locked' ])
	{
		my ($name, $sql) = @$case;
		$cluster->sql('CREATE OR REPLACE RESOURCE RULE r WHEN ' . $name =~ s/,.*//r . " > $threshold_ms THEN CANCEL");
		for (1 .. 5 * $rounds)
		{
			my $start = now();
			die "not cancelled: $@" if eval { $session->do($sql) } or $@ !~ /resource rule "r"/;
			$table->add($name, ms => 1000 * (now() - $start) - $threshold_ms);
		}
	}
	return $table;
}

# The neighbour starts 100 ms after four runaways have crossed their threshold.
sub runaway
{
	my ($rounds) = @_;
	my $threshold_s = 0.5;
	my $table = Sluice::Table->new('500 small transactions a second beside four runaway statements',
		Sluice::Bench::Neighbour::latency_columns(), 'p99 / alone' => '%.1f');
	my $cluster = Sluice::Cluster->new(on_tmpfs => 1)->age_wal;
	my $role = $cluster->add_tenant;

	Sluice::Bench::Neighbour::create_events($cluster);
	$cluster->sql($SPIN, 'CREATE RESOURCE GROUP penalty',
		"CREATE RESOURCE RULE r WHEN role = $role AND run_time > '${threshold_s}s' THEN MOVE TO penalty");
	for (1 .. $rounds)
	{
		my $alone;
		for my $penalty ('alone', 'priority = normal', 'priority = background', 'cpu_rate_limit = 0.1')
		{
			my @runaways = $alone ? map { $cluster->session($role) } 1 .. 4 : ();
			$cluster->sql('ALTER RESOURCE GROUP penalty RESET ALL', "ALTER RESOURCE GROUP penalty SET $penalty") if @runaways;

			my $start = now();
			$_->do('SELECT spin()', { pg_async => PG_ASYNC }) for @runaways;
			sleep max(0, $start + $threshold_s + 0.1 - now());

			my %cells = Sluice::Bench::Neighbour::latency_cells(
				Sluice::Bench::Neighbour::paced($cluster, $Sluice::Bench::Neighbour::SMALL, 500, 2)->finish);
			$alone //= $cells{'p99 ms'};
			$table->add(@runaways ? "moved to $penalty" : 'alone', %cells, 'p99 / alone' => $cells{'p99 ms'} / $alone);
			$_->pg_cancel for @runaways;
		}
	}
	return $table;
}

1;

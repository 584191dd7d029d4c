# How fast a sleeping member responds, and how much it may burst.
package Sluice::Bench::Response;

use strict;
use warnings FATAL => 'all';
use DBD::Pg qw(:async);
use Sluice::Cluster;
use Sluice::Clock qw(seconds);
use Sluice::Table;
use Time::HiRes qw(sleep);

my $INSERT = "INSERT INTO pages SELECT generate_series(1, 5), ''";

# From a move until a computing leader and its worker both sleep in their new group
sub move_seconds
{
	my ($cluster) = @_;
	my ($role, $group) = ($cluster->add_tenant, $cluster->add_tenant('cpu_rate_limit = 0.001'));
	my $session = $cluster->session($role);
	my $both = "SELECT count(*) = 2 FROM pg_stat_activity WHERE usename = '$role'";

	$session->do('SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0; SET max_parallel_workers_per_gather = 1');
	$session->do('SELECT count(spin()) FROM spins', { pg_async => PG_ASYNC });
	$cluster->await("($both)");
	sleep 0.3;
	my $delay = seconds(
		sub {
			$cluster->sql("SELECT pg_move_to_resource_group($session->{pg_pid}, '$group')");
			sleep 0.001 until $cluster->sql("$both AND wait_event LIKE 'ResourceGroup%'");
		});
	$cluster->end_sessions_of($role);
	return $delay;
}

sub run
{
	my ($rounds) = @_;
	my $table = Sluice::Table->new('Time to reach a sleeper at 0.01 kB/s', ms => '%.1f');
	my $burst = Sluice::Table->new('Head start after 2 s of idleness, at 6144 kB/s', ms => '%.1f');
	my $cluster = Sluice::Cluster->new(settings => { synchronous_commit => 'off' });
	my $move = Sluice::Table->new('Time to move a parallel query that is computing', ms => '%.1f');
	$cluster->sql(
		'CREATE TABLE pages (i integer, pad char(500)) WITH (fillfactor = 10)',
		'CREATE TABLE spins AS SELECT generate_series(1, 10000)',
		'CREATE FUNCTION spin() RETURNS integer PARALLEL SAFE LANGUAGE plpgsql AS $$ BEGIN LOOP END LOOP; END $$');

	for (1 .. $rounds)
	{
		for my $event (qw(ALTER cancel terminate statement_timeout))
		{
			my $role = $cluster->add_tenant('dirty_rate_limit = 0.01');
			my $session = $cluster->session($role);
			my $ended = sub { eval { $session->pg_result } };
			my $delay;

			if ($event eq 'statement_timeout')
			{
				$session->do('SET statement_timeout = 500');
				$delay = seconds(sub { $session->do($INSERT, { pg_async => PG_ASYNC }); $ended->() }) - 0.5;
			}
			else
			{
				my $action = $event eq 'ALTER'
				  ? "ALTER RESOURCE GROUP $role SET dirty_rate_limit = 100000"
				  : "SELECT pg_${event}_backend($session->{pg_pid})";
				$session->do($INSERT, { pg_async => PG_ASYNC });
				$cluster->await("EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'ResourceGroupDirty')");
				$delay = seconds(sub { $cluster->sql($action); $ended->() });
			}
			$table->add($event, ms => 1000 * $delay);
		}

		my $role = $cluster->add_tenant('dirty_rate_limit = 6144');
		my $member = $cluster->session($role);
		$member->do($INSERT);
		sleep 2;
		my $elapsed = seconds(sub { $member->do("INSERT INTO pages SELECT generate_series(1, 750), ''") });
		$burst->add('one second of work', ms => 1000 * (1 - $elapsed));
		$move->add('leader and worker', ms => 1000 * move_seconds($cluster));
	}
	return $table, $burst, $move;
}

1;

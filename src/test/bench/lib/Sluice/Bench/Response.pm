# How fast a sleeping member responds, and how much it may burst.
package Sluice::Bench::Response;

use strict;
use warnings FATAL => 'all';
use DBD::Pg qw(:async);
use Sluice::Cluster;
use Sluice::Clock qw(seconds);
use Sluice::Table;

my $INSERT = "INSERT INTO pages SELECT generate_series(1, 5), ''";

sub run
{
	my ($rounds) = @_;
	my $table = Sluice::Table->new('Time to reach a sleeper at 0.01 kB/s', ms => '%.1f');
	my $burst = Sluice::Table->new('Head start after 2 s of idleness, at 6144 kB/s', ms => '%.1f');
	my $cluster = Sluice::Cluster->new(settings => { synchronous_commit => 'off' });
	$cluster->sql('CREATE TABLE pages (i integer, pad char(500)) WITH (fillfactor = 10)');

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
	}
	return $table, $burst;
}

1;

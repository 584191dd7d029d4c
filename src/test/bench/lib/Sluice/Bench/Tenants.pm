# Many tenants of one group: a noisy one, the cost of a switch, and fair shares.
package Sluice::Bench::Tenants;

use strict;
use warnings FATAL => 'all';
use DBD::Pg qw(:async);
use DBI;
use IPC::Run;
use List::Util qw(first);
use Path::Tiny;
use POSIX ();
use Sluice::Clock qw(cpu_seconds now seconds);
use Sluice::Cluster;
use Sluice::Pgbench;
use Sluice::Statistics qw(error_pct percentile);
use Sluice::Table;
use Time::HiRes qw(sleep);

my $NOISY_CLIENTS = 40;
my $RETRY_SECONDS = 0.1;
my $RECIPE = 'per = key, cpu_weight = 100, max_concurrency = 4, max_queue_length = 4';

my $LOOKUP = <<'END';
\set tenant random(1, 499)
\set aid random(1, 100000)
BEGIN;
SELECT set_config('resource_group_key', :tenant, true);
SELECT abalance FROM pgbench_accounts WHERE aid = :aid;
COMMIT;
END

sub new_cluster
{
	return Sluice::Cluster->new(
		on_tmpfs => 1,
		settings => { max_parallel_workers_per_gather => 0, jit => 'off', log_min_messages => 'log', max_wal_size => '1GB' });
}

# Returns the process and the connection string, less the user.
sub start_pooler
{
	my ($cluster, @roles) = @_;
	my $program = (first { -x } map { "$_/pgbouncer" } split(/:/, $ENV{PATH}), '/usr/sbin') // return;
	my $directory = $cluster->file('.');

	path("$directory/users")->spew(map { qq{"$_" ""\n} } @roles);
	path("$directory/pgbouncer.ini")->spew(
		map { "$_\n" } '[databases]', "postgres = host=$directory", '[pgbouncer]',
		"unix_socket_dir = $directory", 'auth_type = trust', "auth_file = $directory/users",
		'pool_mode = transaction', 'default_pool_size = 20');
	my $pooler = IPC::Run::start([ Sluice::Cluster::as_server_user($program, '--quiet', "$directory/pgbouncer.ini") ]);
	sleep 0.05 until -S "$directory/.s.PGSQL.6432" or not $pooler->pumpable;
	return $pooler, "host=$directory port=6432 dbname=postgres";
}

# pgbench cannot retry a refusal.
sub start_noisy_client
{
	my ($connstr) = @_;
	my $pid = fork // die "fork: $!\n";
	return $pid if $pid;

	local $SIG{TERM} = 'DEFAULT';
	my $session = DBI->connect("dbi:Pg:$connstr", undef, undef, { PrintError => 0, AutoCommit => 0 });
	while ($session and $session->do(q{SELECT set_config('resource_group_key', ?, true)}, undef, 'noisy'))
	{
		my $ran = $session->do('SELECT count(DISTINCT aid) FROM pgbench_accounts');
		last unless $ran or $session->state eq '53R01';
		$session->rollback;
		sleep $RETRY_SECONDS unless $ran;
	}
	return POSIX::_exit(1);
}

sub quiet_p99
{
	my ($cluster, $connstr, $noisy_clients) = @_;
	my @noisy = map { start_noisy_client($connstr) } 1 .. $noisy_clients;
	sleep 1 if @noisy;
	my $quiet = Sluice::Pgbench->start([ $cluster->program('pgbench') ],
		$connstr, script => $LOOKUP, log => 1, args => [qw(-c4 -Mextended -R300 -T4)]);
	my $finished = eval { $quiet->finish };
	my $ended = grep { waitpid($_, POSIX::WNOHANG) } @noisy;

	kill 'TERM', @noisy;
	waitpid $_, 0 for @noisy;
	die $@ || "$ended noisy clients failed\n" if $ended or not $finished;
	$cluster->await("NOT EXISTS (SELECT FROM pg_stat_activity WHERE usename <> 'postgres' AND state <> 'idle')");
	return percentile(99, $quiet->latencies);
}

sub noisy
{
	my ($rounds) = @_;
	my $table = Sluice::Table->new('One noisy tenant among 500', 'p99 ms' => '%.2f', 'p99 / alone' => '%.1f')
	  ->chart('p99 ms', 'log');
	my $cluster = new_cluster();
	my %role = ('no limits' => $cluster->add_tenant, 'the recipe' => $cluster->add_tenant($RECIPE));
	$cluster->create_pgbench_tables(1);
	my ($pooler, $pooled) = start_pooler($cluster, values %role);

	for my $route ((qw(direct), $pooler ? 'PgBouncer' : ()) x $rounds)
	{
		my %connstr = map { $_ => $route eq 'direct' ? $cluster->connstr($role{$_}) : "$pooled user=$role{$_}" } keys %role;
		my $alone = quiet_p99($cluster, $connstr{'the recipe'}, 0);
		$table->add("$route, alone", 'p99 ms' => $alone);
		for my $name (sort keys %role)
		{
			my $p99 = quiet_p99($cluster, $connstr{$name}, $NOISY_CLIENTS);
			$table->add("$route, $name", 'p99 ms' => $p99, 'p99 / alone' => $p99 / $alone);
		}
	}
	$pooler->kill_kill if $pooler;
	return $table;
}

sub switches_sql
{
	my ($setting, $tenants, $count) = @_;
	return "SELECT count(set_config('$setting', (i::bigint * 7919 % $tenants)::text, false)) FROM generate_series(1, $count) i";
}

# The error of one tenant's rate, in one-row transactions, while the others come and go
sub rate_error_pct
{
	my ($cluster, $role, $tenants, $limit_kb) = @_;
	my $others = $cluster->session($role);
	$others->do('SET statement_timeout = 5500');
	$others->do("DO \$\$ BEGIN LOOP PERFORM * FROM (@{[ switches_sql('resource_group_key', $tenants, $tenants) ]}) s; END LOOP; END \$\$",
		{ pg_async => PG_ASYNC });

	$cluster->sql('TRUNCATE pages');
	my $writer = $cluster->pgbench(
		role => $role,
		args => [qw(-c2 -T5)],
		script => "BEGIN;\nSET LOCAL resource_group_key = one;\nINSERT INTO pages VALUES (1, '');\nCOMMIT");
	my $dirtied = "SELECT shared_blks_dirtied * 8.192 FROM pg_stat_statements WHERE query LIKE 'INSERT INTO pages%'";
	sleep 0.7;
	my ($start, $before) = (now(), $cluster->sql($dirtied));
	sleep 4;
	my $error = error_pct(($cluster->sql($dirtied) - $before) / (now() - $start), $limit_kb);

	$writer->finish;
	die "the other tenants stopped early\n" if eval { $others->pg_result } or $others->state ne '57014';
	return $error;
}

sub scale
{
	my ($rounds) = @_;
	my ($count, $limit_kb) = (200_000, 6144);
	my $table = Sluice::Table->new('Many tenants', 'a switch, microseconds' => '%.2f', 'error of a rate, %' => '%+.2f');
	my $cluster = new_cluster();
	$cluster->sql(
		'CREATE RESOURCE GROUP customers WITH (cpu_rate_limit = 12, memory_limit = \'32GB\')',
		'CREATE UNLOGGED TABLE pages (i integer, pad char(500)) WITH (fillfactor = 10)');
	my $role = $cluster->add_tenant("parent = customers, dirty_rate_limit = $limit_kb, $RECIPE");
	my $session = $cluster->session($role);

	for my $tenants ((100, 10_000, 100_000) x $rounds)
	{
		my ($plain, $keyed) = map { my $sql = switches_sql($_, $tenants, $count); seconds(sub { $session->do($sql) }) }
		  qw(other.setting resource_group_key);
		$table->add(
			"$tenants tenants",
			'a switch, microseconds' => 1e6 * ($keyed - $plain) / $count,
			'error of a rate, %' => rate_error_pct($cluster, $role, $tenants, $limit_kb));
	}
	return $table;
}

# Two children of a parent with a CPU limit, one with 2 sessions and one with 24
sub shares
{
	my ($rounds) = @_;
	my $table = Sluice::Table->new("Two children under a parent's limit of 0.5 cores",
		'share of the 2 sessions, %' => '%.1f', "error of the parent's limit, %" => '%+.2f');
	my $cluster = new_cluster();
	$cluster->sql('CREATE RESOURCE GROUP family WITH (cpu_rate_limit = 0.5)');

	for my $weight (('DEFAULT', 300) x $rounds)
	{
		my @roles = map { $cluster->add_tenant("parent = family, cpu_weight = $_") } $weight, 'DEFAULT';
		my @sessions = map { $cluster->session($_) } ($roles[0]) x 2, ($roles[1]) x 24;
		$_->do('DO $$ BEGIN LOOP END LOOP; END $$', { pg_async => PG_ASYNC }) for @sessions;
		sleep 1;

		my @pids = map { [ $cluster->pids_of($_) ] } @roles;
		my ($start, @before) = (now(), map { cpu_seconds(@$_) } @pids);
		sleep 4;
		my ($few, $many) = map { (cpu_seconds(@{ $pids[$_] }) - $before[$_]) / (now() - $start) } 0, 1;
		$cluster->end_sessions_of($_) for @roles;
		$table->add(
			$weight eq 'DEFAULT' ? 'no weights' : 'weights of 3:1',
			'share of the 2 sessions, %' => 100 * $few / ($few + $many),
			"error of the parent's limit, %" => error_pct($few + $many, 0.5));
	}
	return $table;
}

sub cases
{
	return 'tenants-noisy' => \&noisy, 'tenants-scale' => \&scale, 'tenants-shares' => \&shares;
}

1;

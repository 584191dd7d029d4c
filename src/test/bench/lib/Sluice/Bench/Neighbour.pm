# What a limited group does to everyone else's latency.
package Sluice::Bench::Neighbour;

use strict;
use warnings FATAL => 'all';
use Sluice::Cgroup;
use Sluice::Clock qw(now);
use Sluice::Cluster;
use Sluice::Statistics qw(error_pct median percentile);
use Sluice::Table;

my $CORES = 0.25;
my $BULK_CLIENTS = 4;

our $SMALL = <<'END';
\set account random(1, 100000)
INSERT INTO events (account, note) VALUES (:account, 'small');
END
our $BULK =
  "INSERT INTO events (account, note) SELECT 1 + random() * 99999, 'bulk' FROM generate_series(1, 20000)";
our $REPORT = 'SELECT count(DISTINCT h) FROM (SELECT md5(i::text) h FROM numbers WHERE md5(i::text) < \'001\') s';

my @MODES = (
	{ name => 'alone' },
	{ name => 'beside unlimited writers', script => $BULK },
	{ name => "cgroup quota of $CORES cores", script => $BULK, cgroup => 1 },
	{ name => "cpu_rate_limit = $CORES", script => $BULK, limits => "cpu_rate_limit = $CORES" },
	{ name => 'dirty_rate_limit = 3072', script => $BULK, limits => 'dirty_rate_limit = 3072' },
	{ name => "parallel query at $CORES cores", script => $REPORT, limits => "cpu_rate_limit = $CORES", clients => 1 },
	(map { { name => "cpu_rate_limit = $_", script => $BULK, limits => "cpu_rate_limit = $_" } } 0.5, 0.8, 1),
	{ name => 'priority = background', script => $BULK, limits => 'priority = background' });

sub latency_columns
{
	return 'p50 ms' => '%.2f', 'p99 ms' => '%.2f';
}

sub latency_cells
{
	my ($pgbench) = @_;
	my @latencies = $pgbench->latencies;
	return 'p50 ms' => median(@latencies), 'p99 ms' => percentile(99, @latencies);
}

sub create_events
{
	my ($cluster) = @_;
	$cluster->sql(
		'DROP TABLE IF EXISTS events',
		'CREATE TABLE events (id bigserial PRIMARY KEY, account integer, note char(100))',
		'CREATE INDEX ON events (account)', $BULK, 'CHECKPOINT');
	return;
}

# Start a load that runs until its role's sessions are ended.
sub start_background
{
	my ($cluster, $role, $script, $clients) = @_;
	my $pgbench = $cluster->pgbench(role => $role, script => $script, args => [ "-c$clients", '-T600' ]);
	$cluster->await("(SELECT count(*) FROM pg_stat_activity WHERE usename = '$role' AND query <> '') >= $clients");
	return $pgbench;
}

sub paced
{
	my ($cluster, $script, $rate, $seconds) = @_;
	return $cluster->pgbench(script => $script, log => 1, args => [ '-c4', "-R$rate", "-T$seconds", '-Mprepared' ]);
}

# Returns the cells of one row, or nothing if the mode cannot run here.
sub measure_mode
{
	my ($cluster, $mode) = @_;
	my $cgroup = $mode->{cgroup} && (Sluice::Cgroup->with_cpu_quota($CORES) // return);
	my $role = $cluster->add_tenant($mode->{limits});

	create_events($cluster);
	my $background = $mode->{script}
	  && start_background($cluster, $role, $mode->{script}, $mode->{clients} // $BULK_CLIENTS);
	$cgroup->add($cluster->pids_of($role)) if $cgroup;
	sleep 1;

	my %cells = latency_cells(paced($cluster, $SMALL, 500, 6)->finish);
	$cluster->end_sessions_of($role);
	return %cells;
}

sub measure_modes
{
	my ($rounds, $on_tmpfs, @modes) = @_;
	my $table = Sluice::Table->new(
		'500 small transactions a second, data on ' . ($on_tmpfs ? 'tmpfs' : 'disk'),
		latency_columns(),
		'p99 / alone' => '%.1f',
		"cgroup's p99 / p99" => '%.0f')->chart('p99 ms', 'log');
	my $cluster = Sluice::Cluster->new(on_tmpfs => $on_tmpfs, settings => { max_wal_size => '2GB', parallel_tuple_cost => 0 })->age_wal;
	$cluster->sql('CREATE TABLE numbers AS SELECT generate_series(1, 2000000) AS i', 'VACUUM ANALYZE numbers');

	for (1 .. $rounds)
	{
		my ($alone, $under_cgroup);
		for my $mode (@modes)
		{
			my %cells = measure_mode($cluster, $mode);
			unless (%cells)
			{
				$table->note('The cgroup case was skipped: this user may not create a cgroup.');
				next;
			}
			$alone //= $cells{'p99 ms'};
			$table->add(
				$mode->{name}, %cells,
				'p99 / alone' => $cells{'p99 ms'} / $alone,
				"cgroup's p99 / p99" => $under_cgroup && $mode == $MODES[3] ? $under_cgroup / $cells{'p99 ms'} : undef);
			$under_cgroup = $cells{'p99 ms'} if $mode->{cgroup};
		}
	}
	return $table;
}

sub on_tmpfs
{
	my ($rounds) = @_;
	return measure_modes($rounds, 1, @MODES);
}

sub on_disk
{
	my ($rounds) = @_;
	return measure_modes($rounds, 0, @MODES[ 0, 2, 3 ]);
}

sub example
{
	my $table = measure_modes(1, 1, @MODES[ 0, 1, -1, 3 ]);
	pop @{ $table->{headings} };
	return $table;
}

# A batch locks one row in each transaction; a paced client wants that row.
sub borrowing
{
	my ($rounds) = @_;
	my $limit = 6144;
	my $table = Sluice::Table->new(
		'Waiting for a row that a batch of 500 pages locks',
		'batch ms' => '%.1f',
		latency_columns(),
		"error of the batch's rate, %" => '%+.1f');
	my $cluster = Sluice::Cluster->new(on_tmpfs => 1);
	my $lock = 'UPDATE counter SET n = n + 1;';
	my $batch = "BEGIN;\n$lock\nINSERT INTO pages SELECT generate_series(1, 500), '';\nCOMMIT;";

	$cluster->sql(
		'CREATE TABLE counter AS SELECT 0 AS n',
		'CREATE TABLE pages (i integer, pad char(500)) WITH (fillfactor = 10)');
	for (1 .. $rounds)
	{
		my $alone = $cluster->pgbench(script => $batch, args => ['-t50'], log => 1)->finish;
		$table->add('batch with no limit', 'batch ms' => median($alone->latencies));

		my $role = $cluster->add_tenant("dirty_rate_limit = $limit");
		my $waiter = paced($cluster, $lock, 200, 30);
		my $limited = $cluster->pgbench(role => $role, script => $batch, args => ['-T30'], log => 1)->finish;
		my $kilobytes = $cluster->sql(
			"SELECT sum(shared_blks_dirtied) * 8.192 FROM pg_stat_statements WHERE userid = '$role'::regrole");
		$table->add(
			"waiter, batch at $limit kB/s",
			'batch ms' => median($limited->latencies),
			latency_cells($waiter->finish),
			"error of the batch's rate, %" => error_pct($kilobytes / $limited->{seconds}, $limit));
		$cluster->sql('TRUNCATE pages', 'VACUUM FULL counter');
	}
	return $table;
}

# How long an outsider waits for a job's lock, against the same job in no group
sub blocked
{
	my ($rounds) = @_;
	my $table = Sluice::Table->new(
		'A reader that waits for a rewrite of 60 MB',
		'wait ms' => '%.0f',
		'against no group' => '%.2f');
	my $cluster = Sluice::Cluster->new(on_tmpfs => 1);

	for (1 .. $rounds)
	{
		my $in_no_group;
		for my $limits (undef, 'wal_rate_limit = 2000', 'dirty_rate_limit = 100', 'cpu_rate_limit = 0.01',
			'priority = background')
		{
			my $role = $cluster->add_tenant($limits);
			$cluster->sql('DROP TABLE IF EXISTS wide',
				"CREATE TABLE wide AS SELECT generate_series(1, 1000000) AS i, 'x'::char(24) AS pad",
				'VACUUM FREEZE wide', 'CHECKPOINT');
			my $job = $cluster->pgbench(role => $role, script => 'ALTER TABLE wide ALTER i TYPE bigint', args => ['-t1']);
			$cluster->await("EXISTS (SELECT FROM pg_locks WHERE relation = 'wide'::regclass)");

			my $start = now();
			$cluster->sql('SELECT 1 FROM wide LIMIT 1');
			my $waited = now() - $start;
			$job->finish;
			$in_no_group //= $waited;
			$table->add($limits // 'no group', 'wait ms' => 1000 * $waited, 'against no group' => $waited / $in_no_group);
		}
	}
	return $table;
}

sub standby
{
	my ($rounds) = @_;
	my $table = Sluice::Table->new(
		'200 commits a second with a synchronous standby, beside a bulk UPDATE',
		latency_columns(),
		'greatest replay lag, MB' => '%.1f')->chart('p99 ms', 'log');
	my $primary = Sluice::Cluster->new(settings => { wal_keep_size => '4GB' });
	$primary->sql("CREATE TABLE wide AS SELECT generate_series(1, 500000) AS i, 'x'::char(500) AS pad");
	create_events($primary);
	my $standby = Sluice::Cluster->new(standby_of => $primary);
	my $lag_mb = 'SELECT (pg_current_wal_lsn() - replay_lsn) / 1e6 FROM pg_stat_replication';
	$primary->start(synchronous_standby_names => '*');
	$primary->await("EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync')");

	for (1 .. $rounds)
	{
		for my $mode ([ 'alone' ], [ 'no limit', 1 ], [ 'wal_rate_limit = 10000', 1, 'wal_rate_limit = 10000' ])
		{
			my ($name, $with_bulk, $limits) = @$mode;
			my $role = $primary->add_tenant($limits);
			$primary->sql('VACUUM FULL wide', 'CHECKPOINT');
			$primary->await("($lag_mb) < 0.1");
			$standby->sql('CHECKPOINT');

			my $bulk = $with_bulk && start_background($primary, $role, 'UPDATE wide SET i = i + 1', 1);
			my $small = paced($primary, $SMALL, 200, 10);
			my @lags = map { scalar $primary->sql('SELECT pg_sleep(0.1)', $lag_mb) } 1 .. 95;
			$table->add($name, latency_cells($small->finish), 'greatest replay lag, MB' => percentile(100, @lags));
			$primary->end_sessions_of($role);
		}
	}
	return $table;
}

1;

# The background writer beside stock's: off, at its defaults, and tuned.
package Sluice::Bench::Writer;

use strict;
use warnings FATAL => 'all';
use List::Util qw(pairs sum0);
use Sluice::Cluster;
use Sluice::Clock qw(seconds);
use Sluice::PageCounts;
use Sluice::Statistics qw(percentile);
use Sluice::Table;

my @CONFIGURATIONS = (
	'stock, off' => { bgwriter_lru_maxpages => 0 },
	'stock, default' => {},
	'stock, tuned' => { bgwriter_delay => 10, bgwriter_lru_maxpages => 1000, bgwriter_lru_multiplier => 4 },
	'Sluice' => {});

my $SKEWED = <<'END';
\set aid 1 + abs(hash(random_zipfian(1, 5000000, 1.01))) % 5000000
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = :aid;
END
my $CACHED = <<'END';
\set aid random(1, 200000)
UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = :aid;
END

# Each run starts from a copy of one of these, since filling them is slow.
my %clusters;

sub cluster_for
{
	my ($name) = @_;
	my $flavour = $name eq 'Sluice' ? 'release' : 'stock';
	return $clusters{$flavour} //= do
	{
		my $cluster = Sluice::Cluster->new(
			stock => $flavour eq 'stock',
			settings => { synchronous_commit => 'off', shared_preload_libraries => '', max_wal_size => '8GB' });
		$cluster->create_pgbench_tables(50);
		$cluster->sql(
			'CREATE TABLE pages (i integer, pad char(500)) WITH (fillfactor = 10)',
			'CREATE TABLE full_pages (LIKE pages)',
			"COPY (SELECT generate_series(1, 100000), 'aaa') TO '" . $cluster->file('pages.csv') . "'");
		$cluster->save;
	};
}

sub pages_counted
{
	my ($cluster) = @_;
	my %pages;
	@pages{qw(cleaner others ring written read)} = $cluster->sql($Sluice::PageCounts::QUERY);
	$pages{sync_ms} = $cluster->sql('SELECT sync_time FROM pg_stat_checkpointer');
	return %pages;
}

sub reset_counts
{
	my ($cluster) = @_;
	$cluster->sql('CHECKPOINT', 'SELECT pg_stat_force_next_flush()', 'SELECT pg_sleep(0.3)', 'SELECT pg_stat_reset_shared()');
	return;
}

sub new_table
{
	my ($title, $unit) = @_;
	return Sluice::Table->new(
		$title,
		"$unit/s" => '%.0f',
		'against best stock' => '%.2f',
		cleaner_pct => '%.1f',
		$unit eq 'transactions' ? ('p99 ms' => '%.2f') : ('ring writes, %' => '%.0f'),
		'written each' => '%.3f',
		'read each' => '%.3f',
		'sync ms' => '%.0f')->chart("$unit/s", 'linear');
}

# $work runs one configuration.  It returns the cluster to read the counts
# from, the number of units done, their time, and any latencies.
sub compare
{
	my ($rounds, $title, $unit, $settings, $work) = @_;
	my $table = new_table($title, $unit);

	for my $round (1 .. $rounds)
	{
		my %rows;
		my @order = pairs @CONFIGURATIONS;
		for my $pair ($round % 2 ? @order : reverse @order)
		{
			my ($name, $configuration) = @$pair;
			my $cluster = cluster_for($name)->restore->start(%$settings, %$configuration);
			my ($measured, $units, $seconds, @latencies) = $work->($cluster, $configuration);
			$measured->sql('CHECKPOINT', 'SELECT pg_stat_force_next_flush()', 'SELECT pg_sleep(0.3)');
			my %pages = pages_counted($measured);

			$rows{$name} = {
				"$unit/s" => $units / $seconds,
				cleaner_pct => Sluice::PageCounts::cleaner_pct(\%pages),
				'written each' => $pages{written} / $units,
				'read each' => $pages{read} / $units,
				'sync ms' => $pages{sync_ms},
				$unit eq 'transactions'
				? ('p99 ms' => @latencies ? percentile(99, @latencies) : undef)
				: ('ring writes, %' => 100 * $pages{ring} / $pages{written})
			};
			undef $measured;
			$cluster->stop('immediate');
		}
		my $best = percentile(100, map { $rows{$_}{"$unit/s"} } grep { /^stock/ } keys %rows);
		$rows{Sluice}{'against best stock'} = $rows{Sluice}{"$unit/s"} / $best;
		$table->add($_->[0], %{ $rows{ $_->[0] } }) for @order;
	}
	return $table;
}

# Every configuration does the same transactions, so that writes compare.
sub transactions
{
	my ($rounds, $title, $pool, %load) = @_;
	my $run = sub {
		my ($cluster, $count, $seed) = @_;
		return $cluster->pgbench(
			script => $load{script},
			log => 1,
			args => [ '-c4', '-Mprepared', '-t' . $count / 4, "--random-seed=$seed", $load{builtin} ? "-b$load{builtin}" : () ])->finish;
	};

	return compare(
		$rounds, $title, 'transactions',
		{ shared_buffers => $pool },
		sub {
			my ($cluster) = @_;
			$run->($cluster, 24_000, 0);
			reset_counts($cluster);
			my @runs = map { sleep 2 if $load{bursts}; $run->($cluster, $load{count}, $_) } 1 .. $load{bursts} // 1;
			return $cluster, sum0(map { $_->{transactions} } @runs), sum0(map { $_->{seconds} } @runs),
			  map { $_->latencies } @runs;
		});
}

sub bulk
{
	my ($rounds, $title, $settings, $pages, $kind) = @_;
	return compare(
		$rounds, $title, 'pages', $settings,
		sub {
			my ($cluster) = @_;
			my %statements = (
				INSERT => "INSERT INTO pages SELECT generate_series(1, $pages), 'aaa'",
				dense => "INSERT INTO full_pages SELECT generate_series(1, $pages * 15), 'aaa'",
				UPDATE => 'UPDATE pages SET i = -i',
				COPY => "COPY pages FROM '" . $cluster->file('pages.csv') . "'");

			# A virtual machine's memory can be several times slower at first touch.
			$cluster->sql($statements{INSERT}, 'CHECKPOINT', 'TRUNCATE pages, full_pages') unless $settings->{debug_io_direct} or $kind eq 'UPDATE';

			# A TID range scan, since a sequential one would use a ring
			if ($kind eq 'UPDATE')
			{
				$cluster->sql($statements{INSERT}, 'VACUUM (FREEZE) pages');
				$statements{UPDATE} .= " WHERE ctid >= '(0,0)'";
				$cluster->sql('SET enable_seqscan = off');
			}
			reset_counts($cluster);
			return $cluster, $pages, seconds(sub { $cluster->sql($statements{$kind}, 'CHECKPOINT') });
		});
}

sub replay
{
	my ($rounds) = @_;
	my $count = 100_000;
	return compare(
		$rounds, 'Standby replaying TPC-B, 128 MB pool', 'transactions',
		{ wal_keep_size => '4GB', full_page_writes => 'off' },
		sub {
			my ($primary, $configuration) = @_;
			my $standby = Sluice::Cluster->new(
				stock => $primary != cluster_for('Sluice'),
				standby_of => $primary,
				settings => $configuration);
			$standby->sql('SELECT pg_wal_replay_pause()');
			$primary->pgbench(args => [ qw(-c4 -Mprepared --random-seed=1), '-t' . $count / 4 ])->finish;
			my $end = $primary->sql('CHECKPOINT', 'SELECT pg_current_wal_flush_lsn()');
			$standby->await("pg_last_wal_receive_lsn() >= '$end'");
			Sluice::Cluster::run_quietly('sync');
			$standby->sql('SELECT pg_stat_reset_shared()');

			my $seconds = seconds(
				sub {
					$standby->sql('SELECT pg_wal_replay_resume()');
					$standby->await("pg_last_wal_replay_lsn() >= '$end'");
				});

			# The startup process reports its counts at this kind of record.
			$end = $primary->sql('SELECT pg_sleep(1)', 'SELECT pg_log_standby_snapshot()');
			$standby->await("pg_last_wal_replay_lsn() >= '$end'");
			return $standby, $count, $seconds;
		});
}

my %DIRECT = (debug_io_direct => 'data');

my @CASES = (
	'writer-steady' => sub { transactions(@_, 'TPC-B, 128 MB pool', '128MB', builtin => 'tpcb-like', count => 60_000) },
	'writer-small-pool' => sub { transactions(@_, 'Simple update, 8 MB pool', '8MB', builtin => 'simple-update', count => 60_000) },
	'writer-bursts' => sub { transactions(@_, 'Bursts of TPC-B after 2 s of idleness, 128 MB pool', '128MB', builtin => 'tpcb-like', count => 12_000, bursts => 3) },
	'writer-skewed' => sub { transactions(@_, 'Zipfian updates, 128 MB pool', '128MB', script => $SKEWED, count => 120_000) },
	'writer-cached' => sub { transactions(@_, 'Updates that fit a 128 MB pool', '128MB', script => $CACHED, count => 80_000) },
	'writer-insert' => sub { bulk(@_, 'INSERT and CHECKPOINT, 128 MB pool', {}, 100_000, 'INSERT') },
	'writer-insert-full' => sub { bulk(@_, 'INSERT of full pages and CHECKPOINT, 128 MB pool', {}, 100_000, 'dense') },
	'writer-update' => sub { bulk(@_, 'UPDATE and CHECKPOINT, 128 MB pool', {}, 100_000, 'UPDATE') },
	'writer-copy' => sub { bulk(@_, 'COPY and CHECKPOINT, 128 MB pool', {}, 100_000, 'COPY') },
	'writer-insert-direct' => sub { bulk(@_, 'INSERT and CHECKPOINT, direct I/O', \%DIRECT, 50_000, 'INSERT') },
	'writer-copy-direct' => sub { bulk(@_, 'COPY and CHECKPOINT, direct I/O', \%DIRECT, 100_000, 'COPY') },
	'writer-large-pool' => sub { bulk(@_, 'INSERT and CHECKPOINT, 4 GB pool', { shared_buffers => '4GB' }, 650_000, 'INSERT') },
	'writer-standby' => \&replay);

sub cases
{
	return @CASES;
}

1;

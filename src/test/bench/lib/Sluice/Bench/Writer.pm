# The background writer beside stock's: off, at its defaults, and tuned.
#
# Two like servers can differ by more than any writer does.  So transactions
# run without a break while reloads switch the writer, and each configuration
# is set against its own server with the writer off, a moment before or after.
package Sluice::Bench::Writer;

use strict;
use warnings FATAL => 'all';
use List::Util qw(pairkeys pairmap pairs reduce shuffle);
use Path::Tiny;
use Sluice::Cluster;
use Sluice::Clock qw(seconds);
use Sluice::PageCounts;
use Sluice::Statistics qw(median paired_change percentile);
use Sluice::Table;
use Time::HiRes qw(sleep time);

my $SCALE = 30;
my $CONFIDENCE = 0.95;

# Turns of each configuration in a round; Sluice's is the finer difference.
my %TURNS = (stock => 6, Sluice => 24);

# A turn is measured once the reload is done and the last writer's work used up.
my $SETTLE_S = 0.1;
my $TURN_S = 0.25;
my $WARM_S = 1.5;

# A sample is the median of this many turns, since one stall ruins a turn.
my $TURNS_PER_SAMPLE = 3;

my %STOCK_DEFAULTS = (bgwriter_delay => 200, bgwriter_lru_maxpages => 100, bgwriter_lru_multiplier => 2);
my @CONFIGURATIONS = (
	'stock, off' => { %STOCK_DEFAULTS, bgwriter_lru_maxpages => 0 },
	'stock, default' => \%STOCK_DEFAULTS,
	'stock, tuned' => { bgwriter_delay => 10, bgwriter_lru_maxpages => 1000, bgwriter_lru_multiplier => 4 },
	'Sluice, off' => { bgwriter_lru_maxpages => 0 },
	'Sluice' => { bgwriter_lru_maxpages => -1 });
my %SETTINGS_OF = @CONFIGURATIONS;
my @NAMES = pairkeys @CONFIGURATIONS;
my @SERVERS = qw(stock Sluice);

my $UPDATE = 'UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = :aid';
my %TPCB = (builtin => 'tpcb-like');
my %SIMPLE = (builtin => 'simple-update');
my %SKEWED = (script => "\\set aid 1 + abs(hash(random_zipfian(1, ${SCALE}00000, 1.01))) % ${SCALE}00000\n$UPDATE");
my %CACHED = (script => "\\set aid random(1, 200000)\n$UPDATE");
my %DIRECT = (debug_io_direct => 'data');

my %clusters;

sub server_of
{
	my ($name) = @_;
	return $name =~ s/,.*//r;
}

sub names_on
{
	my ($server) = @_;
	return grep { server_of($_) eq $server } @NAMES;
}

# All cases share these.  With room in each page, updates do not age the tables.
sub cluster_for
{
	my ($server) = @_;
	return $clusters{$server} //= do
	{
		my $cluster = Sluice::Cluster->new(
			stock => $server eq 'stock',
			settings => { synchronous_commit => 'off', shared_preload_libraries => '', min_wal_size => '2GB' });
		Sluice::Cluster::run_quietly($cluster->program('pgbench'), qw(-i -q -I dtGvp -F 90 -s), $SCALE, $cluster->connstr);
		$cluster->sql(
			'CREATE EXTENSION pg_buffercache',
			'CREATE TABLE pages (i integer, pad char(500)) WITH (fillfactor = 10)',
			'CREATE TABLE full_pages (LIKE pages)',
			'CREATE TABLE keys (key text)',
			'CREATE INDEX ON keys (key)');
		$cluster;
	};
}

sub with_servers
{
	my ($settings, $work) = @_;
	my %running = map { $_ => cluster_for($_)->start(%$settings) } @SERVERS;
	my @tables = $work->(%running);
	$_->stop for values %running;
	return @tables;
}

# ALTER SYSTEM would sync a file, which the clients would feel.
sub switch_to
{
	my ($cluster, $name) = @_;
	path($cluster->file('data/postgresql.conf'))->append(pairmap { "$a = $b\n" } %{ $SETTINGS_OF{$name} });
	$cluster->sql('SELECT pg_reload_conf()');
	return $cluster;
}

# The pages of some work.  What it leaves dirty counts as written.
sub pages_of
{
	my ($cluster, $work) = @_;
	my @settle = ('SELECT pg_stat_force_next_flush()', 'SELECT pg_sleep(0.25)');
	my $dirty = 'SELECT buffers_dirty FROM pg_buffercache_summary()';
	my %pages;

	my $dirty_before = $cluster->sql(@settle, 'SELECT pg_stat_reset_shared()', $dirty);
	$work->();
	@pages{qw(cleaner others ring written read)} = $cluster->sql(@settle, $Sluice::PageCounts::QUERY);
	$pages{written} += $cluster->sql($dirty) - $dirty_before;
	return \%pages;
}

sub ratio_text
{
	my ($before, $after) = @_;
	return sprintf '%.3f', $after->[0] / $before->[0] if @$before < 2;
	my $change = paired_change($before, $after, $CONFIDENCE);
	return sprintf '%.3f (%.3f to %.3f)', map { 1 + $change->{$_} / 100 } qw(change_pct low_pct high_pct);
}

# Sluice against the stock configuration that did best over the whole case.
# $sign is 1 if more is better, and -1 if less is.
sub against_best_stock
{
	my ($heading, $sign, %series) = @_;
	my %score;
	for my $name (grep { $series{$_} } names_on('stock'))
	{
		$score{$name} += $sign * log for @{ $series{$name} };
	}
	my $best = reduce { $score{$a} >= $score{$b} ? $a : $b } sort keys %score;
	return "Sluice's $heading against $best: " . ratio_text($series{$best}, $series{Sluice}) . '.';
}

sub start_load
{
	my ($cluster, $load, @args) = @_;
	push @args, "--builtin=$load->{builtin}" if $load->{builtin};
	push @args, "--rate=$load->{rate}" if $load->{rate};
	return $cluster->pgbench(script => $load->{script}, log => 1, args => [ '-c4', '-Mprepared', @args ]);
}

# Returns, for each turn, its configuration and its transactions' latencies.
sub take_turns
{
	my ($cluster, $load, $server) = @_;
	my @turns = map { { name => $_, latencies => [] } } map { shuffle names_on($server) } 1 .. $TURNS{$server};
	my $period_s = $SETTLE_S + $TURN_S;
	my $run = start_load($cluster, $load, '--time=' . int($WARM_S + @turns * $period_s + 1));
	my $start = time + $WARM_S;

	for my $index (0 .. $#turns)
	{
		my $wait_s = $start + $index * $period_s - time;
		sleep $wait_s if $wait_s > 0;
		switch_to($cluster, $turns[$index]{name});
	}
	for my $transaction ($run->finish->completions)
	{
		my ($ended_at, $latency) = @$transaction;
		my $index = int(($ended_at - $start) / $period_s);
		push @{ $turns[$index]{latencies} }, $latency
		  if $index >= 0 and $index < @turns and $ended_at >= $start + $index * $period_s + $SETTLE_S;
	}
	return @turns;
}

sub samples_of
{
	my @turns = @_;
	return map { median(splice @turns, 0, $TURNS_PER_SAMPLE) } 1 .. @turns / $TURNS_PER_SAMPLE;
}

sub transactions
{
	my ($rounds, $title, $settings, %load) = @_;
	my $table = Sluice::Table->new(
		$title,
		'transactions/s' => '%.0f',
		'p99 ms' => '%.2f',
		'TPS / off' => '%s',
		'p99 / off' => '%s',
		'written each' => '%.3f',
		cleaner_pct => '%.1f')->chart('p99 ms', 'linear');
	my (%tps, %p99, %written);

	$table->add($_) for @NAMES;

	# The page images that follow a checkpoint would make the load drift.
	with_servers(
		{ %$settings, full_page_writes => 'off' },
		sub {
			my (%running) = @_;
			for my $round (1 .. $rounds)
			{
				my @turns = map { take_turns($running{$_}, \%load, $_) } @SERVERS;
				for my $name (@NAMES)
				{
					my @latencies = map { $_->{name} eq $name ? $_->{latencies} : () } @turns;
					push @{ $tps{$name} }, samples_of(map { @$_ / $TURN_S } @latencies);
					push @{ $p99{$name} }, samples_of(map { percentile(99, @$_) // 1000 * $TURN_S } @latencies);
				}

				# Counts lag too much for turns.  No tuning writes less than "off".
				for my $name ('stock, off', 'Sluice')
				{
					my $cluster = switch_to($running{ server_of($name) }, $name);
					my $pages = pages_of($cluster,
						sub { start_load($cluster, \%load, '-t' . $load{count} / 4, "--random-seed=$round")->finish });
					push @{ $written{$name} }, $pages->{written} / $load{count} if $load{evicts} // 1;
					$table->add($name,
						'written each' => $pages->{written} / $load{count},
						cleaner_pct => Sluice::PageCounts::cleaner_pct($pages));
				}
			}
		});

	for my $name (@NAMES)
	{
		my $off = server_of($name) . ', off';
		$table->add($name, 'transactions/s' => $tps{$name}[$_], 'p99 ms' => $p99{$name}[$_]) for 0 .. $#{ $tps{$name} };
		next if $name eq $off;
		$table->add($name, 'TPS / off' => ratio_text(@tps{ $off, $name }), 'p99 / off' => ratio_text(@p99{ $off, $name }));
	}
	$table->note(against_best_stock('pages written', -1, %written)) if %written;
	return $table;
}

# For work that cannot be cut into turns.  $prepare takes a cluster and the
# round, and returns the work, which may return the seconds that count.
sub whole_runs
{
	my ($rounds, $title, $unit, $units, $prepare, %running) = @_;
	my $table = Sluice::Table->new(
		$title,
		"$unit/s" => '%.0f',
		cleaner_pct => '%.1f',
		'written each' => '%.3f',
		'read each' => '%.3f')->chart("$unit/s", 'linear');
	my @names = (names_on('stock'), 'Sluice');
	my (%speed, %written);

	$table->add($_) for @names;
	for my $round (1 .. $rounds)
	{
		for my $name (shuffle @names)
		{
			my $cluster = switch_to($running{ server_of($name) }, $name);
			my $work = $prepare->($cluster, $round);
			my $pages = pages_of($cluster, sub { push @{ $speed{$name} }, $units / $work->() });

			push @{ $written{$name} }, $pages->{written};
			$table->add(
				$name,
				"$unit/s" => $speed{$name}[-1],
				cleaner_pct => Sluice::PageCounts::cleaner_pct($pages),
				'written each' => $pages->{written} / $units,
				'read each' => $pages->{read} / $units);
		}
	}
	$table->note(join "\n", against_best_stock('speed', 1, %speed), against_best_stock('pages written', -1, %written));
	return $table;
}

sub bursts
{
	my ($rounds) = @_;
	my $count = 6000;
	my $burst = sub {
		my ($cluster, $seed) = @_;
		return start_load($cluster, \%TPCB, '-t' . $count / 4, "--random-seed=$seed")->finish->{seconds};
	};

	return with_servers(
		{},
		sub {
			my (%running) = @_;
			my $seed = 0;
			$burst->($_, ++$seed) for (values %running) x 3;
			return whole_runs(
				$rounds, 'Bursts of TPC-B after 2 s of idleness, 128 MB pool', 'transactions', $count,
				sub {
					my ($cluster) = @_;
					sleep 2;
					return sub { $burst->($cluster, ++$seed) };
				},
				%running);
		});
}

# Each kind returns its unit, the statement, and any that must come before it.
my %BULK = (
	INSERT => sub { pages => "INSERT INTO pages SELECT generate_series(1, $_[0]), 'aaa'" },
	dense => sub { pages => "INSERT INTO full_pages SELECT generate_series(1, $_[0] * 15), 'aaa'" },
	COPY => sub {
		pages => "COPY pages FROM '$_[1]'",
		  "COPY (SELECT generate_series(1, $_[0]), 'aaa') TO '$_[1]'";
	},

	# A TID range scan, since a sequential one would use a ring
	UPDATE => sub {
		pages => "UPDATE pages SET i = -i WHERE ctid >= '(0,0)'",
		  "INSERT INTO pages SELECT generate_series(1, $_[0]), 'aaa'", 'VACUUM (FREEZE) pages', 'SET enable_seqscan = off';
	},

	# Long keys make a large index of few rows.
	keys => sub {
		rows => "COPY keys FROM '$_[1]'",
		  "COPY (SELECT repeat(md5(i::text), 12) FROM generate_series(1, $_[0]) i) TO '$_[1]'";
	});

sub bulk
{
	my ($rounds, $title, $settings, $units, $kind) = @_;
	my ($unit) = $BULK{$kind}->($units, '');
	my $prepare = sub {
		my ($cluster) = @_;
		my (undef, $statement, @before) = $BULK{$kind}->($units, $cluster->file('rows.csv'));
		$cluster->sql('TRUNCATE pages, full_pages, keys', @before, 'CHECKPOINT');
		return sub {
			seconds(sub { $cluster->sql($statement, 'CHECKPOINT') });
		};
	};

	return with_servers(
		$settings,
		sub {
			my (%running) = @_;

			# A virtual machine's memory can be several times slower at first touch.
			$prepare->($_)->() for values %running;
			return whole_runs($rounds, $title, $unit, $units, $prepare, %running);
		});
}

sub await_lsn
{
	my ($standby, $progress, $lsn) = @_;
	$standby->await("pg_last_wal_${progress}_lsn() >= '$lsn'");
	return;
}

# Pause a standby and give it a backlog.  Returns the work of replaying that.
sub backlog
{
	my ($primary, $standby, $count) = @_;

	$standby->sql('SELECT pg_wal_replay_pause()');
	start_load($primary, \%TPCB, '-t' . $count / 4)->finish;

	# The startup process reports its counts at this kind of record.
	my $end = $primary->sql('SELECT pg_log_standby_snapshot()');
	await_lsn($standby, 'receive', $end);
	return sub {
		seconds(sub { $standby->sql('SELECT pg_wal_replay_resume()'); await_lsn($standby, 'replay', $end) });
	};
}

sub replay
{
	my ($rounds) = @_;
	my $count = 160_000;

	return with_servers(
		{ wal_keep_size => '4GB', full_page_writes => 'off' },
		sub {
			my (%primaries) = @_;
			my %standbys = pairmap {
				$a => Sluice::Cluster->new(stock => $a eq 'stock', standby_of => $b, settings => { max_standby_streaming_delay => -1 })
			} %primaries;
			my %primary_of = map { $standbys{$_} => $primaries{$_} } @SERVERS;
			my $prepare = sub { backlog($primary_of{ $_[0] }, $_[0], $count) };

			Sluice::Cluster::run_quietly('sync');
			$prepare->($_)->() for values %standbys;
			return whole_runs($rounds, 'Standby replaying TPC-B, 128 MB pool', 'transactions', $count, $prepare, %standbys);
		});
}

my %SMALL_POOL = (shared_buffers => '8MB');

my @CASES = (
	'writer-steady' => sub { transactions(@_, 'TPC-B, 128 MB pool', {}, %TPCB, count => 8000) },
	'writer-skewed' => sub { transactions(@_, 'Zipfian updates, 128 MB pool', {}, %SKEWED, count => 32_000) },
	'writer-small-pool' => sub { transactions(@_, 'Simple update, 8 MB pool', \%SMALL_POOL, %SIMPLE, count => 8000) },
	'writer-cached' => sub { transactions(@_, 'Updates that fit a 128 MB pool', {}, %CACHED, count => 8000, evicts => 0) },
	'writer-direct' => sub { transactions(@_, 'TPC-B, direct I/O', { %DIRECT, shared_buffers => '32MB' }, %TPCB, count => 4000) },
	'writer-paced' => sub { transactions(@_, 'TPC-B at 2000 a second, 32 MB pool', { shared_buffers => '32MB' }, %TPCB, rate => 2000, count => 4000) },
	'writer-paced-skewed' => sub { transactions(@_, 'Zipfian updates at 8000 a second, 32 MB pool', { shared_buffers => '32MB' }, %SKEWED, rate => 8000, count => 16_000) },
	'writer-paced-small-pool' => sub { transactions(@_, 'Simple update at 2000 a second, 8 MB pool', \%SMALL_POOL, %SIMPLE, rate => 2000, count => 4000) },
	'writer-bursts' => \&bursts,
	'writer-insert' => sub { bulk(@_, 'INSERT and CHECKPOINT, 128 MB pool', {}, 60_000, 'INSERT') },
	'writer-insert-full' => sub { bulk(@_, 'INSERT of full pages and CHECKPOINT, 128 MB pool', {}, 60_000, 'dense') },
	'writer-update' => sub { bulk(@_, 'UPDATE and CHECKPOINT, 128 MB pool', {}, 60_000, 'UPDATE') },
	'writer-copy' => sub { bulk(@_, 'COPY and CHECKPOINT, 128 MB pool', {}, 60_000, 'COPY') },
	'writer-copy-keys' => sub { bulk(@_, 'COPY of random keys and CHECKPOINT, 32 MB pool', { shared_buffers => '32MB' }, 200_000, 'keys') },
	'writer-insert-direct' => sub { bulk(@_, 'INSERT and CHECKPOINT, direct I/O', \%DIRECT, 30_000, 'INSERT') },
	'writer-copy-direct' => sub { bulk(@_, 'COPY and CHECKPOINT, direct I/O', \%DIRECT, 30_000, 'COPY') },
	'writer-large-pool' => sub { bulk(@_, 'INSERT and CHECKPOINT, 4 GB pool', { shared_buffers => '4GB' }, 650_000, 'INSERT') },
	'writer-standby' => \&replay);

sub cases
{
	return @CASES;
}

1;

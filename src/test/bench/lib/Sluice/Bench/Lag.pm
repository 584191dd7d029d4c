# One large statement, and a standby whose replay a cgroup slows down.
package Sluice::Bench::Lag;

use strict;
use warnings FATAL => 'all';
use DBD::Pg qw(:async);
use List::Util qw(max);
use Sluice::Cgroup;
use Sluice::Clock qw(now);
use Sluice::Cluster;
use Sluice::Table;
use Time::HiRes qw(sleep);

my $REPLAY_CORES = 0.05;
my $ROWS = 1_000_000;
my $BATCH_ROWS = 10_000;
my $SAMPLE_S = 0.005;

# "batch" does the same work for the rows that follow a number.  Narrow rows keep replay
# at one speed: with wide ones it depends on how fast the host hands out fresh memory.
my %JOBS = (
	insert => {
		width => 10,
		whole => "INSERT INTO items SELECT generate_series(1, 100 * $ROWS), 0, ''",
		batch => "INSERT INTO items SELECT generate_series(%1\$d + 1, %1\$d + $BATCH_ROWS), 0, ''",
	},
	update => {
		width => 10,
		whole => 'UPDATE items SET n = n + 1',
		batch => "UPDATE items SET n = n + 1 WHERE i > %1\$d AND i <= %1\$d + $BATCH_ROWS",
	},
	index => { width => 500, whole => 'CREATE INDEX ON items (i) INCLUDE (pad)' });

sub cases
{
	return map { my $job = $_; ("lag-$job" => sub { run($job, @_) }) } qw(insert update index);
}

sub position
{
	my ($cluster, $function) = @_;
	return $cluster->sql("SELECT $function() - '0/0'");
}

# Keep a session at work for so long from its first WAL, then let replay finish
# if asked.  "next" gives a statement, or nothing for a pause.
# Both servers are asked directly; the lag is the age of the oldest unreplayed WAL.
sub follow
{
	my ($primary, $standby, $session, %options) = @_;
	my $origin = position($primary, 'pg_current_wal_insert_lsn');
	my (@unreplayed, @lags, $start, $busy, $ended, $replayed);

	while (1)
	{
		my $written = position($primary, 'pg_current_wal_insert_lsn');
		my $now = now();
		$start //= $now if $written > $origin + 100_000;
		push @unreplayed, [ $now, $written ] if $start and not $ended;
		$replayed = position($standby, 'pg_last_wal_replay_lsn');
		shift @unreplayed while @unreplayed and $unreplayed[0][1] <= $replayed;
		my $lag = @unreplayed ? $now - $unreplayed[0][0] : 0;
		push @lags, [ $now - $start, $lag ] if $start;
		last if $ended and not ($options{drain} and @unreplayed);

		if ($busy and $session->pg_ready)
		{
			$session->pg_result;
			$busy = 0;
			$ended = $options{once};
		}
		elsif ($start and not $ended and $now > $start + $options{seconds})
		{
			$session->pg_cancel if $busy;
			($busy, $ended) = (0, 1);
		}
		elsif (not $busy and not $ended and my ($statement) = $options{next}->($lag))
		{
			$session->do($statement, { pg_async => PG_ASYNC });
			$busy = 1;
		}
		else
		{
			sleep $SAMPLE_S;
			next;
		}
		$primary->sql("SELECT pg_logical_emit_message(false, '', '', true)") if $ended;
	}
	return ($replayed - $origin) / $lags[-1][0] / 1e6, \@lags;
}

sub run
{
	my ($name, $rounds) = @_;
	my $job = $JOBS{$name};
	my $table = Sluice::Table->new(
		"One large $name, with replay held to $REPLAY_CORES cores",
		'greatest lag, s' => '%.2f',
		'lag / target' => '%.2f',
		'replay MB/s' => '%.1f',
		"% of the standby's speed" => '%.0f');
	my $primary = Sluice::Cluster->new(
		on_tmpfs => 1,
		settings => {
			shared_buffers => '1GB',
			maintenance_work_mem => '1GB',
			max_parallel_maintenance_workers => 0,
			wal_keep_size => '2GB',
			wal_recycle => 'off'
		});
	my $standby = Sluice::Cluster->new(standby_of => $primary, on_tmpfs => 1, settings => { shared_buffers => '1GB', wal_recycle => 'off' });
	my $replay = $standby->sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'startup'");
	my $catch_up = sub {
		$primary->sql("SELECT pg_logical_emit_message(false, '', '', true)");
		$standby->await("pg_last_wal_replay_lsn() - '0/0' >= " . position($primary, 'pg_current_wal_flush_lsn'));
	};
	my %series;

	my $measure = sub {
		my ($limits, $is_slowed, %options) = @_;

		# Old WAL must go, since it takes memory.  A later checkpoint would add page images.
		$catch_up->();
		$primary->sql('DROP TABLE IF EXISTS items', 'CHECKPOINT', "CREATE TABLE items (i integer, n integer, pad char($job->{width}))");
		$catch_up->();
		$standby->sql('CHECKPOINT');
		$primary->sql("INSERT INTO items SELECT generate_series(1, $ROWS), 0, ''", 'CREATE INDEX ON items USING brin (i)', 'VACUUM (FREEZE, ANALYZE) items')
		  unless $name eq 'insert';
		my $session = $primary->session($primary->add_tenant($limits));
		$catch_up->();

		# A new cgroup, so that no debt of the last run is left.
		my $cgroup = Sluice::Cgroup->with_cpu_quota($REPLAY_CORES, 20_000) // die "this user may not create a cgroup\n";
		$cgroup->add($replay) if $is_slowed;
		my @result = follow($primary, $standby, $session, once => 1, next => sub { $job->{whole} }, %options);
		$cgroup->take_out($replay);
		return @result;
	};

	for (1 .. $rounds)
	{
		my ($unslowed) = $measure->(undef, 0, seconds => 1, drain => 1);
		my ($speed) = $measure->(undef, 1, seconds => 4, once => 0, next => once_only($job->{whole}));
		$table->add('no group, replay not slowed', 'replay MB/s' => $unslowed);
		$table->add('no group', 'replay MB/s' => $speed);

		my $add = sub {
			my ($row, $target_s, $rate, $lags) = @_;
			my $greatest = max map { $_->[1] } @$lags;
			$table->add(
				$row,
				'greatest lag, s' => $greatest,
				'lag / target' => $greatest / $target_s,
				'replay MB/s' => $rate,
				"% of the standby's speed" => 100 * $rate / $speed);
			$series{$row} = [ map { [ $lags->[ 10 * $_ ][0], $lags->[ 10 * $_ ][1] / $target_s ] } 0 .. $#$lags / 10 ];
		};
		for my $target_s (0.2, 1, 10)
		{
			$add->(
				"max_replication_lag = ${target_s}s", $target_s,
				$measure->("max_replication_lag = '${target_s}s'", 1, seconds => max(4, 1.5 * $target_s), drain => 1));
		}
		for my $target_s ($job->{batch} ? (0.2, 1) : ())
		{
			my $batches = 0;
			my $next = sub { $_[0] < $target_s ? sprintf($job->{batch}, $BATCH_ROWS * $batches++) : () };
			$add->(
				"batches of $BATCH_ROWS rows, stopping at ${target_s}s", $target_s,
				$measure->(undef, 1, seconds => 4, drain => 1, once => 0, next => $next));
		}
	}
	return $table->chart_over_time(ylabel => 'lag / target', series => [ map { [ $_, $series{$_} ] } sort keys %series ]);
}

sub once_only
{
	my @statement = @_;
	return sub { splice @statement };
}

1;

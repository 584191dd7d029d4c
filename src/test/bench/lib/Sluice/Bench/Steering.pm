# A background job and its neighbour on a disk that a cgroup slows down.
package Sluice::Bench::Steering;

use strict;
use warnings FATAL => 'all';
use List::Util qw(max);
use Path::Tiny;
use Sluice::Bench::Neighbour;
use Sluice::Cgroup;
use Sluice::Cluster;
use Sluice::Statistics qw(median percentile);
use Sluice::Table;
use Time::HiRes qw(sleep time);

my $MB = 1_000_000;
my $BACKGROUND = 'priority = background';
my $NEIGHBOUR_RATE = 300;
my $ALLOWED_SLOWDOWN = 3;
my $START_S = 3;
my $SAMPLE_S = 0.25;

# "sweep" has the fixed limits to try, as fractions of the disk's speed.
my %WORKLOADS = (
	write => {
		title => "$NEIGHBOUR_RATE commits a second beside a bulk load",
		settings => { shared_buffers => '16MB' },
		setup => [
			'CREATE TABLE events (id bigserial PRIMARY KEY, account integer, note char(100))',
			'CREATE TABLE bulk (i integer, pad char(200))'
		],
		reset => [ 'TRUNCATE bulk', 'CHECKPOINT' ],
		neighbour => $Sluice::Bench::Neighbour::SMALL,
		job => "INSERT INTO bulk SELECT generate_series(1, 100000000), ''",
		job_bytes => sub { $_[0]{cluster}->sql("SELECT pg_current_wal_insert_lsn() - '0/0'") },
		option => 'wal_rate_limit',
		sweep => [ 0.15, 0.25, 0.33, 0.41, 0.5, 0.62, 0.75 ],
	},
	read => {
		title => "$NEIGHBOUR_RATE index reads a second beside a scan",
		settings => { debug_io_direct => 'data', shared_buffers => '16MB', max_parallel_workers_per_gather => 0 },
		setup => [
			"CREATE TABLE wide AS SELECT generate_series(1, 200000) AS i, ''::char(1000) AS pad",
			'CREATE INDEX ON wide (i)', 'VACUUM (FREEZE, ANALYZE) wide', 'CHECKPOINT'
		],
		reset => [],
		neighbour => "\\set i random(1, 200000)\nSELECT length(pad) FROM wide WHERE i = :i",
		job => "SELECT count(*) FROM wide WHERE pad IS NULL",
		job_bytes => sub { $_[0]{cgroup}->disk_bytes - $_[0]{cluster}->sql(neighbour_read_bytes()) },
		option => 'read_rate_limit',
		sweep => [ 0.5, 0.7, 0.8, 0.87, 0.94 ],
	});

sub cases
{
	my @cases;
	for my $direction (qw(write read))
	{
		for my $mb_per_s (60, 30)
		{
			push @cases, "disk-$direction-$mb_per_s" => sub { against_fixed_limits($direction, $mb_per_s, @_) };
		}
		push @cases, "disk-$direction-changes" => sub { changes($direction, @_) };
	}
	return @cases;
}

sub neighbour_read_bytes
{
	return "SELECT sum(shared_blks_read) * 8192 FROM pg_stat_statements WHERE userid = 'postgres'::regrole";
}

sub new
{
	my ($class, $direction, $mb_per_s) = @_;
	my $self = bless { %{ $WORKLOADS{$direction} } }, $class;
	my $cluster = $self->{cluster} = Sluice::Cluster->new(settings => $self->{settings});

	$cluster->age_wal if $direction eq 'write';
	$cluster->sql(@{ $self->{setup} });
	Sluice::Cluster::run_quietly('sync');
	$self->{cgroup} = Sluice::Cgroup->with_disk_limit($direction, $cluster->file('data'), $mb_per_s * $MB)
	  // die "this user may not create a cgroup\n";
	my $postmaster = $cluster->postmaster_pid;
	$self->{cgroup}->add($postmaster, split ' ', path("/proc/$postmaster/task/$postmaster/children")->slurp);

	# A virtual machine's disk goes on stalling for a while after the set-up.
	for (1 .. 5)
	{
		last if max($self->start_neighbour(3)->finish->latencies) < 20;
	}
	return $self;
}

# The cgroup cannot go before the server.
sub DESTROY
{
	my ($self) = @_;
	delete $self->{$_} for qw(running_job cluster cgroup);
	return;
}

sub start_job
{
	my ($self, $limits) = @_;
	$self->{role} = $self->{cluster}->add_tenant($limits);
	$self->{running_job} = Sluice::Bench::Neighbour::start_background($self->{cluster}, $self->{role}, $self->{job}, 1);
	return;
}

sub end_job
{
	my ($self) = @_;
	$self->{cluster}->end_sessions_of($self->{role});
	delete $self->{running_job};
	$self->{cluster}->sql(@{ $self->{reset} });
	return;
}

sub start_neighbour
{
	my ($self, $seconds) = @_;
	return Sluice::Bench::Neighbour::paced($self->{cluster}, $self->{neighbour}, $NEIGHBOUR_RATE, $seconds);
}

# Returns samples of the time and the job's bytes so far.
sub watch
{
	my ($self, $seconds) = @_;
	my @samples;
	my $end = time + $seconds;
	while (1)
	{
		push @samples, [ time, $self->{job_bytes}->($self) ];
		return @samples if time >= $end;
		sleep $SAMPLE_S;
	}
	return;
}

sub mb_per_s
{
	my @samples = @_;
	return ($samples[-1][1] - $samples[0][1]) / ($samples[-1][0] - $samples[0][0]) / $MB;
}

sub between
{
	my ($from, $to, @points) = @_;
	return grep { $_->[0] >= $from and $_->[0] <= $to } @points;
}

sub p99
{
	my @latencies = @_;
	return percentile(99, map { $_->[1] } @latencies);
}

sub chart
{
	my ($table, $samples, $latencies) = @_;
	my (@rate, @slowest);
	for my $index (1 .. $#$samples)
	{
		my @pair = @$samples[ $index - 1, $index ];
		my $second = $pair[1][0] - $samples->[0][0];
		my @ended = between($pair[0][0], $pair[1][0], @$latencies);
		push @rate, [ $second, max(mb_per_s(@pair), 0.1) ];
		push @slowest, [ $second, max map { $_->[1] } @ended ] if @ended;
	}
	return $table->chart_over_time(
		log => 'y',
		series => [ [ 'the background job, MB/s', \@rate ], [ "the neighbour's slowest, ms", \@slowest ] ]);
}

# The job starts with the neighbour, and its start counts.
sub measure
{
	my ($self, $seconds, $has_job, $limits) = @_;
	my $neighbour = $self->start_neighbour($seconds);
	$self->start_job($limits) if $has_job;
	my @samples = $self->watch($seconds - $SAMPLE_S);
	$self->{cluster}->end_sessions_of($self->{role}) if $has_job;
	my @latencies = $neighbour->finish->completions;
	$self->end_job if $has_job;
	return { p99 => p99(@latencies), rate => $has_job ? mb_per_s(@samples) : undef, samples => \@samples, latencies => \@latencies };
}

sub against_fixed_limits
{
	my ($direction, $mb_per_s, $rounds) = @_;
	my $self = __PACKAGE__->new($direction, $mb_per_s);
	my $table = Sluice::Table->new(
		"$self->{title}, on a disk of $mb_per_s MB/s",
		'p99 ms' => '%.2f',
		'p99 / alone' => '%.1f',
		"the same after $START_S s" => '%.1f',
		'job MB/s' => '%.1f',
		'% of the best fixed limit' => '%.0f');
	my @fixed = map { "$self->{option} = " . $_ * $mb_per_s * 1000 } @{ $self->{sweep} };
	my %runs;

	for (1 .. $rounds)
	{
		push @{ $runs{alone} }, $self->measure(4);
		push @{ $runs{'no group'} }, $self->measure(2, 1);
		push @{ $runs{$_} }, $self->measure(4, 1, $_) for @fixed;
		push @{ $runs{$BACKGROUND} }, $self->measure(20, 1, $BACKGROUND);
	}

	my $typical = sub { my ($row, $field) = @_; median(map { $_->{$field} } @{ $runs{$row} }) };
	my $alone = $typical->('alone', 'p99');
	my $best = max map { $typical->($_, 'rate') } grep { $typical->($_, 'p99') <= $ALLOWED_SLOWDOWN * $alone } @fixed;
	$table->note("No fixed limit kept p99 within $ALLOWED_SLOWDOWN times alone.") unless $best;
	for my $row ('alone', 'no group', @fixed, $BACKGROUND)
	{
		$table->add(
			$row,
			'p99 ms' => $_->{p99},
			'p99 / alone' => $_->{p99} / $alone,
			"the same after $START_S s" => $row eq $BACKGROUND
			? p99(between($_->{samples}[0][0] + $START_S, time, @{ $_->{latencies} })) / $alone
			: undef,
			'job MB/s' => $_->{rate},
			'% of the best fixed limit' => $best && $row eq $BACKGROUND ? 100 * $_->{rate} / $best : undef) for @{ $runs{$row} };
	}
	return chart($table, @{ $runs{$BACKGROUND}[-1] }{qw(samples latencies)});
}

# After 8 s the disk's speed halves, and after 18 s the neighbour leaves.
sub changes
{
	my ($direction, $rounds) = @_;
	my $self = __PACKAGE__->new($direction, 60);
	my $table = Sluice::Table->new(
		"$self->{title}: 60 MB/s, then 30, then no neighbour",
		'p99 ms' => '%.2f',
		'job MB/s' => '%.1f');

	for (1 .. $rounds)
	{
		$self->{cgroup}->set_disk_limit(60 * $MB);
		$table->add('neighbour alone', 'p99 ms' => $self->measure(4)->{p99});

		my $neighbour = $self->start_neighbour(18);
		$self->start_job($BACKGROUND);
		my @samples = $self->watch(8);
		my $halved = time;
		$self->{cgroup}->set_disk_limit(30 * $MB);
		push @samples, $self->watch(16);
		$self->end_job;

		my @latencies = $neighbour->finish->completions;
		my $left = max map { $_->[0] } @latencies;
		for my $period (
			[ 'the last 5 s at 60 MB/s', $halved - 5, $halved ],
			[ 'the first 2 s at 30 MB/s', $halved, $halved + 2 ],
			[ 'from then on', $halved + 2, $left ],
			[ 'from 2 s after the neighbour left', $left + 2, time ])
		{
			my ($name, @span) = @$period;
			$table->add($name, 'p99 ms' => p99(between(@span, @latencies)), 'job MB/s' => mb_per_s(between(@span, @samples)));
		}
		chart($table, \@samples, \@latencies);

		$self->start_job(undef);
		sleep 1;
		$table->add('the job alone in no group, at 30 MB/s', 'job MB/s' => mb_per_s($self->watch(4)));
		$self->end_job;
	}
	return $table;
}

1;

# Running every variant in every round, and sampling as they run.
package Sluice::Experiment::Runner;

use strict;
use warnings FATAL => 'all';
use List::Util qw(shuffle);
use Sluice::Clock qw(now sleep_until);
use Sluice::Experiment::Load;
use Sluice::Experiment::ServerMeter;
use Sluice::Experiment::SystemMeter;
use Sluice::Statistics qw(mean percentile);
use Sluice::Tool qw(at_exit progress without_interruption);

my $WAIT_SAMPLES_PER_S = 10;

sub can_meter_system
{
	my ($connection) = @_;
	return 0 unless $connection->is_local;

	my @missing = Sluice::Experiment::SystemMeter::missing_programs();
	progress("warning: no figures for the operating system without @missing") if @missing;
	return !@missing;
}

# Fields: connection, experiment, and variants (Sluice::Experiment::Variant).
sub new
{
	my ($class, %fields) = @_;
	return bless {
		%fields,
		load => Sluice::Experiment::Load->new(@fields{qw(connection experiment)}),
		meters_system => can_meter_system($fields{connection}),
		steps => [],
		samples => [],
	}, $class;
}

# Returns the second's mean number of waiting sessions, and adds to %$events.
sub sample_waits
{
	my ($meter, $second_start, $events) = @_;
	my @waits;

	for my $tick (1 .. $WAIT_SAMPLES_PER_S)
	{
		sleep_until($second_start + ($tick - 0.5) / $WAIT_SAMPLES_PER_S);
		Sluice::Tool::stop_if_interrupted();
		push @waits, $meter->waits;
	}
	$events->{$_}++ for @waits;
	sleep_until($second_start + 1);
	return waiting => @waits / $WAIT_SAMPLES_PER_S, io_waiting => grep({ /^IO:/ } @waits) / $WAIT_SAMPLES_PER_S;
}

# One number of clients: adds a step, and a sample for each of its seconds.
sub run_step
{
	my ($self, $variant, $meter, $job, %step) = @_;
	my $seconds = $self->{experiment}{seconds};
	my $first = my $previous = $meter->counters;
	my $system = $self->{meters_system} && without_interruption(sub { Sluice::Experiment::SystemMeter->start($seconds) });
	my $pgbench = $self->{load}->start($step{clients}, $seconds, $variant->load_pgoptions);
	my $start = now();
	my (@samples, %events);

	# What the job did before this step is left out.
	$job->figures if $job;
	for my $second (1 .. $seconds)
	{
		my %waits = sample_waits($meter, $start + $second - 1, \%events);
		my $counters = $meter->counters;

		push @samples, { %waits, Sluice::Experiment::ServerMeter::figures($previous, $counters) };
		$previous = $counters;
		$job->check if $job;

		# It ends early only if it has failed.
		last if $second < $seconds and not $pgbench->is_running;
	}
	$self->{load}->finish($pgbench);
	my $last = $meter->counters;
	my %job = $job ? $job->figures : ();
	my @latencies = $pgbench->latencies;
	my @system = $system ? $system->finish : ();

	push @{ $self->{samples} }, map {
		+{
			%step{qw(variant round clients)},
			second => $step{starts_at} + $_ + 1,
			%{ $samples[$_] }, %{ $system[$_] // {} }, %{ $pgbench->{progress}{ $_ + 1 } // {} }
		}
	} 0 .. $#samples;
	push @{ $self->{steps} },
	  {
		%step{qw(variant round clients)},
		tps => $pgbench->{tps} + 0,
		transactions => $pgbench->{transactions} + 0,
		failed => $pgbench->{failed} + 0,
		latency_ms => mean(@latencies),
		p99_ms => percentile(99, @latencies),
		wait_events => \%events,
		limits => $meter->limits,
		members => $job ? $job->{clients} : $step{clients},
		%job,
		Sluice::Experiment::ServerMeter::figures($first, $last)
	  };
	return $pgbench->{tps};
}

sub run_variant
{
	my ($self, $variant, $round) = @_;
	my ($experiment, $load) = @$self{qw(experiment load)};
	my @clients = @{ $experiment->{clients} };

	$variant->put_in_force;
	$load->tidy_tables;

	my $job = $variant->{runs_job} && $load->start_job($variant->{member_pgoptions});
	$load->finish($load->start($clients[-1], $experiment->{warmup}, $variant->load_pgoptions))
	  if $experiment->{warmup};

	my $meter = Sluice::Experiment::ServerMeter->new($self->{connection}, $load->application_name, $variant->{group_name});
	my @tps = map {
		$self->run_step($variant, $meter, $job,
			variant => $variant->{name}, round => $round, clients => $clients[$_], starts_at => $_ * $experiment->{seconds})
	} 0 .. $#clients;

	$job->stop if $job;
	$variant->take_back;
	Sluice::Tool::stop_if_interrupted();
	progress("round $round of $experiment->{rounds}, $variant->{name}: " . join(', ', map { sprintf '%.0f', $_ } @tps) . ' TPS');
	return;
}

# The order is random in each round, so that no variant gains from its place.
sub run
{
	my ($self) = @_;
	my $experiment = $self->{experiment};
	my @variants = @{ $self->{variants} };
	my $seconds = $experiment->{rounds} * @variants * ($experiment->{warmup} + $experiment->{seconds} * @{ $experiment->{clients} });

	for my $variant (@variants)
	{
		at_exit("take back variant \"$variant->{name}\"", sub { $variant->take_back });
	}
	progress(sprintf 'this will take about %.1f minutes', $seconds / 60);
	for my $round (1 .. $experiment->{rounds})
	{
		$self->run_variant($_, $round) for shuffle @variants;
	}
	return @$self{qw(steps samples)};
}

1;

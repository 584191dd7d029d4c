# The job that runs beside the load for the length of one run.
package Sluice::Experiment::Job;

use strict;
use warnings FATAL => 'all';
use List::Util qw(sum0);
use Time::HiRes ();

# pgbench needs an end; the job is stopped long before this one.
my $FOREVER_S = 2**30;

# $work is a Sluice::Experiment::Workload.  Returns once the job has sessions.
sub start
{
	my ($class, $work, $clients, $pgoptions) = @_;
	my $self = bless {
		work => $work,
		clients => $clients,
		pgbench => $work->start($clients, $FOREVER_S, $pgoptions),
		lines_taken => 0,
		second => 0,
	}, $class;

	until ($work->has_sessions)
	{
		$self->check;
		Time::HiRes::sleep(0.02);
	}
	return $self;
}

# It ends only if it has failed.
sub check
{
	my ($self) = @_;
	return if $self->{pgbench}->is_running;
	eval { $self->{pgbench}->finish };
	die "the job stopped: $@" =~ s/\n?\z/\n/r;
}

# What it has done since the last call, by pgbench's report of each second
sub figures
{
	my ($self) = @_;
	my @lines = $self->{pgbench}->progress_lines;
	my $from = $self->{second};
	my $transactions = 0;

	splice @lines, 0, $self->{lines_taken};
	$self->{lines_taken} += @lines;
	for my $line (@lines)
	{
		$transactions += $line->{tps} * ($line->{second} - $self->{second});
		$self->{second} = $line->{second};
	}
	return (
		job_tps => $self->{second} > $from ? $transactions / ($self->{second} - $from) : undef,
		job_transactions => 0 + sprintf('%.0f', $transactions),
		job_failed => sum0(map { $_->{failed} } @lines));
}

# A job's transaction may be far longer than a run, so it is not waited for.
sub stop
{
	my ($self) = @_;
	$self->check;
	delete $self->{pgbench};
	$self->{work}->end_sessions;
	return;
}

1;

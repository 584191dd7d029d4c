# A mix of pgbench scripts, and the sessions that run it: the load's or the job's.
package Sluice::Experiment::Workload;

use strict;
use warnings FATAL => 'all';
use FindBin;
use List::Util qw(max min sum0);
use Sluice::Pgbench;
use Sluice::Tool qw(at_exit without_interruption);
use Time::HiRes ();

my $MAX_THREADS = 4;

# How long a terminated session may take to go
my $EXIT_TIMEOUT_S = 60;

my $SESSIONS = 'FROM pg_stat_activity WHERE application_name = $1';

# $name is the sessions' application_name; each script has a text and a weight.
sub new
{
	my ($class, $connection, $name, @scripts) = @_;
	my $total_weight = sum0 map { $_->{weight} } @scripts;
	my $self = bless {
		connection => $connection,
		name => $name,
		scripts => [ map { [ $_->{text}, max(1, sprintf '%.0f', 1e6 * $_->{weight} / $total_weight) ] } @scripts ],
	}, $class;

	# A killed pgbench leaves its statements running, and holding locks.
	at_exit("end the sessions named $name", sub { $connection->recover; $self->end_sessions });
	return $self;
}

sub start
{
	my ($self, $clients, $seconds, $pgoptions, %options) = @_;
	my $uri = $self->{connection}->uri(application_name => $self->{name});
	my @args = (
		"--client=$clients", '--jobs=' . min($clients, $MAX_THREADS),
		"--time=$seconds", '--progress=1', '--exit-on-abort', @{ $options{args} // [] });

	local $ENV{PGOPTIONS} = $pgoptions;
	my $pgbench = without_interruption(
		sub { Sluice::Pgbench->start(["$FindBin::RealBin/pgbench"], $uri, %options, scripts => $self->{scripts}, args => \@args) });
	Sluice::Tool::stop_if_interrupted();
	return $pgbench;
}

sub has_sessions
{
	my ($self) = @_;
	return $self->{connection}->value("SELECT count(*) $SESSIONS", $self->{name});
}

sub end_sessions
{
	my ($self) = @_;
	my $deadline = time + $EXIT_TIMEOUT_S;

	while ($self->{connection}->value("SELECT count(pg_terminate_backend(pid)) $SESSIONS", $self->{name}))
	{
		die "sessions named $self->{name} do not end\n" if time > $deadline;
		Time::HiRes::sleep(0.05);
	}
	return;
}

1;

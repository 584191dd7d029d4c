# One run of pgbench, and what it measured.
package Sluice::Pgbench;

use strict;
use warnings FATAL => 'all';
use IPC::Run;
use List::Util qw(max sum0);
use Path::Tiny qw(tempdir);

# Options: args; log (true to keep latencies); and either script (its text) or
# scripts (pairs of a text and a whole weight).
sub start
{
	my ($class, $program, $connstr, %options) = @_;
	my $self = bless { directory => tempdir() }, $class;
	my @command = (@$program, '--no-vacuum', @{ $options{args} // [] });
	my @scripts = defined $options{script} ? [ $options{script}, 1 ] : @{ $options{scripts} // [] };

	for my $index (0 .. $#scripts)
	{
		my $file = $self->{directory}->child("script$index.sql");

		# pgbench reads past the end of a script that ends in a :variable.
		$file->spew_raw($scripts[$index][0], "\n;\n");
		push @command, "--file=$file\@$scripts[$index][1]";
	}
	push @command, '--log', "--log-prefix=$self->{directory}/log"
	  if $options{log};

	my $output = $self->{directory}->child('output')->stringify;
	$self->{process} =
	  IPC::Run::start([ @command, $connstr ], '<', '/dev/null', '>&', $output);
	return $self;
}

sub is_running
{
	my ($self) = @_;
	return $self->{process}->pumpable;
}

# With --progress: the lines so far, each with the second that it ends
sub progress_lines
{
	my ($self) = @_;
	return map {
		/^progress: ([\d.]+) s, ([\d.]+) tps, lat ([\d.]+) ms.*, (\d+) failed/
		  ? { second => $1 + 0, tps => $2 + 0, latency_ms => $2 > 0 ? $3 + 0 : undef, failed => $4 + 0 }
		  : ()
	} $self->{directory}->child('output')->lines_raw;
}

sub finish
{
	my ($self) = @_;
	my $succeeded = $self->{process}->finish;
	my $output = $self->{directory}->child('output')->slurp_raw;
	delete $self->{process};
	die "pgbench failed:\n" . $output =~ s/^(?:pgbench \(|progress:|transaction type:(?s:.*)).*\n//mgr
	  unless $succeeded;

	# pgbench goes on after a serialization failure or a deadlock, and exits 0.
	($self->{failed}) = $output =~ /^number of failed transactions: (\d+)/m;
	($self->{transactions}) = $output =~ /actually processed: (\d+)/;
	die 'pgbench completed no transaction'
	  . ($self->{failed} ? "; $self->{failed} ended in a serialization failure or a deadlock\n" : "\n")
	  unless $self->{transactions};
	($self->{tps}) = $output =~ /^tps = ([\d.]+)/m;
	$self->{seconds} = $self->{transactions} / $self->{tps};
	$self->{progress} = { map { sprintf('%.0f', delete $_->{second}) => $_ } $self->progress_lines };

	# pgbench seldom reports the last second; it had what the others did not.
	my @reported = values %{ $self->{progress} };
	my $rest_s = $self->{seconds} - @reported;
	$self->{progress}{ @reported + 1 } //= { tps => max(0, $self->{transactions} - sum0(map { $_->{tps} } @reported)) / $rest_s }
	  if $rest_s > 0.5;
	return $self;
}

# For each transaction, the time of day at which it ended and its latency
sub completions
{
	my ($self) = @_;
	return map { /^\d+ \d+ (\d+) \d+ (\d+) (\d+)/ ? [ $2 + $3 / 1e6, $1 / 1000 ] : () }
	  map { $_->lines } $self->{directory}->children(qr/^log/);
}

# In milliseconds; with --rate they count from the scheduled start.
sub latencies
{
	my ($self) = @_;
	return map { $_->[1] } $self->completions;
}

sub DESTROY
{
	my ($self) = @_;
	local ($?, $@, $!) = ($?, $@, $!);
	$self->{process}->kill_kill(grace => 1) if $self->{process};
	return;
}

1;

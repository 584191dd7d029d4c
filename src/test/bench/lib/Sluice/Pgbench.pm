# One run of pgbench, and what it measured.
package Sluice::Pgbench;

use strict;
use warnings FATAL => 'all';
use IPC::Run;
use Path::Tiny qw(tempdir);

# Options: script (its text), args, and log (true to keep every latency).
sub start
{
	my ($class, $program, $connstr, %options) = @_;
	my $self = bless { directory => tempdir(), output => '' }, $class;
	my @command = (@$program, '--no-vacuum', @{ $options{args} // [] });

	if (defined $options{script})
	{
		$self->{directory}->child('script.sql')->spew_utf8($options{script});
		push @command, "--file=$self->{directory}/script.sql";
	}
	push @command, '--log', "--log-prefix=$self->{directory}/log"
	  if $options{log};

	my $output = $self->{directory}->child('output')->stringify;
	$self->{process} =
	  IPC::Run::start([ @command, $connstr ], '<', \undef, '>&', $output);
	return $self;
}

sub finish
{
	my ($self) = @_;
	my $succeeded = delete($self->{process})->finish;
	my $output = $self->{directory}->child('output')->slurp_utf8;
	die "pgbench failed:\n$output" unless $succeeded;

	($self->{tps}) = $output =~ /^tps = ([\d.]+)/m;
	($self->{transactions}) = $output =~ /actually processed: (\d+)/;
	$self->{seconds} = $self->{transactions} / $self->{tps};
	return $self;
}

# In milliseconds; with --rate they count from the scheduled start.
sub latencies
{
	my ($self) = @_;
	return map { (split ' ')[2] / 1000 }
	  map { $_->lines } $self->{directory}->children(qr/^log/);
}

sub DESTROY
{
	my ($self) = @_;
	local ($?, $@, $!) = ($?, $@, $!);
	$self->{process}->kill_kill if $self->{process};
	return;
}

1;

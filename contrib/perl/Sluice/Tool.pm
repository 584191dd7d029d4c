# What the command-line tools share: options, cleaning up, and output.
package Sluice::Tool;

use strict;
use warnings FATAL => 'all';
use DynaLoader;
use Encode qw(decode encode);
use Exporter 'import';
use FindBin;
use Getopt::Long qw(GetOptions :config bundling no_ignore_case);
use IPC::Cmd qw(can_run);
use Path::Tiny;
use Sluice::Connection;
use Sluice::ConnectionString;

our @EXPORT_OK = qw(progress at_exit unique_name without_interruption);

my @SIGNALS = qw(HUP INT PIPE QUIT TERM);

my $program = $FindBin::RealScript;
my @cleanups;
my $interrupted = 0;

sub progress
{
	my ($message) = @_;
	print {*STDERR} encode('UTF-8', "$program: $message\n");
	return;
}

# Cleanups run last to first, however the program ends.  Register one before
# making the change, so that no signal can come between.
sub at_exit
{
	my ($description, $cleanup) = @_;
	push @cleanups, [ $description, $cleanup ];
	return;
}

# A signal handler's exception is lost if it comes inside a destructor.
sub stop_if_interrupted
{
	die "interrupted\n" if $interrupted;
	return;
}

# A signal is only noted until the work is done.  IPC::Run needs that to start
# a program: after an exception there, it waits for the program to end.
sub without_interruption
{
	my ($work) = @_;
	local @SIG{@SIGNALS} = (sub { $interrupted = 1 }) x @SIGNALS;
	return $work->();
}

# For an object on the server that is ours to drop; "pg_" is reserved there.
sub unique_name
{
	return sprintf '%s_%d_%08x', $program =~ s/^pg_//r, $$, rand 2**32;
}

sub usage
{
	my ($tool) = @_;
	return <<"END";
$tool->{usage}
Output options:
  -o, --output=FILE      write a report to FILE; may be repeated
  -F, --format=FORMAT    @{[ join ', ', @{ $tool->{formats} } ]} (default: by FILE's ending, or text)
  -V, --version          output version information, then exit
  -?, --help             show this help, then exit

Connection options:
  -d, --dbname=DBNAME    database name, connection string or URI
  -h, --host=HOSTNAME    database server host or socket directory
  -p, --port=PORT        database server port
  -U, --username=NAME    database user name
END
}

sub parse_options
{
	my ($tool) = @_;
	my %options = (output => []);
	local $SIG{__WARN__} = sub { die lcfirst($_[0]) . "Try \"$program --help\" for more information.\n" };
	GetOptions(\%options, @{ $tool->{options} },
		qw(output|o=s@ format|F=s version|V help|? dbname|d=s host|h=s port|p=s username|U=s));

	# psql takes one here, and a complaint about the argument would quote it.
	die "a connection string or URI must follow -d\n"
	  if grep { Sluice::ConnectionString::is_uri($_) or /password\s*=/ } @ARGV;
	return \%options;
}

# Pairs of a file and a format, checked now so that no result is lost later
sub plan_outputs
{
	my ($tool, $options) = @_;
	my %is_format = map { $_ => 1 } @{ $tool->{formats} };
	my $format = $options->{format} && lc $options->{format};
	my @outputs;

	die "unknown format \"$format\"; valid formats are @{[ join ', ', @{ $tool->{formats} } ]}\n"
	  if defined $format and not $is_format{$format};
	for my $name (@{ $options->{output} })
	{
		my $ending = lc $name =~ s/.*\.//sr;
		die 'cannot write to "' . decode('UTF-8', $name) . "\"\n"
		  if $name eq '' or -d $name or not -w (-e $name ? $name : path($name)->parent);
		die 'the report would overwrite "' . decode('UTF-8', $name) . "\"\n"
		  if -f $name and grep { -f and path($_)->realpath eq path($name)->realpath } @ARGV;
		push @outputs, [ $name, $format // ($is_format{$ending} ? $ending : 'text') ];
	}
	push @outputs, [ undef, @outputs ? 'text' : $format // 'text' ];

	die "HTML reports need gnuplot, which is not installed\n"
	  if grep({ $_->[1] eq 'html' } @outputs) and not can_run('gnuplot');
	return @outputs;
}

sub write_output
{
	my ($report, $file, $format) = @_;
	my $bytes = encode('UTF-8', $report->$format);

	if (defined $file)
	{
		my $failure = 'could not write "' . decode('UTF-8', $file) . '"';
		open my $handle, '>:raw', $file or die "$failure: $!\n";
		print {$handle} $bytes;
		close $handle or die "$failure: $!\n";
	}
	else
	{
		print $bytes and STDOUT->flush or die "could not write the report: $!\n";
	}
	return;
}

# As in psql, a connection string outranks the options, and they a service file.
sub connection_parameters
{
	my ($options) = @_;
	my %given = (%$options{qw(host port)}, user => $options->{username}, fallback_application_name => $program);

	return %given{ grep { length $given{$_} } keys %given }, Sluice::ConnectionString::parse($options->{dbname} // '');
}

sub measure
{
	my ($tool, $options) = @_;
	my @outputs = plan_outputs($tool, $options);
	my %parameters = connection_parameters($options);

	# With this installation's libpq loaded first, our defaults are psql's.
	DynaLoader::dl_load_file("$FindBin::RealBin/../lib/libpq.so.5", 0);

	my $report = $tool->{run}->($options, sub { Sluice::Connection->new(%parameters) }) or return;

	# One output that fails must not cost the others.
	my @failures = map { eval { write_output($report, @$_); 1 } ? () : "$@" } @outputs;
	die join '', @failures if @failures;
	return;
}

# Empty a list of cleanups.  No signal can leave one half done.
sub run_cleanups
{
	my ($list) = @_;
	my $succeeded = 1;

	without_interruption(
		sub {
			while (my $cleanup = pop @$list)
			{
				next if eval { $cleanup->[1]->(); 1 };
				progress("error: could not $cleanup->[0]: $@" =~ s/\n\z//r);
				$succeeded = 0;
			}
		});
	return $succeeded;
}

# A tool has its usage text, its own options for Getopt::Long, its formats, and
# "run", which gets the options and a way to connect and may return a report.
sub main
{
	my (%tool) = @_;

	local @SIG{@SIGNALS} = ('IGNORE') x @SIGNALS;
	my $succeeded = eval {
		local @SIG{@SIGNALS} = (sub { $interrupted = 1; stop_if_interrupted() }) x @SIGNALS;
		my $options = parse_options(\%tool);

		if ($options->{help})
		{
			print usage(\%tool);
		}
		elsif ($options->{version})
		{
			print $program, qx{\Q$FindBin::RealBin\E/pg_config --version} =~ s/^(\w+)/ ($1)/r;
		}
		else
		{
			measure(\%tool, $options);
		}
		1;
	};
	progress($interrupted ? 'interrupted; cleaning up' : "error: $@" =~ s/\n\z//r) unless $succeeded;
	return run_cleanups(\@cleanups) && $succeeded ? 0 : 1;
}

1;

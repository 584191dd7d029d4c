# Run benchmarks, print their tables, and keep their samples and charts.
use strict;
use warnings FATAL => 'all';
use sigtrap qw(die normal-signals);
use FindBin;
use lib "$FindBin::RealBin/lib", "$FindBin::RealBin/../../../contrib/perl";
use Getopt::Long;
use JSON::PP;
use List::Util qw(pairkeys uniq);
use Path::Tiny;
use POSIX ();
use Sluice::Bench::ByteRates;
use Sluice::Bench::Cpu;
use Sluice::Bench::Lag;
use Sluice::Bench::Memory;
use Sluice::Bench::Neighbour;
use Sluice::Bench::Overhead;
use Sluice::Bench::Response;
use Sluice::Bench::Rules;
use Sluice::Bench::Sharing;
use Sluice::Bench::Steering;
use Sluice::Bench::Tenants;
use Sluice::Bench::Tools;
use Sluice::Bench::Writer;
use Sluice::Clock qw(now);

my @cases = (
	'dirty' => \&Sluice::Bench::ByteRates::dirty,
	'response' => \&Sluice::Bench::Response::run,
	'cpu' => \&Sluice::Bench::Cpu::accuracy,
	'scale' => \&Sluice::Bench::Cpu::scale,
	'neighbour' => \&Sluice::Bench::Neighbour::on_tmpfs,
	'neighbour-disk' => \&Sluice::Bench::Neighbour::on_disk,
	'borrowing' => \&Sluice::Bench::Neighbour::borrowing,
	'blocked' => \&Sluice::Bench::Neighbour::blocked,
	Sluice::Bench::Sharing::cases(),
	Sluice::Bench::Memory::cases(),
	Sluice::Bench::Tenants::cases(),
	Sluice::Bench::Steering::cases(),
	Sluice::Bench::Lag::cases(),
	'overhead-counts' => \&Sluice::Bench::Overhead::counts,
	'overhead-tps' => \&Sluice::Bench::Overhead::throughput,
	'overhead-member' => \&Sluice::Bench::Overhead::membership,
	Sluice::Bench::Rules::cases(),
	'wal-read-temp' => \&Sluice::Bench::ByteRates::others,
	'wal-standby' => \&Sluice::Bench::Neighbour::standby,
	Sluice::Bench::Writer::cases(),
	'tool-cachescope' => \&Sluice::Bench::Tools::cachescope,
	'tool-experiment' => \&Sluice::Bench::Tools::experiment);
my %case_named = @cases;
my @names = pairkeys @cases;

my $usage = <<"END" . join '', map { "  $_\n" } @names;
Usage: ./sluice bench [--rounds=N] [--output=DIRECTORY] [CASE...]

Runs each case N times (default 3) and writes its samples as JSON, its table
as Markdown and its chart as SVG to DIRECTORY (default bench-results).  All
cases take about three hours.  A name ending in "-" selects all that begin so.

Cases:
END

my %options = (rounds => 3, output => 'bench-results');
GetOptions(\%options, 'rounds=i', 'output=s', 'help') or die $usage;
if ($options{help})
{
	print $usage;
	exit;
}
die "--rounds must be at least 1\n" if $options{rounds} < 1;

sub cases_matching
{
	my ($wanted) = @_;
	my @found = grep { $wanted =~ /-$/ ? index($_, $wanted) == 0 : $_ eq $wanted } @names;
	die "no case \"$wanted\"\n\n$usage" unless @found;
	return @found;
}

# Steal time ruins tail latencies, so a result is worth little without it.
sub stolen_seconds
{
	my ($totals) = path('/proc/stat')->lines({ count => 1 });
	return (split ' ', $totals)[8] / POSIX::sysconf(POSIX::_SC_CLK_TCK);
}

my @selected = @ARGV ? uniq map { cases_matching($_) } @ARGV : @names;
my $output = path($options{output});
$output->mkpath;

# Build both servers first: nothing may be measured beside a build.
Sluice::Cluster::install('release');
Sluice::Cluster::install('stock') if grep { /^(memory-hog|overhead|writer|tool)/ } @selected;

STDOUT->autoflush;
for my $name (@selected)
{
	print {*STDERR} "$name ";
	my ($stolen, $start) = (stolen_seconds(), now());
	my @tables = $case_named{$name}->($options{rounds});
	my $text = join "\n", (map { $_->text } @tables),
	  sprintf "The hypervisor withheld %.2f cores meanwhile.\n", (stolen_seconds() - $stolen) / (now() - $start);

	print {*STDERR} "\n";
	print "\n$text\n";
	$output->child("$name.md")->spew_utf8($text);
	$output->child("$name.json")->spew_raw(JSON::PP->new->utf8->canonical->convert_blessed->pretty->encode(\@tables));
	$output->child("$name.svg")->spew_raw($_) for $tables[0]->svg;
}

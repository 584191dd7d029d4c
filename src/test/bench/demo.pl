# Show the limits at work on scratch clusters.
use strict;
use warnings FATAL => 'all';
use sigtrap qw(die normal-signals);
use FindBin;
use lib "$FindBin::RealBin/lib", "$FindBin::RealBin/../../../contrib/perl";
use Sluice::Bench::ByteRates;
use Sluice::Bench::Cpu;
use Sluice::Bench::Neighbour;

my %examples = (
	dirty => [ "EDB's dirty rate examples (100 s)", \&Sluice::Bench::ByteRates::edb_examples ],
	cpu => [ 'two groups with CPU limits (15 s)', \&Sluice::Bench::Cpu::example ],
	neighbour => [ 'a noisy job with no control, at background priority and under a limit (40 s)', \&Sluice::Bench::Neighbour::example ]);

die "Usage: ./sluice demo [neighbour] [dirty] [cpu]\n"
  if grep { !$examples{$_} } @ARGV;

Sluice::Cluster::install('release');
STDOUT->autoflush;
for my $name (@ARGV ? @ARGV : qw(neighbour dirty cpu))
{
	my ($description, $run) = @{ $examples{$name} };
	print {*STDERR} "Running $description ";
	my $table = $run->();
	print {*STDERR} "\n";
	print "\n", $table->text, "\n";
}

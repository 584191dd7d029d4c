# The statistics, against values worked out by hand and against simulation.
use strict;
use warnings FATAL => 'all';
use lib '../perl';

# Perl 5.34's List::Util has no mesh or zip.
use List::Util ();
BEGIN { @List::Util::EXPORT_OK = grep { !/^(?:mesh|zip)/ } @List::Util::EXPORT_OK }
use Sluice::Experiment::Analysis;
use Sluice::Experiment::SystemMeter;
use Sluice::Statistics qw(line_fit paired_change percentile);
use Test::More;

sub rounded
{
	my ($hash, @fields) = @_;
	return join ' ', map { defined $hash->{$_} ? sprintf '%.3f', $hash->{$_} : 'none' } @fields;
}

sub fit
{
	my @y = @_;
	return rounded(line_fit([ map { +{ x => $_ + 1, y => $y[$_] } } 0 .. $#y ], 'x', 'y'), qw(slope correlation));
}

is(fit(2, 4, 5, 4, 5), '0.600 0.775', 'slope 6/10, and r = 6/sqrt(60)');
is(fit(9, undef, 5, 3), '-2.000 -1.000', 'a missing value is skipped');
is(fit(7, 7, 7), '0.000 none', 'a constant has no correlation');
is(percentile(99, 1 .. 1000), 990, 'percentile');

# Logs of 0.1 to 0.5: mean 0.3, standard error 0.070711, and t(4) = 2.7764
my $change = paired_change([ (10) x 5 ], [ map { 10 * exp($_ / 10) } 1 .. 5 ], 0.95);
is(sprintf('%.1f %.1f %.1f %s', @$change{qw(low_pct change_pct high_pct verdict)}),
	'10.9 35.0 64.3 higher', "Student's interval");

is(paired_change([ 100, 100 ], [ 95, 106 ], 0.99)->{verdict}, 'inconclusive', 'two noisy rounds show nothing');
is(paired_change([ (100) x 4 ], [ 99, 101, 99, 101 ], 0.99)->{verdict}, 'no measurable difference', 'four close ones do');

# The machine drifts by 30% between rounds, and by up to $noise within one.
sub share_of_verdicts
{
	my ($verdict, $noise, @speeds) = @_;
	my $found = 0;
	for (1 .. 500)
	{
		my @steps = map {
			my ($round, $drift) = ($_, 1 + rand 0.3);
			map { +{ variant => $_, round => $round, wait_events => {}, tps => $speeds[$_] * $drift * (1 - $noise + rand 2 * $noise) } }
			  0 .. $#speeds;
		} 1 .. 8;
		my $analysis = Sluice::Experiment::Analysis::analyze([ 0 .. $#speeds ], \@steps, []);
		$found++ if grep { $_->{tps}{verdict} =~ $verdict } @{ $analysis->{comparisons} };
	}
	return $found / 500;
}

srand 1;
cmp_ok(share_of_verdicts(qr/higher|lower/, 0.1, 100, 100), '<=', 0.03, 'identical variants');
cmp_ok(share_of_verdicts(qr/higher|lower/, 0.1, (100) x 6), '<=', 0.03, 'many identical variants');
cmp_ok(share_of_verdicts(qr/no measurable/, 0.03, 100, 100), '>=', 0.97, 'identical variants on a quiet machine');
cmp_ok(share_of_verdicts(qr/lower/, 0.1, 100, 80), '>=', 0.97, 'a slowdown of 20%');
cmp_ok(share_of_verdicts(qr/no measurable/, 0.5, 100, 80), '<=', 0.01, 'which noise may hide, but never denies');

my %disk = ('r/s' => 100, 'w/s' => 300, r_await => 1, w_await => 5, 'rMB/s' => 1, 'wMB/s' => 2, 'aqu-sz' => 0.5, util => 40);
my $iostat = { sysstat => { hosts => [ { statistics => [ { disk => [ map { +{ %disk, disk_device => $_ } } qw(sda sdb dm-0) ] } ] } ] } };
is(rounded(Sluice::Experiment::SystemMeter::parse_iostat(JSON::PP::encode_json($iostat)), qw(iops disk_mb_per_s await_ms queue_depth disk_util_pct)),
	'800.000 6.000 4.000 1.000 40.000', 'disks are summed, and volumes on them are not');

is(rounded(Sluice::Experiment::SystemMeter::parse_vmstat("procs cpu\n r b id wa\n 1 2 3 4\n 5 6 7 8\n"), qw(blocked_processes cpu_wait_pct)),
	'6.000 8.000', "vmstat's columns are found by their headings");

done_testing();

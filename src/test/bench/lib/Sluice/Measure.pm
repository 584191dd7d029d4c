# Clocks and summary statistics.
package Sluice::Measure;

use strict;
use warnings FATAL => 'all';
use Exporter 'import';
use Statistics::Descriptive;
use Time::HiRes qw(clock_gettime CLOCK_MONOTONIC);

our @EXPORT_OK = qw(now seconds sleep_until cpu_seconds median percentile error_pct);

sub now
{
	return clock_gettime(CLOCK_MONOTONIC);
}

sub seconds
{
	my ($work) = @_;
	my $start = now();
	$work->();
	return now() - $start;
}

sub sleep_until
{
	my ($deadline) = @_;
	my $remaining = $deadline - now();
	Time::HiRes::sleep($remaining) if $remaining > 0;
	return;
}

# The kernel's count for these processes, as clock_getcpuclockid(3) gives it
sub cpu_seconds
{
	my @pids = @_;
	my $total = 0;
	$total += clock_gettime(-8 * ($_ + 1) + 2) for @pids;
	return $total;
}

sub sample_of
{
	my @values = @_;
	my $sample = Statistics::Descriptive::Full->new;
	$sample->add_data(@values);
	return $sample;
}

sub median
{
	my @values = @_;
	return sample_of(@values)->median;
}

sub percentile
{
	my ($rank, @values) = @_;
	return scalar sample_of(@values)->percentile($rank);
}

sub error_pct
{
	my ($measured, $wanted) = @_;
	return 100 * ($measured / $wanted - 1);
}

1;

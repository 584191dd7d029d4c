# The monotonic clock, and the CPU clocks of processes.
package Sluice::Clock;

use strict;
use warnings FATAL => 'all';
use Exporter 'import';
use Time::HiRes qw(clock_gettime CLOCK_MONOTONIC);

our @EXPORT_OK = qw(now seconds sleep_until cpu_seconds);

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

1;

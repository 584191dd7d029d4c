# A control group of our own, v1 or v2, for comparison.
package Sluice::Cgroup;

use strict;
use warnings FATAL => 'all';
use Path::Tiny;

# A quota of so many cores with a period of 10 ms; undefined if not permitted.
sub with_cpu_quota
{
	my ($class, $cores) = @_;
	my $is_v1 = -e '/sys/fs/cgroup/cpu/cpu.cfs_quota_us';
	my $directory = path('/sys/fs/cgroup', $is_v1 ? 'cpu' : (), "sluice-bench-$$");
	my $quota_us = int($cores * 10_000);

	mkdir $directory or return;
	my $self = bless { directory => $directory }, $class;
	if ($is_v1)
	{
		$self->set('cpu.cfs_period_us', 10_000);
		$self->set('cpu.cfs_quota_us', $quota_us);
	}
	else
	{
		return unless $directory->child('cpu.max')->exists;
		$self->set('cpu.max', "$quota_us 10000");
	}
	return $self;
}

sub set
{
	my ($self, $file, $value) = @_;
	open my $handle, '>', $self->{directory}->child($file)
	  or die "could not open $file of the cgroup: $!\n";
	print {$handle} $value;
	close $handle or die "could not set $file of the cgroup: $!\n";
	return;
}

sub add
{
	my ($self, @pids) = @_;
	$self->set('cgroup.procs', $_) for @pids;
	return;
}

# It can be removed only once it is empty, and its processes are ours to end.
sub DESTROY
{
	my ($self) = @_;
	local ($?, $@, $!) = ($?, $@, $!);
	for (1 .. 30)
	{
		return if rmdir $self->{directory};
		kill 'TERM', $self->{directory}->child('cgroup.procs')->lines({ chomp => 1 });
		sleep 1;
	}
	warn "could not remove $self->{directory}: $!\n";
	return;
}

1;

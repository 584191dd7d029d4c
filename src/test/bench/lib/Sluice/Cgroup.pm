# A control group of our own, v1 or v2, for comparison.
package Sluice::Cgroup;

use strict;
use warnings FATAL => 'all';
use Path::Tiny;

# Takes the files to set under each version; undefined if not permitted.
sub new
{
	my ($class, $controller, $v1_files, $v2_files) = @_;
	my $is_v1 = -e "/sys/fs/cgroup/$controller/tasks";
	my $directory = path('/sys/fs/cgroup', $is_v1 ? $controller : (), "sluice-bench-$$");
	my %files = %{ $is_v1 ? $v1_files : $v2_files };

	# Under v2 there is one tree, so one cgroup serves all controllers.
	-d $directory or mkdir $directory or return;
	my $self = bless { directory => $directory }, $class;
	for my $file (sort keys %files)
	{
		return unless $directory->child($file)->exists;
		$self->set($file, $files{$file});
	}
	return $self;
}

# A quota of so many cores, with a period of 10 ms unless one is given
sub with_cpu_quota
{
	my ($class, $cores, $period_us) = @_;
	my $quota_us = int($cores * ($period_us //= 10_000));
	return $class->new(
		'cpu',
		{ 'cpu.cfs_period_us' => $period_us, 'cpu.cfs_quota_us' => $quota_us },
		{ 'cpu.max' => "$quota_us $period_us" });
}

# The kernel's idle class
sub with_idle_cpu
{
	my ($class) = @_;
	return $class->new('cpu', ({ 'cpu.idle' => 1 }) x 2);
}

sub with_memory_limit
{
	my ($class, $bytes) = @_;
	return $class->new('memory', { 'memory.limit_in_bytes' => $bytes }, { 'memory.max' => $bytes });
}

# Limit reads from the disk that holds this file.
sub with_read_limit
{
	my ($class, $file, $bytes_per_s) = @_;
	my $disk = qx{lsblk -ndo MAJ:MIN "\$(findmnt -no SOURCE -T \Q$file\E)"} =~ s/\s//gr;
	return $class->new(
		'blkio',
		{ 'blkio.throttle.read_bps_device' => "$disk $bytes_per_s" },
		{ 'io.max' => "$disk rbps=$bytes_per_s" });
}

# The filesystem cache that it holds, by the kernel's count
sub cached_bytes
{
	my ($self) = @_;
	my %counts = split ' ', $self->{directory}->child('memory.stat')->slurp;
	return $counts{active_file} + $counts{inactive_file};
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

sub take_out
{
	my ($self, $pid) = @_;
	$self->set('../cgroup.procs', $pid);
	return;
}

# It can be removed only once it is empty, and its processes are ours to end.
sub DESTROY
{
	my ($self) = @_;
	local ($?, $@, $!) = ($?, $@, $!);
	for (1 .. 30)
	{
		return if rmdir $self->{directory} or not -d $self->{directory};
		kill 'TERM', $self->{directory}->child('cgroup.procs')->lines({ chomp => 1 });
		sleep 1;
	}
	warn "could not remove $self->{directory}: $!\n";
	return;
}

1;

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

# Limit "read" or "write" on the disk that holds this file.  Under v1 that leaves
# out the kernel's own writeback.
sub with_disk_limit
{
	my ($class, $direction, $file, $bytes_per_s) = @_;
	my $self = $class->new('blkio', {}, {}) // return;
	$self->{disk} = qx{lsblk -ndo MAJ:MIN "\$(findmnt -no SOURCE -T \Q$file\E)"} =~ s/\s//gr;
	$self->{direction} = $direction;
	return unless grep { $self->{directory}->child($_)->exists } 'io.max', 'blkio.throttle.read_bps_device';
	$self->set_disk_limit($bytes_per_s);
	return $self;
}

sub with_read_limit
{
	my ($class, @arguments) = @_;
	return $class->with_disk_limit('read', @arguments);
}

sub set_disk_limit
{
	my ($self, $bytes_per_s) = @_;
	my ($disk, $direction) = @$self{qw(disk direction)};
	return $self->set('io.max', "$disk " . substr($direction, 0, 1) . "bps=$bytes_per_s")
	  if $self->{directory}->child('io.max')->exists;
	return $self->set("blkio.throttle.${direction}_bps_device", "$disk $bytes_per_s");
}

# What has passed that limit, by the kernel's count
sub disk_bytes
{
	my ($self) = @_;
	my ($disk, $direction) = @$self{qw(disk direction)};
	my $letter = substr $direction, 0, 1;
	my ($file) = grep { $_->exists } map { $self->{directory}->child($_) } 'io.stat', 'blkio.throttle.io_service_bytes';
	return $file->slurp_raw =~ /^$disk (?:$direction |.*\b${letter}bytes=)(\d+)/mi ? $1 : 0;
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

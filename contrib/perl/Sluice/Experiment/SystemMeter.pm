# This machine's figures for each second, from vmstat and iostat.
package Sluice::Experiment::SystemMeter;

use strict;
use warnings FATAL => 'all';
use IPC::Cmd qw(can_run);
use IPC::Run;
use JSON::PP qw(decode_json);
use List::Util qw(max sum0);
use Path::Tiny qw(tempdir);

our @FIGURES = qw(cpu_wait_pct blocked_processes iops disk_mb_per_s await_ms queue_depth disk_util_pct);

sub missing_programs
{
	return grep { !can_run($_) } qw(vmstat iostat);
}

sub start
{
	my ($class, $seconds) = @_;
	my $self = bless { directory => tempdir() }, $class;

	local $ENV{LC_ALL} = 'C';
	$self->{process} = IPC::Run::start(
		[ qw(vmstat -n 1), $seconds + 1 ], '>', "$self->{directory}/vmstat", '&',
		[ qw(iostat -dxmy -o JSON 1), $seconds ], '>', "$self->{directory}/iostat");
	return $self;
}

# vmstat's first line of numbers covers the time since boot.
sub parse_vmstat
{
	my ($text) = @_;
	my (undef, $headings, undef, @lines) = map { [split] } split /\n/, $text;
	return map {
		my %column;
		@column{@$headings} = @$_;
		+{ cpu_wait_pct => $column{wa} + 0, blocked_processes => $column{b} + 0 };
	} @lines;
}

sub sum_disks
{
	my @disks = @_ or return {};
	my $iops = sum0 map { $_->{'r/s'} + $_->{'w/s'} } @disks;
	my $waited_ms = sum0 map { $_->{'r/s'} * $_->{r_await} + $_->{'w/s'} * $_->{w_await} } @disks;

	return {
		iops => $iops,
		disk_mb_per_s => sum0(map { $_->{'rMB/s'} + $_->{'wMB/s'} } @disks),
		await_ms => $iops ? $waited_ms / $iops : undef,
		queue_depth => sum0(map { $_->{'aqu-sz'} } @disks),
		disk_util_pct => max(map { $_->{util} } @disks),
	};
}

# A volume or RAID set would count its disks' work a second time.
sub parse_iostat
{
	my ($text) = @_;
	return map { sum_disks(grep { $_->{disk_device} !~ /^(?:dm-|md|loop|zram|ram)/ } @{ $_->{disk} }) }
	  @{ decode_json($text)->{sysstat}{hosts}[0]{statistics} };
}

# One hash of figures for each second
sub finish
{
	my ($self) = @_;
	$self->{process}->finish or die "vmstat or iostat failed\n";
	delete $self->{process};

	my @processes = parse_vmstat($self->{directory}->child('vmstat')->slurp);
	my @disks = parse_iostat($self->{directory}->child('iostat')->slurp);
	return map { +{ %{ $processes[$_] }, %{ $disks[$_] } } } 0 .. $#processes;
}

sub DESTROY
{
	my ($self) = @_;
	local ($?, $@, $!) = ($?, $@, $!);
	$self->{process}->kill_kill(grace => 1) if $self->{process};
	return;
}

1;

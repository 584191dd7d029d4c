# A minimal Debian in a directory, where commands run in namespaces of their own.
#
# SLUICE_SCRATCH holds the original, "base", and the package.
package ScratchRoot;

use strict;
use warnings FATAL => 'all';
use IPC::Run;
use Path::Tiny;

my $scratch = path($ENV{SLUICE_SCRATCH} // die "run this with ./sluice test packaging\n");

# A minimal system has no "ip": this is SIOCSIFFLAGS with IFF_UP.
my $loopback_up = q{perl -e 'socket my $s, 2, 2, 0; ioctl $s, 0x8914, my $request = pack "a16 s x22", "lo", 1 or die $!'};

# The package is in its /out.
sub new
{
	my ($class, $name) = @_;
	my $root = $scratch->child($name);
	system('cp', '-a', $scratch->child('base'), $root) == 0 or die "could not copy the root";
	$root->child('etc/hosts')->spew("127.0.0.1 localhost\n");
	$root->child('out')->mkpath;
	$_->copy($root->child('out')) for $scratch->children(qr/\.deb$/);
	return bless { root => $root, environment => { PATH => '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' } }, $class;
}

sub file
{
	my ($self, $name) = @_;
	return $self->{root}->child($name);
}

# Whatever the script starts ends with it.
sub _run
{
	my ($self, $script, @namespaces) = @_;
	my $environment = $self->{environment};
	my $ok = IPC::Run::run(
		[ qw(unshare --mount --pid --ipc --fork --kill-child), @namespaces,
			'sh', '-ec', 'mount -t proc proc "$0/proc"; mount -t tmpfs tmpfs "$0/dev/shm"; exec chroot "$0" "$@"', "$self->{root}",
			qw(env -i), (map { "$_=$environment->{$_}" } keys %$environment), qw(bash -ec), $script ],
		'<', \undef, '>&', \my $output, IPC::Run::timeout(900));
	chomp $output;
	return ($ok ? 'ok' : 'failed') . ": $output";
}

# Returns "ok" or "failed", and after a colon the output.  There is no network
# but a loopback interface of its own.
sub run
{
	my ($self, $script) = @_;
	return $self->_run("$loopback_up\n$script", '--net');
}

# The same, able to reach Debian's archive
sub run_online
{
	my ($self, $script) = @_;
	return $self->_run($script);
}

1;

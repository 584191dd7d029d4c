# A scratch checkout with our scripts, and made-up releases for an upstream.
#
# The scripts find stubs for curl and apt-get, so they never use the network.
package Checkout;

use strict;
use warnings FATAL => 'all';
use IPC::Run;
use Path::Tiny;
use PostgreSQL::Test::Utils;

my $config = path(__FILE__)->realpath->parent(4)->child('config');

# Pins release 18.1, which has the given files.
sub new
{
	my ($class, %files) = @_;
	my $root = path(PostgreSQL::Test::Utils::tempdir())->absolute;
	my $self = bless { root => $root }, $class;

	$self->file($_)->mkpath for qw(config upstream stubs);
	system_or_bail('cp', $config->child($_), $self->file('config'))
	  for qw(as-server-user debian-source fetch-upstream meson packages PatchedFile.pm server source-tree);
	$self->file('src/patches/series')->touchpath;
	$self->stub($_, 'exit 1') for qw(curl apt-get);
	$self->pin('18.1', %files);
	return $self;
}

sub file
{
	my ($self, $name) = @_;
	return $self->{root}->child($name);
}

sub stub
{
	my ($self, $program, $script) = @_;
	$self->file("stubs/$program")->spew("#!/bin/sh\n$script\n");
	$self->file("stubs/$program")->chmod(0755);
	return;
}

sub tarball
{
	my ($self, $name, %files) = @_;
	my $directory = Path::Tiny->tempdir;

	$directory->child('postgresql', $_)->touchpath->spew($files{$_}) for keys %files;
	system_or_bail('tar', '-cjf', $self->file($name), '-C', $directory, 'postgresql');
	return $self->file($name);
}

# Returns the release's tarball, which is where a fetch would have left it.
sub pin
{
	my ($self, $version, %files) = @_;
	my $tarball = $self->tarball("upstream/postgresql-$version.tar.bz2", %files);

	$self->file('config/upstream-pin')
	  ->spew("version=$version\nsha256=", $tarball->digest('SHA-256'), "\n");
	return $tarball;
}

sub add_patch
{
	my ($self, $name, $file, $hunks) = @_;
	$self->file("src/patches/$name.patch")->spew("Why.\n\n--- a/$file\n+++ b/$file\n$hunks");
	$self->file('src/patches/series')->append("$name.patch\n");
	return;
}

# Returns "ok" or "failed", and after a colon any messages.
sub run
{
	my ($self, $script, @arguments) = @_;
	local $ENV{PATH} = $self->file('stubs') . ":$ENV{PATH}";
	delete local $ENV{SLUICE_TARBALL};

	my $ok = IPC::Run::run([ $self->file("config/$script") . '', @arguments ],
		'<', \undef, '>&', \my $output);
	return ($ok ? 'ok' : 'failed') . ($output eq '' ? '' : ": $output");
}

sub source_tree
{
	my ($self, @arguments) = @_;
	return $self->run('source-tree', @arguments);
}

1;

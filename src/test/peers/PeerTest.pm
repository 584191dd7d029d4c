# Helpers for tests with other people's programs.
#
# config/fetch-peers puts those in the directory that SLUICE_PEERS names.
package PeerTest;

use strict;
use warnings FATAL => 'all';
use Exporter 'import';
use Path::Tiny;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);

our @EXPORT = qw(peer private_installation installation_with node_with_extension example_from eventually);

sub peer
{
	my ($name) = @_;
	my $directory = ($ENV{SLUICE_PEERS} // '') . "/$name";
	plan skip_all => "config/fetch-peers has not fetched $name" unless -d $directory;
	return $directory;
}

# A copy of the build under test, to add files to
sub private_installation
{
	my $prefix = path(PostgreSQL::Test::Utils::tempdir())->absolute->child('installation');
	my ($bin) = run_command([qw(pg_config --bindir)]);
	system_or_bail('cp', '--archive', '--link', path($bin)->parent, $prefix);
	return "$prefix";
}

# Builds the extension as the manual says, and returns the installation that has it.
# The options are arguments for its configure script, if it has one, and for make.
sub installation_with
{
	my ($name, %options) = @_;
	my $original = peer($name);
	my $prefix = private_installation();
	my $source = PostgreSQL::Test::Utils::tempdir();
	my $pg_config = "PG_CONFIG=$prefix/bin/pg_config";

	system_or_bail('cp', '-RT', '--preserve=timestamps', $original, $source);
	command_ok([ 'env', '-C', $source, './configure', $pg_config, @{ $options{configure} } ], "$name configures")
	  if $options{configure};
	command_ok([ 'make', '-C', $source, $pg_config, @{ $options{make} // [] }, 'install' ], "$name builds and installs");
	return $prefix;
}

sub node_with_extension
{
	my ($name, @settings) = @_;
	my $node = PostgreSQL::Test::Cluster->new('main', install_path => installation_with($name));
	$node->init;
	$node->append_conf('postgresql.conf', $_) for @settings;
	$node->start;
	return $node;
}

# The one example on a page of the manual that matches the pattern
sub example_from
{
	my ($page, $pattern) = @_;
	my $text = path(__FILE__)->realpath->parent(4)->child('doc', $page)->slurp;
	my @examples = grep { $_ =~ $pattern } $text =~ /^```\w+\n(.*?)^```$/msg;
	die "$page has " . @examples . " examples that match $pattern" unless @examples == 1;
	return $examples[0];
}

sub eventually
{
	my ($what, $condition) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;
	until ($condition->())
	{
		die "timed out waiting until $what" if time > $deadline;
		usleep(200_000);
	}
	return;
}

1;

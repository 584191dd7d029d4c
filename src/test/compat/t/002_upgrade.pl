# pg_upgrade into Sluice, and data directories that are not its own.
#
# SLUICE_OLD may name the installation of an earlier release of Sluice.
use strict;
use warnings FATAL => 'all';
use CompatTest;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

use Digest::SHA;
use File::Find;

my $DEBIAN_15 = '/usr/lib/postgresql/15';
my $stock_prefix = stock_prefix();
chdir $PostgreSQL::Test::Utils::tmp_check or die "chdir: $!";

sub fill
{
	my ($node, $with_tablespace) = @_;
	$node->start;
	$node->safe_psql('postgres', "CREATE TABLESPACE space LOCATION '" . PostgreSQL::Test::Utils::tempdir() . "'")
	  if $with_tablespace;
	$node->safe_psql('postgres',
		'CREATE TABLE numbers ' . ($with_tablespace ? 'TABLESPACE space' : '') . ' AS SELECT generate_series(1, 10000) AS i');
	return $node;
}

sub has_data
{
	my ($node, $name) = @_;
	is($node->safe_psql('postgres', 'SELECT sum(i) FROM numbers'), 10000 * 10001 / 2, "$name: data");
	return;
}

sub upgrade
{
	my ($old, $mode) = @_;
	my $name = $old->name . " with $mode";
	my $new = new_node('from_' . $old->name);
	my @directories = map { $_->config_data('--bindir') } $old, $new;

	$old->stop;
	command_ok(
		[ qw(pg_upgrade --no-sync), $mode,
			'--old-datadir', $old->data_dir, '--new-datadir', $new->data_dir,
			'--old-bindir', $directories[0], '--new-bindir', $directories[1],
			'--old-port', $old->port, '--new-port', $new->port, '--socketdir', $new->host ],
		"pg_upgrade from $name");
	$new->start;
	has_data($new, $name);
	return $new;
}

sub fingerprint
{
	my ($directory) = @_;
	my $digest = Digest::SHA->new(256);
	find({ preprocess => sub { sort @_ }, wanted => sub { $digest->add($_)->addfile($_) if -f } }, $directory);
	return $digest->hexdigest;
}

sub catalog_version
{
	my ($node) = @_;
	return $node->safe_psql('postgres', 'SELECT catalog_version_no FROM pg_control_system()');
}

my $stock = fill(new_node('stock', $stock_prefix), 1);
$stock->stop;
my $before = fingerprint($stock->data_dir);
command_fails_like([ 'postgres', '-D', $stock->data_dir ], qr/incompatible with server.*CATALOG_VERSION_NO/s,
	'a stock data directory is refused');
is(fingerprint($stock->data_dir), $before, 'and left untouched');

for my $mode (qw(copy link))
{
	my $new = upgrade(fill(new_node("stock18_$mode", $stock_prefix), 1), "--$mode");
	is($new->safe_psql('postgres', 'CREATE RESOURCE GROUP g; SET edb_resource_group = g; SHOW edb_resource_group'),
		'g', "$mode: groups work afterwards");
	$new->stop;

  SKIP:
	{
		skip "no PostgreSQL 15 in $DEBIAN_15", 2 unless -x "$DEBIAN_15/bin/postgres";
		upgrade(fill(new_node("stock15_$mode", $DEBIAN_15), 1), "--$mode")->stop;
	}
}

my $current = new_node('current');
$current->start;
my $current_version = catalog_version($current);
$current->stop;

# Change this only once the test has passed with SLUICE_OLD set to the last release.
is($current_version, 202701042, 'the catalog version is the one that upgrades were tested for');

for my $mode (qw(copy link))
{
	my $old = new_node("sluice_$mode", $ENV{SLUICE_OLD});
	$old->start;
	my $same_format = catalog_version($old) == $current_version;
	$old->stop;

	# pg_upgrade cannot move tablespaces within one format, and need not.
	my $expected = groups_of(with_groups(fill($old, !$same_format)));
	if ($same_format)
	{
		$old->stop;
		$old->backup_fs_cold('cold');
		my $reopened = PostgreSQL::Test::Cluster->new("reopened_$mode");
		$reopened->init_from_backup($old, 'cold');
		$reopened->start;
		has_data($reopened, 'opened unchanged');
		is(groups_of($reopened), $expected, 'opened unchanged: groups');
		$reopened->stop;
	}
	is(groups_of(upgrade($old, "--$mode")), $expected, "$mode: groups are kept");
}

done_testing();

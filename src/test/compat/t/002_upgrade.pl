# pg_upgrade into Sluice, and data directories that are not its own.
#
# Earlier releases of Sluice come from config/fetch-peers.
use strict;
use warnings FATAL => 'all';
use CompatTest;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

use Digest::SHA;
use File::Find;

my ($packaged) = map { s,/bin/postgres$,,r } glob '/usr/lib/postgresql/1[0-8]/bin/postgres';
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
		skip "the system's own PostgreSQL is not installed", 2 unless $packaged;
		upgrade(fill(new_node("packaged_$mode", $packaged), 1), "--$mode")->stop;
	}
}

# pg_upgrade cannot move tablespaces within one format, and need not.
my $current = with_groups(fill(new_node('current'), 0));
my $current_version = catalog_version($current);
my $current_groups = groups_of($current);
is(groups_of(upgrade($current, '--copy')), $current_groups, 'within a release, groups are kept');

# Change this only with the last release of the old version in config/fetch-peers and below.
is($current_version, 202701042, 'the catalog version is the one that upgrades were tested for');

my %catalog_of = ('0.1' => 202506299, '0.2' => 202701041);
my @our_views = qw(edb_all_resource_groups pg_stat_resource_groups pg_stat_resource_group_activity
  pg_stat_buffer_cleaner edb_resource_group);

sub with_user_views
{
	my ($node) = @_;
	$node->safe_psql('postgres', "CREATE VIEW my_$_ AS SELECT * FROM $_") for @our_views;
	$node->safe_psql(
		'postgres', q{
		CREATE MATERIALIZED VIEW my_history AS SELECT * FROM pg_stat_resource_groups;
		CREATE VIEW my_aliases AS SELECT name, kind FROM pg_stat_resource_groups AS s(name, kind)});
	return $node;
}

sub user_views_of
{
	my ($node) = @_;

	# Running a view shows that it is sound, whatever its figures are.
	$node->safe_psql('postgres', "SELECT * FROM my_$_") for @our_views;
	return $node->safe_psql(
		'postgres', q{
		SELECT relname, attname, atttypid::regtype FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
		WHERE relname LIKE 'my\_%' AND attnum > 0 ORDER BY relname, attnum;
		SELECT group_name, cpu_rate_limit, dirty_rate_limit FROM my_edb_all_resource_groups ORDER BY 1;
		SELECT * FROM my_aliases WHERE name = 'select' AND kind = 'cpu';
		SELECT * FROM my_history ORDER BY 1, 2;
		SELECT has_table_privilege('tenant', 'pg_stat_resource_groups', 'SELECT')});
}

for my $release (sort keys %catalog_of)
{
	for my $mode (qw(copy link))
	{
	  SKIP:
		{
			my $prefix = ($ENV{SLUICE_PEERS} // '') . "/sluice-$release";
			skip "config/fetch-peers has not built Sluice $release", 5 unless -d $prefix;

			my $old = new_node("sluice_${release}_$mode" =~ tr/./_/r, $prefix);
			with_user_views(with_groups(fill($old, $catalog_of{$release} != $current_version)));
			is(catalog_version($old), $catalog_of{$release}, "$release has its own catalog version");

			my ($groups, $views) = (groups_of($old), user_views_of($old));
			my $new = upgrade($old, "--$mode");
			is(groups_of($new), $groups, "$release with $mode: groups are kept");
			is(user_views_of($new), $views, "$release with $mode: so are views on our views");
			$new->stop;
		}
	}
}

done_testing();

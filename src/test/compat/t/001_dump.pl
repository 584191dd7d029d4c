# Dumps, clients and logical replication between Sluice and stock.
use strict;
use warnings FATAL => 'all';
use CompatTest;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $stock = new_node('stock', stock_prefix());
my ($source, $target) = map { new_node($_) } qw(source target);
$_->start for $stock, $source, $target;
with_groups($source);
my $file = PostgreSQL::Test::Utils::tempdir() . '/dump.sql';

# Our programs are first in PATH.
sub dump_of
{
	my ($node, $program, @options) = @_;
	command_ok([ $program, '--no-sync', "--file=$file", '--dbname=' . $node->connstr('postgres'), @options ],
		"$program @options of " . $node->name);
	return slurp_file($file);
}

# The bootstrap superuser already exists, as in any restore of pg_dumpall.
sub errors_restoring
{
	my ($node) = @_;
	my (undef, undef, $errors) = $node->psql('postgres', "\\i $file", on_error_stop => 0);
	return join "\n", grep { /ERROR/ and !/role ".*" already exists|current user cannot be dropped/ } split /\n/, $errors;
}

my $expected = groups_of($source);

dump_of($source, 'pg_dumpall');
is(errors_restoring($target), '', 'a full dump restores');
is(groups_of($target), $expected, 'with every group, limit, comment and assignment');

$target->safe_psql('postgres', 'ALTER RESOURCE GROUP plain SET max_concurrency = 7');
like(dump_of($source, 'pg_dumpall', qw(--clean --if-exists --globals-only)),
	qr/^DROP RESOURCE GROUP IF EXISTS plain;/m, '--clean --if-exists');
errors_restoring($target);
is(groups_of($target), $expected, 'resets the groups that are there, and keeps database defaults');

my $empty = new_node('empty');
$empty->start;
is(errors_restoring($empty), '', 'and restores where there are none');
unlike(dump_of($source, 'pg_dumpall', '--tablespaces-only'), qr/RESOURCE GROUP/, '--tablespaces-only');
unlike(dump_of($source, 'pg_dumpall', qw(--globals-only --no-comments)), qr/COMMENT ON/, '--no-comments');

$empty->safe_psql('postgres', 'DROP RESOURCE GROUP plain CASCADE');
dump_of($source, 'pg_dump', '--create', '--dbname=' . $source->connstr('shop'));
is(errors_restoring($empty), '', 'pg_dump --create restores where the group is missing');
$empty->safe_psql('postgres', 'CREATE RESOURCE GROUP plain');
is($empty->safe_psql('shop', 'SHOW edb_resource_group'), 'plain', 'and the assignment holds once it is there');

unlike(dump_of($source, 'pg_dumpall', '--no-resource-groups'), qr/resource.group/i, '--no-resource-groups');
is(errors_restoring($stock), '', 'restores into stock');
is($stock->safe_psql('postgres', "SELECT proconfig FROM pg_proc WHERE proname = 'in_group'"),
	'{work_mem=6MB}', 'with other settings kept');

# A user's objects can have our OIDs and our names.
$source->safe_psql('postgres', 'CREATE DATABASE lookalikes');
$source->safe_psql(
	'lookalikes', q{
	SELECT lo_from_bytea(o, 'data') FROM unnest('{8700, 8749, 20000}'::oid[]) AS o;
	CREATE TABLE parent (i integer PRIMARY KEY) PARTITION BY LIST (i);
	CREATE TABLE pg_stat_buffer_cleaner PARTITION OF parent DEFAULT;
	ALTER INDEX pg_stat_buffer_cleaner_pkey RENAME TO pg_stat_resource_groups;
	INSERT INTO parent VALUES (1);
	VACUUM ANALYZE parent});
my @lookalikes = ('--dbname=' . $source->connstr('lookalikes'), qw(--statistics --restrict-key=key));
is( dump_of($source, 'pg_dump', @lookalikes, '--no-resource-groups'),
	dump_of($source, 'pg_dump', @lookalikes),
	'--no-resource-groups leaves out nothing that only looks like ours');

like(dump_of($stock, 'pg_dumpall', '--clean'), qr/CREATE ROLE tenant/, 'our pg_dumpall reads stock');
command_checks_all([ 'psql', '-X', '-d', $stock->connstr('postgres'), '-c', '\dRg' ],
	0, [qr/^$/], [qr/does not support resource groups/], 'our psql on stock');
$stock->command_like([ $stock->installed_command('pg_dumpall'), '--dbname=' . $source->connstr('postgres') ],
	qr/CREATE FUNCTION public.in_group/, "stock's pg_dumpall reads Sluice");
$stock->command_like([ $stock->installed_command('psql'), '-XAt', '-d', $source->connstr('postgres'), '-c', '\echo :SERVER_VERSION_NUM' ],
	qr/^18\d{4}$/, "stock's psql parses our version");

# Replication is exempt, even from a default that would stop anyone else.
for my $pair ([ $source, $stock ], [ $stock, $source ])
{
	my ($publisher, $subscriber) = @$pair;
	my $table = 'from_' . $publisher->name;
	$_->safe_psql('postgres', "CREATE TABLE $table (i integer)") for @$pair;
	$publisher->safe_psql('postgres', "CREATE PUBLICATION $table FOR TABLE $table");
	$subscriber->safe_psql('postgres',
		"CREATE SUBSCRIPTION $table CONNECTION '" . $publisher->connstr . " dbname=postgres' PUBLICATION $table");
	$subscriber->wait_for_subscription_sync($publisher, $table);
}
$source->safe_psql('postgres', 'ALTER RESOURCE GROUP plain SET dirty_rate_limit = 0.01, wal_rate_limit = 0.01, read_rate_limit = 0.01');
$source->restart;
local $ENV{PGOPTIONS} = '-cedb_resource_group=';
$source->safe_psql('postgres', 'INSERT INTO from_source SELECT generate_series(1, 10000)');
{
	local $ENV{PGOPTIONS} = '';
	$stock->safe_psql('postgres', 'INSERT INTO from_stock SELECT generate_series(1, 10000)');
	ok($stock->poll_query_until('postgres', 'SELECT count(*) = 10000 FROM from_source'), 'logical replication to stock');
}
ok($source->poll_query_until('postgres', 'SELECT count(*) = 10000 FROM from_stock'), 'and from stock');

done_testing();

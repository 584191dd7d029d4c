# pg_repack, which uses several connections, finishes in a group with one place.
use strict;
use warnings FATAL => 'all';
use PeerTest;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = node_with_extension('pg-repack');
$node->safe_psql(
	'postgres', q{
	CREATE EXTENSION pg_repack;
	CREATE TABLE bloated (i integer PRIMARY KEY, j integer UNIQUE);
	INSERT INTO bloated SELECT i, i FROM generate_series(1, 20000) i;
	CREATE RESOURCE GROUP g WITH (max_concurrency = 1, cpu_rate_limit = 0.5, wal_rate_limit = '5MB');
	CREATE ROLE repacker LOGIN SUPERUSER;
	ALTER ROLE repacker SET edb_resource_group = g});

my $size = "SELECT pg_relation_size('bloated')";
for my $jobs (0, 2)
{
	$node->safe_psql('postgres', 'UPDATE bloated SET j = -j');
	my $before = $node->safe_psql('postgres', $size);
	$node->command_ok(
		[ 'timeout', $PostgreSQL::Test::Utils::timeout_default, 'pg_repack',
			qw(--username=repacker --table=bloated), "--jobs=$jobs", 'postgres' ],
		"it finishes with --jobs=$jobs");
	cmp_ok($node->safe_psql('postgres', $size), '<', $before, 'the table has shrunk');
	is($node->safe_psql('postgres', 'SELECT count(*) FROM bloated'), 20000, 'and has its rows');
}
is($node->safe_psql('postgres', "SELECT waits > 0 FROM pg_stat_resource_groups WHERE resource = 'concurrency'"),
	't', 'its connections did queue');

done_testing();

# The dirty limit covers every way of writing relation pages.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

my $PAGES_PER_SECOND = 1000;

my $node = start_node(
	'main',
	'allow_in_place_tablespaces = on',
	'min_parallel_table_scan_size = 0',
	'max_parallel_maintenance_workers = 0',
	'maintenance_work_mem = 256MB');
$node->safe_psql(
	'postgres', qq{
	CREATE RESOURCE GROUP g WITH (dirty_rate_limit = @{[ $PAGES_PER_SECOND * 8.192 ]});
	CREATE TABLESPACE elsewhere LOCATION '';
	CREATE TABLE source AS
		SELECT i, point(i, i % 97) AS p, int4range(i, i + 1) AS r, ARRAY[i] AS a
		FROM generate_series(1, 30000) i;
	CREATE INDEX source_order ON source (i);
	CREATE MATERIALIZED VIEW refreshed AS SELECT p, r, a FROM source WITH NO DATA;
	CREATE TABLE noisy WITH (fillfactor = 10) AS
		SELECT string_agg(md5(i::text), '') AS noise FROM generate_series(1, 90000) i GROUP BY i / 30;
	CREATE TABLE toasted (value text STORAGE EXTERNAL);
	VACUUM (FREEZE, ANALYZE)});

my $file = PostgreSQL::Test::Utils::tempdir() . '/object';
append_to_file($file, join '', map { pack 'N', $_ * 2654435761 % 2**32 } 1 .. 800_000);

my $parallel = 'SET max_parallel_maintenance_workers = 2;';
my $index = "pg_relation_size('new_index')";
my $table = "pg_total_relation_size('source')";
my $database = "pg_database_size('template0') * 0.9";

# Bulk inserts extend a table by more pages than they fill, and zeros are free.
sub filled
{
	my ($relation) = @_;
	return "(SELECT count(DISTINCT (ctid::text::point)[0]) * 8192 FROM $relation)";
}

# A name, the statement, and the bytes that it has to write at the least
my @paths = (
	[ 'btree', 'CREATE INDEX new_index ON source (i) WITH (fillfactor = 20)', $index ],
	[ 'parallel btree', "$parallel CREATE INDEX new_index ON source (i) WITH (fillfactor = 20)", $index ],
	[ 'concurrent btree', 'CREATE INDEX CONCURRENTLY new_index ON source (i) WITH (fillfactor = 20)', $index ],
	[ 'hash', 'CREATE INDEX new_index ON source USING hash (i) WITH (fillfactor = 20)', $index ],
	[ 'sorted GiST', 'CREATE INDEX new_index ON source USING gist (p) INCLUDE (a, r)', $index ],
	[ 'buffered GiST', 'CREATE INDEX new_index ON source USING gist (r) WITH (buffering = on, fillfactor = 50)', $index ],
	[ 'SP-GiST', 'CREATE INDEX new_index ON source USING spgist (p) INCLUDE (a, r)', $index ],
	[ 'GIN', 'CREATE INDEX new_index ON source USING gin ((a || -i))', $index ],
	[ 'parallel GIN', "$parallel CREATE INDEX new_index ON source USING gin ((a || -i))", $index ],
	[ 'BRIN', 'CREATE INDEX new_index ON noisy USING brin (noise) WITH (pages_per_range = 1)', $index ],
	[ 'CLUSTER', 'CLUSTER source USING source_order', $table ],
	[ 'VACUUM FULL', 'VACUUM FULL source', $table ],
	[ 'table rewrite', 'ALTER TABLE source ALTER i TYPE bigint', '(' . filled('source') . " + pg_indexes_size('source'))" ],
	[ 'SET TABLESPACE', 'ALTER TABLE source SET TABLESPACE elsewhere', "pg_relation_size('source')" ],
	[ 'CREATE TABLE AS', 'CREATE TABLE copied AS TABLE source', filled('copied') ],
	[ 'materialized view', 'REFRESH MATERIALIZED VIEW refreshed', filled('refreshed') ],
	[ 'CREATE DATABASE, WAL_LOG', 'CREATE DATABASE logged TEMPLATE template0', $database ],
	[ 'CREATE DATABASE, FILE_COPY', 'CREATE DATABASE copied TEMPLATE template0 STRATEGY file_copy', $database ],
	[ 'CREATE DATABASE, cloned', 'SET file_copy_method = clone; CREATE DATABASE cloned TEMPLATE template0 STRATEGY file_copy', $database ],
	[ 'lo_import', "SELECT lo_import('$file')", -s $file ],
	[ 'lo_from_bytea', "SELECT lo_from_bytea(0, pg_read_binary_file('$file'))", -s $file ],
	[ 'TOAST', "INSERT INTO toasted VALUES (repeat('x', 4000000))", 4_000_000 ]);

for my $path (@paths)
{
	my ($name, $statement, $bytes) = @$path;
	$node->safe_psql('postgres', 'DROP INDEX IF EXISTS new_index; VACUUM FREEZE source');
	my $elapsed;
	my $run = sub {
		$elapsed = seconds(sub { $node->safe_psql('postgres', "SET edb_resource_group = g; $statement") });
	};
	$name =~ /^parallel/ ? uses_workers($node, $run, $name) : $run->();
	my $needed = $node->safe_psql('postgres', "SELECT $bytes / 8192.0 / $PAGES_PER_SECOND");

	cmp_ok($needed, '>', 0.25, "$name: writes enough to tell");
	cmp_ok($elapsed, '>=', $needed - 0.06, "$name: takes its time");
}

# These run long with no other chance to sleep; they must not borrow it all.
$node->safe_psql('postgres', 'ALTER RESOURCE GROUP g SET dirty_rate_limit = 0.01');
for my $path (@paths[ -3 .. -1 ])
{
	my ($name, $statement) = @$path;
	my $before = group_stat($node, 'g', 'dirty', 'used');
	my $session = spawn($node, "SET edb_resource_group = g; $statement");
	await_event($session, 'ResourceGroupDirty');
	cmp_ok(group_stat($node, 'g', 'dirty', 'used') - $before, '<', 200, "$name: stops early");
	signal_session($session, 'cancel');
	finish($session);
}

done_testing();

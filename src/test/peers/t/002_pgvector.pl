# pgvector's index builds are held to the CPU limit, and come out right.
use strict;
use warnings FATAL => 'all';
use PeerTest;
use ResGroupTest;
use Test::More;

my $LIMIT = 0.2;

my $node = node_with_extension('pgvector');
$node->safe_psql(
	'postgres', qq{
	CREATE EXTENSION vector;
	CREATE RESOURCE GROUP g WITH (cpu_rate_limit = $LIMIT, max_concurrency = 1);
	CREATE TABLE items AS SELECT i, ARRAY[i % 50, i / 50, 0]::vector(3) AS v FROM generate_series(0, 2499) i});

my $member = $node->background_psql('postgres');
my $pid = $member->query_safe(
	'SET edb_resource_group = g; SET enable_seqscan = off; SET max_parallel_maintenance_workers = 0; SELECT pg_backend_pid()');
my $nearest = "SELECT i FROM items ORDER BY v <-> '[7,9,0.1]' LIMIT 1";

for my $method (qw(hnsw ivfflat))
{
	my $before = process_cpu_seconds($pid);
	my $elapsed = seconds(sub { $member->query_safe("CREATE INDEX near ON items USING $method (v vector_l2_ops)") });
	cmp_ok(process_cpu_seconds($pid) - $before, '<=', $LIMIT * $elapsed + 0.02, "$method is built within the limit");
	like($member->query_safe("EXPLAIN $nearest"), qr/Index Scan using near/, 'and is used');
	is($member->query_safe($nearest), 9 * 50 + 7, 'and finds the nearest row');
	$member->query_safe('DROP INDEX near');
}

$member->query_safe(
	q{SET max_parallel_maintenance_workers = 2; ALTER TABLE items SET (parallel_workers = 2);
	SET min_parallel_table_scan_size = 0; CREATE INDEX ON items USING hnsw (v vector_l2_ops)});
is($member->query_safe($nearest), 9 * 50 + 7, 'so does an index that was built in parallel');
$member->quit;
cmp_ok(group_stat($node, 'g', 'cpu', 'waits'), '>', 0, 'the builds did sleep');

done_testing();

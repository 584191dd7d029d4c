# temp_space_limit counts spill files and temporary tables, and gives all back.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

my $node = start_node('main', "work_mem = '1MB'", 'max_parallel_workers_per_gather = 0', 'restart_after_crash = on');
$node->safe_psql(
	'postgres', q{
	CREATE RESOURCE GROUP g WITH (temp_space_limit = '10MB');
	CREATE RESOURCE GROUP other;
	CREATE UNLOGGED TABLE wide AS SELECT i, repeat(md5(i::text), 8) COLLATE "C" AS t FROM generate_series(1, 60000) i;
	ANALYZE wide});

my $exceeded = qr/53400: resource group "g" would exceed its "temp_space_limit" \(10240 kB\) by holding \d+ kB/;
my $six_mb = 'SELECT * FROM wide WHERE i <= 20000';

sub run
{
	my ($sql) = @_;
	return finish(spawn($node, "\\set VERBOSITY verbose\nSET edb_resource_group = g; $sql"));
}

sub held_kb
{
	my ($group) = @_;
	return group_stat($node, $group // 'g', 'temp_space', 'used');
}

# By the file system's count
sub files_kb
{
	my $bytes = 0;
	$bytes += -s for grep { -f } glob $node->data_dir . '/base/{pgsql_tmp/*,pgsql_tmp/*/*,*/t[0-9]*}';
	return $bytes / 1024;
}

my $parallel = 'SET max_parallel_workers_per_gather = 2; SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;';
my $hash_join = 'SET enable_mergejoin = off; SELECT count(*) FROM wide a JOIN wide b USING (t)';
like(run($_), $exceeded, "too large: $_")
  for 'SELECT count(*) FROM (SELECT t FROM wide ORDER BY t OFFSET 0) s', $hash_join, "$parallel $hash_join",
  'CREATE TEMP TABLE c AS TABLE wide', "CREATE TEMP TABLE c AS $six_mb; CREATE INDEX ON c (t)";
is(run("$six_mb ORDER BY t OFFSET 20000;" x 3), '', 'one spill after another fits');

my $session = $node->background_psql('postgres', on_error_stop => 0);
$session->query_safe('SET edb_resource_group = g');
for my $step (
	"CREATE TEMP TABLE c AS $six_mb",
	'DELETE FROM c WHERE i > 5000; VACUUM c',
	'CREATE INDEX ON c (i)',
	'VACUUM FULL c',
	'BEGIN; TRUNCATE c',
	'ROLLBACK',
	'BEGIN; SAVEPOINT s; CREATE TEMP TABLE d AS TABLE c; ROLLBACK TO s',
	"DECLARE k CURSOR WITH HOLD FOR $six_mb; COMMIT",
	'CLOSE k; DROP TABLE c',
	"CREATE TEMP TABLE e (LIKE wide) ON COMMIT DELETE ROWS; INSERT INTO e $six_mb",
	"$parallel $hash_join WHERE a.i < 9000 AND b.i < 9000",
	"DISCARD TEMP; CREATE TEMP TABLE c AS $six_mb")
{
	$session->query_safe($step);
	is(held_kb(), int files_kb(), "as the file system says, after $step");
}

cmp_ok(held_kb(), '>', 5000, 'a session holds a table');
like(run("CREATE TEMP TABLE c AS $six_mb"), $exceeded, 'and another cannot make the like');
$session->query_safe('SET edb_resource_group = other');
is(run("CREATE TEMP TABLE c AS $six_mb"), '', 'until the first has left');
cmp_ok(held_kb('other'), '>', 5000, 'and taken its table along');
$session->quit;
await($node, "sum(used) = 0 FROM pg_stat_resource_groups WHERE resource = 'temp_space'");
pass('an exit gives all back');

$node->safe_psql('postgres', 'ALTER RESOURCE GROUP other SET temp_space_limit = 100');
uses_workers(
	$node,
	sub {
		$session = $node->background_psql('postgres', on_error_stop => 0);
		$session->query("SET edb_resource_group = other; $parallel $hash_join");
		like($session->{stderr}, qr/"other" would exceed/, 'a parallel join fails');
		is(held_kb('other'), 0, 'and gives back the files that its workers shared');
		$session->quit;
	},
	'join');

my $victim = spawn($node, "SET edb_resource_group = g; CREATE TEMP TABLE c AS $six_mb; SELECT pg_sleep(3600)");
await_event($victim, 'PgSleep');
my $offset = -s $node->logfile;
kill 'KILL', $node->safe_psql('postgres', "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
finish($victim);
$node->wait_for_log(qr/ready to accept connections/, $offset);
is(held_kb(), 0, 'so does a crash');

done_testing();

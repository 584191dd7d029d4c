# The background writer does the writing, within its settings, and says so.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;
$node->append_conf('postgresql.conf', "shared_buffers = 16MB\nmax_connections = 10\nautovacuum = off\nlog_statement = none");
$node->start;
$node->safe_psql('postgres', 'CREATE TABLE pages (i integer, pad char(500)) WITH (fillfactor = 10)');

sub hibernates
{
	return $node->poll_query_until('postgres',
		"SELECT wait_event = 'BgwriterHibernate' FROM pg_stat_activity WHERE backend_type = 'background writer'");
}

sub measure
{
	my ($sql, $result) = @_;
	$node->safe_psql('postgres', 'CHECKPOINT');
	hibernates() or die 'the background writer stays awake';
	$node->safe_psql('postgres', "SELECT pg_stat_reset_shared(); $sql; SELECT pg_stat_force_next_flush()");
	hibernates() or die 'the background writer stays awake';
	return $node->safe_psql('postgres', "SELECT $result FROM pg_stat_buffer_cleaner");
}

sub pages_per_write
{
	my ($condition) = @_;
	return "(SELECT sum(write_bytes) / 8192 / sum(writes) FROM pg_stat_io WHERE object = 'relation' AND $condition)";
}

my $small = "INSERT INTO pages SELECT generate_series(1, 500), ''";
my $bulk = "INSERT INTO pages SELECT generate_series(1, 10000), ''";

# The pauses let a cleaner that a busy machine has held up keep pace.
my $paced = q{DO $$ BEGIN FOR i IN 1..200 LOOP
	INSERT INTO pages SELECT generate_series(1, 50), ''; PERFORM pg_sleep(0.01); END LOOP; END $$};

ok(hibernates(), 'it hibernates on an idle server');
is(measure("$small; UPDATE pages SET i = -i; UPDATE pages SET i = -i", 'pages_written'),
	0, 'it writes nothing while the data fits the pool');
ok($node->poll_query_until('postgres', 'SELECT allocation_rate = 0 FROM pg_stat_buffer_cleaner'),
	'the allocation rate returns to zero');

cmp_ok(measure($paced, 'cleaner_pct'), '>', 90, 'it writes nearly all victims');
is( $node->safe_psql(
		'postgres', q{
		SELECT pages_written = (SELECT buffers_clean FROM pg_stat_bgwriter),
			pages_written = (SELECT sum(write_bytes) / 8192 FROM pg_stat_io
				WHERE backend_type = 'background writer' AND object = 'relation'),
			dirty_victims >= (SELECT sum(writes) FROM pg_stat_io
				WHERE backend_type = 'client backend' AND object = 'relation'),
			wakeups > 0, pages_per_write > 4, reserve_target > 0
		FROM pg_stat_buffer_cleaner}),
	't|t|t|t|t|t',
	'its view agrees with the stock ones');

cmp_ok(measure("$small; CHECKPOINT", pages_per_write("backend_type = 'checkpointer'")),
	'>', 4, 'checkpoints combine writes');
cmp_ok(measure('CREATE TABLE copied WITH (fillfactor = 10) AS TABLE pages', pages_per_write("context = 'bulkwrite'")),
	'>', 4, 'so do rings');

$node->append_conf('postgresql.conf', 'bgwriter_lru_maxpages = 0');
$node->restart;
is(measure($bulk, 'pages_written, dirty_victims > 0'), '0|t', 'bgwriter_lru_maxpages = 0 turns it off');

$node->append_conf('postgresql.conf', 'bgwriter_lru_maxpages = 50');
$node->restart;
is( measure(
		$paced,
		'pages_written BETWEEN 1 AND 50 * (2 + extract(epoch FROM now() - stats_reset) / 0.2),
		 (SELECT maxwritten_clean > 0 FROM pg_stat_bgwriter)'),
	't|t',
	'and another value caps each bgwriter_delay');

done_testing();

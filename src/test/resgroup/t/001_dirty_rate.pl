# The dirty rate limit holds, however the pages are dirtied.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

my $node = start_node('main');

# 8192 kB/s is 1000 pages a second.
$node->safe_psql('postgres',
	'CREATE RESOURCE GROUP g WITH (dirty_rate_limit = 8192)');
my $join = 'SET edb_resource_group = g;';

sub in_group
{
	my @scripts = @_;
	return sub {
		is(finish($_), '', 'no error')
		  for map { spawn($node, "$join $_") } @scripts;
	};
}

takes_about(1, in_group(insert_pages(1000)), 'one writer');
takes_about(2, in_group((insert_pages(250)) x 8), 'eight writers share');
takes_at_least(
	1,
	in_group("INSERT INTO pages VALUES (1, '');\n" x 1000),
	'one-row transactions');
takes_about(
	1,
	in_group("COPY pages (pad) FROM STDIN;\n" . "a\n" x 1000 . "\\.\n"),
	'COPY');
takes_at_least(
	0.5,
	in_group(
		q{DO $$ BEGIN FOR i IN 1..500 LOOP
			INSERT INTO pages VALUES (1, ''); ROLLBACK; END LOOP; END $$}),
	'transactions that roll back');

$node->safe_psql('postgres',
	'TRUNCATE pages;' . insert_pages(1000) . 'CHECKPOINT');
takes_at_least(1, in_group('SELECT count(*) FROM pages'), 'hint bits');

$node->safe_psql('postgres',
	'TRUNCATE pages;' . insert_pages(1000) . 'CHECKPOINT');
my $parallel_scan = in_group(
	q{SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0; SET cpu_tuple_cost = 1;
	SET parallel_leader_participation = off; SELECT count(*) FROM pages});
uses_workers($node, sub { takes_at_least(1, $parallel_scan, 'parallel workers share the limit') },
	'parallel scan');

# Ten pages a second: the time to connect is no longer what paces the test.
$node->safe_psql('postgres',
	'ALTER RESOURCE GROUP g SET dirty_rate_limit = 81.92');
takes_at_least(
	1,
	sub {
		$node->safe_psql('postgres', $join . insert_pages(1)) for 1 .. 10;
	},
	'connections that come and go');

# Each failure dirties a page of the table before the index refuses the row.
$node->safe_psql(
	'postgres', q{
	CREATE TABLE taken (i integer PRIMARY KEY, pad char(500)) WITH (fillfactor = 10);
	INSERT INTO taken VALUES (1, '')});
takes_at_least(
	0.9,
	sub {
		$node->psql(
			'postgres',
			$join . "INSERT INTO taken VALUES (1, '');" x 10,
			on_error_stop => 0);
	},
	'statements that fail');

# A deferred trigger works after its statement has ended.
$node->safe_psql(
	'postgres', q{
	ALTER RESOURCE GROUP g SET dirty_rate_limit = 8192;
	CREATE TABLE lever ();
	CREATE FUNCTION dirty_pages() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN INSERT INTO pages SELECT generate_series(1, 500), ''; RETURN NULL; END $$;
	CREATE CONSTRAINT TRIGGER late AFTER INSERT ON lever INITIALLY DEFERRED
		FOR EACH ROW EXECUTE FUNCTION dirty_pages()});
takes_at_least(
	1.3,
	sub {
		$node->safe_psql('postgres', "$join INSERT INTO lever DEFAULT VALUES") for 1 .. 4;
	},
	'work at commit, with a new connection each time');
$node->safe_psql('postgres', 'ALTER RESOURCE GROUP g RESET ALL');

$node->safe_psql('postgres',
	'ALTER RESOURCE GROUP g SET dirty_rate_limit = 0.01');
my $sleeper = spawn($node, $join . insert_pages(1));
await_event($sleeper, 'ResourceGroupDirty');
is($node->safe_psql('postgres', "$join SELECT 1"),
	1, 'a member that dirties nothing is not held up');
signal_session($sleeper, 'terminate');
finish($sleeper);

# The page that the terminated session owes now takes a second.
takes_at_least(
	1.5,
	sub {
		$node->safe_psql('postgres',
			"ALTER RESOURCE GROUP g SET dirty_rate_limit = 8.192; $join"
			  . insert_pages(1));
	},
	'debt survives a disconnect and a change of limit');

$node->safe_psql(
	'postgres', q{
	ALTER RESOURCE GROUP g SET dirty_rate_limit = 0.01;
	ALTER SYSTEM SET edb_resource_group = g;
	ALTER SYSTEM SET autovacuum = on;
	ALTER SYSTEM SET autovacuum_naptime = 1;
	CREATE TABLE garbage AS SELECT generate_series(1, 10000) AS i;
	DELETE FROM garbage;
	CHECKPOINT;
	ALTER ROLE CURRENT_USER SET edb_resource_group = '';
	SELECT pg_reload_conf();});
ok( $node->poll_query_until(
		'postgres', "SELECT pg_relation_size('garbage') = 0"),
	'autovacuum is exempt');

done_testing();

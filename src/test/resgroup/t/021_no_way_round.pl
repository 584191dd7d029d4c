# Ways round a limit that once were open.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

my $node = start_node('main', 'wal_level = logical', 'io_method = worker', 'shared_buffers = 16MB');
$node->safe_psql(
	'postgres', q{
	CREATE RESOURCE GROUP g WITH (dirty_rate_limit = 819.2);
	CREATE ROLE tenant LOGIN REPLICATION CREATEDB;
	ALTER ROLE tenant SET edb_resource_group = g;
	GRANT CREATE ON SCHEMA public TO PUBLIC;
	CREATE TABLE small ()});

my $insert = insert_pages(200) =~ s/;//r;
takes_at_least(
	2,
	sub {
		is( finish(
				spawn(
					$node, "SET edb_resource_group = g;\n\\startpipeline\nVACUUM small \\bind \\sendpipeline\n"
					  . "$insert \\bind \\sendpipeline\n\\endpipeline")),
			'', 'a pipeline with VACUUM runs');
	},
	'and what follows the VACUUM is throttled');

replace_limits($node, 'wal_rate_limit = 5');
takes_at_least(1, sub { finish(spawn($node, "NOTIFY channel;\n" x 200, 'user=tenant')) },
	'commits that take no snapshot');

replace_limits($node, 'dirty_rate_limit = 819.2');
takes_at_least(1, sub { finish(spawn($node, 'IDENTIFY_SYSTEM;' . insert_pages(100), 'user=tenant replication=database')) },
	'SQL on a replication connection');

$node->safe_psql('postgres', 'CREATE TABLE shipped (i integer); GRANT SELECT ON shipped TO tenant;
	INSERT INTO shipped SELECT generate_series(1, 100000); CREATE PUBLICATION everything FOR TABLE shipped; CHECKPOINT');
my $subscriber = start_node('subscriber');
$subscriber->safe_psql('postgres', 'CREATE TABLE shipped (i integer)');
$subscriber->safe_psql('postgres',
	"CREATE SUBSCRIPTION everything CONNECTION '@{[ $node->connstr ]} dbname=postgres user=tenant' PUBLICATION everything");
await($node, "EXISTS (SELECT FROM pg_stat_activity WHERE query LIKE 'COPY%' AND wait_event = 'ResourceGroupDirty')");
replace_limits($node, 'max_concurrency = 1');
$subscriber->wait_for_subscription_sync($node, 'everything');
is($subscriber->safe_psql('postgres', 'SELECT count(*) FROM shipped'), 100000, "a subscription's first copy is throttled");

replace_limits($node, 'cpu_rate_limit = 0.000001');
$node->safe_psql('postgres', 'INSERT INTO shipped SELECT generate_series(1, 100000)');
ok($subscriber->poll_query_until('postgres', 'SELECT count(*) = 200000 FROM shipped'), 'but not the stream');
$subscriber->stop;

replace_limits($node, 'cpu_rate_limit = 0.1');
$node->safe_psql('postgres', insert_pages(10000) . 'VACUUM FREEZE pages; CHECKPOINT');
my $reader = $node->background_psql('postgres', extra_params => [ '-U', 'tenant' ]);
my @workers = split ' ', $node->safe_psql('postgres', "SELECT pid FROM pg_stat_activity WHERE backend_type = 'io worker'");
my $pid = $reader->query_safe('SET max_parallel_workers_per_gather = 0; SELECT pg_backend_pid()');
my %before = map { $_ => process_cpu_seconds($_) } @workers, $pid;
my $elapsed = seconds(sub { $reader->query_safe('SELECT count(*) FROM pages;' x 5) });
my $own = process_cpu_seconds($pid) - $before{$pid};
my $of_workers = 0;
$of_workers += process_cpu_seconds($_) - $before{$_} for @workers;
cmp_ok($of_workers, '>', 0.05, 'the I/O workers do much of a scan');
cmp_ok($own + $of_workers, '<=', 0.1 * $elapsed + 0.02, 'and their CPU time counts');
$reader->quit;

replace_limits($node, 'dirty_rate_limit = 0.01');
$node->safe_psql(
	'postgres', q{
	CREATE FUNCTION costly(i integer) RETURNS integer LANGUAGE plpgsql IMMUTABLE
		AS 'BEGIN PERFORM public.test_lump(100); RETURN i; END';
	ALTER SYSTEM SET autovacuum = on;
	ALTER SYSTEM SET autovacuum_naptime = 1;
	ALTER TABLE pages SET (autovacuum_enabled = off)});
$node->reload;
my $held = "FROM pg_stat_activity WHERE backend_type = 'autovacuum worker' AND wait_event = 'ResourceGroupDirty'";
for my $case (
	[ 'an expression index', 'CREATE INDEX ON owned (costly(i))' ],
	[ 'a partial index', 'CREATE INDEX ON owned (i) WHERE costly(i) > 0' ],
	[ 'extended statistics', 'CREATE STATISTICS ON costly(i) FROM owned' ],
	[ 'a range type', q{
		CREATE FUNCTION distance(a integer, b integer) RETURNS float8 LANGUAGE sql IMMUTABLE RETURN costly(a) - b;
		CREATE TYPE span AS RANGE (subtype = integer, subtype_diff = distance);
		ALTER TABLE owned ADD s span DEFAULT span(1, 2)} ],
	[ 'an owner that the tenant belongs to', 'CREATE INDEX ON owned (costly(i)); CREATE ROLE team ROLE tenant', 'team' ],
	[ 'a BRIN index', 'CREATE INDEX ON owned USING brin (costly(i)) WITH (pages_per_range = 1);
		ALTER TABLE owned SET (autovacuum_analyze_threshold = 1000000)' ])
{
	my ($name, $sql, $owner) = (@$case, 'tenant');
	$node->safe_psql('postgres', "CREATE TABLE owned (i integer); $sql; ALTER TABLE owned OWNER TO $owner;
		INSERT INTO owned SELECT generate_series(1, 2000)");
	ok($node->poll_query_until('postgres', "SELECT EXISTS (SELECT $held AND query LIKE '%owned')"),
		"autovacuum is in the owner's group for $name");
	$node->safe_psql('postgres', 'DROP TABLE owned') unless $name =~ /BRIN/;
}

for my $table (qw(more_owned most_owned))
{
	$node->safe_psql('postgres', "CREATE TABLE $table (i integer); CREATE INDEX ON $table (costly(i));
		ALTER TABLE $table OWNER TO tenant; INSERT INTO $table SELECT generate_series(1, 2000)");
}
$node->safe_psql('postgres', 'CREATE TABLE innocent AS SELECT generate_series(1, 2000) AS i');
await($node, "(SELECT autoanalyze_count > 0 FROM pg_stat_user_tables WHERE relname = 'innocent')");
is($node->safe_psql('postgres', "SELECT count(*) $held"), 1, 'but leaves most workers to other tables');
replace_limits($node, 'max_concurrency = 0');
ok($node->poll_query_until('postgres', "SELECT count(*) = 3 FROM pg_stat_user_tables
	WHERE relname ~ '^(more_|most_)owned' AND autoanalyze_count > 0 OR relname = 'owned' AND autovacuum_count > 0"),
	'and comes back for the rest');

$node->safe_psql('postgres', 'ALTER ROLE tenant RESET edb_resource_group');
for my $alter ('ALTER DATABASE postgres', 'ALTER ROLE tenant IN DATABASE postgres')
{
	my @as_tenant = (extra_params => [ '-U', 'tenant' ]);
	$node->safe_psql('postgres', "$alter SET edb_resource_group = g");
	$node->safe_psql('postgres', 'CREATE DATABASE refuge', @as_tenant);
	is($node->safe_psql('refuge', 'SHOW edb_resource_group', @as_tenant), 'g', "$alter: a new database is no refuge");
	$node->safe_psql('postgres', "DROP DATABASE refuge; $alter RESET edb_resource_group");
}

# A reload reaches whatever is running, and whatever it chose when it was free.
sub configure
{
	my ($group) = @_;
	$node->append_conf('postgresql.conf', "edb_resource_group = '$group'");
	$node->reload;
	return;
}

$node->safe_psql('postgres', 'CREATE RESOURCE GROUP slow WITH (cpu_rate_limit = 0.000001);
	CREATE RESOURCE GROUP open; GRANT SELECT ON pages TO PUBLIC');
$node->restart;
my $loop = 'DO $$ BEGIN LOOP END LOOP; END $$';
for my $case (
	[ 'a running statement', $loop ],
	[ 'a session that connected with an empty group', $loop, 'options=-cedb_resource_group=' ],
	[ 'a session that chose another', "SET edb_resource_group = open; $loop" ],
	[ 'parallel workers', 'SET debug_parallel_query = on; SELECT count(test_spin(100)) FROM pages' ])
{
	my ($name, $sql, $options) = @$case;
	my $session = spawn($node, $sql, 'user=tenant ' . ($options // ''));
	my $its = "FROM pg_stat_activity WHERE application_name = '$session->{name}'";
	await($node, "EXISTS (SELECT $its AND " . ($name =~ /parallel/ ? 'leader_pid IS NOT NULL)' : "query LIKE 'DO%')"));
	configure('slow');
	await_event($session, 'ResourceGroupCpu');
	configure('');
	ok($node->poll_query_until('postgres', "SELECT NOT EXISTS (SELECT $its AND wait_event = 'ResourceGroupCpu')"),
		"a reload reaches $name, and the next one frees it");
	release($session);
}

done_testing();

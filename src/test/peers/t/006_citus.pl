# Groups on a Citus coordinator and its workers, set up as the manual says.
use strict;
use warnings FATAL => 'all';
use PeerTest;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

# Unoptimized, it builds in a third of the time.
my $prefix = installation_with('citus', configure => ['CFLAGS=-O0'], make => [qw(-j2 with_llvm=no)]);

my ($core) = slurp_file('/proc/self/status') =~ /^Cpus_allowed_list:\s*(\d+)/m;
system_or_bail(qw(taskset --cpu-list --pid), $core, $$);

sub citus_node
{
	my ($name) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name, install_path => $prefix);
	$node->init(allows_streaming => 'logical');
	$node->append_conf('postgresql.conf', $_)
	  for 'shared_preload_libraries = citus', "listen_addresses = '127.0.0.1'", "citus.local_hostname = '127.0.0.1'",
	  'citus.enable_statistics_collection = off', 'ssl = off', "citus.node_conninfo = 'sslmode=disable'",
	  'max_connections = 60', 'shared_buffers = 32MB', 'autovacuum = off', 'log_statement = none';
	$node->start;
	$node->safe_psql('postgres', 'CREATE EXTENSION citus');
	return $node;
}

my ($coordinator, $first, $second) = map { citus_node($_) } qw(coordinator first second);

sub sql { my ($script) = @_; return $coordinator->safe_psql('postgres', $script) }
sub on_all_nodes { my ($command) = @_; return sql("CALL on_all_nodes(\$\$$command\$\$)") }
sub at { my ($node) = @_; return "'127.0.0.1', " . $node->port }

sub sql_as
{
	my ($role, $script) = @_;
	return $coordinator->safe_psql('postgres', $script, extra_params => [ '-U', $role ],
		timeout => $PostgreSQL::Test::Utils::timeout_default);
}

sql('SELECT citus_set_coordinator_host(' . at($coordinator) . '); SELECT citus_add_node(' . at($first) . ')');
sql(example_from('citus.md', qr/CREATE PROCEDURE/));
sql('CREATE ROLE batch LOGIN; CREATE ROLE app LOGIN; CREATE ROLE loader LOGIN; CREATE ROLE analyst LOGIN');
sql(example_from('citus.md', qr/GROUP nightly/));
sql(example_from('citus.md', qr/propagate_set_commands/));
on_all_nodes($_)
  for 'CREATE RESOURCE GROUP slow WITH (dirty_rate_limit = 409.6)',
  'CREATE RESOURCE GROUP tenant WITH (per = key, dirty_rate_limit = 0.001)',
  'CREATE RESOURCE RULE analysts WHEN role = analyst THEN MOVE TO slow';
sql('ALTER ROLE loader SET edb_resource_group = slow; ALTER ROLE app SET edb_resource_group = tenant');

$first->safe_psql('postgres', 'CREATE RESOURCE GROUP taken');
like(($coordinator->psql('postgres', "CALL on_all_nodes('CREATE RESOURCE GROUP taken')"))[2],
	qr/failed on some nodes.*"taken" already exists/s, "a worker's failure is reported");

{
	local @ENV{qw(coordinator new_node)} = map { $_->connstr('postgres') } $coordinator, $second;
	my (undef, $errors) = run_command([ 'bash', '-c', example_from('citus.md', qr/pg_dumpall/) ]);
	like($errors, qr/\AERROR:  role "\S+" already exists\z/, 'a new node gets the groups');
}
sql('SELECT citus_add_node(' . at($second) . ')');
sql(q{
	CREATE TABLE orders (tenant integer, pad char(500)) WITH (fillfactor = 10);
	ALTER TABLE orders REPLICA IDENTITY FULL;
	SELECT create_distributed_table('orders', 'tenant', shard_count => 8);
	GRANT ALL ON orders TO PUBLIC});

sub tenant_on
{
	my ($node) = @_;
	return sql("SELECT min(i) FROM generate_series(1, 100) i JOIN citus_shards
		ON shardid = get_shard_id_for_distribution_column('orders', i) WHERE nodeport = " . $node->port);
}

# A row a page
sub insert_for
{
	my ($tenant, $pages) = @_;
	return "INSERT INTO orders SELECT $tenant, '' FROM generate_series(1, $pages);";
}

for my $worker ($first, $second)
{
	my ($name, $tenant) = ($worker->name, tenant_on($worker));
	takes_at_least(1, sub { sql_as('loader', insert_for($tenant, 50)) }, "an assignment holds on the $name worker");
	takes_at_least(1, sub { sql_as('analyst', insert_for($tenant, 50)) }, 'and so does a rule');
	cmp_ok(group_stat($worker, 'slow', 'dirty', 'waits'), '>', 0, 'which slept there');
}

# A client of the worker, outside any group, wants its one core.
{
	my $client = spawn($second, 'DO $$ BEGIN LOOP END LOOP; END $$');
	my $job = spawn($coordinator,
		'SELECT count(*) FROM orders a, orders b, orders c, orders d, orders e, orders f WHERE '
		  . join(' AND ', map { "$_.tenant = " . tenant_on($second) } 'a' .. 'f'),
		'user=batch');
	await($second, "EXISTS (SELECT FROM pg_stat_activity WHERE usename = 'batch' AND state = 'active')");
	ok($second->poll_query_until('postgres',
			"SELECT EXISTS (SELECT FROM pg_stat_activity WHERE usename = 'batch' AND wait_event = 'ResourceGroupYield')"),
		'background work yields on a worker');
	release($client);
	sql("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE usename = 'batch'");
	like(finish($job), qr/canceling statement/, 'and is cancelled from the coordinator');
}

# With a limit this low, a tenant that has written once never writes again.
{
	my $tenant = tenant_on($second);
	my $keyed = sub { "BEGIN; SET LOCAL resource_group_key = '$_[0]'; $_[1] COMMIT;" };
	my $seen = "SELECT DISTINCT current_setting('resource_group_key' || left(pad, 0)) FROM orders WHERE tenant = $tenant;";

	is(sql_as('app', $keyed->('a', $seen)), 'a', "a tenant's key reaches the worker");
	is(sql_as('app', $keyed->('a', $seen) . $keyed->('b', $seen) . $seen), "a\nb\n", 'and lasts for one transaction');
	is(sql_as('app', "BEGIN; SELECT set_config('resource_group_key', 'a', true); $seen COMMIT"), "a\n", 'set_config() does not');
	is(sql_as('app', 'BEGIN; SET LOCAL edb_resource_group = slow;' . $seen =~ s/resource_group_key/edb_resource_group/r . 'COMMIT'),
		'slow', 'the choice of a group does');
	like(sql_as('app', example_from('citus.md', qr/^BEGIN;/m)), qr/^\d+$/, "the manual's example runs");

	my $writer = spawn($coordinator, $keyed->('a', insert_for($tenant, 20)), 'user=app');
	await($second, "EXISTS (SELECT FROM pg_stat_activity WHERE usename = 'app' AND wait_event = 'ResourceGroupDirty')");
	is(sql_as('app', $keyed->('b', $seen)), 'b', 'a tenant in debt there does not hold up another');
	on_all_nodes('ALTER RESOURCE GROUP tenant RESET dirty_rate_limit');
	is(finish($writer), '', 'and a new limit reaches it');
}

# Citus opens a connection for each shard, and holds them all until the commit.
on_all_nodes('ALTER RESOURCE GROUP slow RESET ALL');
on_all_nodes('ALTER RESOURCE GROUP slow SET max_concurrency = 1');
sql("TRUNCATE orders; INSERT INTO orders SELECT i, '' FROM generate_series(1, 200) i");
is( sql_as('loader', q{
		SET citus.force_max_query_parallelization = on;
		BEGIN; UPDATE orders SET pad = 'one'; INSERT INTO orders SELECT tenant, 'two' FROM orders; COMMIT;
		SELECT count(*) FILTER (WHERE pad = 'one'), count(*) FILTER (WHERE pad = 'two') FROM orders}),
	'200|200',
	'a multi-shard write finishes with one place');
cmp_ok(group_stat($_, 'slow', 'concurrency', 'waits'), '>', 0, 'its connections queued on the ' . $_->name)
  for $first, $second;

# A move waits for the writer, which gets no loan from another node.
on_all_nodes('ALTER RESOURCE GROUP slow SET dirty_rate_limit = 409.6');
for my $mode (qw(block_writes force_logical))
{
	my $tenant = tenant_on($first);
	my $rows = "SELECT count(*) FROM orders WHERE tenant = $tenant";
	my $before = sql($rows);
	my $writer = spawn($coordinator, insert_for($tenant, 150), 'user=loader');
	await($first, "EXISTS (SELECT FROM pg_stat_activity WHERE usename = 'loader' AND wait_event = 'ResourceGroupDirty')");

	my $mover = spawn($coordinator, "SELECT citus_move_shard_placement(get_shard_id_for_distribution_column('orders', $tenant), "
		  . at($first) . ', ' . at($second) . ", '$mode')");
	unlike(finish($mover), qr/ERROR/, "a shard moves with $mode, beside a throttled writer");
	is(finish($writer), '', 'which finishes');
	is(sql($rows), $before + 150, 'and loses no rows');
	takes_at_least(1, sub { sql_as('loader', insert_for($tenant, 50)) }, 'the limit holds where the shard has gone');
}

done_testing();

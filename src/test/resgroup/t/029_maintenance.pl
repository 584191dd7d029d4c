# Autovacuum, apply workers and base backups can be held back, and stay safe.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

my $node = start_node(
	'main', 'wal_level = logical', 'wal_sender_timeout = 5s',
	'autovacuum = on', 'autovacuum_naptime = 1',
	'autovacuum_freeze_max_age = 100000', 'vacuum_failsafe_age = 0');
$node->safe_psql('postgres', 'CREATE RESOURCE GROUP g');

sub sql
{
	my ($sql) = @_;
	return $node->safe_psql('postgres', $sql);
}

sub move_all
{
	my ($server, $condition) = @_;
	await($server, "bool_or(pg_move_to_resource_group(pid, 'g')) FROM pg_stat_activity WHERE $condition");
	return;
}

sub await_sleep
{
	my ($server, $condition) = @_;
	await($server, "true FROM pg_stat_activity WHERE $condition AND wait_event LIKE 'ResourceGroup%'");
	return;
}

# Its own rate limit keeps the backup going until it is moved.
replace_limits($node, 'read_rate_limit = 0.01');
my $backup = IPC::Run::start(
	[ qw(pg_basebackup --checkpoint=fast --no-sync --wal-method=none --max-rate=10M --target=blackhole -d), $node->connstr ],
	'>&', \my $output);
move_all($node, "backend_type = 'walsender'");
await_sleep($node, "backend_type = 'walsender'");
sql('ALTER RESOURCE GROUP g RESET ALL');
ok($backup->finish, 'a base backup sleeps for its reads, and then finishes');

# Its cost delay keeps the vacuum going, until the failsafe ends that too.
replace_limits($node, 'cpu_rate_limit = 0.00001');
sql('ALTER TABLE pages SET (autovacuum_vacuum_cost_delay = 50, autovacuum_vacuum_cost_limit = 1);' . insert_pages(2000));
my $vacuum = "query LIKE 'autovacuum: VACUUM%pages%'";
move_all($node, $vacuum);
await_sleep($node, $vacuum);
my $worker = sql("SELECT pid FROM pg_stat_activity WHERE $vacuum");
pass('an autovacuum worker sleeps');

my $manual = spawn($node, 'CREATE TABLE old AS SELECT generate_series(1, 100000); SET edb_resource_group = g; VACUUM old');
await_event($manual, 'ResourceGroupCpu');
sql(q{SET synchronous_commit = off; DO $$ BEGIN FOR i IN 1 .. 110000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$});
await($node, "NOT EXISTS (SELECT FROM pg_stat_resource_group_activity WHERE pid = $worker)");
pass('and leaves its group when its table reaches the failsafe');
sql('ALTER RESOURCE GROUP g RESET ALL; DROP TABLE pages');
finish($manual);

my $subscriber = start_node('subscriber', 'wal_receiver_status_interval = 1');
sql('CREATE TABLE pages (i integer, pad char(500)); CREATE PUBLICATION p FOR TABLE pages');
$subscriber->safe_psql('postgres',
	"CREATE RESOURCE GROUP g WITH (dirty_rate_limit = 0.01);
	 CREATE SUBSCRIPTION s CONNECTION '@{[ $node->connstr ]} dbname=postgres' PUBLICATION p WITH (copy_data = false)");
my $apply = "backend_type = 'logical replication apply worker'";
move_all($subscriber, $apply);
sql(insert_pages(100));
await_sleep($subscriber, $apply);

my $sender = sql('SELECT pid FROM pg_stat_replication');
my $since = sql('SELECT now()');
await($node, "reply_time > '$since'::timestamptz + '7s' FROM pg_stat_replication");
is(sql('SELECT pid FROM pg_stat_replication'), $sender, 'an apply worker that sleeps keeps answering its publisher');
is(sql("SELECT flush_lsn < pg_current_wal_lsn() FROM pg_stat_replication"), 't', 'and confirms nothing early');
$subscriber->safe_psql('postgres', 'ALTER RESOURCE GROUP g RESET ALL');
await($subscriber, 'count(*) = 100 FROM pages');
pass('and then applies the rest');

done_testing();

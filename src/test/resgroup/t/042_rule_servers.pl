# Rules on a standby, after a crash, and for the server's own work.
use strict;
use warnings FATAL => 'all';
use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use RuleTest;
use Test::More;

my $node = start_rule_node('main', 'wal_level = logical', 'autovacuum_naptime = 1', 'log_min_messages = warning');
my $cancelled = qr/canceling statement due to resource rule "r"/;

sub await_wait
{
	my ($server, $backend_type, $event) = @_;
	await($server, "EXISTS (SELECT FROM pg_stat_activity WHERE backend_type = '$backend_type' AND wait_event = '$event')");
	return;
}

$node->backup('backup');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'backup', has_streaming => 1);
$standby->start;

my $session = spawn($standby, "SELECT pg_sleep(3600) /*t='x'*/");
await_event($session, 'PgSleep');
only_rule($node, "tag.t = 'x' THEN CANCEL");
$node->wait_for_replay_catchup($standby);
like(errors_of($standby, "SELECT 1 /*t='x'*/"), $cancelled, 'a rule holds on a standby');
like(finish($session), $cancelled, 'also for a statement that was running');
only_rule($node, "tag.t = 'x' THEN MOVE TO a");
$node->wait_for_replay_catchup($standby);
is($standby->safe_psql('postgres', "SELECT my_group() /*t='x'*/"), 'a', 'and so does a change');

$node->stop('immediate');
$node->start;
is($node->safe_psql('postgres', "SELECT my_group() /*t='x'*/"), 'a', 'a rule survives a crash');
$node->restart;
is( $node->safe_psql(
		'postgres', "BEGIN; DROP RESOURCE RULE r; SELECT my_group() /*t='x'*/; ROLLBACK; SELECT my_group() /*t='x'*/")
	  =~ s/.*\n//r,
	'a', 'the first to load the rules does not publish its own changes');

# Base backups
sub backup_command
{
	my ($server) = @_;
	return [ qw(pg_basebackup --target=blackhole --wal-method=none --checkpoint=fast -d), $server->connstr ];
}

only_rule($node, "backend_type = 'walsender' AND command = 'BASE_BACKUP' THEN CANCEL");
$node->wait_for_replay_catchup($standby);
$standby->restart;
command_fails_like(backup_command($standby), $cancelled, 'a base backup from a standby that nobody has logged in to');
$standby->stop;

$node->safe_psql('postgres', 'ALTER RESOURCE GROUP b SET read_rate_limit = 100');
only_rule($node, "backend_type = 'walsender' THEN MOVE TO b");
my $backup = IPC::Run::start(backup_command($node), '>&', \my $output);
await_wait($node, 'walsender', 'ResourceGroupRead');
$node->safe_psql('postgres', 'DROP RESOURCE RULE r');
ok($backup->finish, 'a base backup is held back until its rule is dropped');

only_rule($node, "application_name = pg_basebackup THEN CANCEL");
command_ok(backup_command($node), 'a rule that names no backend_type leaves it alone');

# Autovacuum
$node->safe_psql('postgres', 'VACUUM ANALYZE;' . insert_pages(500) . 'DELETE FROM pages; CHECKPOINT');
only_rule($node, "backend_type = 'autovacuum worker' AND command = 'VACUUM' THEN MOVE TO crawl");
$node->safe_psql('postgres', 'ALTER SYSTEM SET autovacuum = on; SELECT pg_reload_conf()');
await_wait($node, 'autovacuum worker', 'ResourceGroupDirty');
like($node->safe_psql('postgres', 'SELECT query FROM pg_stat_resource_rules'), qr/^autovacuum: VACUUM \w+\.\w+$/, 'autovacuum is moved');

my $offset = -s $node->logfile;
$node->safe_psql('postgres', "CREATE RESOURCE RULE l WHEN backend_type = 'autovacuum worker' THEN LOG");
$node->wait_for_log(qr/matches resource rule "l"\n(?:.*\n){0,3}.*autovacuum: VACUUM \w+\.\w+/, $offset);
$node->safe_psql('postgres', 'DROP RESOURCE RULE l');
pass('LOG names its table');

only_rule($node, "backend_type = 'autovacuum worker' THEN CANCEL");
$node->wait_for_log(qr/$cancelled.*\n.*automatic vacuum of table "postgres.public.pages"/s, $offset);
$node->safe_psql(
	'postgres', q{
	ALTER TABLE pages SET (autovacuum_freeze_max_age = 100000);
	SET synchronous_commit = off;
	DO $$ BEGIN FOR i IN 1..110000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$});
await($node, "age(relfrozenxid) < 100000 FROM pg_class WHERE relname = 'pages'");
pass('a vacuum against wraparound is not cancelled');

# With these settings, the catalogs are past the failsafe.
$node->safe_psql('postgres', 'ALTER SYSTEM RESET autovacuum');
$node->append_conf('postgresql.conf', "autovacuum_freeze_max_age = 100000\nvacuum_failsafe_age = 0");
$node->restart;
await($node, "age(relfrozenxid) < 100000 FROM pg_class WHERE relname = 'pg_proc'");
is(matches_of($node, 'r'), 0, 'no rule applies to one that begins past its failsafe');
$node->safe_psql('postgres', 'DROP RESOURCE RULE r');

# Logical replication
my $subscriber = start_rule_node('subscriber');
my $rows = 'SELECT count(*) FROM pages';
$node->safe_psql('postgres', insert_pages(100) . 'CREATE PUBLICATION p FOR TABLE pages');

for my $case ([ tablesync => $subscriber, "CREATE SUBSCRIPTION s CONNECTION '" . $node->connstr . " dbname=postgres' PUBLICATION p" ],
	[ apply => $node, insert_pages(100) ])
{
	my ($kind, $server, $sql) = @$case;
	only_rule($subscriber, "backend_type = 'logical replication $kind worker' THEN MOVE TO crawl");
	$server->safe_psql('postgres', $sql);
	await_wait($subscriber, "logical replication $kind worker", 'ResourceGroupDirty');
	is(matches_of($subscriber, 'r'), 1, "the $kind worker is moved");
	$subscriber->safe_psql('postgres', 'DROP RESOURCE RULE r');
	$subscriber->wait_for_subscription_sync($node, 's');
	is($subscriber->safe_psql('postgres', $rows), $node->safe_psql('postgres', $rows), 'and catches up when let go');
}

done_testing();

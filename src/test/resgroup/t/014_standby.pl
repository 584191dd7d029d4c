# Groups on a physical standby.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

my $primary = start_node('primary');
$primary->safe_psql('postgres', insert_pages(10) . 'CREATE RESOURCE GROUP g WITH (cpu_rate_limit = 0.1)');
$primary->backup('backup');

my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'backup', has_streaming => 1);
$standby->append_conf('postgresql.conf', 'max_standby_streaming_delay = 100ms');
$standby->start;

my $join = 'SET edb_resource_group = g;';
my $loop = 'DO $$ BEGIN LOOP END LOOP; END $$';

sub replay
{
	my ($sql) = @_;
	$primary->safe_psql('postgres', $sql);
	$primary->wait_for_replay_catchup($standby);
	return;
}

sub member_state
{
	return $standby->safe_psql('postgres', 'SELECT matches_catalog FROM test_slots()');
}

takes_at_least(1, sub { $standby->safe_psql('postgres', "$join SELECT test_spin(100); SELECT 1") },
	'a base backup has the group, and enforces it');

my $header = pack 'LL', 0x52470001, 1;
for my $record (
	[ 'a short record', 'x', qr/unrecognized format/ ],
	[ 'another format', pack('LL', 0x52470002, 1), qr/unrecognized format/ ],
	[ 'a string with no end', "${header}name", qr/unrecognized format/ ],
	[ 'an unknown option', "${header}name\0future=1\0", qr/unrecognized option "future=1"/ ])
{
	my ($name, $data, $warning) = @$record;
	my $offset = -s $standby->logfile;
	replay("SELECT test_log_record('\\x" . unpack('H*', $data) . "'), pg_current_xact_id()");
	ok($standby->log_contains($warning, $offset), "$name is reported, and replay goes on");
}

replay('ALTER RESOURCE GROUP g RESET ALL');
my $runner = spawn($standby, "$join $loop");
await($standby, "EXISTS (SELECT FROM pg_stat_activity WHERE query LIKE 'DO%')");

my $open = $primary->background_psql('postgres');
$open->query_safe('BEGIN; ALTER RESOURCE GROUP g SET cpu_rate_limit = 0.5');
replay('CREATE RESOURCE GROUP other');
$open->query_safe('ROLLBACK');
$open->quit;
is(member_state(), 't', 'an uncommitted change is not replayed');

replay('ALTER RESOURCE GROUP g SET cpu_rate_limit = 0.000001');
is(member_state(), 't', 'a commit is in shared memory as soon as it is replayed');
await_event($runner, 'ResourceGroupCpu');
signal_session($runner, 'cancel');
like(finish($runner), qr/user request/, 'and reaches a running query');

replay('ALTER RESOURCE GROUP g RESET ALL; ALTER RESOURCE GROUP g SET temp_rate_limit = 0.01');
my $sort = 'SET work_mem = 64; SELECT count(*) FROM pages, generate_series(1, 100000);';
for my $conflict (
	[ 'lock', 'BEGIN; LOCK pages; COMMIT' ],
	[ 'snapshot', 'DELETE FROM pages WHERE i = 1; VACUUM (TRUNCATE false) pages' ])
{
	my ($name, $sql) = @$conflict;
	my $sleeper = spawn($standby, "$join $sort");
	await_event($sleeper, 'ResourceGroupTemp');
	replay("$sql; SELECT pg_current_xact_id()");
	like(finish($sleeper), qr/conflict with recovery/, "a sleeper does not hold up a $name conflict");
}

my $sleeper = spawn($standby, "$join $sort");
await_event($sleeper, 'ResourceGroupTemp');
$standby->promote;
await_event($sleeper, 'ResourceGroupTemp');
$standby->safe_psql('postgres', 'ALTER RESOURCE GROUP g RESET ALL');
is(finish($sleeper), '', 'after promotion, limits hold and can be changed');

done_testing();

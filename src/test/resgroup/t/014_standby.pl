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
$standby->append_conf('postgresql.conf', 'max_standby_streaming_delay = -1');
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
	return $standby->safe_psql('postgres', 'SELECT bool_and(matches_catalog) FROM test_slots()');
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

sub spilling
{
	my ($sql) = @_;
	replay('ALTER RESOURCE GROUP g RESET ALL; ALTER RESOURCE GROUP g SET temp_rate_limit = 0.01');
	my $session = spawn($standby, "$join $sql");
	await_event($session, 'ResourceGroupTemp');
	return $session;
}

my $sort = 'SET work_mem = 64; SELECT count(*) FROM pages, generate_series(1, 100000);';
my $row = 0;
my %conflicts = (
	lock => sub { 'BEGIN; LOCK pages; COMMIT' },
	snapshot => sub { 'DELETE FROM pages WHERE i = ' . ++$row . '; VACUUM (TRUNCATE false) pages' });

for my $name (sort keys %conflicts)
{
	my $sleeper = spilling($sort);
	replay($conflicts{$name}->() . '; SELECT pg_current_xact_id()');
	is(finish($sleeper), '', "a sleeper in a $name conflict with replay gets a loan");
}

$standby->append_conf('postgresql.conf', 'max_standby_streaming_delay = 100ms');
$standby->reload;
for my $name (sort keys %conflicts)
{
	my $sleeper = spilling('SET work_mem = 64; SELECT pg_sleep(3600) FROM pages, generate_series(1, 100000)');
	replay($conflicts{$name}->() . '; SELECT pg_current_xact_id()');
	like(finish($sleeper), qr/conflict with recovery/, "and is cancelled if the $name conflict lasts");
}

my $sleeper = spilling($sort);
$standby->promote;
await_event($sleeper, 'ResourceGroupTemp');
$standby->safe_psql('postgres', 'ALTER RESOURCE GROUP g RESET ALL');
is(finish($sleeper), '', 'after promotion, limits hold and can be changed');

done_testing();

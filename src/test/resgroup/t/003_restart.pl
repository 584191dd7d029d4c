# Groups across restarts, crashes and replay, and the supply of slots.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

my $node = start_node('main', 'edb_max_resource_groups = 2');
like(
	$node->safe_psql('postgres', 'SHOW server_version'),
	qr/^18\.\d+ \(Sluice-[\d.]+\)$/,
	'the version says Sluice');

$node->safe_psql(
	'postgres', q{
	CREATE RESOURCE GROUP a WITH (dirty_rate_limit = 819.2);
	CREATE RESOURCE GROUP b;
	CREATE RESOURCE GROUP c;
	CREATE ROLE tenant LOGIN;
	ALTER ROLE tenant SET edb_resource_group = a});

sub tenant_writes
{
	return $node->safe_psql('postgres', insert_pages(50),
		extra_params => [ '-U', 'tenant' ]);
}

$node->restart;
takes_at_least(0.5, \&tenant_writes, 'limit holds after a restart');

# As a later release with the same catalog version might leave it
$node->safe_psql('postgres',
	"UPDATE edb_resource_group SET rgrpoptions = '{future=1}' WHERE rgrpname = 'a'");
$node->restart;
takes_at_least(0.5, \&tenant_writes, 'an unknown option stops neither logins nor limits');
ok($node->log_contains(qr/ignoring unrecognized options of resource group "a"/), 'and is logged');
is( $node->safe_psql(
		'postgres', q{
		ALTER RESOURCE GROUP a SET max_concurrency = 9;
		SELECT rgrpoptions FROM edb_resource_group WHERE rgrpname = 'a'}),
	'{future=1,max_concurrency=9}',
	'and survives ALTER');

$node->safe_psql('postgres',
	'ALTER RESOURCE GROUP a SET dirty_rate_limit = 409.6');
my $uncommitted = $node->background_psql('postgres');
$uncommitted->query_safe('BEGIN; ALTER RESOURCE GROUP a RESET ALL');
$node->stop('immediate');
$uncommitted->{run}->kill_kill;
$node->start;
takes_at_least(1, \&tenant_writes, 'committed limit holds after a crash');

my %member = map { $_ => $node->background_psql('postgres') } qw(b c);
$member{$_}->query_safe("SET edb_resource_group = $_") for qw(b c);
like(
	finish(spawn($node, 'SET edb_resource_group = a')),
	qr/ERROR: .*"edb_max_resource_groups" \(2\)/,
	'one group too many');
$node->connect_fails(
	'dbname=postgres user=tenant',
	'an assigned login is refused, not left unlimited',
	expected_stderr => qr/FATAL: .*"edb_max_resource_groups"/);
$node->connect_ok(
	'dbname=postgres options=-cedb_resource_group=a',
	'a superuser can still log in',
	expected_stderr => qr/WARNING: .*"edb_max_resource_groups"/);

$member{b}->query_safe('RESET edb_resource_group');
takes_at_least(1, \&tenant_writes, 'a group that is left makes room');
$member{b}->query_safe('SET edb_resource_group = b');
$node->safe_psql('postgres', 'DROP RESOURCE GROUP b');
takes_at_least(1, \&tenant_writes, 'so does one that is dropped');
is($member{b}->query_safe('SHOW edb_resource_group'),
	'', 'whose member does not follow the slot');
$_->quit for values %member;

$node->safe_psql('postgres', 'SET check_function_bodies = off; ALTER ROLE tenant SET edb_resource_group = gone');
$node->connect_ok(
	'dbname=postgres user=tenant',
	'a default that names a missing group',
	expected_stderr => qr/WARNING: +resource group "gone" does not exist/,
	log_like => [qr/resource group "gone" does not exist/]);

$node->backup('backup');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'backup', has_streaming => 1);
$standby->start;
my $reader = $standby->background_psql('postgres');
$reader->query_safe('SET edb_resource_group = c');
$node->safe_psql('postgres', 'ALTER RESOURCE GROUP c SET cpu_rate_limit = 0.1');
$node->wait_for_replay_catchup($standby);
takes_at_least(
	1,
	sub { $reader->query_safe('SELECT test_spin(100); SELECT 1') },
	'a replayed limit holds on the standby');
$node->safe_psql('postgres', 'DROP RESOURCE GROUP c');
$node->wait_for_replay_catchup($standby);
is($reader->query_safe('SHOW edb_resource_group'), '', 'a replayed DROP');
$reader->quit;

done_testing();

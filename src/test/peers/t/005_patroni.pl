# Patroni fails over while a throttled job runs, and takes the old primary back.
use strict;
use warnings FATAL => 'all';
use IPC::Run;
use JSON::PP;
use Path::Tiny;
use PeerTest;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

my $patroni = peer('patroni');
plan skip_all => 'etcd is not installed' unless grep { -x "$_/etcd" } split /:/, $ENV{PATH};

my $scratch = path(PostgreSQL::Test::Utils::tempdir())->absolute;
my $superuser = getpwuid $>;
my %running;

sub free_address { return '127.0.0.1:' . PostgreSQL::Test::Cluster::get_free_port() }

sub start_program
{
	my ($name, @command) = @_;
	$running{$name} = IPC::Run::start(\@command, '<', \undef, '>>', "$PostgreSQL::Test::Utils::log_path/$name.log", '2>&1');
	return;
}

# Patroni stops its server, for which it needs etcd.
END
{
	local $?;
	$running{$_}->kill_kill(grace => 30) for sort { ($a eq 'etcd') <=> ($b eq 'etcd') } keys %running;
}

my ($etcd, $etcd_peer) = (free_address(), free_address());
start_program('etcd', 'etcd', "--data-dir=$scratch/etcd",
	"--listen-client-urls=http://$etcd", "--advertise-client-urls=http://$etcd",
	"--listen-peer-urls=http://$etcd_peer", "--initial-advertise-peer-urls=http://$etcd_peer",
	"--initial-cluster=default=http://$etcd_peer");

# The node is only our way to connect: Patroni runs the server.
sub start_member
{
	my ($node) = @_;
	my ($name, $api, $address) = ($node->name, free_address(), '127.0.0.1:' . $node->port);
	my $file = $scratch->child("$name.yml");

	$file->spew(encode_json({
		scope => 'test',
		name => $name,
		restapi => { listen => $api, connect_address => $api },
		etcd3 => { host => $etcd },
		watchdog => { mode => 'off' },
		bootstrap => {
			initdb => [ 'data-checksums', 'no-sync' ],
			dcs => { ttl => 20, loop_wait => 1, retry_timeout => 9, postgresql => { use_pg_rewind => JSON::PP::true } } },
		postgresql => {
			bin_dir => $node->config_data('--bindir'),
			data_dir => "$scratch/$name",
			pgpass => "$scratch/$name.pgpass",
			listen => $address,
			connect_address => $address,
			authentication => {
				superuser => { username => $superuser, password => 'one' },
				replication => { username => 'replicator', password => 'two' } },
			pg_hba => [ 'local all all trust', map { "host $_ all 127.0.0.1/32 scram-sha-256" } qw(all replication) ],
			basebackup => [ { checkpoint => 'fast' }, 'no-sync' ],
			parameters => { unix_socket_directories => $node->host, fsync => 'off', shared_buffers => '32MB' } } }));
	start_program($name, "$patroni/bin/python", '-m', 'patroni', "$file");
	return;
}

# The server may be down meanwhile.
sub await_role
{
	my ($node, $is_standby) = @_;
	my $query = $is_standby
	  ? "SELECT status = 'streaming' FROM pg_stat_wal_receiver"
	  : "SELECT NOT pg_is_in_recovery() FROM pg_roles WHERE rolname = 'replicator'";
	eventually($query, sub { (run_command([ 'psql', '-XAt', '-d', $node->connstr('postgres'), '-c', $query ]))[0] eq 't' });
	return;
}

sub await_replay
{
	my ($primary, $standby) = @_;
	await($standby, "pg_last_wal_replay_lsn() >= '" . $primary->lsn('flush') . "'");
	return;
}

my ($first, $second) = map { PostgreSQL::Test::Cluster->new($_) } qw(first second);
start_member($first);
await_role($first, 0);
$first->safe_psql(
	'postgres', q{
	CREATE RESOURCE GROUP early WITH (dirty_rate_limit = 819.2);
	CREATE TABLE pages (i integer, pad char(500)) WITH (fillfactor = 10);
	CREATE ROLE batch LOGIN;
	GRANT ALL ON pages TO PUBLIC;
	ALTER ROLE batch SET edb_resource_group = early});

start_member($second);
await_role($second, 1);
$first->safe_psql(
	'postgres', q{
	CREATE RESOURCE GROUP later WITH (dirty_rate_limit = 409.6);
	CREATE RESOURCE RULE reports WHEN application_name = 'report' THEN MOVE TO later});
my $job = start_sleeper($first, insert_pages(1_000_000), 'user=batch');
await_replay($first, $second);

# The primary's machine dies, and its lease runs out.
$running{first}->signal('KILL');
(delete $running{first})->finish;
system_or_bail(qw(pg_ctl stop --mode=immediate), "--pgdata=$scratch/first");
like(finish($job), qr/connection/, 'the job is cut off');
await_role($second, 0);

sub limits_hold
{
	my ($node, $when) = @_;
	takes_at_least(1, sub { is(finish(spawn($node, insert_pages(100), 'user=batch')), '', "$when, the job runs") },
		'and its group holds it back');
	takes_at_least(1, sub { $node->safe_psql('postgres', "SET application_name = report;\n" . insert_pages(50)) },
		'and so does a rule');
	return;
}

is($second->safe_psql('postgres', 'SELECT count(*) FROM pages'), 0, 'and leaves no rows');
limits_hold($second, 'after the failover');

$second->safe_psql('postgres', 'CREATE RESOURCE GROUP latest');
start_member($first);
await_role($first, 1);
await_replay($second, $first);
is($first->safe_psql('postgres', 'SET edb_resource_group = latest; SELECT count(*) FROM pages'),
	150, 'the old primary follows the new one, groups included');

$job = start_sleeper($second, insert_pages(1_000_000), 'user=batch');
eventually(
	'the switchover succeeds',
	sub {
		run_log([ "$patroni/bin/python", '-c', 'from patroni.ctl import ctl; ctl()', '-c', "$scratch/second.yml",
			qw(switchover --leader=second --candidate=first --force) ]);
		return $first->safe_psql('postgres', 'SELECT pg_is_in_recovery()') eq 'f';
	});
like(finish($job), qr/terminating connection/, 'a sleeping job does not hold up a switchover');
limits_hold($first, 'after the switchover');

done_testing();

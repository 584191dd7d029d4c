# Behind PgBouncer, a tenant's group does not leak to the next client.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

my ($pgbouncer) = grep { -x } map { "$_/pgbouncer" } split(/:/, $ENV{PATH}), '/usr/sbin';
plan skip_all => 'pgbouncer is not installed' unless $pgbouncer;

my $node = start_node('main');
$node->safe_psql(
	'postgres', q{
	CREATE RESOURCE GROUP pool;
	CREATE RESOURCE GROUP slow WITH (dirty_rate_limit = 819.2);
	CREATE RESOURCE GROUP choked WITH (dirty_rate_limit = 0.01);
	CREATE ROLE app LOGIN;
	ALTER ROLE app SET edb_resource_group = pool;
	GRANT SET ON PARAMETER edb_resource_group TO app});

my $directory = PostgreSQL::Test::Utils::tempdir();
my $port = PostgreSQL::Test::Cluster::get_free_port();
my $password = unpack 'H*', join '', map { chr rand 256 } 1 .. 16;
append_to_file("$directory/users", qq{"app" "$password"\n});
append_to_file(
	"$directory/pgbouncer.ini", qq{
[databases]
postgres = host=@{[ $node->host ]} port=@{[ $node->port ]}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $port
unix_socket_dir =
auth_type = md5
auth_file = $directory/users
pool_mode = transaction
default_pool_size = 1
});
my $pooler = IPC::Run::start([ $pgbouncer, "$directory/pgbouncer.ini" ], '>&', \my $log);

END
{
	local $? = $?;
	$pooler->kill_kill if $pooler;
}

$pooler->pump until ($log // '') =~ /process up/;

sub through_pooler
{
	my ($sql) = @_;
	my $session = spawn($node, $sql, "host=127.0.0.1 port=$port user=app password=$password");
	my $errors = finish($session);
	return $session->{out} . $errors;
}

my $whereabouts = 'SELECT pid, group_name FROM pg_stat_resource_group_activity;';
my ($pid) = through_pooler($whereabouts) =~ /^(\d+)\|pool$/m;

takes_at_least(
	1,
	sub {
		is( through_pooler("BEGIN; SET LOCAL edb_resource_group = slow; $whereabouts" . insert_pages(100) . 'COMMIT'),
			"$pid|slow\n", 'SET LOCAL picks the group');
	},
	'whose limit holds');
is(through_pooler($whereabouts), "$pid|pool\n", 'the next client is back in the default');

like(
	through_pooler(
		'BEGIN; SET LOCAL edb_resource_group = choked; SET LOCAL statement_timeout = 200;'
		  . insert_pages(1) . 'ROLLBACK'),
	qr/statement timeout/,
	'a tenant leaves in debt');
is(through_pooler(insert_pages(100) . $whereabouts), "$pid|pool\n", 'which the next client does not pay');

done_testing();

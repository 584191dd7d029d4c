# A session that the administrator assigned to a group cannot leave it.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

my $node = start_node('main');
$node->safe_psql(
	'postgres', q{
	CREATE RESOURCE GROUP jail;
	CREATE RESOURCE GROUP other;
	CREATE ROLE tenant LOGIN CREATEROLE;
	CREATE ROLE free LOGIN;
	GRANT free TO tenant WITH ADMIN OPTION;
	GRANT CREATE ON SCHEMA public TO PUBLIC;
	CREATE VIEW my_group AS
		SELECT coalesce(max(rgrpname::text), 'none') FROM edb_resource_group g
		JOIN pg_stat_get_resource_group_activity() a ON a.groupid = g.oid
		WHERE pid = pg_backend_pid();
	GRANT SELECT ON my_group TO PUBLIC;
	CREATE FUNCTION escape() RETURNS text LANGUAGE sql PARALLEL SAFE
		SET edb_resource_group = '' AS 'SELECT current_setting(''edb_resource_group'')';
	ALTER DATABASE postgres OWNER TO tenant;});

# Returns the group that the session ends up in, and its errors.
sub attempt
{
	my ($role, $sql, $options) = @_;
	my $session = spawn($node, "$sql;\nRESET ROLE; TABLE my_group",
		"user=$role " . ($options // ''));
	my $errors = finish($session);
	return ((split /\n/, $session->{out})[-1] // 'no session'), $errors;
}

sub stays_in
{
	my ($group, $role, $sql, $error, $name) = @_;
	my ($found, $errors) = attempt($role, $sql);
	is($found, $group, "$name: $sql");
	like($errors, $error, "$name: $sql: message");
	return;
}

my $refused = qr/permission denied to leave resource group "jail"/;
my $no_error = qr/^$/;

stays_in('other', 'tenant', 'SET edb_resource_group = jail; SET edb_resource_group = other',
	$no_error, 'unassigned');

for my $assignment (
	[ 'role', 'ALTER ROLE tenant' ],
	[ 'database', 'ALTER DATABASE postgres' ],
	[ 'file', 'ALTER SYSTEM' ])
{
	my ($name, $alter) = @$assignment;
	$node->safe_psql('postgres', "$alter SET edb_resource_group = jail");
	$node->restart if $name eq 'file';

	stays_in('jail', 'tenant', $_, $refused, $name)
	  for "SET edb_resource_group = ''",
	  'SET "EDB_Resource_Group" = other',
	  'BEGIN; SET LOCAL edb_resource_group = other; COMMIT',
	  "SELECT set_config('edb_resource_group', 'other', false)",
	  "UPDATE pg_settings SET setting = '' WHERE name = 'edb_resource_group'",
	  'SELECT escape()',
	  'SET debug_parallel_query = on; SELECT escape()',
	  "SET ROLE free; SET edb_resource_group = ''";
	stays_in('jail', 'tenant', $_, $no_error, $name)
	  for 'RESET edb_resource_group', 'RESET ALL', 'DISCARD ALL',
	  'SET edb_resource_group = jail', 'ALTER ROLE tenant RESET ALL',
	  'ALTER DATABASE postgres RESET ALL';
	stays_in('jail', 'tenant', $_,
		qr/permission denied to change a default resource group/, $name)
	  for "ALTER ROLE tenant SET edb_resource_group = ''",
	  'ALTER ROLE tenant RESET edb_resource_group',
	  'ALTER ROLE tenant IN DATABASE postgres SET edb_resource_group = other',
	  'ALTER ROLE free SET "EDB_RESOURCE_GROUP" = other',
	  'ALTER DATABASE postgres RESET edb_resource_group';

	for my $option ('options=-cedb_resource_group=',
		"options='-cedb_resource_group=jail -cedb_resource_group=other'")
	{
		like((attempt('tenant', 'SELECT', $option))[1], $refused, "$name: $option");
	}
	like(
		(attempt('tenant', "SET edb_resource_group = ''", 'options=-cedb_resource_group=jail'))[1],
		$refused,
		"$name: naming the assigned group does not loosen it");

	$node->safe_psql('postgres', "$alter RESET edb_resource_group");
	$node->restart if $name eq 'file';
}

$node->safe_psql('postgres', 'ALTER ROLE tenant SET edb_resource_group = jail');
like((attempt('free', 'SELECT', 'options=-cedb_resource_group=jail'))[1],
	qr/permission denied for resource group "jail"/, "a connection option does not open another's group");
attempt('tenant', 'CREATE ROLE offspring LOGIN');
stays_in('jail', 'offspring', "SET edb_resource_group = ''", $refused, "a member's new role");

$node->safe_psql(
	'postgres', q{
	CREATE EXTENSION worker_spi;
	ALTER ROLE tenant SUPERUSER});
attempt('tenant', "SELECT worker_spi_launch(1, oid) FROM pg_database WHERE datname = 'postgres'");
ok( $node->poll_query_until(
		'postgres', q{
		SELECT group_name = 'jail' FROM pg_stat_activity JOIN pg_stat_resource_group_activity USING (pid)
		WHERE backend_type = 'worker_spi dynamic'}),
	"a member's background worker is a member");
stays_in('other', 'tenant', 'SET edb_resource_group = other', $no_error, 'superuser');

$node->safe_psql(
	'postgres', q{
	ALTER ROLE tenant NOSUPERUSER;
	GRANT SET ON PARAMETER edb_resource_group TO tenant});
stays_in('none', 'tenant', "SET edb_resource_group = ''", $no_error, 'granted');
is((attempt('tenant', 'SELECT', 'options=-cedb_resource_group=other'))[0],
	'other', 'granted: connection option');
$node->safe_psql('postgres', 'REVOKE SET ON PARAMETER edb_resource_group FROM tenant');

my $session = $node->background_psql('postgres', on_error_stop => 0, extra_params => [ '-U', 'tenant' ]);
$node->safe_psql('postgres', 'ALTER RESOURCE GROUP jail RENAME TO gaol');
$session->query("SET edb_resource_group = ''");
like($session->{stderr}, qr/denied to leave resource group "gaol"/, 'RENAME frees nobody');
stays_in('gaol', 'tenant', 'SELECT', $no_error, 'renamed');
$session->{stderr} = '';
$node->safe_psql('postgres', 'DROP RESOURCE GROUP gaol CASCADE');
is($session->query_safe('SET edb_resource_group = other; TABLE my_group'), 'other', 'DROP does');
$session->quit;

$session = $node->background_psql('postgres', extra_params => [ '-U', 'free' ]);
$node->safe_psql('postgres', 'ALTER SYSTEM SET edb_resource_group = other');
$node->reload;
await($node, "current_setting('edb_resource_group') = 'other'");
is($session->query_safe('TABLE my_group'), 'other', 'a reload assigns open sessions');

sub refuses_removal
{
	my ($group, $name) = @_;
	like(($node->psql('postgres', $_))[2], qr/server's configuration names it/, "$name: $_")
	  for "ALTER RESOURCE GROUP $group RENAME TO another", "DROP RESOURCE GROUP $group CASCADE";
	return;
}

$node->safe_psql('postgres', 'CREATE RESOURCE GROUP next; ALTER SYSTEM SET edb_resource_group = next');
refuses_removal('other', 'named by the loaded configuration');
refuses_removal('next', 'named by the file');
is($session->query_safe('TABLE my_group'), 'other', 'which takes a reload to apply');
$session->quit;

done_testing();

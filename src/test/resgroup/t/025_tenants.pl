# Parents, and limits for each role, database, session or key.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

my $node = start_node('main', 'max_resource_group_tenants = 0');
$node->safe_psql(
	'postgres', q{
	CREATE RESOURCE GROUP top;
	CREATE RESOURCE GROUP l2 WITH (parent = top);
	CREATE RESOURCE GROUP l3 WITH (parent = l2);
	CREATE RESOURCE GROUP g WITH (parent = l3);
	CREATE RESOURCE GROUP sibling WITH (parent = top);
	CREATE ROLE app LOGIN;
	CREATE ROLE ann LOGIN;
	CREATE ROLE bob LOGIN;
	ALTER ROLE app SET edb_resource_group = g;
	ALTER ROLE ann SET edb_resource_group = g;
	ALTER ROLE bob SET edb_resource_group = g;
	GRANT SET ON PARAMETER edb_resource_group TO app});

sub sql
{
	my ($sql) = @_;
	return $node->safe_psql('postgres', $sql);
}

sub as
{
	my ($role, $sql) = @_;
	return spawn($node, "\\set VERBOSITY verbose\n$sql", "user=$role");
}

sub with_key
{
	my ($key, $sql) = @_;
	return as('app', "BEGIN; SELECT set_config('resource_group_key', \$1, true) \\bind $key \\g /dev/null\n$sql; COMMIT");
}

sub waiting_for
{
	my ($event, $session) = @_;
	await_event($session, $event);
	return $session;
}

sql('ALTER RESOURCE GROUP top SET dirty_rate_limit = 819.2');
takes_about(1, sub { finish(as('ann', insert_pages(100))) }, 'a limit holds four levels down');
is(sql("SELECT count(DISTINCT used), min(used) > 800 FROM pg_stat_resource_groups WHERE resource = 'dirty' AND group_name <> 'sibling'"),
	'1|t', 'and each level counts the work');

sql('ALTER RESOURCE GROUP top SET dirty_rate_limit = 0.01');
my $sleeper = waiting_for('ResourceGroupDirty', as('ann', insert_pages(5)));
is(join(',', map { group_stat($node, $_, 'dirty', 'held_back_by') } qw(top g)),
	'dirty_rate_limit,parent', 'the views say which level holds it back');
sql('ALTER RESOURCE GROUP l3 RESET parent');
is(finish($sleeper), '', 'taking a branch off its parent reaches a running statement');
sql('ALTER RESOURCE GROUP l3 SET parent = l2');

# Returns the part of the parent's limit that one session gets, beside eight of a sibling's.
sub share_of_one
{
	my ($resource, $work) = @_;
	my @sessions = map { spawn($node, "SET edb_resource_group = $_; $work") } 'sibling', ('l2') x 8;
	await($node, "count(*) = 9 FROM pg_stat_resource_group_activity WHERE throttle_time > 300");
	my $used = sql(
		"SELECT pg_stat_reset_resource_group(), pg_sleep(2) \\g /dev/null
		 SELECT max(used) FILTER (WHERE group_name = 'sibling') / max(used) FILTER (WHERE group_name = 'top')
		 FROM pg_stat_resource_groups WHERE resource = '$resource'");
	release(@sessions);
	return $used;
}

sql('ALTER RESOURCE GROUP top SET dirty_rate_limit = 1500');
at_best_below(0.1, sub { abs(share_of_one('dirty', insert_pages(100000)) - 0.5) }, 'children share evenly, not by sessions');
sql('ALTER RESOURCE GROUP sibling SET cpu_weight = 300');
at_best_below(0.1, sub { abs(share_of_one('dirty', insert_pages(100000)) - 0.75) }, 'or by weight');
sql('ALTER RESOURCE GROUP sibling RESET cpu_weight; ALTER RESOURCE GROUP top SET dirty_rate_limit = 0, cpu_rate_limit = 0.05');
at_best_below(0.15, sub { abs(share_of_one('cpu', 'SELECT spin()') - 0.5) }, 'CPU too');
sql('ALTER RESOURCE GROUP top RESET ALL; TRUNCATE pages');

# A tenant that is deep in debt must not hold up another.
sub is_apart
{
	my ($per, $start_first, $start_same, $start_other) = @_;
	sql("ALTER RESOURCE GROUP g RESET ALL; ALTER RESOURCE GROUP g SET parent = l3, per = $per, max_concurrency = 1");
	my @sessions = waiting_for('PgSleep', $start_first->('SELECT pg_sleep(3600)'));
	push @sessions, waiting_for('ResourceGroupQueue', $start_same->('SELECT')) if $start_same;
	is(finish($start_other->('SELECT')), '', "per $per: each has its own place");
	my $tenants = sql("SELECT string_agg(tenant, ',') FROM pg_stat_resource_group_tenants WHERE resource = 'concurrency' AND recent_rate = 1");
	release(reverse @sessions);
	return $tenants;
}

sql('CREATE DATABASE second');
my $ann = sub { as('ann', @_) };
my $bob = sub { as('bob', @_) };
is(is_apart('role', $ann, $ann, $bob), 'ann', 'a row names the role');
is(is_apart('database', $ann, $bob, sub { spawn($node, @_, 'user=ann dbname=second') }), 'postgres', 'or the database');
like(is_apart('session', $ann, undef, $ann), qr/^\d+$/, 'or the process');
is(is_apart('key', (sub { with_key('acme', @_) }) x 2, sub { with_key('zenith', @_) }), 'acme', 'or the key');
is(is_apart('key', $ann, $bob, sub { as('app', @_) }), '', 'roles that cannot set a key are one tenant');

like(finish(as('ann', $_)), qr/42501/, "a new key takes the privilege: $_")
  for "SET resource_group_key = 'x'", "SELECT set_config('resource_group_key', 'x', true)",
  "ALTER ROLE ann SET resource_group_key = 'x'",
  "CREATE FUNCTION pg_temp.f() RETURNS int SET resource_group_key = 'x' RETURN 1; SELECT pg_temp.f()";
like(finish(spawn($node, 'SELECT', "user=ann options=-cresource_group_key=x")), qr/permission denied/, 'at login too');

sql('CREATE ROLE keyed LOGIN CREATEROLE CREATEDB; ALTER ROLE keyed SET edb_resource_group = g');
sql('ALTER ROLE keyed IN DATABASE postgres SET resource_group_key = stored');
like(finish(spawn($node, 'SELECT', 'user=keyed options=-cresource_group_key=')),
	qr/permission denied/, 'an empty option does not shed a stored key');
finish(as('keyed', 'CREATE ROLE heir LOGIN; CREATE DATABASE own'));
is($node->safe_psql('own', "SELECT current_setting('edb_resource_group'), current_setting('resource_group_key')",
		extra_params => [ '-U', $_ ]), 'g|stored', "nor does a new database or role: $_")
  for 'keyed', 'heir';
sql('DROP DATABASE own; DROP ROLE heir, keyed');

like(finish(with_key('x' x 64, 'SELECT')), qr/at most 63 bytes/, 'a long key is refused, not cut short');
like(finish(as('app', $_)), qr/42501/, "switching is not assigning: $_")
  for 'ALTER ROLE app RESET edb_resource_group', "ALTER ROLE app SET edb_resource_group = ''";
finish(as('app', 'ALTER ROLE app RESET ALL'));
is(sql("SELECT setconfig FROM pg_db_role_setting WHERE setrole = 'app'::regrole"), '{edb_resource_group=g}', 'nor by RESET ALL');

sql('CREATE ROLE stranger LOGIN; CREATE RESOURCE GROUP apart');
like(finish(as('stranger', "SET edb_resource_group = $_")), qr/42501/, "an assigned group closes its family: $_")
  for 'top', 'l3', 'sibling';
sql('GRANT USAGE ON RESOURCE GROUP top TO stranger');
is(finish(as('stranger', 'SET edb_resource_group = sibling; SET edb_resource_group = apart')), '', 'a grant on a parent opens it');
like(finish(as('stranger', 'SET edb_resource_group = l3')), qr/42501/, 'but not what is assigned to others');

# A pooler tracks the settings that the server reports.
my $client = $node->raw_connect;
my $startup = pack('N', 3 << 16) . "user\0app\0database\0postgres\0\0";
my $query = "SET resource_group_key = acme; SET edb_resource_group = sibling\0";
print {$client} pack('N', 4 + length $startup), $startup, 'Q', pack('N', 4 + length $query), $query, 'X', pack('N', 4);
my $replies = join '', <$client>;
like($replies, qr/S....$_\0/s, 'the client is told: ' . s/\0/ = /r)
  for "edb_resource_group\0g", "resource_group_key\0acme", "edb_resource_group\0sibling";

sql('ALTER RESOURCE GROUP g SET max_concurrency = 0, dirty_rate_limit = 819.2');
takes_about(1, sub { finish($_) for map { with_key("t$_", insert_pages(100)) } 1 .. 4 }, 'each tenant gets the whole limit');
takes_at_least(2, sub { finish($_) for map { with_key('t1', insert_pages(100)) } 1 .. 2 }, 'which its sessions share');
takes_at_least(
	1,
	sub { finish(as('app', join '', ("BEGIN; SET LOCAL resource_group_key = 'a';" . insert_pages(1) . 'COMMIT;') x 110)) },
	'in short transactions too');
sql('ALTER RESOURCE GROUP top SET dirty_rate_limit = 1638.4');
takes_at_least(2, sub { finish($_) for map { with_key("t$_", insert_pages(100)) } 1 .. 4 }, 'and the parent limits their sum');
sql('ALTER RESOURCE GROUP top RESET ALL');

uses_workers(
	$node,
	sub {
		my $session = with_key('acme', 'SET debug_parallel_query = on; SELECT spin()');
		await($node, "count(*) = 2 FROM pg_stat_resource_group_activity WHERE tenant = 'acme'");
		release($session);
	},
	"a worker is its leader's tenant");

# There is room for about 70 tenants.  No hint bit may put one to sleep before its lump.
sql('VACUUM');
sql('ALTER RESOURCE GROUP g SET dirty_rate_limit = 1');
my $debtor = with_key('debtor', 'SELECT test_lump(3000)');
await_event($debtor, 'ResourceGroupDirty');
release($debtor);
is(finish(as('app', "DO \$\$ BEGIN FOR i IN 1 .. 1000 LOOP PERFORM set_config('resource_group_key', 'k' || i, true); END LOOP; END \$\$")),
	'', 'a thousand tenants come and go');
my $debt = "SELECT round(debt / 1000) FROM pg_stat_resource_group_tenants WHERE tenant = 'debtor' AND resource = 'dirty'";
cmp_ok(sql($debt), '>', 20, 'one in debt keeps its slot');

finish(as('app', join '', map { "BEGIN; SET LOCAL resource_group_key = d$_; SET LOCAL statement_timeout = 20; SELECT test_lump(9000); ROLLBACK;" } 1 .. 150));
is(sql($debt), '', 'until all are in debt');
is(finish(with_key('newcomer', 'SELECT')), '', 'which locks nobody out');
cmp_ok(sql("SET edb_resource_group = g; SET resource_group_key = debtor; RESET ALL; $debt"), '>', 20, 'and frees nobody');

done_testing();

# The recipes in the manual run, and do what they say.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

my $node = start_node('main');

my %recipes;
for my $section (split /^## /m, slurp_file($ENV{SLUICE_RECIPES}))
{
	my ($title) = $section =~ /^(.*)/;
	my $sql = join '', $section =~ /^```sql\n(.*?)^```/msg;
	$recipes{$title} = $sql if $sql;
}

$node->safe_psql(
	'postgres', q{
	CREATE ROLE batch LOGIN;
	CREATE ROLE app LOGIN;
	CREATE ROLE reports LOGIN;
	CREATE TABLE orders AS SELECT generate_series(1, 100000) AS id, 1 AS customer_id;
	GRANT SELECT ON orders TO PUBLIC});

sub run_recipe
{
	my ($title, $edit) = @_;
	local $_ = delete $recipes{$title} // die "no recipe \"$title\"";
	$edit->() if $edit;
	my $session = spawn($node, $_);
	is(finish($session), '', "$title: runs");
	return $session->{out};
}

sub group_of
{
	my ($role) = @_;
	return $node->safe_psql('postgres', 'SHOW edb_resource_group', extra_params => [ '-U', $role ]);
}

run_recipe('A nightly batch');
is(group_of('batch'), 'nightly', 'the role is assigned');

run_recipe('An online migration');
is($node->safe_psql('postgres', "SELECT indisvalid FROM pg_index WHERE indrelid = 'orders'::regclass"),
	't', 'the index is built');

like(run_recipe('Tenants behind a pooler', sub { s/^BEGIN/\\connect - app\nBEGIN/m }), qr/^100000$/m, "the tenant's query runs");
is($node->safe_psql('postgres', "SELECT tenant, used FROM pg_stat_resource_group_tenants WHERE resource = 'concurrency'"),
	'acme|1', 'under its key');

like(run_recipe('Choosing a limit'), qr/^cpu\|/m, 'the group is metered');
is(group_of('reports'), 'reporting', 'and assigned');

my $sleeper = spawn($node,
	'CREATE RESOURCE GROUP choked WITH (dirty_rate_limit = 0.01); SET edb_resource_group = choked;' . insert_pages(1));
await_event($sleeper, 'ResourceGroupDirty');
like(run_recipe('Why is this query slow?'), qr/choked\|ResourceGroupDirty/, 'the sleeper is found');
signal_session($sleeper, 'cancel');
finish($sleeper);

my $offender = spawn($node, 'SET application_name = dashboard; SELECT spin()');
$offender->{name} = 'dashboard';
await($node, "true FROM pg_stat_activity WHERE application_name = 'dashboard' AND query LIKE '%spin%'");
my $until_moved = q{DO $$ BEGIN WHILE NOT EXISTS (SELECT FROM pg_stat_resource_group_activity WHERE moved) LOOP END LOOP; END $$;};
like(run_recipe('An incident', sub { s/^(?=DROP)/$until_moved/m }),
	qr/\|dashboard\|.*^t\nt\n/ms, 'the offender is found, moved and moved back');
await($node, 'NOT EXISTS (SELECT FROM pg_stat_resource_group_activity)');
release($offender);

is_deeply([ keys %recipes ], [], 'no recipe is left untested');

done_testing();

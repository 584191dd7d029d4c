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
	my ($title) = @_;
	my $session = spawn($node, delete $recipes{$title} // die "no recipe \"$title\"");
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

like(run_recipe('Tenants behind a pooler'), qr/^100000$/m, "the tenant's query runs");
is(group_stat($node, 'tenant_acme', 'concurrency', 'used'), 1, 'in its group');

like(run_recipe('Choosing a limit'), qr/^cpu\|/m, 'the group is metered');
is(group_of('reports'), 'reporting', 'and assigned');

my $sleeper = spawn($node,
	'CREATE RESOURCE GROUP choked WITH (dirty_rate_limit = 0.01); SET edb_resource_group = choked;' . insert_pages(1));
await_event($sleeper, 'ResourceGroupDirty');
like(run_recipe('Why is this query slow?'), qr/choked\|ResourceGroupDirty/, 'the sleeper is found');
signal_session($sleeper, 'cancel');
finish($sleeper);

is_deeply([ keys %recipes ], [], 'no recipe is left untested');

done_testing();

# Resource groups in psql.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

my $node = start_node('main');
$node->safe_psql(
	'postgres', q{
	CREATE RESOURCE GROUP nightly WITH (cpu_rate_limit = 0.5, max_concurrency = 2);
	CREATE RESOURCE GROUP "Open";
	GRANT USAGE ON RESOURCE GROUP nightly TO PUBLIC;
	COMMENT ON RESOURCE GROUP nightly IS 'batch jobs'});

is($node->safe_psql('postgres', '\dRg'), "Open|\nnightly|cpu_rate_limit=0.5\nmax_concurrency=2", '\dRg');
like($node->safe_psql('postgres', '\dRg+ n*'), qr/^nightly\|[^|]*\|0\|=U\/\w+\|batch jobs$/, '\dRg+ with a pattern');
like(($node->psql('postgres', '\dRg a.b'))[2], qr/too many dotted names/, 'groups have no schema');
like($node->safe_psql('postgres', '\?'), qr/\\dRg.*list resource groups/, '\?');

for my $verb (qw(CREATE ALTER DROP))
{
	like($node->safe_psql('postgres', "\\h $verb RESOURCE GROUP"), qr/Syntax:\n$verb RESOURCE GROUP/, "\\h $verb");
}

my ($limits) = ($node->psql('postgres', 'CREATE RESOURCE GROUP g WITH (x = 1)'))[2] =~ /Valid limits are: (.*)\./;
is(join(', ', $node->safe_psql('postgres', "\\h $_ RESOURCE GROUP") =~ /\b(priority|cpu_weight|\w+_limit|max_\w+|queue_\w+)\b/g),
	$limits, "\\h $_ lists every limit")
  for qw(CREATE ALTER);

SKIP:
{
	skip 'IO::Pty is not installed', 1 unless eval { require IO::Pty; };
	my $psql = $node->interactive_psql('postgres');
	$psql->set_query_timer_restart;

	for my $case (
		[ "CREATE RESO\t", qr/RESOURCE GROUP / ],
		[ "DROP RESOURCE G\t", qr/GROUP / ],
		[ "CREATE RESOURCE GROUP g W\t", qr/WITH \(/ ],
		[ "CREATE RESOURCE GROUP g WITH (wal\t", qr/wal_rate_limit / ],
		[ "ALTER RESOURCE GROUP ni\t", qr/nightly / ],
		[ "ALTER RESOURCE GROUP nightly REN\t", qr/RENAME TO / ],
		[ "ALTER RESOURCE GROUP nightly SET dir\t", qr/dirty_rate_limit / ],
		[ "ALTER RESOURCE GROUP nightly SET cpu_rate_limit = 1, max\t", qr/max_concurrency / ],
		[ "ALTER RESOURCE GROUP nightly RESET que\t", qr/queue_timeout / ],
		[ "ALTER RESOURCE GROUP nightly SET priority = b\t", qr/background / ],
		[ "CREATE RESOURCE GROUP g WITH (priority = b\t", qr/background / ],
		[ "DROP RESOURCE GROUP nightly CAS\t", qr/CASCADE / ],
		[ "COMMENT ON RESOURCE GROUP ni\t", qr/nightly / ],
		[ "GRANT USAGE ON RESOURCE GROUP ni\t", qr/nightly / ],
		[ "REVOKE USAGE ON RESOURCE GROUP nightly F\t", qr/FROM / ],
		[ "SET edb_resource_group TO ni\t", qr/nightly / ],
		[ "ALTER ROLE r SET edb_resource_group = ni\t", qr/nightly / ],
		[ "\\dRg ni\t", qr/nightly / ])
	{
		my ($typed, $completed) = @$case;
		like($psql->query_until($completed, $typed), $completed, "completes $typed");
		$psql->query_until(qr/postgres=# /, "\025\n");
	}
	$psql->quit;
}

done_testing();

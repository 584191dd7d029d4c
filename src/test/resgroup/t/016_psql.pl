# Resource groups and rules in psql.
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
	COMMENT ON RESOURCE GROUP nightly IS 'batch jobs';
	CREATE RESOURCE GROUP tenant WITH (parent = "Open", per = role, dirty_rate_limit = '2MB',
		queue_timeout = '5s', memory_limit = '32GB');
	CREATE RESOURCE RULE runaway WHEN role = pg_monitor AND cpu_time > 2000 THEN MOVE TO "Open";
	CREATE RESOURCE RULE spill WHEN temp_size > '10GB' THEN CANCEL;
	COMMENT ON RESOURCE RULE spill IS 'too much'});

is($node->safe_psql('postgres', '\dRg') . "\n", <<'END', '\dRg');
Open|
nightly|cpu_rate_limit=0.5 cores
max_concurrency=2
tenant|dirty_rate_limit=2097.152 kB/s
queue_timeout=5000 ms
memory_limit=32 GB
parent="Open"
per=role
END
is($node->safe_psql('postgres', '\dRr') . "\n", <<'END', '\dRr');
runaway|role = pg_monitor AND cpu_time > '2s'|MOVE TO "Open"
spill|temp_size > '10GB'|CANCEL
END
is($node->safe_psql('postgres', '\dRr+ s*'), "spill|temp_size > '10GB'|CANCEL|t|0|too much", '\dRr+ with a pattern');
like($node->safe_psql('postgres', '\dRg+ n*'), qr/^nightly\|[^|]*\|0\|=U\/\w+\|batch jobs$/, '\dRg+ with a pattern');
like(($node->psql('postgres', '\dRg a.b'))[2], qr/too many dotted names/, 'groups have no schema');
like($node->safe_psql('postgres', '\?'), qr/\\dRg.*list resource groups.*\\dRr.*list resource rules/s, '\?');

for my $verb (qw(CREATE ALTER DROP))
{
	like($node->safe_psql('postgres', "\\h $verb RESOURCE GROUP"), qr/Syntax:\n$verb RESOURCE GROUP/, "\\h $verb");
	like($node->safe_psql('postgres', "\\h $verb RESOURCE RULE"), qr/Syntax:\n$verb .*RESOURCE RULE.*rules\.md/s, "\\h $verb RULE");
}

my ($subjects) = ($node->psql('postgres', 'CREATE RESOURCE RULE r WHEN x = 1 THEN LOG'))[2] =~ /Valid conditions are: (.*)\./;
my $help = $node->safe_psql('postgres', '\h CREATE RESOURCE RULE');
like($help, qr/ \Q$_\E /i, "\\h has the condition $_") for split /, /, $subjects;

my ($limits) = ($node->psql('postgres', 'CREATE RESOURCE GROUP g WITH (x = 1)'))[2] =~ /Valid limits are: (.*)\./;
is(join(', ', $node->safe_psql('postgres', "\\h $_ RESOURCE GROUP") =~ /\b(priority|cpu_weight|\w+_limit|max_\w+|queue_\w+|parent|per)\b/g),
	$limits, "\\h $_ lists every limit")
  for qw(CREATE ALTER);

SKIP:
{
	skip 'IO::Pty is not installed', 1 unless eval { require IO::Pty; };
	my $psql = $node->interactive_psql('postgres');
	$psql->set_query_timer_restart;

	for my $case (
		[ "CREATE RESO\t", qr/RESOURCE / ],
		[ "DROP RESOURCE G\t", qr/GROUP / ],
		[ "CREATE RESOURCE GROUP g W\t", qr/WITH \(/ ],
		[ "CREATE RESOURCE GROUP g WITH (wal\t", qr/wal_rate_limit / ],
		[ "ALTER RESOURCE GROUP ni\t", qr/nightly / ],
		[ "ALTER RESOURCE GROUP nightly REN\t", qr/RENAME TO / ],
		[ "ALTER RESOURCE GROUP nightly SET dir\t", qr/dirty_rate_limit / ],
		[ "ALTER RESOURCE GROUP nightly SET cpu_rate_limit = 1, max_c\t", qr/max_concurrency / ],
		[ "ALTER RESOURCE GROUP nightly RESET que\t", qr/queue_timeout / ],
		[ "ALTER RESOURCE GROUP nightly SET priority = b\t", qr/background / ],
		[ "CREATE RESOURCE GROUP g WITH (priority = b\t", qr/background / ],
		[ "DROP RESOURCE GROUP nightly CAS\t", qr/CASCADE / ],
		[ "COMMENT ON RESOURCE GROUP ni\t", qr/nightly / ],
		[ "GRANT USAGE ON RESOURCE GROUP ni\t", qr/nightly / ],
		[ "REVOKE USAGE ON RESOURCE GROUP nightly F\t", qr/FROM / ],
		[ "SET edb_resource_group TO ni\t", qr/nightly / ],
		[ "ALTER ROLE r SET edb_resource_group = ni\t", qr/nightly / ],
		[ "\\dRg ni\t", qr/nightly / ],
		[ "ALTER RESOURCE GROUP tenant SET per = ses\t", qr/session / ],
		[ "CREATE RESOURCE GROUP g WITH (parent = ni\t", qr/nightly / ],
		[ "CREATE RESOURCE R\t", qr/RULE / ],
		[ "CREATE OR REPLACE RES\t", qr/RESOURCE RULE / ],
		[ "CREATE OR REPLACE RESOURCE RULE ru\t", qr/runaway / ],
		[ "CREATE RESOURCE RULE r W\t", qr/WHEN / ],
		[ "CREATE RESOURCE RULE r WHEN app\t", qr/application_name / ],
		[ "CREATE RESOURCE RULE r WHEN tag.job L\t", qr/LIKE / ],
		[ "CREATE RESOURCE RULE r WHEN role = pg_moni\t", qr/pg_monitor / ],
		[ "CREATE RESOURCE RULE r WHEN run_time > 1 AND database = post\t", qr/postgres / ],
		[ "CREATE RESOURCE RULE r WHEN run_time > '1s' T\t", qr/THEN / ],
		[ "CREATE RESOURCE RULE r WHEN run_time > 1 THEN M\t", qr/MOVE TO / ],
		[ "CREATE RESOURCE RULE r WHEN run_time > 1 THEN MOVE TO ni\t", qr/nightly / ],
		[ "ALTER RESOURCE RULE spill R\t", qr/RENAME TO / ],
		[ "DROP RESOURCE RULE IF EXISTS sp\t", qr/spill / ],
		[ "COMMENT ON RESOURCE RULE sp\t", qr/spill / ],
		[ "\\dRr ru\t", qr/runaway / ])
	{
		my ($typed, $completed) = @$case;
		like($psql->query_until($completed, $typed), $completed, "completes $typed");
		$psql->query_until(qr/postgres=# /, "\025\n");
	}
	$psql->quit;
}

done_testing();

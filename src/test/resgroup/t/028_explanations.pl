# The log and the views explain every wait, and statistics outlast a slot.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

my $node = start_node(
	'main',
	"log_line_prefix = '%p [%g] [%-6g] '",
	'edb_max_resource_groups = 2',
	'session_preload_libraries = auto_explain');
$node->safe_psql(
	'postgres', q{
	CREATE RESOURCE GROUP g WITH (dirty_rate_limit = 819.2);
	CREATE RESOURCE GROUP h;
	CREATE RESOURCE GROUP i});

sub log_of
{
	my ($sql) = @_;
	my $offset = -s $node->logfile;
	$node->safe_psql('postgres', $sql);
	return slurp_file($node->logfile, $offset);
}

my $throttled = qr/CONTEXT:  resource group "g", throttled for [1-9]\d\d+\.\d{3} ms/;
my $slow = 'SET edb_resource_group = g; SET log_min_duration_statement = 0;';
my $log = log_of($slow . insert_pages(60) . "SELECT 'fast'");
like($log, qr/\[g\] \[g     \] LOG:  duration: [\d.]+ ms  statement: INSERT.*\n.*$throttled/, 'the slow-query log');
like($log, qr/SELECT 'fast'.*\n.*resource group "g", throttled for \d\d?\./, 'for that statement alone');
like(log_of($slow . insert_pages(60) =~ s/;/ \\bind \\g/r), qr/execute <unnamed>: INSERT.*\n.*$throttled/, 'in the extended protocol');
like(log_of('SET log_min_duration_statement = 0; SET LOCAL edb_resource_group = g \;' . insert_pages(60)),
	$throttled, 'after the group has been left');
unlike(log_of('SET edb_resource_group = g; RESET ALL; SELECT; SET log_min_duration_statement = 0; SELECT'),
	qr/CONTEXT/, 'and not for later statements');
like(log_of('SET edb_resource_group = g; SET auto_explain.log_min_duration = 0;' . insert_pages(60)),
	qr/Insert on pages.*$throttled/s, 'auto_explain');

$log = log_of('SET edb_resource_group = g; SET log_resource_group_waits = 200;' . insert_pages(100));
is(scalar(() = $log =~ /has been held back by resource group "g" for .*\n.*resource "dirty".*\n.*STATEMENT:  INSERT/g),
	1, 'many short waits are logged once');

is( $node->safe_psql(
		'postgres', 'SET edb_resource_group = g;' . insert_pages(60) . "ALTER RESOURCE GROUP g RESET ALL;
		SELECT throttle_time > 100, statement_throttle_time FROM pg_stat_resource_group_activity WHERE pid = pg_backend_pid()"),
	't|0', "the activity view tells a statement's time from its process's");

replace_limits($node, 'dirty_rate_limit = 0.01');
my $sleeper = start_sleeper($node, 'SET edb_resource_group = g; BEGIN; LOCK pages;' . insert_pages(100) . 'COMMIT');
await($node, 'statement_throttle_time > 0 FROM pg_stat_resource_group_activity');
$node->safe_psql('postgres', 'SELECT count(*) FROM pages');
finish($sleeper);
is(group_stat($node, 'g', 'dirty', 'loans, debt > 800, peak > 400'), '1|t|t', 'a loan, its debt and the peak show');

my $totals = sub { group_stat($node, 'g', 'dirty', 'used, waits, wait_time, loans, stats_reset') };
$node->safe_psql('postgres', 'ALTER RESOURCE GROUP g RESET ALL');
my $before = $totals->();
$node->safe_psql('postgres', 'BEGIN; SET LOCAL edb_resource_group = h; SET LOCAL edb_resource_group = i; END');
is($totals->(), $before, 'statistics survive the loss of a slot');
$node->restart;
is($totals->(), $before, 'and a clean restart');
$node->safe_psql('postgres', 'SET edb_resource_group = g;' . insert_pages(10));
cmp_ok(group_stat($node, 'g', 'dirty', 'used'), '>', 80 + (split /\|/, $before)[0], 'and then go on');
$node->restart;
$node->safe_psql('postgres', "SELECT pg_stat_reset_resource_group('g')");
is(group_stat($node, 'g', 'dirty', 'used'), 0, 'a reset clears them');

$node->safe_psql('postgres', "SET edb_resource_group = $_;" . insert_pages(10)) for qw(g h);
$node->restart;
my $file = $node->data_dir . '/pg_stat/resource_groups/'
  . $node->safe_psql('postgres', "SELECT oid FROM edb_resource_group WHERE rgrpname = 'h'");
ok(-e $file, 'a group has a file');
$node->safe_psql('postgres', 'DROP RESOURCE GROUP h');
ok(!-e $file, 'which goes with it');
$node->stop('immediate');
$node->start;
is(group_stat($node, 'g', 'dirty', 'used'), 0, "a crash discards them, like PostgreSQL's own");

done_testing();

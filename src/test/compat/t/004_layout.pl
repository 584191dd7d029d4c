# Bulk statements leave tables laid out as stock does.
use strict;
use warnings FATAL => 'all';
use CompatTest;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my @nodes = my ($stock, $sluice) = (new_node('stock', stock_prefix()), new_node('sluice'));
for my $node (@nodes)
{
	# Pruning depends on snapshots and pins, so nothing else may hold any.
	$node->append_conf('postgresql.conf',
		"autovacuum = off\nshared_buffers = 128MB\nbgwriter_lru_maxpages = 0\ncheckpoint_timeout = 1h");
	$node->start;
	$node->safe_psql(
		'postgres', q{
		CREATE TABLE t (i integer, pad text);
		ALTER TABLE t ALTER pad SET STORAGE PLAIN;
		CREATE FUNCTION mixed(first integer, count integer) RETURNS SETOF t LANGUAGE sql AS $$
			SELECT i, repeat('x', CASE WHEN hashint4(i) % 4 = 0 THEN 3000 ELSE hashint4(i) & 255 END)
			FROM generate_series(first, first + count - 1) AS i $$});
}

sub layout_of
{
	my ($node) = @_;
	return $node->safe_psql('postgres',
		"SELECT pg_relation_size('t') / 8192, count(*), md5(string_agg(ctid::text || i, '' ORDER BY ctid)) FROM t");
}

# Each call is a new session.
sub same_after
{
	my ($name, $sql) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$_->safe_psql('postgres', $sql) for @nodes;
	is(layout_of($sluice), layout_of($stock), "same size and ctids after $name");
	return;
}

# The pages of disk space that a table has beyond its size
sub reserved_for
{
	my ($table) = @_;
	my $file = $sluice->safe_psql('postgres', "CHECKPOINT; SELECT pg_relation_filepath('$table')");
	my ($size, $blocks) = (stat $sluice->data_dir . "/$file")[ 7, 12 ];
	return ($blocks * 512 - $size) / 8192;
}

same_after('a bulk INSERT', 'INSERT INTO t SELECT * FROM mixed(1, 20000)');
same_after('rows from another session', 'INSERT INTO t SELECT * FROM mixed(100001, 300)');
same_after('a bulk INSERT and more statements',
	'INSERT INTO t SELECT * FROM mixed(200001, 15000);'
	  . join '', map { "INSERT INTO t SELECT * FROM mixed(300000 + $_, 1);" } 1 .. 50);
same_after('COPY', "COPY t FROM STDIN;\n" . join('', map { "$_\t" . 'x' x ($_ * 37 % 2000) . "\n" } 400001 .. 400500) . "\\.\n");
same_after('a bulk UPDATE', "UPDATE t SET pad = pad || 'y'");
same_after('an aborted INSERT and more rows',
	'BEGIN; INSERT INTO t SELECT * FROM mixed(500001, 15000); ROLLBACK; INSERT INTO t SELECT * FROM mixed(600001, 300)');
same_after('VACUUM and more rows', 'VACUUM t; INSERT INTO t SELECT * FROM mixed(700001, 300)');
same_after('TRUNCATE and a bulk INSERT', 'TRUNCATE t; INSERT INTO t SELECT * FROM mixed(1, 20000)');

for my $node (@nodes)
{
	$node->stop('immediate');
	$node->start;
}
is(layout_of($sluice), layout_of($stock), 'and after a crash');

$sluice->safe_psql('postgres', 'TRUNCATE t');
$sluice->pgbench('--no-vacuum --client=4 --transactions=1', 0, [], [], 'concurrent bulk INSERTs',
	{ bulk => 'INSERT INTO t SELECT * FROM mixed(1 + :client_id * 15000, 15000)' });
is($sluice->safe_psql('postgres', 'SELECT count(*), count(DISTINCT i) FROM t'), '60000|60000', 'keep every row');

SKIP:
{
	my ($type) = run_command([ qw(stat --file-system --format=%t), $sluice->data_dir ]);
	skip 'space is reserved only on ext4', 5 unless $type eq 'ef53';

	# A row a page.  The file system's own blocks may count for a few pages.
	$sluice->safe_psql('postgres', "CREATE TABLE $_ (pad char(500)) WITH (fillfactor = 10)") for qw(bulk zeros);
	my $rows = "SELECT '' FROM generate_series";

	$sluice->safe_psql('postgres', "INSERT INTO bulk $rows(1, 1000); INSERT INTO bulk $rows(1, 25)");
	cmp_ok(reserved_for('bulk'), '<', 8, 'small statements reserve nothing');
	$sluice->safe_psql('postgres', "INSERT INTO bulk $rows(1, 1088)");
	cmp_ok(abs(reserved_for('bulk') - 63), '<', 8, 'a bulk one reserves up to 63 pages');
	$sluice->safe_psql('postgres', "INSERT INTO bulk $rows(1, 40)");
	cmp_ok(abs(reserved_for('bulk') - 23), '<', 8, 'which later rows use');
	$sluice->safe_psql('postgres', "DELETE FROM bulk WHERE ctid >= '(1500,0)'; VACUUM bulk");
	cmp_ok(reserved_for('bulk'), '<', 8, 'and truncation frees');

	$sluice->append_conf('postgresql.conf', 'file_extend_method = write_zeros');
	$sluice->restart;
	$sluice->safe_psql('postgres', "INSERT INTO zeros $rows(1, 2049)");
	cmp_ok(reserved_for('zeros'), '<', 8, 'write_zeros turns that off');
}

done_testing();

# Changes, failures and drops in the middle of a combined write.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'no injection points' unless $ENV{enable_injection_points} eq 'yes';

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;
$node->append_conf('postgresql.conf', "shared_buffers = 16MB\nautovacuum = off\nwal_writer_delay = 10s");
$node->start;
$node->safe_psql(
	'postgres', q{
	CREATE EXTENSION injection_points;
	CREATE EXTENSION pg_buffercache;
	CREATE EXTENSION pageinspect;
	CREATE TABLE pages (i integer, pad char(500)) WITH (fillfactor = 10);
	CREATE TABLE doomed (LIKE pages) WITH (fillfactor = 10);
	CREATE TABLE unrelated AS SELECT 1 AS i});

my $bgwriter_point = 'bgwriter-before-write';
my $other_point = 'buffer-run-before-write';

sub attach
{
	my ($point, $action) = @_;
	$node->safe_psql('postgres', "SELECT injection_points_attach('$point', '$action')");
	return;
}

sub release
{
	my ($point) = @_;
	$node->safe_psql('postgres', "SELECT injection_points_detach('$point'), injection_points_wakeup('$point')");
	return;
}

sub fill
{
	my ($table) = @_;
	return "INSERT INTO $table SELECT generate_series(1, 5000), '';";
}

# A checkpoint moves the redo point past everything: a page that is wrongly
# taken for clean is then lost in the crash.
sub after_crash
{
	my ($query) = @_;
	$node->safe_psql('postgres', 'CHECKPOINT');
	$node->stop('immediate');
	$node->start;
	return $node->safe_psql('postgres', $query);
}

sub stall_bgwriter_on
{
	my ($table) = @_;
	$node->safe_psql('postgres', "TRUNCATE $table; CHECKPOINT");
	attach($bgwriter_point, 'wait');
	$node->safe_psql('postgres', fill($table));
	$node->wait_for_event('background writer', $bgwriter_point);
	return;
}

my $sum = 'SELECT sum(i) FROM pages';
my $filled = 5000 * 5001 / 2;

stall_bgwriter_on('pages');
is( $node->safe_psql(
		'postgres', q{
		SELECT bool_and(lsn <= pg_current_wal_flush_lsn())
		FROM pg_buffercache, page_header(get_raw_page('pages', relblocknumber::integer))
		WHERE relfilenode = pg_relation_filenode('pages') AND relforknumber = 0
			AND pinning_backends > 0}),
	't',
	'the write in progress is of the table, and its WAL is on disk');
$node->safe_psql('postgres', 'UPDATE pages SET i = -i; DROP TABLE unrelated');
release($bgwriter_point);
is(after_crash($sum), -$filled, 'a stalled write blocks nobody, and loses no later change');

stall_bgwriter_on('doomed');
my $dropper = $node->background_psql('postgres');
$dropper->query_until(qr/sent/, "\\echo sent\nDROP TABLE doomed;\n");
$node->wait_for_event('client backend', 'BufferIo');
my $log_offset = -s $node->logfile;
release($bgwriter_point);
$dropper->query_safe('CHECKPOINT');
$dropper->quit;
ok(!$node->log_contains(qr/ERROR/, $log_offset), 'DROP waits for the one write, and no more');

$node->safe_psql('postgres', "TRUNCATE pages; CHECKPOINT; INSERT INTO pages VALUES (1, ''), (2, '')");
attach($other_point, 'wait');
my $checkpointer = $node->background_psql('postgres');
$checkpointer->query_until(qr/sent/, "\\echo sent\nCHECKPOINT;\n");
$node->wait_for_event('checkpointer', $other_point);
$node->safe_psql('postgres', 'UPDATE pages SET i = i * 10');
release($other_point);
$checkpointer->query_safe('SELECT');
$checkpointer->quit;
is(after_crash($sum), 30, "a change during the checkpointer's write stays dirty");

$node->safe_psql('postgres', 'TRUNCATE pages');
$log_offset = -s $node->logfile;
attach($bgwriter_point, 'error');
$node->safe_psql('postgres', fill('pages'));
$node->wait_for_log(qr/error triggered.*\n.*writing blocks/, $log_offset);
attach($other_point, 'error');
like(($node->psql('postgres', 'CHECKPOINT'))[2], qr/checkpoint request failed/, 'a failed write fails the checkpoint');
like(($node->psql('postgres', 'CREATE TABLE copied AS TABLE pages'))[2], qr/error triggered/, "and a ring's statement");
$node->safe_psql('postgres', "SELECT injection_points_detach('$_')") for $bgwriter_point, $other_point;
is(after_crash($sum), $filled, 'failed writes lose nothing');

# The file size limit ends in the middle of a page, so a write comes up short.
$node->safe_psql('postgres', 'TRUNCATE pages; CHECKPOINT');
my $pid = $node->safe_psql('postgres', "SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'");
$node->safe_psql('postgres', "INSERT INTO pages SELECT generate_series(1, 500), ''");
system_or_bail('prlimit', "--pid=$pid", '--fsize=' . (300 * 8192 + 4096) . ':');
$log_offset = -s $node->logfile;
$node->psql('postgres', 'CHECKPOINT');
ok($node->log_contains(qr/could not write blocks \d+\.\.\d+ .*File too large/, $log_offset), 'a short write is an error');
system_or_bail('prlimit', "--pid=$pid", '--fsize=unlimited:');
is(after_crash($sum), 500 * 501 / 2, 'and loses nothing');

done_testing();

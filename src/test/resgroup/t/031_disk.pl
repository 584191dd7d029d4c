# Background work is paced by its neighbours' waits for the disk.
#
# commit_delay sleeps inside the flush, so it makes the disk as slow as we like.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

my $node = start_node('main', 'fsync = on', 'commit_siblings = 0', 'log_min_messages = warning');
$node->safe_psql(
	'postgres', q{
	CREATE RESOURCE GROUP g WITH (priority = background);
	CREATE ROLE ordinary LOGIN;
	CREATE TABLE small (i integer);
	CREATE TABLE pace AS SELECT 0 AS delay_us;
	CREATE PROCEDURE keep_committing() LANGUAGE plpgsql AS $$
	BEGIN
		LOOP
			PERFORM set_config('commit_delay', delay_us::text, false) FROM pace;
			INSERT INTO small VALUES (1);
			COMMIT;
			PERFORM pg_sleep(0.005);
		END LOOP;
	END $$});

my $wal_row = "FROM pg_stat_resource_group_disk WHERE resource = 'wal'";

sub disk_stat
{
	my ($columns) = @_;
	return $node->safe_psql('postgres', "SELECT $columns $wal_row");
}

# It writes WAL as fast as it may, up to 20 MB/s, and keeps nothing.
sub start_job
{
	return spawn(
		$node, q{SET edb_resource_group = g;
		DO $$ BEGIN LOOP
			PERFORM pg_logical_emit_message(false, '', repeat('x', 20000)) FROM generate_series(1, 20);
			PERFORM pg_sleep(0.02);
		END LOOP; END $$});
}

is(disk_stat('count(*)'), 0, 'with no job there is nothing to show');

# We are a neighbour ourselves for as long as our queries have catalogs to read.
my $job_is_seen = "EXISTS (SELECT $wal_row AND recent_rate > 0)";
await($node, "NOT $job_is_seen");

my $job = start_job();
await($node, $job_is_seen);
is(disk_stat('allowed IS NULL, signal IS NULL'), 't|t', 'a job with no neighbour is not paced');

$node->safe_psql('postgres', 'UPDATE pace SET delay_us = 2000');
my $neighbour = spawn($node, 'CALL keep_committing()');
await($node, "EXISTS (SELECT $wal_row AND allowed > 0 AND signal = 'wal flush' AND usual_wait >= 2 AND target_wait > usual_wait)");
pass("a neighbour's usual wait is learnt");

$node->safe_psql('postgres', 'UPDATE pace SET delay_us = 100000');
await($node, "EXISTS (SELECT $wal_row AND allowed = 500 AND recent_wait >= 100)");
pass('long waits take the job down to its floor');
await_event($job, 'ResourceGroupWal');

my $lsn = $node->lsn('insert');
await($node, "pg_current_wal_insert_lsn() - '$lsn' > 500000");
pass('where it goes on');

# The level cannot grow while nobody writes, and at the floor this is 80 s.  The time
# of the statement would say little: on a busy machine it mostly waits for a core.
release($job);
my $waited_ms = group_stat($node, 'g', 'wal', 'wait_time');
$node->safe_psql(
	'postgres', q{SET edb_resource_group = g;
	SELECT count(pg_logical_emit_message(false, '', repeat('x', 40000000))) FROM generate_series(1, 1);
	INSERT INTO small VALUES (0)});
cmp_ok(group_stat($node, 'g', 'wal', 'wait_time') - $waited_ms, '<', 33_000, 'the debt of a lump is forgiven once it does no harm');
$job = start_job();
await($node, "EXISTS (SELECT $wal_row AND allowed > 0)");

release($neighbour);
await($node, "EXISTS (SELECT $wal_row AND allowed IS NULL)");
pass('it is free once the neighbour has left');

$node->safe_psql('postgres', 'UPDATE pace SET delay_us = 100000');
await($node, "EXISTS (SELECT $wal_row AND allowed IS NULL AND signal IS NULL)");
my $fellow = spawn($node, 'SET edb_resource_group = g; CALL keep_committing()');
my $commits = $node->safe_psql('postgres', 'SELECT count(*) FROM small');
await($node, "(SELECT count(*) FROM small) > $commits + 10");
is(disk_stat('allowed IS NULL'), 't', "background work's own waits do not count");
release($fellow);

for my $source ('pg_stat_resource_group_disk', 'pg_stat_get_resource_group_disk()')
{
	my (undef, undef, $errors) = $node->psql('postgres', "SET ROLE ordinary; SELECT FROM $source");
	like($errors, qr/permission denied/, "an ordinary role cannot read $source");
}

release($job);
await($node, "NOT EXISTS (SELECT $wal_row)");
pass('the view empties when the job has ended');

# Reads from the kernel's cache are too quick to be heard.
$node->append_conf('postgresql.conf', "debug_io_direct = data\nshared_buffers = 1MB");
SKIP:
{
	skip 'the file system has no direct I/O', 1
	  unless run_log([ 'dd', 'if=/dev/zero', 'of=' . $node->basedir . '/direct', qw(oflag=direct bs=8k count=1) ]);
	skip 'the file system is in memory', 1 if (run_command([ qw(stat -f -c %T), $node->basedir ]))[0] eq 'tmpfs';
	$node->restart;
	$node->safe_psql('postgres', insert_pages(1000));
	$job = start_job();
	$neighbour = spawn($node, 'DO $$ BEGIN LOOP PERFORM count(*) FROM pages; END LOOP; END $$');
	await($node, "EXISTS (SELECT $wal_row AND signal = 'read')");
	pass("a neighbour's reads are timed");
	release($job, $neighbour);
}

done_testing();

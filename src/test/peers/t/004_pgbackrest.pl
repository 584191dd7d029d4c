# pgBackRest, set up as the manual says, restores groups to a point in time.
use strict;
use warnings FATAL => 'all';
use Path::Tiny;
use PeerTest;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

$ENV{PATH} = peer('pgbackrest') . ":$ENV{PATH}";
my $scratch = path(PostgreSQL::Test::Utils::tempdir())->absolute;
my $node = PostgreSQL::Test::Cluster->new('main');
my ($data, $host, $port) = ($node->data_dir, $node->host, $node->port);

$ENV{PGBACKREST_CONFIG} = $scratch->child('pgbackrest.conf');
$scratch->child('pgbackrest.conf')->spew(
	example_from('backups.md', qr/^\[main\]/) =~ s/^pg1-path=.*/pg1-path=$data/mr, <<"END");
pg1-socket-path=$host
pg1-port=$port
[global]
repo1-path=$scratch/repository
lock-path=$scratch/locks
spool-path=$scratch/spool
log-level-file=off
compress-type=lz4
start-fast=y
END
my @pgbackrest = qw(pgbackrest --stanza=main);

$node->init(allows_streaming => 1);
$node->append_conf('postgresql.conf', "archive_mode = on\narchive_command = '@pgbackrest archive-push %p'");
$node->start;
command_ok([ @pgbackrest, $_ ], $_) for qw(stanza-create check);

$node->safe_psql(
	'postgres', q{
	CREATE RESOURCE GROUP early WITH (dirty_rate_limit = 100);
	CREATE TABLE pages (i integer, pad char(500)) WITH (fillfactor = 10);
	CREATE TABLE kept AS SELECT generate_series(1, 1000) AS i});
my $job = start_sleeper($node, 'SET edb_resource_group = early;' . insert_pages(1_000_000));
command_ok([ @pgbackrest, qw(backup --type=full) ], 'a full backup beside a throttled job');

$node->safe_psql('postgres', 'INSERT INTO kept SELECT generate_series(1001, 2000)');
command_ok([ @pgbackrest, qw(backup --type=incr) ], 'an incremental one');
command_like([ @pgbackrest, qw(info --output=json) ], qr/\A(?!.*"error":true).*"error":false/s, 'with no bad checksums');
release($job);

# These changes are only in the archive.
$node->safe_psql(
	'postgres', q{
	ALTER RESOURCE GROUP early SET dirty_rate_limit = 819.2;
	CREATE RESOURCE GROUP later WITH (max_concurrency = 3);
	CREATE ROLE batch LOGIN;
	GRANT ALL ON pages TO batch;
	ALTER ROLE batch SET edb_resource_group = early});
my $target = $node->safe_psql('postgres', 'SELECT clock_timestamp()');
$node->safe_psql(
	'postgres', q{
	ALTER RESOURCE GROUP early RESET ALL;
	DROP RESOURCE GROUP later;
	CREATE RESOURCE GROUP too_late;
	DROP TABLE kept});
command_ok([ @pgbackrest, 'check' ], 'the archive is complete');
$node->stop('immediate');

path($data)->remove_tree({ keep_root => 1 });
command_ok([ @pgbackrest, qw(restore --type=time --target-action=promote), "--target=$target" ], 'restore');
$node->start;
await($node, 'NOT pg_is_in_recovery()');

is($node->safe_psql('postgres', 'SELECT count(*) FROM kept'), 2000, 'the data is as it was then');
is($node->safe_psql('postgres', 'SELECT rgrpname, rgrpdirtyratelimit FROM edb_resource_group ORDER BY 1'),
	"early|819.2\nlater|0", 'so are the groups');
takes_at_least(2, sub { $node->safe_psql('postgres', insert_pages(200), extra_params => [qw(-U batch)]) },
	'and the limit of that time holds');
command_ok([ @pgbackrest, qw(backup --type=diff) ], 'backups go on, on the new timeline');

done_testing();

# A job of pg_cron runs in its role's group, as a client and as a background worker.
use strict;
use warnings FATAL => 'all';
use PeerTest;
use ResGroupTest;
use Test::More;

my $node = node_with_extension('pg-cron', 'shared_preload_libraries = pg_cron');
$node->append_conf('postgresql.conf', "cron.host = '" . $node->host . "'");
$node->safe_psql(
	'postgres', q{
	CREATE EXTENSION pg_cron;
	CREATE RESOURCE GROUP g WITH (dirty_rate_limit = 819.2);
	CREATE ROLE batch LOGIN;
	ALTER ROLE batch SET edb_resource_group = g;
	CREATE TABLE pages (i integer, pad char(500)) WITH (fillfactor = 10);
	GRANT ALL ON pages TO batch});

for my $workers (qw(off on))
{
	$node->append_conf('postgresql.conf', "cron.use_background_workers = $workers");
	$node->restart;

	# 200 pages at 100 a second
	my $job = $node->safe_psql('postgres',
		"SELECT cron.schedule_in_database('fill', '1 seconds', \$\$" . insert_pages(200) . "\$\$, 'postgres', 'batch')");
	my $first_run = "FROM cron.job_run_details WHERE jobid = $job AND end_time IS NOT NULL ORDER BY runid LIMIT 1";
	await($node, "EXISTS (SELECT $first_run)");
	$node->safe_psql('postgres', "SELECT cron.unschedule($job)");

	my ($status, $seconds) = split /\|/,
	  $node->safe_psql('postgres', "SELECT status, extract(epoch FROM end_time - start_time) $first_run");
	is($status, 'succeeded', "with background workers $workers, the job runs");
	cmp_ok($seconds, '>=', 1.8, 'no faster than its limit');
}

done_testing();

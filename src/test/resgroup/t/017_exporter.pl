# The query file for the Prometheus exporter.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

use HTTP::Tiny;

my ($program) = grep { -x } map { "$_/prometheus-postgres-exporter" } split /:/, $ENV{PATH};
plan skip_all => 'prometheus-postgres-exporter is not installed' unless $program;

my $node = start_node('main');
$node->safe_psql(
	'postgres', q{
	CREATE ROLE exporter LOGIN;
	CREATE RESOURCE GROUP "a ""b""" WITH (dirty_rate_limit = 819.2);
	SET edb_resource_group = 'a "b"';} . insert_pages(50));

my $address = '127.0.0.1:' . PostgreSQL::Test::Cluster::get_free_port();
local $ENV{DATA_SOURCE_NAME} = sprintf 'host=%s port=%d user=exporter dbname=postgres sslmode=disable', $node->host, $node->port;
my $exporter = IPC::Run::start(
	[ $program, "--web.listen-address=$address", '--disable-default-metrics', '--disable-settings-metrics',
		'--no-collector.bgwriter', '--extend.query-path=../../../contrib/monitoring/postgres_exporter.yaml' ],
	'>&', \my $log);
$exporter->pump until ($log // '') =~ /TLS is disabled/;
my $page = HTTP::Tiny->new(no_proxy => '127.0.0.1')->get("http://$address/metrics")->{content};
$exporter->kill_kill;

sub metric
{
	my ($name, $labels) = @_;
	return ($page =~ /^$name\{\Q$labels\E[^}]*\} (\S+)$/m)[0];
}

my $dirty = 'group_name="a \"b\"",resource="dirty"';
like($page, qr/^pg_exporter_last_scrape_error 0$/m, 'every query runs for an ordinary role');
is(metric('sluice_group_limit_value', $dirty), 819.2, 'limit');
is(metric('sluice_group_used_total', $dirty), group_stat($node, 'a "b"', 'dirty', 'used'), 'use');
is(metric('sluice_group_members_processes', 'group_name='), 0, 'members');
cmp_ok(metric('sluice_cleaner_reserve_target', ''), '>', 0, 'background writer');

done_testing();

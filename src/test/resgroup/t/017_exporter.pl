# The exporter's queries, the alerts and the dashboard, with the real programs.
use strict;
use warnings FATAL => 'all';
use HTTP::Tiny;
use IPC::Cmd qw(can_run);
use JSON::PP qw(decode_json);
use List::Util qw(uniq);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;
use Time::HiRes qw(usleep);

my $files = '../../../contrib/monitoring';
my $alerts = slurp_file("$files/alerts.yaml");
my $dashboard = decode_json(slurp_file("$files/dashboard.json"));
my $scratch = PostgreSQL::Test::Utils::tempdir();
my $http = HTTP::Tiny->new(no_proxy => '127.0.0.1');
my @services;

END
{
	local $? = $?;
	$_->kill_kill for @services;
}

sub eventually
{
	my ($condition) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;
	until ($condition->())
	{
		return 0 if time > $deadline;
		usleep(100_000);
	}
	return 1;
}

sub start_service
{
	my ($program, $ready_path, @options) = @_;
	my $address = '127.0.0.1:' . PostgreSQL::Test::Cluster::get_free_port();
	my $log = "$PostgreSQL::Test::Utils::log_path/$program.log";

	push @services, IPC::Run::start([ $program, "--web.listen-address=$address", @options ], '>&', $log);
	eventually(sub { $services[-1]->pumpable or die slurp_file($log); $http->get("http://$address/$ready_path")->{success} })
	  or die "$program did not start";
	return $address;
}

is_deeply([ sort(uniq(slurp_file("$files/t/alerts.yaml") =~ /alertname: (\w+)/g)) ], [ sort($alerts =~ /alert: (\w+)/g) ],
	'every alert has a test');

SKIP:
{
	skip 'promtool is not installed', 2 unless can_run('promtool');
	command_ok([ qw(promtool check rules), "$files/alerts.yaml" ], 'promtool accepts the alerts');
	command_ok([ qw(promtool test rules), "$files/t/alerts.yaml" ], 'and they fire when they should');
}

unless (can_run('sql_exporter'))
{
  SKIP: { skip 'sql_exporter is not installed', 1; }
	done_testing();
	exit;
}

my $node = start_node('main');
my $name = 'a "b"';
my $join = "SET edb_resource_group = '$name';";
$node->safe_psql(
	'postgres', q{
	CREATE ROLE exporter LOGIN;
	CREATE RESOURCE GROUP "a ""b""" WITH (cpu_rate_limit = 8, dirty_rate_limit = 819.2, wal_rate_limit = 90000,
		read_rate_limit = 90000, temp_rate_limit = 90000, memory_limit = '1GB', temp_space_limit = '1GB', max_sessions = 9,
		max_concurrency = 1, queue_timeout = 10);
	CREATE RESOURCE GROUP tenants WITH (per = role, cpu_rate_limit = 0.02, max_sessions = 4);
	CREATE ROLE one LOGIN;
	CREATE ROLE two LOGIN;
	ALTER ROLE one SET edb_resource_group = tenants;
	ALTER ROLE two SET edb_resource_group = tenants;
	CREATE RESOURCE GROUP done WITH (wal_rate_limit = 90000)});

local $ENV{SQLEXPORTER_TARGET_DSN} = sprintf 'postgresql://exporter@%s:%d/postgres', $node->host, $node->port;
local $ENV{SQLEXPORTER_TARGET_COLLECTORS} = 'sluice;sluice_tenants';
my $exporter = start_service('sql_exporter', 'healthz', "--config.file=$files/sql_exporter.yaml");

# Each series, with its labels in the order of their names, and its value
sub scrape
{
	return { $http->get("http://$exporter/metrics")->{content} =~ /^(\w.*) (\S+)$/mg };
}

sub series_of
{
	my ($group) = @_;
	return [ sort grep { /group_name="$group"/ } keys %{ scrape() } ];
}

is(scrape()->{sluice_exporter_sees_all_groups}, 0, 'a role with no privilege is told apart');
$node->safe_psql('postgres', 'GRANT pg_monitor TO exporter');
my $unused = scrape();
is($unused->{sluice_exporter_sees_all_groups}, 1, 'from one with pg_monitor');

$node->safe_psql('postgres', join '', map { "CREATE RESOURCE GROUP g$_ WITH (cpu_rate_limit = 1, max_concurrency = 4);" } 1 .. 510);
is(scrape()->{sluice_groups}, 513, 'groups are counted');
is_deeply([ sort keys %{ scrape() } ], [ sort keys %$unused ], 'and 510 that were never used add no series');

$node->safe_psql('postgres', 'SET edb_resource_group = done;' . insert_pages(5));
await($node, "sum(recent_rate) = 0 FROM pg_stat_resource_groups WHERE group_name = 'done'");
is_deeply([ uniq map { /^(\w+)/ } @{ series_of('done') } ],
	[ map { "sluice_group_$_" } qw(limit_value used_total wait_seconds_total waits_total) ],
	'an idle group keeps only its limits and counters');

# Make one group use every resource, and meet every kind of event.
$node->safe_psql('postgres',
	$join . insert_pages(50) . 'CREATE TEMP TABLE t AS SELECT * FROM information_schema.sql_features');
my $holder = occupy($node, "'$name'");
like(finish(spawn($node, "$join SELECT 1")), qr/ERROR/, 'a transaction times out in the queue');
release($holder);

sub label
{
	my ($resource) = @_;
	return qq({group_name="a \\"b\\"",resource="$resource"});
}

my $page = scrape();
is($page->{ 'sluice_group_limit_value' . label('dirty') }, 819.2, 'limit');
is($page->{ 'sluice_group_used_total' . label('dirty') }, group_stat($node, $name, 'dirty', 'used'), 'use');
cmp_ok(abs($page->{ 'sluice_group_wait_seconds_total' . label('dirty') } * 1000 - group_stat($node, $name, 'dirty', 'wait_time')),
	'<', 0.001, 'time waited, in seconds');
is($page->{ 'sluice_group_timeouts_total' . label('concurrency') }, 1, 'timeouts');
is($page->{ 'sluice_group_refusals_total' . label('memory') }, 0, "a limit's refusals start at 0");
ok(!exists $page->{ 'sluice_group_used_total' . label('memory') }, 'what is held is no counter');

$node->safe_psql('postgres', q{ALTER RESOURCE GROUP "a ""b""" SET dirty_rate_limit = 1});
my $lender = start_sleeper($node, "$join BEGIN; LOCK pages;" . insert_pages(50) . 'COMMIT');
$node->safe_psql('postgres', 'SELECT count(*) FROM pages');
finish($lender);

my $sleeper = start_sleeper($node, $join . insert_pages(5000));
my @tenants = map { spawn($node, 'DO $$ BEGIN LOOP END LOOP; END $$', "user=$_") } qw(one two two);
await_event($_, 'ResourceGroupCpu') for @tenants;

ok(eventually(sub { ($page = scrape())->{'sluice_group_held_back{group_name="a \"b\"",option="dirty_rate_limit",resource="dirty"}'} }),
	'the option that holds a group back');
is($page->{'sluice_group_members_processes{group_name="a \"b\""}'}, 1, 'members');
cmp_ok($page->{'sluice_group_oldest_transaction_seconds{group_name="a \"b\""}'}, '>', 0, 'their oldest transaction');
is($page->{'sluice_group_fullness_ratio{group_name="tenants",resource="sessions"}'}, 0.5, "the fullest tenant's share, not their sum");
cmp_ok($page->{sluice_cleaner_reserve_target}, '>', 0, 'the background writer');
is_deeply([ grep { /^scrape_errors/ } keys %$page ], [], 'no query has failed');

$node->safe_psql('postgres', 'REVOKE SELECT ON pg_stat_buffer_cleaner FROM PUBLIC');
scrape();
$node->safe_psql('postgres', 'GRANT SELECT ON pg_stat_buffer_cleaner TO PUBLIC');

my @panel_queries = map { $_->{expr} } map { @{ $_->{targets} // [] } } @{ $dashboard->{panels} };
my @other_queries = ($alerts =~ /expr: (.*?)^ +(?:for|labels):/gms, map { $_->{query} } @{ $dashboard->{templating}{list} });
my @selectors = uniq map { /\b((?:up|sluice_\w+|\w+_total)\b(?:\{[^}]*\})?)/g } @other_queries;

# Prometheus makes "up" itself.
my @used = grep { $_ ne 'up' } uniq map { /\b(sluice_\w+|\w+_total)\b/g } @panel_queries, map { s/\{.*//r } @selectors;
my %exported = map { /^(\w+)/ => 1 } keys %{ scrape() };
cmp_ok(scalar @used, '>', 20, 'the alerts and the dashboard name metrics');
is_deeply([ grep { !$exported{$_} } @used ], [], 'all of which are exported');

SKIP:
{
	skip 'prometheus is not installed', 1 unless can_run('prometheus');
	append_to_file("$scratch/prometheus.yaml",
		"scrape_configs: [{job_name: sluice, scrape_interval: 2s, static_configs: [{targets: ['$exporter']}]}]");
	my $prometheus = start_service('prometheus', '-/ready', "--config.file=$scratch/prometheus.yaml", "--storage.tsdb.path=$scratch/data");
	my %variables = (instance => $exporter, group => '.*', __rate_interval => '5m');
	my @empty = map { s/\$(\w+)/$variables{$1}/gr } @panel_queries, @selectors;

	eventually(
		sub {
			@empty = grep { $http->post_form("http://$prometheus/api/v1/query", { query => $_ })->{content} !~ /"result":\[\{/ } @empty;
			return !@empty;
		});
	is_deeply(\@empty, [], "Prometheus finds data for every panel's query, and every alert's series") or diag explain \@empty;
}

release($sleeper, @tenants);
done_testing();

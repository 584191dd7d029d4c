# pg_cachescope against servers whose buffers have known sizes.
use strict;
use warnings FATAL => 'all';
use IPC::Cmd qw(can_run);
use IPC::Run;
use JSON::PP qw(decode_json);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $MB = 2**20;

program_help_ok('pg_cachescope');
program_version_ok('pg_cachescope');
program_options_handling_ok('pg_cachescope');

my $scratch = PostgreSQL::Test::Utils::tempdir();
my $node = PostgreSQL::Test::Cluster->new('main');
$node->init(auth_extra => [ '--create-role' => 'plain' ]);
$node->start;
$node->safe_psql('postgres', 'CREATE ROLE plain LOGIN; CREATE DATABASE shop OWNER plain');
my @command = ('pg_cachescope', '-h', $node->host, '-p', $node->port, qw(-U plain -d shop));

sub measure
{
	my @options = @_;
	my ($json, $errors) = run_command([ @command, '--format=json', @options ]);
	return decode_json($json || die $errors);
}

sub near
{
	my ($tier, $name, $megabytes) = @_;
	is($tier->{name} . ($tier->{at_least} ? ' at least' : ''), $name, "the end of $name is reached");
	cmp_ok(abs($tier->{size_bytes} / ($megabytes * $MB) - 1), '<', 0.1, "$name of $megabytes MB");
	return;
}

sub scratch_tables
{
	return $node->safe_psql('shop', "SELECT count(*) FROM pg_class WHERE relname LIKE 'cachescope%'");
}

for my $megabytes (8, 24, 64)
{
	$node->append_conf('postgresql.conf', "shared_buffers = ${megabytes}MB");
	$node->restart;
	near(measure('--max-size=100MB')->{tiers}[0], 'shared_buffers', $megabytes);
}
for my $megabytes (2, 8, 20)
{
	local $ENV{PGOPTIONS} = "-c temp_buffers=${megabytes}MB";
	near(measure('--temp', '--max-size=50MB')->{tiers}[0], 'temp_buffers', $megabytes);
}

my $bounded = measure('--max-size=20MB');
is_deeply([ map { "$_->{name} $_->{at_least}" } @{ $bounded->{tiers} } ], ['shared_buffers 1'], 'an end not reached');
cmp_ok($bounded->{tiers}[0]{size_bytes}, '<=', 20 * $MB, 'is no further than --max-size');
is($bounded->{effective_cache_size}{current_bytes}, 4096 * $MB, 'the current effective_cache_size');

command_checks_all([ @command, '--max-size=20MB', "--output=$scratch/r.html", '-o', "$scratch/r.json" ],
	0, [ qr/shared_buffers +\| at least 19 MB/, qr/hold at least 19 MB.* is 4096 MB; nothing was changed/ ],
	[qr/19 MB: \d+ pages\/ms/], 'the summary, and progress');
like(slurp_file("$scratch/r.html"), qr/at least 19 MB.*<img[^>]* src="data:image\/svg.*<table/s, 'the HTML report');
is(decode_json(slurp_file("$scratch/r.json"))->{tiers}[0]{name}, 'shared_buffers', 'JSON in a file');

command_fails_like([ @command, '--max-size=lots' ], qr/--max-size: invalid size: "lots"/, 'not a size');
command_fails_like([ @command, '--max-size=600' ], qr/needs a unit/, 'no unit');
command_fails_like([ @command, "--output=$scratch/no/such" ], qr/cannot write to/, 'unwritable output');
command_checks_all([ @command, '--max-size=2MB', '--output=/dev/full' ],
	1, [qr/The caches hold/], [qr{could not write "/dev/full"}], 'a full disk is an error, and the summary is not lost');
command_fails_like([ @command, '-d', 'missing' ], qr/database "missing" does not exist/, 'no such database');
is(scratch_tables(), 0, 'no table is left');

my $pooler;

END
{
	local $? = $?;
	$pooler->kill_kill if $pooler;
}

SKIP:
{
	my $pgbouncer = can_run('pgbouncer') // can_run('/usr/sbin/pgbouncer') // skip 'pgbouncer is not installed', 2;
	my ($host, $port) = ($node->host, $node->port);
	my $sockets = PostgreSQL::Test::Utils::tempdir_short();
	my $pool = "host=$sockets port=$port user=plain dbname=shop";
	my $settings = q{SELECT string_agg(name, ' ') FROM pg_settings WHERE source = 'session' AND name !~ 'encoding|application'};

	append_to_file("$scratch/pool.ini", <<"END");
[databases]
shop = host=$host port=$port user=plain
[pgbouncer]
unix_socket_dir = $sockets
listen_port = $port
auth_type = any
pool_mode = transaction
default_pool_size = 1
END
	$pooler = IPC::Run::start([ $pgbouncer, "$scratch/pool.ini" ], '>&', \my $log);
	$pooler->pump until ($log // '') =~ /process up/;
	command_ok([ 'pg_cachescope', '-d', $pool, '--max-size=2MB' ], 'through a pooler');
	is($node->safe_psql('shop', $settings, connstr => $pool), '', 'whose next client inherits no setting');
}

# The limit holds the tool in the middle of a statement.
$node->safe_psql('postgres',
	'CREATE RESOURCE GROUP slow WITH (dirty_rate_limit = 2000); ALTER ROLE plain SET edb_resource_group = slow');
my $tool = IPC::Run::start(\@command, '2>', \my $errors, IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
$node->poll_query_until('postgres',
	"SELECT count(*) = 1 FROM pg_stat_activity WHERE query LIKE 'WITH noise%' AND wait_event = 'ResourceGroupDirty'")
  or die 'the tool did not start';
is(scratch_tables(), 1, 'it has a table while it runs');
$node->safe_psql('postgres', 'ALTER ROLE plain NOLOGIN');
$tool->signal('INT');
ok(!$tool->finish, 'Ctrl-C fails the run');
like($errors, qr/resource group.*interrupted/s, 'and says so');
is(scratch_tables(), 0, 'and removes the table, with no new connection');

done_testing();

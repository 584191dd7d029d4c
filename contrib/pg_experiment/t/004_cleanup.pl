# The server changes only when the tool is told, and is put back on every path.
use strict;
use warnings FATAL => 'all';
use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $scratch = PostgreSQL::Test::Utils::tempdir();
my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;
$node->append_conf('postgresql.conf', 'log_statement = none');
$node->start;
$node->safe_psql(
	'postgres', q{
	CREATE TABLE accounts AS SELECT 42 AS id;
	CREATE TABLE seen (delay text);
	ALTER SYSTEM SET bgwriter_delay = '123ms';
	SELECT pg_reload_conf()});
append_to_file("$scratch/look.sql", "INSERT INTO seen SELECT current_setting('bgwriter_delay') FROM pg_sleep(0.1)");
append_to_file("$scratch/broken.sql", 'SELECT 1 / 0');

sub command
{
	my ($top, $variant, @options) = @_;
	unlink "$scratch/e.conf";
	append_to_file("$scratch/e.conf", "clients = 1\nwarmup = 0\nrounds = 2\nrows = 100\n$top\n[variant a]\n$variant\n[variant b]\n$variant");
	return [ 'pg_experiment', '-d', $node->connstr('postgres'), @options, "$scratch/e.conf" ];
}

sub state_of_things
{
	return join '|', -e "$scratch/applied" // 0, slurp_file($node->data_dir . '/postgresql.auto.conf'),
	  $node->safe_psql(
		'postgres', q{
		SHOW bgwriter_delay; SHOW bgwriter_lru_maxpages; TABLE accounts; TABLE edb_resource_group;
		SELECT nspname FROM pg_namespace ORDER BY 1});
}

my $original = state_of_things();
my $changes = "bgwriter_delay = 50ms\nbgwriter_lru_maxpages = 0\ncpu_rate_limit = 1\ncpu_weight = 50\n"
  . "apply = touch $scratch/applied\nundo = rm $scratch/applied";

for my $refusal (
	[ 'bgwriter_delay = 50ms', qr/:7: "bgwriter_delay" would change for the whole server/ ],
	[ 'shared_buffers = 1GB', qr/:7: "shared_buffers" needs a restart/ ],
	[ 'work_mim = 1MB', qr/:7: .*unrecognized configuration parameter "work_mim"/s ],
	[ 'work_mem = lots', qr/:7: .*invalid value for parameter "work_mem"/s ],
	[ 'group = nobody', qr/:7: .*resource group "nobody" does not exist/s ],
	[ "cpu_rate_limit = 1\ndirty_rate_limit = -1", qr/:8: invalid value for resource group limit/ ],
	[ "apply = touch $scratch/applied; false\nundo = rm $scratch/applied", qr/:(7|10): the "apply" command failed/ ],
	[ "bgwriter_lru_maxpages = 0\nbgwriter_delay = 1", qr/:(8|11): 1 ms is outside the valid range/, '--alter-system' ])
{
	my ($variant, $message, @options) = @$refusal;
	command_fails_like(command('seconds = 1', $variant, @options), $message, "$message");
	is(state_of_things(), $original, 'which changes nothing');
}

command_ok(command("seconds = 1\n[load]\nlook.sql = 1\nupdate = 0.1", $changes, '--alter-system'), 'a whole run');
is($node->safe_psql('postgres', 'SELECT DISTINCT delay FROM seen'), '50ms', 'has its settings in force');
is(state_of_things(), $original, 'and puts them back');

command_fails_like(command("seconds = 3000\n[load]\nbroken.sql = 1", $changes, '--alter-system'),
	qr/pgbench failed.*division by zero/s, 'a load that fails ends the run at once');
is(state_of_things(), $original, 'and is cleaned up');

{
	local $ENV{PGSERVICEFILE} = "$scratch/services";
	local $ENV{PGSERVICE} = 'other';
	append_to_file($ENV{PGSERVICEFILE}, "[other]\nhost=$scratch\noptions=-cwork_mem=1MB\n");
	my (undef, undef, undef, $file) = @{ command('seconds = 1', 'work_mem = 2MB') };
	command_fails_like([ 'pg_experiment', '-h', $node->host, '-p', $node->port, '-d', 'postgres', $file ],
		qr/:7: "work_mem" cannot be passed/, "options outrank a service, and a service's options hide no variant");
}

sub start_experiment
{
	my $tool = IPC::Run::start(command('seconds = 3000', $changes, '--alter-system'),
		'2>', \my $errors, IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
	$node->poll_query_until('postgres', "SELECT count(*) > 0 FROM pg_stat_activity WHERE application_name LIKE 'experiment%'")
	  or die 'the load did not start';
	isnt(state_of_things(), $original, 'a variant is in force');
	return $tool;
}

for my $signal (qw(INT TERM HUP restart))
{
	my $tool = start_experiment();
	$signal eq 'restart' ? $node->restart : $tool->signal($signal);
	ok(!$tool->finish, "$signal fails the run");
	is(state_of_things(), $original, 'and everything is put back');
}

# This module has the tool signal itself just after it forks a program.
append_to_file("$scratch/SignalAtStart.pm", <<'END');
require IPC::Run;
my $spawn = \&IPC::Run::_spawn;
*IPC::Run::_spawn = sub { my $pid = $spawn->(@_); kill 'TERM', $$ if $_[1]{PATH} =~ /$ENV{SIGNAL_AT}/; $pid };
END
for my $program (qw(vmstat pgbench))
{
	local @ENV{qw(PERL5OPT SIGNAL_AT)} = ("-I$scratch -MSignalAtStart", $program);
	IPC::Run::run(command('seconds = 3000', $changes, '--alter-system'),
		'2>', \my $errors, IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
	like($errors, qr/interrupted; cleaning up/, "a signal as $program starts ends the run");
	is(state_of_things(), $original, 'and everything is put back');
}

my $tool = start_experiment();
$node->safe_psql('template1', 'ALTER DATABASE postgres ALLOW_CONNECTIONS false');
$tool->signal('INT');
$tool->finish;
$node->safe_psql('template1', 'ALTER DATABASE postgres ALLOW_CONNECTIONS true');
is(state_of_things(), $original, 'the undo needs no new connection');

done_testing();

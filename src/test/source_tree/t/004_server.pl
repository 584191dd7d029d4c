# The private server, in an environment that describes another one
use strict;
use warnings FATAL => 'all';
use Checkout;
use Path::Tiny;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $other = PostgreSQL::Test::Cluster->new('other');
$other->init;
$other->append_conf('postgresql.conf', "cluster_name = other\nlisten_addresses = '127.0.0.1'");
$other->start;

# The build under test stands in for a new one.
my $checkout = Checkout->new(f => '');
my $prefix = path($other->config_data('--bindir'))->parent;
my $asked = $checkout->file('asked');
$checkout->stub('build', qq{ln -sfn "$prefix" "\$3"});
$checkout->stub('packages', qq{echo "\$*" >>$asked});
$checkout->file("stubs/$_")->move($checkout->file("config/$_")) for qw(build packages);

my $home = $ENV{SLUICE_HOME} = PostgreSQL::Test::Utils::tempdir_short();

END
{
	local $?;
	run_log([ qw(pg_ctl stop --mode=immediate), "--pgdata=$home/data" ]) if $home and -e "$home/data/postmaster.pid";
}

my $services = $checkout->file('services');
$services->spew("[other]\nhostaddr=127.0.0.1\nhost=localhost\nport=", $other->port, "\ndbname=postgres\n");
my %elsewhere = (
	'a service' => { PGSERVICE => 'other', PGSERVICEFILE => "$services" },
	'an address' => { PGHOSTADDR => '127.0.0.1', PGPORT => $other->port },
	'a database and a user' => { PGDATABASE => 'missing', PGUSER => 'missing' },
	'demands on the server' => { PGREQUIREAUTH => 'scram-sha-256', PGTARGETSESSIONATTRS => 'standby', PGGSSENCMODE => 'require' });
my $where = q{SELECT current_setting('data_directory')};

{
	local %ENV = (%ENV, %{ $elsewhere{'a service'} }, PGDATESTYLE => 'German');
	is((run_command([ qw(psql -XAtc), 'SHOW cluster_name' ]))[0], 'other', 'plain psql follows the service');

	my ($advice) = $checkout->run('server', 'start') =~ /^  (.*-U postgres)$/m;
	is($asked->slurp, "build\n", "starting installs none of the tools' packages");
	is((run_command([ 'bash', '-c', qq{$advice -d postgres -XAtc "$where"} ]))[0], "$home/data", 'the advice leads to our server');
}

for my $case (sort keys %elsewhere)
{
	local %ENV = (%ENV, %{ $elsewhere{$case} });
	is($checkout->run('server', 'psql', '-XAtc', $where), "ok: $home/data\n", "psql is not misled by $case");
}

like($checkout->run('server', 'psql', '-XAtc', 'SHOW DateStyle'), qr/^ok: ISO/, 'the server inherited no client setting');
local $ENV{PGOPTIONS} = '-c work_mem=7MB';
is($checkout->run('server', 'psql', '-XAtc', 'SHOW work_mem'), "ok: 7MB\n", "a session's options are kept");
like($checkout->run('server', 'stop'), qr/^ok/, 'it stops');
is($other->safe_psql('postgres', 'SELECT 1'), 1, 'and the other does not');

done_testing();

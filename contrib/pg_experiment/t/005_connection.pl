# Both tools connect where psql would, and never print a password.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use URI::Escape qw(uri_escape);

my $scratch = PostgreSQL::Test::Utils::tempdir();
my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;
$node->start;
my ($host, $port) = ($node->host, $node->port);

my $password = q{hush;hush' "db=hush\ &?/@%};
$node->safe_psql(
	'postgres', qq{
	CREATE ROLE app LOGIN PASSWORD \$\$$password\$\$; CREATE ROLE other LOGIN PASSWORD 'hush;hush';
	CREATE DATABASE "it's; mine" OWNER app; CREATE DATABASE shop OWNER other; GRANT CREATE ON DATABASE shop TO app});
$node->safe_psql('shop', 'GRANT CREATE ON SCHEMA public TO app');
unlink $node->data_dir . '/pg_hba.conf';
$node->append_conf('pg_hba.conf', 'local all all scram-sha-256');
$node->append_conf('postgresql.conf', 'log_connections = authorization');
$node->restart;

sub login_of
{
	my @command = @_;
	my $offset = -s $node->logfile;
	my (undef, $errors) = run_command(\@command);
	return slurp_file($node->logfile, $offset) =~ /connection authorized: (user=.*) application_name/ ? $1 : "$command[0]: $errors";
}

my $quoted = $password =~ s/(['\\])/\\$1/gr;
my $escaped = $password =~ s/(['\\ ])/\\$1/gr;
my ($encoded, $socket) = map { uri_escape($_) } $password, $host;

local $ENV{PGHOST} = $scratch;
local $ENV{PGDATABASE} = 'shop';
for my $arguments (
	[ '-d', "host=$host port=$port user=other password=hush;hush" ],
	[ '-d', "host = $host port= $port user ='app'password='$quoted' dbname='it\\'s; mine' " ],
	[ '-h', $host, '-p', $port, '-U', 'app', '-d', "password=$escaped" ],
	[ '-h', $scratch, '-p', 1, '-U', 'other', '-d', "host=$host port=$port user=app password='$quoted'" ],
	[ '-d', "postgresql://other:hush;hush\@$socket:$port" ],
	[ '-h', $scratch, '-p', 1, '-U', 'other', '-d', "postgres://app:$encoded\@$socket:$port/it's;%20mine" ],
	[ '-p', $port, '-U', 'app', '-d', "postgresql://$socket/postgres?password=$encoded&dbname=shop" ],
	[ '-d', "postgresql://app:$encoded\@$socket:1,$socket:$port/" ])
{
	# This size is refused once the tool has connected.
	is(login_of('pg_cachescope', '--max-size=0', @$arguments), login_of(qw(psql -Xw -c SELECT), @$arguments), "@$arguments");
}

append_to_file("$scratch/e.conf", "clients = 1\nseconds = 1\nwarmup = 0\nrounds = 2\nrows = 10\n[variant a]\n[variant b]\nwork_mem = 1MB");
my ($report, $progress) = run_command(
	[ 'pg_experiment', '-d', "host=$host,$host port=1,$port user=app password='$quoted'", '-F', 'json', "$scratch/e.conf" ]);
like($report, qr/"comparisons"/, 'pgbench gets the password too') or diag $progress;
unlike($report . $progress, qr/hush/, 'and the report does not');

for my $mistake (
	[ qr/password authentication failed/, '-d', "host=$host port=$port user=app password=hush;hush" ],
	[ qr/invalid connection string/, '-d', 'password=my hush' ],
	[ qr/invalid connection string/, '-d', "password='hush" ],
	[ qr/invalid connection option$/, '-d', 'password=my hush=hush' ],
	[ qr/invalid connection option "hots"/, '-d', 'hots=here' ],
	(map { [ qr/invalid connection URI/, '-d', "postgresql://app:$_\@$socket/shop" ] } qw(hush%zz hush/hush hush@hush)),
	[ qr/invalid connection URI/, '-d', 'postgresql://app:hush@[/shop' ],
	[ qr/invalid connection URI/, '-d', 'postgresql:///shop?password=hush=hush' ],
	[ qr/must follow -d/, "postgresql://app:hush\@$socket/shop" ],
	[ qr/must follow -d/, 'user=app password=hush' ])
{
	my ($message, @arguments) = @$mistake;
	command_fails_like([ @$_, @arguments ], qr/\A(?!.*hush).*$message/s, "$_->[0] @arguments")
	  for ['pg_cachescope'], [ 'pg_experiment', "$scratch/e.conf" ];
}

done_testing();

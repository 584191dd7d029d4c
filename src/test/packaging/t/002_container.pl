# The container recipe's last stage and its entry point, with no engine.
#
# The package stands in for the first stage, which only builds it.
use strict;
use warnings FATAL => 'all';
use Path::Tiny;
use ScratchRoot;
use Test::More;

my $top = path(__FILE__)->realpath->parent(5);
my $root = ScratchRoot->new('container');
my $environment = $root->{environment};

my $stage = $top->child('packaging/container/Dockerfile')->slurp =~ s/.*^FROM .*?\n//msr;
my %image;
for my $step (grep { /^\w/ } split /\n/, $stage =~ s/\\\n//gr)
{
	my ($instruction, $rest) = split ' ', $step, 2;
	if ($instruction eq 'RUN')
	{
		like($root->run_online($rest =~ s/^--mount=\S+//r), qr/^ok/, 'RUN ' . substr $rest, 0, 40);
	}
	elsif ($instruction eq 'ENV')
	{
		my ($name, $value) = split /=/, $rest, 2;
		$environment->{$name} = $value =~ s/\$(\w+)/$environment->{$1}/gr;
	}
	elsif ($instruction eq 'COPY')
	{
		my ($from, $to) = split ' ', $rest;
		system('cp', $top->child($from), $root->file($to)) == 0 or die "could not copy $from";
	}
	else
	{
		$image{$instruction} = $rest =~ tr/[]",//dr;
	}
}
ok(!$root->file('var/lib/sluice')->exists, 'the image has no cluster');

# As "docker run", and then "docker exec" once the server is on the network
sub with_container
{
	my ($settings, $arguments, $script) = @_;
	return $root->run(<<"END");
set -m
$settings $image{ENTRYPOINT} $arguments >/tmp/log 2>&1 &
server=\$!
set +m
until pg_isready -q -h 127.0.0.2; do kill -0 \$server 2>/dev/null || { cat /tmp/log; exit 1; }; sleep 0.2; done
$script
kill -s $image{STOPSIGNAL} \$server
wait \$server
END
}

# A new container, with a new volume
sub empty_volume
{
	$root->run("rm -rf $image{VOLUME}/* {/tmp,/run/postgresql}/.s.PGSQL*");
	return;
}

like($root->run("$image{ENTRYPOINT} $image{CMD}"), qr/^failed: .*needs POSTGRES_PASSWORD/, 'a password is required');
like($root->run("$image{ENTRYPOINT} --version"), qr/^ok: postgres .*Sluice/, 'but not to ask the version');
is($root->run("$image{ENTRYPOINT} echo hello"), 'ok: hello', 'or for another command');
like($root->run("POSTGRES_PASSWORD=a POSTGRES_PASSWORD_FILE=/b $image{ENTRYPOINT} $image{CMD}"),
	qr/^failed: .*not both/, 'a variable and its file exclude each other');

my $scripts = $root->file('docker-entrypoint-initdb.d');
$scripts->child('1.sql')->spew('CREATE RESOURCE GROUP g; CREATE TABLE runs (script text)');
$scripts->child('2.sh')->spew(q{psql -U "$POSTGRES_USER" -d "$POSTGRES_DB" -c "INSERT INTO runs VALUES ('sh')"});
$root->run(qq{echo "INSERT INTO runs VALUES ('$_->[0]')" | $_->[1] >/docker-entrypoint-initdb.d/3.sql.$_->[0]})
  for [qw(gz gzip)], [qw(xz xz)], [qw(zst zstd)];
$root->file('secret')->spew("it's; secret\n");

my $psql = q{PGPASSWORD="it's; secret" psql -XAtw -h 127.0.0.2 -U app -d 'my "shop"'};
my $runs = qq{$psql -c "SELECT string_agg(script, ' ') FROM runs"};
is( with_container(
		q{POSTGRES_PASSWORD_FILE=/secret POSTGRES_USER=app POSTGRES_DB='my "shop"' POSTGRES_INITDB_ARGS='--no-sync --set "work_mem=7MB"'}
		  . ' POSTGRES_INITDB_WALDIR=/var/lib/postgresql/wal',
		'-c max_connections=17',
		"$runs -c 'SHOW work_mem' -c 'SHOW max_connections' -c 'SET edb_resource_group = g'; stat -c %u /proc/\$server; readlink \$PGDATA/pg_wal"),
	"ok: sh gz xz zst\n7MB\n17\nSET\n999\n/var/lib/postgresql/wal",
	'the first start follows the variables, the scripts and the arguments');
is(with_container('', $image{CMD}, $runs), 'ok: sh gz xz zst', 'the next keeps the data, and runs no script');

# Loopback addresses are trusted, as in the official image, but no others.
like($root->file("$environment->{PGDATA}/pg_hba.conf")->slurp, qr/^host all all all scram-sha-256\n\z/m,
	'other hosts need the password');
like($root->run("PGDATA=/var/lib/postgresql/new POSTGRES_PASSWORD=a $image{ENTRYPOINT} $image{CMD}"),
	qr/^failed: .*18\/docker has a cluster/, 'a cluster elsewhere in the volume is not overlooked');

empty_volume();
$scripts->child('4.sql')->spew('SELECT 1 / 0');
like($root->run("POSTGRES_PASSWORD=a POSTGRES_INITDB_ARGS=--no-sync $image{ENTRYPOINT} $image{CMD}"),
	qr/^failed: .*division by zero/s, 'a failing script stops the container');

empty_volume();
$scripts->child('4.sql')->remove;
is( with_container(
		'POSTGRES_HOST_AUTH_METHOD=trust POSTGRES_INITDB_ARGS=--no-sync setpriv --reuid=12345 --regid=12345 --clear-groups',
		$image{CMD}, q{psql -XAt -U postgres -c 'SELECT count(*) FROM runs'}),
	'ok: 4',
	'it runs as a user with no name');

done_testing();

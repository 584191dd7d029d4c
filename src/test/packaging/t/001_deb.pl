# The package's life on a fresh system, beside Debian's own PostgreSQL.
#
# systemd does not run here.  It reads the unit, and we run the unit's command.
use strict;
use warnings FATAL => 'all';
use Path::Tiny;
use ScratchRoot;
use Test::More;

my $BIN = '/usr/lib/sluice/18/bin';
my $DATA = '/var/lib/sluice/18/main';

my $root = ScratchRoot->new('deb');
$root->{environment}{DEBIAN_FRONTEND} = 'noninteractive';
my $install = 'apt-get -qq install --no-install-recommends';
like($root->run_online("apt-get -qq update; $install systemd postgresql-common"), qr/^ok/, 'a system with Debian\'s tools');

# All that those tools know of a cluster that is stopped
$root->file('etc/postgresql/15/main/postgresql.conf')->touchpath->spew("port = 5432\n");
like($root->run_online("$install /out/*.deb"), qr/^ok.*created a cluster in $DATA, on port 5433/s,
	"the package installs, and leaves the port of Debian's cluster alone");
is($root->run('systemd-analyze verify --man=no sluice.service'), 'ok: ', 'systemd accepts the unit');
is($root->run('systemctl is-enabled sluice; ls /etc/systemd/system/multi-user.target.wants/sluice.service >/dev/null'),
	'ok: enabled', 'which is to start at boot');

my %unit = $root->file('lib/systemd/system/sluice.service')->slurp =~ /^(\w+)=(.*)$/mg;

# Starts the server as systemd would, and goes on once it has said that it is ready.
sub with_service
{
	my ($script) = @_;
	return $root->run(<<"END");
rm -f /run/notify
perl -MSocket -e 'socket my \$s, AF_UNIX, SOCK_DGRAM, 0; umask 0; bind \$s, pack_sockaddr_un "/run/notify" or die;
	alarm 120; do { recv \$s, \$_, 99, 0 } until /READY=1/' &
ready=\$!
until [ -e /run/notify ]; do sleep 0.1; done
NOTIFY_SOCKET=/run/notify setpriv --reuid=$unit{User} --regid=$unit{User} --init-groups $unit{ExecStart} >/tmp/log 2>&1 &
server=\$!
wait \$ready || { cat /tmp/log; exit 1; }
sql() { runuser -u postgres -- $BIN/psql -XAtq -p 5433 "\$@"; }
$script
kill -s $unit{KillSignal} \$server
wait \$server
END
}

is(with_service(q{sql -c 'CREATE RESOURCE GROUP g' -c 'SET edb_resource_group = g' -c 'SHOW edb_resource_group'}),
	'ok: g', 'the service reports that it is ready, serves, and stops cleanly');
is(with_service(q{sql -h /var/run/postgresql -c 'SELECT rgrpname FROM edb_resource_group'}),
	'ok: g', "it has a socket where Debian's clients look");
is( with_service(q{sql -c 'CREATE EXTENSION plperl' -c 'CREATE EXTENSION plpython3u' -c 'CREATE EXTENSION xml2' -c 'SELECT pg_jit_available()'}),
	'ok: t', 'its dependencies cover the languages and JIT');
is(with_service("sql -c 'ALTER SYSTEM SET work_mem = 7168'; runuser -u $unit{User} -- $unit{ExecReload}
	timeout 60 sh -c 'until grep -q work_mem.*changed /tmp/log; do sleep 0.1; done'; sql -c 'SHOW work_mem'"),
	'ok: 7MB', 'it reloads');
like(with_service("$BIN/psql -U postgres -p 5433 -c '' || sql -w -h 127.0.0.1 -c '' || true"),
	qr/Peer authentication failed.*no password supplied/s, 'nobody else gets in');

like($root->run("systemctl disable sluice; dpkg -i /out/*.deb; systemctl is-enabled sluice"), qr/\ndisabled\z/,
	'an upgrade keeps a disabled service disabled');

my $header = $root->file('usr/lib/sluice/18/include/postgresql/server/catalog/catversion.h');
$header->edit(sub { s/(CATALOG_VERSION_NO\s+)\d+/${1}202001011/ });
my ($advice) = $root->run('dpkg -i /out/*.deb') =~ /^failed.*without pg_upgrade.*^\s+(cp -a [^\n]+)/ms;
ok($advice, 'an upgrade to another catalog version stops, while the old programs have no copy');
like($root->run("$advice; dpkg -i /out/*.deb"), qr/^ok/, 'and goes ahead once they have');

my ($steps) = path(__FILE__)->realpath->parent(5)->child('doc/migration.md')->slurp =~ /^(cd \/var\/lib\/sluice.*?)^```/ms;
$root->file('steps')->spew($steps);
like($root->run('old=' . (split ' ', $advice)[-1] . ' runuser -u postgres -- sh -e /steps'),
	qr/^ok.*Upgrade Complete/s, "the manual's steps upgrade the cluster");

like($root->run('dpkg --purge sluice-18'), qr/^ok/, 'the package is purged');
ok(!$root->file($BIN)->exists && $root->file("$DATA/PG_VERSION")->exists, 'with its programs, but not the data');
like($root->run('dpkg -i /out/*.deb'), qr/^ok/, 'it installs again');
is(with_service(q{sql -c 'SELECT rgrpname FROM edb_resource_group'}), 'ok: g', 'and finds that data');

done_testing();

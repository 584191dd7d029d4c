# Installing packages never removes one, and an old meson is not used.
use strict;
use warnings FATAL => 'all';
use Checkout;
use Test::More;

my $checkout = Checkout->new(f => '');
my $calls = $checkout->file('calls');
my @tools = split ' ', $checkout->run('packages', '--list', 'tools') =~ s/^ok: //r;

sub install_tools_beside
{
	my @lines = @_;
	$checkout->file('status')->spew(map { "$_\n" } @lines, map { "installed $_ " } grep { $_ ne 'gnuplot-nox' } @tools);
	$calls->spew('');
	return $checkout->run('packages', 'tools');
}

$checkout->stub('dpkg-query', 'cat ' . $checkout->file('status'));
$checkout->stub('sudo', 'exec "$@"');
$checkout->stub('apt-get', qq{echo "\$*" >>$calls});

is(install_tools_beside('installed gnuplot-qt gnuplot, gnuplot-nox, gnuplot-x11'),
	'ok', 'a package that provides the name will do');
is($calls->slurp, '', 'and apt is not run');

like(install_tools_beside('config-files gnuplot-nox ', 'installed gnuplot-nox-doc '),
	qr/^ok: sluice: missing packages: gnuplot-nox$/, 'a removed package is missing');
like($calls->slurp, qr/install --no-remove .* gnuplot-nox$/m, 'and apt may remove nothing for it');

$checkout->stub('apt-get', 'exit 100');
like(install_tools_beside(), qr/^failed: .*without removing others.*gnuplot-nox/s, 'a conflict stops us');

$checkout->stub('meson', 'echo 1.13.1');
is($checkout->run('meson', 'setup'), "ok: 1.13.1\n", "the system's meson serves if it is new enough");

# The real pip would need the network.
$checkout->stub('meson', 'echo 0.61.2');
$checkout->file('status')->append("installed python3-venv \n");
$checkout->stub('private-meson', 'echo "private $*"');
$checkout->stub('pip', 'cp ' . $checkout->file('stubs/private-meson') . ' "${0%/*}/meson"');
$checkout->stub('python3', 'mkdir -p "$4/bin" && cp ' . $checkout->file('stubs/pip') . ' "$4/bin"');
like($checkout->run('meson', 'setup'), qr/^ok: .*0\.61\.2 is too old.*\nprivate setup$/, 'an old one gives way to a private one');
is($checkout->run('meson', 'test'), "ok: private test\n", 'which is installed once');

done_testing();

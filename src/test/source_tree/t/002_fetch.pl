# Changing from one release of upstream to another
use strict;
use warnings FATAL => 'all';
use Checkout;
use PostgreSQL::Test::Utils;
use Test::More;

sub offer_in_debian
{
	my ($checkout, $tarball) = @_;
	$checkout->stub('apt-get',
		qq{case "\$*" in indextargets*) echo mirror ;; *--download-only*) cp "$tarball" . ;; esac});
	return;
}

my $checkout = Checkout->new(f => "first\n");
$checkout->tarball('upstream/postgresql-18.1.tar.bz2', f => "other\n");
like($checkout->source_tree('assemble'), qr/^failed: .*SHA-256 differs/, 'a wrong tarball is refused');

$checkout = Checkout->new(f => "a\nb\nc\nd\n");
my ($edited, $new) = map { $checkout->file("upstream/postgresql/$_") } qw(f g);
$checkout->source_tree('assemble');
$edited->append("edit\n");
$new->spew("new\n");
$checkout->pin('18.2', f => "A\nb\nc\nd\n");
like($checkout->source_tree('assemble'), qr/^failed: .*would lose.*\nf\ng\n/, 'edits stop a fetch');
is($edited->slurp . $new->slurp, "a\nb\nc\nd\nedit\nnew\n", 'and are kept');

$new->remove;
is($checkout->source_tree('refresh', 'one', 'Why.'), 'ok', 'they can still be folded');
is($checkout->source_tree('assemble'), 'ok', 'then the fetch goes ahead');
is($edited->slurp, "A\nb\nc\nd\nedit\n", 'and they reach the new release');

$checkout->file('upstream/stock')->remove_tree;
like($checkout->source_tree('assemble'), qr/^failed: .*cannot tell what is edited/,
	'a tree with nothing to compare it to is kept too');

SKIP:
{
	skip "Debian's keyring is not installed", 11
	  unless -f '/usr/share/keyrings/debian-archive-keyring.gpg';

	$checkout = Checkout->new(f => "a\nb\n");
	my $cached = $checkout->file('upstream/postgresql-18.1.tar.bz2');
	my $record = $checkout->file('upstream/stock.pin');
	$cached->move($checkout->file('pinned'));
	my $newer = $checkout->tarball('postgresql-18_18.2.orig.tar.bz2', f => "a\nb\na\nb\n");
	offer_in_debian($checkout, $newer);

	like($checkout->source_tree('assemble'), qr/^ok: .*using PostgreSQL 18\.2/s, 'a newer minor stands in');
	my $sha256 = $newer->digest('SHA-256');
	like($record->slurp, qr/^version=18\.2\nsha256=$sha256$/m, 'and is recorded');
	like($checkout->source_tree('assemble'), qr/^ok: sluice: using PostgreSQL 18\.2.*\n\z/,
		'the next build says so too, and fetches nothing');

	$checkout->add_patch('one', 'f', "@@ -1,2 +1,3 @@\n a\n+X\n b\n");
	like($checkout->source_tree('assemble'), qr/^failed: .*matches at lines 1, 3/s,
		'line numbers count for nothing in it');

	$checkout->file('pinned')->move($cached);
	is($checkout->source_tree('assemble'), 'ok', 'the pinned release turns up');
	is($checkout->file('upstream/postgresql/f')->slurp, "a\nX\nb\n", 'and is used');
	like($record->slurp, qr/^version=18\.1$/m, 'and recorded');
	unlike($record->slurp, qr/instead_of/, 'as no stand-in');

	$checkout = Checkout->new(f => "pinned\n");
	my $pinned = $checkout->file('pinned');
	$checkout->file('upstream/postgresql-18.1.tar.bz2')->move($pinned);
	offer_in_debian($checkout, $checkout->tarball('postgresql-18_18.0.orig.tar.bz2', f => "older\n"));
	like($checkout->source_tree('assemble'), qr/^failed: .*could not fetch PostgreSQL 18\.1/s,
		'an older minor does not stand in');

	$checkout->stub('curl', qq{while [ "\$1" != --output ]; do shift; done; cp "$pinned" "\$2"});
	like($checkout->source_tree('assemble'), qr/^ok: .*from postgresql\.org/s,
		'postgresql.org serves when Debian is behind');
	is($checkout->file('upstream/postgresql/f')->slurp, "pinned\n", 'and has the pinned release');
}

done_testing();

# Patches apply exactly or not at all, and refresh keeps them so.
use strict;
use warnings FATAL => 'all';
use Checkout;
use PostgreSQL::Test::Utils;
use Test::More;

# A letter stands for a line.
sub lines
{
	my ($letters) = @_;
	return $letters =~ s/(.)/$1\n/gr;
}

sub tree_of
{
	my ($checkout) = @_;
	return $checkout->file('upstream/postgresql/f')->slurp =~ s/\n//gr;
}

sub refresh
{
	my ($checkout, $letters, @arguments) = @_;
	$checkout->file('upstream/postgresql/f')->spew(lines($letters));
	return $checkout->source_tree('refresh', @arguments);
}

sub with_hunk
{
	my ($letters) = @_;
	my $checkout = Checkout->new(f => lines($letters));
	$checkout->add_patch('one', 'f', "@@ -2,4 +2,5 @@\n a\n b\n+X\n c\n d\n");
	return $checkout;
}

for my $case (
	[ 'in place', '0abcd1', qr/^ok$/, '0abXcd1' ],
	[ 'moved', '012abcd3', qr/^ok$/, '012abXcd3' ],
	[ 'in junk', '01234567', qr/^failed: .*one.patch: f: .* line 2 matches nowhere/ ],
	[ 'with one line changed', '0abce1', qr/^failed: .*matches nowhere/ ],
	[ 'moved, with a twin', '01abcd2abcd', qr/^failed: .*matches at lines 3, 8/ ],
	[ 'in place, with a twin', '0abcd1abcd', qr/^ok: .*matches at lines 2, 7/, '0abXcd1abcd' ])
{
	my ($name, $stock, $outcome, $result) = @$case;
	my $checkout = with_hunk($stock);
	like($checkout->source_tree('assemble'), $outcome, "a hunk $name");
	is(tree_of($checkout), $result // $stock, 'and what it leaves');
}

my $checkout = Checkout->new(f => lines('abcd'));
$checkout->add_patch('one', 'f', "@@ -1,4 +1,5 @@\n a\n b\n+X\n");
like($checkout->source_tree('assemble'), qr/^failed: .*does not fit its header/, 'a hunk cut short');

$checkout = with_hunk('0abcd1abcd2');
$checkout->source_tree('assemble');
like($checkout->source_tree('rewrite'), qr/^ok/, 'rewrite');
is($checkout->source_tree('assemble'), 'ok', 'tells twins apart');
$checkout->pin('18.2', f => lines('0aBcd1abcd2'));
like($checkout->source_tree('assemble'), qr/^failed: .*matches nowhere/,
	'so that a hunk does not go to the twin of a place that changed');

$checkout = Checkout->new(f => lines('0abcd1abcd2efghijk'));
$checkout->source_tree('assemble');
is(refresh($checkout, '0abcd1abXcd2efghijk', 'one', 'First.'), 'ok', 'a new patch');
is( $checkout->file('src/patches/one.patch')->slurp,
	"First.\n\n--- a/f\n+++ b/f\n@@ -6,6 +6,7 @@\n 1\n a\n b\n+X\n c\n d\n 2\n",
	'has just the context that it needs');
is(refresh($checkout, '0abcd1abXcd2efghYjk', 'two', 'Second.'), 'ok', 'another');

my $two = $checkout->file('src/patches/two.patch');
my $before = $two->slurp;
is(refresh($checkout, 'W0abcd1abXcd2efghYjk', 'one'), 'ok', 'an edit far from a later patch');
is($two->slurp, $before, 'leaves that alone');
is(refresh($checkout, 'W0abcd1abcd2efghZYjk', 'one'), 'ok', 'an edit next to it');
like($two->slurp, qr/^ Z\n-i\n\+Y\n/m, 'renews its context');

$before = $two->slurp;
like(refresh($checkout, 'W0abcd1abcd2efghZjk', 'one'), qr/^failed: .*belongs to a later patch/,
	'an edit of its line is refused');
is($two->slurp, $before, 'and changes nothing');

# As after pulling somebody's change to a patch
$two->spew($before =~ s/^\+Y/+V/mr);
is(refresh($checkout, 'W0Abcd1abcd2efghZYjk', 'one'), 'ok', 'an edit of an outdated file');
is(tree_of($checkout), 'W0Abcd1abcd2efghZVjk', 'is merged');

$checkout->file('upstream/postgresql/f')->append('end');
is($checkout->source_tree('refresh', 'one'), 'ok', 'a last line with no newline');
$before = $checkout->file('upstream/postgresql/f')->slurp;
$checkout->file('upstream/postgresql')->remove_tree;
is($checkout->source_tree('assemble'), 'ok', 'the series applies afresh');
is($checkout->file('upstream/postgresql/f')->slurp, $before, 'with every edit');

done_testing();

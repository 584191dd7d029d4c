# The search, against a simulated server with known caches and noisy timings.
use strict;
use warnings FATAL => 'all';
use lib '../perl';
use List::Util qw(max);
use Sluice::Cachescope::Search;
use Test::More;

my ($HIT_SPEED, $CACHE_SPEED, $DISK_SPEED) = (3000, 500, 60);

sub grow_to { return 0; }

sub timed
{
	my ($server, $hits, $reads) = @_;
	my $speed = $reads <= $server->{cache} ? $CACHE_SPEED : $DISK_SPEED;
	my $noise = 1 + rand(0.3) + (rand() < 0.1 ? 3 : 0);
	return { hits => $hits, reads => $reads, ms => $noise * ($hits / $HIT_SPEED + $reads / $speed) };
}

sub scan_into_buffers
{
	my ($server, $pages) = @_;
	return $pages <= $server->{buffers} ? timed($server, $pages, 0) : timed($server, 0, $pages);
}

sub scan_past_buffers
{
	my ($server, $pages) = @_;
	return timed($server, $server->{buffers}, $pages - $server->{buffers});
}

sub search
{
	my (%server) = @_;
	my @sizes;
	my @tiers = Sluice::Cachescope::Search->new(
		probe => bless(\%server, __PACKAGE__),
		buffer_pages => $server{buffers} * 1.02,
		max_pages => $server{max_pages} // 2**40,
		on_sample => sub { push @sizes, $_[1] })->tiers;
	return \@tiers, \@sizes;
}

srand 1;
my ($worst_error, $most_sizes) = (0, 0);
for (1 .. 300)
{
	my $buffers = int 2**(14 + rand 8);
	my $cache = int $buffers * 2**(rand(6) - 1);
	my ($tiers, $sizes) = search(buffers => $buffers, cache => $cache);

	$worst_error = max($worst_error, abs($tiers->[0]{pages} / $buffers - 1), abs($tiers->[1]{pages} / $cache - 1));
	$most_sizes = max($most_sizes, scalar @$sizes);
}
cmp_ok($worst_error, '<', 0.1, 'both boundaries are found within 10%');
cmp_ok($most_sizes, '<=', 21, 'in about 20 sizes together');

sub outline
{
	my ($tiers) = @_;
	return join ', ', map { $_->{kind} . ($_->{at_least} ? " >= $_->{pages}" : '') } @$tiers;
}

my ($tiers, $sizes) = search(buffers => 16384, cache => 1e6, max_pages => 10000);
is(outline($tiers), 'buffers >= 10000', 'a bound inside the buffers');
($tiers, $sizes) = search(buffers => 16384, cache => 1e6, max_pages => 100000);
is(outline($tiers), 'buffers, filesystem >= ' . (100000 - $tiers->[0]{pages}), 'a bound inside the filesystem cache');
cmp_ok(max(@$sizes), '<=', 100000, 'is never exceeded');

$DISK_SPEED = 20;
is(outline((search(buffers => 16384, cache => 0))[0]), 'buffers, storage', 'no filesystem cache');

done_testing();

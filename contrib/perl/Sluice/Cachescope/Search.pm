# Finding the cache tiers with few scans.  Sizes are in pages.
package Sluice::Cachescope::Search;

use strict;
use warnings FATAL => 'all';
use List::Util qw(max min);
use Sluice::Statistics qw(median);

# The search ends when the boundary is known to within this factor.
my $RESOLUTION = 1.05;

# Buffers give way to new pages only after several laps of the clock sweep.
my $MAX_BUFFER_PASSES = 10;
my $TOLERATED_MISSES = 0.005;

# Noise only ever slows a scan, so a slow one is repeated and the best counts.
my ($MIN_PASSES, $MAX_PASSES) = (3, 6);

# Reads below this share of the filesystem cache's speed have left it.
my $DROP = 0.65;

# Sizes that are only nearly as fast must not lower that standard step by step.
my $FULL_SPEED = 0.9;

# Reads this many times slower than hits are not copies from memory.
my $STORAGE_SLOWDOWN = 50;

# Fewer reads than this would be timed in the processor's cache.
my $MIN_READS = 4096;

# Returns the largest size found to fit, or 0, and whether a larger one did not.
sub boundary
{
	my ($fits, $start, $limit) = @_;
	my ($low, $high) = (0, undef);
	my $size = min($start, $limit);

	while ($size > $low)
	{
		($fits->($size) ? $low : $high) = $size;
		last if defined $high and $high <= $low * $RESOLUTION;
		$size = !defined $high ? min(2 * $low, $limit) : $low ? int sqrt($low * $high) : int($high / 2);
	}
	return $low, defined $high;
}

# Fields: probe, max_pages, buffer_pages (the setting, as a first guess),
# is_temp, direct_io, and on_sample, which is called for each size tried.
sub new
{
	my ($class, %fields) = @_;
	return bless {%fields}, $class;
}

# Scan until the pages stay in the buffers.  Returns true if they do.
sub load_buffers
{
	my ($self, $pages) = @_;
	for (1 .. $MAX_BUFFER_PASSES)
	{
		return 1 if $self->{probe}->scan_into_buffers($pages)->{reads} <= $pages * $TOLERATED_MISSES;
	}
	return 0;
}

sub buffer_tier
{
	my ($self) = @_;
	my %speed;
	my $fits = sub {
		my ($pages) = @_;
		$self->{probe}->grow_to($pages);
		my $stayed = $self->load_buffers($pages);
		my ($best) = sort { $a->{ms} <=> $b->{ms} } map { $self->{probe}->scan_into_buffers($pages) } 1 .. $MIN_PASSES;

		$speed{$pages} = $pages / $best->{ms};
		$self->{on_sample}->('buffers', $pages, $best);
		return $stayed;
	};
	my ($pages, $reached) = boundary($fits, int($self->{buffer_pages} / 2), $self->{max_pages});

	die "not one page stayed in the server's buffers; is the server very busy?\n" unless $pages;
	return { kind => 'buffers', pages => $pages, at_least => !$reached, pages_per_ms => $speed{$pages} };
}

# Temporary tables have no buffer ring, so all of a large one is read each time.
sub resident_pages
{
	my ($self) = @_;
	return $self->{is_temp} ? 0 : $self->{buffers}{pages};
}

# The speed of reads alone; tries harder while it is below $expected.
sub time_reads
{
	my ($self, $reads, $expected) = @_;
	my $pages = $self->resident_pages + $reads;
	my $best;

	$self->load_buffers($self->resident_pages)
	  if ($self->{probe}->grow_to($pages) or not $self->{loaded}++) and not $self->{is_temp};

	for my $pass (1 .. $MAX_PASSES)
	{
		my $scan = $self->{probe}->scan_past_buffers($pages);

		# The bound keeps an error in the hits' speed from taking all the time.
		my $hit_ms = min($scan->{hits} / $self->{buffers}{pages_per_ms},
			$scan->{ms} * $scan->{hits} / ($scan->{hits} + $scan->{reads}));
		die "the server's buffers held more than was measured; run again when it is quieter\n"
		  if $scan->{reads} < $reads / 4;
		$scan->{speed} = $scan->{reads} / ($scan->{ms} - $hit_ms);
		$best = $scan if not $best or $scan->{speed} > $best->{speed};
		last if $pass >= $MIN_PASSES and $best->{speed} >= $expected;
	}
	$self->{on_sample}->('filesystem', $pages, $best);
	return $best->{speed};
}

sub tiers_beyond_buffers
{
	my ($self) = @_;
	my $buffers = $self->{buffers};
	my $limit = $self->{max_pages} - $self->resident_pages;
	my $least = $self->{is_temp} ? $buffers->{pages} * 1.25 : $buffers->{pages} / 8;
	return if $buffers->{at_least} or $limit < $least;

	my $start = int min($limit, max(2 * $least, $MIN_READS));
	my $first_speed = $self->time_reads($start, $buffers->{pages_per_ms});
	return { kind => 'storage', pages_per_ms => $first_speed }
	  if $self->{direct_io} or $first_speed < $buffers->{pages_per_ms} / $STORAGE_SLOWDOWN;

	my @full_speeds = ($first_speed);
	my $largest_fast = $start;
	my %slow;
	my $fits = sub {
		my ($reads) = @_;
		return 1 if $reads <= $largest_fast;
		my $threshold = $DROP * median(@full_speeds);
		my $speed = $self->time_reads($reads, $threshold);

		if ($speed < $threshold)
		{
			$slow{$reads} = $speed;
			return 0;
		}
		push @full_speeds, $speed if $speed >= $FULL_SPEED * median(@full_speeds);
		$largest_fast = $reads;
		return 1;
	};
	my ($pages, $reached) = boundary($fits, $start, $limit);

	# A lasting stall, such as the writing of new pages, can mimic the end.
	while ($reached and $fits->(min keys %slow))
	{
		%slow = ();
		($pages, $reached) = boundary($fits, $largest_fast, $limit);
	}

	return { kind => 'filesystem', pages => $pages, at_least => !$reached, pages_per_ms => median(@full_speeds) },
	  $reached ? { kind => 'storage', pages_per_ms => $slow{ max keys %slow } } : ();
}

# Fastest first.  Each has a kind and a speed; caches have a size as well.
sub tiers
{
	my ($self) = @_;
	$self->{buffers} = $self->buffer_tier;
	return $self->{buffers}, $self->tiers_beyond_buffers;
}

1;

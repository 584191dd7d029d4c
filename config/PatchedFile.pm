# One file of upstream, at every stage of the patch series.
#
# Stage 0 is stock, and stage N follows the Nth patch.  Each line remembers the
# stages that added and removed it.  So an edit can go into any patch, and the
# later ones be written anew around it, with no guessing at positions.
#
# A hunk goes where all its old lines are, and diff() gives it the context that
# makes that one place.  Line numbers cannot be trusted to tell twins apart: a
# release that changed the right one would leave the hunk to land on the other.
package PatchedFile;

use strict;
use warnings FATAL => 'all';
use List::Util qw(max min);
use Path::Tiny qw(tempfile);

# Small contexts let the patches apply to later minor releases.
my $MIN_CONTEXT = 2;

my $NEVER = 9**9**9;

sub new
{
	my ($class, $name, $text) = @_;
	my @lines =
	  map { +{ text => $_, added => 0, removed => $NEVER } } split /^/, $text;
	return bless { name => $name, lines => \@lines }, $class;
}

sub text
{
	my ($self, $stage) = @_;
	return join '', map { $_->{text} }
	  grep { $_->{added} <= $stage and $stage < $_->{removed} }
	  @{ $self->{lines} };
}

# Split a file's part of a unified diff into hunks.
sub _hunks
{
	my ($name, $diff) = @_;
	my @hunks;

	for my $text (split /^(?=@@ )/m, $diff)
	{
		my ($header, @lines) = split /^/, $text =~ s/\n\\ No newline.*\n/\0\n/gr;
		my ($start, $old_count, $new_count) =
		  $header =~ /^@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@/
		  or die "$name: expected a hunk, found: $header";

		# Editors strip the space from a blank line of context.
		s/^\n/ \n/, s/\0\n// for @lines;
		my @old = map { substr $_, 1 } grep { /^[ -]/ } @lines;
		die "$name: the hunk at line $start does not fit its header\n"
		  if @old != ($old_count // 1)
		  or grep({ /^[ +]/ } @lines) != ($new_count // 1)
		  or grep { !/^[ +-]/ } @lines;

		# With no old lines, a header names the line before.
		$start++ unless @old;
		push @hunks, { start => $start, old => \@old, lines => \@lines };
	}
	return @hunks;
}

# The numbers of the lines of a text at which the given lines occur
sub _places
{
	my ($text, @lines) = @_;
	my $wanted = join '', @lines;
	my @places;

	return (1) if $text eq $wanted;
	while ($text =~ /^(?=\Q$wanted\E)/mg)
	{
		push @places, 1 + (substr($text, 0, pos $text) =~ tr/\n//);
	}
	return @places;
}

# Apply a diff to the last stage, as a part of the given one.  With by_number,
# a hunk that matches at several places may go to the very line that it names.
# Returns a message for each that did.
sub apply
{
	my ($self, $diff, $stage, %options) = @_;
	my $name = $self->{name};
	my @present = grep { $_->{removed} == $NEVER } @{ $self->{lines} };
	my $text = join '', map { $_->{text} } @present;
	my $top = {};
	my $next = 0;
	my @doubts;

	for my $hunk (_hunks($name, $diff))
	{
		my $which = "$name: the hunk at line $hunk->{start}";
		my @places = _places($text, @{ $hunk->{old} });

		die "$which matches nowhere\n" unless @places;
		if (@places > 1)
		{
			my $doubt = "$which matches at lines " . join ', ', @places;
			die "$doubt\n"
			  unless $options{by_number} and grep { $_ == $hunk->{start} } @places;
			push @doubts, $doubt;
			@places = $hunk->{start};
		}
		die "$which matches before the end of the previous hunk\n"
		  if $places[0] <= $next;

		$next = $places[0] - 1;
		for (@{ $hunk->{lines} })
		{
			my ($sign, $rest) = /^(.)(.*)/s;
			if ($sign eq '+')
			{
				push @{ ($next ? $present[ $next - 1 ] : $top)->{followers} },
				  { text => $rest, added => $stage, removed => $NEVER };
				next;
			}

			my $line = $present[ $next++ ];
			next if $sign eq ' ';
			die "$name: line $next belongs to a later patch\n"
			  if $line->{added} > $stage;
			$line->{removed} = $stage;
		}
	}
	$self->{lines} = [
		grep { $_ != $top }
		map { ($_, @{ delete $_->{followers} // [] }) } $top,
		@{ $self->{lines} }
	];
	return @doubts;
}

# The differences between two texts, as hunks without context
sub _changes
{
	my ($name, @texts) = @_;
	my @files = (tempfile(), tempfile());

	$files[$_]->append_raw($texts[$_]) for 0, 1;
	open my $pipe, '-|:raw', qw(diff --text -U0 --horizon-lines=2), @files
	  or die "could not run diff: $!\n";
	my (undef, undef, @lines) = <$pipe>;
	close $pipe or $? == 1 << 8 or die "$name: diff failed\n";
	return _hunks($name, join '', @lines);
}

# The hunks from one text to another, each with the context that makes it unique
sub diff
{
	my ($name, $old_text, $new_text) = @_;
	my @old = split /^/, $old_text;
	my $context = sub {
		my ($from, $to) = @_;
		return map { " $_" } @old[ $from .. $to - 1 ];
	};
	my @pending = _changes($name, $old_text, $new_text);
	my @hunks;

	# Changes cover the old lines [from, to), and with context [top, bottom).
	while (my $change = shift @pending)
	{
		my $from = $change->{start} - 1;
		my $to = $from + @{ $change->{old} };
		my @lines = @{ $change->{lines} };
		my ($top, $bottom);

		for (my $width = $MIN_CONTEXT;;)
		{
			($top, $bottom) = (max($from - $width, 0), min($to + $width, scalar @old));
			if (@hunks and $top <= $hunks[-1]{bottom})
			{
				my $previous = pop @hunks;
				unshift @lines, @{ $previous->{lines} }, $context->($previous->{to}, $from);
				$from = $previous->{from};
			}
			elsif (@pending and $pending[0]{start} - 1 - $MIN_CONTEXT <= $bottom)
			{
				my $following = shift @pending;
				push @lines, $context->($to, $following->{start} - 1), @{ $following->{lines} };
				$to = $following->{start} - 1 + @{ $following->{old} };
			}
			elsif (_places($old_text, @old[ $top .. $bottom - 1 ]) > 1)
			{
				$width++;
			}
			else
			{
				last;
			}
		}
		push @hunks,
		  { top => $top, from => $from, to => $to, bottom => $bottom, lines => \@lines };
	}

	my ($diff, $growth) = ('', 0);
	for my $hunk (@hunks)
	{
		my @lines = (
			$context->(@$hunk{qw(top from)}),
			@{ $hunk->{lines} },
			$context->(@$hunk{qw(to bottom)}));
		my $old_count = grep { /^[ -]/ } @lines;
		my $new_count = grep { /^[ +]/ } @lines;

		$diff .= sprintf "@@ -%d,%d +%d,%d @@\n", $hunk->{top} + 1, $old_count,
		  $hunk->{top} + 1 + $growth, $new_count;
		$diff .= /\n\z/ ? $_ : "$_\n\\ No newline at end of file\n" for @lines;
		$growth += $new_count - $old_count;
	}
	return $diff;
}

1;

# A table of results: each cell is the median of its samples, with their range.
package Sluice::Table;

use strict;
use warnings FATAL => 'all';
use List::Util qw(max min pairkeys);
use Sluice::Chart;
use Sluice::Statistics qw(median);
use Text::Table;

# The columns are pairs of a heading and a printf format; "%s" is for text.
sub new
{
	my ($class, $title, @columns) = @_;
	return bless {
		title => $title,
		headings => [ pairkeys @columns ],
		formats => {@columns},
		rows => [],
		samples => {},
	}, $class;
}

# Add one sample to each named cell of a row.
sub add
{
	my ($self, $row, %values) = @_;
	push @{ $self->{rows} }, $row unless $self->{samples}{$row};
	$self->{samples}{$row} //= {};
	for my $heading (grep { defined $values{$_} } keys %values)
	{
		die "no column \"$heading\"\n" unless $self->{formats}{$heading};
		push @{ $self->{samples}{$row}{$heading} },
		  $self->{formats}{$heading} eq '%s' ? $values{$heading} : $values{$heading} + 0;
	}
	return;
}

sub note
{
	my ($self, $text) = @_;
	$self->{footnote} = $text;
	return;
}

sub cell
{
	my ($self, $row, $heading) = @_;
	my $samples = $self->{samples}{$row}{$heading} or return '-';
	return $samples->[0] if $self->{formats}{$heading} eq '%s';
	my ($middle, $low, $high) =
	  map { sprintf $self->{formats}{$heading}, $_ } median(@$samples),
	  min(@$samples), max(@$samples);
	return $low eq $high ? $middle : "$middle ($low to $high)";
}

# Markdown, which reads well in a terminal too
sub text
{
	my ($self) = @_;
	my @headings = @{ $self->{headings} };
	my $table = Text::Table->new(\'| ',
		(map { ({ title => $_, align => 'left' }, \' | ') } ' ', @headings[ 0 .. $#headings - 1 ]),
		{ title => $headings[-1], align => 'left' }, \' |');

	for my $row (@{ $self->{rows} })
	{
		$table->add($row, map { $self->cell($row, $_) } @headings);
	}
	return join '', "$self->{title}\n\n", scalar $table->title,
	  $table->title =~ tr/|\n/-/cr,
	  $table->body, $self->{footnote} ? "\n$self->{footnote}\n" : ();
}

sub TO_JSON
{
	my ($self) = @_;
	return {
		title => $self->{title},
		note => $self->{footnote},
		rows => [ map { { name => $_, samples => $self->{samples}{$_} } } @{ $self->{rows} } ],
	};
}

# Ask for a chart of one column; $scale is "linear" or "log".
sub chart
{
	my ($self, $heading, $scale) = @_;
	$self->{chart} = { heading => $heading, scale => $scale };
	return $self;
}

# Or for one over time, with the options of Sluice::Chart::lines.
sub chart_over_time
{
	my ($self, %chart) = @_;
	$self->{over_time} = \%chart;
	return $self;
}

# That chart as SVG, if any.  A column's has each row's median, and its range.
sub svg
{
	my ($self) = @_;
	return Sluice::Chart::lines(title => $self->{title}, xlabel => 'seconds', %{ $self->{over_time} })
	  if $self->{over_time};

	my $chart = $self->{chart} or return;
	my @rows;

	for my $row (@{ $self->{rows} })
	{
		my $samples = $self->{samples}{$row}{ $chart->{heading} } or next;
		push @rows, [ $row, median(@$samples), min(@$samples), max(@$samples) ];
	}
	return Sluice::Chart::ranges(
		title => $self->{title},
		xlabel => $chart->{heading},
		log => $chart->{scale} eq 'log' && 'x',
		rows => \@rows);
}

1;

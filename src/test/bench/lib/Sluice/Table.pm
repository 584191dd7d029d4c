# A table of results: each cell is the median of its samples, with their range.
package Sluice::Table;

use strict;
use warnings FATAL => 'all';
use IPC::Run qw(run);
use List::Util qw(max min pairkeys);
use Sluice::Measure qw(median);
use Text::Table;

# The columns are pairs of a heading and a printf format.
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
		push @{ $self->{samples}{$row}{$heading} }, $values{$heading} + 0;
	}
	print {*STDERR} '.';
	return;
}

sub note
{
	my ($self, $text) = @_;
	$self->{note} = $text;
	return;
}

sub cell
{
	my ($self, $row, $heading) = @_;
	my $samples = $self->{samples}{$row}{$heading} or return '-';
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
	  $table->body, $self->{note} ? "\n$self->{note}\n" : ();
}

sub TO_JSON
{
	my ($self) = @_;
	return {
		title => $self->{title},
		note => $self->{note},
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

# Draw that chart, if any: each row's median, with its range as an error bar.
sub draw
{
	my ($self, $svg_file) = @_;
	my $chart = $self->{chart} or return;
	my @rows = grep { $self->{samples}{$_}{ $chart->{heading} } } @{ $self->{rows} };
	my $points = '';

	for my $index (0 .. $#rows)
	{
		my @samples = @{ $self->{samples}{ $rows[$index] }{ $chart->{heading} } };
		$points .= join(' ', -$index, median(@samples), min(@samples), max(@samples),
			qq{"$rows[$index]"}) . "\n";
	}

	my $height = 110 + 24 * @rows;
	my $scale = $chart->{scale} eq 'log' ? 'set logscale x' : 'set yzeroaxis';
	run([ 'gnuplot' ], \<<"END", '>', "$svg_file") or die "gnuplot failed\n";
set terminal svg size 860,$height font "sans-serif,13" background "white" noenhanced
set title "$self->{title}"
set xlabel "$chart->{heading}"
set yrange [-$#rows - 0.7:0.7]
set grid
unset key
$scale
plot "-" using 2:1:3:4:ytic(5) with xerrorbars pointtype 7 linewidth 2 linecolor "#336791"
${points}e
END
	return;
}

1;

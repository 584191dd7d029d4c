# Charts as SVG, drawn by gnuplot.
package Sluice::Chart;

use strict;
use warnings FATAL => 'all';
use Encode qw(encode);
use IPC::Run qw(run);

# Nothing is substituted or run inside gnuplot's single quotes.
sub quote
{
	my ($text) = @_;
	return "'" . ($text =~ s/[[:cntrl:]]/ /gr =~ s/'/\x{2019}/gr) . "'";
}

sub draw
{
	my ($chart, $height, $commands, @series) = @_;
	my $script = join "\n",
	  "set terminal svg size 860,$height font 'sans-serif,13' background 'white' noenhanced",
	  'set encoding utf8', 'set grid',
	  (map { "set $_ " . quote($chart->{$_}) } grep { $chart->{$_} } qw(title xlabel ylabel)),
	  $chart->{log} ? "set logscale $chart->{log}" : (),
	  @$commands,
	  map { ((map { "@$_" } @$_), "e\n") } @series;

	my ($svg, $errors);
	run(['gnuplot'], \encode('UTF-8', $script), \$svg, \$errors)
	  or die "gnuplot failed: $errors\n";
	return $svg;
}

# One line of the chart for each of "rows": a label, a value, its low and high.
sub ranges
{
	my (%chart) = @_;
	my @rows = @{ $chart{rows} };
	return draw(
		\%chart,
		110 + 24 * @rows,
		[
			'unset key',
			'set yzeroaxis linetype -1',
			'set offsets graph 0.05, graph 0.05',
			"set yrange [-$#rows - 0.7:0.7]",
			'set ytics (' . join(', ', map { quote($rows[$_][0] =~ s/%/%%/gr) . ' ' . -$_ } 0 .. $#rows) . ')',
			$chart{log} ? () : 'set xrange [' . ((grep { $_->[2] < 0 } @rows) ? '*' : 0) . ':1e-6<*]',
			"plot '-' using 2:1:3:4 with xerrorbars pointtype 7 linewidth 2 linecolor '#336791'"
		],
		[ map { [ -$_, @{ $rows[$_] }[ 1 .. 3 ] ] } 0 .. $#rows ]);
}

# Each of "series" is a name and its points.  Returns nothing if all are empty.
sub lines
{
	my (%chart) = @_;
	my @series = grep { @{ $_->[1] } } @{ $chart{series} } or return;
	return draw(
		\%chart, 340,
		[
			'set key below',
			'set offsets 0, 0, graph 0.05, 0',
			($chart{log} // '') =~ /y/ ? () : 'set yrange [0:]',
			'plot ' . join ', ',
			map { "'-' with linespoints pointtype 7 pointsize 0.5 linewidth 2 title " . quote($_->[0]) } @series
		],
		map { $_->[1] } @series);
}

1;

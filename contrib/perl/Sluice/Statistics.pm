# Summaries of samples, and the comparison of two series.
package Sluice::Statistics;

use strict;
use warnings FATAL => 'all';
use Exporter 'import';
use List::Util qw(max uniqnum);
use Statistics::Descriptive;
use Statistics::Distributions;

our @EXPORT_OK = qw(mean median percentile error_pct line_fit paired_change);

# An interval that reaches further from zero leaves room for a change that matters.
our $NEGLIGIBLE_PCT = 10;

sub sample_of
{
	my @values = @_;
	my $sample = Statistics::Descriptive::Full->new;
	$sample->add_data(@values);
	return $sample;
}

sub mean
{
	my @values = @_;
	return scalar sample_of(@values)->mean;
}

sub median
{
	my @values = @_;
	return scalar sample_of(@values)->median;
}

# By nearest rank.  The library has no answer for a single value.
sub percentile
{
	my ($rank, @values) = @_;
	return @values > 1 ? scalar sample_of(@values)->percentile($rank) : $values[0];
}

sub error_pct
{
	my ($measured, $wanted) = @_;
	return 100 * ($measured / $wanted - 1);
}

# The least-squares slope and Pearson's correlation of two fields of some
# records.  Either is left out where the records do not determine it.
sub line_fit
{
	my ($records, $x_field, $y_field) = @_;
	my @complete = grep { defined $_->{$x_field} and defined $_->{$y_field} } @$records;
	my @x = map { $_->{$x_field} } @complete;
	my @y = map { $_->{$y_field} } @complete;

	return {} if @complete < 3 or uniqnum(@x) < 2;
	return { slope => 0 } if uniqnum(@y) < 2;
	my (undef, $slope, $correlation) = sample_of(@y)->least_squares_fit(@x);
	return { slope => $slope, correlation => $correlation };
}

sub verdict
{
	my ($low, $high) = @_;
	return 'higher' if $low > 0;
	return 'lower' if $high < 0;
	return max(-$low, $high) <= $NEGLIGIBLE_PCT ? 'no measurable difference' : 'inconclusive';
}

# The change from one series to another, in percent, with Student's interval.
# Taking the ratio within each pair cancels drift that both sides share.
sub paired_change
{
	my ($before, $after, $confidence) = @_;
	my $logs = sample_of(map { log($after->[$_] / $before->[$_]) } 0 .. $#$before);
	my $margin = $logs->standard_deviation / sqrt($logs->count) *
	  Statistics::Distributions::tdistr($logs->count - 1, (1 - $confidence) / 2);
	my ($low, $middle, $high) = map { 100 * (exp($logs->mean + $_) - 1) } -$margin, 0, $margin;

	return {
		change_pct => $middle,
		low_pct => $low,
		high_pct => $high,
		verdict => verdict($low, $high),
	};
}

1;

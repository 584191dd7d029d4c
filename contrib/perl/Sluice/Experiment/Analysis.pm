# What an experiment's steps and samples show.
package Sluice::Experiment::Analysis;

use strict;
use warnings FATAL => 'all';
use List::Util qw(all max sum0 uniq);
use Sluice::Experiment::SystemMeter;
use Sluice::Statistics qw(line_fit mean paired_change);

# For each figure, over all variants together
our $CONFIDENCE = 0.99;

our @COMPARED = qw(tps latency_ms p99_ms job_tps);

my $TOP_WAIT_EVENTS = 5;

sub those_with
{
	my ($records, $field, $value) = @_;
	return [ grep { $_->{$field} eq $value } @$records ];
}

sub mean_of
{
	my ($records, $field) = @_;
	return mean(grep { defined } map { $_->{$field} } @$records);
}

# The geometric mean, so that every number of clients has the same weight.  A
# job's transactions can be longer than a step, so its mean is the plain one.
sub figure_of_run
{
	my ($steps, $field) = @_;
	return mean_of($steps, $field) if $field eq 'job_tps';
	return (all { $_->{$field} } @$steps) ? exp mean(map { log $_->{$field} } @$steps) : undef;
}

sub by_round
{
	my ($steps, $field) = @_;
	my @rounds;
	push @{ $rounds[ $_->{round} - 1 ] }, $_ for @$steps;
	return [ map { figure_of_run($_, $field) } @rounds ];
}

# Rounds are the units of comparison: seconds within one are not independent.
sub comparison
{
	my ($baseline, $steps, $confidence) = @_;
	my %changes;

	for my $field (@COMPARED)
	{
		my ($before, $after) = map { by_round($_, $field) } $baseline, $steps;
		$changes{$field} = paired_change($before, $after, $confidence) if all { $_ } @$before, @$after;
	}
	return \%changes;
}

sub top_wait_events
{
	my ($steps) = @_;
	my %counts;
	for my $events (map { $_->{wait_events} } @$steps)
	{
		$counts{$_} += $events->{$_} for keys %$events;
	}

	my $total = sum0 values %counts;
	my @events = sort { $counts{$b} <=> $counts{$a} or $a cmp $b } keys %counts;
	splice @events, $TOP_WAIT_EVENTS if @events > $TOP_WAIT_EVENTS;
	return [ map { +{ event => $_, share_pct => 100 * $counts{$_} / $total } } @events ];
}

# $whose is "job_" for the job, and empty for the load.
sub failed_pct
{
	my ($steps, $whose) = @_;
	my $failed = sum0 map { $_->{"${whose}failed"} // 0 } @$steps;
	return $failed && 100 * $failed / ($failed + sum0 map { $_->{"${whose}transactions"} } @$steps);
}

# The share of their time that the group's members waited, in the step with the most
sub held_back_pct
{
	my ($steps, $field) = @_;
	return max map { defined $_->{$field} ? $_->{$field} / 10 / $_->{members} : () } @$steps;
}

sub describe_limits
{
	my ($steps) = @_;
	my %limits = map { %{ $_->{limits} // {} } } @$steps;

	return [
		map {
			my $resource = $_;
			+{
				resource => $resource,
				limit => $limits{$resource},
				most_per_s => max(map { $_->{"group_${resource}_per_s"} } @$steps),
				held_back_pct => held_back_pct($steps, "group_${resource}_wait_ms_per_s"),
			};
		} sort keys %limits
	];
}

sub describe_variant
{
	my ($name, $steps, $samples) = @_;
	my @system = grep { defined mean_of($samples, $_) } @Sluice::Experiment::SystemMeter::FIGURES;
	my @server = grep { !/^(?:variant|round|clients|wait_events|limits|members|(?:job_)?(?:transactions|failed))$/ } uniq map { keys %$_ } @$steps;
	my $correlations = sub {
		my ($field, @others) = @_;
		return { map { $_ => line_fit($samples, $field, $_)->{correlation} } @others };
	};

	return {
		name => $name,
		(map { ("${_}failed_pct" => failed_pct($steps, $_)) } '', 'job_'),
		runs_with_no_job_transaction => scalar(grep { defined and $_ == 0 } @{ by_round($steps, 'job_tps') }),
		held_back_pct => held_back_pct($steps, 'group_wait_ms_per_s'),
		limits => describe_limits($steps),
		means => {
			(map { $_ => mean_of($steps, $_) } @server),
			(map { $_ => mean_of($samples, $_) } qw(waiting io_waiting), @system)
		},
		trends_per_s => { map { $_ => line_fit($samples, 'second', $_)->{slope} } qw(tps waiting) },
		correlations => {
			tps => $correlations->('tps', 'waiting', @system),
			io_waiting => $correlations->('io_waiting', @system),
		},
		top_wait_events => top_wait_events($steps),
	};
}

# The first variant is the baseline.  Bonferroni's correction keeps a false
# finding as unlikely among many variants as between two.
sub analyze
{
	my ($names, $steps, $samples) = @_;
	my ($baseline, @others) = @$names;
	my $confidence = 1 - (1 - $CONFIDENCE) / @others;
	my %steps_of = map { $_ => those_with($steps, variant => $_) } @$names;

	return {
		confidence => $CONFIDENCE,
		variants => [ map { describe_variant($_, $steps_of{$_}, those_with($samples, variant => $_)) } @$names ],
		comparisons => [
			map { +{ variant => $_, baseline => $baseline, %{ comparison($steps_of{$baseline}, $steps_of{$_}, $confidence) } } } @others
		],
	};
}

1;

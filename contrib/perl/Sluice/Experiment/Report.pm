# An experiment's analysis, put into words, tables and charts.
package Sluice::Experiment::Report;

use strict;
use warnings FATAL => 'all';
use List::Util qw(any min pairkeys pairs uniq);
use Sluice::Chart;
use Sluice::Experiment::Analysis;
use Sluice::Report;
use Sluice::Table;

my @LABELS = (
	tps => 'throughput, TPS',
	latency_ms => 'mean latency, ms',
	p99_ms => 'p99 latency, ms',
	job_tps => "the job's throughput, TPS",
	waiting => 'waiting sessions',
	io_waiting => 'sessions waiting for I/O',
	hit_pct => 'buffer hits, %',
	pages_read_per_s => 'pages read/s',
	pages_written_per_s => 'pages written/s',
	read_write_ratio => 'read/write ratio',
	cleaner_pct => 'cleaner_pct',
	group_cpu_per_s => 'group: cores',
	(map { ("group_${_}_per_s" => "group: $_ kB/s") } qw(dirty wal read temp)),
	group_concurrency_per_s => 'group: transactions/s',
	group_wait_ms_per_s => 'group: ms throttled/s',
	cpu_wait_pct => 'I/O wait (wa), %',
	blocked_processes => 'blocked processes (b)',
	iops => 'IOPS',
	disk_mb_per_s => 'disk MB/s',
	await_ms => 'await, ms',
	queue_depth => 'queue depth',
	disk_util_pct => 'disk utilisation, %');
my %LABEL = @LABELS;

# Two or three noisy rounds can give an interval with no useful upper end.
my $ABSURD_PCT = 1000;

# Members that wait for less of their time than this show nothing about a limit.
my $HELD_BACK_PCT = 1;

# A load that gets less of its rate than this is not keeping up.
my $KEPT_RATE = 0.9;

sub quantity
{
	my ($field) = @_;
	return $LABEL{$field} =~ s/,.*//r;
}

sub interval_text
{
	my ($change) = @_;
	return join ' to ', map { $_ > $ABSURD_PCT ? "over +$ABSURD_PCT%" : sprintf '%+.1f%%', $_ } @$change{qw(low_pct high_pct)};
}

sub finding
{
	my ($field, $change) = @_;
	my $quantity = quantity($field);
	my %wordings = (
		inconclusive => "too noisy to tell about $quantity",
		'no measurable difference' => "no measurable difference in $quantity");

	return sprintf '%s (%g%% confidence interval %s)',
	  $wordings{ $change->{verdict} } // sprintf('%s is %.1f%% %s', $quantity, abs $change->{change_pct}, $change->{verdict}),
	  100 * $Sluice::Experiment::Analysis::CONFIDENCE, interval_text($change);
}

sub conclusions
{
	my ($analysis) = @_;
	my (@sentences, $is_open);

	for my $comparison (@{ $analysis->{comparisons} })
	{
		my @fields = grep { $comparison->{$_} } qw(tps p99_ms job_tps);
		push @sentences, sprintf '"%s" against "%s": %s.', @$comparison{qw(variant baseline)},
		  join '; ', map { finding($_, $comparison->{$_}) } @fields;
		$is_open ||= grep { $comparison->{$_}{verdict} eq 'inconclusive' } @fields;
	}
	return @sentences, $is_open ? 'More rounds, longer steps or a quieter machine would narrow the intervals.' : ();
}

sub failure_warning
{
	my ($name, $whose, $failed_pct) = @_;
	return unless $failed_pct;
	return sprintf 'Warning: in "%s", %.3g%% of %s transactions ended in a serialization failure or a deadlock. '
	  . 'Throughput and latency count only the others.', $name, $failed_pct, $whose;
}

sub limit_warning
{
	my ($name, $limit) = @_;
	my $resource = $limit->{resource};
	my ($unit, $digits) = $resource eq 'cpu' ? ('cores', 2) : ('kB/s', 0);

	return if $limit->{held_back_pct} >= $HELD_BACK_PCT;
	return sprintf 'Warning: "%s" %s reached its %s, so this does not show what that limit does.',
	  $name, $limit->{held_back_pct} > 0 ? 'hardly' : 'never',
	  $resource eq 'concurrency'
	  ? "max_concurrency of $limit->{limit}"
	  : sprintf '%s_rate_limit of %.8g %s (its busiest step used %.*f)', $resource, $limit->{limit}, $unit, $digits, $limit->{most_per_s};
}

sub group_warnings
{
	my ($variant) = @_;
	my ($name, $held_back_pct, $limits) = @$variant{qw(name held_back_pct limits)};

	return map { limit_warning($name, $_) } @$limits if @$limits;
	return if not defined $held_back_pct or $held_back_pct >= $HELD_BACK_PCT;
	return sprintf 'Warning: in "%s", the group %s made its members wait.', $name, $held_back_pct > 0 ? 'hardly' : 'never';
}

sub rate_warning
{
	my ($variant, $rate) = @_;
	return if $variant->{means}{tps} >= $KEPT_RATE * $rate;
	return sprintf 'Warning: in "%s" the load made %.0f of its %d transactions a second, so its latency grows with the length of a step.',
	  $variant->{name}, $variant->{means}{tps}, $rate;
}

sub warnings_for
{
	my ($variant, $rate) = @_;
	my ($name, $empty_runs) = @$variant{qw(name runs_with_no_job_transaction)};

	return failure_warning($name, "the load's", $variant->{failed_pct}),
	  failure_warning($name, "the job's", $variant->{job_failed_pct}),
	  $empty_runs ? "Warning: in $empty_runs of the runs of \"$name\" the job finished no transaction, so its throughput is not compared." : (),
	  rate_warning($variant, $rate),
	  group_warnings($variant);
}

# A label and a change for each figure of each comparison
sub changes
{
	my ($analysis) = @_;
	return map {
		my $comparison = $_;
		map { [ "$comparison->{variant}: " . quantity($_), $comparison->{$_} ] }
		  grep { $comparison->{$_} } @Sluice::Experiment::Analysis::COMPARED;
	} @{ $analysis->{comparisons} };
}

sub change_table
{
	my ($analysis) = @_;
	my $table = Sluice::Table->new("Change from \"$analysis->{variants}[0]{name}\"",
		'change, %' => '%+.1f', 'confidence interval' => '%s', verdict => '%s');

	$table->add($_->[0], 'change, %' => $_->[1]{change_pct},
		'confidence interval' => interval_text($_->[1]), verdict => $_->[1]{verdict})
	  for changes($analysis);
	return $table;
}

sub run_set_table
{
	my ($experiment, $steps) = @_;
	my @columns = (
		[ TPS => 'tps', '%.0f' ], [ 'mean ms' => 'latency_ms', '%.2f' ], [ 'p99 ms' => 'p99_ms', '%.2f' ], [ failed => 'failed', '%.0f' ],
		$experiment->{job} ? [ "job's TPS" => 'job_tps', '%.1f' ] : (),
		[ cleaner_pct => 'cleaner_pct', '%.1f' ]);
	my $table = Sluice::Table->new("Runs: median and range of $experiment->{rounds} rounds", map { @$_[ 0, 2 ] } @columns);

	for my $variant (@{ $experiment->{variants} })
	{
		for my $step (grep { $_->{variant} eq $variant->{name} } @$steps)
		{
			$table->add("$step->{variant}, $step->{clients} " . ($step->{clients} == 1 ? 'client' : 'clients'),
				map { $_->[0] => $step->{ $_->[1] } } @columns);
		}
	}
	return $table;
}

# A column for each variant; $rows_of returns its pairs of a label and a value.
sub table_by_variant
{
	my ($title, $format, $analysis, $rows_of) = @_;
	my @variants = @{ $analysis->{variants} };
	my $table = Sluice::Table->new($title, map { $_->{name} => $format } @variants);

	for my $variant (@variants)
	{
		$table->add($_->[0], $variant->{name} => $_->[1]) for grep { defined $_->[1] } pairs $rows_of->($variant);
	}
	return @{ $table->{rows} } ? $table : ();
}

sub trend_rows
{
	my ($variant) = @_;
	my @rows = map { ('trend of ' . quantity($_) . ', each second' => $variant->{trends_per_s}{$_}) } qw(tps waiting);

	for my $field (qw(tps io_waiting))
	{
		push @rows, map { ('r: ' . quantity($field) . ' and ' . quantity($_) => $variant->{correlations}{$field}{$_}) } pairkeys @LABELS;
	}
	return @rows;
}

# The mean of all rounds at each value of $x
sub line_chart
{
	my ($names, $records, $x, $y) = @_;
	my %grouped;
	push @{ $grouped{ $_->{variant} }{ $_->{$x} } }, $_ for grep { defined $_->{$y} } @$records;

	return Sluice::Chart::lines(
		xlabel => $x eq 'second' ? 'second of the run, as clients are added' : $x,
		title => ucfirst $LABEL{$y},
		series => [
			map {
				my $at = $grouped{$_};
				[ $_, [ map { [ $_, Sluice::Experiment::Analysis::mean_of($at->{$_}, $y) ] } sort { $a <=> $b } keys %$at ] ]
			} @$names
		]);
}

# With one number of clients there is no line to draw.
sub step_chart
{
	my ($names, $steps, $field) = @_;
	return line_chart($names, $steps, 'clients', $field) if uniq(map { $_->{clients} } @$steps) > 1;

	my $table = Sluice::Table->new(ucfirst(quantity($field)) . ': median and range of the rounds', $LABEL{$field} => '%g');
	$table->add($_) for @$names;
	$table->add($_->{variant}, $LABEL{$field} => $_->{$field}) for @$steps;
	return (any { defined $_->{$field} } @$steps) ? $table->chart($LABEL{$field}, 'linear')->svg : ();
}

sub charts
{
	my ($analysis, $names, $steps, $samples) = @_;
	return Sluice::Chart::ranges(
		title => "Change from \"$names->[0]\", with its confidence interval",
		xlabel => '%',
		rows => [ map { [ $_->[0], map { min($_, $ABSURD_PCT) } @{ $_->[1] }{qw(change_pct low_pct high_pct)} ] } changes($analysis) ]),
	  (map { step_chart($names, $steps, $_) } qw(tps p99_ms job_tps)),
	  (map { line_chart($names, $samples, 'second', $_) } qw(tps waiting pages_written_per_s cpu_wait_pct iops disk_mb_per_s));
}

sub weights
{
	my ($scripts) = @_;
	return [ map { +{ %$_{qw(name weight)} } } @$scripts ];
}

sub build
{
	my ($title, $experiment, $steps, $samples) = @_;
	my @names = map { $_->{name} } @{ $experiment->{variants} };
	my $analysis = Sluice::Experiment::Analysis::analyze(\@names, $steps, $samples);
	my $job = $experiment->{job};
	my %plan = (
		%$experiment{qw(clients rate seconds warmup rounds rows)},
		scripts => weights($experiment->{scripts}),
		job => $job && { clients => $job->{clients}, scripts => weights($job->{scripts}) });

	return Sluice::Report->new(
		title => $title,
		summary => [ conclusions($analysis), map { warnings_for($_, $experiment->{rate}) } @{ $analysis->{variants} } ],
		tables => [
			change_table($analysis),
			run_set_table($experiment, $steps),
			table_by_variant('Top wait events, % of waits', '%.1f', $analysis,
				sub { map { @$_{qw(event share_pct)} } @{ $_[0]{top_wait_events} } }),
			table_by_variant('Means', '%.2f', $analysis,
				sub { map { $LABEL{$_} => $_[0]{means}{$_} } pairkeys @LABELS }),
			table_by_variant('Trends and correlations (r) as clients are added', '%+.2f', $analysis, \&trend_rows)
		],
		charts => sub { charts($analysis, \@names, $steps, $samples) },
		data => { %$analysis, plan => \%plan, steps => $steps },
		samples => $samples,
		first_columns => [qw(variant round clients second tps latency_ms)]);
}

1;

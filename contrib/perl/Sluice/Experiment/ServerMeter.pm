# Sampling a server's wait events and cumulative statistics.
package Sluice::Experiment::ServerMeter;

use strict;
use warnings FATAL => 'all';
use Sluice::Clock qw(now);
use Sluice::PageCounts;

# Those whose limits act by making members wait
my $RESOURCES = '{cpu,dirty,wal,read,temp,concurrency}';

sub new
{
	my ($class, $connection, $application_name, $group_name) = @_;
	return bless {
		connection => $connection,
		application_name => $application_name,
		group_name => $group_name,
		has_io => $connection->has_catalog('pg_stat_io'),
	}, $class;
}

# The wait events of the load's sessions at this moment, as "Type:Event"
sub waits
{
	my ($self) = @_;
	return map { $_->{event} } $self->{connection}->rows(
		q{SELECT wait_event_type || ':' || wait_event AS event FROM pg_stat_activity
		WHERE application_name = $1 AND state = 'active' AND wait_event_type <> 'Client'},
		$self->{application_name});
}

sub group_rows
{
	my ($self) = @_;
	return unless defined $self->{group_name};
	return $self->{connection}->rows(
		'SELECT * FROM pg_stat_resource_groups WHERE group_name = $1 AND resource::text = ANY ($2) AND used IS NOT NULL',
		$self->{group_name}, $RESOURCES);
}

# The group's limit on each resource that has one
sub limits
{
	my ($self) = @_;
	return { map { $_->{limit_value} ? ($_->{resource} => $_->{limit_value} + 0) : () } $self->group_rows };
}

sub counters
{
	my ($self) = @_;
	my $connection = $self->{connection};
	my %counters = map { %$_ } $connection->rows(
		'SELECT blks_hit, blks_read FROM pg_stat_database WHERE datname = current_database()'),
	  $self->{has_io} ? $connection->rows($Sluice::PageCounts::QUERY) : ();

	for my $row ($self->group_rows)
	{
		$counters{"group_$row->{resource}_per_s"} = $row->{used};
		$counters{"group_$row->{resource}_wait_ms_per_s"} = $row->{wait_time};
		$counters{group_wait_ms_per_s} += $row->{wait_time};
	}
	return { %counters, seconds => now() };
}

# Rates and ratios between two readings of the counters
sub figures
{
	my ($before, $after) = @_;
	my %delta = map { $_ => $after->{$_} - $before->{$_} } keys %$after;
	my $accesses = $delta{blks_hit} + $delta{blks_read};

	return (
		hit_pct => $accesses > 0 ? 100 * $delta{blks_hit} / $accesses : undef,
		cleaner_pct => Sluice::PageCounts::cleaner_pct(\%delta),
		read_write_ratio => $delta{written} ? $delta{read} / $delta{written} : undef,
		(map { ("pages_${_}_per_s" => $delta{$_} / $delta{seconds}) } grep { defined $delta{$_} } qw(read written)),
		(map { ($_ => $delta{$_} / $delta{seconds}) } grep { /^group_/ } keys %delta));
}

1;

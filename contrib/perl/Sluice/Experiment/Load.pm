# The load: its pgbench scripts, and the tables of the built-in ones.
package Sluice::Experiment::Load;

use strict;
use warnings FATAL => 'all';
use FindBin;
use List::Util qw(any max min sum0);
use Sluice::Pgbench;
use Sluice::Tool qw(at_exit progress unique_name);

# Logging more latencies than this in one step would gain nothing.
my $ENOUGH_LATENCIES = 50_000;

my $MAX_THREADS = 4;

my %BUILT_IN = (
	select => 'SELECT balance FROM SCHEMA.accounts WHERE id = :id',
	insert => "INSERT INTO SCHEMA.history VALUES (:id, now(), '')",
	update => 'UPDATE SCHEMA.accounts SET balance = balance + 1 WHERE id = :id');

sub is_built_in
{
	my ($name) = @_;
	return exists $BUILT_IN{$name};
}

# A subscriber stops at the first row of a table that it lacks, and stays
# stopped when the table is dropped.  Unlogged tables would not be sent, but
# would not measure WAL either.  Only pgoutput heeds publications.
sub refuse_if_replicated
{
	my ($connection, $schema) = @_;
	my $sender = $connection->value(
		q{SELECT format('publication "%s"', pubname) FROM pg_publication_tables WHERE schemaname = $1
		UNION ALL
		SELECT format('replication slot "%s"', slot_name) FROM pg_replication_slots
		WHERE database = current_database() AND plugin <> 'pgoutput'}, $schema) // return;

	die "$sender would send the built-in scripts' tables to subscribers that lack them; "
	  . "use another database, or only scripts of your own\n";
}

sub create_tables
{
	my ($self, $rows) = @_;
	my ($connection, $schema) = @$self{qw(connection name)};

	at_exit("drop schema $schema", sub { $connection->recover->rows("DROP SCHEMA IF EXISTS $schema CASCADE") });
	$connection->rows(
		"BEGIN; CREATE SCHEMA $schema;
		CREATE TABLE $schema.history (account integer, at timestamptz, filler char(100));
		CREATE TABLE $schema.accounts (id integer, balance bigint, filler char(100))");
	refuse_if_replicated($connection, $schema);
	$connection->rows('COMMIT');

	progress("creating $rows rows in schema $schema");
	$connection->rows($_)
	  for "INSERT INTO $schema.accounts SELECT generate_series(1, $rows), 0, ''",
	  "ALTER TABLE $schema.accounts ADD PRIMARY KEY (id)";
	return;
}

sub new
{
	my ($class, $connection, $experiment) = @_;
	my @scripts = @{ $experiment->{scripts} };
	my $total_weight = sum0 map { $_->{weight} } @scripts;
	my $self = bless {
		connection => $connection,
		name => unique_name(),
		has_tables => (any { !defined $_->{text} } @scripts),
		recent_tps => 1,
	}, $class;

	for my $script (@scripts)
	{
		my $text = $script->{text}
		  // "\\set id random(1, $experiment->{rows})\n" . $BUILT_IN{ $script->{name} } =~ s/SCHEMA/$self->{name}/r;
		push @{ $self->{scripts} }, [ $text, max(1, sprintf '%.0f', 1e6 * $script->{weight} / $total_weight) ];
	}

	$self->create_tables($experiment->{rows}) if $self->{has_tables};

	# A killed pgbench leaves its statements running, and holding locks.
	at_exit(
		"end the load's sessions",
		sub {
			$connection->recover->rows(
				'SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1', $self->{name});
		});
	return $self;
}

sub application_name
{
	my ($self) = @_;
	return $self->{name};
}

# So that no run inherits the dead rows of the one before
sub tidy_tables
{
	my ($self) = @_;
	return unless $self->{has_tables};
	$self->{connection}->rows($_) for "TRUNCATE $self->{name}.history", "VACUUM (ANALYZE) $self->{name}.accounts";
	return;
}

sub start
{
	my ($self, $clients, $seconds, $pgoptions) = @_;
	my $logged_share = min(1, $ENOUGH_LATENCIES / ($self->{recent_tps} * $seconds));

	local $ENV{PGOPTIONS} = $pgoptions;
	return Sluice::Pgbench->start(
		["$FindBin::RealBin/pgbench"],
		$self->{connection}->uri(application_name => $self->{name}),
		scripts => $self->{scripts},
		log => 1,
		args => [
			"--client=$clients", '--jobs=' . min($clients, $MAX_THREADS),
			"--time=$seconds", '--progress=1', "--sampling-rate=$logged_share"
		]);
}

sub finish
{
	my ($self, $pgbench) = @_;
	$self->{recent_tps} = $pgbench->finish->{tps};
	return $pgbench;
}

1;

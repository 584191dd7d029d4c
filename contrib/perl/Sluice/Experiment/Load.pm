# The load and the job: their scripts, and the tables of the built-in ones.
package Sluice::Experiment::Load;

use strict;
use warnings FATAL => 'all';
use List::Util qw(any min);
use Sluice::Experiment::Job;
use Sluice::Experiment::Workload;
use Sluice::Tool qw(at_exit progress unique_name);

# Logging more latencies than this in one step would gain nothing.
my $ENOUGH_LATENCIES = 50_000;

my %BUILT_IN = (
	select => 'SELECT balance FROM SCHEMA.accounts WHERE id = :id',
	insert => "INSERT INTO SCHEMA.history VALUES (:id, now(), '')",
	update => 'UPDATE SCHEMA.accounts SET balance = balance + 1 WHERE id = :id',

	# Dropping the table at once bounds the space that a long run takes.
	bulk => "BEGIN; CREATE TABLE SCHEMA.bulk_:client_id AS SELECT generate_series(1, 10000), ''::char(100);
		DROP TABLE SCHEMA.bulk_:client_id; COMMIT",
	report => 'SELECT count(DISTINCT md5(id::text)) FROM SCHEMA.accounts');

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

sub workload
{
	my ($self, $name, $scripts) = @_;
	my $pick_row = "\\set id random(1, $self->{experiment}{rows})\n";

	return Sluice::Experiment::Workload->new($self->{connection}, $name,
		map { +{ %$_, text => $_->{text} // $pick_row . $BUILT_IN{ $_->{name} } =~ s/SCHEMA/$self->{name}/gr } } @$scripts);
}

sub new
{
	my ($class, $connection, $experiment) = @_;
	my $job = $experiment->{job};
	my $self = bless {
		connection => $connection,
		experiment => $experiment,
		name => unique_name(),
		has_tables => (any { !defined $_->{text} } @{ $experiment->{scripts} }, $job ? @{ $job->{scripts} } : ()),
		recent_tps => 1,
	}, $class;

	$self->create_tables($experiment->{rows}) if $self->{has_tables};
	$self->{load} = $self->workload($self->{name}, $experiment->{scripts});
	$self->{job} = $self->workload("$self->{name}_job", $job->{scripts}) if $job;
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
	my $rate = $self->{experiment}{rate};

	return $self->{load}->start($clients, $seconds, $pgoptions,
		log => 1, args => [ "--sampling-rate=$logged_share", $rate ? "--rate=$rate" : () ]);
}

sub start_job
{
	my ($self, $pgoptions) = @_;
	return Sluice::Experiment::Job->start($self->{job}, $self->{experiment}{job}{clients}, $pgoptions);
}

sub finish
{
	my ($self, $pgbench) = @_;
	$self->{recent_tps} = $pgbench->finish->{tps};
	return $pgbench;
}

1;

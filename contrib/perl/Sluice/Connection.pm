# A connection whose queries a signal can interrupt.
package Sluice::Connection;

use strict;
use warnings FATAL => 'all';
use DBI;
use IO::Select;
use Sluice::ConnectionString;

# How long a server may take to come back from a restart
my $PATIENCE_S = 60;

# DBD::Pg's ping returns more than this inside a transaction.
my $PING_IDLE = 1;

# The parameters are libpq's.
sub new
{
	my ($class, %parameters) = @_;
	my $self = bless { parameters => \%parameters }, $class;

	die $self->failure unless $self->open_handle;

	# With a list of hosts, the load or an undo could go to another server.
	@parameters{qw(host port)} = @{ $self->{handle} }{qw(pg_host pg_port)}
	  if ($parameters{host} // $ENV{PGHOST} // '') =~ /,/ and not($parameters{hostaddr} // $ENV{PGHOSTADDR});
	return $self;
}

# An unknown parameter may be the tail of a password that lacks its quotes.
sub failure
{
	my ($self) = @_;
	my $message = DBI->errstr =~ s/\s*\z/\n/r;
	my ($unknown) = $message =~ /^invalid URI query parameter: (.*)/s or return $message;

	return "invalid connection option\n" if grep { /password|secret/ } keys %{ $self->{parameters} };
	return "invalid connection option $unknown";
}

# Make the connection usable after an error, a signal or a restart.  One that
# works is kept, since the server may not give another.  The patience is for
# one outage, however many callers run into it.
sub recover
{
	my ($self) = @_;
	return $self if $self->{handle} and eval { $self->abandon_work };

	$self->disconnect;
	until ($self->open_handle)
	{
		$self->{down_since} //= time;
		die $self->failure if time - $self->{down_since} > $PATIENCE_S;
		sleep 1;
	}
	delete $self->{down_since};
	return $self;
}

sub open_handle
{
	my ($self) = @_;
	$self->{handle} = DBI->connect('dbi:Pg:' . $self->uri, '', '',
		{ PrintError => 0, PrintWarn => 0, AutoInactiveDestroy => 1, pg_enable_utf8 => 1 })
	  or return 0;
	$self->{handle}{HandleError} = sub { die $_[1]->errstr =~ s/^ERROR:\s*//r =~ s/\s*\z/\n/r };
	$self->rows("SET client_encoding = 'UTF8'");

	# Behind a pooler, which has process ids of its own, others would inherit these.
	$self->rows(
		q{SELECT set_config(name, '0', false) FROM pg_settings WHERE pg_backend_pid() = $1
		AND name IN ('statement_timeout', 'transaction_timeout', 'idle_session_timeout')}, $self->{handle}{pg_pid});
	return 1;
}

# End an interrupted query and an open transaction.  False if the server is gone.
sub abandon_work
{
	my ($self) = @_;
	my $handle = $self->{handle};
	{
		local $handle->{HandleError} = sub { 1 };
		$handle->pg_cancel if $handle->{pg_async_status} == 1;
	}

	my $state = $handle->ping;
	$self->rows('ROLLBACK') if $state > $PING_IDLE;
	return $state;
}

sub disconnect
{
	my ($self) = @_;
	my $handle = delete $self->{handle} or return;
	$handle->{HandleError} = undef;
	$handle->{Warn} = 0;
	$handle->disconnect;
	return;
}

# Run one statement, and return its rows as hashes.
sub rows
{
	my ($self, $sql, @parameters) = @_;
	my $handle = $self->{handle};
	my $statement = $self->{statement} = $handle->prepare($sql,
		{ pg_async => DBD::Pg::PG_ASYNC(), pg_direct => !@parameters, pg_placeholder_dollaronly => 1 });

	$statement->execute(@parameters);
	IO::Select->new($handle->{pg_socket})->can_read(1) until $handle->pg_ready;
	$handle->pg_result;
	return $statement->{NUM_OF_FIELDS} ? @{ $statement->fetchall_arrayref({}) } : ();
}

sub value
{
	my ($self, @query) = @_;
	my ($row) = $self->rows(@query);
	return $row ? (values %$row)[0] : undef;
}

sub setting
{
	my ($self, $name) = @_;
	return $self->value('SELECT current_setting($1, true)', $name);
}

sub has_catalog
{
	my ($self, $name) = @_;
	return $self->value('SELECT to_regclass($1) IS NOT NULL', "pg_catalog.$name");
}

sub literal
{
	my ($self, $text) = @_;
	return $self->{handle}->quote($text);
}

sub identifier
{
	my ($self, $name) = @_;
	return $self->{handle}->quote_identifier($name);
}

# For another connection to the same server, with some parameters changed
sub uri
{
	my ($self, %changes) = @_;
	return Sluice::ConnectionString::as_uri(%{ $self->{parameters} }, %changes);
}

sub is_local
{
	my ($self) = @_;
	return $self->{handle}{pg_host} =~ m{^(?:[/@]|localhost$|127\.[\d.]+$|::1$)};
}

1;

# A connection whose queries a signal can interrupt.
package Sluice::Connection;

use strict;
use warnings FATAL => 'all';
use DBI;
use IO::Select;
use URI::Escape qw(uri_escape);

# How long a server may take to come back from a restart
my $PATIENCE_S = 60;

# Add parameters to a connection string or URI.
sub with_parameters
{
	my ($connstr, %parameters) = @_;
	for my $name (grep { defined $parameters{$_} } sort keys %parameters)
	{
		my $value = $parameters{$name};
		$connstr .= $connstr =~ m{^postgres(?:ql)?://}
		  ? ($connstr =~ /\?/ ? '&' : '?') . "$name=" . uri_escape($value)
		  : " $name='" . $value =~ s/(['\\])/\\$1/gr . "'";
	}
	return $connstr;
}

sub new
{
	my ($class, $connstr) = @_;
	my $self = bless { connstr => $connstr }, $class;
	return $self->open_handle ? $self : die DBI->errstr =~ s/\s*\z/\n/r;
}

# The patience is for one outage, however many callers run into it.
sub reconnect
{
	my ($self) = @_;
	$self->disconnect;
	until ($self->open_handle)
	{
		$self->{down_since} //= time;
		die DBI->errstr =~ s/\s*\z/\n/r if time - $self->{down_since} > $PATIENCE_S;
		sleep 1;
	}
	delete $self->{down_since};
	return $self;
}

sub open_handle
{
	my ($self) = @_;
	$self->{handle} = DBI->connect("dbi:Pg:$self->{connstr}", '', '',
		{ PrintError => 0, PrintWarn => 0, AutoInactiveDestroy => 1, pg_enable_utf8 => 1 })
	  or return 0;
	$self->{handle}{HandleError} = sub { die $_[1]->errstr =~ s/^ERROR:\s*//r =~ s/\s*\z/\n/r };
	$self->rows("SET client_encoding = 'UTF8'");
	$self->rows('SET statement_timeout = 0');
	return 1;
}

# A query that was interrupted is still running on the server.
sub disconnect
{
	my ($self) = @_;
	my $handle = delete $self->{handle} or return;
	$handle->{HandleError} = undef;
	$handle->pg_cancel if $handle->{pg_async_status} == 1;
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

sub connstr_as
{
	my ($self, $application_name) = @_;
	return with_parameters($self->{connstr}, application_name => $application_name);
}

sub is_local
{
	my ($self) = @_;
	return $self->{handle}{pg_host} =~ m{^(?:[/@]|localhost$|127\.[\d.]+$|::1$)};
}

1;

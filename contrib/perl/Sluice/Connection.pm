# A connection whose queries a signal can interrupt.
package Sluice::Connection;

use strict;
use warnings FATAL => 'all';
use DBI;
use IO::Select;

# A connection string or URI; the PG* variables supply the rest.
sub new
{
	my ($class, $connstr) = @_;
	my $self = bless { connstr => $connstr }, $class;
	return $self->reconnect;
}

sub reconnect
{
	my ($self) = @_;
	$self->disconnect;
	$self->{handle} = DBI->connect("dbi:Pg:$self->{connstr}", '', '',
		{ PrintError => 0, PrintWarn => 0, AutoInactiveDestroy => 1, pg_enable_utf8 => 1 })
	  or die DBI->errstr =~ s/\s*\z/\n/r;
	$self->{handle}{HandleError} = sub { die $_[1]->errstr =~ s/^ERROR:\s*//r =~ s/\s*\z/\n/r };
	$self->rows("SET client_encoding = 'UTF8'");
	$self->rows('SET statement_timeout = 0');
	return $self;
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

# The connection string, with another application_name
sub connstr_as
{
	my ($self, $name) = @_;
	my $connstr = $self->{connstr};
	my $separator = $connstr !~ m{^postgres(?:ql)?://} ? ' ' : $connstr =~ /\?/ ? '&' : '?';
	return "$connstr${separator}application_name=$name";
}

sub is_local
{
	my ($self) = @_;
	return $self->{handle}{pg_host} =~ m{^(?:[/@]|localhost$|127\.[\d.]+$|::1$)};
}

1;

# libpq's connection strings and URIs, as hashes of parameters.
#
# DBD::Pg rewrites semicolons, quotes and "db=" even inside a password, and
# libpq's complaints quote the string.  So both get only a URI made here, and
# no message here quotes anything.
package Sluice::ConnectionString;

use strict;
use warnings FATAL => 'all';
use URI::Escape qw(uri_escape uri_unescape);

my $SCHEME = qr{^postgres(?:ql)?://};

sub is_uri
{
	my ($text) = @_;
	return scalar($text =~ $SCHEME);
}

sub parse_keywords
{
	my ($text) = @_;
	my %parameters;

	while ($text =~ /\G\s*([^\s=]+)\s*=\s*+(?:'((?:[^'\\]|\\.)*)'|(?!')((?:[^\s\\]|\\.?)*))/gcsa)
	{
		my ($name, $value) = ($1, $2 // $3);
		$parameters{$name} = $value =~ s/\\(.?)/$1/gsr;
	}
	die "invalid connection string: expected name=value, with single quotes around a value that has spaces\n"
	  unless $text =~ /\G\s*\z/a;
	return %parameters;
}

sub refuse_uri
{
	die "invalid connection URI: check its form, and percent-encode any of @ / ? & = % in a password\n";
}

sub decode_part
{
	my ($text) = @_;
	refuse_uri() if $text =~ /%(?![[:xdigit:]]{2})|%00/a;
	return uri_unescape($text =~ s/^ +| +\z//gr);
}

sub parse_uri
{
	my ($text) = @_;
	my ($user, $password, $servers, $dbname, $query) =
	  $text =~ m{$SCHEME (?:([^:@/]*) (?::([^@/]*))? @)? ([^/?]*) (?:/([^?]*))? (?:\?(.*))? \z}xs;
	my (@hosts, @ports);

	for my $server (split /,/, $servers, -1)
	{
		my ($address, $name, $port) = $server =~ /^(?:\[([^\]]+)\]|(@?[^\[:@]*))(?::([\d ]*))?\z/a or refuse_uri();
		push @hosts, $address // $name;
		push @ports, $port // '';
	}

	my %parts = (user => $user, password => $password, host => join(',', @hosts), port => join(',', @ports), dbname => $dbname);
	my %parameters = map { $_ => decode_part($parts{$_}) } grep { length $parts{$_} } keys %parts;

	for my $pair (split /&/, $query // '')
	{
		my ($name, $value) = map { decode_part($_) } $pair =~ /^([^=]*)=([^=]*)\z/ or refuse_uri();
		($name, $value) = qw(sslmode require) if "$name=$value" eq 'ssl=true';
		$parameters{$name} = $value;
	}
	return %parameters;
}

# What psql takes for -d: a URI, a connection string or a database's name
sub parse
{
	my ($text) = @_;
	return is_uri($text) ? parse_uri($text) : $text =~ /=/ ? parse_keywords($text) : length $text ? (dbname => $text) : ();
}

sub as_uri
{
	my (%parameters) = @_;
	return 'postgresql://?' . join '&', map { uri_escape($_) . '=' . uri_escape($parameters{$_}) } sort keys %parameters;
}

1;

# Helpers for the TAP tests of resource rules.
package RuleTest;

use strict;
use warnings FATAL => 'all';
use Exporter 'import';
use ResGroupTest;

our @EXPORT = qw(start_rule_node only_rule matches_of errors_of);

# "crawl" stops whoever writes a few pages; my_group() says where a statement runs.
sub start_rule_node
{
	my @arguments = @_;
	my $node = start_node(@arguments);
	$node->safe_psql(
		'postgres', q{
		CREATE RESOURCE GROUP a;
		CREATE RESOURCE GROUP b;
		CREATE RESOURCE GROUP crawl WITH (dirty_rate_limit = 1);
		CREATE FUNCTION my_group() RETURNS text LANGUAGE sql RETURN coalesce(
			(SELECT group_name::text FROM pg_stat_resource_group_activity WHERE pid = pg_backend_pid()), '-')});
	return $node;
}

# Make this the definition of the rule "r", with no matches so far.
sub only_rule
{
	my ($node, $definition) = @_;
	$node->safe_psql('postgres', "DROP RESOURCE RULE IF EXISTS r; CREATE RESOURCE RULE r WHEN $definition");
	return;
}

sub matches_of
{
	my ($node, $rule) = @_;
	return $node->safe_psql('postgres', "SELECT matches FROM pg_stat_resource_rules WHERE rule_name = '$rule'");
}

sub errors_of
{
	my ($node, $sql, @options) = @_;
	return ($node->psql('postgres', $sql, on_error_stop => 0, @options))[2];
}

1;

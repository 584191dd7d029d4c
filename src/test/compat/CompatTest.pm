# Helpers for tests against other installations.
#
# SLUICE_STOCK names an installation of unpatched PostgreSQL 18, which
# "./sluice test" provides.  Without it the tests are skipped.
package CompatTest;

use strict;
use warnings FATAL => 'all';
use Exporter 'import';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT = qw(stock_prefix new_node with_groups groups_of);

sub stock_prefix
{
	return $ENV{SLUICE_STOCK} // plan skip_all => 'SLUICE_STOCK is not set';
}

# Sluice, unless given the prefix of another installation
sub new_node
{
	my ($name, $prefix, @initdb_options) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name, $prefix ? (install_path => $prefix) : ());

	# The settings for streaming include one that older versions lack.
	$node->init(allows_streaming => $node->pg_version >= 18 && 'logical',
		extra => [ qw(--data-checksums --locale=C --encoding=UTF8), @initdb_options ]);
	return $node;
}

# Use every feature that a dump has to carry, with awkward names and values.
sub with_groups
{
	my ($node) = @_;
	$node->safe_psql(
		'postgres', <<'END');
CREATE RESOURCE GROUP plain;
CREATE RESOURCE GROUP "select" WITH (cpu_rate_limit = 0.30000000000000004,
	dirty_rate_limit = 1e-7, wal_rate_limit = '20MB', read_rate_limit = 16777216,
	temp_rate_limit = 0.1, max_concurrency = 3, queue_timeout = '1h');
CREATE RESOURCE GROUP "it's a ""name""; \ é
DROP ROLE tenant; --";
COMMENT ON RESOURCE GROUP "select" IS E'it\'s \\ a\ncomment';
CREATE ROLE tenant;
CREATE DATABASE shop;
ALTER ROLE tenant SET edb_resource_group = "it's a ""name""; \ é
DROP ROLE tenant; --";
ALTER ROLE tenant SET work_mem = '5MB';
ALTER ROLE tenant IN DATABASE shop SET edb_resource_group = "select";
ALTER DATABASE shop SET edb_resource_group = plain;
CREATE ROLE orphan;
SET check_function_bodies = off;
ALTER ROLE orphan SET edb_resource_group = gone;
ALTER ROLE ALL SET edb_resource_group = plain;
ALTER ROLE CURRENT_USER SET extra_float_digits = 0;
GRANT SET ON PARAMETER edb_resource_group, work_mem TO tenant;
GRANT EXECUTE ON FUNCTION pg_stat_reset_resource_group TO tenant;
REVOKE SELECT ON pg_stat_resource_groups FROM PUBLIC;
CREATE FUNCTION in_group() RETURNS integer LANGUAGE sql
	SET edb_resource_group = plain SET work_mem = '6MB' RETURN 1;
END

	# Sluice 0.1 has no privileges, priorities or weights.
	$node->safe_psql(
		'postgres', q{
		GRANT USAGE ON RESOURCE GROUP "select" TO tenant, PUBLIC;
		CREATE RESOURCE GROUP closed WITH (priority = background, cpu_weight = 7);
		REVOKE USAGE ON RESOURCE GROUP closed FROM PUBLIC})
	  if $node->safe_psql('postgres', "SELECT count(*) FROM pg_attribute WHERE attname = 'rgrpacl'");
	return $node;
}

sub groups_of
{
	my ($node) = @_;
	return $node->safe_psql(
		'postgres', q{
		SET extra_float_digits = 3;
		SELECT rgrpname, rgrpcpuratelimit, rgrpdirtyratelimit, rgrpoptions,
			shobj_description(oid, 'edb_resource_group'), NULLIF(to_jsonb(g) -> 'rgrpacl', 'null')
		FROM edb_resource_group g ORDER BY 1;
		SELECT setrole::regrole::text, datname, setconfig
		FROM pg_db_role_setting LEFT JOIN pg_database d ON d.oid = setdatabase ORDER BY 1, 2;
		SELECT parname, paracl FROM pg_parameter_acl ORDER BY 1;
		SELECT proconfig FROM pg_proc WHERE proname = 'in_group'});
}

1;

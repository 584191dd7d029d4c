# Rules and nested groups through pg_dumpall and pg_upgrade.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use RuleTest;
use Test::More;

my ($source, $target, $upgraded) = map { PostgreSQL::Test::Cluster->new($_) } qw(source target upgraded);
$_->init(extra => [qw(--locale=C --encoding=UTF8)]) for $source, $target, $upgraded;
$_->start for $source, $target;
my $file = PostgreSQL::Test::Utils::tempdir() . '/dump.sql';

$source->safe_psql('postgres', <<'END');
CREATE ROLE "it's a ""role""; é";
CREATE ROLE manager IN ROLE pg_manage_resource_groups;
CREATE DATABASE "z shop" ENCODING LATIN1 TEMPLATE template0;
CREATE RESOURCE GROUP "z top";
CREATE RESOURCE GROUP a_middle WITH (parent = "z top", memory_limit = '1GB', max_replication_lag = '1s');
CREATE RESOURCE GROUP "select" WITH (parent = a_middle, per = key, temp_space_limit = 1000001);
CREATE RESOURCE RULE "a ""name""
\unrestrict; --" WHEN role = "it's a ""role""; é" AND database = "z shop"
	AND application_name LIKE E'\\\\ it''s\n\\q %' AND tag."order" = '' AND query_id = -42
	AND cpu_time > 0.30000000000000004 AND temp_size > '1.5GB' AND plan_cost > 1e20
	THEN MOVE TO "select";
CREATE RESOURCE RULE no_tables WHEN database = postgres AND command = 'CREATE TABLE' AND tag.t = 'x' THEN CANCEL;
CREATE TABLE t ();
CREATE RESOURCE RULE would_stop_the_restore WHEN command LIKE 'CREATE %' THEN CANCEL;
COMMENT ON RESOURCE RULE no_tables IS E'it\'s \\ é';
SET ROLE manager;
CREATE RESOURCE RULE delegated WHEN resource_group = a_middle THEN LOG;
RESET ROLE;
GRANT SELECT ON t TO pg_manage_resource_groups, manager;
GRANT pg_monitor TO manager;
GRANT manager TO CURRENT_USER;
ALTER ROLE manager SET resource_group_key = 'k';
ALTER ROLE manager SET app.resource_group = 'kept';
REVOKE SELECT ON pg_resource_rule, pg_resource_rules, pg_stat_resource_rules, pg_stat_resource_group_tenants,
	pg_stat_buffer_cleaner, pg_stat_io FROM PUBLIC;
END

sub contents_of
{
	my ($node) = @_;
	return $node->safe_psql('postgres', "\\dRg\nTABLE pg_resource_rules ORDER BY 1; SELECT description FROM pg_shdescription WHERE classoid = 'pg_resource_rule'::regclass");
}

sub dump_source
{
	my @options = @_;
	$source->command_ok([ 'pg_dumpall', '--no-sync', "--file=$file", @options ], "pg_dumpall @options");
	return slurp_file($file);
}

# The bootstrap superuser exists already, as in any restore of pg_dumpall.
sub errors_restoring
{
	my ($node) = @_;
	my $user = $node->safe_psql('postgres', 'SELECT current_user');
	return join "\n", grep { /error/i and !/role "$user" already exists|current user cannot be dropped/ }
	  split /\n/, errors_of($node, "\\i $file");
}

my $expected = contents_of($source);
like($expected, qr/^delegated\|resource_group = a_middle\|LOG\|\|f$/m, 'the source has a delegated rule');

dump_source();
is(errors_restoring($target), '', 'a dump restores');
is(contents_of($target), $expected, 'with every rule, who made it, and every parent');

$target->safe_psql('postgres', 'CREATE OR REPLACE RESOURCE RULE delegated WHEN role = manager THEN CANCEL; DROP TABLE t');
dump_source(qw(--clean --if-exists));
is(errors_restoring($target), '', '--clean drops in an order that works');
is(contents_of($target), $expected, 'and gives the same');
$target->stop;

unlike(dump_source($_), qr/RESOURCE RULE/, "$_ has no rules") for qw(--tablespaces-only --data-only);
unlike(dump_source(qw(--globals-only --no-comments)), qr/COMMENT ON/, '--no-comments');

$source->safe_psql('postgres', 'GRANT SET ON PARAMETER log_resource_group_waits, max_resource_group_tenants TO manager');
my $plain = dump_source('--no-resource-groups');
like($plain, $_, "--no-resource-groups keeps $_")
  for qr/app.resource_group" TO 'kept'/, qr/pg_stat_io FROM PUBLIC/, qr/TABLE public.t TO manager/, qr/GRANT pg_monitor TO manager/;
unlike($plain =~ s/app.resource_group//r, qr/resource.(group|rule)|cleaner/i, 'and nothing of ours');

SKIP:
{
	skip 'SLUICE_STOCK is not set', 3 unless $ENV{SLUICE_STOCK};
	my $stock = PostgreSQL::Test::Cluster->new('stock', install_path => $ENV{SLUICE_STOCK});
	$stock->init(extra => [qw(--locale=C --encoding=UTF8)]);
	$stock->start;

	# Every setting that stock lacks is known for ours by its name, but for those that come with assertions.
	my $settings = "SELECT name FROM pg_settings WHERE name !~ '^debug_.*(plan_trees|coverage_test)'";
	my %in_stock = map { $_ => 1 } split /\n/, $stock->safe_psql('postgres', $settings);
	$source->safe_psql('postgres', join '', map { "GRANT SET ON PARAMETER $_ TO manager;" }
		  grep { !$in_stock{$_} } split /\n/, $source->safe_psql('postgres', $settings));
	$source->safe_psql('postgres', 'GRANT SET ON PARAMETER ' . join(', ', map { "\"$_\"" } keys %in_stock) . ' TO manager');
	is(scalar(() = dump_source('--no-resource-groups') =~ /^GRANT SET ON PARAMETER/mg), keys %in_stock, "stock's settings stay");
	is(errors_restoring($stock), '', 'and the dump restores into stock');
	command_like([ qw(pg_dumpall --clean -d), $stock->connstr('postgres') ], qr/\A(?!.*RESOURCE RULE)/s, 'a server with no rules is dumped');
	$stock->stop;
}

$source->stop;
chdir $PostgreSQL::Test::Utils::tmp_check or die "chdir: $!";
command_ok(
	[
		qw(pg_upgrade --no-sync),
		'--old-datadir' => $source->data_dir,
		'--new-datadir' => $upgraded->data_dir,
		'--old-bindir' => $source->config_data('--bindir'),
		'--socketdir' => $upgraded->host,
		'--old-port' => $source->port,
		'--new-port' => $upgraded->port
	],
	'pg_upgrade');
$upgraded->start;
is(contents_of($upgraded), $expected, 'keeps them all');
like(errors_of($upgraded, "CREATE TABLE u () /*t='x'*/"), qr/resource rule "no_tables"/, 'and in force');

done_testing();

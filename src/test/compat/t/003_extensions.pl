# Extensions built for stock work here, and new ones can be built.
use strict;
use warnings FATAL => 'all';
use CompatTest;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

use File::Basename;
use File::Copy;
use File::Find;

my $stock = stock_prefix();
my $scratch = PostgreSQL::Test::Utils::tempdir();
my $node = new_node('main');

# Headers that are lists for inclusion elsewhere, or for other platforms and languages
my $NOT_ALONE = qr{^(plperl|plpy|ppport|port/|fe_utils/|snowball/|extension/|libpq/libpq-be-fe|jit/(llvm|Section)|regex/reg(custom|errs|guts))|
	(list|_template|simplehash|_table|_hashfunc|_impl|radixtree|schemapg|nodetags|syscache_ids|_info|_d|lwlocknames|gssapi-common|pg-gssapi|hashfn_unstable|postgres_fe|rusagestub|fmgrprotos|errcodes|pg_config_os|_names)\.h$}x;

my @headers;
my $stock_headers = (run_command([ "$stock/bin/pg_config", '--includedir-server' ]))[0];
find(sub { push @headers, substr $File::Find::name, 1 + length $stock_headers if /\.h$/ }, $stock_headers);
append_to_file("$scratch/all.c", join '', map { qq{#include "$_"\n} } 'postgres.h', sort grep { !/$NOT_ALONE/ } @headers);

# Every enum value, struct size and member offset, from the debug information
sub layout_in
{
	my ($directory) = @_;
	my (%layout, $kind, $name, $struct);

	system_or_bail(qw(cc -g -fno-eliminate-unused-debug-types -D_GNU_SOURCE -w -c),
		"-I$directory", "$scratch/all.c", '-o', "$scratch/all.o");
	my ($dump) = run_command([ 'readelf', '--debug-dump=info', "$scratch/all.o" ]);
	for my $line (split /\n/, $dump)
	{
		if ($line =~ /\(DW_TAG_(\w+)\)/)
		{
			($kind, $name) = ($1, undef);
			$struct = undef if $kind =~ /^(structure|union)_type$/;
		}
		elsif ($line =~ /DW_AT_name\b.*: (\w+)$/)
		{
			$name = $1;
			$struct = $name if $kind eq 'structure_type';
		}
		elsif (defined $name and $line =~ /DW_AT_(const_value|byte_size|data_member_location)\s*: (\S+)/)
		{
			$layout{$name} = $2 if $kind eq 'enumerator' or $kind eq 'structure_type';
			$layout{"$struct.$name"} = $2 if $kind eq 'member' and defined $struct;
		}
	}
	return \%layout;
}

my $theirs = layout_in($stock_headers);

# Both sides get stock's configuration, since assertions change some sizes.
system_or_bail('cp', '-R', $node->config_data('--includedir-server'), "$scratch/ours");
copy("$stock_headers/pg_config.h", "$scratch/ours") or die "copy: $!";
my $ours = layout_in("$scratch/ours");

for my $name (qw(OBJECT_VIEW CMDTAG_VACUUM T_Query USERMAPPINGOID WAIT_EVENT_PG_SLEEP
	PROCSIG_BARRIER USER_TIMEOUT LWTRANCHE_FIRST_USER_DEFINED PGPROC PGPROC.xid BufferUsage WalUsage))
{
	ok(exists $theirs->{$name}, "the comparison covers $name");
}
is_deeply([ grep { ($ours->{$_} // 'missing') ne $theirs->{$_} } sort keys %$theirs ],
	[], "stock's " . keys(%$theirs) . ' values, sizes and offsets are unchanged');

my $stock_modules = (run_command([ "$stock/bin/pg_config", '--pkglibdir' ]))[0];
$node->append_conf('postgresql.conf', "dynamic_library_path = '$stock_modules'\nshared_preload_libraries = pg_stat_statements\nmax_prepared_transactions = 5");
$node->start;

my $session = $node->background_psql('postgres');
my $pid = $session->query_safe("LOAD 'bloom'; SELECT pg_backend_pid()");
like(slurp_file("/proc/$pid/maps"), qr{\Q$stock_modules\E/$_\.so}, "$_ is stock's") for qw(bloom pg_stat_statements);
$session->quit;

my %suites = (
	pg_stat_statements => [qw(select dml cursors utility level_tracking)],
	pageinspect => [qw(page btree brin gin gist hash)],
	amcheck => [qw(check check_btree)],
	btree_gin => [qw(install_btree_gin int4 text)],
	bloom => ['bloom'],
	pg_buffercache => ['pg_buffercache'],
	pg_overexplain => ['pg_overexplain']);
for my $module (sort keys %suites)
{
	command_ok(
		[ $ENV{PG_REGRESS}, '--bindir=', '--host=' . $node->host, '--port=' . $node->port,
			"--dbname=contrib_$module", "--inputdir=../../../contrib/$module", "--expecteddir=../../../contrib/$module",
			"--outputdir=$PostgreSQL::Test::Utils::tmp_check/$module", @{ $suites{$module} } ],
		"stock's $module passes its tests");
}

unlike($node->config_data('--cc'), qr/ccache/, 'pg_config names a compiler that other machines have');
unlike(slurp_file(dirname($node->config_data('--pgxs')) . '/../Makefile.global'), qr/ccache/, 'and so does PGXS');

append_to_file("$scratch/answer.cpp", 'extern "C" int answer(void) { return static_cast<int>(1); }');
append_to_file("$scratch/Makefile", "MODULE_big = probe\nOBJS = probe.o answer.o\nPGXS := \$(shell pg_config --pgxs)\ninclude \$(PGXS)\n");
append_to_file(
	"$scratch/probe.c", q{
#include "postgres.h"
#include "fmgr.h"
#include "resgroup/resgroup_guc.h"
PG_MODULE_MAGIC;
PG_FUNCTION_INFO_V1(probe);
extern int answer(void);
Datum probe(PG_FUNCTION_ARGS) { PG_RETURN_INT32(answer() * edb_max_resource_groups); }
});
command_ok([ 'make', '-C', $scratch ], 'PGXS builds a module from C and C++');
ok(-s "$scratch/$_.bc", "with bitcode for $_") for qw(probe answer);
is($node->safe_psql('postgres', "CREATE FUNCTION probe() RETURNS integer LANGUAGE c AS '$scratch/probe'; SELECT probe()"),
	1024, 'which loads');

done_testing();

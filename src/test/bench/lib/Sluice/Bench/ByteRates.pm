# How exactly the limits in kB/s hold, by the count of pg_stat_statements.
package Sluice::Bench::ByteRates;

use strict;
use warnings FATAL => 'all';
use List::Util qw(max min);
use POSIX qw(ceil);
use Sluice::Cluster;
use Sluice::Statistics qw(error_pct);
use Sluice::Table;

my $SECONDS = 10;
my $PAGE_KB = 8.192;

my %kilobytes = (
	dirty => "shared_blks_dirtied * $PAGE_KB",
	wal => 'wal_bytes / 1000.0',
	read => "shared_blks_read * $PAGE_KB",
	temp => "(temp_blks_written + local_blks_dirtied) * $PAGE_KB");

my $ROW_A_PAGE = '(c1 integer, c2 char(500)) WITH (fillfactor = 10)';

sub new_table
{
	my ($title) = @_;
	return Sluice::Table->new(
		$title,
		'limit kB/s' => '%.0f',
		'error %' => '%+.2f',
		'finish spread %' => '%.1f')->chart('error %', 'linear');
}

# Each load readies a table for about $pages pages a client, and returns its
# script and pgbench's arguments.
my %loads = (
	INSERT => sub {
		my ($cluster, $table, $pages) = @_;
		return "INSERT INTO $table SELECT generate_series(1, $pages), 'aaa'", '-t1';
	},
	COPY => sub {
		my ($cluster, $table, $pages) = @_;
		my $file = $cluster->file("$table.csv");
		$cluster->sql("COPY (SELECT generate_series(1, $pages), 'aaa') TO '$file'");
		return "COPY $table FROM '$file'", '-t1';
	},
	UPDATE => sub {
		my ($cluster, $table, $pages, $clients) = @_;
		$cluster->sql(
			"INSERT INTO $table SELECT i, 'aaa' FROM generate_series(0, $pages * $clients - 1) i",
			"VACUUM (FREEZE) $table");
		return "UPDATE $table SET c2 = 'bbb' WHERE ctid >= format('(%s,0)', :client_id * $pages)::tid"
		  . " AND ctid < format('(%s,0)', (:client_id + 1) * $pages)::tid", '-t1';
	},
	'one-row transactions' => sub {
		my ($cluster, $table) = @_;
		return "INSERT INTO $table VALUES (1, 'aaa')", "-T$SECONDS";
	},
	'one-row prepared transactions' => sub {
		my ($cluster, $table) = @_;
		return "INSERT INTO $table VALUES (1, 'aaa')", "-T$SECONDS", '-Mprepared';
	},
	'a connection a row' => sub {
		my ($cluster, $table) = @_;
		return "INSERT INTO $table VALUES (1, 'aaa')", "-T$SECONDS", '-C';
	},
	procedure => sub {
		my ($cluster, $table, $pages) = @_;
		return "DO 'BEGIN FOR i IN 1..$pages LOOP INSERT INTO $table VALUES (i, ''aaa''); COMMIT; END LOOP; END'", '-t1';
	},
	'large rows' => sub {
		my ($cluster, $table, $pages) = @_;
		return "INSERT INTO $table SELECT generate_series(1, $pages * 14), 'aaa'", '-t1';
	},
	scan => sub {
		my ($cluster, $table, $pages) = @_;
		$cluster->sql(
			"INSERT INTO $table SELECT generate_series(1, $pages), 'aaa'",
			"VACUUM (FREEZE, ANALYZE) $table",
			"SELECT pg_buffercache_evict_relation('$table')");
		return "SELECT count(*) FROM $table", '-t1';
	},
	sort => sub {
		my ($cluster, $table, $pages) = @_;
		$cluster->sql(
			"ALTER TABLE $table SET (fillfactor = 100)",
			"INSERT INTO $table SELECT generate_series(1, $pages * 15), 'aaa'",
			"VACUUM (FREEZE, ANALYZE) $table");
		return "SELECT count(c2) FROM (SELECT * FROM $table ORDER BY c1 OFFSET 0) s", '-t1';
	},
	'temporary table' => sub {
		my ($cluster, $table, $pages) = @_;
		return "CREATE TEMP TABLE scratch WITH (fillfactor = 10) AS SELECT generate_series(1, $pages), 'aaa'::char(500)", '-t1';
	});

# Run cells side by side, each in its own group.  A cell has a resource, a
# limit, a load and a number of clients; it may have a name, idle members, a
# number of pages for each client, and parallel workers.
sub run_cells
{
	my ($cluster, $table, @cells) = @_;

	for my $cell (@cells)
	{
		my $role = $cell->{role} =
		  $cluster->add_tenant($cell->{limit} ? "$cell->{resource}_rate_limit = $cell->{limit}" : undef);
		my $pages = $cell->{pages}
		  // ceil($cell->{limit} * $SECONDS / $PAGE_KB / $cell->{clients});
		$cluster->sql(
			"CREATE TABLE $role $ROW_A_PAGE",
			"ALTER ROLE $role SET max_parallel_workers_per_gather = " . ($cell->{workers} // 0));
		$cell->{run} = [ $loads{ $cell->{load} }->($cluster, $role, $pages, $cell->{clients}) ];
		$cell->{idlers} = [ map { $cluster->session($role) } 1 .. $cell->{idle} // 0 ];
	}

	# Otherwise the loads would set hint bits that pg_stat_statements misses.
	$cluster->sql('VACUUM (FREEZE)', 'CHECKPOINT', 'SELECT pg_stat_statements_reset()');

	for my $cell (@cells)
	{
		my ($script, @args) = @{ $cell->{run} };
		$cell->{pgbench} = $cluster->pgbench(
			role => $cell->{role},
			script => $script,
			log => 1,
			args => [ "-c$cell->{clients}", @args ]);
	}
	$_->{pgbench}->finish for @cells;

	for my $cell (@cells)
	{
		my $pgbench = delete $cell->{pgbench};
		my @finishes = $pgbench->latencies;
		$cell->{rate} = $cluster->sql(
			"SELECT sum($kilobytes{$cell->{resource}}) FROM pg_stat_statements
			 WHERE userid = '$cell->{role}'::regrole") / $pgbench->{seconds};
		$cluster->sql("DROP TABLE $cell->{role}");
		delete $cell->{idlers};
		next unless $table;

		$table->add(
			$cell->{name} // "$cell->{load} x $cell->{clients} at $cell->{level}",
			'limit kB/s' => $cell->{limit},
			'error %' => error_pct($cell->{rate}, $cell->{limit}),
			'finish spread %' => @finishes == $cell->{clients} && @finishes > 1
			? -error_pct(min(@finishes), max(@finishes))
			: undef);
	}
	return map { $_->{rate} } @cells;
}

sub dirty_cell
{
	my ($load, $clients, $limit, %more) = @_;
	return {
		resource => 'dirty',
		load => $load,
		clients => $clients,
		limit => $limit,
		level => $limit,
		%more
	};
}

sub dirty
{
	my ($rounds) = @_;
	my $table = new_table('Dirty rate against its limit, over 10 s');
	my $cluster = Sluice::Cluster->new(
		settings => { max_connections => 400, shared_buffers => '1GB' });
	my @counts = (1, 2, 16, 64);
	my ($unthrottled) = run_cells($cluster, undef, dirty_cell('INSERT', 1, 0, pages => 300_000));

	for (1 .. $rounds)
	{
		run_cells($cluster, $table,
			map { dirty_cell('INSERT', $_, 400), dirty_cell('INSERT', $_, 6144) } @counts);
		run_cells($cluster, $table, dirty_cell('INSERT', $_, int($unthrottled / 2), level => 'half speed'))
		  for @counts;
		for my $load ('one-row transactions', 'COPY', 'UPDATE')
		{
			run_cells($cluster, $table,
				map { dirty_cell($load, $_, 400), dirty_cell($load, $_, 6144) } 1, 64);
		}
		run_cells(
			$cluster, $table,
			dirty_cell('one-row prepared transactions', 16, 6144),
			dirty_cell('procedure', 2, 6144),
			dirty_cell('INSERT', 1, 6144, idle => 50, name => 'INSERT x 1 at 6144, 50 idle members'));
		run_cells($cluster, $table, dirty_cell('a connection a row', 8, 400));
	}
	$table->note(sprintf 'One writer with no limit reached %.0f kB/s.', $unthrottled);
	return $table;
}

sub others
{
	my ($rounds) = @_;
	my $table = new_table('WAL, read and temp rates against their limits, over 10 s');
	my $cluster = Sluice::Cluster->new(
		settings => { parallel_setup_cost => 0, parallel_tuple_cost => 0, shared_buffers => '1GB' });
	my $cell = sub {
		my ($name, $resource, $load, $clients, $limit, %more) = @_;
		return dirty_cell($load, $clients, $limit, name => $name, resource => $resource, %more);
	};
	$cluster->sql('CREATE EXTENSION pg_buffercache');

	for (1 .. $rounds)
	{
		$cluster->start;
		run_cells(
			$cluster, $table,
			$cell->('WAL, 1 writer', 'wal', 'large rows', 1, 1000),
			$cell->('WAL, 16 writers', 'wal', 'large rows', 16, 1000),
			$cell->('temp, sort', 'temp', 'sort', 1, 6144),
			$cell->('temp, parallel sort', 'temp', 'sort', 1, 6144, workers => 2),
			$cell->('temp, 4 temporary tables', 'temp', 'temporary table', 4, 6144));
		for my $method (qw(worker io_uring sync))
		{
			$cluster->start(io_method => $method);
			run_cells(
				$cluster, $table,
				$cell->("read, $method", 'read', 'scan', 1, 20000),
				$cell->("read, $method, parallel", 'read', 'scan', 1, 20000, workers => 2));
		}
	}
	return $table;
}

# The examples in EDB's manual, with its tables and limits
sub edb_examples
{
	my $table = Sluice::Table->new('Dirty rate: 10,000 pages a session',
		'limit kB/s' => '%.0f', 'measured kB/s' => '%.0f', 'error %' => '%+.2f');
	my $cluster = Sluice::Cluster->new;

	for my $example (
		[ [ 'no group', 1, 0 ] ],
		[ [ 'one session', 1, 6144 ] ],
		[ [ 'two sessions in one group', 2, 6144 ] ],
		[ [ 'two groups of two: resgrp_b', 2, 6144 ], [ 'two groups of two: resgrp_c', 2, 3072 ] ])
	{
		my @rates = run_cells($cluster, undef,
			map { dirty_cell('INSERT', @$_[ 1, 2 ], pages => 10_000) } @$example);
		for my $group (@$example)
		{
			my ($name, undef, $limit) = @$group;
			my $rate = shift @rates;
			$table->add($name, 'measured kB/s' => $rate,
				$limit ? ('limit kB/s' => $limit, 'error %' => error_pct($rate, $limit)) : ());
		}
	}
	return $table;
}

1;

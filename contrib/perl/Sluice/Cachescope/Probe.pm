# A scratch table, and timed scans of its first pages.
package Sluice::Cachescope::Probe;

use strict;
use warnings FATAL => 'all';
use JSON::PP qw(decode_json);
use Sluice::Tool qw(at_exit unique_name);

# Rows are slices of this much noise, so that no filesystem compresses them.
my $NOISE_BYTES = 2**20;

# What a page needs besides its one value
my $PAGE_OVERHEAD = 128;

sub new
{
	my ($class, $connection, $is_temp) = @_;
	my $table = unique_name();
	my $self = bless {
		connection => $connection,
		table => $table,
		buffers => $is_temp ? 'Local' : 'Shared',
		pages => 0,
	}, $class;

	at_exit("drop table $table", sub { $connection->recover->rows("DROP TABLE IF EXISTS $table") });

	# WAL would take space, and compete for the filesystem cache.
	$connection->rows('CREATE ' . ($is_temp ? 'TEMPORARY' : 'UNLOGGED')
		  . " TABLE $table (filler bytea) WITH (autovacuum_enabled = off)");
	$connection->rows("ALTER TABLE $table ALTER filler SET STORAGE PLAIN");
	return $self;
}

# Returns true if the table had to grow.
sub grow_to
{
	my ($self, $pages) = @_;
	my $connection = $self->{connection};
	my $first = $self->{pages};
	return 0 if $pages <= $first;

	$connection->rows(
		"WITH noise AS MATERIALIZED (
			SELECT string_agg(sha512(int4send(i)), '') AS bytes FROM generate_series(1, $NOISE_BYTES / 32) i)
		INSERT INTO $self->{table}
		SELECT substr(bytes, (generate_series($first + 1, ${pages}::bigint) * 32771 % $NOISE_BYTES)::integer + 1,
			current_setting('block_size')::integer - $PAGE_OVERHEAD)
		FROM noise");
	$self->{pages} = $pages;

	# The first scan sets hint bits, which no timed scan should have to do.
	$self->scan("WHERE ctid >= '($first,0)'");
	return 1;
}

sub scan
{
	my ($self, $clause) = @_;

	# Local, so that no other client of a pooler inherits them
	my $settings = join '', map { "SET LOCAL $_; " } 'jit = off', 'synchronize_seqscans = off',
	  'max_parallel_workers_per_gather = 0', 'enable_seqscan = ' . ($clause =~ /ctid/ ? 'off' : 'on');
	my $explained = decode_json($self->{connection}->value(
			"$settings EXPLAIN (ANALYZE, BUFFERS, TIMING OFF, FORMAT JSON) SELECT FROM $self->{table} $clause"))->[0];
	return {
		hits => $explained->{Plan}{"$self->{buffers} Hit Blocks"},
		reads => $explained->{Plan}{"$self->{buffers} Read Blocks"},
		ms => $explained->{'Execution Time'},
	};
}

# A TID range scan uses no buffer ring, so it takes all the buffers it can get.
sub scan_into_buffers
{
	my ($self, $pages) = @_;
	return $self->scan("WHERE ctid < '($pages,0)'");
}

# A sequential scan of a large table leaves shared buffers as they are, so the
# same pages come from the filesystem each time.
sub scan_past_buffers
{
	my ($self, $pages) = @_;
	return $self->scan("LIMIT $pages");
}

1;

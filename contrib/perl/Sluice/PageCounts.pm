# Relation pages read and written, from pg_stat_io, and by whom.
package Sluice::PageCounts;

use strict;
use warnings FATAL => 'all';

# PostgreSQL 18 counts bytes, since one operation can cover many pages.
our $QUERY = q{
	SELECT coalesce(sum(written) FILTER (WHERE backend_type = 'background writer'), 0) AS cleaner,
		coalesce(sum(written) FILTER (WHERE context = 'normal'
			AND backend_type NOT IN ('background writer', 'checkpointer')), 0) AS others,
		coalesce(sum(written) FILTER (WHERE context <> 'normal'), 0) AS ring,
		sum(written) AS written, sum(read) AS read
	FROM pg_stat_io io, to_jsonb(io) j,
		CAST(current_setting('block_size') AS float8) AS block_size,
		coalesce((j->>'write_bytes')::float8 / block_size, writes) AS written,
		coalesce((j->>'read_bytes')::float8 / block_size, reads) AS read
	WHERE object = 'relation'};

# The background writer's share of the clock sweep's dirty victims, if any
sub cleaner_pct
{
	my ($pages) = @_;
	my $victims = ($pages->{cleaner} // 0) + ($pages->{others} // 0);
	return $victims > 0 ? 100 * $pages->{cleaner} / $victims : undef;
}

1;

# pg_cachescope's findings, put into words, tables and a chart.
package Sluice::Cachescope::Report;

use strict;
use warnings FATAL => 'all';
use JSON::PP ();
use List::Util qw(any sum0);
use Sluice::Chart;
use Sluice::Report;
use Sluice::Table;

my $MB = 2**20;

sub size_text
{
	my ($bytes, $at_least) = @_;
	return sprintf '%s%.*f MB', $at_least ? 'at least ' : '', $bytes < 10 * $MB ? 1 : 0, $bytes / $MB;
}

sub describe_tier
{
	my ($server, $tier) = @_;
	my %names = (
		buffers => $server->{is_temp} ? 'temp_buffers' : 'shared_buffers',
		filesystem => 'filesystem cache',
		storage => 'storage');

	return {
		name => $names{ $tier->{kind} },
		size_bytes => $tier->{pages} && $tier->{pages} * $server->{block_size},
		at_least => $tier->{at_least} ? JSON::PP::true : JSON::PP::false,
		pages_per_ms => $tier->{pages_per_ms},
	};
}

# The planner's setting covers shared buffers and the filesystem cache together.
sub effective_cache_size
{
	my ($server, @tiers) = @_;
	my (undef, @beyond) = @tiers;
	my $shared_bytes = $server->{is_temp} ? $server->{shared_buffers} : $tiers[0]{size_bytes};

	return {
		current_bytes => $server->{effective_cache_size},
		measured_bytes => $shared_bytes + sum0(map { $_->{size_bytes} // 0 } @beyond),
		at_least => (any { $_->{name} eq 'storage' } @tiers) ? JSON::PP::false : JSON::PP::true,
	};
}

sub chart
{
	my ($samples) = @_;
	my @sorted = sort { $a->{size_bytes} <=> $b->{size_bytes} } @$samples;
	my $series = sub {
		my ($name, $search) = @_;
		return [ $name, [ map { [ $_->{size_bytes} / $MB, $_->{pages_per_ms} ] } grep { $_->{search} eq $search } @sorted ] ];
	};

	return Sluice::Chart::lines(
		title => 'Speed of a scan by its size',
		xlabel => 'MB scanned',
		ylabel => 'pages per ms',
		log => 'xy',
		series => [ $series->('filling the buffers', 'buffers'), $series->('reading past them', 'filesystem') ]);
}

sub build
{
	my ($server, $found, $samples) = @_;
	my @tiers = map { describe_tier($server, $_) } @$found;
	my $cache = effective_cache_size($server, @tiers);
	my $table = Sluice::Table->new('Cache tiers', size => '%s', 'pages/ms' => '%.0f', 'MB/s' => '%.0f');
	my $scans = Sluice::Table->new('Scans', size => '%s', hits => '%d', reads => '%d', 'pages/ms' => '%.0f');

	$table->add(
		$_->{name},
		size => $_->{size_bytes} && size_text(@$_{qw(size_bytes at_least)}),
		'pages/ms' => $_->{pages_per_ms},
		'MB/s' => $_->{pages_per_ms} * 1000 * $server->{block_size} / $MB) for @tiers;
	for my $number (1 .. @$samples)
	{
		my $sample = $samples->[ $number - 1 ];
		$scans->add($number, %$sample{qw(hits reads)},
			size => size_text($sample->{size_bytes}), 'pages/ms' => $sample->{pages_per_ms});
	}

	return Sluice::Report->new(
		title => 'pg_cachescope: ' . ($server->{is_temp} ? 'temporary' : 'permanent') . ' tables',
		summary => [
			sprintf("The caches hold %s. The server's effective_cache_size is %s; nothing was changed.",
				size_text(@$cache{qw(measured_bytes at_least)}), size_text($cache->{current_bytes})),
			$cache->{at_least} ? 'The end of the caches was not reached; raise --max-size to look further.' : ()
		],
		tables => [$table],
		details => [$scans],
		charts => sub { chart($samples) },
		data => { server => $server->{version}, tiers => \@tiers, effective_cache_size => $cache },
		samples => $samples);
}

1;

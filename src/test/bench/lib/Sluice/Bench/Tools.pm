# The tools against known answers, on a stock server.
package Sluice::Bench::Tools;

use strict;
use warnings FATAL => 'all';
use File::Spec;
use JSON::PP qw(decode_json);
use Path::Tiny;
use Sluice::Cgroup;
use Sluice::Cluster;
use Sluice::Statistics qw(error_pct);
use Sluice::Table;

my $MB = 2**20;

sub run_tool
{
	my ($cluster, $name, @arguments) = @_;
	my $output = $cluster->file('result.json');
	print {*STDERR} '.';
	Sluice::Cluster::run_quietly(Sluice::Cluster::install('release')->child("bin/$name"),
		'-d', $cluster->connstr, "--output=$output", @arguments);
	return decode_json(path($output)->slurp_raw);
}

# The truth is what the kernel keeps cached of a scan that cannot fit.
sub cache_capacity
{
	my ($cluster, $cgroup, $megabytes) = @_;
	$cluster->sql(
		"CREATE UNLOGGED TABLE large WITH (fillfactor = 10) AS SELECT generate_series(1, $megabytes * 128), ''::char(500)",
		'SELECT count(*) FROM large');
	my $bytes = $cgroup->cached_bytes;
	$cluster->sql('DROP TABLE large');
	return $bytes;
}

sub cachescope
{
	my ($rounds) = @_;
	my $table = Sluice::Table->new(
		'pg_cachescope with 64 MB of shared buffers, in a memory cgroup',
		'buffers, error %' => '%+.1f',
		'filesystem cache, MB' => '%.0f',
		'its error, %' => '%+.1f',
		'sizes tried' => '%d');

	# A virtual disk that its host caches is nearly as fast as memory.
	for my $case (([ 300, 300 ], [ 600, 300 ], [300]) x $rounds)
	{
		my ($megabytes, $disk_mb_per_s) = @$case;
		my @cgroups = (
			scalar Sluice::Cgroup->with_memory_limit($megabytes * $MB),
			$disk_mb_per_s ? scalar Sluice::Cgroup->with_read_limit(File::Spec->tmpdir, $disk_mb_per_s * $MB) : ());
		if (grep { !defined } @cgroups)
		{
			$table->note('Skipped: this user may not create a cgroup.');
			next;
		}

		my $cluster = Sluice::Cluster->new(stock => 1, settings => { shared_buffers => '64MB' });
		my @pids = ($cluster->postmaster_pid, split ' ', $cluster->sql("SELECT string_agg(pid::text, ' ') FROM pg_stat_activity"));
		$_->add(@pids) for @cgroups;
		my $result = run_tool($cluster, 'pg_cachescope', '--max-size=2GB');
		my ($buffers, $cache) = @{ $result->{tiers} };

		$table->add(
			"$megabytes MB, disk " . ($disk_mb_per_s ? "at $disk_mb_per_s MB/s" : 'unlimited'),
			'buffers, error %' => error_pct($buffers->{size_bytes}, 64 * $MB),
			'filesystem cache, MB' => $cache->{size_bytes} / $MB,
			'its error, %' => error_pct($cache->{size_bytes}, cache_capacity($cluster, $cgroups[0], 2 * $megabytes)),
			'sizes tried' => scalar @{ $result->{samples} });
		$cluster->stop('immediate');
	}
	return $table;
}

sub experiment
{
	my $table = Sluice::Table->new('pg_experiment: ten runs of each',
		'right verdicts' => '%d', inconclusive => '%d', 'change, %' => '%+.1f');
	my $cluster = Sluice::Cluster->new(stock => 1, on_tmpfs => 1);
	my $plan = "clients = 2\nseconds = 1\nwarmup = 0\nrows = 100000\n";

	path($cluster->file('work.sql'))->spew("SELECT count(md5(i::text)) FROM generate_series(1, current_setting('test.work')::integer) i");
	for my $case (
		[ 'identical variants', "[variant a]\n[variant b]", 'no measurable difference' ],
		[ 'planted slowdown of 20%', "[load]\nwork.sql = 1\n[variant a]\ntest.work = 8000\n[variant b]\ntest.work = 10000", 'lower' ])
	{
		my ($name, $variants, $verdict) = @$case;
		path($cluster->file('experiment.conf'))->spew($plan . $variants);
		my @changes = map { run_tool($cluster, 'pg_experiment', $cluster->file('experiment.conf'))->{comparisons}[0]{tps} } 1 .. 10;

		$table->add($name, 'change, %' => $_->{change_pct}) for @changes;
		$table->add($name,
			'right verdicts' => scalar(grep { $_->{verdict} eq $verdict } @changes),
			inconclusive => scalar(grep { $_->{verdict} eq 'inconclusive' } @changes));
	}
	return $table;
}

1;

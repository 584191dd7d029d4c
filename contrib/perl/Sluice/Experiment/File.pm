# Reading an experiment file.  Every complaint names its line.
package Sluice::Experiment::File;

use strict;
use warnings FATAL => 'all';
use Encode qw(decode encode);
use List::Util qw(uniqnum);
use Path::Tiny;
use Scalar::Util qw(looks_like_number);
use Sluice::Experiment::Load;

my $MAX_FILE_BYTES = 2**20;
my $MAX_VARIANTS = 20;
my $MAX_STEPS = 100;

# Default, least and greatest value
my %NUMBERS = (
	clients => [ [ 1, 2, 4, 8 ], 1, 10_000 ],
	rate => [ 0, 0, 10_000_000 ],
	seconds => [ 5, 1, 86_400 ],
	warmup => [ 2, 0, 86_400 ],
	rounds => [ 8, 2, 1000 ],
	rows => [ 1_000_000, 1, 1_000_000_000 ]);

my %DEFAULT_WEIGHTS = (select => 0.7, insert => 0.2, update => 0.1);

# Any other name in a variant is a setting.
my $GROUP_OPTION = qr/^(?: \w+_rate_limit | priority | cpu_weight | max_replication_lag | memory_limit | temp_space_limit
	| max_concurrency | max_queue_length | queue_timeout | max_sessions | parent | per )$/x;

# An entry is a hash of key, value, and "where": its file and line.
sub complain
{
	my ($entry, $message) = @_;
	die "$entry->{where}: $message" =~ s/\n?\z/\n/r;
}

sub read_bytes
{
	my ($file, $what) = @_;
	open my $handle, '<:raw', $file or die "could not open $what: $!\n";
	defined read($handle, my $bytes, $MAX_FILE_BYTES + 1) or die "could not read $what: $!\n";
	close $handle;
	die "$what is larger than 1 MB\n" if length $bytes > $MAX_FILE_BYTES;
	return $bytes =~ s/^\xEF\xBB\xBF//r;
}

# Commands are left as typed, since the shell has its own quotes and comments.
# An "undo" that cannot run would show only after its "apply" had.
sub checked_command
{
	my ($entry, $text) = @_;
	my (undef, $word) = $text =~ /^(['"])((?:(?!\1).)*)\1$/;

	complain($entry, "the shell would take all of the \"$entry->{key}\" command for a program's name; remove its quotes")
	  if defined $word and $word =~ /^[^\$]*\s/ and not -e encode('UTF-8', $word);
	complain($entry, "the \"$entry->{key}\" command has a no-break space; type a plain one") if $text =~ /[\xA0\x{202F}]/;
	return $text;
}

sub plain_value
{
	my ($entry, $text) = @_;
	return checked_command($entry, $text) if lc($entry->{key}) =~ /^(?:apply|undo)$/;
	return $text =~ s/(?:^|\s+)#.*//r unless $text =~ /^['"]/;

	my ($quote, $quoted) = $text =~ /^(['"])(.*?)\1\s*(?:#.*)?$/
	  or complain($entry, "the quoted value of \"$entry->{key}\" has no closing quote, or text after it");
	return $quoted =~ s/$quote$quote/$quote/gr;
}

# The first section holds the entries that come before any heading.
sub read_sections
{
	my ($file) = @_;
	my $name = decode('UTF-8', $file);
	my @sections = ({ kind => 'top', entries => [] });
	my $number = 0;

	for my $bytes (split /\r\n|\r|\n/, read_bytes($file, "\"$name\""))
	{
		my $entry = { where => "$name:" . ++$number };
		my $line = decode('UTF-8', $bytes) =~ s/^\s+//r =~ s/\s+$//r;

		next if $line =~ /^(?:[#;]|$)/;
		complain($entry, 'this line is not UTF-8 text') if $line =~ /[\0\x{FFFD}]/;
		if ($line =~ /^\[\s*(?:(load|job)|(variant)\s+(\S.*?))\s*\]\s*(?:#.*)?$/i)
		{
			push @sections, { %$entry, kind => lc($1 // $2), name => $3, entries => [] };
		}
		elsif ($line =~ /^([^\[=][^=]*)=\s*(.*)$/)
		{
			my ($key, $text) = ($1, $2);
			$entry->{key} = $key =~ s/\s+$//r;
			$entry->{value} = plain_value($entry, $text);
			complain($entry, "\"$entry->{key}\" is given twice") if $sections[-1]{seen}{ lc $entry->{key} }++;
			push @{ $sections[-1]{entries} }, $entry;
		}
		else
		{
			complain($entry, 'expected "name = value", "[load]", "[job]" or "[variant NAME]"');
		}
	}
	return @sections;
}

sub parse_number
{
	my ($entry, $text) = @_;
	my (undef, $least, $most) = @{ $NUMBERS{ lc $entry->{key} } };
	complain($entry, "\"$entry->{key}\" takes whole numbers from $least to $most, not \"$text\"")
	  if $text !~ /^(?:0|[1-9][0-9]*)$/ or $text < $least or $text > $most;
	return $text + 0;
}

sub parse_top
{
	my ($section) = @_;
	my %values = map { $_ => $NUMBERS{$_}[0] } keys %NUMBERS;

	for my $entry (@{ $section->{entries} })
	{
		my $key = lc $entry->{key};
		if ($key eq 'clients')
		{
			my @steps = uniqnum map { parse_number($entry, $_) } split /[\s,]+/, $entry->{value};
			complain($entry, "\"clients\" takes from 1 to $MAX_STEPS numbers") if not @steps or @steps > $MAX_STEPS;
			$values{clients} = [ sort { $a <=> $b } @steps ];
		}
		else
		{
			complain($entry, "unknown name \"$entry->{key}\"; before the first section, the names are " . join ', ', sort keys %NUMBERS)
			  unless $NUMBERS{$key};
			$values{$key} = parse_number($entry, $entry->{value});
		}
	}
	return %values;
}

sub parse_script
{
	my ($entry, $directory) = @_;
	my ($name, $weight) = @$entry{qw(key value)};

	complain($entry, "\"$name\" belongs before the first section") if $NUMBERS{ lc $name };
	complain($entry, "the weight of \"$name\" must be a number from 0 to 1000000, such as 0.7, not \"$weight\"")
	  unless looks_like_number($weight) and $weight >= 0 and $weight <= 1e6;
	return { name => lc $name, weight => $weight + 0 } if Sluice::Experiment::Load::is_built_in(lc $name);

	my $text = eval { read_bytes(path(encode('UTF-8', $name))->absolute($directory), "script \"$name\"") }
	  // complain($entry, $@);
	return { name => $name, weight => $weight + 0, text => $text };
}

sub parse_scripts
{
	my ($directory, $section, @entries) = @_;
	my @scripts = grep { $_->{weight} > 0 } map { parse_script($_, $directory) } @entries;
	complain($section, "[$section->{kind}] needs a script with a weight above 0") unless @scripts;
	return \@scripts;
}

sub only_section
{
	my ($kind, @sections) = @_;
	my ($section, $second) = grep { $_->{kind} eq $kind } @sections;
	complain($second, "[$kind] is given twice") if $second;
	return $section;
}

sub parse_load
{
	my ($directory, $section) = @_;
	return parse_scripts($directory, $section, @{ $section->{entries} }) if $section;
	return [ map { { name => $_, weight => $DEFAULT_WEIGHTS{$_} } } sort keys %DEFAULT_WEIGHTS ];
}

sub parse_job
{
	my ($directory, $section) = @_;
	my ($clients) = grep { lc $_->{key} eq 'clients' } @{ $section->{entries} };

	return {
		clients => $clients ? parse_number($clients, $clients->{value}) : 1,
		scripts => parse_scripts($directory, $section, grep { lc $_->{key} ne 'clients' } @{ $section->{entries} }),
	};
}

sub parse_switch
{
	my ($entry) = @_;
	return 1 if $entry->{value} =~ /^(?:on|true|yes|1)$/i;
	return 0 if $entry->{value} =~ /^(?:off|false|no|0)$/i;
	return complain($entry, "\"$entry->{key}\" takes on or off, not \"$entry->{value}\"");
}

sub parse_variant
{
	my ($section, $has_job) = @_;
	my %variant = (name => $section->{name}, settings => [], limits => [], runs_job => $has_job);

	for my $entry (@{ $section->{entries} })
	{
		my $key = $entry->{key} = lc $entry->{key};
		complain($entry, "\"$key\" belongs before the first section") if $NUMBERS{$key};
		complain($entry, "\"$key\" is not the name of a setting") unless $key =~ /^[a-z_][\w.]*$/a;
		complain($entry, "\"$key\" cannot vary: pg_experiment finds its sessions by it") if $key eq 'application_name';

		if ($key eq 'job')
		{
			complain($entry, 'there is no [job] section') unless $has_job;
			$variant{runs_job} = parse_switch($entry);
		}
		elsif ($key =~ /^(?:apply|undo|group|edb_resource_group)$/)
		{
			complain($entry, "\"$key\" has no value") if $entry->{value} eq '';
			$variant{ $key =~ s/^edb_resource_//r } = $entry;
		}
		else
		{
			push @{ $variant{ $key =~ $GROUP_OPTION ? 'limits' : 'settings' } }, $entry;
		}
	}

	complain($variant{apply} // $variant{undo}, '"apply" and "undo" must be given together')
	  if $variant{apply} xor $variant{undo};
	complain($variant{group}, 'a variant takes either "group" or limits, since an existing group is never changed')
	  if $variant{group} and @{ $variant{limits} };

	my $grouping = $variant{group} // $variant{limits}[0];
	complain($grouping, "\"$grouping->{key}\" would apply to the job, which is off in this variant")
	  if $grouping and $has_job and not $variant{runs_job};
	return \%variant;
}

sub parse
{
	my ($file) = @_;
	my ($top, @sections) = read_sections($file);
	my @variants = grep { $_->{kind} eq 'variant' } @sections;
	my $directory = path($file)->absolute->parent;
	my $job = only_section(job => @sections);
	my %seen;

	complain($variants[$MAX_VARIANTS], "an experiment has at most $MAX_VARIANTS variants") if @variants > $MAX_VARIANTS;
	complain($_, "variant \"$_->{name}\" is given twice") for grep { $seen{ lc $_->{name} }++ } @variants;

	my %experiment = (
		parse_top($top),
		scripts => parse_load($directory, only_section(load => @sections)),
		job => $job && parse_job($directory, $job),
		variants => [ map { parse_variant($_, !!$job) } @variants ]);
	complain($variants[0] // { where => decode('UTF-8', $file) }, 'an experiment needs at least two [variant NAME] sections')
	  if @variants < 2;
	return \%experiment;
}

1;

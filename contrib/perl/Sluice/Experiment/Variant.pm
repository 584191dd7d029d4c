# Putting one variant in force, and taking it back.
package Sluice::Experiment::Variant;

use strict;
use warnings FATAL => 'all';
use Encode qw(encode);
use POSIX ();
use Sluice::Experiment::File;
use Sluice::Tool qw(at_exit unique_name);
use Time::HiRes ();

my $RELOAD_TIMEOUT_S = 60;

# Do the work for one line of the file, and blame that line if it fails.
sub on_behalf_of
{
	my ($entry, $work) = @_;
	eval { $work->(); 1 } or Sluice::Experiment::File::complain($entry, $@);
	return;
}

# A setting that only our own sessions get changes nothing on the server.
# Returns PGOPTIONS with it added, once a session has accepted that.
sub pgoptions_with
{
	my ($self, $name, $value) = @_;
	my $pgoptions = $self->{pgoptions} . encode('UTF-8', ' -c ' . "$name=$value" =~ s/([\\\s])/\\$1/gr);

	local $ENV{PGOPTIONS} = "$pgoptions -c pg_experiment.trial=on";
	my $trial = $self->{connect}->();
	my $arrived = $trial->setting('pg_experiment.trial');
	$trial->disconnect;
	die "\"$name\" cannot be passed while the connection string or service has \"options\"; use PGOPTIONS for those\n"
	  unless $arrived;
	return $pgoptions;
}

sub add_setting
{
	my ($self, $entry) = @_;
	my $name = $entry->{key};
	my ($setting) = $self->{connection}->rows('SELECT context, source FROM pg_settings WHERE lower(name) = $1', $name);
	my $context = $setting ? $setting->{context} : 'user';

	die "\"$name\" needs a restart; change it with \"apply\" and \"undo\" commands\n" if $context eq 'postmaster';
	if ($context ne 'sighup')
	{
		$self->{pgoptions} = $self->pgoptions_with($name, $entry->{value});
		return;
	}

	die "\"$name\" would change for the whole server; allow that with --alter-system\n"
	  unless $self->{may_alter_system};
	die "\"$name\" is set on the server's command line, which ALTER SYSTEM cannot override\n"
	  if $setting->{source} eq 'command line';
	die "\"$name\" is a quoted list; change it with \"apply\" and \"undo\" commands\n" if $name =~ /_libraries$/;
	push @{ $self->{server_settings} }, $entry;
	return;
}

sub create_group
{
	my ($self) = @_;
	my $connection = $self->{connection};
	my $group = $self->{group_name} = unique_name();

	on_behalf_of($self->{limits}[0], sub { $connection->rows("BEGIN; CREATE RESOURCE GROUP $group") });
	for my $limit (@{ $self->{limits} })
	{
		my $value = $connection->literal($limit->{value});
		on_behalf_of($limit, sub { $connection->rows("ALTER RESOURCE GROUP $group SET $limit->{key} = $value") });
	}
	at_exit("drop resource group $group", sub { $connection->recover->rows("DROP RESOURCE GROUP IF EXISTS $group") });
	$connection->rows('COMMIT');
	return;
}

sub join_group
{
	my ($self) = @_;
	my $entry = $self->{group} // $self->{limits}[0] // return;

	Sluice::Experiment::File::complain($entry, 'this server has no resource groups')
	  unless $self->{connection}->has_catalog('edb_resource_group');
	$self->create_group unless $self->{group};
	$self->{group_name} //= $entry->{value};
	on_behalf_of($entry, sub { $self->{member_pgoptions} = $self->pgoptions_with('edb_resource_group', $self->{group_name}) });
	return;
}

# Checks all that it can, so that a mistake shows before the first run.
# Fields: those of the file's variant, connection, connect, may_alter_system.
sub new
{
	my ($class, %fields) = @_;
	my $self = bless { %fields, pgoptions => $ENV{PGOPTIONS} // '', server_settings => [], to_undo => [] }, $class;

	for my $entry (@{ $self->{settings} })
	{
		on_behalf_of($entry, sub { $self->add_setting($entry) });
	}
	$self->{member_pgoptions} = $self->{pgoptions};
	$self->join_group;
	return $self;
}

# The group is for the job, if there is one.
sub load_pgoptions
{
	my ($self) = @_;
	return $self->{ $self->{runs_job} ? 'pgoptions' : 'member_pgoptions' };
}

sub run_command
{
	my ($self, $entry) = @_;

	# In a session of its own, no Ctrl-C can stop the command halfway.
	my $pid = fork // die "could not fork: $!\n";
	if ($pid == 0)
	{
		POSIX::setsid();
		exec 'sh', '-c', 'exec </dev/null >&2; ' . encode('UTF-8', $entry->{value})
		  or POSIX::_exit(127);
	}

	# "undo" must not overtake an "apply" that is still running.
	my $waited = eval { waitpid $pid, 0 };
	waitpid $pid, 0 unless $waited;
	die $@ unless $waited;
	Sluice::Experiment::File::complain($entry, "the \"$entry->{key}\" command failed") if $?;
	return;
}

sub reload
{
	my ($self) = @_;
	my $connection = $self->{connection};
	my $loaded = 'SELECT pg_conf_load_time()::text';
	my $before = $connection->value($loaded);
	my $deadline = time + $RELOAD_TIMEOUT_S;

	$connection->rows('SELECT pg_reload_conf()');
	while ($connection->value($loaded) eq $before)
	{
		die "the server did not reload its configuration\n" if time > $deadline;
		Time::HiRes::sleep(0.01);
	}
	return;
}

sub alter_system
{
	my ($self, $entry) = @_;
	my $connection = $self->{connection};
	my $name = $connection->identifier($entry->{key});

	# After a syntax error the server reads no further, and would hide the value.
	my $error = $connection->value(
		q{SELECT concat_ws(':', sourcefile, sourceline, error) FROM pg_file_settings WHERE name IS NULL});
	die "the server's configuration has an error: $error\n" if $error;

	my $stored = $connection->value(
		q{SELECT setting FROM pg_file_settings WHERE lower(name) = $1 AND sourcefile LIKE '%/postgresql.auto.conf'
		ORDER BY seqno DESC}, $entry->{key});
	my $undo = defined $stored ? "ALTER SYSTEM SET $name = " . $connection->literal($stored) : "ALTER SYSTEM RESET $name";

	push @{ $self->{to_undo} }, [ "run $undo", sub { $connection->recover->rows($undo); $self->reload } ];
	$connection->rows("ALTER SYSTEM SET $name = " . $connection->literal($entry->{value}));
	$self->reload;
	return;
}

sub put_in_force
{
	my ($self) = @_;
	if ($self->{apply})
	{
		# A command that fails may have done half its work.
		push @{ $self->{to_undo} }, [ "run $self->{undo}{value}", sub { $self->run_command($self->{undo}) } ];
		$self->run_command($self->{apply});
	}

	# This variant's command, or the last one's, may have restarted the server.
	$self->{connection}->recover;
	for my $entry (@{ $self->{server_settings} })
	{
		on_behalf_of($entry, sub { $self->alter_system($entry) });
	}
	return;
}

sub take_back
{
	my ($self) = @_;
	Sluice::Tool::run_cleanups($self->{to_undo})
	  or die "variant \"$self->{name}\" may still be in force\n";
	return;
}

1;

# A scratch cluster, which is stopped and removed however the program ends.
package Sluice::Cluster;

use strict;
use warnings FATAL => 'all';
use DBI;
use IPC::Run qw(run);
use Path::Tiny qw(path tempdir);
use Scalar::Util qw(weaken);
use Sluice::Pgbench;
use Time::HiRes ();

my $root = path(__FILE__)->realpath->parent(6);
my @as_server_user = ($root->child('config/as-server-user')->stringify);
my %installations;
my @clusters;

END
{
	local $? = $?;
	$_->stop('immediate') for grep { defined } @clusters;
}

sub as_server_user
{
	my @command = @_;
	return @as_server_user, @command;
}

sub run_quietly
{
	my @command = @_;
	my $output = '';
	run(\@command, '<', \undef, '>&', \$output)
	  or die "\"@command\" failed:\n$output";
	return $output;
}

# Build "release" or "stock" and copy it to where the server's user can run it.
sub install
{
	my ($flavour) = @_;
	$installations{$flavour} //= do
	{
		my $directory = tempdir('sluice-XXXXXX');
		$directory->chmod(0755);
		system($root->child('config/build'),
			$flavour, '--stage', "$directory/server") == 0
		  or die "could not build the $flavour server\n";
		$directory;
	};
	return $installations{$flavour}->child('server');
}

# Options: stock, on_tmpfs, settings, and standby_of (another cluster).
sub new
{
	my ($class, %options) = @_;
	my $self = bless {
		prefix => install($options{stock} ? 'stock' : 'release'),
		directory =>
		  tempdir('sluice-XXXXXX', $options{on_tmpfs} ? (DIR => '/dev/shm') : ()),
		settings => $options{settings} // {},
	}, $class;
	push @clusters, $self;
	weaken $clusters[-1];

	my ($owner) = run_quietly(@as_server_user, 'id', '-u') =~ /^(\d+)$/m;
	chown $owner, -1, $self->{directory} or die "chown: $!\n";

	if (my $primary = $options{standby_of})
	{
		$self->tool('pg_basebackup', '-D', $self->file('data'), '-d',
			$primary->connstr, qw(--checkpoint=fast --write-recovery-conf --no-sync));
	}
	else
	{
		$self->tool('initdb', '-D', $self->file('data'),
			qw(-U postgres --no-sync --auth=trust --locale=C --encoding=UTF8));
	}
	$self->start;
	$self->sql('CREATE EXTENSION pg_stat_statements')
	  unless $options{standby_of};
	return $self;
}

sub DESTROY
{
	my ($self) = @_;
	local ($?, $@, $!) = ($?, $@, $!);
	$self->stop('immediate');
	return;
}

sub file
{
	my ($self, $name) = @_;
	return $self->{directory}->child($name)->stringify;
}

sub program
{
	my ($self, $name, @wrapper) = @_;
	return ('env', "LD_LIBRARY_PATH=$self->{prefix}/lib",
		@wrapper, "$self->{prefix}/bin/$name");
}

sub tool
{
	my ($self, $name, @arguments) = @_;
	return run_quietly(@as_server_user, $self->program($name), @arguments);
}

# Start, or restart, with these settings on top of the cluster's own.
sub start
{
	my ($self, %extra) = @_;
	my $wrapper = delete $extra{wrapper};
	my %settings = (
		listen_addresses => '',
		port => 5432,
		unix_socket_directories => $self->{directory},
		shared_preload_libraries => 'pg_stat_statements',
		max_wal_size => '20GB',
		checkpoint_timeout => '1h',
		autovacuum => 'off',
		%{ $self->{settings} }, %extra);

	print {*STDERR} '.';
	$self->stop;
	path($self->file('data/postgresql.conf'))->append({ truncate => 1 },
		map { "$_ = '$settings{$_}'\n" } sort keys %settings);

	my @program;
	if ($wrapper)
	{
		my $script = path($self->file('wrapped'));
		$script->spew("#!/bin/sh\nexec $wrapper $self->{prefix}/bin/postgres \"\$@\"\n");
		$script->chmod(0755);
		@program = ('-p', "$script");
	}
	$self->{running} = 1;
	$self->tool('pg_ctl', 'start', '-D', $self->file('data'), '-l',
		$self->file('log'), '-t', 600, @program);
	return $self;
}

sub stop
{
	my ($self, $mode) = @_;
	delete $self->{admin};
	return unless delete $self->{running} and -e $self->file('data/postmaster.pid');
	$self->tool('pg_ctl', 'stop', '-D', $self->file('data'), '-t', 600, '-m',
		$mode // 'fast');
	return;
}

# These two keep a copy of the stopped cluster, and go back to it.
sub save
{
	my ($self) = @_;
	$self->stop;
	run_quietly('cp', '-a', $self->file('data'), $self->file('saved'));
	return $self;
}

sub restore
{
	my ($self) = @_;
	$self->stop('immediate');
	path($self->file('data'))->remove_tree({ safe => 0 });
	run_quietly('cp', '-a', $self->file('saved'), $self->file('data'));
	run_quietly('sync');
	return $self;
}

sub postmaster_pid
{
	my ($self) = @_;
	return (path($self->file('data/postmaster.pid'))->lines({ chomp => 1 }))[0];
}

sub connstr
{
	my ($self, $role) = @_;
	$role //= 'postgres';
	return "host=$self->{directory} port=5432 dbname=postgres user=$role";
}

sub session
{
	my ($self, $role) = @_;
	my $session = DBI->connect('dbi:Pg:' . $self->connstr($role),
		undef, undef, { RaiseError => 1, PrintError => 0, PrintWarn => 0 });
	return $session;
}

# Run statements one at a time; returns the first row of the last.
sub sql
{
	my ($self, @statements) = @_;
	my @row;
	$self->{admin} //= $self->session;
	for my $statement (@statements)
	{
		my $handle = $self->{admin}->prepare($statement, { pg_direct => 1 });
		$handle->execute;
		@row = $handle->{NUM_OF_FIELDS} ? $handle->fetchrow_array : ();
		$handle->finish;
	}
	return wantarray ? @row : $row[0];
}

# Make a role and, unless $limits is undefined, a group that it is assigned to.
sub add_tenant
{
	my ($self, $limits) = @_;
	my $name = 'tenant' . ++$self->{tenants};
	$self->sql("CREATE ROLE $name LOGIN SUPERUSER");
	$self->sql(
		"CREATE RESOURCE GROUP $name" . ($limits ? " WITH ($limits)" : ''),
		"ALTER ROLE $name SET edb_resource_group = $name")
	  if defined $limits;
	return $name;
}

sub pids_of
{
	my ($self, $role, $leaders_only) = @_;
	my $condition = $leaders_only ? 'leader_pid IS NULL' : 'true';
	return split ' ',
	  $self->sql(
		"SELECT coalesce(string_agg(pid::text, ' '), '') FROM pg_stat_activity WHERE usename = '$role' AND $condition"
	  );
}

sub end_sessions_of
{
	my ($self, $role) = @_;
	$self->sql(
		"SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE usename = '$role'"
	);
	$self->await("NOT EXISTS (SELECT FROM pg_stat_activity WHERE usename = '$role')");
	return;
}

sub await
{
	my ($self, $condition) = @_;
	my $deadline = time + 600;
	until ($self->sql("SELECT $condition"))
	{
		die "timed out waiting for $condition\n" if time > $deadline;
		Time::HiRes::sleep(0.01);
	}
	return;
}

# Start pgbench.  Options: role, script (its text), and args.
sub pgbench
{
	my ($self, %options) = @_;
	print {*STDERR} '.';
	return Sluice::Pgbench->start([ $self->program('pgbench') ],
		$self->connstr($options{role}), %options);
}

# A server that has run for a while recycles its WAL files.  Making a new one
# stops all commits for tens of milliseconds, whoever filled the last.
sub age_wal
{
	my ($self) = @_;
	$self->sql("ALTER SYSTEM SET min_wal_size = '2GB'", 'SELECT pg_reload_conf()',
		("SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal()") x 80, 'CHECKPOINT');
	return $self;
}

sub create_pgbench_tables
{
	my ($self, $scale) = @_;
	run_quietly($self->program('pgbench'), qw(-i -q -I dtGvp -s), $scale, $self->connstr);
	return;
}

1;

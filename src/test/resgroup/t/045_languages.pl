# The CPU limit holds in Perl, in Python and while compiling, by the kernel's count.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

my $LIMIT = 0.1;

my $node = start_node('main');
$node->safe_psql(
	'postgres', qq{
	CREATE EXTENSION plperl; CREATE EXTENSION plperlu; CREATE EXTENSION plpython3u;
	CREATE RESOURCE GROUP g WITH (cpu_rate_limit = $LIMIT);
	CREATE TABLE done (i integer);} . <<'END');
CREATE FUNCTION endless_perl() RETURNS integer LANGUAGE plperl AS '1 while 1';
CREATE FUNCTION endless_rows() RETURNS SETOF integer LANGUAGE plpython3u AS $$
yield 1
while True: pass$$;
END

sub pid_of
{
	my ($session) = @_;
	return $node->safe_psql('postgres', "SELECT pid FROM pg_stat_activity WHERE application_name = '$session->{name}'");
}

sub start_member
{
	my ($sql) = @_;
	my $session = spawn($node, "\\set VERBOSITY sqlstate\nSET edb_resource_group = g;\n$sql");
	await($node, "EXISTS (SELECT FROM pg_stat_activity WHERE application_name = '$session->{name}'
		AND wait_event = 'ResourceGroupCpu' AND query ~ 'endless' AND now() - query_start > '0.5s')");
	return $session;
}

my %endless = (
	'a Perl loop' => 'SELECT endless_perl()',
	'a Perl block, after another interpreter' =>
	  q{DO LANGUAGE plperl ''; DO LANGUAGE plperlu 'spi_exec_query("DO LANGUAGE plperl \$\$\$\$"); 1 while "endless"'},
	'a Perl pattern' => q{DO LANGUAGE plperl '("a" x 60 . "endless") =~ /^(a?){60}(a*)*\1\2b?$/'},
	'Perl code that runs when a function is created' =>
	  q{CREATE FUNCTION endless() RETURNS void LANGUAGE plperl AS 'BEGIN { 1 while 1 }'},
	'a Python loop' => q{DO LANGUAGE plpython3u 'while "endless": pass'},
	'a Python generator' => 'SELECT endless_rows()',
	'a Python pattern' => q{DO LANGUAGE plpython3u 'import re; re.match("(a*)*$", "a" * 60 + "endless")'});

sub is_held
{
	my ($session, $load) = @_;
	my $pid = pid_of($session);
	my $used;
	my $elapsed = seconds(sub { $used = -process_cpu_seconds($pid); sleep 1; $used += process_cpu_seconds($pid) });
	return cmp_ok($used, '<=', $LIMIT * $elapsed + 0.05, "$load is held to the limit");
}

for my $load (sort keys %endless)
{
	my $session = start_member($endless{$load});
	is_held($session, $load);

	signal_session($session, 'cancel');
	like(finish($session), qr/\A.*ERROR:  57014\n\z/, 'and can be cancelled');
}

for my $call (qw(endless_perl endless_rows))
{
	my $session = spawn($node, "SELECT $call()");
	await($node, "EXISTS (SELECT FROM pg_stat_activity WHERE query = 'SELECT $call()' AND now() - query_start > '0.3s')");
	$node->safe_psql('postgres', 'SELECT pg_move_to_resource_group(' . pid_of($session) . ", 'g')");
	await_event($session, 'ResourceGroupCpu');
	signal_session($session, 'cancel');
	like(finish($session), qr/canceling statement/, "a move reaches $call() in no group");
}

for my $call (qw(endless_perl endless_rows))
{
	my $rule = "CREATE RESOURCE RULE r WHEN tag.job = 'endless' AND cpu_time > '100ms' THEN";
	my $query = "SELECT $call() /*job='endless'*/";

	my $session = spawn($node, $query);
	await($node, "EXISTS (SELECT FROM pg_stat_activity WHERE query ^@ 'SELECT $call()' AND now() - query_start > '0.3s')");
	$node->safe_psql('postgres', "$rule MOVE TO g");
	await_event($session, 'ResourceGroupCpu');
	signal_session($session, 'cancel');
	like(finish($session), qr/canceling statement/, "a new rule reaches $call() in no group");

	$node->safe_psql('postgres', "DROP RESOURCE RULE r; $rule CANCEL");
	like(finish(spawn($node, $query)), qr/canceling statement due to resource rule "r"/, 'and so does a threshold');
	$node->safe_psql('postgres', 'DROP RESOURCE RULE r');
}

# Each of these goes on after the exception, and returns as if all were well.
my %stubborn = (
	plperl => 'eval { 1 while "endless" }; return 1',
	plpython3u => "try:\n  while \"endless\": pass\nexcept BaseException:\n  return 1");
for my $language (sort keys %stubborn)
{
	$node->safe_psql('postgres',
		"CREATE FUNCTION endless_$language() RETURNS integer LANGUAGE $language AS \$\$$stubborn{$language}\$\$");
	my $session = start_member("INSERT INTO done SELECT endless_$language();\nDO LANGUAGE $language '1';");
	signal_session($session, 'cancel');
	like(finish($session), qr/\A.*ERROR:  57014\n\z/, "$language cannot swallow a cancel, which fails one statement only");
	is($node->safe_psql('postgres', 'SELECT count(*) FROM done'), 0, 'and nothing is committed');

	$session = start_member("SELECT endless_$language()");
	signal_session($session, 'terminate');
	like(finish($session), qr/FATAL:  57P01/, "$language can be terminated");
}

# A sort block has no eval to die to, so this goes on after a cancel, with no abort.
{
	my $session = start_member(q{DO LANGUAGE plperl 'my @sorted = sort { 1 while "endless" } 1, 2'});
	signal_session($session, 'cancel');
	is_held($session, 'code that outlives a cancel');
	signal_session($session, 'terminate');
	like(finish($session), qr/FATAL:  57P01/, 'and can be terminated');
}

my %retrying = (
	plperl => 'eval { 1 while "endless" } while 1',
	plpython3u => "while True:\n  try:\n    while \"endless\": pass\n  except BaseException:\n    pass");
for my $language (sort keys %retrying)
{
	my $session = start_member("DO LANGUAGE $language '$retrying{$language}'");
	signal_session($session, 'cancel');
	like(finish($session), qr/\A.*ERROR:  57014\n\z/, "a cancel ends $language code that retries after every exception");
}

# A background member's timer runs on the wall clock.
$node->safe_psql('postgres', 'CREATE RESOURCE GROUP idle WITH (priority = background)');
my %sleeps = (plperlu => 'sleep 1', plperl => 'select undef, undef, undef, 0.5 for 1, 2');
for my $language (sort keys %sleeps)
{
	takes_at_least(1,
		sub { $node->safe_psql('postgres', "SET edb_resource_group = idle; DO LANGUAGE $language '$sleeps{$language}'") },
		"ticks do not cut short a sleep in $language");
}

sub wakeups_in_a_second
{
	my ($pid) = @_;
	my $count = sub { (slurp_file("/proc/$pid/status") =~ /^voluntary_ctxt_switches:\s*(\d+)/m)[0] };
	my $before = $count->();
	sleep 1;
	return $count->() - $before;
}

# At first the member also wakes from yielding.
my $blocked = spawn($node, "SET edb_resource_group = idle; DO LANGUAGE plpython3u 'import select; select.select([], [], [], 3600)'");
await($node, "EXISTS (SELECT FROM pg_stat_activity WHERE application_name = '$blocked->{name}' AND query LIKE 'DO%')");
my $blocked_pid = pid_of($blocked);
await($node, "wait_event IS NULL FROM pg_stat_activity WHERE pid = $blocked_pid");
at_best_below(10, sub { wakeups_in_a_second($blocked_pid) }, 'ticks cease while Python is blocked');
release($blocked);

# The child has a copy of the backend's state, and its shared memory.
is( $node->safe_psql(
		'postgres', q{
		SET edb_resource_group = idle;
		CREATE FUNCTION child_status() RETURNS integer LANGUAGE plperlu AS $f$
			require POSIX;
			my $pid = fork // die;
			if ($pid == 0)
			{
				POSIX::_exit(eval { sleep 0 for 1 .. 10; 7 } // 1);
			}
			waitpid $pid, 0;
			return $? >> 8$f$;
		SELECT child_status()}),
	7,
	'a forked child can sleep');

# PL/Perl itself runs this code, to convert the result.
$node->safe_psql(
	'postgres', q{
	CREATE FUNCTION tied_array() RETURNS integer[] LANGUAGE plperlu AS $$
		sub Slow::TIEARRAY { bless [], 'Slow' }
		sub Slow::FETCHSIZE { my $end = (times)[0] + 0.3; 1 while (times)[0] < $end; 0 }
		tie my @result, 'Slow';
		return \@result$$});
like(finish(spawn($node, "SET edb_resource_group = g; SET statement_timeout = '1s'; SELECT tied_array()")),
	qr/ERROR:  canceling statement due to statement timeout/, 'a timeout where Perl has no eval is an ordinary error');

is( $node->safe_psql(
		'postgres', q{
		SET edb_resource_group = g;
		CREATE FUNCTION own_signals() RETURNS integer LANGUAGE plperlu AS $f$
			my $count = 0;
			local $SIG{USR2} = sub { $count++ };
			for my $round (1 .. 5) { kill 'USR2', $$; 1 while $count < $round; 1 for 1 .. 200000 }
			return $count$f$;
		SELECT own_signals()}),
	5,
	"Perl's own signal handlers still run");

is( $node->safe_psql(
		'postgres', q{
		SET edb_resource_group = g;
		DO LANGUAGE plperl '{ local $SIG{VTALRM} = sub { } } 1 for 1 .. 200000';
		SELECT count(*) FROM generate_series(1, 100000)}),
	100000,
	"Perl may use the signal of the kernel's virtual timer");

# The compiler cannot stop, so its time is repaid.
my $member = $node->background_psql('postgres');
my $pid = $member->query_safe(
	'SET edb_resource_group = g; SET jit_above_cost = 0; SET jit_optimize_above_cost = 0; SELECT pg_backend_pid()');
my $sums = join ', ', map { "sum(i + $_)" } 1 .. 30;
my $before = process_cpu_seconds($pid);
my $plan;
my $elapsed = seconds(sub { $plan = $member->query_safe("EXPLAIN ANALYZE SELECT $sums FROM done") });
like($plan, qr/JIT:.*Optimization true/s, 'a query is compiled');
cmp_ok(process_cpu_seconds($pid) - $before, '<=', $LIMIT * $elapsed + 0.02, 'within the limit, by the time that it ends');
$member->quit;

ok(!$node->log_contains(qr/was terminated by signal|exited with exit code (?!1\b)/), 'nothing crashed');

done_testing();

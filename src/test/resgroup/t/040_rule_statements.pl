# Where a statement begins and ends for rules, and who may do and see what.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use RuleTest;
use Test::More;

my $node = start_rule_node('main', 'max_prepared_transactions = 1');
my $cancelled = qr/canceling statement due to resource rule "r"/;

sub output_of
{
	my ($sql) = @_;
	return join ' ', split /\n/, $node->safe_psql('postgres', $sql);
}

only_rule($node, "tag.move = 'yes' THEN MOVE TO a");
my ($plain, $moved) = ('SELECT my_group()', "SELECT my_group() /*move='yes'*/");

for my $case (
	[ 'simple queries', "$moved; $plain; BEGIN; $moved; $plain; COMMIT" ],
	[ 'one message', "$moved \\; $plain \\; $moved \\; $plain;" ],
	[ 'extended queries', join "\n", map { "$_ \\bind \\g" } ($moved, $plain) x 2 ],
	[ 'prepared statements', join "\n", "$moved \\parse m", "$plain \\parse p", map { "\\bind_named $_ \\g" } qw(m p m p) ],
	[ 'a pipeline', join "\n", '\startpipeline', (map { "$_ \\bind \\sendpipeline" } ($moved, $plain) x 2), '\endpipeline' ])
{
	my ($name, $script) = @$case;
	my $before = matches_of($node, 'r');
	is(output_of($script), 'a - a -', "$name: a move lasts for the statement");
	is(matches_of($node, 'r') - $before, 2, "$name: each match counts once");
}

is(($node->psql('postgres', "SELECT 1 / 0 /*move='yes'*/; $plain", on_error_stop => 0))[1], '-', 'an error ends a move');
$node->safe_psql(
	'postgres', q{
	CREATE PROCEDURE commits(INOUT seen text DEFAULT '') LANGUAGE plpgsql AS $$ BEGIN
		seen := my_group(); COMMIT; seen := seen || my_group(); ROLLBACK; seen := seen || my_group();
	END $$});
is(output_of("CALL commits() /*move='yes'*/; $plain"), 'aaa -', 'a move outlasts the transactions of a procedure');

is(output_of("DECLARE c CURSOR WITH HOLD FOR $moved; FETCH c; $plain"), 'a -', 'a held cursor is moved while its commit runs it');

$node->safe_psql('postgres', "CREATE RESOURCE RULE q WHEN plan_cost > 0 AND tag.move LIKE 'y%' THEN MOVE TO b");
is(output_of($moved), 'b', 'the first move by name wins');
$node->safe_psql('postgres', 'ALTER RESOURCE RULE q RENAME TO s');
is(output_of($moved), 'a', 'also after a rename');
$node->safe_psql('postgres', 'DROP RESOURCE RULE s');

my $session = start_sleeper($node, 'SET edb_resource_group = crawl;' . insert_pages(100) =~ s/;/ \/*move='yes'*\/;/r);
pass("a move does not lift the limits of the session's own group");
release($session);

# What a commit runs
$node->safe_psql(
	'postgres', q{
	CREATE TABLE slow ();
	CREATE FUNCTION nap() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(3600); END';
	CREATE CONSTRAINT TRIGGER nap AFTER INSERT ON slow INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION nap()});
only_rule($node, "run_time > '100ms' AND command = 'DECLARE CURSOR' THEN CANCEL");
like(errors_of($node, sprintf $_, 'DECLARE c CURSOR WITH HOLD FOR SELECT pg_sleep(3600)'), $cancelled, "a held cursor in: $_")
  for '%s', 'BEGIN; %s; COMMIT';
only_rule($node, "run_time > '100ms' AND command = 'COMMIT' THEN CANCEL");
like(errors_of($node, sprintf $_, 'INSERT INTO slow DEFAULT VALUES'), $cancelled, "a deferred trigger in: $_")
  for '%s', '%s \bind \g', 'BEGIN; %s; COMMIT', "BEGIN; %s; PREPARE TRANSACTION 'x'";
is(output_of('SELECT count(*) FROM slow'), 0, 'and the transaction is rolled back');

# Time is per statement, even where a message or a transaction is longer.
only_rule($node, "run_time > '1500ms' THEN CANCEL");
my @naps = ('SELECT pg_sleep(0.4)') x 5;
is(errors_of($node, join(' \; ', @naps) . ';'), '', 'the statements of a message are timed apart');
is(errors_of($node, join "\n", '\startpipeline', (map { "$_ \\bind \\sendpipeline" } @naps), '\endpipeline'),
	'', 'and those of a pipeline');
like(errors_of($node, 'DO $$ BEGIN LOOP PERFORM pg_sleep(0.005); COMMIT; END LOOP; END $$'),
	$cancelled, 'those of a procedure are timed together');

# libpq cannot fetch from a portal in batches, or bind two ahead.
SKIP:
{
	skip 'no raw connections', 7 unless $node->raw_connect_works;
	my $socket = $node->raw_connect;
	my $exchange = sub {
		my @messages = @_;
		my ($type, $replies) = ('', '');
		$socket->send(join '', map { $_->[0] . pack('N', 4 + length $_->[1]) . $_->[1] } @messages);
		until ($type eq 'Z')
		{
			$socket->read(my $header, 5) == 5 or die 'connection lost';
			($type, my $length) = unpack 'aN', $header;
			$socket->read(my $body, $length - 4);
			$replies .= $body if $type eq 'E';
		}
		return $replies;
	};
	my $bind = sub { return [ P => "\0$_[1]\0\0\0" ], [ B => "$_[0]\0\0" . "\0" x 6 ] };
	my $fetch = sub { return [ E => "$_[0]\0" . pack 'N', $_[1] ] };
	my $sync = [ S => '' ];
	my $user = $node->safe_psql('postgres', 'SELECT current_user');
	$exchange->([ '', pack('N', 3 << 16) . "user\0$user\0database\0postgres\0\0" ]);

	$exchange->([ Q => "BEGIN\0" ]);
	$exchange->($bind->('c', 'SELECT pg_sleep(0.01) FROM generate_series(1, 1000)'), $fetch->('c', 1), $sync);
	sleep 2;
	is($exchange->($fetch->('c', 1), $sync), '', 'a portal is not timed while its client is idle');
	my $error = '';
	$error ||= $exchange->($fetch->('c', 1), $sync) for 1 .. 500;
	like($error, $cancelled, 'but its fetches add up');
	$exchange->([ Q => "ROLLBACK\0" ]);

	only_rule($node, "tag.t = 'x' THEN LOG");
	$exchange->(map({ $bind->($_, "SELECT 1 /*t='$_'*/") } qw(x y)), map({ $fetch->($_, 0) } qw(x y)), $sync);
	is(matches_of($node, 'r'), 1, 'portals that are bound ahead count once');

	only_rule($node, "role = \"$user\" AND application_name = '' THEN CANCEL");
	my $function = $node->safe_psql('postgres', "SELECT 'pg_backend_pid'::regproc::oid");
	like($exchange->([ F => pack 'Nnnn', $function, 0, 0, 0 ]), $cancelled, 'a fast-path call is a statement');
	is($exchange->([ P => "\0SELECT 1\0\0\0" ], $sync), '', 'merely to prepare one is not');
	like($exchange->([ P => "\0$_\0" . pack 'nN', 1, 25 ], [ B => "\0\0" . pack 'nnNan', 0, 1, 1, 'x', 0 ], $sync),
		$cancelled, "'$_' is not exempt with parameters")
	  for 'SHOW role', '';
	$socket->close;
}

SKIP:
{
	skip 'no injection points', 1 unless $ENV{enable_injection_points} eq 'yes';
	only_rule($node, "tag.t = 'x' THEN LOG");
	$node->safe_psql(
		'postgres', q{
		CREATE EXTENSION injection_points;
		CREATE RESOURCE RULE p WHEN tag.t = 'x' THEN MOVE TO a;
		SELECT injection_points_attach('resrule-log', 'wait')});
	$session = spawn($node, "SELECT my_group() /*t='x'*/");
	await_event($session, 'resrule-log');
	$node->safe_psql(
		'postgres', q{
		CREATE OR REPLACE RESOURCE RULE p WHEN tag.t = 'x' THEN MOVE TO b;
		SELECT injection_points_detach('resrule-log'), injection_points_wakeup('resrule-log')});
	is(finish($session) . $session->{out}, "b\n", 'the rules can change while a match is being logged');
	$node->safe_psql('postgres', 'DROP RESOURCE RULE p');
}

like(errors_of($node, "BEGIN; DROP RESOURCE RULE r; PREPARE TRANSACTION 'x'"),
	qr/cannot PREPARE a transaction that has .* resource rule/, 'no two-phase commit');

# DROP ROLE waits for a rule that is being made, and then sees it.
$node->safe_psql('postgres', 'DROP RESOURCE RULE IF EXISTS r; CREATE ROLE doomed');
my $maker = $node->background_psql('postgres');
$maker->query_safe('BEGIN; CREATE RESOURCE RULE r WHEN role = doomed THEN LOG');
$session = spawn($node, 'DROP ROLE doomed');
await_event($session, 'object');
$maker->query_safe('COMMIT');
$maker->quit;
like(finish($session), qr/resource rules name it/, 'a concurrent DROP ROLE is refused');

$node->safe_psql(
	'postgres', q{
	CREATE ROLE manager LOGIN IN ROLE pg_manage_resource_groups;
	CREATE ROLE alice LOGIN;
	CREATE ROLE bob LOGIN;
	CREATE ROLE monitor LOGIN IN ROLE pg_read_all_stats;
	CREATE ROLE root LOGIN SUPERUSER});

sub as
{
	my ($role, $sql) = @_;
	my (undef, $out, $err) = $node->psql('postgres', $sql, extra_params => [ '-U', $role ]);
	return $out . $err;
}

only_rule($node, "tag.t = 'x' THEN MOVE TO b");
like(as(alice => $_), qr/permission denied to manage resource rules/, "an ordinary role: $_")
  for 'CREATE RESOURCE RULE m WHEN run_time > 1 THEN LOG', 'DROP RESOURCE RULE r', "COMMENT ON RESOURCE RULE r IS ''";
like(as(manager => $_), qr/permission denied to change resource rule "r"/, "a manager: $_")
  for 'CREATE OR REPLACE RESOURCE RULE r WHEN run_time > 1 THEN LOG', 'ALTER RESOURCE RULE r RENAME TO z',
  'DROP RESOURCE RULE r', "COMMENT ON RESOURCE RULE r IS ''", 'DROP RESOURCE GROUP b CASCADE';

is( as( manager => q{
		CREATE RESOURCE RULE n WHEN tag.t = 'm' THEN CANCEL;
		ALTER RESOURCE RULE n RENAME TO m;
		COMMENT ON RESOURCE RULE m IS 'mine';
		COMMENT ON RESOURCE GROUP a IS 'mine too'}),
	'', 'a manager makes rules');
like(as(alice => "SELECT 'secret' /*t='m'*/"), qr/resource rule "m"/, 'which act on ordinary roles');
is(as(root => "$_; SELECT 1 /*t='m'*/"), 1, "but not on a superuser after $_")
  for 'RESET ROLE', 'SET ROLE alice', 'SET SESSION AUTHORIZATION alice';

my $view = "SELECT matches, usename, query FROM pg_stat_resource_rules WHERE rule_name = 'm'";
is(as(monitor => $view), "1|alice|SELECT 'secret' /*t='m'*/", 'pg_read_all_stats sees all of a match');
is(as(alice => $view), "|alice|SELECT 'secret' /*t='m'*/", 'a role sees its own');
is(as(manager => $view), '1|alice|', 'a manager does not see the text');
is(as(bob => $view), '||', 'others see nothing');

done_testing();

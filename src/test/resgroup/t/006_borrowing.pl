# A member that blocks an outsider runs on credit.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use ResGroupTest;
use Test::More;

my $node = start_node('main');
$node->safe_psql(
	'postgres', q{
	CREATE TABLE rows (id integer PRIMARY KEY, n integer);
	INSERT INTO rows VALUES (1, 0), (2, 0)});

my $groups = 0;

sub new_group
{
	my $group = 'g' . ++$groups;
	$node->safe_psql('postgres',
		"CREATE RESOURCE GROUP $group WITH (dirty_rate_limit = 819.2)");
	return "SET edb_resource_group = $group;";
}

sub start_holder
{
	my ($lock, $join, $pages, $afterwards) = @_;
	my $session = spawn($node,
			"BEGIN; $lock; $join"
		  . insert_pages($pages)
		  . 'COMMIT;'
		  . ($afterwards // ''));
	await_event($session, 'ResourceGroupDirty');
	return $session;
}

# At 100 pages a second the holder needs 9 s.  With a loan it never sleeps
# again, so this compares its sleep, not its speed, with the clock.
sub gets_loan
{
	my ($holder, $waiter_sql, $name) = @_;
	my $slept_before = group_stat($node, "g$groups", 'dirty', 'wait_time');
	is(finish(spawn($node, $waiter_sql)), '', "$name: waiter succeeds");
	finish($holder);
	cmp_ok(group_stat($node, "g$groups", 'dirty', 'wait_time') - $slept_before,
		'<', 5000, "$name: holder runs on credit");
	return;
}

my $lock_row = 'UPDATE rows SET n = n + 1 WHERE id = 1';
my $lock_other_row = 'UPDATE rows SET n = n + 1 WHERE id = 2';

gets_loan(start_holder($lock_row, new_group(), 900), $lock_row, 'row lock');
gets_loan(
	start_holder('SELECT pg_advisory_xact_lock(1)', new_group(), 900),
	'SELECT pg_advisory_xact_lock(1)',
	'advisory lock');

# A fellow member stands between the holder and the outsider.
for my $case (
	[ 'chain', $lock_row, "$lock_other_row; $lock_row", 'transactionid',
		$lock_other_row ],
	[ 'lock queue', 'TABLE rows', 'LOCK rows', 'relation', 'TABLE rows' ])
{
	my ($name, $held, $fellow_sql, $event, $outsider_sql) = @$case;
	my $join = new_group();
	my $holder = start_holder($held, $join, 900);
	my $fellow = spawn($node, "$join BEGIN; $fellow_sql; COMMIT");
	await_event($fellow, $event);
	gets_loan($holder, $outsider_sql, $name);
	finish($fellow);
}

gets_loan(
	start_holder($lock_row, new_group(), 900),
	'CREATE RESOURCE GROUP other WITH (wal_rate_limit = 20); SET edb_resource_group = other;' . $lock_row,
	'a waiter in another limited group');

$node->safe_psql('postgres', "$lock_row");
gets_loan(
	start_holder('DECLARE pin CURSOR FOR TABLE rows; FETCH pin', new_group(), 900),
	'VACUUM (FREEZE, TRUNCATE false) rows',
	'buffer pin');

my $join = new_group();
takes_at_least(
	2,
	sub {
		my $holder = start_holder($lock_row, $join, 200);
		finish(spawn($node, "$join $lock_row"));
		finish($holder);
	},
	'no loan for a fellow member');

$join = new_group();
takes_at_least(
	3,
	sub {
		my $holder = start_holder($lock_row, $join, 300, 'SELECT 1');
		$node->safe_psql('postgres', $lock_row);
		finish($holder);
	},
	'the loan is repaid before the next transaction');

gets_loan(start_holder($lock_row, new_group(), 5000), $lock_row, 'a loan has no bound');

$join = new_group();
my $holder = start_holder($lock_row, $join, 100000);
like(
	finish(spawn($node, "$join SET lock_timeout = 200; $lock_row")),
	qr/lock timeout/,
	'lock_timeout');
signal_session($holder, 'cancel');
finish($holder);

$join = new_group();
my $outsider = $node->background_psql('postgres', on_error_stop => 0);
$outsider->query_safe("SET deadlock_timeout = '1h'; BEGIN; $lock_other_row");
$holder = spawn($node,
		"BEGIN; $lock_row; $join"
	  . insert_pages(900)
	  . "$lock_other_row; COMMIT");
await_event($holder, 'ResourceGroupDirty');
$outsider->query_safe("$lock_row; COMMIT");
like(finish($holder), qr/deadlock detected/, 'deadlock detection');
$outsider->quit;

done_testing();

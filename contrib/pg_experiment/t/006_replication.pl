# Neither tool sends its tables to a logical subscriber.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $scratch = PostgreSQL::Test::Utils::tempdir();
my ($publisher, $subscriber) = map { PostgreSQL::Test::Cluster->new($_) } qw(publisher subscriber);
for my $node ($publisher, $subscriber)
{
	$node->init(allows_streaming => 'logical');
	$node->append_conf('postgresql.conf', 'log_statement = none');
	$node->start;
	$node->safe_psql('postgres', 'CREATE TABLE orders (id integer)');
}
$publisher->safe_psql('postgres', 'CREATE PUBLICATION everything FOR ALL TABLES; CREATE DATABASE spare');
$subscriber->safe_psql('postgres',
	"CREATE SUBSCRIPTION copy CONNECTION '" . $publisher->connstr . " dbname=postgres' PUBLICATION everything");
$subscriber->wait_for_subscription_sync;

my $plan = "clients = 1\nseconds = 1\nwarmup = 0\nrounds = 2\nrows = 10\n[variant a]\n[variant b]\n";
append_to_file("$scratch/built-in.conf", $plan);
append_to_file("$scratch/own.conf", "${plan}[load]\nown.sql = 1");
append_to_file("$scratch/own.sql", 'SELECT pg_sleep(0.1)');

sub experiment
{
	my ($database, $file) = @_;
	return [ 'pg_experiment', '-d', $publisher->connstr($database), "$scratch/$file.conf" ];
}

command_fails_like(experiment('postgres', 'built-in'), qr/publication "everything" would send .* use another database/,
	'the built-in tables are refused where they would be published');
is($publisher->safe_psql('postgres', "SELECT nspname FROM pg_namespace WHERE nspname LIKE 'experiment%'"), '', 'and nothing is left');
command_ok(experiment('postgres', 'own'), "the user's own scripts run there");
command_ok([ 'pg_cachescope', '-d', $publisher->connstr('postgres'), '--max-size=2MB' ], 'and so does pg_cachescope');

$publisher->safe_psql('spare', 'CREATE TABLE one (); CREATE PUBLICATION one FOR TABLE one');
command_ok(experiment('spare', 'built-in'), 'a publication of other tables is no obstacle');

$publisher->safe_psql('postgres', 'INSERT INTO orders VALUES (1)');
ok($subscriber->poll_query_until('postgres', 'SELECT count(*) = 1 FROM orders'), 'the subscription still works');

$publisher->safe_psql('spare', "SELECT pg_create_logical_replication_slot('changes', 'test_decoding')");
command_fails_like(experiment('spare', 'built-in'), qr/replication slot "changes" would send/, 'a slot that decodes every table');

done_testing();

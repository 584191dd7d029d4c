# Experiment files as people type them, and the messages for their mistakes.
use strict;
use warnings FATAL => 'all';
use PostgreSQL::Test::Utils;
use Test::More;

program_help_ok('pg_experiment');
program_version_ok('pg_experiment');
program_options_handling_ok('pg_experiment');

my $scratch = PostgreSQL::Test::Utils::tempdir();
append_to_file("$scratch/my script.sql", 'SELECT 1');

sub check
{
	my ($text) = @_;
	unlink "$scratch/e.conf";
	append_to_file("$scratch/e.conf", $text);
	return join '', run_command([ 'pg_experiment', '--check', "$scratch/e.conf" ]);
}

my $clean = <<'END';
clients = 1, 4
seconds = 3
warmup = 0
rounds = 2
rows = 10
[load]
select = 0.5
my script.sql = 2
[variant a]
[variant b]
work_mem = 8MB
dirty_rate_limit = 100
apply = echo 'a' # b
undo = true
END
chomp $clean;

is(check($clean), $clean, 'a clean file');
is(check($clean =~ s/\n/\r\n/gr), $clean, 'CRLF');
is(check("\xEF\xBB\xBF$clean"), $clean, 'a byte order mark');
is(check($clean =~ s/\n/ \n\n# note\n\t/gr), $clean, 'blank lines, comments and indentation');
is(check($clean =~ s/(clients|load|variant|select|work_mem|apply)/\U$1/gr), $clean, 'letter case');
is(check($clean =~ s/= 8MB/='8MB'  # quoted/r =~ s/1, 4/4 1/r), $clean, 'quotes, and clients in any order');
like(check($clean =~ s/true/"$scratch\/my script.sql"/r), qr/^undo = ".*"$/m, "quotes around a program's path");

for my $mistake (
	[ 'seconds = 3', 'seconds = 3s', qr/:2: "seconds" takes whole numbers from 1 to 86400, not "3s"/ ],
	[ 'rounds = 2', 'rounds = 1', qr/:4: "rounds" takes whole numbers from 2/ ],
	[ '1, 4', '1,000', qr/:1: "clients" takes whole numbers/ ],
	[ 'rows', 'rose', qr/:5: unknown name "rose"/ ],
	[ 'rows', 'seconds', qr/:5: "seconds" is given twice/ ],
	[ '0.5', '0,5', qr/:7: the weight of "select" must be a number/ ],
	[ 'my script', 'lost', qr/:8: could not open script "lost.sql"/ ],
	[ '[variant a]', '[variant a', qr/:9: expected "name = value"/ ],
	[ '[variant a]', '[variant B]', qr/:10: variant "b" is given twice/ ],
	[ "[variant a]\n", '', qr/:9: an experiment needs at least two/ ],
	[ '8MB', "'8MB", qr/:11: .* no closing quote/ ],
	[ '8MB', "\xE9", qr/:11: this line is not UTF-8/ ],
	[ 'work_mem', 'rounds', qr/:11: "rounds" belongs before the first section/ ],
	[ 'work_mem', 'group', qr/:11: a variant takes either "group" or limits/ ],
	[ 'work_mem', 'application_name', qr/:11: "application_name" cannot vary/ ],
	[ 'undo = true', '', qr/:13: "apply" and "undo" must be given together/ ],
	[ 'true', '"rm flag"', qr/:14: the shell would take all of the "undo" command for a program's name/ ],
	[ 'true', "rm\xC2\xA0flag", qr/:14: the "undo" command has a no-break space/ ],
	[ 'true', 'x' x 2**20, qr/larger than 1 MB/ ])
{
	my ($right, $wrong, $message) = @$mistake;
	like(check($clean =~ s/\Q$right\E/$wrong/r), $message, "$message");
}

my $with_job = $clean =~ s/seconds/rate = 50\nseconds/r =~ s/\[variant a\]/[job]\nclients = 3\nbulk = 1\n$&\njob = off/r;
is(check($with_job), $with_job, 'a job');
is(check($with_job =~ s/(job|clients|off)/\U$1/gr), $with_job, 'in capitals');

for my $mistake (
	[ 'clients = 3', 'clients = 3, 4', qr/:11: "clients" takes whole numbers from 1 to 10000, not "3, 4"/ ],
	[ 'bulk = 1', '', qr/:10: \[job\] needs a script/ ],
	[ 'bulk = 1', '[job]', qr/:12: \[job\] is given twice/ ],
	[ '[job]' . "\nclients = 3", '', qr/:13: there is no \[job\] section/ ],
	[ 'off', 'bulk', qr/:14: "job" takes on or off, not "bulk"/ ],
	[ 'off', "off\npriority = background", qr/:15: "priority" would apply to the job, which is off/ ])
{
	my ($right, $wrong, $message) = @$mistake;
	like(check($with_job =~ s/\Q$right\E/$wrong/r), $message, "$message");
}

command_fails_like([ 'pg_experiment', '--check', '-o', "$scratch/./e.conf", "$scratch/e.conf" ],
	qr/the report would overwrite/, 'the file is not taken for the output');

command_like([ 'pg_experiment', '--check', "examples/$_.conf" ], qr/\[variant.*\[variant/s, "example $_")
  for qw(background-writer dirty-expire dirty-rate-limit protect-application);

done_testing();

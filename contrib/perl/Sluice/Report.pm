# A tool's results, as text, JSON, CSV or one HTML page.
package Sluice::Report;

use strict;
use warnings FATAL => 'all';
use JSON::PP;
use List::Util qw(uniq);
use MIME::Base64 qw(encode_base64);
use Template;
use Text::CSV;

my $PAGE = <<'END';
<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<title>[% title | html %]</title>
<style>
body { font: 15px/1.5 sans-serif; color: #222; max-width: 900px; margin: 2em auto; padding: 0 1em }
h2 { font-size: 1.1em; margin: 2em 0 .5em }
div { overflow-x: auto }
table { border-collapse: collapse; font-size: 14px }
th, td { padding: .25em .7em; border-bottom: 1px solid #ddd; text-align: right }
th:first-child { text-align: left }
img { max-width: 100%; margin-top: 1.5em }
.summary { background: #eef3f8; padding: .5em 1em; margin: 0 }
</style>
<h1>[% title | html %]</h1>
[% FOREACH line IN summary %]<p class="summary">[% line | html %]</p>
[% END %]
[% FOREACH chart IN charts %]<img alt="chart" src="data:image/svg+xml;base64,[% chart %]">
[% END %]
[% FOREACH table IN tables %]<h2>[% table.title | html %]</h2>
<div><table>
<tr><th></th>[% FOREACH heading IN table.headings %]<th>[% heading | html %]</th>[% END %]</tr>
[% FOREACH row IN table.rows %]<tr><th>[% row | html %]</th>
[%- FOREACH heading IN table.headings %]<td>[% table.cell(row, heading) | html %]</td>[% END %]</tr>
[% END %]</table></div>
[% IF table.footnote %]<p>[% table.footnote | html %]</p>[% END %]
[% END %]
</html>
END

# Parts: title, summary (sentences), tables, details (tables for HTML only),
# charts (a function that returns SVG), data, and samples (flat records).
sub new
{
	my ($class, %parts) = @_;
	return bless { details => [], %parts }, $class;
}

sub text
{
	my ($self) = @_;
	return join "\n", (map { $_->text } @{ $self->{tables} }), join '', map { "$_\n" } @{ $self->{summary} };
}

sub json
{
	my ($self) = @_;
	return JSON::PP->new->canonical->pretty->encode({ %{ $self->{data} }, samples => $self->{samples} });
}

sub csv
{
	my ($self) = @_;
	my @samples = @{ $self->{samples} };
	my @columns = uniq @{ $self->{first_columns} }, sort { $a cmp $b } uniq map { keys %$_ } @samples;
	my $csv = Text::CSV->new({ binary => 1, auto_diag => 2, eol => "\n" });

	# A spreadsheet would take these first characters for a formula.
	return join '', map {
		$csv->combine(map { defined ? s/^(?=[-=+@\t])/'/r : undef } @$_);
		$csv->string;
	} \@columns, map { [ @$_{@columns} ] } @samples;
}

sub html
{
	my ($self) = @_;
	my $template = Template->new;
	$template->process(
		\$PAGE,
		{
			%$self,
			tables => [ @{ $self->{tables} }, @{ $self->{details} } ],
			charts => [ map { encode_base64($_, '') } $self->{charts}->() ]
		},
		\my $page) or die $template->error . "\n";
	return $page;
}

1;

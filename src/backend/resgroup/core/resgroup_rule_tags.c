/*-------------------------------------------------------------------------
 *
 * resgroup_rule_tags.c
 *	  The tags in a statement's comments.
 *
 * SQLCommenter writes key='value',key='value' with URL encoding, and Rails used
 * to write key:value,key:value.
 *
 * The server's lexer drops comments and can raise errors, so we find them
 * ourselves.  The text has already been through it, and so is well formed.
 *
 * Copyright (c) 2027, Sluice contributors
 *
 * src/backend/resgroup/core/resgroup_rule_tags.c
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "parser/scansup.h"
#include "resgroup_rule_core.h"

typedef struct Cursor
{
	const char *at;
	const char *end;
} Cursor;

static inline bool
looks_at(const Cursor *cursor, char first, char second)
{
	return cursor->at[0] == first && cursor->at + 1 < cursor->end && cursor->at[1] == second;
}

static void
skip_spaces(Cursor *cursor)
{
	while (cursor->at < cursor->end && scanner_isspace(*cursor->at))
		cursor->at++;
}

static inline bool
is_letter(char c)
{
	return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || IS_HIGHBIT_SET(c);
}

static inline bool
is_digit(char c)
{
	return c >= '0' && c <= '9';
}

bool
resrule_tags_is_name_char(char c)
{
	return is_letter(c) || is_digit(c) || c == '.' || c == '-' || c == '/';
}

/* Returns -1 for any other character. */
static int
hex_digit(char c)
{
	if (is_digit(c))
		return c - '0';
	c = pg_ascii_tolower(c);
	return c >= 'a' && c <= 'f' ? c - 'a' + 10 : -1;
}

/* Copy a name or value into the tags' text, which must have room. */
static char *
store(ResRuleTags *tags, Cursor from, bool decodes)
{
	char	   *stored = tags->text +tags->used;
	char	   *to = stored;

	while (from.at < from.end)
	{
		char		c = *from.at++;

		if (decodes && c == '\\' && from.at < from.end)
			c = *from.at++;
		else if (decodes && c == '%' && from.end - from.at >= 2 &&
				 hex_digit(from.at[0]) >= 0 && hex_digit(from.at[1]) >= 0 &&
				 !looks_at(&from, '0', '0'))
		{
			c = hex_digit(from.at[0]) * 16 + hex_digit(from.at[1]);
			from.at += 2;
		}
		*to++ = c;
	}
	*to++ = '\0';
	tags->used = to - tags->text;
	return stored;
}

static void
add_tag(ResRuleTags *tags, Cursor name, Cursor value, bool is_quoted)
{
	char	   *stored_name;

	if (tags->count == lengthof(tags->names) ||
		(name.end - name.at) + (value.end - value.at) + 2 > sizeof(tags->text) - tags->used)
		return;

	stored_name = store(tags, name, true);
	for (char *c = stored_name; *c != '\0'; c++)
		*c = pg_ascii_tolower(*c);
	tags->names[tags->count] = stored_name;
	tags->values[tags->count++] = store(tags, value, is_quoted);
}

/* Move from an opening quote past the closing one.  Returns false if there is none. */
static bool
skip_quoted(Cursor *cursor, bool backslash_escapes)
{
	char		quote = *cursor->at++;

	while (cursor->at < cursor->end)
	{
		char		c = *cursor->at++;

		if (c == quote)
			return true;
		if (c == '\\' && backslash_escapes && cursor->at < cursor->end)
			cursor->at++;
	}
	return false;
}

static void
skip_to_comma(Cursor *cursor)
{
	const char *comma = memchr(cursor->at, ',', cursor->end - cursor->at);

	cursor->at = comma ? comma : cursor->end;
}

/* Read as much of one tag as there is. */
static void
read_tag(Cursor *comment, ResRuleTags *tags)
{
	Cursor		name;
	Cursor		value;

	skip_spaces(comment);
	name.at = comment->at;
	while (comment->at < comment->end &&
		   (resrule_tags_is_name_char(*comment->at) || *comment->at == '%'))
		comment->at++;
	name.end = comment->at;

	skip_spaces(comment);
	if (name.at == name.end || comment->at == comment->end ||
		(*comment->at != '=' && *comment->at != ':'))
		return;
	comment->at++;
	skip_spaces(comment);

	value.at = comment->at;
	if (comment->at < comment->end && *comment->at == '\'')
	{
		if (!skip_quoted(comment, true))
			return;
		value.at++;
		value.end = comment->at - 1;
		add_tag(tags, name, value, true);
		return;
	}

	skip_to_comma(comment);
	value.end = comment->at;
	while (value.end > value.at && scanner_isspace(value.end[-1]))
		value.end--;
	add_tag(tags, name, value, false);
}

/* Move past the comment that starts here, and return what is in it. */
static Cursor
skip_comment(Cursor *sql)
{
	bool		is_block = (*sql->at == '/');
	Cursor		comment = {sql->at + 2, sql->end};
	int			depth = 1;

	for (sql->at += 2; sql->at < sql->end && depth > 0; sql->at++)
	{
		comment.end = sql->at;
		if (!is_block)
			depth = (*sql->at != '\n' && *sql->at != '\r');
		else if (looks_at(sql, '/', '*') || looks_at(sql, '*', '/'))
			depth += (*sql->at++ == '/') ? 1 : -1;
	}
	if (depth > 0)
		comment.end = sql->end;
	return comment;
}

/* An E'' string goes on, with its escapes, at the next quote after mere space. */
static void
skip_escape_string(Cursor *sql)
{
	Cursor		ahead = *sql;

	while (ahead.at < ahead.end && *ahead.at == '\'')
	{
		skip_quoted(&ahead, true);
		*sql = ahead;
		for (skip_spaces(&ahead); ahead.at < ahead.end && looks_at(&ahead, '-', '-'); skip_spaces(&ahead))
			skip_comment(&ahead);
	}
}

/* Move past a dollar-quoted string, or else past the $ of a parameter. */
static void
skip_dollar(Cursor *sql)
{
	const char *opening = sql->at++;
	const char *closing;
	size_t		length;

	if (sql->at < sql->end && is_digit(*sql->at))
		return;
	while (sql->at < sql->end && (is_letter(*sql->at) || is_digit(*sql->at)))
		sql->at++;
	if (sql->at == sql->end || *sql->at != '$')
		return;

	length = ++sql->at - opening;
	closing = memmem(sql->at, sql->end - sql->at, opening, length);
	sql->at = closing ? closing + length : sql->end;
}

static void
skip_word(Cursor *sql)
{
	if (looks_at(sql, 'E', '\'') || looks_at(sql, 'e', '\''))
	{
		sql->at++;
		skip_escape_string(sql);
		return;
	}
	while (sql->at < sql->end && (is_letter(*sql->at) || is_digit(*sql->at) || *sql->at == '$'))
		sql->at++;
}

/* "standard_strings" is the setting standard_conforming_strings. */
void
resrule_tags_read(const char *query, size_t length, bool standard_strings, ResRuleTags *tags)
{
	Cursor		sql = {query, query + length};

	tags->count = tags->used = 0;
	if (memchr(query, '/', length) == NULL && memchr(query, '-', length) == NULL)
		return;

	while (sql.at < sql.end)
	{
		if (is_letter(*sql.at))
			skip_word(&sql);
		else if (*sql.at == '\'' || *sql.at == '"')
			skip_quoted(&sql, *sql.at == '\'' && !standard_strings);
		else if (*sql.at == '$')
			skip_dollar(&sql);
		else if (looks_at(&sql, '/', '*') || looks_at(&sql, '-', '-'))
		{
			Cursor		comment = skip_comment(&sql);

			while (comment.at < comment.end)
			{
				read_tag(&comment, tags);
				skip_to_comma(&comment);
				comment.at += (comment.at < comment.end);
			}
		}
		else
			sql.at++;
	}
}

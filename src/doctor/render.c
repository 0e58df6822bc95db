#include "doctor/render.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
	WIDTH = 100,
	HEAD_INDENT = 9,
	DETAIL_INDENT = 12
};

struct page {
	char text[8192];
	size_t column;
};

bool render_wants_colour(FILE *stream)
{
	const char *refusal = getenv("NO_COLOR");
	const char *terminal = getenv("TERM");

	return isatty(fileno(stream)) && !(refusal && *refusal) &&
	       !(terminal && !strcmp(terminal, "dumb"));
}

/* Ends the line too. A word is never split, so that a path stays whole. */
static void add_wrapped(struct page *page, const char *text, int indent)
{
	char *printable = text_printable(text);
	char *rest = printable;

	for (const char *word; (word = strsep(&rest, " "));) {
		if (page->column > (size_t)indent && page->column + 1 + strlen(word) > WIDTH) {
			APPEND(page->text, "\n%*s", indent - 1, "");
			page->column = indent - 1;
		}
		APPEND(page->text, " %s", word);
		page->column += 1 + strlen(word);
	}
	APPEND(page->text, "\n");
	free(printable);
}

static void add_head(struct page *page, struct json_object *finding, const char *text, bool colour)
{
	static const char *const colours[SEVERITIES] = { "\033[1;36m", "\033[1;33m", "\033[1;31m" };
	int severity = severity_parse(finding_json_text(finding, "severity"));
	int id = finding_id_parse(finding_json_text(finding, "id"));

	if (severity < 0 || id < 0)
		return;
	bool stalled = severity == SEVERITY_ERROR && finding_json_number(finding, "stalled");
	struct phrase label =
		phrase("%s: %s:", stalled ? "stuck" : severity_name(severity), finding_id_name(id));

	APPEND(page->text, "softhca: %s%s%s", colour ? colours[severity] : "", label.text,
	       colour ? "\033[0m" : "");
	page->column = HEAD_INDENT + strlen(label.text);
	add_wrapped(page, text, HEAD_INDENT);
}

static void add_detail(struct page *page, const char *label, const char *text)
{
	if (!*text)
		return;
	APPEND(page->text, "  %-*s", DETAIL_INDENT - 3, label);
	page->column = DETAIL_INDENT - 1;
	add_wrapped(page, text, DETAIL_INDENT);
}

void render_finding(FILE *stream, struct json_object *finding)
{
	uint64_t count = finding_json_number(finding, "count");
	struct page page = { 0 };

	add_head(&page, finding, finding_json_text(finding, "message"),
		 render_wants_colour(stream));
	add_detail(&page, "you see:", finding_json_text(finding, "symptom"));
	add_detail(&page, "because:", finding_json_text(finding, "because"));
	add_detail(&page, "fix:", finding_json_text(finding, "fix"));
	if (count > 1)
		add_detail(&page, "count:", phrase("%" PRIu64, count).text);
	fputs(page.text, stream);
}

void render_update(FILE *stream, struct json_object *finding, const char *news)
{
	struct page page = { 0 };

	add_head(&page, finding, news, render_wants_colour(stream));
	fputs(page.text, stream);
}

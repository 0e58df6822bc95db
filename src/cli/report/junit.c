#include "cli/report/junit.h"

#include <inttypes.h>
#include <json.h>
#include <limits.h>

#include "diagnosis/report/markup.h"
#include "os/clock.h"

static void write_command(FILE *stream, char **command)
{
	for (char **word = command; *word; word++)
		markup_wrap(stream, word == command ? "" : " ", *word, "");
}

static void write_counts(FILE *stream, const struct junit_suite *suite)
{
	bool has_own_case = !suite->errors;

	fprintf(stream, " tests=\"%zu\" failures=\"%zu\" errors=\"%d\" time=\"%.3f\">\n",
		suite->findings + has_own_case, suite->errors, has_own_case && suite->failure,
		(double)suite->duration / SECOND);
}

void junit_begin(FILE *stream, const struct junit_suite *suite)
{
	fputs(JUNIT_START, stream);
	write_counts(stream, suite);
	fputs("<testsuite name=\"", stream);
	write_command(stream, suite->command);
	fputc('"', stream);
	write_counts(stream, suite);
	if (suite->errors)
		return;
	/* So that a clean run shows as a test that passed, and an unexplained failure as none. */
	fputs("<testcase classname=\"softhca\" name=\"", stream);
	write_command(stream, suite->command);
	fputs("\">", stream);
	if (suite->failure)
		markup_wrap(stream, "<error message=\"", suite->failure, "\"/>");
	fputs("</testcase>\n", stream);
}

/* Named without pids and QP numbers, so that it is the same test in the next run. */
static void write_name(FILE *stream, struct json_object *names, struct json_object *finding)
{
	struct json_object *end = NULL;
	char name[PATH_MAX] = "";

	json_pointer_get(finding, "/ends/0", &end);
	APPEND(name, "%s", finding_json_text(finding, "id"));
	if (*finding_json_text(end, "program"))
		APPEND(name, " in %s", finding_json_text(end, "program"));
	if (*finding_json_text(end, "site"))
		APPEND(name, " at %s", finding_json_text(end, "site"));
	/* CI services take cases of one name for one. */
	uint64_t number = finding_json_number(names, name) + 1;

	if (names)
		json_object_object_add(names, name, json_object_new_int64((int64_t)number));
	if (number > 1)
		APPEND(name, " #%" PRIu64, number);
	markup_wrap(stream, " name=\"", name, "\"");
}

static void write_text(FILE *stream, struct json_object *finding)
{
	static const char *const details[][2] = { { "symptom", "\nyou see: " },
						  { "because", "\nbecause: " },
						  { "fix", "\nfix: " } };

	markup_wrap(stream, "", finding_json_text(finding, "severity"), ": ");
	markup_wrap(stream, "", finding_json_text(finding, "message"), "");
	for (size_t i = 0; i < ARRAY_SIZE(details); i++)
		if (*finding_json_text(finding, details[i][0]))
			markup_wrap(stream, details[i][1],
				    finding_json_text(finding, details[i][0]), "");
	if (finding_json_number(finding, "count") > 1)
		markup_wrap(stream, "\ncount: ", finding_json_text(finding, "count"), "");
}

void junit_add(FILE *stream, struct json_object *names, struct json_object *finding)
{
	const char *id = finding_json_text(finding, "id");
	bool fails = severity_parse(finding_json_text(finding, "severity")) == SEVERITY_ERROR;

	markup_wrap(stream, "<testcase classname=\"softhca.", id, "\"");
	write_name(stream, names, finding);
	if (fails) {
		markup_wrap(stream, "><failure type=\"", id, "\"");
		markup_wrap(stream, " message=\"", finding_json_text(finding, "message"), "\">");
	} else {
		fputs("><system-out>", stream);
	}
	write_text(stream, finding);
	fputs(fails ? "</failure></testcase>\n" : "</system-out></testcase>\n", stream);
}

void junit_end(FILE *stream)
{
	fputs("</testsuite>\n</testsuites>\n", stream);
}

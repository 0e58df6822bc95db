/* softhca status */
#include <inttypes.h>
#include <json.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "cli/fabrics/survey.h"
#include "cli/observe/survey.h"
#include "cli/tables.h"
#include "diagnosis/report/members.h"
#include "diagnosis/report/render.h"
#include "rpc/protocol.h"

#define CURSOR_HOME "\033[H"
#define ERASE_LINE "\033[2K"
#define ERASE_BELOW "\033[J"
#define WRAP_OFF "\033[?7l"
#define WRAP_ON "\033[?7h"

enum {
	STATUS_SCHEMA = 1,
	WATCH_SECONDS = 1,
};

struct picture {
	const struct survey *survey;
	struct json_object *unreachable;
	struct observed_survey observed;
	/* Nothing has been left out for lack of memory. */
	bool whole;
};

static volatile sig_atomic_t printing;
static volatile sig_atomic_t interrupted;

/* A first signal lets the picture in hand be finished, so that no line is left half written. */
static void interrupt(int number UNUSED)
{
	if (!printing || interrupted)
		_exit(0);
	interrupted = true;
}

/* Why the agent's answer is of no use, or NULL. */
static const char *trouble_of(const struct answer *answer)
{
	struct status_reader reader;

	if (!answer->text)
		return answer->reason.text;
	bool readable = status_open(&reader, answer->text);

	status_close(&reader);
	return readable ? NULL : "cannot read an agent's answer";
}

static struct json_object *list_unreachable(const struct survey *survey)
{
	struct json_object *unreachable = json_object_new_array();

	for (size_t i = 0; i < survey->count; i++) {
		const char *trouble = trouble_of(&survey->answers[i]);

		if (!trouble)
			continue;
		struct json_object *entry = json_object_new_object();

		member_text(entry, "directory", survey->answers[i].directory);
		member_text(entry, "error", trouble);
		json_object_array_add(unreachable, entry);
	}
	return unreachable;
}

static void print_troubles(FILE *stream, const struct picture *picture)
{
	for (size_t i = 0; i < json_object_array_length(picture->unreachable); i++)
		fprintf(stream, "softhca: %s\n",
			finding_json_text(json_object_array_get_idx(picture->unreachable, i),
					  "error"));
}

static bool write_fabric(FILE *stream, struct status_reader *reader, const char *directory,
			 bool colour UNUSED)
{
	struct json_object *place = json_object_new_object();
	bool whole = true;

	fprintf(stream, "{\"agent\":%s", finding_json_line(reader->agent) ?: "{}");
	while (status_next_section(reader)) {
		fprintf(stream, ",\"%s\":[", reader->section);
		for (const char *separator = ""; status_next_entry(reader); separator = ",") {
			const char *text = status_entry_text(reader);

			whole &= text != NULL;
			fprintf(stream, "%s%s", separator, text ?: "{}");
		}
		fputc(']', stream);
	}
	member_text(place, "directory", directory);
	fprintf(stream, ",\"directory\":%s}",
		finding_json_line(json_object_object_get(place, "directory")) ?: "null");
	json_object_put(place);
	return whole;
}

/* Those that have answered, with `separator` between them. Returns how many. */
static size_t print_each(FILE *stream, struct picture *picture, char separator,
			 bool (*print)(FILE *stream, struct status_reader *reader,
				       const char *directory, bool colour))
{
	size_t count = 0;

	for (size_t i = 0; i < picture->survey->count; i++) {
		const struct answer *answer = &picture->survey->answers[i];
		struct status_reader reader;

		if (!answer->text)
			continue;
		if (status_open(&reader, answer->text)) {
			if (count++)
				fputc(separator, stream);
			picture->whole &= print(stream, &reader, answer->directory,
						render_wants_colour(stdout)) &&
					  feof(answer->text);
		}
		status_close(&reader);
	}
	return count;
}

static void print_json(struct picture *picture)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	printf("{\"schema\":%d,\"time_ms\":%" PRIu64 ",\"fabrics\":[", STATUS_SCHEMA,
	       (uint64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000);
	print_each(stdout, picture, ',', write_fabric);
	printf("],\"unreachable\":%s,\"observations\":[",
	       finding_json_line(picture->unreachable) ?: "[]");
	for (size_t i = 0; i < picture->observed.count; i++) {
		if (i)
			putchar(',');
		picture->whole &= observed_status_write(stdout, &picture->observed.all[i]);
	}
	puts("]}");
}

static void print_fabrics(FILE *stream, struct picture *picture)
{
	bool any_observed = picture->observed.count;

	if (!picture->survey->count && !any_observed)
		survey_print_vacancy(picture->survey, stream);
	if (print_each(stream, picture, '\n', tables_print) && any_observed)
		fputc('\n', stream);
	if (any_observed)
		picture->whole &= tables_print_observed(stream, &picture->observed,
							render_wants_colour(stdout));
}

/* Draws over the last picture, and cuts what does not fit, so that nothing scrolls. */
static void draw(char *text)
{
	struct winsize window = { 0 };
	size_t lines = 0;

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &window);
	size_t room = window.ws_row > 2 ? window.ws_row - 2U : SIZE_MAX;

	fputs(CURSOR_HOME WRAP_OFF, stdout);
	while (text && *text) {
		const char *line = strsep(&text, "\n");

		if (lines++ < room)
			printf(ERASE_LINE "%s\n", line);
	}
	if (lines > room)
		printf(ERASE_LINE "(%zu more lines; run without --watch for all)\n", lines - room);
	fputs(WRAP_ON ERASE_BELOW, stdout);
}

static void redraw(struct picture *picture)
{
	char *text = NULL;
	size_t length = 0;
	FILE *page = open_memstream(&text, &length);

	if (!page)
		return;
	print_troubles(page, picture);
	print_fabrics(page, picture);
	if (fclose(page) == 0)
		draw(text);
	free(text);
}

static bool can_redraw(void)
{
	return isatty(STDOUT_FILENO) && strcmp(getenv("TERM") ?: "", "dumb") != 0;
}

/* Returns whether every agent answered, and all was shown. */
static bool show(const struct survey *survey, const struct options *options)
{
	struct picture picture = { .survey = survey, .unreachable = list_unreachable(survey) };
	bool answered = !json_object_array_length(picture.unreachable);

	picture.whole = observed_survey_take(&picture.observed, survey->named);
	printing = true;
	if (options->json) {
		print_troubles(stderr, &picture);
		print_json(&picture);
	} else if (options->watch && can_redraw()) {
		redraw(&picture);
	} else {
		print_troubles(stderr, &picture);
		print_fabrics(stdout, &picture);
		if (options->watch)
			putchar('\n');
	}
	fflush(stdout);
	if (!picture.whole)
		say("out of memory, so this status is incomplete");
	printing = false;
	json_object_put(picture.unreachable);
	observed_survey_free(&picture.observed);
	return answered && picture.whole;
}

static int status_main(const struct options *options)
{
	if (options->watch) {
		signal(SIGINT, interrupt);
		signal(SIGTERM, interrupt);
	}
	for (;;) {
		struct survey survey;
		struct reason reason;

		if (survey_take(&survey, options, RPC_STATUS, &reason))
			return fail(&reason);
		bool complete = show(&survey, options);

		survey_free(&survey);
		if (!options->watch)
			return complete ? 0 : EXIT_OURS;
		if (interrupted || ferror(stdout))
			return 0;
		sleep(WATCH_SECONDS);
	}
}

const struct command status_command = {
	.name = "status",
	.summary = "show nodes, processes, queue pairs and their peers, and counters",
	.description =
		"Shows who is connected to whom, with states, PSNs, queue depths and counters:\n"
		"on the fabric of the run around it, or else on all of yours and under\n"
		"softhca observe.",
	.options = { OPTION_ONE_FABRIC, OPTION_JSON, OPTION_WATCH, OPTION_HELP },
	.main = status_main,
};

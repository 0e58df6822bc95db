#include "cli/report/report.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <json.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include "cli/report/console.h"
#include "cli/report/firings.h"
#include "cli/report/junit.h"
#include "cli/report/outputs.h"
#include "cli/report/report_file.h"
#include "diagnosis/report/resolve.h"
#include "os/clock.h"
#include "os/sys.h"
#include "rpc/directory.h"
#include "rpc/loader.h"

/* As of the latest revision. */
struct known_finding {
	uint64_t identity;
	uint64_t revision;
	/* Only for a file that is written at the end. */
	char *line;
	/* Where its line began in the report file. */
	uint64_t offset;
	STAILQ_ENTRY(known_finding) link;
	struct telling telling;
	uint8_t severity;
	bool fails_the_run;
};

struct report {
	struct report_options options;
	struct report_file file;
	struct report_file junit;
	bool write_failed;
	uint64_t began;
	struct console console;
	STAILQ_HEAD(, known_finding) entries;
	/* A tree of those entries that have an identity. */
	void *identities;
};

int report_choose(struct report_options *chosen, const struct options *options,
		  struct reason *reason)
{
	*chosen = (struct report_options){ .path = options->report,
					   .junit = options->junit,
					   .command = options->operands,
					   .verbosity = options->verbose - options->quiet,
					   .strict = options->strict,
					   .expects_traffic = options->expect_traffic };
	if (gate_parse(&chosen->gate, options, reason) || outputs_check(options, reason))
		return -EINVAL;
	if (chosen->gate.denied.has[FINDING_NEVER_DESTROYED] && setenv(LEFTOVERS_VARIABLE, "1", 1))
		return reason_set_errno(reason, -errno, "cannot set the environment");
	chosen->lists_leftovers = options->verbose || getenv(LEFTOVERS_VARIABLE);
	return 0;
}

static int open_file(struct report_file *file, const char *path, struct reason *reason)
{
	int error = path ? report_file_open(file, path) : 0;

	return error ? reason_set_errno(reason, error, "cannot write the report %s", path) : 0;
}

struct report *report_open(const struct report_options *options, struct reason *reason)
{
	struct report *report = malloc(sizeof(*report));

	if (!report) {
		reason_set_errno(reason, -ENOMEM, "cannot keep findings");
		return NULL;
	}
	*report = (struct report){ .options = *options,
				   .file.descriptor = -1,
				   .junit.descriptor = -1,
				   .began = clock_now() };
	STAILQ_INIT(&report->entries);
	console_open(&report->console, options->verbosity);
	if (!open_file(&report->file, options->path, reason) &&
	    !open_file(&report->junit, options->junit, reason))
		return report;
	sys_close(report->file.descriptor);
	free(report);
	return NULL;
}

void report_share_with(struct report *report, const char *directory)
{
	struct reason unsaid;
	int home = directory_open_home(directory, &unsaid);

	report_use_ledger(report, openat(home, HOME_PRINTED, O_RDWR | O_CLOEXEC));
	sys_close(home);
}

void report_use_ledger(struct report *report, int ledger)
{
	sys_close(report->console.ledger);
	report->console.ledger = ledger;
}

static void check_write(struct report *report, const char *path, int error)
{
	if (!error || report->write_failed)
		return;
	report->write_failed = true;
	say("cannot write the report %s: %s", path, strerror(-error));
}

/* NULL for anything but a finding. */
static struct json_object *parse(const char *json, size_t length)
{
	char *text = strndup(json, length);
	struct json_object *finding = text ? json_tokener_parse(text) : NULL;

	free(text);
	if (finding_id_parse(finding_json_text(finding, "id")) >= 0 &&
	    severity_parse(finding_json_text(finding, "severity")) >= 0)
		return finding;
	json_object_put(finding);
	return NULL;
}

static int compare_entries(const void *one, const void *other)
{
	const struct known_finding *a = one;
	const struct known_finding *b = other;

	return (a->identity > b->identity) - (a->identity < b->identity);
}

static struct known_finding *add_entry(struct report *report, uint64_t identity)
{
	struct known_finding *entry = calloc(1, sizeof(*entry));

	if (!entry)
		return NULL;
	entry->identity = identity;
	STAILQ_INSERT_TAIL(&report->entries, entry, link);
	if (identity)
		tsearch(entry, &report->identities, compare_entries);
	return entry;
}

/* Of two inner runs, only one may have allowed it: then it stands, whichever speaks first. */
static bool is_news(const struct known_finding *entry, uint64_t revision, enum severity severity)
{
	return revision > entry->revision ||
	       (revision == entry->revision && severity > entry->severity);
}

static void write_line(struct report *report, struct known_finding *entry, bool is_known,
		       const char *line)
{
	const struct report_options *options = &report->options;
	struct phrase old = phrase("\"identity\":\"%016" PRIx64 "\",\"revision\":%" PRIu64,
				   entry->identity, entry->revision);

	if (options->path && !report->file.is_stream)
		check_write(report, options->path,
			    report_file_put(&report->file, is_known ? old.text : NULL,
					    &entry->offset, line));
	if (options->junit || report->file.is_stream) {
		free(entry->line);
		entry->line = strdup(line);
	}
	if (options->forward)
		options->forward(options->context, line, strlen(line));
}

static void take(struct report *report, struct json_object *finding, bool shown)
{
	const struct report_options *options = &report->options;
	enum severity given = severity_parse(finding_json_text(finding, "severity"));

	resolve_sites(finding);
	bool denied = gate_judge(&options->gate, finding);
	enum severity severity = severity_parse(finding_json_text(finding, "severity"));
	uint64_t revision = finding_json_number(finding, "revision");
	struct known_finding key = { .identity = strtoull(finding_json_text(finding, "identity"),
							  NULL, 16) };
	struct known_finding **known = tfind(&key, &report->identities, compare_entries);
	const char *line = finding_json_line(finding);

	if (!line || (known && !is_news(*known, revision, severity)))
		return;
	struct known_finding *entry = known ? *known : add_entry(report, key.identity);

	if (!entry)
		return;
	write_line(report, entry, known, line);
	entry->revision = revision;
	entry->severity = severity;
	entry->fails_the_run =
		severity == SEVERITY_ERROR &&
		(options->strict || denied ||
		 (options->expects_traffic && !shown &&
		  finding_id_parse(finding_json_text(finding, "id")) == FINDING_NO_TRAFFIC));
	console_take(&report->console, &entry->telling, finding, shown && severity <= given);
}

void report_take(struct report *report, const char *json, size_t length, bool shown)
{
	const struct report_options *options = &report->options;
	struct json_object *finding = parse(json, length);

	if (firings_take(json, length) && options->forward)
		options->forward(options->context, json, length);
	if (finding)
		take(report, finding, shown);
	json_object_put(finding);
}

void report_add_error(struct report *report, const struct finding *finding)
{
	struct finding own = *finding;

	/* It is not the one that a run inside this has found. */
	finding_distinguish(&own, sys_random());
	struct json_object *json = finding_to_json(
		&own, &(struct standing){ .severity = SEVERITY_ERROR, .count = 1, .revision = 1 });

	take(report, json, false);
	json_object_put(json);
}

void report_show_notes(struct report *report)
{
	console_show_notes(&report->console);
}

static int write_junit(struct report *report, const char *failure)
{
	struct junit_suite suite = { .command = report->options.command,
				     .duration = clock_now() - report->began,
				     .failure = failure };
	const struct known_finding *entry;

	check_write(report, report->options.junit,
		    report_file_restore(&report->junit, report->options.junit));
	FILE *stream = report_file_rewrite(&report->junit);

	if (!stream)
		return -errno;
	STAILQ_FOREACH(entry, &report->entries, link) {
		suite.findings++;
		suite.errors += entry->severity == SEVERITY_ERROR;
	}
	struct json_object *names = json_object_new_object();

	junit_begin(stream, &suite);
	STAILQ_FOREACH(entry, &report->entries, link) {
		struct json_object *finding = json_tokener_parse(entry->line ?: "");

		junit_add(stream, names, finding);
		json_object_put(finding);
	}
	junit_end(stream);
	json_object_put(names);
	bool failed = ferror(stream);

	return fclose(stream) || failed ? -(errno ?: EIO) : 0;
}

static void leave_alone(void *entry UNUSED)
{
}

int report_close(struct report *report, const char *failure)
{
	const struct report_options *options = &report->options;
	bool fails = false;

	if (failure)
		console_show_notes(&report->console);
	console_close(&report->console, options->path || options->junit
						? "the report has them all"
						: "--report FILE keeps them all");
	if (options->junit)
		check_write(report, options->junit, write_junit(report, failure));
	tdestroy(report->identities, leave_alone);
	for (struct known_finding *entry; (entry = STAILQ_FIRST(&report->entries)); free(entry)) {
		STAILQ_REMOVE_HEAD(&report->entries, link);
		fails |= entry->fails_the_run;
		if (report->file.is_stream && entry->line)
			check_write(report, options->path,
				    report_file_put(&report->file, NULL, NULL, entry->line));
		free(entry->line);
	}
	if (options->path) {
		check_write(report, options->path,
			    report_file_restore(&report->file, options->path));
		check_write(report, options->path, report_file_close(&report->file));
	}
	bool passes_unreported = report->write_failed && !failure;

	free(report);
	return fails ? EXIT_STRICT : passes_unreported ? EXIT_OURS : 0;
}

struct phrase report_word_ending(int status)
{
	if (WIFSIGNALED(status))
		return phrase("it died of signal %d (%s)", WTERMSIG(status),
			      strsignal(WTERMSIG(status)));
	return phrase("it exited with status %d", WEXITSTATUS(status));
}

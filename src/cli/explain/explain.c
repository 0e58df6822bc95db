/* softhca explain */
#include <errno.h>
#include <json.h>
#include <unistd.h>

#include "cli/explain/ids.h"
#include "cli/explain/inputs.h"
#include "cli/explain/progress_bar.h"
#include "cli/report/outputs.h"
#include "diagnosis/capture/openings.h"
#include "diagnosis/explanation/listing.h"
#include "diagnosis/explanation/page.h"
#include "diagnosis/explanation/terminal.h"
#include "diagnosis/journal/diagnose.h"
#include "os/file.h"

enum {
	FRAMES_PER_UPDATE = 256
};

/* By "-" or any other name, such as /dev/stdout. Nothing gets mixed in /dev/null. */
static bool page_takes_output(const struct options *options)
{
	struct stat page;

	if (is_dash(options->html))
		return true;
	return options->html && !stat(options->html, &page) && is_open_as(&page, STDOUT_FILENO) &&
	       (!S_ISCHR(page.st_mode) || isatty(STDOUT_FILENO));
}

/* With the page's name forgotten, as in `--html *.pcap`, a capture stands in its place. */
static int check_options(const struct options *options, const struct inputs *inputs,
			 struct reason *reason)
{
	if (options->calls && options->html)
		return reason_set(reason, -EINVAL, "--calls has no page; leave out --html");
	if (options->calls && !inputs->journals.count && !inputs->unreadable)
		return reason_set(
			reason, -EINVAL,
			"--calls needs journals, which `softhca observe --journal DIR` keeps");
	if (page_takes_output(options) && options->json)
		return reason_set(reason, -EINVAL, "--json and --html %s both need standard output",
				  options->html);
	if (!options->html || is_dash(options->html))
		return 0;
	const char *kind = inputs_kind_at(inputs, options->html);

	if (kind)
		return reason_set(reason, -EINVAL, "--html would overwrite the %s %s", kind,
				  options->html);
	/* The page is added to our own output, and replaces nothing there. */
	return page_takes_output(options) ? 0 : outputs_check_page(options->html, reason);
}

/* One file is open at a time. False when memory runs out. */
static bool read_journals(struct journal_set *set, struct inputs *inputs)
{
	struct progress_bar bar = progress_bar_start();
	int error = 0;

	bar.unit = "journal";
	for (size_t i = 0; i < inputs->journals.count && error != -ENOMEM; i++) {
		struct phrase problem = { 0 };

		error = journal_set_add(set, inputs->journals.all[i], &problem);
		if (error)
			inputs_refuse(inputs, inputs->journals.all[i], problem.text);
		progress_bar_update(&bar, i + 1, inputs->journals.count);
	}
	if (error != -ENOMEM)
		error = journal_set_diagnose(set, 0);
	progress_bar_erase(&bar);
	for (size_t i = 0; i < set->count; i++) {
		const struct journal *journal = set->journals[i];

		if (*journal->problem.text)
			inputs_refuse(inputs, journal->path, journal->problem.text);
	}
	return !error;
}

/* `openings` may be NULL. */
static void read_frames(struct reader *reader, struct trace *trace, struct openings *openings)
{
	struct progress_bar bar = progress_bar_start();
	const struct frame *frame;

	for (uint64_t count = 0; reader_next(reader, &frame) > 0; count++) {
		trace_feed(trace, frame);
		if (openings && !frame->is_tcp && !frame->signal)
			openings_feed(openings, frame);
		if (count % FRAMES_PER_UPDATE == 0) {
			struct reader_progress progress = reader_progress(reader);

			progress_bar_update(&bar, progress.done, progress.total);
		}
	}
	trace_finish(trace);
	progress_bar_erase(&bar);
}

static void say_remark(void *context UNUSED, const char *file, const char *text)
{
	say("%s%s%s", file ?: "", file ? ": " : "", text);
}

static void print_json(const struct explanation *explanation)
{
	explanation_give_remarks(explanation, say_remark, NULL);
	for (size_t i = 0; i < explanation->count; i++) {
		struct json_object *json = item_to_json(&explanation->items[i]);

		puts(finding_json_line(json));
		json_object_put(json);
	}
}

static bool save_page(const char *path, const struct explanation *explanation)
{
	FILE *stream = fopen(path, "we");

	if (stream) {
		page_write(stream, explanation);
		bool failed = ferror(stream);

		if (!fclose(stream) && !failed)
			return true;
	}
	say("cannot write %s: %s", path, strerror(errno));
	return false;
}

/* Returns false if the page could not be saved. */
static bool present(const struct options *options, const struct explanation *explanation)
{
	if (page_takes_output(options)) {
		page_write(stdout, explanation);
		return true;
	}
	/* The page comes first, so that a pager which quits early does not cost it. */
	bool saved = !options->html || save_page(options->html, explanation);

	if (options->json)
		print_json(explanation);
	else
		terminal_print(stdout, explanation);
	return saved;
}

static int out_of_memory(void)
{
	struct reason reason;

	reason_set_errno(&reason, -ENOMEM, "cannot explain");
	return fail(&reason);
}

static void say_remarks(const struct inputs *inputs)
{
	fflush(stdout);
	explanation_give_remarks(&(struct explanation){ .remarks = inputs->remarks }, say_remark,
				 NULL);
}

static int conclude(const struct options *options, const struct inputs *inputs,
		    struct explanation *explanation)
{
	int status = 0;

	if (!explanation->captures && !explanation->journals)
		say_remarks(inputs);
	else if (!explanation_add_up(explanation))
		status = out_of_memory();
	else if (!present(options, explanation))
		status = EXIT_OURS;
	else if (explanation->findings[SEVERITY_ERROR])
		status = EXIT_ERROR_FOUND;
	else if (explanation_is_partial(explanation))
		status = EXIT_UNREADABLE;
	/* These two forms have no last line of their own. */
	if (explanation_is_partial(explanation) && (options->json || page_takes_output(options))) {
		fflush(stdout);
		say("%s", explanation_conclusion(explanation).text);
	}
	explanation_free(explanation);
	/* An error found before a capture's damage stands. */
	if (status == EXIT_ERROR_FOUND && explanation->captures && !inputs->unreadable)
		return status;
	return explanation->unreadable ? EXIT_UNREADABLE : status;
}

static int explain_captures(const struct options *options, const struct inputs *inputs,
			    struct explanation explanation)
{
	size_t count = inputs->captures.count;
	struct reader *reader = reader_open((const char *const *)inputs->captures.all, count);
	struct trace *trace = trace_create(count);
	struct openings *openings = options->html ? openings_create() : NULL;
	int status;

	if (reader && trace && (openings || !options->html)) {
		read_frames(reader, trace, openings);
		struct account account = { reader, trace, .origin = trace_start(trace) };
		const char *error = reader_error(reader);

		account_add_up(&account);
		/* What came before the damage is still worth telling. */
		explanation.captures = !error || account.frames ? &account : NULL;
		explanation.openings = openings;
		explanation.unreadable += !!error;
		status = conclude(options, inputs, &explanation);
		fflush(stdout);
		if (error)
			say("%s", error);
	} else {
		status = out_of_memory();
	}
	openings_destroy(openings);
	if (trace)
		trace_destroy(trace);
	reader_close(reader);
	return status;
}

static int explain(const struct options *options, const struct inputs *inputs,
		   const struct journal_set *set)
{
	struct explanation explanation = { .journals = set->count ? set : NULL,
					   .unreadable = inputs->unreadable,
					   .remarks = inputs->remarks };

	return inputs->captures.count ? explain_captures(options, inputs, explanation)
				      : conclude(options, inputs, &explanation);
}

/* Each is read again, since a large set keeps only the ends of the rings. */
static int list_calls(const struct options *options, struct inputs *inputs,
		      const struct journal_set *set)
{
	bool has_room = true;

	for (size_t i = 0; i < set->count && has_room; i++) {
		const char *path = set->journals[i]->path;
		struct journal journal;

		if (i && !options->json)
			putchar('\n');
		if (journal_open(&journal, path, JOURNAL_WHOLE_RINGS))
			inputs_refuse(inputs, path, journal.problem.text);
		else
			has_room = listing_print(stdout, &journal, options->json);
		journal_close(&journal);
	}
	for (size_t i = 0; i < inputs->captures.count; i++)
		inputs_remark(inputs, inputs->captures.all[i], "left out, since it is no journal");
	say_remarks(inputs);
	return !has_room ? out_of_memory() : inputs->unreadable ? EXIT_UNREADABLE : 0;
}

static int explain_files(const struct options *options)
{
	struct journal_set set = { 0 };
	struct inputs inputs;
	struct reason reason;
	int status;

	if (inputs_find(&inputs, options->operands, &reason) ||
	    check_options(options, &inputs, &reason))
		status = fail(&reason);
	else if (!read_journals(&set, &inputs))
		status = out_of_memory();
	else if (options->calls)
		status = list_calls(options, &inputs, &set);
	else
		status = explain(options, &inputs, &set);
	journal_set_close(&set);
	inputs_free(&inputs);
	return status;
}

static int explain_main(const struct options *options)
{
	if (options->ids)
		return explain_ids_list(options);
	if (explain_ids_wanted(options->operands))
		return explain_ids(options);
	int status = explain_files(options);

	if (status == EXIT_UNREADABLE)
		explain_ids_hint(options->operands);
	return status;
}

const struct command explain_command = {
	.name = "explain",
	.operands = "FILE|DIR|ID...",
	.reads_files = true,
	.summary = "diagnose journals and packet captures, or describe a finding",
	.description =
		"Joins the journals that `softhca observe` kept on any number of hosts, and the\n"
		"InfiniBand, RoCE and iWARP packets in pcap or pcapng files, compressed or not,\n"
		"into one story. A folder stands for the journals and captures in it. `-`, or no\n"
		"name, is a capture on standard input. Exits 1 if a finding is an error, 2 if a\n"
		"file is unreadable or packets were left unread, 125 when softhca fails, and\n"
		"otherwise 0.\n"
		"\n"
		"Given only the ids of findings, such as psn-mismatch, it prints what the manual\n"
		"says of each. A file or folder of the same name wins over an id.",
	.options = { OPTION_CALLS, OPTION_JSON, OPTION_HTML, OPTION_IDS, OPTION_HELP },
	.main = explain_main,
};

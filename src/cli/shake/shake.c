/* softhca shake */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "card/wire/disturbance.h"
#include "cli/launch/child.h"
#include "cli/launch/hidden.h"
#include "cli/launch/injection.h"
#include "cli/report/capture.h"
#include "cli/report/outputs.h"
#include "cli/report/report.h"
#include "cli/run/run.h"
#include "cli/shake/inquiry.h"
#include "diagnosis/report/quantity.h"
#include "os/clock.h"
#include "os/sys.h"

#define DEFAULT_TIME_LIMIT (60 * SECOND)
#define LONGEST_TIME_LIMIT (1000 * 3600 * SECOND)
#define STALL_GRACE SECOND
/* Between two lines of progress, where a line cannot be drawn over. */
#define LOG_INTERVAL (5 * SECOND)

enum {
	DEFAULT_RUNS = 100,
	EXIT_RUN_FAILED = 1,
};

struct hunt {
	struct trial_plan plan;
	struct report *report;
	uint64_t runs;
	uint64_t passed;
	/* From --disturb, or 0 to let each seed choose. */
	uint32_t disturbances;
	struct adapters adapters;
	uint64_t longest_pass;
	/* The findings of the first run that passed with a warning, or NULL. */
	char *warnings;
	uint64_t start;
	uint64_t next_log;
};

static int parse_time_limit(uint64_t *limit, const char *text, struct reason *reason)
{
	static const struct {
		const char *name;
		uint64_t length;
	} units[] = {
		{ "", SECOND },	      { "ms", MILLISECOND },  { "s", SECOND },
		{ "m", 60 * SECOND }, { "min", 60 * SECOND }, { "h", 3600 * SECOND },
	};
	char *unit;
	double number = strtod(text, &unit);

	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		double length = number * (double)units[i].length;

		if (strcmp(unit, units[i].name) == 0 && length >= 1 &&
		    length <= (double)LONGEST_TIME_LIMIT) {
			*limit = (uint64_t)length;
			return 0;
		}
	}
	return reason_set(reason, -EINVAL,
			  "bad --timeout '%s': give a time, as in 500ms, 30s or 2m", text);
}

/* Finds whatever `run` would refuse, so that it does not count as a failure of the command. */
static int prepare(struct hunt *hunt, const struct options *options, struct reason *reason)
{
	struct report_options wanted;
	struct options of_run = *options;
	struct injection injection;
	struct choice choice;

	of_run.private_fabric = true;
	if (options->runs && (!settings_parse_number(options->runs, &hunt->runs) || !hunt->runs))
		return reason_set(reason, -EINVAL, "bad number of runs '%s': give 1 or more",
				  options->runs);
	if ((options->timeout &&
	     parse_time_limit(&hunt->plan.time_limit, options->timeout, reason)) ||
	    fabric_choose(&choice, &of_run, reason) ||
	    injection_choose(&injection, &of_run, &choice, reason) ||
	    report_choose(&wanted, options, reason))
		return -EINVAL;
	/* The run that failed is shown in any case. */
	wanted.verbosity = options->verbose;
	hunt->plan.seed = options->seed ? injection.seed : 1;
	hunt->disturbances = options->disturb ? injection.shake : 0;
	hunt->adapters = choice.settings.adapters;
	hunt->plan.traffic = mmap(NULL, sizeof(*hunt->plan.traffic), PROT_READ | PROT_WRITE,
				  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (hunt->plan.traffic == MAP_FAILED)
		return reason_set_errno(reason, -errno, "cannot count the runs' traffic");
	hunt->report = report_open(&wanted, reason);
	return hunt->report ? 0 : -EINVAL;
}

static bool draws_progress(const struct hunt *hunt)
{
	return !hunt->plan.options->quiet && !hunt->plan.options->verbose && isatty(STDERR_FILENO);
}

static void show_progress(struct hunt *hunt)
{
	const struct options *options = hunt->plan.options;
	struct phrase line = phrase("run %" PRIu64 " of %" PRIu64 ", seed %" PRIu64,
				    hunt->passed + 1, hunt->runs, hunt->plan.seed);

	if (draws_progress(hunt)) {
		fprintf(stderr, "\rsofthca: %s\033[K", line.text);
	} else if (options->verbose) {
		say("%s: %s", line.text,
		    injection_name_disturbances(hunt->plan.disturbances, ",").text);
	} else if (!options->quiet && clock_now() >= hunt->next_log) {
		say("%s", line.text);
		hunt->next_log = clock_now() + LOG_INTERVAL;
	}
}

static void note_pass(struct hunt *hunt, struct trial *trial)
{
	hunt->passed++;
	hunt->longest_pass = max_u64(hunt->longest_pass, trial->duration);
	if (trial->warned && !hunt->warnings) {
		hunt->warnings = trial->findings;
		trial->findings = NULL;
	}
}

/* Leaves the last run in `trial`. */
static int search(struct hunt *hunt, struct trial *trial, struct reason *reason)
{
	for (;; hunt->plan.seed++) {
		hunt->plan.disturbances =
			hunt->disturbances
				?: injection_disturbances(hunt->plan.seed, hunt->adapters.link);
		show_progress(hunt);
		int error = trial_run(trial, &hunt->plan, reason);

		if (error || trial->outcome != OUTCOME_PASSED)
			return error;
		note_pass(hunt, trial);
		if (hunt->passed == hunt->runs)
			return 0;
		trial_free(trial);
	}
}

static void show_output(const struct trial *trial)
{
	if (trial->output_skipped)
		say("the first %s of its output are left out",
		    quantity_bytes(trial->output_skipped).text);
	fwrite(trial->output, 1, trial->output_length, stderr);
	if (trial->output_length && trial->output[trial->output_length - 1] != '\n')
		fputc('\n', stderr);
}

static struct phrase describe_failure(const struct hunt *hunt, const struct trial *trial)
{
	struct phrase text;

	if (trial->outcome == OUTCOME_STALL)
		text = phrase("it stalled");
	else if (trial->outcome == OUTCOME_TIME_LIMIT)
		text = phrase("it reached the time limit of %s (--timeout)",
			      quantity_time(hunt->plan.time_limit).text);
	else
		text = report_word_ending(trial->status);
	if (*trial->error.text)
		APPEND(text.text, ", with the error %s", trial->error.text);
	return text;
}

/* `findings` are JSON lines, or NULL. Returns as report_close(), which it calls. */
static int close_report(struct hunt *hunt, const char *findings, const char *failure)
{
	for (const char *line = findings, *end; line && (end = strchr(line, '\n')); line = end + 1)
		report_take(hunt->report, line, end - line, false);
	int status = report_close(hunt->report, failure);

	if (hunt->plan.options->verbose)
		run_show_traffic(hunt->plan.traffic, &hunt->adapters);
	return status;
}

static void show_findings(struct hunt *hunt, const struct trial *trial)
{
	struct phrase failure = phrase("with seed %" PRIu64 ", %s", hunt->plan.seed,
				       describe_failure(hunt, trial).text);

	close_report(hunt, trial->findings, failure.text);
}

/* Whether the command never gets as far as doing anything, shaken or not. */
static bool cannot_start(const struct hunt *hunt, struct inquiry *inquiry)
{
	const struct trial *trial = inquiry->failure;
	int status = WIFEXITED(trial->status) ? WEXITSTATUS(trial->status) : 0;

	if (hunt->passed || trial->outcome != OUTCOME_STATUS || *trial->error.text ||
	    status < EXIT_OURS || status > EXIT_NOT_FOUND)
		return false;
	/* A rerun writes no capture, so it cannot show that the file is at fault. */
	return (status == EXIT_OURS && hunt->plan.options->pcap) || inquiry_fails_plainly(inquiry);
}

static int die_of(int number)
{
	return child_mirror_end(&(struct child){ .status = W_EXITCODE(0, number) });
}

static int explain_failure(struct hunt *hunt, const struct trial *trial)
{
	struct inquiry inquiry = { .plan = hunt->plan,
				   .failure = trial,
				   .longest_pass = hunt->longest_pass };

	if (cannot_start(hunt, &inquiry)) {
		show_output(trial);
		show_findings(hunt, trial);
		return WEXITSTATUS(trial->status);
	}
	say("run %" PRIu64 " of %" PRIu64 " failed, with seed %" PRIu64 ": %s", hunt->passed + 1,
	    hunt->runs, hunt->plan.seed, describe_failure(hunt, trial).text);
	show_output(trial);
	show_findings(hunt, trial);
	if (!hunt->plan.options->quiet)
		say("running that seed again, to find the cause");
	inquiry_find_cause(&inquiry);
	inquiry_measure_replay(&inquiry);
	if (inquiry.interrupted_by)
		return die_of(inquiry.interrupted_by);
	if (inquiry.error)
		say("%s", inquiry.reason.text);
	return EXIT_RUN_FAILED;
}

static int conclude(struct hunt *hunt, const struct trial *trial)
{
	if (trial->interrupted_by) {
		struct phrase failure =
			phrase("interrupted; %s had passed", quantity_of(hunt->passed, "run").text);

		close_report(hunt, hunt->warnings, failure.text);
		say("%s", failure.text);
		return die_of(trial->interrupted_by);
	}
	if (trial->outcome != OUTCOME_PASSED)
		return explain_failure(hunt, trial);
	int status = close_report(hunt, hunt->warnings ?: trial->findings, NULL);

	if (!hunt->plan.options->quiet)
		say("%s passed in %s, with seeds %" PRIu64 " to %" PRIu64,
		    quantity_of(hunt->runs, "run").text,
		    quantity_time(clock_now() - hunt->start).text,
		    hunt->plan.seed - (hunt->runs - 1), hunt->plan.seed);
	return status == EXIT_OURS ? status : 0;
}

static int hunt_races(const struct options *options)
{
	struct hunt hunt = {
		.plan = { .options = options,
			  .time_limit = DEFAULT_TIME_LIMIT,
			  .stall_grace = STALL_GRACE },
		.runs = DEFAULT_RUNS,
		.start = clock_now(),
	};
	struct reason reason;
	struct trial trial;

	if (prepare(&hunt, options, &reason))
		return fail(&reason);
	hidden_warn(options->operands[0], "see no adapter, so nothing is shaken");
	int error = search(&hunt, &trial, &reason);
	int status;

	if (draws_progress(&hunt))
		fputs("\r\033[K", stderr);
	if (error && error != -EINTR) {
		report_close(hunt.report, reason.text);
		status = fail(&reason);
	} else {
		status = conclude(&hunt, &trial);
	}
	trial_free(&trial);
	free(hunt.warnings);
	return status;
}

static int copy_to_output(int file)
{
	char bytes[4096];

	for (ssize_t length; (length = read(file, bytes, sizeof(bytes))) > 0;)
		fwrite(bytes, 1, length, stdout);
	return fflush(stdout) || ferror(stdout) ? -errno : 0;
}

/* Each run replaces the capture of the one before, which a pipe does not allow. */
static int shake_main(const struct options *options)
{
	if (!options->pcap || !capture_is_standard_output(options->pcap))
		return hunt_races(options);
	struct options spooled = *options;
	struct reason reason;

	if (outputs_check(options, &reason))
		return fail(&reason);
	int spool = memfd_create("capture", MFD_CLOEXEC);
	struct phrase path = phrase("/proc/self/fd/%d", spool);

	spooled.pcap = path.text;
	int status = spool < 0 ? 0 : hunt_races(&spooled);
	int error = spool < 0 ? -errno : copy_to_output(spool);

	sys_close(spool);
	if (!error)
		return status;
	reason_set_errno(&reason, error, "cannot write the capture %s", options->pcap);
	return fail(&reason);
}

const struct command shake_command = {
	.name = "shake",
	.operands = "COMMAND...",
	.summary = "hunt races: run a program under one unlucky timing after another",
	.description =
		"Runs COMMAND as `run --private --shake` does, with seed 1 (or --seed), then the\n"
		"next, until a run exits non-zero, gets an error finding, stalls or takes too "
		"long.\n"
		"Shows that run, the disturbance that exposed it, and how to replay it. COMMAND\n"
		"must start every side of the test. Exits 1 if a run failed and 0 if none did, or\n"
		"125, 126 or 127 as `run` does. --private, --shake and --strict are implied.\n"
		"Each output file holds one run: the one that failed, if any did.",
	.options = { OPTION_RUNS,    OPTION_TIMEOUT, OPTION_SEED,	    OPTION_DISTURB,
		     OPTION_FAULT,   OPTION_NODE,    OPTION_LINK,	    OPTION_NET,
		     OPTION_PROFILE, OPTION_MTU,     OPTION_NAME,	    OPTION_REPORT,
		     OPTION_JUNIT,   OPTION_PCAP,    OPTION_EXPECT_TRAFFIC, OPTION_DENY,
		     OPTION_ALLOW,   OPTION_DEBUG,   OPTION_PRIVATE,	    OPTION_SHAKE,
		     OPTION_STRICT,  OPTION_VERBOSE, OPTION_QUIET,	    OPTION_HELP },
	.main = shake_main,
};

#include "cli/shake/trial.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <json.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/launch/injection.h"
#include "cli/report/firings.h"
#include "cli/shake/keeper.h"
#include "diagnosis/report/finding.h"
#include "os/clock.h"
#include "os/sys.h"

#define LOOK_INTERVAL (50 * MILLISECOND)
/* When this is full, its older half goes. */
#define OUTPUT_ROOM (2 * MIB)

struct watch {
	const struct trial_plan *plan;
	pid_t keeper;
	int signals;
	int output[2];
	int report;
	int firings;
	uint64_t start;
	uint64_t next_look;
	/* 0 while no stall is open. */
	uint64_t stalled_since;
	bool ending;
};

/* Returns false once there is nothing to read. */
static bool read_output(struct trial *trial, int output)
{
	if (trial->output_length == OUTPUT_ROOM) {
		trial->output_length = OUTPUT_ROOM / 2;
		trial->output_skipped += OUTPUT_ROOM / 2;
		memcpy(trial->output, trial->output + OUTPUT_ROOM / 2, OUTPUT_ROOM / 2);
	}
	ssize_t length = read(output, trial->output + trial->output_length,
			      OUTPUT_ROOM - trial->output_length);

	if (length > 0)
		trial->output_length += length;
	return length > 0;
}

static char *read_report(int report)
{
	struct stat status;
	char *text = fstat(report, &status) ? NULL : calloc(1, status.st_size + 1);

	if (text && pread(report, text, status.st_size, 0) < 0)
		*text = '\0';
	return text;
}

/* Notes the first error among the findings so far. Returns whether a stall is open. */
static bool read_findings(struct trial *trial, int report)
{
	bool stalled = false;

	free(trial->findings);
	trial->findings = read_report(report);
	trial->error = (struct phrase){ 0 };
	for (const char *line = trial->findings, *end; line && (end = strchr(line, '\n'));
	     line = end + 1) {
		char *text = strndup(line, end - line);
		struct json_object *finding = text ? json_tokener_parse(text) : NULL;
		int severity = severity_parse(finding_json_text(finding, "severity"));

		trial->warned |= severity == SEVERITY_WARNING;
		if (severity == SEVERITY_ERROR) {
			stalled |= finding_json_number(finding, "stalled") != 0;
			if (!*trial->error.text)
				trial->error = phrase("%s", finding_json_text(finding, "id"));
		}
		json_object_put(finding);
		free(text);
	}
	return stalled;
}

static void end_early(struct watch *watch)
{
	watch->ending = true;
	kill(watch->keeper, SIGTERM);
}

static void look(struct trial *trial, struct watch *watch, uint64_t now)
{
	watch->next_look = now + LOOK_INTERVAL;
	watch->stalled_since =
		read_findings(trial, watch->report) ? watch->stalled_since ?: now : 0;
	if (watch->stalled_since && now - watch->stalled_since >= watch->plan->stall_grace)
		trial->outcome = OUTCOME_STALL;
	else if (now - watch->start >= watch->plan->time_limit)
		trial->outcome = OUTCOME_TIME_LIMIT;
	else
		return;
	end_early(watch);
}

static void take_signals(struct trial *trial, struct watch *watch)
{
	struct signalfd_siginfo info;

	while (read(watch->signals, &info, sizeof(info)) == sizeof(info)) {
		if (info.ssi_signo == SIGCHLD)
			continue;
		trial->interrupted_by = (int)info.ssi_signo;
		end_early(watch);
	}
}

static void follow(struct trial *trial, struct watch *watch)
{
	struct pollfd sources[] = { { watch->signals, POLLIN, 0 },
				    { watch->output[0], POLLIN, 0 } };

	while (waitpid(watch->keeper, &trial->status, WNOHANG) == 0) {
		uint64_t now = clock_now();

		if (!watch->ending && now >= watch->next_look)
			look(trial, watch, now);
		poll(sources, ARRAY_SIZE(sources), LOOK_INTERVAL / MILLISECOND);
		take_signals(trial, watch);
		read_output(trial, watch->output[0]);
	}
	trial->duration = clock_now() - watch->start;
	for (uint64_t end = clock_now() + SECOND;
	     read_output(trial, watch->output[0]) && clock_now() < end;)
		continue;
}

static void judge(struct trial *trial, const struct watch *watch)
{
	struct phrase before_the_end = trial->error;
	char *firings = read_report(watch->firings);

	trial->firings = firings_parse(firings);
	free(firings);
	read_findings(trial, watch->report);
	if (watch->ending)
		trial->error = before_the_end;
	else if (trial->status)
		trial->outcome = OUTCOME_STATUS;
	else if (*trial->error.text)
		trial->outcome = OUTCOME_FINDING;
}

static pid_t start(const struct watch *watch, const sigset_t *mask)
{
	const struct trial_plan *plan = watch->plan;
	struct phrase report = phrase("/proc/self/fd/%d", watch->report);
	struct phrase seed = phrase("%" PRIu64, plan->seed);
	struct phrase disturbances = injection_name_disturbances(plan->disturbances, ",");
	struct options options = *plan->options;

	options.private_fabric = true;
	options.report = report.text;
	options.seed = seed.text;
	options.disturb = plan->disturbances ? disturbances.text : NULL;
	options.quiet = true;
	options.shake = false;
	options.verbose = false;
	options.junit = NULL;
	options.is_trial = true;
	options.traffic = plan->is_rerun ? NULL : plan->traffic;
	/* A run around us may be shaken, but a plain run must be plain. */
	unsetenv("SOFTHCA_SHAKE");
	if (plan->is_rerun) {
		options.pcap = NULL;
		unsetenv("SOFTHCA_RUN");
	}
	return keeper_start(&options, watch->output[1], mask);
}

/* One that we were told to ignore, as by nohup, stays ignored. */
static void choose_signals(sigset_t *set)
{
	static const int numbers[] = { SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT };
	struct sigaction action;

	signal(SIGCHLD, SIG_DFL);
	sigemptyset(set);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (!sigaction(numbers[i], NULL, &action) && action.sa_handler != SIG_IGN)
			sigaddset(set, numbers[i]);
}

/* We keep the writing end of the pipe too, so that poll() never sees its end. */
static int open_watch(struct watch *watch, const sigset_t *signals)
{
	watch->signals = signalfd(-1, signals, SFD_CLOEXEC | SFD_NONBLOCK);
	if (watch->signals < 0)
		return -errno;
	watch->firings = firings_open();
	if (watch->firings < 0)
		return watch->firings;
	watch->report = memfd_create("findings", MFD_CLOEXEC);
	if (watch->report < 0 || pipe2(watch->output, O_CLOEXEC) ||
	    fcntl(watch->output[0], F_SETFL, O_NONBLOCK))
		return -errno;
	return 0;
}

int trial_run(struct trial *trial, const struct trial_plan *plan, struct reason *reason)
{
	struct watch watch = {
		.plan = plan, .signals = -1, .output = { -1, -1 }, .report = -1, .firings = -1
	};
	sigset_t signals, mask;

	*trial = (struct trial){ .output = malloc(OUTPUT_ROOM) };
	choose_signals(&signals);
	sigprocmask(SIG_BLOCK, &signals, &mask);
	int error = trial->output ? open_watch(&watch, &signals) : -ENOMEM;

	watch.start = clock_now();
	watch.keeper = error ?: start(&watch, &mask);
	if (watch.keeper > 0) {
		follow(trial, &watch);
		judge(trial, &watch);
	}
	sys_close(watch.signals);
	sys_close(watch.report);
	sys_close(watch.firings);
	sys_close(watch.output[0]);
	sys_close(watch.output[1]);
	sigprocmask(SIG_SETMASK, &mask, NULL);
	if (watch.keeper < 0)
		return reason_set_errno(reason, watch.keeper, "cannot start a run");
	return trial->interrupted_by ? -EINTR : 0;
}

void trial_free(struct trial *trial)
{
	free(trial->findings);
	free(trial->output);
	json_object_put(trial->firings);
	trial->firings = NULL;
	trial->findings = NULL;
	trial->output = NULL;
}

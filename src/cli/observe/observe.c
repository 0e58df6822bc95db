/* softhca observe */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/launch/hidden.h"
#include "cli/observe/watcher.h"
#include "cli/report/outputs.h"
#include "observer/format/journal.h"
#include "rpc/connect_run.h"

/* As mkdir -p. Every rank of a job may be doing the same. */
static int make_folders(const char *given)
{
	char path[PATH_MAX];

	if (snprintf(path, sizeof(path), "%s/", given) >= (int)sizeof(path))
		return -ENAMETOOLONG;
	for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		if (access(path, F_OK) && mkdir(path, 0777) && errno != EEXIST)
			return -errno;
	}
	return 0;
}

/* An observation around this one may keep journals, and then wants ours too. */
static const char *inherited_folder(void)
{
	const char *journals = getenv(JOURNAL_VARIABLE);
	const char *observation = getenv(JOURNAL_LINKS_VARIABLE);

	return journals && observation && strcmp(journals, observation) != 0 ? journals : NULL;
}

static int prepare_folder(char *path, const char *given, struct reason *reason)
{
	struct stat status;
	int error = make_folders(given);

	if (!error && (!realpath(given, path) || stat(path, &status)))
		error = -errno;
	else if (!error && !S_ISDIR(status.st_mode))
		error = -ENOTDIR;
	if (!error && faccessat(AT_FDCWD, path, W_OK | X_OK, AT_EACCESS))
		error = -errno;
	return error ? reason_set_errno(reason, error, "cannot keep journals in %s", given) : 0;
}

static void warn(const struct options *options, const struct watcher *watcher)
{
	if (options->quiet)
		return;
	if (!watcher->has_devices)
		say("this machine has no RDMA device, so there may be nothing to observe; "
		    "`softhca run` supplies one");
	hidden_warn(options->operands[0], "not be observed");
}

static int start_command(struct child *child, const struct options *options, const char *journals,
			 const struct watcher *watcher, struct reason *reason)
{
	const char *own = watcher->observation.path;
	struct environment environment;
	int error = environment_build_observed(&environment, journals ?: own, own, reason);

	if (error)
		return error;
	outputs_make_way(options);
	warn(options, watcher);
	hidden_announce_command(rpc_name_observation(own), options->operands[0]);
	error = child_start(child, options->operands, &environment, NULL, reason);
	environment_free(&environment);
	return error;
}

static int observe_main(const struct options *options)
{
	const char *given = options->journal ?: inherited_folder();
	struct report_options wanted;
	struct watcher watcher;
	char folder[PATH_MAX];
	struct reason reason;
	struct child child;

	if (report_choose(&wanted, options, &reason) ||
	    (given && prepare_folder(folder, given, &reason)) ||
	    watcher_start(&watcher, &wanted, given, &reason))
		return fail(&reason);
	if (start_command(&child, options, given ? folder : NULL, &watcher, &reason)) {
		watcher_abandon(&watcher);
		return fail(&reason);
	}
	int result = watcher_serve(&watcher, &child);

	if (result > 0)
		return result;
	if (result < 0 && (options->strict || options->expect_traffic || options->denied.count))
		return EXIT_OURS;
	return child_mirror_end(&child);
}

const struct command observe_command = {
	.name = "observe",
	.operands = "COMMAND...",
	.summary = "diagnose a program on the machine's real adapters",
	.description =
		"Runs COMMAND, and its children, on the machine's own RDMA devices, and explains\n"
		"on stderr what goes wrong. It changes no call's result. Where both ends of a\n"
		"connection are observed on this host, it names the cause; across hosts, give the\n"
		"journals to `softhca explain`. Exits as COMMAND does, or with 125 when softhca\n"
		"fails, 126 when COMMAND cannot be run, and 127 when it is not found.",
	.options = { OPTION_JOURNAL, OPTION_REPORT, OPTION_JUNIT, OPTION_STRICT,
		     OPTION_EXPECT_TRAFFIC, OPTION_DENY, OPTION_ALLOW, OPTION_VERBOSE, OPTION_QUIET,
		     OPTION_HELP },
	.main = observe_main,
};

/*
 * The watcher does all of an observation's work, in a process of its own. So nothing that it does
 * holds up a signal for the command, its death is not the command's, and it clears up after an
 * `observe` that is killed. It is nobody's child, and has a session of its own.
 */
#pragma once

#include "cli/launch/child.h"
#include "cli/observe/observation.h"
#include "cli/report/report.h"

/* As `observe` sees it. */
struct watcher {
	struct observation observation;
	int lock;
	/* -1 once it has gone. */
	int socket;
	bool has_devices;
};

/* Begins the observation, and opens the report. Returns 0, or a negative errno with a reason. */
int watcher_start(struct watcher *watcher, const struct report_options *report, bool keeps_journals,
		  struct reason *reason);

/*
 * Each ends the observation: after the command has ended, or when there will be none. The first
 * returns as report_close(), or -1 if the watcher has failed, which the user has been told.
 */
int watcher_serve(struct watcher *watcher, struct child *child);
void watcher_abandon(struct watcher *watcher);

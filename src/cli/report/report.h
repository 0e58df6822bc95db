/*
 * Where a run's findings end up: on stderr, in the report files, and with the run around it.
 * A finding may arrive many times, revised or through several inner runs; it is told once.
 */
#pragma once

#include "cli/report/gate.h"

struct report_options {
	/* The files of --report and --junit, or NULL; and the command, which names the second. */
	const char *path;
	const char *junit;
	char **command;
	/* -1 prints nothing, 0 errors and warnings, 1 notes too. */
	int verbosity;
	struct gate gate;
	bool strict;
	bool expects_traffic;
	/* It wants to hear what was never destroyed, for itself or for a command around it. */
	bool lists_leftovers;
	/* If set, gets every finding and revision, after the gate has judged it. */
	void (*forward)(void *context, const char *json, size_t length);
	void *context;
};

/*
 * All but `forward`, from the command line. It checks the output files, and tells the commands
 * inside what they must look for. Returns 0, or a negative errno with a reason.
 */
int report_choose(struct report_options *chosen, const struct options *options,
		  struct reason *reason);

/* NULL, with a reason, for a file that cannot be written. */
struct report *report_open(const struct report_options *options, struct reason *reason);

/* From now on, leaves out what another run of this fabric has printed to the same place. */
void report_share_with(struct report *report, const char *directory);

/* The same with a ledger of the caller's choice (printed.h), which the report then owns. */
void report_use_ledger(struct report *report, int ledger);

/* `shown`: an inner run has dealt with printing it. */
void report_take(struct report *report, const char *json, size_t length, bool shown);
/* An error that the caller has found itself. */
void report_add_error(struct report *report, const struct finding *finding);

/* Prints the notes that have been held back so far, unless the run is quiet. */
void report_show_notes(struct report *report);

/*
 * Prints what was held back, if the rules say so, and frees. `failure` says how the command failed,
 * or is NULL. Returns the exit status that takes the place of the command's, or 0: EXIT_STRICT for
 * the findings, or EXIT_OURS if only a report's file has failed.
 */
int report_close(struct report *report, const char *failure);

/* "it exited with status 1", for a status from waitpid(). */
struct phrase report_word_ending(int status);

/*
 * From an observation's journals to its report, again and again. The siblings' journals are read
 * too, if they are few or something has gone wrong, and a sibling that a finding names is nudged
 * to look for itself.
 */
#pragma once

#include <stdio.h>

#include "cli/observe/journals.h"
#include "cli/observe/processes.h"
#include "cli/observe/unread.h"
#include "cli/observe/usage.h"
#include "cli/report/report.h"

struct inquiry {
	const struct observation *observation;
	struct processes processes;
	struct journals journals;
	struct report *report;
	struct report_options options;
	struct observed_usage usage;
	struct unread_journals unread;
	/* The OBSERVATION_FINDINGS of the observation around this one, or -1; our own, or NULL. */
	int outer_findings;
	FILE *inner_findings;
	/* Where programs are announced (hidden.h), or negative. */
	int listener;
	/* From a finding's identity to what was last told of it. */
	void *told;
	/* Something has failed, here or at a sibling, so all their journals are wanted. */
	bool troubled;
	/* The siblings' journals are too many to read without a cause. */
	bool narrow;
	bool has_stall;
	/* As of the last look: how many requests had failed, and how many had completed. */
	uint64_t failures;
	uint64_t completions;
	/* Times. Until `settled`, a journal that stays the same may yet prove a stall. */
	uint64_t next_look;
	uint64_t next_upkeep;
	uint64_t settled;
	uint64_t hurried_until;
};

/* Returns 0, or a negative errno with a reason. The inquiry must stay in its place. */
int inquiry_open(struct inquiry *inquiry, const struct observation *observation,
		 const struct report_options *report, bool keeps_journals, struct reason *reason);

/* Call it a few times a second. It does what is due, within a small share of a processor. */
void inquiry_attend(struct inquiry *inquiry);
/* Tells what the threads wait for, and the notes that were held back. */
void inquiry_interrupt(struct inquiry *inquiry);
/* `status` is the command's, as from waitpid(). Returns as report_close(). */
int inquiry_close(struct inquiry *inquiry, int status);

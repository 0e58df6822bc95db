/* One run of `softhca shake`: a `softhca run` on a private fabric, watched, and judged. */
#pragma once

#include "cli/command/command.h"
#include "diagnosis/report/text.h"

enum outcome {
	OUTCOME_PASSED,
	OUTCOME_STATUS,
	OUTCOME_FINDING,
	OUTCOME_STALL,
	OUTCOME_TIME_LIMIT,
};

struct trial_plan {
	/* As for `run`. The trial sees to the fabric, the report and the verbosity. */
	const struct options *options;
	uint64_t seed;
	/* With none, it is a plain run. */
	uint32_t disturbances;
	uint64_t time_limit;
	/* How long a stall may still last once it has been reported. */
	uint64_t stall_grace;
	/* It repeats another: it writes no capture, and tells no run around us of its findings. */
	bool is_rerun;
	/* Shared memory, where the traffic of all but reruns is summed up. */
	struct usage *traffic;
};

struct trial {
	enum outcome outcome;
	/* From waitpid(). */
	int status;
	/* The id of the first error finding, or empty. */
	struct phrase error;
	bool warned;
	uint64_t duration;
	/* JSON lines, or NULL. */
	char *findings;
	/* As firings_parse() gives them, or NULL. */
	struct json_object *firings;
	/* The end of what it wrote to stdout and stderr, and how many bytes came before that. */
	char *output;
	size_t output_length;
	uint64_t output_skipped;
	/* The signal that asked us to go meanwhile, or 0. */
	int interrupted_by;
};

/*
 * Returns once every process of the run has gone: 0, -EINTR, or another negative errno with a
 * reason. The trial needs trial_free() in each case.
 */
int trial_run(struct trial *trial, const struct trial_plan *plan, struct reason *reason);
void trial_free(struct trial *trial);

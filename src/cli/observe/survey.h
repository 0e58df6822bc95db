/* What `why` and `status` show of the processes under this user's `softhca observe` commands. */
#pragma once

#include "cli/observe/status.h"

/* The observations that have a journal. */
struct observed_survey {
	size_t count;
	struct observed_status *all;
	/* These belong to the module. */
	struct observations list;
	struct observed_group *groups;
	size_t group_count;
};

/*
 * `fabric` is the directory of the one fabric that is meant, and then only observations inside its
 * runs count; or empty for all.
 */

/*
 * An array of findings as in a report, for the caller to own; or NULL if no observation has a
 * journal. It watches for long enough to tell a stall.
 */
struct json_object *observed_findings(const char *fabric);

/* False when memory runs out. Free it in either case. */
bool observed_survey_take(struct observed_survey *survey, const char *fabric);
void observed_survey_free(struct observed_survey *survey);

/* An observation's journals that were never made, or went before they were read to their end. */
#pragma once

#include "cli/observe/processes.h"
#include "diagnosis/journal/set.h"
#include "diagnosis/report/finding.h"

/* All zero while there is none. */
struct unread_journals {
	size_t count;
	struct phrase first;
};

/* Of the processes that have ended. The set must have been brought up to date since. */
void unread_count_ended(struct unread_journals *unread, struct processes *processes,
			const struct journal_set *set);

/* At the end, with those of the processes that go on. False if all were read. */
bool unread_diagnose(struct finding *finding, struct unread_journals *unread,
		     const struct processes *processes, const char *command);

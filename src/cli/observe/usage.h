/* How far an observation's programs have used the adapters, as far as that can be seen. */
#pragma once

#include "cli/observe/observation.h"
#include "diagnosis/journal/set.h"
#include "diagnosis/rules/shortcomings.h"

struct observed_usage {
	struct adapter_use use;
	/* A message was received, or a send was posted that is not known to have stayed here. */
	bool has_traffic;
	/* The same in a process that runs, whose send may yet prove to have stayed. */
	bool is_sending;
	/* There is a connection whose traffic would show in no call. */
	bool may_have_traffic;
};

/* Adds what the set shows, as of its last diagnosis. */
void observed_usage_update(struct observed_usage *usage, const struct journal_set *set,
			   const struct observation *observation);

/* At the end: adds what inner observations have used, and tells the outer one, if there is one. */
void observed_usage_finish(struct observed_usage *usage, const struct observation *observation);

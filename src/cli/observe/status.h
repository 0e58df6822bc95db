/* One observation, as `softhca status --json` shows it (docs/reference/status.md), row by row. */
#pragma once

#include <stdio.h>

#include "cli/observe/journals.h"

struct observed_status {
	/* It has been diagnosed, and holds the siblings' journals too. */
	const struct journal_set *set;
	const struct observation *observation;
};

/* Each row of the table that has this name in the JSON. A row lasts only for the call. */
void observed_status_visit(const struct observed_status *status, const char *table,
			   void (*visit)(struct json_object *row, void *context), void *context);
/* False if a row is missing, for lack of memory. */
bool observed_status_write(FILE *stream, const struct observed_status *status);

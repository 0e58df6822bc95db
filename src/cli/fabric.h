/* Which fabric and adapters a command means: its options, else what it inherits, else defaults. */
#pragma once

#include "cli/command.h"

struct choice {
	/* With no run: a command that is one fills that in. */
	struct settings settings;
	/* The run around this command, or 0, and whether that is on the same fabric. */
	uint64_t outer_run;
	bool same_fabric;
};

/* Checks that the fabric is usable, but creates nothing. Returns 0, or an error with a reason. */
int fabric_choose(struct choice *choice, const struct options *options, struct reason *reason);

typedef void fabric_visitor(const char *directory, void *context);

/*
 * Shows the directory of each fabric of this user's that may have an agent, some more than once:
 * those with a name, and any other whose agent listens in this network namespace.
 */
void fabric_visit_all(fabric_visitor *visit, void *context);

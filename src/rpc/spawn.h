/* Starting an agent, such that a user's process cannot tell: no signal, zombie or fork handler. */
#pragma once

#include "rpc/settings.h"

/* The option of `softhca agent` that names the pipe on which its starter waits. */
#define SPAWN_OPTION "detach"

/* What the agent writes to that pipe, in one piece. */
struct spawn_outcome {
	/* 0 once an agent listens, this one or another; else a negative errno. */
	int32_t status;
	struct reason reason;
};

/* Returns 0 once an agent listens, or a negative errno with a reason. */
int rpc_spawn_agent(const struct settings *settings, struct reason *reason);

/* The agent, as a process. */
#pragma once

#include "support/fixture.h"

pid_t agent_of(const struct ibv_context *context);

/* The agent, as a process. */
#pragma once

#include "support/fixture.h"

pid_t agent_of(const struct ibv_context *context);
/* From a line of /proc/PID/status, such as "RssAnon:". Sizes are in KiB. */
long status_number(pid_t pid, const char *field);

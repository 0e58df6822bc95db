/* The agent, as a process. */
#pragma once

#include "support/fixture.h"

pid_t agent_of(const struct ibv_context *context);
/* `field` is a line of /proc/PID/status, such as "RssAnon:". */
long resident_kib(pid_t pid, const char *field);

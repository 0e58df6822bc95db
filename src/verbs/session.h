/* This process's connection to its fabric, made when a device is first asked for. */
#pragma once

#include "rpc/protocol.h"

/* Whether the environment names a fabric. Touches nothing else. */
bool session_configured(void);

/*
 * The directory that stands for "/" in the device's paths, such as /sys/class/infiniband.
 * Joins the fabric if need be; NULL when that fails, after saying why once on stderr.
 */
const char *session_root(void);

/* One call to the agent, from any thread. `reply` may be NULL. -EIO once the agent is gone. */
int session_call(const struct rpc_message *request, struct rpc_message *reply);

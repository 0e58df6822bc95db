/* Pulls and plugs the nodes' cables. */
#pragma once

#include "agent/clients.h"

/* Answers RPC_PORT. */
void port_answer(struct client *client, const struct rpc_message *request);

/*
 * Requests that reach another make of adapter just before its listener; agent/cma_early.h says how
 * that comes about. Such a peer refuses at once, so it is this end that tries again for a while.
 */
#pragma once

#include "agent/cma.h"

/* After a request has been sent. Does nothing for a peer in this fabric. */
void redial_remember(struct cma_id *id, const struct rdma_ucm_conn_param *parameters);

/* For a rejection with reason 8. True if the request will be sent again. */
bool redial_later(struct cma_id *id);

void redial_forget(struct cma_id *id);

/* What `softhca run` and `softhca cluster` share: all but the choice of fabric and nodes. */
#pragma once

#include "cli/fabrics/fabric.h"
#include "rpc/usage.h"

/* Returns the exit status. */
int run_chosen(const struct options *options, struct choice *choice);

/* A line for each of these adapters, and for any other node that has had traffic. */
void run_show_traffic(const struct usage *usage, const struct adapters *adapters);

/* What a child needs to keep the adapter. */
#include "exec/preload.h"

#include <stdlib.h>

#include "exec/variables.h"
#include "rpc/connect_run.h"
#include "rpc/loader.h"

const struct preload preload = {
	.name = ADAPTER_LIBRARY,
	.variables = (const char *const[]){ "SOFTHCA_PROGRAM", "SOFTHCA_FABRIC", "SOFTHCA_NODES",
					    "SOFTHCA_LINK", "SOFTHCA_NET", "SOFTHCA_PROFILE",
					    "SOFTHCA_MTU", "SOFTHCA_NAMES", "SOFTHCA_DEBUG",
					    "SOFTHCA_RUN", "SOFTHCA_SEED", "SOFTHCA_SHAKE",
					    "SOFTHCA_FAULTS", LEFTOVERS_VARIABLE, NULL },
};

void preload_announce(char *const *environment, const char *path)
{
	uint64_t run = strtoull(variables_find(environment, "SOFTHCA_RUN") ?: "0", NULL, 16);

	if (run)
		rpc_announce_program(run, variables_find(environment, "SOFTHCA_FABRIC"), path,
				     false);
}

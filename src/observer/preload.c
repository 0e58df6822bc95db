/* What a child needs to stay observed. */
#include "exec/preload.h"

#include "exec/variables.h"
#include "observer/format/journal.h"
#include "rpc/connect_run.h"
#include "rpc/loader.h"

const struct preload preload = {
	.name = OBSERVER_LIBRARY,
	.variables = (const char *const[]){ JOURNAL_LINKS_VARIABLE, JOURNAL_VARIABLE,
					    LEFTOVERS_VARIABLE, NULL },
};

void preload_announce(char *const *environment, const char *path)
{
	const char *observation = variables_find(environment, JOURNAL_LINKS_VARIABLE);

	if (observation)
		rpc_announce_program(rpc_name_observation(observation), NULL, path, false);
}

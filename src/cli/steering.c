#include "cli/steering.h"

#include <errno.h>

#include "rpc/connect.h"

int steering_connect(const struct choice *choice, struct reason *reason)
{
	struct rpc_hello hello = { .adapters = choice->settings.adapters };
	struct rpc_message greeting = { .op = RPC_HELLO_TOOL,
					.body = &hello,
					.length = sizeof(hello) };

	/* The run around us has no nodes until something asks for them. */
	if (choice->same_fabric)
		rpc_wake_run(choice->outer_run);
	else
		rpc_invite_runs(choice->settings.directory, 0);
	int agent = rpc_connect(&choice->settings, false, &greeting, NULL, reason);

	if (agent != -ENOENT)
		return agent;
	return reason_set(reason, agent,
			  "no device is in use on the fabric %s; use this command inside a "
			  "`softhca run`, or name its --fabric or --link",
			  choice->settings.directory);
}

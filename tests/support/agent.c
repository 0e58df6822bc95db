#include "support/agent.h"

#include <sys/socket.h>

pid_t agent_of(const struct ibv_context *context)
{
	struct ucred agent;
	socklen_t size = sizeof(agent);

	assert_int_equal(getsockopt(context->async_fd, SOL_SOCKET, SO_PEERCRED, &agent, &size), 0);
	return agent.pid;
}

#include "support/agent.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

pid_t agent_of(const struct ibv_context *context)
{
	struct ucred agent;
	socklen_t size = sizeof(agent);

	assert_int_equal(getsockopt(context->async_fd, SOL_SOCKET, SO_PEERCRED, &agent, &size), 0);
	return agent.pid;
}

long status_number(pid_t pid, const char *field)
{
	char line[256];
	long number = -1;

	snprintf(line, sizeof(line), "/proc/%d/status", pid);
	FILE *file = fopen(line, "re");

	require(file);
	while (fgets(line, sizeof(line), file))
		if (!strncmp(line, field, strlen(field)))
			number = strtol(line + strlen(field), NULL, 10);
	fclose(file);
	assert_true(number >= 0);
	return number;
}

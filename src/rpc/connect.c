#include "rpc/connect.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "os/clock.h"
#include "os/sys.h"
#include "rpc/directory.h"
#include "rpc/spawn.h"

/* Somebody is waiting at a prompt, and loses nothing by asking again. */
#define TOOL_PATIENCE (5 * SECOND)

/* An agent that leaves just as we arrive costs one try. One that always dies costs them all. */
enum {
	MAX_STARTS = 5
};

/* Returns a socket that blocks, or -ENOENT when no agent listens. */
static int dial(const struct settings *settings, struct reason *reason)
{
	int home = directory_open_home(settings->directory, reason);
	uint64_t deadline = clock_now() + RPC_AGENT_PATIENCE;
	unsigned int round = 0;
	int fd;

	if (home < 0)
		return home;
	while ((fd = directory_dial(settings->fabric, home)) == -EAGAIN && clock_now() < deadline)
		backoff(&round);
	sys_close(home);
	if (fd < 0)
		return reason_set_errno(reason, fd == -ECONNREFUSED ? -ENOENT : fd,
					"cannot reach the agent of %s", settings->directory);
	if (!rpc_peer_is_us(fd, NULL)) {
		sys_close(fd);
		return reason_set(reason, -EPERM, "the agent of %s belongs to another user",
				  settings->directory);
	}
	sys(SYS_fcntl, fd, F_SETFL, 0);
	return sys_move_high(fd);
}

static int hand_over(struct rpc_message *answer, struct rpc_message *reply, struct reason *reason)
{
	if (!reply) {
		rpc_close_fds(answer);
		return 0;
	}
	if (answer->length > reply->length) {
		rpc_close_fds(answer);
		return reason_set(reason, -EPROTO, "the agent's welcome makes no sense");
	}
	if (answer->length)
		memcpy(reply->body, answer->body, answer->length);
	answer->body = reply->body;
	*reply = *answer;
	return 0;
}

/* Returns -ENOENT when the agent hangs up instead of answering, and never for a refusal. */
static int greet(int fd, const struct settings *settings, const struct rpc_message *greeting,
		 struct rpc_message *reply, struct reason *reason)
{
	char body[2 * sizeof(struct reason)];
	struct rpc_message answer = { .body = body, .length = sizeof(body) };
	int error =
		rpc_exchange(fd, greeting, &answer,
			     greeting->op == RPC_HELLO_TOOL ? TOOL_PATIENCE : RPC_AGENT_PATIENCE);

	if (error == -ECONNRESET || error == -EPIPE)
		return -ENOENT;
	if (error == -ETIMEDOUT)
		return reason_set(reason, error, "the agent of %s does not answer; is it stopped?",
				  settings->directory);
	if (error)
		return reason_set_errno(reason, error, "cannot greet the agent of %s",
					settings->directory);
	if (!answer.status)
		return hand_over(&answer, reply, reason);
	rpc_close_fds(&answer);
	error = answer.status < 0 && answer.status != -ENOENT ? answer.status : -ECONNREFUSED;
	if (!answer.length)
		return reason_set_errno(reason, error, "the agent of %s refused",
					settings->directory);
	return reason_set(reason, error, "%.*s", (int)answer.length, body);
}

int rpc_connect(const struct settings *settings, bool start, struct rpc_message *greeting,
		struct rpc_message *reply, struct reason *reason)
{
	struct rpc_hello *hello = greeting->body;

	snprintf(hello->build, sizeof(hello->build), "%s", rpc_build());
	if (*hello->adapters.net)
		hello->network_namespace = settings_network_namespace();
	for (int starts = 0;; starts++) {
		int fd = dial(settings, reason);
		int error = fd < 0 ? fd : greet(fd, settings, greeting, reply, reason);

		if (!error)
			return fd;
		sys_close(fd);
		if (error != -ENOENT)
			return error;
		if (!start)
			return reason_set(reason, error, "no agent serves %s", settings->directory);
		if (starts == MAX_STARTS)
			return reason_set(reason, -EIO,
					  "the agent of %s keeps ending; `softhca agent` shows why",
					  settings->directory);
		error = rpc_spawn_agent(settings, reason);
		if (error)
			return error;
	}
}

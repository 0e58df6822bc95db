#include "rpc/connect.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "os/clock.h"
#include "os/sys.h"
#include "rpc/directory.h"
#include "rpc/spawn.h"

#define AGENT_PATIENCE (20 * SECOND)
/* Somebody is waiting at a prompt, and loses nothing by asking again. */
#define TOOL_PATIENCE (5 * SECOND)
/* Longer, because the run may itself be waiting for the agent. */
#define WAKE_PATIENCE (2 * AGENT_PATIENCE)
#define TELL_PATIENCE (10 * SECOND)
/* Short, because two runs may be inviting each other. */
#define INVITE_PATIENCE (200 * MILLISECOND)

#define RUN_PREFIX "softhca-run-"
/* These bits of a run's id come from its fabric. */
#define RUN_FABRIC_BITS 0xffffff0000000000ULL

/* An agent that leaves just as we arrive costs one try. One that always dies costs them all. */
enum {
	MAX_STARTS = 5
};

/* Returns a socket that blocks, or -ENOENT when no agent listens. */
static int dial(const struct settings *settings, struct reason *reason)
{
	int home = directory_open_home(settings->directory, reason);
	uint64_t deadline = clock_now() + AGENT_PATIENCE;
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

static int call_within(int fd, const struct rpc_message *request, struct rpc_message *reply,
		       uint64_t patience)
{
	int error = rpc_send(fd, request);

	if (!error)
		error = rpc_wait(fd, patience);
	return error ? error : rpc_receive(fd, reply);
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
	int error = call_within(fd, greeting, &answer,
				greeting->op == RPC_HELLO_TOOL ? TOOL_PATIENCE : AGENT_PATIENCE);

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

/* A run's address is abstract, so that it makes no file and can leave none behind. */
static int run_socket(uint64_t run, long bind_or_connect, int flags)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int length = snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1,
			      RUN_PREFIX "%016" PRIx64, run);
	int fd = (int)sys(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0);
	int error;

	if (fd < 0)
		return fd;
	do
		error = (int)sys(bind_or_connect, fd, &address,
				 offsetof(struct sockaddr_un, sun_path) + 1 + length);
	while (error == -EINTR);
	if (!error)
		return fd;
	sys_close(fd);
	return error;
}

int rpc_listen_as_run(uint64_t run)
{
	int fd = run_socket(run, SYS_bind, SOCK_NONBLOCK);
	int error = fd < 0 ? fd : (int)sys(SYS_listen, fd, SOMAXCONN);

	if (!error)
		return fd;
	sys_close(fd);
	return error;
}

static int call_run(uint64_t run, const struct rpc_message *request, uint64_t patience)
{
	struct rpc_message reply = { 0 };
	int fd = run_socket(run, SYS_connect, patience <= INVITE_PATIENCE ? SOCK_NONBLOCK : 0);
	bool answered = fd >= 0 && rpc_peer_is_us(fd, NULL) &&
			call_within(fd, request, &reply, patience) == 0;

	rpc_close_fds(&reply);
	sys_close(fd);
	return answered ? reply.status : -ENOENT;
}

int rpc_wake_run(uint64_t run)
{
	const struct rpc_message request = { .op = RPC_WAKE };

	return run ? call_run(run, &request, WAKE_PATIENCE) : -ENOENT;
}

int rpc_tell_run(uint64_t run, const char *json, size_t length)
{
	const struct rpc_message request = { .op = RPC_FINDING,
					     .body = (char *)json,
					     .length = length };

	return call_run(run, &request, TELL_PATIENCE);
}

static uint64_t fabric_bits(const char *directory)
{
	uint64_t hash = sys(SYS_getuid);

	while (*directory)
		hash = (hash ^ (unsigned char)*directory++) * 0x9e3779b97f4a7c15ULL;
	return hash & RUN_FABRIC_BITS;
}

uint64_t rpc_name_run(const char *directory)
{
	return fabric_bits(directory) | (sys_random() & ~RUN_FABRIC_BITS) | 1;
}

void rpc_invite_runs(const char *directory, uint64_t own)
{
	const struct rpc_message request = { .op = RPC_INVITE,
					     .body = (char *)directory,
					     .length = strlen(directory) + 1 };
	uint64_t deadline = clock_now() + INVITE_PATIENCE;
	FILE *sockets = fopen("/proc/net/unix", "re");
	char line[PATH_MAX];

	while (sockets && fgets(line, sizeof(line), sockets)) {
		/* Connections are listed under their listener's name too, without this flag. */
		const char *name =
			strstr(line, " 00010000 ") ? strstr(line, " @" RUN_PREFIX) : NULL;
		uint64_t run = name ? strtoull(name + strlen(" @" RUN_PREFIX), NULL, 16) : own;

		if (run != own && (run & RUN_FABRIC_BITS) == fabric_bits(directory))
			call_run(run, &request, deadline - min_u64(deadline, clock_now()));
	}
	if (sockets)
		fclose(sockets);
}

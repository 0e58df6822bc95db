/*
 * Messages on a SOCK_SEQPACKET Unix socket: a header, a body and perhaps descriptors.
 * Safe in a user's process: raw system calls, no SIGPIPE, restarted after EINTR, errno untouched.
 */
#pragma once

#include "os/base.h"

enum {
	RPC_MAX_FDS = 4,
	RPC_MAX_BODY = 32 * 1024,
};

struct rpc_message {
	uint32_t op;
	/* In a reply: 0 or a negative errno. */
	int32_t status;
	void *body;
	/* To receive: the room at `body` going in, the bytes that arrived coming out. */
	size_t length;
	/* Received descriptors are close-on-exec, and the receiver's to close. */
	int fds[RPC_MAX_FDS];
	unsigned int fd_count;
};

/* Returns 0 or a negative errno; -EAGAIN on a full socket that does not block. */
int rpc_send(int socket, const struct rpc_message *message);

/*
 * Returns 0, -ECONNRESET at the end of the stream, -EAGAIN, -EMSGSIZE for a body beyond the room,
 * or -EMFILE when the message arrived but its descriptors could not.
 */
int rpc_receive(int socket, struct rpc_message *message);

/* Sends, then receives. Returns the failure of either, else the reply's status. */
int rpc_call(int socket, const struct rpc_message *request, struct rpc_message *reply);

/* Sends, waits at most that many nanoseconds, and receives. The reply's status is left to read. */
int rpc_exchange(int fd, const struct rpc_message *request, struct rpc_message *reply,
		 uint64_t patience);

/* Returns 0 once there is something to read, or -ETIMEDOUT after that many nanoseconds. */
int rpc_wait(int fd, uint64_t patience);

void rpc_close_fds(struct rpc_message *message);

/* Whether the other end belongs to this user. `pid` gets its id here, 0 if it has none. */
bool rpc_peer_is_us(int socket, int *pid);

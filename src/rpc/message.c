#include "rpc/message.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>

#include "os/clock.h"
#include "os/sys.h"

struct header {
	uint32_t op;
	int32_t status;
};

union control {
	struct cmsghdr alignment;
	char bytes[CMSG_SPACE(RPC_MAX_FDS * sizeof(int))];
};

static long transfer(long call, int socket, struct msghdr *packet, int flags)
{
	long result;

	do
		result = sys(call, socket, packet, flags);
	while (result == -EINTR);
	return result;
}

int rpc_send(int socket, const struct rpc_message *message)
{
	struct header header = { message->op, message->status };
	struct iovec parts[] = { { &header, sizeof(header) }, { message->body, message->length } };
	struct msghdr packet = { .msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts) };
	union control control = { .bytes = { 0 } };

	if (message->length > RPC_MAX_BODY || message->fd_count > RPC_MAX_FDS)
		return -EMSGSIZE;
	if (message->fd_count) {
		size_t size = message->fd_count * sizeof(int);

		packet.msg_control = &control;
		packet.msg_controllen = CMSG_SPACE(size);
		struct cmsghdr *rights = CMSG_FIRSTHDR(&packet);

		rights->cmsg_level = SOL_SOCKET;
		rights->cmsg_type = SCM_RIGHTS;
		rights->cmsg_len = CMSG_LEN(size);
		memcpy(CMSG_DATA(rights), message->fds, size);
	}
	long sent = transfer(SYS_sendmsg, socket, &packet, MSG_NOSIGNAL);

	return sent < 0 ? (int)sent : 0;
}

static void take_fds(struct rpc_message *message, struct msghdr *packet)
{
	const struct cmsghdr *rights = CMSG_FIRSTHDR(packet);

	if (!rights || rights->cmsg_level != SOL_SOCKET || rights->cmsg_type != SCM_RIGHTS)
		return;
	message->fd_count = (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int);
	memcpy(message->fds, CMSG_DATA(rights), message->fd_count * sizeof(int));
}

int rpc_receive(int socket, struct rpc_message *message)
{
	struct header header = { 0 };
	struct iovec parts[] = { { &header, sizeof(header) }, { message->body, message->length } };
	union control control;
	struct msghdr packet = {
		.msg_iov = parts,
		.msg_iovlen = ARRAY_SIZE(parts),
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	long size = transfer(SYS_recvmsg, socket, &packet, MSG_CMSG_CLOEXEC);

	message->fd_count = 0;
	if (size < 0)
		return (int)size;
	take_fds(message, &packet);
	if (size < (long)sizeof(header)) {
		rpc_close_fds(message);
		return size ? -EPROTO : -ECONNRESET;
	}
	message->op = header.op;
	message->status = header.status;
	message->length = size - sizeof(header);
	if (!(packet.msg_flags & (MSG_TRUNC | MSG_CTRUNC)))
		return 0;
	rpc_close_fds(message);
	return packet.msg_flags & MSG_TRUNC ? -EMSGSIZE : -EMFILE;
}

int rpc_call(int socket, const struct rpc_message *request, struct rpc_message *reply)
{
	int error = rpc_send(socket, request);

	if (!error)
		error = rpc_receive(socket, reply);
	return error ? error : reply->status;
}

int rpc_exchange(int fd, const struct rpc_message *request, struct rpc_message *reply,
		 uint64_t patience)
{
	int error = rpc_send(fd, request);

	if (!error)
		error = rpc_wait(fd, patience);
	return error ? error : rpc_receive(fd, reply);
}

int rpc_wait(int fd, uint64_t patience)
{
	struct pollfd watch = { .fd = fd, .events = POLLIN };
	/* The kernel counts this down, so a stream of signals does not prolong the wait. */
	struct timespec left = { (time_t)(patience / SECOND), (long)(patience % SECOND) };
	long ready;

	do
		ready = sys(SYS_ppoll, &watch, 1, &left);
	while (ready == -EINTR);
	if (ready < 0)
		return (int)ready;
	return ready ? 0 : -ETIMEDOUT;
}

void rpc_close_fds(struct rpc_message *message)
{
	while (message->fd_count)
		sys_close(message->fds[--message->fd_count]);
}

bool rpc_peer_is_us(int socket, int *pid)
{
	struct ucred peer = { 0 };
	socklen_t size = sizeof(peer);
	long error = sys(SYS_getsockopt, socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);

	if (pid)
		*pid = peer.pid;
	return !error && peer.uid == (uid_t)sys(SYS_geteuid);
}

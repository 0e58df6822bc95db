#include "library/shim/ucma.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <rdma/rdma_user_cm.h>
#include <string.h>
#include <sys/socket.h>

#include "card/adapter/fabric.h"
#include "library/client/refuse.h"
#include "library/client/session.h"
#include "library/client/slow.h"
#include "os/clock.h"
#include "os/grace.h"
#include "os/sys.h"
#include "sites/site.h"

struct command {
	struct rdma_ucm_cmd_hdr header;
	union {
		struct rdma_ucm_migrate_id migrate;
		struct rdma_ucm_set_option option;
		char bytes[FILE_MAX_BYTES - sizeof(struct rdma_ucm_cmd_hdr)];
	};
};

/* Where the address of its response ends, in each command that has one. */
#define RESPONSE_IN(type) (offsetof(struct type, response) + sizeof(uint64_t))
static const uint8_t response_ends[] = {
	[RDMA_USER_CM_CMD_CREATE_ID] = RESPONSE_IN(rdma_ucm_create_id),
	[RDMA_USER_CM_CMD_DESTROY_ID] = RESPONSE_IN(rdma_ucm_destroy_id),
	[RDMA_USER_CM_CMD_QUERY_ROUTE] = RESPONSE_IN(rdma_ucm_query),
	[RDMA_USER_CM_CMD_INIT_QP_ATTR] = RESPONSE_IN(rdma_ucm_init_qp_attr),
	[RDMA_USER_CM_CMD_GET_EVENT] = RESPONSE_IN(rdma_ucm_get_event),
	[RDMA_USER_CM_CMD_JOIN_IP_MCAST] = RESPONSE_IN(rdma_ucm_join_ip_mcast),
	[RDMA_USER_CM_CMD_LEAVE_MCAST] = RESPONSE_IN(rdma_ucm_destroy_id),
	[RDMA_USER_CM_CMD_MIGRATE_ID] = RESPONSE_IN(rdma_ucm_migrate_id),
	[RDMA_USER_CM_CMD_QUERY] = RESPONSE_IN(rdma_ucm_query),
	[RDMA_USER_CM_CMD_JOIN_MCAST] = RESPONSE_IN(rdma_ucm_join_mcast),
};

static int find_response(const struct command *command, struct file_request *request)
{
	uint32_t number = command->header.cmd;
	size_t end = number < ARRAY_SIZE(response_ends) ? response_ends[number] : 0;
	uint64_t address;

	if (!end)
		return 0;
	if (command->header.in < end)
		return -EINVAL;
	memcpy(&address, command->bytes + end - sizeof(address), sizeof(address));
	request->out = (void *)(uintptr_t)address;
	request->head.room = command->header.out;
	return address || !command->header.out ? 0 : -EFAULT;
}

static int name_old_channel(struct command *command, struct file_request *request)
{
	if (command->header.in < sizeof(command->migrate))
		return -EINVAL;
	struct device_file *other = files_get((int)command->migrate.fd);

	if (!other)
		return -EINVAL;
	request->head.other = other->id;
	files_put(other);
	return 0;
}

static int append_option(struct command *command, struct file_request *request)
{
	const struct rdma_ucm_set_option *option = &command->option;

	if (command->header.in < sizeof(*option) ||
	    option->optlen > sizeof(command->bytes) - sizeof(*option))
		return -EINVAL;
	if (option->optlen && !option->optval)
		return -EFAULT;
	if (option->optlen)
		memcpy(command->bytes + sizeof(*option), (void *)(uintptr_t)option->optval,
		       option->optlen);
	request->in_length = sizeof(command->header) + sizeof(*option) + option->optlen;
	command->header.in = sizeof(*option);
	return 0;
}

static int prepare(struct command *command, struct file_request *request)
{
	if (command->header.in > request->in_length - sizeof(command->header))
		return -EINVAL;
	if (command->header.cmd == RDMA_USER_CM_CMD_SET_OPTION)
		return append_option(command, request);
	int error = find_response(command, request);

	if (!error && command->header.cmd == RDMA_USER_CM_CMD_MIGRATE_ID)
		error = name_old_channel(command, request);
	return error;
}

/* For the thread that reads the channel, unless that is the caller. */
static bool begin_grace(const struct device_file *file, struct grace *grace)
{
	int reader = atomic_load(&file->reader);

	if (!reader || reader == sys(SYS_gettid) || !files_is_own(file) || session.process->shake)
		return false;
	*grace = grace_begin(0, reader);
	return true;
}

static bool is_calling(void *file)
{
	return files_has_other_call(file);
}

/*
 * A thread that asks for events until the process ends, as Debian's rping has, gets EBADF if it
 * asks just after the close. Our close sleeps in a call to the agent, and so would hand that thread
 * the processor at the worst moment.
 */
static void let_reader_return(struct device_file *file, int fd)
{
	unsigned int round = 0;
	struct grace grace;

	if ((sys(SYS_fcntl, fd, F_GETFL) & O_NONBLOCK) || !begin_grace(file, &grace))
		return;
	while (!files_has_other_call(file) && grace_lasts(&grace, is_calling, file))
		backoff(&round);
}

/*
 * Destroying an id withdraws its events, and strands a thread that has just seen one by poll() and
 * is about to block for it. The kernel leaves a microsecond for that accident, but calls to the
 * agent would make it common.
 */
static long destroy_id(struct device_file *file, int fd, struct file_request *request)
{
	unsigned int round = 0;
	struct grace grace;

	if (!begin_grace(file, &grace))
		return files_call(file, fd, request);
	request->head.request = FILE_SPARE_EVENTS;
	do {
		long result = files_call(file, fd, request);

		if (result != -EAGAIN)
			return result;
		backoff(&round);
	} while (grace_lasts(&grace, is_calling, file));
	request->head.request = 0;
	return files_call(file, fd, request);
}

/* Linux takes commands only with the credentials that opened the file, and fork() makes new ones.
 */
static long refuse_stranger(struct device_file *file, int fd, const void *caller)
{
	const struct file_request request = { .head = { .operation = FILE_WRITE,
							.request = FILE_OTHER_CREDENTIALS,
							.site = site_of(caller) } };

	files_call(file, fd, &request);
	return -EACCES;
}

/* The agent cannot wait for a queue pair that another thread is changing, so the caller does. */
static long carry_out(struct device_file *file, int fd, const struct file_request *request)
{
	unsigned int round = 0;
	long result;

	while ((result = files_call(file, fd, request)) == -ERESTART)
		backoff(&round);
	return result;
}

/* On a cluster's host, an iWARP listener takes a TCP port, in a namespace that the agent is not in.
 */
static long start_listening(struct device_file *file, int fd, struct file_request request)
{
	uint8_t host = session.process->host;

	if (!host || !node_is_rnic(&fabric->nodes[host]))
		return carry_out(file, fd, &request);
	int socket = (int)sys(SYS_socket, AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (socket < 0)
		return socket;
	request.lent = &socket;
	long result = carry_out(file, fd, &request);

	sys_close(socket);
	return result;
}

static _Thread_local uint64_t commands_written;

uint64_t ucma_commands_written(void)
{
	return commands_written;
}

static void name_call(struct rpc_file_call *head)
{
	const char *name = outer_call_name ?: "";

	memcpy(head->name, name, strnlen(name, sizeof(head->name) - 1));
}

static void give_notice(const struct ucma_wait *wait, uint64_t site, struct cm_wait_notice notice)
{
	struct file_request request = {
		.head = { .operation = FILE_WRITE, .request = FILE_CM_WAIT, .site = site },
		.in = &notice,
		.in_length = sizeof(notice),
	};
	int saved = errno;

	notice.thread = (int32_t)sys(SYS_gettid);
	name_call(&request.head);
	if (files_is_own(wait->file))
		files_call(wait->file, wait->fd, &request);
	errno = saved;
}

void ucma_before_close(struct device_file *file, int fd)
{
	let_reader_return(file, fd);
	if (!files_are_borrowed() && files_has_other_call(file))
		give_notice(&(struct ucma_wait){ file, fd }, 0,
			    (struct cm_wait_notice){ .kind = CM_WAITS_PAST_CLOSE });
}

struct ucma_wait ucma_begin_wait(int fd, uint64_t site, struct cm_wait_notice notice)
{
	const struct ucma_wait wait = { files_get(fd), fd };

	if (wait.file)
		give_notice(&wait, site, notice);
	return wait;
}

void ucma_end_wait(const struct ucma_wait *wait)
{
	int saved = errno;

	if (!wait->file)
		return;
	give_notice(wait, 0, (struct cm_wait_notice){ .kind = CM_WAITS_NO_MORE });
	files_put(wait->file);
	errno = saved;
}

static bool would_block(int fd)
{
	struct pollfd channel = { .fd = fd, .events = POLLIN };
	struct timespec no_time = { 0 };

	return !(sys(SYS_fcntl, fd, F_GETFL) & O_NONBLOCK) &&
	       !sys(SYS_ppoll, &channel, 1, &no_time, NULL, 0);
}

static void end_wait(void *wait)
{
	ucma_end_wait(wait);
}

/* The wait holds the file itself, because a call that is cancelled gives up the caller's hold. */
static long await_event(struct device_file *file, int fd, const struct file_request *request)
{
	struct ucma_wait wait = ucma_begin_wait(
		fd, request->head.site, (struct cm_wait_notice){ .kind = CM_WAITS_FOR_EVENT });
	long result;

	pthread_cleanup_push(end_wait, &wait);
	result = carry_out(file, fd, request);
	pthread_cleanup_pop(true);
	return result;
}

long ucma_write(struct device_file *file, int fd, const void *bytes, size_t length,
		const void *caller)
{
	struct command command;
	struct file_request request = { .head = { .operation = FILE_WRITE, .descriptor = fd },
					.in = &command,
					.in_length = length };

	commands_written++;
	if (session_join())
		return -EIO;
	if (!files_is_own(file) || !files_has_same_credentials(file))
		return refuse_stranger(file, fd, caller);
	if (length < sizeof(command.header) || length > sizeof(command))
		return -EINVAL;
	memcpy(&command, bytes, length);
	long result = prepare(&command, &request);

	if (result)
		return result;
	request.waits = command.header.cmd == RDMA_USER_CM_CMD_GET_EVENT;
	if (request.waits)
		atomic_store(&file->reader, (int)sys(SYS_gettid));
	request.head.site = site_of(caller);
	name_call(&request.head);
	if (command.header.cmd == RDMA_USER_CM_CMD_LISTEN && session_is_shaken())
		slow_down(DISTURB_SLOW_LISTEN, "rdma_listen", caller);
	if (command.header.cmd == RDMA_USER_CM_CMD_DESTROY_ID)
		result = destroy_id(file, fd, &request);
	else if (command.header.cmd == RDMA_USER_CM_CMD_LISTEN)
		result = start_listening(file, fd, request);
	else if (request.waits && would_block(fd))
		result = await_event(file, fd, &request);
	else
		result = carry_out(file, fd, &request);
	return result < 0 ? result : (long)length;
}

#include "verbs/session.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/sys.h"
#include "rpc/connect.h"
#include "verbs/descriptors.h"
#include "verbs/handle.h"
#include "verbs/network.h"
#include "verbs/site.h"

/* Between the program's heap and the kernel's choices, and clear of the sanitizers' areas. */
#define GUARD_AREA 0x7e8000000000ULL
#define GUARD_AREA_BYTES (256 * GIB)

static _Atomic uint32_t no_epoch;

struct session session = { .epoch = &no_epoch, .socket = -1, .doorbell = -1 };

/* Held while joining, and for each call. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct settings settings;
static bool settings_read;
static char root[PATH_MAX + sizeof(struct rpc_welcome)];
static void *guard;
static uint32_t last_epoch;
static int join_error;

bool session_configured(void)
{
	const char *directory = getenv("SOFTHCA_FABRIC");

	return settings_read || (directory && *directory);
}

/* Closes nothing: if fork handlers did not run, the numbers may mean something else by now. */
static void forget_parent(void)
{
	session.socket = -1;
	session.doorbell = -1;
	store_relaxed(&session.lost, false);
	network_port.node = NULL;
	descriptors_forget();
	handles_forget();
	sites_forget();
}

static void after_fork_in_child(void)
{
	mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	store_relaxed(session.epoch, 0);
	join_error = 0;
	guard = NULL;
	sys_close(session.socket);
	sys_close(session.doorbell);
	descriptors_close_all();
	network_close();
	forget_parent();
}

static void *map_page(uint64_t hint, int advice)
{
	size_t size = getpagesize();
	void *page = sys_map((void *)(uintptr_t)(hint / size * size), size, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS, -1);

	if (page)
		sys(SYS_madvise, page, size, advice);
	return page;
}

static int map_pages(struct reason *reason)
{
	if (session.epoch == &no_epoch) {
		void *page = map_page(0, MADV_WIPEONFORK);

		if (!page)
			return reason_set_errno(reason, -ENOMEM, "cannot map a page");
		session.epoch = page;
		pthread_atfork(NULL, NULL, after_fork_in_child);
	}
	if (!guard)
		guard = map_page(GUARD_AREA + sys_random() % GUARD_AREA_BYTES, MADV_DONTFORK);
	return guard ? 0 : reason_set_errno(reason, -ENOMEM, "cannot map a page");
}

static uint64_t pid_namespace(void)
{
	struct statx status;

	if (sys(SYS_statx, AT_FDCWD, "/proc/self/ns/pid", 0, STATX_INO, &status) < 0)
		return 0;
	return status.stx_ino;
}

/* Returns the socket. */
static int greet_agent(struct rpc_message *reply, struct reason *reason)
{
	struct rpc_hello hello = {
		.adapters = settings.adapters,
		.debug = settings.debug,
		.run = settings.run,
		.pid = (int32_t)sys(SYS_getpid),
		.pid_namespace = pid_namespace(),
		.guard = (uintptr_t)guard,
	};
	struct rpc_message greeting = {
		.op = RPC_HELLO_PROCESS,
		.body = &hello,
		.length = sizeof(hello),
		.fds = { sys_open("/proc/self/mem", O_RDWR) },
		.fd_count = 1,
	};

	if (greeting.fds[0] < 0)
		return reason_set_errno(
			reason, greeting.fds[0],
			"cannot open /proc/self/mem, the adapter's way into memory");
	snprintf(hello.program, sizeof(hello.program), "%s", program_invocation_short_name);
	int socket = rpc_connect(&settings, true, &greeting, reply, reason);

	rpc_close_fds(&greeting);
	return socket;
}

static int map_fabric(const struct rpc_message *reply, struct reason *reason)
{
	if (reply->fd_count != 2 || reply->length != sizeof(struct rpc_welcome))
		return reason_set(reason, -EPROTO, "the agent's welcome makes no sense");
	void *memory = sys_map(NULL, FABRIC_BYTES, PROT_READ | PROT_WRITE,
			       MAP_SHARED | MAP_NORESERVE, reply->fds[0]);

	if (!memory)
		return reason_set(reason, -ENOMEM,
				  "cannot reserve %llu GiB of address space; is `ulimit -v` set?",
				  FABRIC_BYTES / GIB + 1);
	sys(SYS_madvise, memory, FABRIC_BYTES, MADV_DONTDUMP);
	fabric = memory;
	return 0;
}

/*
 * At exit, Valgrind's leak check reads every readable page, which would commit the whole sparse
 * file and take hours. The process records stay, because the kernel marks our lifeline there.
 */
__attribute__((destructor)) static void hide_fabric_from_valgrind(void)
{
	const char *preloads = getenv("LD_PRELOAD");

	if (!fabric || !preloads || !strstr(preloads, "vgpreload_memcheck"))
		return;
	uint64_t start = round_up(fabric_offset(fabric->contexts), getpagesize());

	/* Exit handlers that run after this one may still make calls: those now fail. */
	store_relaxed(session.epoch, UINT32_MAX);
	atomic_store(&session.lost, true);
	sys(SYS_mprotect, fabric_at(start), FABRIC_BYTES - start, PROT_NONE);
}

static void fetch_sockets(struct node *node)
{
	struct rpc_message reply = { 0 };

	if (node_is_networked(node) &&
	    !rpc_call(session.socket, &(struct rpc_message){ .op = RPC_SOCKETS }, &reply))
		network_adopt(node, reply.fds, reply.fd_count);
}

static int enter_fabric(struct reason *reason)
{
	struct rpc_welcome welcome = { 0 };
	struct rpc_message reply = { .body = &welcome, .length = sizeof(welcome) };
	int socket = greet_agent(&reply, reason);

	if (socket < 0)
		return socket;
	int error = map_fabric(&reply, reason);

	if (error) {
		rpc_close_fds(&reply);
		sys_close(socket);
		return error;
	}
	sys_close(reply.fds[0]);
	session.doorbell = sys_move_high(reply.fds[1]);
	session.socket = socket;
	session.slot = welcome.process;
	session.process = &fabric->processes[welcome.process];
	session.adapters = settings.adapters;
	snprintf(root, sizeof(root), "%s/%.*s", settings.fabric, (int)sizeof(welcome.view),
		 welcome.view);
	lifeline_hold(&session.process->lifeline);
	fetch_sockets(&fabric->nodes[settings.adapters.nodes[0]]);
	/* Release: other threads read all of the above, with no lock, once they see an epoch. */
	store_release(session.epoch, ++last_epoch);
	return 0;
}

/* Leaves the reason empty when the user has been told already. */
static int join(struct reason *reason)
{
	int error = settings_read ? 0 : settings_from_environment(&settings, reason);

	if (error)
		return error;
	settings_read = true;
	if (session.socket >= 0) {
		guard = NULL;
		forget_parent();
	}
	error = settings.run ? rpc_wake_run(settings.run) : 0;
	if (error && error != -ENOENT)
		return error;
	error = map_pages(reason);
	return error ? error : enter_fabric(reason);
}

static int join_or_complain(void)
{
	struct reason reason = { "" };
	char line[sizeof(reason.text) + 32];

	if (join_error && join_error != -EMFILE && join_error != -ENOMEM)
		return join_error;
	int error = join(&reason);

	if (error && !join_error && reason.text[0])
		sys(SYS_write, STDERR_FILENO, line,
		    snprintf(line, sizeof(line), "softhca: no device: %s\n", reason.text));
	join_error = error;
	return error;
}

int session_join(void)
{
	int cancel_state;

	if (likely(session_epoch()))
		return 0;
	if (!session_configured())
		return -ENOENT;
	int saved_errno = errno;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&mutex);
	int error = session_epoch() ? 0 : join_or_complain();

	pthread_mutex_unlock(&mutex);
	pthread_setcancelstate(cancel_state, NULL);
	errno = saved_errno;
	return error;
}

const char *session_root(void)
{
	return session_join() ? NULL : root;
}

static int exchange(const struct rpc_message *request, struct rpc_message *reply)
{
	if (session_is_dead())
		return -EIO;
	int error = rpc_send(session.socket, request);

	/* A bad descriptor in the request is the caller's, and says nothing of the socket. */
	if (error == -EBADF && request->fd_count)
		return error;
	if (!error)
		error = rpc_receive(session.socket, reply);
	if (error == -ECONNRESET || error == -EPIPE || error == -EBADF || error == -ENOTSOCK) {
		atomic_store(&session.lost, true);
		return -EIO;
	}
	return error ? error : reply->status;
}

/* Makes raw system calls only, so the thread cannot be cancelled with the mutex held. */
int session_call(const struct rpc_message *request, struct rpc_message *reply)
{
	struct rpc_message unwanted = { 0 };
	int error = session_join();

	if (error)
		return error;
	session_mend_lifeline();
	pthread_mutex_lock(&mutex);
	error = exchange(request, reply ? reply : &unwanted);
	pthread_mutex_unlock(&mutex);
	rpc_close_fds(&unwanted);
	return error;
}

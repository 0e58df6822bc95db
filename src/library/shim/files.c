#include "library/shim/files.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "library/client/session.h"
#include "library/pinning/locking.h"
#include "os/next.h"
#include "os/sys.h"
#include "sites/site.h"

enum {
	/* The kernel's usual ceiling. Only the pages in use take memory. */
	MAX_DESCRIPTORS = 1 << 20
};

typedef struct device_file *_Atomic entry;

/* By descriptor; mapped at the first open. The mutex guards changes, and the files' counts. */
static entry *_Atomic table;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

EARLY bool files_may_have(int fd)
{
	entry *entries = load_acquire(&table);

	return entries && (unsigned int)fd < MAX_DESCRIPTORS && load_relaxed(&entries[fd]);
}

static void lock(void)
{
	pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
	pthread_mutex_unlock(&mutex);
}

static void map_table(void)
{
	void *entries = locking_map_table(MAX_DESCRIPTORS * sizeof(entry));

	pthread_atfork(lock, unlock, unlock);
	store_release(&table, entries);
}

bool files_are_borrowed(void)
{
	return session_epoch() && sys(SYS_getpid) != session.process->pid;
}

static bool names(int fd, const struct device_file *file)
{
	struct stat status;

	return sys(SYS_fstat, fd, &status) == 0 && status.st_ino == file->inode &&
	       status.st_dev == file->filesystem;
}

static void destroy(struct device_file *file)
{
	struct rpc_file name = { file->id };
	const struct rpc_message request = { .op = RPC_FILE_CLOSE,
					     .body = &name,
					     .length = sizeof(name) };

	if (file->spare >= 0 && names(file->spare, file))
		sys_close(file->spare);
	if (files_is_own(file))
		session_call(&request, NULL);
	free(file);
}

/* Ends a locked section that may have let go of the file, which may be NULL. */
static void unlock_and_collect(struct device_file *file)
{
	bool unused = file && !file->descriptors && !file->calls;

	unlock();
	if (unused)
		destroy(file);
}

/* With the lock held. Returns the file that the descriptor stood for. */
static struct device_file *replace(int fd, struct device_file *file)
{
	struct device_file *old = atomic_exchange(&table[fd], file);

	if (file)
		file->descriptors++;
	if (old)
		old->descriptors--;
	return old;
}

struct device_file *files_get(int fd)
{
	if (!files_may_have(fd))
		return NULL;
	lock();
	struct device_file *file = table[fd];

	if (file && names(fd, file)) {
		file->calls++;
		unlock();
		return file;
	}
	unlock_and_collect(files_are_borrowed() ? NULL : replace(fd, NULL));
	return NULL;
}

void files_put(struct device_file *file)
{
	lock();
	file->calls--;
	unlock_and_collect(file);
}

static struct credentials own_credentials(void)
{
	struct credentials own = { 0 };

	sys(SYS_getresuid, &own.users[0], &own.users[1], &own.users[2]);
	sys(SYS_getresgid, &own.groups[0], &own.groups[1], &own.groups[2]);
	return own;
}

bool files_is_own(const struct device_file *file)
{
	return file->epoch == session_epoch();
}

bool files_has_same_credentials(const struct device_file *file)
{
	struct credentials own = own_credentials();

	return memcmp(&own, &file->opener, sizeof(own)) == 0;
}

static int adopt(struct device_file *file, int fd, int flags)
{
	struct stat status;
	int error = fd < MAX_DESCRIPTORS ? (int)sys(SYS_fstat, fd, &status) : -EMFILE;

	if (error)
		return error;
	file->opener = own_credentials();
	file->inode = status.st_ino;
	file->filesystem = status.st_dev;
	if (flags & O_NONBLOCK)
		sys(SYS_fcntl, fd, F_SETFL, O_NONBLOCK);
	if (!(flags & O_CLOEXEC))
		sys(SYS_fcntl, fd, F_SETFD, 0);
	lock();
	unlock_and_collect(replace(fd, file));
	return 0;
}

int files_open(enum file_kind kind, unsigned int device, int flags)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct rpc_file_open order = { .kind = kind, .device = device };
	struct rpc_file name = { 0 };
	const struct rpc_message request = { .op = RPC_FILE_OPEN,
					     .body = &order,
					     .length = sizeof(order) };
	struct rpc_message reply = { .body = &name, .length = sizeof(name) };

	if (session_join())
		return -ENOENT;
	pthread_once(&once, map_table);
	struct device_file *file = table ? malloc(sizeof(*file)) : NULL;

	if (!file)
		return -ENOMEM;
	/* Past our own frames, and then past librdmacm's. */
	if (session_epoch())
		order.site =
			site_of((const void *)site_past_allocators(__builtin_return_address(0)));
	int error = session_call(&request, &reply);

	/* The agent has made the file even when its descriptor found no room here. */
	*file = (struct device_file){
		.id = name.id, .kind = kind, .device = device, .epoch = session_epoch(), .spare = -1
	};
	if (!error)
		error = reply.fd_count == 1 ? adopt(file, reply.fds[0], flags) : -EPROTO;
	if (!error)
		return reply.fds[0];
	rpc_close_fds(&reply);
	destroy(file);
	return error;
}

void files_duplicated(int fd, int copy)
{
	if (fd == copy || (unsigned int)copy >= MAX_DESCRIPTORS || files_are_borrowed())
		return;
	struct device_file *file = files_get(fd);

	lock();
	unlock_and_collect(replace(copy, file));
	if (file)
		files_put(file);
}

bool files_has_other_call(struct device_file *file)
{
	lock();
	bool other = file->calls > 1;

	unlock();
	return other;
}

bool files_close(struct device_file *file, int fd)
{
	if (files_are_borrowed()) {
		files_put(file);
		return false;
	}
	lock();
	if (file->calls > 1 && file->spare < 0)
		file->spare = sys_move_high((int)sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 0));
	if (table[fd] == file)
		replace(fd, NULL);
	unlock();
	sys_close(fd);
	files_put(file);
	return true;
}

static void put_cancelled(void *file)
{
	files_put(file);
}

/* Returns 1 when something waits, and 0 when the agent's end is gone. */
static long peek(struct device_file *file, int fd)
{
	for (;;) {
		int spare = file->spare;
		char byte;
		long peeked =
			sys_cancellable(SYS_recvfrom, spare >= 0 ? spare : fd, &byte, 1, MSG_PEEK);

		/* Unless the descriptor was closed between our look at the spare and the call. */
		if (peeked > 0 || peeked == -EINTR || spare == file->spare)
			return peeked == -ECONNRESET ? 0 : peeked;
	}
}

static long await(struct device_file *file, int fd)
{
	long peeked;

	pthread_cleanup_push(put_cancelled, file);
	peeked = peek(file, fd);
	pthread_cleanup_pop(false);
	return peeked;
}

static long call_once(const struct device_file *file, int fd, const struct file_request *request)
{
	struct {
		struct rpc_file_call head;
		char in[FILE_MAX_BYTES];
	} body;
	/* The agent needs the loan of an inherited descriptor once its opener is dead. */
	int own = file->spare >= 0 ? file->spare : fd;
	const struct rpc_message message = { .op = RPC_FILE_CALL,
					     .body = &body,
					     .length = sizeof(body.head) + request->in_length,
					     .fds = { request->lent ? *request->lent : own },
					     .fd_count = request->lent || !files_is_own(file) };
	struct rpc_message reply = { .body = request->out, .length = request->head.room };

	body.head = request->head;
	body.head.id = file->id;
	if (request->in_length)
		memcpy(body.in, request->in, request->in_length);
	int error = session_call(&message, &reply);

	return error ? error : (long)reply.length;
}

long files_call(struct device_file *file, int fd, const struct file_request *request)
{
	if (request->in_length > FILE_MAX_BYTES)
		return -EINVAL;
	if (!request->waits)
		return call_once(file, fd, request);
	for (;;) {
		long peeked = await(file, fd);

		if (peeked < 0)
			return peeked;
		long result = call_once(file, fd, request);

		/* Another thread may have taken what was there. */
		if (result != -EAGAIN)
			return result;
		if (!peeked || !names(file->spare >= 0 ? file->spare : fd, file))
			return -EIO;
	}
}

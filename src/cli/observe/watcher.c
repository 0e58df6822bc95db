#include "cli/observe/watcher.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command/descriptors.h"
#include "cli/launch/hidden.h"
#include "cli/observe/inquiry.h"
#include "cli/observe/ports.h"
#include "os/clock.h"
#include "os/sys.h"

#define TICK (250 * MILLISECOND)
/* How long a signal is kept from the command while the watcher looks at its waits. */
#define WAITS_PATIENCE SECOND
/* The last look may read much debug information, from a slow file system. */
#define FINISH_PATIENCE (60 * SECOND)
#define INTERRUPTED_PATIENCE (2 * SECOND)

enum {
	/* The ends of further processes are noticed at the next tick. */
	MAX_WATCHED = 256
};

/* All but STARTED get a reply of the same kind. */
struct message {
	enum {
		/* Only a reply: whether there are devices, or a negative errno with `reason`. */
		READY,
		/* With the command's pid. */
		STARTED,
		INTERRUPTED,
		/* With its status. The reply says whether the findings fail the run. */
		ENDED,
	} kind;
	int value;
	struct reason reason;
};

/* Raw calls, because librspreload may be loaded here too. */
static void post(int socket, const struct message *message)
{
	sys(SYS_sendto, socket, message, sizeof(*message), MSG_NOSIGNAL | MSG_DONTWAIT);
}

static bool receive(int socket, struct message *message)
{
	return sys(SYS_recvfrom, socket, message, sizeof(*message), 0) == sizeof(*message);
}

/* Sleeps for a tick, or until a process ends. True if there is a message, or `observe` has gone. */
static bool rest(int socket, const struct inquiry *inquiry)
{
	const struct processes *processes = &inquiry->processes;
	struct pollfd watch[2 + MAX_WATCHED] = { { socket, POLLIN, 0 },
						 { inquiry->listener, POLLIN, 0 } };
	uint64_t end = clock_now() + TICK;
	size_t count = 2;
	int ready;

	for (size_t i = 0; i < processes->count && count < ARRAY_SIZE(watch); i++)
		if (processes->all[i].pidfd >= 0 && processes->all[i].pid != processes->command)
			watch[count++] = (struct pollfd){ processes->all[i].pidfd, POLLIN, 0 };
	/* A program that is announced is read at once, since its script may remove it. */
	do {
		ready = poll(watch, count, (int)((end - min_u64(end, clock_now())) / MILLISECOND));
		if (watch[1].revents)
			hidden_hear_all(inquiry->report, inquiry->listener);
	} while (ready == 1 && watch[1].revents && clock_now() < end);
	return ready > 0 && watch[0].revents;
}

/* Returns the command's status. An `observe` that goes without a word takes it along. */
static int watch_command(int socket, struct inquiry *inquiry)
{
	struct message message;

	for (;;) {
		if (!rest(socket, inquiry)) {
			inquiry_attend(inquiry);
		} else if (!receive(socket, &message)) {
			return W_EXITCODE(0, SIGKILL);
		} else if (message.kind == STARTED) {
			inquiry->processes.command = message.value;
		} else if (message.kind == INTERRUPTED) {
			inquiry_interrupt(inquiry);
			post(socket, &message);
		} else {
			return message.value;
		}
	}
}

/* It holds two descriptors for each process. */
static void raise_file_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

static _Noreturn void become_watcher(const struct watcher *watcher, int socket,
				     const struct report_options *report, bool keeps_journals)
{
	struct message reply = { .kind = READY };
	struct inquiry inquiry;

	/* While the report may still name one of the descriptors that we were given. */
	reply.value = inquiry_open(&inquiry, &watcher->observation, report, keeps_journals,
				   &reply.reason);
	if (!reply.value) {
		setsid();
		descriptors_release(STDOUT_FILENO);
		raise_file_limit();
		reply.value = ports_exist();
		ports_take_baseline();
		post(socket, &reply);
		reply.kind = ENDED;
		reply.value = inquiry_close(&inquiry, watch_command(socket, &inquiry));
	}
	observation_end(watcher->lock);
	post(socket, &reply);
	_exit(0);
}

static int spawn(struct watcher *watcher, const struct report_options *report, bool keeps_journals)
{
	int ends[2];
	sigset_t all;
	int error = (int)sys(SYS_socketpair, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends);

	if (error)
		return error;
	pid_t between = fork();

	if (between == 0) {
		close(ends[0]);
		sigfillset(&all);
		sigprocmask(SIG_SETMASK, &all, NULL);
		if (fork() == 0)
			become_watcher(watcher, ends[1], report, keeps_journals);
		_exit(0);
	}
	error = between < 0 ? -errno : 0;
	close(ends[1]);
	watcher->socket = ends[0];
	if (!error)
		waitpid(between, NULL, 0);
	return error;
}

/* `cleared`: the watcher has ended the observation, or will. */
static void release(struct watcher *watcher, bool cleared)
{
	sys_close(watcher->socket);
	if (cleared)
		close(watcher->lock);
	else
		observation_end(watcher->lock);
	free(watcher->observation.path);
}

int watcher_start(struct watcher *watcher, const struct report_options *report, bool keeps_journals,
		  struct reason *reason)
{
	struct message ready;

	*watcher = (struct watcher){ .socket = -1 };
	watcher->lock = observation_begin(&watcher->observation, reason);
	if (watcher->lock < 0)
		return watcher->lock;
	int error = spawn(watcher, report, keeps_journals);

	if (error || !receive(watcher->socket, &ready)) {
		error = reason_set_errno(reason, error ?: -EAGAIN, "cannot start the watcher");
	} else if (ready.value < 0) {
		error = ready.value;
		*reason = ready.reason;
	} else {
		watcher->has_devices = ready.value;
	}
	if (error)
		release(watcher, false);
	return error;
}

void watcher_abandon(struct watcher *watcher)
{
	release(watcher, false);
}

/* False if it has died. */
static bool hear(struct watcher *watcher, struct message *message)
{
	if (receive(watcher->socket, message))
		return true;
	say("the process that reads the journals has died, so there will be no more findings");
	close(watcher->socket);
	watcher->socket = -1;
	return false;
}

/* While the command is still as the signal found it: its handler may take everything down. */
static void show_waits(void *context)
{
	struct watcher *watcher = context;
	struct message message = { .kind = INTERRUPTED };
	struct pollfd watch = { watcher->socket, POLLIN, 0 };

	post(watcher->socket, &message);
	if (watcher->socket >= 0 && poll(&watch, 1, WAITS_PATIENCE / MILLISECOND) > 0)
		hear(watcher, &message);
}

static int finish(struct watcher *watcher, struct child *child)
{
	struct message message = { .kind = ENDED, .value = child->status };
	struct pollfd watch[] = { { watcher->socket, POLLIN, 0 }, { child->signals, POLLIN, 0 } };
	uint64_t patience = FINISH_PATIENCE;

	post(watcher->socket, &message);
	while (watcher->socket >= 0) {
		if (poll(watch, ARRAY_SIZE(watch), (int)(patience / MILLISECOND)) == 0) {
			say("the journals are still being read; the last findings may be missing");
			break;
		}
		if (watch[0].revents && hear(watcher, &message) && message.kind == ENDED)
			return message.value;
		if (watch[1].revents && child_interrupted(child))
			patience = INTERRUPTED_PATIENCE;
	}
	return -1;
}

int watcher_serve(struct watcher *watcher, struct child *child)
{
	struct message message = { .kind = STARTED, .value = child->pid };

	post(watcher->socket, &message);
	child->on_interrupt = show_waits;
	child->context = watcher;
	while (!child->ended) {
		struct pollfd watch[] = { { watcher->socket, POLLIN, 0 },
					  { child->signals, POLLIN, 0 } };

		if (poll(watch, ARRAY_SIZE(watch), -1) <= 0)
			continue;
		if (watch[0].revents)
			hear(watcher, &message);
		if (watch[1].revents)
			child_attend(child);
	}
	int result = finish(watcher, child);

	release(watcher, watcher->socket >= 0);
	return result;
}

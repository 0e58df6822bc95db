#include "rpc/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/clock.h"
#include "os/sys.h"
#include "rpc/message.h"

#define STACK_SIZE (128 * KIB)
#define START_PATIENCE (30 * SECOND)
/* For code on a stack that AddressSanitizer does not know. */
#define BORROWED_STACK __attribute__((no_sanitize_address))

/* All that an agent keeps of its starter's environment. */
static const char *const kept_variables[] = {
	"XDG_RUNTIME_DIR=", "LD_LIBRARY_PATH=", "ASAN_OPTIONS=", "LSAN_OPTIONS=", "UBSAN_OPTIONS=",
};

/* Made ready beforehand: the children share our memory, and make nothing but system calls. */
struct launch {
	const char *const *arguments;
	const char *environment[ARRAY_SIZE(kept_variables) + 1];
	char *stacks;
	int pipe;
};

static BORROWED_STACK int give_up(const struct launch *launch, int32_t error)
{
	sys(SYS_write, launch->pipe, &error, sizeof(error));
	return 1;
}

static BORROWED_STACK int become_agent(void *argument)
{
	const struct launch *launch = argument;

	sys(SYS_fcntl, launch->pipe, F_SETFD, 0);
	return give_up(launch, (int32_t)sys(SYS_execve, launch->arguments[0], launch->arguments,
					    launch->environment));
}

/* Ends at once, so that the agent is nobody's child. */
static BORROWED_STACK int go_between(void *argument)
{
	struct launch *launch = argument;

	if (clone(become_agent, launch->stacks + STACK_SIZE, CLONE_VM | CLONE_VFORK | SIGCHLD,
		  launch) < 0)
		return give_up(launch, -errno);
	return 0;
}

static int launch_agent(struct launch *launch)
{
	const uint64_t all = UINT64_MAX;
	uint64_t mask = 0;
	int saved = errno;

	launch->stacks = sys_map(NULL, 2 * STACK_SIZE, PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1);
	if (!launch->stacks)
		return -ENOMEM;
	/* The program's handlers must not run in the children. */
	sys(SYS_rt_sigprocmask, SIG_SETMASK, &all, &mask, sizeof(mask));
	/* A child with no exit signal is also invisible to the program's wait(). */
	int child =
		clone(go_between, launch->stacks + 2 * STACK_SIZE, CLONE_VM | CLONE_VFORK, launch);
	int error = child < 0 ? -errno : 0;

	if (!error)
		sys(SYS_wait4, child, NULL, __WALL, NULL);
	sys(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof(mask));
	sys(SYS_munmap, launch->stacks, 2 * STACK_SIZE);
	errno = saved;
	return error;
}

static void keep_variables(struct launch *launch)
{
	size_t count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(kept_variables); i++) {
		const char *prefix = kept_variables[i];
		char **entry = environ;

		while (entry && *entry && strncmp(*entry, prefix, strlen(prefix)) != 0)
			entry++;
		if (entry && *entry)
			launch->environment[count++] = *entry;
	}
}

static int await_outcome(int pipe, const char *program, struct reason *reason)
{
	struct spawn_outcome outcome = { 0 };
	int error = rpc_wait(pipe, START_PATIENCE);

	if (error)
		return reason_set_errno(reason, error, "the agent did not start");
	long size = sys(SYS_read, pipe, &outcome, sizeof(outcome));

	if (size == sizeof(outcome.status))
		return reason_set_errno(reason, outcome.status, "cannot start the agent %s",
					program);
	if (size != sizeof(outcome))
		return reason_set(reason, -EIO,
				  "the agent ended as it started; `%s agent` shows why", program);
	*reason = outcome.reason;
	return outcome.status;
}

int rpc_spawn_agent(const struct settings *settings, struct reason *reason)
{
	char option[32];
	const char *const arguments[] = {
		settings->program, "agent", "--fabric", settings->directory, option, NULL,
	};
	struct launch launch = { .arguments = arguments };
	int ends[2] = { -1, -1 };

	if (!settings->program[0])
		return reason_set(reason, -EINVAL,
				  "cannot start an agent: SOFTHCA_PROGRAM is not set");
	int error = (int)sys(SYS_pipe2, ends, O_CLOEXEC);

	if (error)
		return reason_set_errno(reason, error, "cannot start the agent");
	launch.pipe = ends[1];
	snprintf(option, sizeof(option), "--" SPAWN_OPTION "=%d", launch.pipe);
	keep_variables(&launch);
	error = launch_agent(&launch);
	sys_close(ends[1]);
	if (error)
		reason_set_errno(reason, error, "cannot start the agent");
	else
		error = await_outcome(ends[0], settings->program, reason);
	sys_close(ends[0]);
	return error;
}

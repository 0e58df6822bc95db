/* The exec family. Within libc its members call each other directly, so each is hidden. */
#include <alloca.h>
#include <fcntl.h>
#include <stdarg.h>
#include <unistd.h>

#include "exec/launch.h"
#include "os/next.h"

HIDES(execve);
HIDES(execvpe);
HIDES(fexecve);

static int start_by_name(const struct launch *launch, char *const *environment)
{
	return (launch->searches ? NEXT(execvpe) : NEXT(execve))(launch->file, launch->arguments,
								 environment);
}

static int execute(const char *file, bool searches, char *const *arguments,
		   char *const *environment)
{
	const struct launch launch = { .start = start_by_name,
				       .folder = AT_FDCWD,
				       .file = file,
				       .searches = searches,
				       .arguments = arguments };

	return launch_program(&launch, environment);
}

int execve(const char *path, char *const argv[], char *const envp[])
{
	return execute(path, false, argv, envp);
}

int execvpe(const char *file, char *const argv[], char *const envp[])
{
	return execute(file, true, argv, envp);
}

EXPORT int execv(const char *path, char *const argv[])
{
	return execute(path, false, argv, environ);
}

EXPORT int execvp(const char *file, char *const argv[])
{
	return execute(file, true, argv, environ);
}

/* The list takes no more of the stack than it did in the caller. */
static int execute_list(const char *file, bool searches, bool has_environment, const char *first,
			va_list rest)
{
	size_t count = 1;
	va_list counted;

	va_copy(counted, rest);
	for (const char *argument = first; argument; argument = va_arg(counted, char *))
		count++;
	va_end(counted);
	char **arguments = alloca(count * sizeof(char *));

	arguments[0] = (char *)first;
	for (size_t i = 1; i < count; i++)
		arguments[i] = va_arg(rest, char *);
	return execute(file, searches, arguments,
		       has_environment ? va_arg(rest, char *const *) : environ);
}

#define DEFINE_WITH_LIST(name, searches, has_environment)                              \
	EXPORT int name(const char *file, const char *arg, ...)                        \
	{                                                                              \
		va_list rest;                                                          \
                                                                                       \
		va_start(rest, arg);                                                   \
		int result = execute_list(file, searches, has_environment, arg, rest); \
                                                                                       \
		va_end(rest);                                                          \
		return result;                                                         \
	}

DEFINE_WITH_LIST(execl, false, false)
DEFINE_WITH_LIST(execle, false, true)
DEFINE_WITH_LIST(execlp, true, false)

static int start_by_descriptor(const struct launch *launch, char *const *environment)
{
	return NEXT(fexecve)(launch->folder, launch->arguments, environment);
}

int fexecve(int fd, char *const argv[], char *const envp[])
{
	const struct launch launch = {
		.start = start_by_descriptor, .folder = fd, .file = "", .arguments = argv
	};

	return launch_program(&launch, envp);
}

HIDES(execveat);

static int start_in_folder(const struct launch *launch, char *const *environment)
{
	return NEXT(execveat)(launch->folder, launch->file, launch->arguments, environment,
			      launch->flags);
}

int execveat(int fd, const char *path, char *const argv[], char *const envp[], int flags)
{
	const struct launch launch = { .start = start_in_folder,
				       .folder = fd,
				       .file = path,
				       .arguments = argv,
				       .flags = flags };

	return launch_program(&launch, envp);
}

/*
 * starter WAY COMMAND: gives COMMAND to a shell, by that function and with a cleared environment.
 * The way "itself" clears its own, and prints its first device.
 */
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define SHELL "/bin/sh"

enum {
	MANY_VARIABLES = 20000,
	ROUNDS = 20,
};

static const char *way;

static bool is(const char *name)
{
	return strcmp(way, name) == 0;
}

static int await(pid_t child)
{
	int status;

	return child < 0 || waitpid(child, &status, 0) != child || status;
}

static int print_device(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	if (!devices || !devices[0])
		return 1;
	puts(ibv_get_device_name(devices[0]));
	ibv_free_device_list(devices);
	return 0;
}

static int relay(const char *command)
{
	FILE *output = popen(command, "r"); /* NOLINT(cert-env33-c) */

	for (int byte; output && (byte = fgetc(output)) != EOF;)
		putchar(byte);
	return !output || pclose(output);
}

static long mapped_pages(void)
{
	char text[64] = "";
	int fd = open("/proc/self/statm", O_RDONLY);

	if (read(fd, text, sizeof(text) - 1) <= 0)
		abort();
	close(fd);
	return strtol(text, NULL, 10);
}

static int borrow(char **arguments, char **environment)
{
	pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */

	if (child == 0) {
		execve(SHELL, arguments, environment);
		_exit(127);
	}
	return await(child);
}

/* With more variables than a stack should take. What the children map must not pile up here. */
static int borrow_often(char **arguments)
{
	static char *many[MANY_VARIABLES + 1];

	for (size_t i = 0; i < MANY_VARIABLES; i++)
		many[i] = "A=1";
	int failed = borrow(arguments, many);
	long before = mapped_pages();

	for (int round = 0; round < ROUNDS; round++)
		failed |= borrow((char *[]){ "sh", "-c", ":", NULL }, many);
	return failed || mapped_pages() > before;
}

static void replace(char **arguments, char **none)
{
	if (is("execve"))
		execve(SHELL, arguments, none);
	if (is("execv"))
		execv(SHELL, arguments);
	if (is("execvp"))
		execvp("sh", arguments);
	if (is("execvpe"))
		execvpe("sh", arguments, none);
	if (is("execl"))
		execl(SHELL, "sh", "-c", arguments[2], NULL);
	if (is("execlp"))
		execlp("sh", "sh", "-c", arguments[2], NULL);
	if (is("execle"))
		execle(SHELL, "sh", "-c", arguments[2], NULL, none);
	if (is("fexecve"))
		fexecve(open(SHELL, O_RDONLY), arguments, none);
	if (is("execveat"))
		execveat(open("/bin", O_PATH), "sh", arguments, none, 0);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	char *arguments[] = { "sh", "-c", argv[2], NULL };
	char *none[] = { NULL };
	pid_t child;

	way = argv[1];
	clearenv();
	if (is("itself"))
		return print_device();
	if (is("system"))
		return system(argv[2]) != 0; /* NOLINT(cert-env33-c) */
	if (is("popen"))
		return relay(argv[2]);
	if (is("posix_spawn"))
		return posix_spawn(&child, SHELL, NULL, NULL, arguments, none) || await(child);
	if (is("posix_spawnp"))
		return posix_spawnp(&child, "sh", NULL, NULL, arguments, none) || await(child);
	if (is("vfork"))
		return borrow_often(arguments);
	replace(arguments, none);
	return 127;
}

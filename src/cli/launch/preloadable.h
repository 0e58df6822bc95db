/* Telling from a program's file that our library will not reach it. */
#pragma once

#include <stdbool.h>

enum obstacle {
	OBSTACLE_NONE,
	OBSTACLE_STATIC,
	OBSTACLE_SETUID,
	OBSTACLE_SETGID,
	OBSTACLE_CAPABILITIES,
	/* It is dynamic, but linked with libibverbs.a. */
	OBSTACLE_OWN_VERBS,
};

/* None for a program that shows no sign of using RDMA, unless the user named it as the command. */
enum obstacle preload_obstacle(const char *path, bool is_command);

/* False unless `path` is a script. `interpreter` has room for PATH_MAX bytes, and may be `path`. */
bool find_interpreter(const char *path, char *interpreter);

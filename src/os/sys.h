/*
 * System calls that bypass libc's wrappers. In a user's process those may be hooked (UCX takes
 * mmap, librspreload the sockets, our own shim the paths) or be cancellation points.
 */
#pragma once

#include <sys/syscall.h>

#include "os/base.h"

/* Returns the result or a negative errno, and leaves errno alone. */
#define sys(...) SYS_PAD(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
/* The same for a call that blocks on the program's behalf: pthread_cancel may end it. */
#define sys_cancellable(...) SYS_PAD_CANCELLABLE(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

#define SYS_ARGUMENTS(a, b, c, d, e, f) \
	(long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f)
#define SYS_PAD(n, a, b, c, d, e, f, ...) sys_call(n, SYS_ARGUMENTS(a, b, c, d, e, f))
#define SYS_PAD_CANCELLABLE(n, a, b, c, d, e, f, ...) \
	sys_call_cancellable(n, SYS_ARGUMENTS(a, b, c, d, e, f))

long sys_call(long number, long a, long b, long c, long d, long e, long f);
long sys_call_cancellable(long number, long a, long b, long c, long d, long e, long f);

/* Always close-on-exec. */
int sys_open(const char *path, int flags);
/* Does nothing for a negative descriptor. */
void sys_close(int fd);
/* Moves a descriptor above those that programs expect to get, where the limit leaves room. */
int sys_move_high(int fd);
/* NULL on failure. */
void *sys_map(void *hint, size_t length, int protection, int flags, int fd);
uint64_t sys_random(void);

/*
 * Tells other processes, with one load and no system call, that a thread has ended: a robust mutex
 * in shared memory, which the kernel marks before anyone can wait for the process. The memory must
 * stay mapped for as long as the holder lives.
 */
#pragma once

#include <linux/futex.h>
#include <pthread.h>

#include "os/base.h"

struct lifeline {
	pthread_mutex_t mutex;
};

void lifeline_init(struct lifeline *line);

/* Ties the line to the calling thread, unless a live thread holds it already. */
void lifeline_hold(struct lifeline *line);

static inline bool lifeline_cut(const struct lifeline *line)
{
	return __atomic_load_n(&line->mutex.__data.__lock, __ATOMIC_RELAXED) & FUTEX_OWNER_DIED;
}

/* Time, in nanoseconds of the monotonic clock. */
#pragma once

#include "os/base.h"

#define MICROSECOND 1000ULL
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
/* A deadline that never comes. */
#define NEVER UINT64_MAX

uint64_t clock_now(void);

/* One step of waiting for another thread or process: spins at first, then yields, then sleeps. */
void backoff(unsigned int *round);

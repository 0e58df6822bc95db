#include "os/clock.h"

#include <time.h>

#include "os/sys.h"

enum {
	SPIN_ROUNDS = 200,
	YIELD_ROUNDS = SPIN_ROUNDS + 20,
	NAP_ROUNDS = YIELD_ROUNDS + 200,
};

uint64_t clock_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * SECOND + now.tv_nsec;
}

void backoff(unsigned int *round)
{
	if (*round < SPIN_ROUNDS) {
		cpu_relax();
	} else if (*round < YIELD_ROUNDS) {
		sys(SYS_sched_yield);
	} else {
		long nap = *round < NAP_ROUNDS ? 50 * MICROSECOND : 5 * MILLISECOND;

		sys(SYS_nanosleep, &(struct timespec){ .tv_nsec = nap });
	}
	if (*round < NAP_ROUNDS)
		++*round;
}

#include "verbs/idle.h"

#include "os/clock.h"
#include "os/sys.h"

/* A yield that lasts this long went to someone who does not yield in turn. */
#define LOST_SLICE MILLISECOND

#define STREAM_PAUSE (2 * MICROSECOND)

void idle_fall_behind(void)
{
	for (uint64_t end = clock_now() + STREAM_PAUSE; clock_now() < end;)
		cpu_relax();
}

void idle_yield(struct idleness *idleness)
{
	uint64_t before = clock_now();

	idleness->empty_polls = 0;
	if (before < idleness->selfish_until)
		return;
	sys(SYS_sched_yield);
	uint64_t after = clock_now();

	/* Against such a rival, keep a fair share of the core. */
	if (after - before > LOST_SLICE)
		idleness->selfish_until = after + LOST_SLICE / 2;
}

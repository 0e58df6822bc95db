#include "os/task.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "os/clock.h"
#include "os/sys.h"

char task_state(int process, int thread)
{
	char text[128];

	if (process)
		snprintf(text, sizeof(text), "/proc/%d/task/%d/stat", process, thread);
	else
		snprintf(text, sizeof(text), "/proc/self/task/%d/stat", thread);
	int fd = sys_open(text, O_RDONLY);
	long length = sys(SYS_read, fd, text, sizeof(text) - 1);

	sys_close(fd);
	text[length > 0 ? length : 0] = '\0';
	const char *name_end = strrchr(text, ')');

	return name_end && name_end[1] ? name_end[2] : '\0';
}

bool task_is_stopped(int process)
{
	char state = task_state(process, process);

	return state == 'T' || state == 't';
}

/* pthread_getcpuclockid() would give this clock, but must not be asked about an ended thread. */
uint64_t task_time_used(int thread)
{
	const unsigned int scheduler_time_of_thread = 6;
	clockid_t clock = (clockid_t)(~(unsigned int)thread << 3 | scheduler_time_of_thread);
	struct timespec used;

	if (sys(SYS_clock_gettime, clock, &used))
		return 0;
	return (uint64_t)used.tv_sec * SECOND + used.tv_nsec;
}

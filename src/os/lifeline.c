#include "os/lifeline.h"

#include <errno.h>

void lifeline_init(struct lifeline *line)
{
	pthread_mutexattr_t attributes;

	pthread_mutexattr_init(&attributes);
	pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
	pthread_mutex_init(&line->mutex, &attributes);
	pthread_mutexattr_destroy(&attributes);
}

void lifeline_hold(struct lifeline *line)
{
	if (pthread_mutex_trylock(&line->mutex) == EOWNERDEAD)
		pthread_mutex_consistent(&line->mutex);
}

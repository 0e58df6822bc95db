/* What the kernel says about a thread. */
#pragma once

#include "os/base.h"

/* The letter that ps shows, or 0 if there is no such thread. Process 0 is the caller's. */
char task_state(int process, int thread);
/* By a signal or a debugger. False for process 0. */
bool task_is_stopped(int process);

/* The processor time that one of the caller's own threads has used, or 0 if it has ended. */
uint64_t task_time_used(int thread);

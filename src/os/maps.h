/* What a process's list of mappings, in /proc, says about a range of its addresses. */
#pragma once

#include "os/base.h"

enum maps_answer {
	MAPS_ALLOWED,
	MAPS_UNMAPPED,
	MAPS_NO_ACCESS,
	MAPS_READ_ONLY,
	/* The list cannot be opened. */
	MAPS_UNKNOWN,
};

/* `pid` is 0 for this process. Moves `*at` forward, towards `end`, over the pages that will do. */
enum maps_answer maps_check(int pid, uint64_t *at, uint64_t end, bool writable);

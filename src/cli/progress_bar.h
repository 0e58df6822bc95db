/*
 * A progress bar on stderr. It shows only on a terminal, and only once the work has taken a while.
 */
#pragma once

#include "os/base.h"

struct progress_bar {
	/* When to draw it next. */
	uint64_t due;
	bool drawn;
};

struct progress_bar progress_bar_start(void);
/* In bytes. With a `total` of 0, it shows only how many are done. */
void progress_bar_update(struct progress_bar *bar, uint64_t done, uint64_t total);
void progress_bar_erase(const struct progress_bar *bar);

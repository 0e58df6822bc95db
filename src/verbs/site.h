/* Call sites: the addresses in the program that the doctor turns into files and lines. */
#pragma once

#include "os/base.h"

/*
 * The program's own call behind the return address of a verb that is running now, found past
 * librdmacm's frames. Lists its module in the process's record. The session must be joined.
 */
uint64_t site_of(const void *caller);

/* For a forked child. */
void sites_forget(void);

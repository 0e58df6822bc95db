/* How a program gets our libraries, as the command line and the libraries themselves arrange it. */
#pragma once

#include <stdbool.h>
#include <string.h>

#define ADAPTER_LIBRARY "libsofthca.so"
#define OBSERVER_LIBRARY "libsofthca-observe.so"
/* The loader has no way to quote these. */
#define PRELOAD_SEPARATORS ": "
/* Otherwise a program built with AddressSanitizer refuses to start behind a preload. */
#define ASAN_OPTION_NAME "verify_asan_link_order"
#define ASAN_OPTION ASAN_OPTION_NAME "=0"
/* A program that is started with this set gets neither library. */
#define LEAVE_VARIABLE "SOFTHCA_LEAVE"
/* A command around this one wants to hear what was never destroyed. */
#define LEFTOVERS_VARIABLE "SOFTHCA_LEFTOVERS"

/* For a list with colons. */
static inline bool list_holds(const char *list, const char *entry)
{
	for (const char *at = list; (at = strstr(at, entry)); at++)
		if ((at == list || at[-1] == ':') && strchr(":", at[strlen(entry)]))
			return true;
	return false;
}

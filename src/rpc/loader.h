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

/*
 * These take the value of LD_PRELOAD, or NULL, and the file name of one of our libraries. They are
 * safe after vfork().
 *
 * Ours go late: AddressSanitizer wants to be first, and librspreload passes on to the next library
 * what is not its own. But each must precede those whose functions it replaces, and for the
 * observer the adapter is one of them.
 */

/* The list's entry for it, or NULL. */
const char *preload_find(const char *list, const char *name);
bool preload_is_in_place(const char *list, const char *name);
/*
 * Writes the list without its entries for `name`, and with the entry `library`, unless that is
 * NULL. `text` has room for both, a colon and a zero. Returns the place of the zero.
 */
char *preload_write(char *text, const char *list, const char *name, const char *library);

/* For a list with colons. */
static inline bool list_holds(const char *list, const char *entry)
{
	for (const char *at = list; (at = strstr(at, entry)); at++)
		if ((at == list || at[-1] == ':') && strchr(":", at[strlen(entry)]))
			return true;
	return false;
}

/*
 * What every wrapper does, off the data path:
 *
 *	struct call call;
 *
 *	call_begin(&call, VERB_ibv_resize_cq, CALLER, object_of(cq));
 *	call.entry.arguments[0] = cqe;
 *	int result = REAL(ibv_resize_cq)(cq, cqe);
 *
 *	if (call_end(&call, result))
 *		... change the object's record ...
 *	return result;
 *
 * Nothing here changes errno. In between, the thread's record shows the call, so a wait or a crash
 * in it is seen.
 */
#pragma once

#include <errno.h>

#include "observer/format/calls.h"
#include "observer/journal.h"
#include "sites/caller.h"

struct call {
	/* `began` is set, and the rest is 0, for the wrapper to fill. */
	struct journal_call entry;
	/* The record of what it is called on, or NULL. */
	const struct journal_object *subject;
	/* What the thread's record showed before. */
	uint32_t outer_verb;
	uint64_t outer_object;
	struct journal_stamp outer_since;
};

/* `object` is any object's record, or NULL. It does not begin the journal: see journal_begin(). */
void call_begin(struct call *call, enum journal_verb verb, const void *caller, const void *object);
/* Records the call. `error` is 0 or an errno. Returns whether it succeeded and is observed. */
bool call_end(struct call *call, int error);
/* The same with no record, and no lock, for a call that is too frequent to list. */
bool call_end_quietly(struct call *call, int error);

/* The errno of a verb that returns 0, an errno, its negative, or -1 with errno set. */
static inline int error_of(int result)
{
	return result == -1 ? errno ?: EIO : result < 0 ? -result : result;
}

/* The same for one that returns a pointer. */
static inline int error_unless(const void *made)
{
	return made ? 0 : errno ?: EIO;
}

/* The number of the program's own call behind CALLER. It takes a lock only for a new site. */
uint32_t site_number(const void *caller);
/* The same for a KEPT_CALLER, which is not followed out of librdmacm: for the data path. */
uint32_t site_number_of_kept(const void *kept);

/* It never changes and is never freed. */
struct known_site {
	/* The KEPT_CALLER; and the same without its era. */
	uintptr_t key;
	uintptr_t address;
	uint32_t number;
	/* How many forks lie behind the process that it was made in. */
	uint32_t generation;
};

/* All zero if the site is not known. */
const struct known_site *site_known(const void *kept);

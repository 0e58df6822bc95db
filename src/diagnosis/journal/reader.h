/*
 * A copy of one journal, in which nothing is taken on trust. The file is read and never mapped, so
 * it may grow, shrink or change meanwhile. In the copy each record has at least the size of its
 * kind's structure, each text ends with a zero, each count fits its array and each ring its record.
 * All other values, enums too, are still whatever the file said.
 */
#pragma once

#include "diagnosis/report/site.h"
#include "observer/format/calls.h"

/* In the order of their ids. */
struct journal_list {
	size_t count;
	const void **records;
};

struct journal {
	char *path;
	struct journal_header header;
	/* JOURNAL_CALL has the failed calls too. */
	struct journal_list of[JOURNAL_KINDS];
	/* Why it could not be read, or why its later records are missing; or empty. */
	struct phrase problem;
	/* Records that were left out, because they were being written. */
	size_t torn;
	/* Of memory. */
	size_t bytes;
	/* Its place in its set; and its host's. */
	uint32_t index;
	uint32_t host;
	/* Its set has several hosts, so findings say which. */
	bool names_host;
	struct journal_copy *copy;
};

/* How many of a ring's latest entries are kept: a power of two. */
enum {
	JOURNAL_WHOLE_RINGS = 1 << 16,
	JOURNAL_SHORT_RINGS = 2,
};

/* Whether the file begins as a journal does, or is named like one. It never blocks. */
bool journal_recognise(const char *path);

/*
 * Returns 0, also for one with a `problem` whose first records are good. Else `problem` has the
 * message, and the result is -EAGAIN while its header has yet to be written, or another negative
 * errno. Close it in either case.
 */
int journal_open(struct journal *journal, const char *path, uint32_t depth);
/* The same for bytes in memory, which are copied. */
int journal_parse(struct journal *journal, const char *name, const void *bytes, size_t length,
		  uint32_t depth);
/* True if it has changed, which ends all pointers into it. What cannot be read stays as it was. */
bool journal_refresh(struct journal *journal);
void journal_close(struct journal *journal);

/* `record` is a pointer to const that has been declared. */
#define journal_for_each(journal, kind, record)                                                   \
	for (size_t record##_index = 0; record##_index < (journal)->of[kind].count &&             \
					((record) = (journal)->of[kind].records[record##_index]); \
	     record##_index++)

/* NULL if there is none of that kind, or no longer. */
const void *journal_find(const struct journal *journal, enum journal_kind kind, uint64_t id);
/* Of whichever kind of object. */
const struct journal_object *journal_find_object(const struct journal *journal, uint64_t id);

/* Entry `number`, from 1, of a queue within `owner`, or of a CQ; NULL if it is no longer known. */
const struct journal_request *journal_request_at(const struct journal_object *owner,
						 const struct journal_queue *queue,
						 uint64_t number);
const struct journal_completion *journal_completion_at(const struct journal_cq *cq,
						       uint64_t number);

/* It has the words that were resolved into the journal, if there are any. */
struct site journal_site_of(const struct journal *journal, uint32_t number);

/* By Mellanox's vendor id. */
static inline bool journal_is_connectx(const struct journal_context *context)
{
	return context->attr.vendor_id == 0x02c9;
}

static inline bool journal_has_ended(const struct journal *journal)
{
	return journal->header.ending != JOURNAL_NOT_ENDED;
}

/* Whether what it does not show did not happen, but for what its rings have forgotten. */
static inline bool journal_is_whole(const struct journal *journal)
{
	return !journal->problem.text[0] && !journal->torn && !journal->header.stopped;
}

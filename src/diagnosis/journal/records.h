/* The reader's inside: from a journal's bytes to checked copies of its records. */
#pragma once

#include "diagnosis/journal/keyed.h"
#include "diagnosis/journal/reader.h"

struct journal_copy {
	/* The records of each window. Those that have not changed are shared with the next copy. */
	struct journal_block **blocks;
	size_t block_count;
	const void **lists;
	/* From a site's number to its record; and the sites that have been looked up. */
	struct listings sites;
	struct keyed known_sites;
	uint32_t depth;
	/* Its process had ended, and the file was unchanged, at this time of modification. */
	bool settled;
	struct timespec modified;
};

/* A part of a journal, from the start of a record. */
struct journal_window {
	/* Both are aligned. `later` is a second reading, or NULL if nobody writes the bytes. */
	uint8_t *bytes;
	uint8_t *later;
	size_t length;
	/* Where it begins in the journal, and where the journal ends. */
	size_t place;
	size_t end;
};

/* The size of the record `offset` bytes into the window, or 0 if there is no whole one. */
uint32_t journal_record_size(const struct journal_window *window, size_t offset);

/*
 * Adds the window's whole records to the copy, and moves `place` past them; or to `end`, if the
 * journal is damaged there. `earlier` may be NULL. Returns 0 or -ENOMEM.
 */
int journal_copy_records(struct journal *journal, struct journal_window *window,
			 const struct journal_copy *earlier);
/* For a copy that was made with that `earlier`. */
bool journal_has_same_records(const struct journal_copy *copy, const struct journal_copy *earlier);
/* After the last window. Returns 0 or -ENOMEM. */
int journal_list_records(struct journal *journal);
void journal_free_records(struct journal_copy *copy);

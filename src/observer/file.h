/* The journal's file, as room for records. One thread at a time. Errors are negative errnos. */
#pragma once

#include "observer/format/journal.h"

/*
 * Makes the file in `folder`, with a copy of `*header`, and points `*header` at that. It gets a
 * link in the folder `links`, unless that is NULL.
 */
int file_create(const char *folder, const char *links, struct journal_header **header);
/* For a process that has no journal: a link that leads nowhere tells its `observe` so. */
void file_announce_none(const char *links, const struct journal_header *header);
/* Adds a record of padding, of this size or more, that is otherwise zeros. */
int file_append(struct journal_header *header, size_t size, struct journal_record **record);
/* For a forked child: its pointers into the file now lead to zeros of its own. */
void file_forsake(void);

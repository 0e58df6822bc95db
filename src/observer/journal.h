/*
 * The writing of this process's journal. Every function here leaves errno alone, takes NULL for a
 * record, and does nothing once the observing has stopped. Records stay mapped for ever.
 */
#pragma once

#include "observer/format/journal.h"

enum {
	/* Retired records of one kind and size that are not used again. */
	KEPT_RECORDS = 256
};

/* Never NULL: before the journal begins, it is a header in private memory. */
extern struct journal_header *journal __attribute__((visibility("hidden")));

/* Its `order`, for the data path. While threads race it may be a little behind. */
extern uint32_t journal_order __attribute__((visibility("hidden")));

/* Begins the journal if it is wanted and has not begun. Returns whether it is being written. */
bool journal_begin(void);
bool journal_is_on(void);
/* Ends the observing, with one message. */
void journal_stop(const char *what, int error);

/* A record of zeros with a new id, or NULL. Fill it, then call record_publish(). Takes a lock. */
void *record_new(enum journal_kind kind, size_t size);
/* Around each later change to a record, off the data path. Neither takes a lock. */
void record_change(void *record);
void record_publish(void *record);
/* Lets its room be used again, once enough of its kind have been retired after it. */
void record_retire(void *record);
/* Before a record ceases to show this enum journal_use. */
void journal_note_former_use(unsigned int use);

/* Now, in this thread, with the next place in the order. */
struct journal_stamp journal_stamp(uint32_t site);
/* The calling thread's. */
int32_t journal_tid(void);

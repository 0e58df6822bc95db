/* The names of a journal's verbs and objects, and what ties them together. */
#pragma once

#include "diagnosis/journal/ends.h"

/* "a call" for a number that is not known. */
const char *journal_name_verb(unsigned int verb);
/* Such as "CQ", and "ibv_destroy_cq". */
const char *journal_noun_of(unsigned int kind);
const char *journal_noun(const struct journal_object *object);
const char *journal_ending_verb(const struct journal_object *object);

/* Of the process, with the QPN if `object`, which may be NULL, is a queue pair. */
void journal_caller_facts(struct end_facts *facts, const struct journal *journal,
			  const struct journal_object *object);

static inline bool journal_ended_before(const struct journal_object *object, uint64_t order)
{
	return object && object->destroyed.order && object->destroyed.order < order;
}

static inline bool journal_lived_at(const struct journal_object *object, uint64_t order)
{
	return object->record.id < order && !journal_ended_before(object, order);
}

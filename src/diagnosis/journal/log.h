/*
 * The findings of a set. Each pass reports all that it sees, afresh: the log counts them by their
 * identity, keeps those that the journals have forgotten, and takes back a stall that has ended.
 */
#pragma once

#include "diagnosis/journal/set.h"
#include "diagnosis/report/finding.h"

/* A stall is an error for as long as each pass reports it, and then a note. */
enum journal_weight {
	JOURNAL_NOTE,
	JOURNAL_WARNING,
	JOURNAL_STALL,
	JOURNAL_ERROR,
};

/* Where a finding shows in a journal. The object's id and the order may be 0. */
struct journal_place {
	const struct journal *journal;
	uint64_t object;
	uint64_t order;
};

struct journal_finding {
	struct finding finding;
	/* Its revision is above all earlier ones whenever it is new or has changed. */
	struct standing standing;
	struct journal_place place;
};

void journal_report(struct journal_set *set, const struct finding *finding,
		    enum journal_weight weight, uint64_t times, struct journal_place place);
/* In the place of a finding for which there is no room. */
void journal_report_overflow(struct journal_set *set, struct journal_place place);

/*
 * For how many nanoseconds each pass has given this `mark` for this journal's `key`, such as an
 * object's id mixed with the kind of wait. Always 0 in a set that is not being watched.
 */
uint64_t journal_unchanged_for(struct journal_set *set, const struct journal *journal, uint64_t key,
			       uint64_t mark);

/* Errors first, and of those the causes of most failures. They last until the next pass. */
size_t journal_finding_count(const struct journal_set *set);
const struct journal_finding *journal_finding_at(const struct journal_set *set, size_t index);
/* NULL if there is none. */
const struct journal_finding *journal_finding_with(const struct journal_set *set,
						   uint64_t identity);

/* For diagnose.c and set.c. The first is false when memory runs out. */
bool journal_log_begin(struct journal_set *set);
void journal_log_end(struct journal_set *set);
void journal_log_close(struct journal_set *set);

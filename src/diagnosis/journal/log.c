#include "diagnosis/journal/log.h"

#include <stdlib.h>

#include "diagnosis/rules/shortcomings.h"

enum {
	/*
	 * The second half is for those that are unlike all before them. Notes may fill half of each
	 * half, so that there is always room for errors.
	 */
	MOST_FINDINGS = 8192
};

struct entry {
	uint64_t identity;
	struct journal_finding told;
	enum journal_weight weight;
	size_t age;
	/* What this pass has reported: its heaviest weight, and how often. */
	enum journal_weight seen_weight;
	uint64_t seen;
	bool reworded;
};

struct mark {
	uint64_t key;
	uint64_t mark;
	uint64_t since;
};

struct journal_log {
	struct keyed entries;
	/* With one more, which says that they were too many. */
	struct entry *order[MOST_FINDINGS + 1];
	/* The likeness_of() each entry. */
	struct keyed likenesses;
	/* Those of this pass and of the last, so that marks that nobody asks for are forgotten. */
	struct keyed marks, last_marks;
	uint64_t revisions;
};

/* Findings that are alike, as in each rank of a job, fare alike with --allow and --deny. */
static uint64_t likeness_of(const struct finding *finding, enum journal_weight weight)
{
	uint64_t key = key_of_pair(finding->id, weight);

	for (const struct end *end = finding->ends; end < finding->ends + finding->end_count; end++)
		key = key_of_text(key_of_text(key, end->program), end->site.text);
	return key;
}

static struct entry *entry_of(struct journal_log *log, const struct finding *finding)
{
	size_t count = log->entries.count;
	struct entry *entry = keyed_get(&log->entries, finding->identity, sizeof(*entry));

	if (log->entries.count > count) {
		entry->age = count;
		log->order[count] = entry;
	}
	return entry;
}

static void see(struct entry *entry, const struct finding *finding, enum journal_weight weight,
		uint64_t times, struct journal_place place)
{
	if (!entry)
		return;
	if (entry->seen && weight <= entry->seen_weight) {
		entry->seen += weight == entry->seen_weight ? times : 0;
		return;
	}
	entry->seen = times ?: 1;
	entry->seen_weight = weight;
	if (entry->told.standing.count && weight <= entry->weight &&
	    (weight < entry->weight || entry->seen <= entry->told.standing.count))
		return;
	entry->told.finding = *finding;
	entry->told.place = place;
	entry->reworded = true;
}

void journal_report(struct journal_set *set, const struct finding *finding,
		    enum journal_weight weight, uint64_t times, struct journal_place place)
{
	struct journal_log *log = set->log;
	struct entry *entry = keyed_find(&log->entries, finding->identity);

	if (!entry) {
		uint64_t likeness = likeness_of(finding, weight);
		bool is_repeat = keyed_find(&log->likenesses, likeness);
		size_t room = (is_repeat ? 0 : MOST_FINDINGS / 2) +
			      MOST_FINDINGS / (weight == JOURNAL_NOTE ? 4 : 2);

		if (log->entries.count >= room) {
			if (!is_repeat)
				journal_report_overflow(set, place);
			return;
		}
		keyed_get(&log->likenesses, likeness, sizeof(likeness));
		entry = entry_of(log, finding);
	}
	see(entry, finding, weight, times, place);
}

void journal_report_overflow(struct journal_set *set, struct journal_place place)
{
	struct finding finding;

	diagnose_too_many_findings(&finding);
	see(entry_of(set->log, &finding), &finding, JOURNAL_ERROR, 1, place);
}

uint64_t journal_unchanged_for(struct journal_set *set, const struct journal *journal, uint64_t key,
			       uint64_t mark)
{
	if (!set->now)
		return 0;
	key = key_of_pair(journal->index, key);
	const struct mark *last = keyed_find(&set->log->last_marks, key);
	struct mark *kept = keyed_get(&set->log->marks, key, sizeof(*kept));

	if (!kept)
		return 0;
	kept->mark = mark;
	kept->since = last && last->mark == mark ? last->since : set->now;
	return set->now - kept->since;
}

size_t journal_finding_count(const struct journal_set *set)
{
	return set->log ? set->log->entries.count : 0;
}

const struct journal_finding *journal_finding_at(const struct journal_set *set, size_t index)
{
	return &set->log->order[index]->told;
}

const struct journal_finding *journal_finding_with(const struct journal_set *set, uint64_t identity)
{
	const struct entry *entry = set->log ? keyed_find(&set->log->entries, identity) : NULL;

	return entry ? &entry->told : NULL;
}

bool journal_log_begin(struct journal_set *set)
{
	set->log = set->log ?: calloc(1, sizeof(*set->log));
	return set->log;
}

static void settle(struct journal_log *log, struct entry *entry)
{
	static const enum severity severities[] = { SEVERITY_NOTE, SEVERITY_WARNING, SEVERITY_ERROR,
						    SEVERITY_ERROR };
	struct standing *standing = &entry->told.standing;
	enum journal_weight was = entry->weight;
	uint64_t count = standing->count;

	if (was == JOURNAL_STALL && (!entry->seen || entry->seen_weight < JOURNAL_STALL)) {
		entry->weight = entry->seen ? entry->seen_weight : JOURNAL_NOTE;
		APPEND(entry->told.finding.symptom, "; the wait has since ended");
	} else if (entry->seen && entry->seen_weight > was) {
		entry->weight = entry->seen_weight;
		standing->count = entry->seen;
	} else if (entry->seen && entry->seen_weight == was) {
		standing->count = max_u64(count, entry->seen);
	}
	standing->severity = severities[entry->weight];
	standing->stalled = entry->weight == JOURNAL_STALL;
	if (entry->reworded || entry->weight != was || standing->count != count)
		standing->revision = ++log->revisions;
	entry->seen = 0;
	entry->reworded = false;
}

static int compare_entries(const void *a, const void *b)
{
	const struct entry *first = *(struct entry *const *)a, *second = *(struct entry *const *)b;
	const struct standing *one = &first->told.standing, *other = &second->told.standing;

	if (one->severity != other->severity)
		return one->severity > other->severity ? -1 : 1;
	if (one->severity == SEVERITY_ERROR && one->count != other->count)
		return one->count > other->count ? -1 : 1;
	return (first->age > second->age) - (first->age < second->age);
}

void journal_log_end(struct journal_set *set)
{
	struct journal_log *log = set->log;

	for (size_t i = 0; i < log->entries.count; i++)
		settle(log, log->order[i]);
	qsort(log->order, log->entries.count, sizeof(void *), compare_entries);
	keyed_clear(&log->last_marks);
	log->last_marks = log->marks;
	log->marks = (struct keyed){ 0 };
}

void journal_log_close(struct journal_set *set)
{
	if (!set->log)
		return;
	keyed_clear(&set->log->entries);
	keyed_clear(&set->log->likenesses);
	keyed_clear(&set->log->marks);
	keyed_clear(&set->log->last_marks);
	free(set->log);
	set->log = NULL;
}

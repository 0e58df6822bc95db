#include "diagnosis/journal/missing.h"

#include "diagnosis/journal/ends.h"
#include "diagnosis/journal/join.h"
#include "diagnosis/journal/log.h"
#include "diagnosis/rules/naming.h"
#include "diagnosis/rules/shortcomings.h"

enum {
	MOST_NAMED = 6
};

struct absence {
	size_t count;
	struct phrase names;
};

static void add_name(struct absence *absence, struct phrase name)
{
	if (absence->count++ < MOST_NAMED)
		APPEND(absence->names.text, "%s%s", absence->count > 1 ? ", " : "", name.text);
}

static void find_addresses(struct absence *absence, const struct journal_set *set)
{
	struct keyed seen = { 0 };

	for (int round = 0; round < 2; round++) {
		for (const struct journal_end *end = set->ends; end < set->ends + set->end_count;
		     end++) {
			bool is_unset =
				end->link == LINK_IB ? !end->dlid : gid_is_empty(&end->dgid);
			size_t known = seen.count;
			struct end_facts peer;

			/* Those that failing connections lead to come first. */
			if (!end->connected || end->peer || end->dest_port_key || is_unset ||
			    (!round && !end->finding))
				continue;
			keyed_get(&seen, journal_address_key(end->link, end->dlid, &end->dgid),
				  sizeof(uint64_t));
			if (seen.count == known)
				continue;
			journal_peer_facts(&peer, end);
			add_name(absence, name_address(&peer));
		}
	}
	keyed_clear(&seen);
}

static void find_ranks(struct absence *absence, const struct journal_set *set)
{
	struct keyed seen = { 0 };
	int32_t ranks = 0;

	for (size_t i = 0; i < set->count; i++) {
		const struct journal_header *header = &set->journals[i]->header;

		if (header->rank < 0 || header->rank >= header->ranks)
			continue;
		ranks = (int32_t)max_u64(ranks, header->ranks);
		keyed_get(&seen, header->rank, sizeof(uint64_t));
	}
	for (int32_t rank = 0; rank < ranks && absence->count < MOST_NAMED; rank++)
		if (!keyed_find(&seen, rank))
			add_name(absence, phrase("%d", rank));
	absence->count = ranks - seen.count;
	keyed_clear(&seen);
}

static void word(struct finding *finding, const struct absence *absence, const char *one,
		 const char *several, const char *fact)
{
	if (!absence->count)
		return;
	APPEND(finding->message, "%s %s %s",
	       finding->message[0] ? ", nor of" : "there is no journal of",
	       absence->count > 1 ? several : one, absence->names.text);
	if (absence->count > MOST_NAMED)
		APPEND(finding->message, " and %zu more", absence->count - MOST_NAMED);
	finding_add_number(finding, fact, absence->count);
}

static void report_gaps(struct journal_set *set, const struct journal *journal)
{
	const struct journal_header *header = &journal->header;
	const struct journal_place place = { .journal = journal };
	struct end_facts process;
	struct finding finding;

	journal_process_facts(&process, journal);
	if (header->dropped) {
		diagnose_full_journal(&finding, &process, header->dropped,
				      JOURNAL_RETAINED_FAILURES);
		journal_report(set, &finding, JOURNAL_ERROR, header->dropped, place);
	}
	if (header->stopped) {
		diagnose_stopped_journal(&finding, &process, header->stopped);
		journal_report(set, &finding, JOURNAL_ERROR, 1, place);
	}
}

void journal_report_missing(struct journal_set *set)
{
	struct absence hosts = { 0 }, ranks = { 0 };
	struct finding finding;

	for (size_t i = 0; i < set->count; i++)
		report_gaps(set, set->journals[i]);
	/* Whoever watches one host knows that the others are not in view. */
	if (set->now)
		return;
	find_addresses(&hosts, set);
	find_ranks(&ranks, set);
	if (!hosts.count && !ranks.count)
		return;
	finding_start(&finding, FINDING_EVIDENCE_LOST);
	finding_distinguish_text(&finding, "missing journals");
	word(&finding, &hosts, "the host at", "the hosts at", "missing_hosts");
	word(&finding, &ranks, "rank", "ranks", "missing_ranks");
	APPEND(finding.symptom, "the connections to them are seen from one end only");
	APPEND(finding.fix, "run each process under `softhca observe --journal DIR`, and give "
			    "`softhca explain` the folders of all hosts");
	journal_report(set, &finding, JOURNAL_NOTE, 1,
		       (struct journal_place){ .journal = set->journals[0] });
}

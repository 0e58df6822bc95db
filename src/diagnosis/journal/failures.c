#include "diagnosis/journal/failures.h"

#include <inttypes.h>
#include <rdma/rdma_cma.h>
#include <stdlib.h>

#include "diagnosis/journal/denials.h"
#include "diagnosis/journal/events.h"
#include "diagnosis/journal/join.h"
#include "diagnosis/journal/missing.h"
#include "diagnosis/journal/silences.h"
#include "diagnosis/rules/naming.h"

enum {
	MOST_REASONS = 4096
};

/* One cause, however many connections it has broken. It lasts as long as the set. */
struct reason {
	uint64_t identity;
	struct trouble trouble;
	struct journal_place place;
	/* The process that ended or left, if that is the cause. */
	const struct journal *culprit;
	/* Of this pass. */
	uint64_t connections, processes, most_shared;
	const struct journal *last_process;
	struct phrase shared;
	bool reported;
};

/* A failure is explained once, since the peer moves on. */
struct explained {
	uint64_t key;
	struct reason *reason;
};

struct link {
	struct reason *reason;
	/* The end whose trouble came first, and has led to this one's. */
	struct link *follows;
	uint64_t order;
	bool visited;
};

static void add_counters(struct finding *finding, const struct journal_end *end)
{
	/* Soft-RoCE's, mlx5's and irdma's. */
	static const char *const meanings[][2] = {
		{ "out_of_seq_request", "psn-mismatch or loss" },
		{ "rcvd_seq_err", "psn-mismatch or loss" },
		{ "out_of_sequence", "psn-mismatch or loss" },
		{ "packet_seq_err", "psn-mismatch or loss" },
		{ "rcvd_rnr_err", "no-recv-posted" },
		{ "rnr_nak_retry_err", "no-recv-posted" },
		{ "out_of_buffer", "no-recv-posted" },
		{ "send_err", "a local route or link" },
		{ "link_downed", "link-down" },
		{ "rx_icrc_encapsulated", "icrc-error" },
		{ "symbol_error", "a bad cable" },
		{ "port_rcv_errors", "a bad cable" },
		{ "port_xmit_discards", "loss" },
		{ "ip4InDiscards", "loss" },
		{ "tcpRetransSegs", "loss" },
	};

	for (uint32_t i = 0; end && end->port && i < end->port->counter_count; i++) {
		const struct journal_counter *counter = &end->port->counters[i];

		for (size_t j = 0; counter->last > counter->first && j < ARRAY_SIZE(meanings);
		     j++) {
			if (strcmp(counter->name, meanings[j][0]))
				continue;
			APPEND(finding->because, "%s%s rose by %" PRIu64 " on %s, which fits %s",
			       finding->because[0] ? "; " : "", counter->name,
			       counter->last - counter->first, end->journal->header.host,
			       meanings[j][1]);
			finding_add_number(finding, meanings[j][0], counter->last - counter->first);
		}
	}
}

static void word_doubt(struct trouble *trouble, const struct journal_end *end)
{
	struct finding *finding = &trouble->finding;

	add_counters(finding, end);
	add_counters(finding, end->peer);
	finding->fix[0] = 0;
	if (trouble->certainty == NETWORK_IS_LEFT)
		APPEND(finding->fix,
		       "the journals of both ends are in order, so the network is left: "
		       "check the link, the switches and any firewall between them");
	else if (!end->peer)
		APPEND(finding->fix,
		       "run the peer too under `softhca observe --journal DIR`; `softhca "
		       "explain DIR` over both journals would settle it");
	else
		APPEND(finding->fix,
		       "a capture on the peer's port, given to `softhca explain`, would "
		       "settle it");
}

static bool is_closing(const struct journal_end *end, uint64_t order)
{
	const struct journal_cm_id *id = end->cm_id;

	return id &&
	       ((id->last_verb == VERB_rdma_disconnect && id->last_call.order < order) ||
		(id->last_event == RDMA_CM_EVENT_DISCONNECTED && id->last_taken.order < order));
}

static void explain_failure(struct trouble *trouble, struct journal_set *set,
			    const struct journal_end *end, const struct journal_queue *queue)
{
	const struct journal_failure *failure = &queue->failure;
	enum ibv_wc_status status = failure->completion.status;
	struct finding *finding = &trouble->finding;
	struct journal_end then = *end;

	/* It has been reset since, so its peer now is not the one that it failed with. */
	if (failure->resets != end->qp->resets) {
		then.peer = then.named = NULL;
		then.connected = end->qp->former_dest_qpn && end->link != LINK_IWARP;
		then.dest_qpn = end->qp->former_dest_qpn;
		then.dlid = end->qp->former_dlid;
		memcpy(then.dgid.raw, end->qp->former_dgid, sizeof(then.dgid.raw));
	}
	if (status != IBV_WC_RETRY_EXC_ERR)
		journal_explain_denial(trouble, set, &then, queue);
	else if (journal_infer_overrun(finding, end, failure))
		finding->symptom[0] = 0;
	else
		journal_explain_timeout(trouble, set, &then, failure);
	if (status == IBV_WC_REM_INV_REQ_ERR &&
	    (trouble->certainty != CAUSE_IS_PROVEN || finding->id == FINDING_PACKET_LOSS))
		journal_blame_reused_psn(trouble, &then, failure);
	if (trouble->certainty != CAUSE_IS_PROVEN)
		word_doubt(trouble, &then);
	APPEND(finding->symptom, "%s on wr_id %" PRIu64, name_status(status).text,
	       failure->completion.wr_id);
	if (failure->request.site)
		APPEND(finding->symptom, ", posted%s",
		       site_at(journal_site_of(end->journal, failure->request.site)).text);
	APPEND(finding->symptom, ", polled by %s%s", end->journal->header.program,
	       site_at(journal_site_of(end->journal, failure->polled.site)).text);
	finding_add_number(finding, "status", status);
	finding_add_number(finding, "wr_id", failure->completion.wr_id);
	if (status == IBV_WC_RETRY_EXC_ERR && is_closing(end, failure->polled.order)) {
		APPEND(finding->symptom, ", while the connection was being closed");
		trouble->weight = JOURNAL_NOTE;
	}
}

static bool has_died(const struct journal *journal)
{
	return journal_has_ended(journal) &&
	       (journal->header.ending != JOURNAL_EXITED || journal->header.ending_code);
}

/* The same mistake in each rank is one finding, and so is all that one death brings about. */
static uint64_t identity_of(const struct trouble *trouble, const struct journal_end *end)
{
	const struct finding *finding = &trouble->finding;
	uint64_t key = key_of_pair(finding->id, trouble->weight == JOURNAL_NOTE), sites = 0;

	if (trouble->weight == JOURNAL_WARNING)
		key = hash_mix(key, JOURNAL_WARNING);
	/* The CQ's event, if it is taken, gives the same finding. */
	if (finding->id == FINDING_CQ_OVERRUN && finding->identity)
		return finding->identity;
	if (trouble->certainty != CAUSE_IS_PROVEN && finding->id == FINDING_PACKET_LOSS)
		return hash_mix(key, trouble->certainty);
	if (trouble->peer_left && end->peer && has_died(end->peer->journal))
		return key_of_pair(key, end->peer->journal->index);
	for (unsigned int i = 0; i < finding->end_count; i++)
		sites += key_of_text(0, finding->ends[i].site.text);
	return key_of_pair(hash_mix(key, trouble->certainty), sites);
}

static struct reason *keep_reason(struct journal_set *set, const struct trouble *trouble,
				  const struct journal_end *end, uint64_t order)
{
	uint64_t identity = identity_of(trouble, end);
	struct reason *reason = set->reasons.count < MOST_REASONS
					? keyed_get(&set->reasons, identity, sizeof(*reason))
					: keyed_find(&set->reasons, identity);

	if (!reason)
		journal_report_overflow(set, (struct journal_place){ .journal = end->journal });
	if (!reason || reason->place.journal)
		return reason;
	reason->trouble = *trouble;
	reason->trouble.finding.identity = identity;
	reason->place = (struct journal_place){ end->journal, end->qp->object.record.id, order };
	reason->culprit = trouble->peer_left && end->peer ? end->peer->journal : NULL;
	return reason;
}

static const struct journal_queue *failed_queue(const struct journal_end *end)
{
	if (journal_failure_of(&end->qp->receives))
		return &end->qp->receives;
	return journal_failure_of(&end->qp->sends) ? &end->qp->sends : NULL;
}

static void examine(struct link *link, struct journal_set *set, const struct journal_end *end)
{
	const struct journal_queue *queue = failed_queue(end);
	struct trouble trouble;

	trouble.weight = JOURNAL_ERROR;
	trouble.certainty = CAUSE_IS_PROVEN;
	trouble.peer_left = false;
	if (!queue) {
		link->order = UINT64_MAX;
		/* Its peer may be forgotten, and the peer's number be another's. */
		if (end->qp->object.flags & JOURNAL_OUTLIVED)
			return;
		if (!journal_explain_silence(&trouble, set, end) &&
		    !journal_explain_uc_mtus(&trouble, end) &&
		    !journal_explain_uc_access(&trouble, end))
			return;
		journal_prefer_bad_list(&trouble, end);
		if (trouble.certainty != CAUSE_IS_PROVEN)
			word_doubt(&trouble, end);
		link->reason = keep_reason(set, &trouble, end, end->journal->header.order);
		return;
	}
	link->order = queue->failure.polled.order;
	struct explained *explained = keyed_get(
		&set->explained, key_of_pair(end->journal->index, link->order), sizeof(*explained));

	if (explained && !explained->reason) {
		explain_failure(&trouble, set, end, queue);
		explained->reason = keep_reason(set, &trouble, end, link->order);
	}
	link->reason = explained ? explained->reason : NULL;
}

/* `firsts` has each process's first failure. */
static struct link *cause_before(const struct journal_set *set, struct link *links,
				 struct link **firsts, const struct journal_end *end)
{
	const struct trouble *own = &links[end - set->ends].reason->trouble;
	struct link *peer = &links[end->peer - set->ends];
	struct link *first = firsts[end->peer->journal->index];
	const struct trouble *theirs = peer->reason ? &peer->reason->trouble : NULL;
	bool is_mutual = end->peer->peer == end;

	if (theirs && is_mutual && theirs->certainty == CAUSE_IS_PROVEN && !theirs->peer_left &&
	    (own->peer_left || own->certainty != CAUSE_IS_PROVEN ||
	     own->finding.id == theirs->finding.id))
		return peer;
	return own->peer_left && own->finding.id == FINDING_PEER_GONE ? first : NULL;
}

/* Where failures follow each other in a circle, the one that closes it is as good as any. */
static void follow(struct link *link)
{
	struct link *root = link;

	for (; root->follows && !root->visited; root = root->follows)
		root->visited = true;
	for (struct link *next; link->follows; link = next) {
		next = link->follows;
		link->follows = NULL;
		link->reason = root->reason;
	}
}

/* `at` is the end itself or its peer, which may not be in view. */
static void count_port(struct keyed *ports, struct reason *reason, const struct journal_end *end,
		       const struct journal_end *at)
{
	uint64_t address = journal_address_key(end->link, end->dlid, &end->dgid);
	uint64_t key = at ? at->port_key : address;
	uint64_t *tally = keyed_get(ports, key_of_pair(reason->identity, key), 2 * sizeof(*tally));
	struct end_facts peer;

	if (!tally || ++tally[1] <= reason->most_shared || (at && !at->port))
		return;
	reason->most_shared = tally[1];
	if (!at)
		journal_peer_facts(&peer, end);
	reason->shared =
		at ? phrase("port %u of %s on %s", at->port->number, at->port->device,
			    at->journal->header.host)
		   : phrase("the peer at %s, whose journal is missing", name_address(&peer).text);
}

static void report(struct journal_set *set, const struct reason *reason)
{
	const struct finding *base = &reason->trouble.finding;
	const struct journal *culprit = reason->culprit;
	struct finding finding = *base;
	struct end_facts process;

	finding.message[0] = 0;
	if (culprit && has_died(culprit) && base->id == FINDING_PEER_GONE &&
	    reason->connections > 1) {
		journal_process_facts(&process, culprit);
		APPEND(finding.message, "%s %s first: ", name_process(&process).text,
		       culprit->header.ending == JOURNAL_GONE
			       ? "ended"
			       : phrase(culprit->header.ending == JOURNAL_KILLED
						? "died of signal %d"
						: "exited with status %d",
					culprit->header.ending_code)
					 .text);
	} else if (reason->most_shared > 1) {
		APPEND(finding.message, "%" PRIu64 " of %" PRIu64 " failing ends share %s: ",
		       min_u64(reason->most_shared, reason->connections), reason->connections,
		       reason->shared.text);
	}
	APPEND(finding.message, "%s", base->message);
	if (reason->processes > 2)
		APPEND(finding.symptom, "; %" PRIu64 " QPs of %" PRIu64 " processes failed over it",
		       reason->connections, reason->processes);
	journal_report(set, &finding, reason->trouble.weight, reason->connections, reason->place);
}

static void report_all(struct journal_set *set, const struct link *links)
{
	struct keyed ports = { 0 };

	for (size_t i = 0; i < set->end_count; i++) {
		struct journal_end *end = &set->ends[i];
		struct reason *reason = links[i].reason;

		end->finding = reason ? reason->identity : 0;
		if (!reason)
			continue;
		if (reason->reported) {
			reason->connections = reason->processes = reason->most_shared = 0;
			reason->last_process = NULL;
			reason->reported = false;
		}
		reason->connections++;
		reason->processes += reason->last_process != end->journal;
		reason->last_process = end->journal;
		if (reason->trouble.certainty == CAUSE_IS_PROVEN)
			continue;
		count_port(&ports, reason, end, end->peer);
		if (!end->peer || end->peer->port_key != end->port_key)
			count_port(&ports, reason, end, end);
	}
	keyed_clear(&ports);
	for (size_t i = 0; i < set->end_count; i++) {
		struct journal_end *peer = set->ends[i].peer;
		struct reason *reason = links[i].reason;

		if (reason && peer && !peer->finding && peer->peer == &set->ends[i])
			peer->finding = reason->identity;
		if (reason && !reason->reported) {
			report(set, reason);
			reason->reported = true;
		}
	}
}

void journal_diagnose_failures(struct journal_set *set)
{
	struct link *links = calloc(set->end_count + 1, sizeof(*links));
	struct link **firsts = calloc(set->count + 1, sizeof(void *));
	size_t count = links && firsts ? set->end_count : 0;

	for (size_t i = 0; i < count; i++) {
		struct link **first = &firsts[set->ends[i].journal->index];

		examine(&links[i], set, &set->ends[i]);
		if (links[i].reason && links[i].reason->trouble.weight > JOURNAL_WARNING &&
		    (!*first || links[i].order < (*first)->order))
			*first = &links[i];
	}
	for (size_t i = 0; i < count; i++)
		if (links[i].reason && set->ends[i].peer)
			links[i].follows = cause_before(set, links, firsts, &set->ends[i]);
	for (size_t i = 0; i < count; i++)
		follow(&links[i]);
	if (count)
		report_all(set, links);
	free(links);
	free(firsts);
	journal_report_missing(set);
}

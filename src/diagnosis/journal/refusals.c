#include "diagnosis/journal/refusals.h"

#include <errno.h>
#include <string.h>

#include "diagnosis/journal/log.h"
#include "diagnosis/journal/recheck.h"
#include "diagnosis/journal/verbs.h"
#include "diagnosis/journal/waits.h"

enum {
	ALL_RECORDED = 64
};

static bool is_query(const struct journal_call *entry)
{
	return entry->verb >= VERB_ibv_query_port && entry->verb <= VERB_ibv_query_pkey;
}

static bool is_refusal(const struct journal *journal, const struct journal_call *entry)
{
	bool waits =
		entry->verb == VERB_ibv_get_cq_event || entry->verb == VERB_ibv_get_async_event;

	return entry->error > 0 && !journal_is_cm_verb(entry->verb) &&
	       !(waits && (entry->error == EAGAIN || entry->error == EINTR)) &&
	       !journal_ended_before(journal_find_object(journal, entry->object),
				     entry->began.order);
}

static enum journal_kind kind_made_by(const struct journal_call *entry)
{
	switch (entry->verb) {
	case VERB_ibv_create_qp:
	case VERB_ibv_create_qp_ex:
		return JOURNAL_QP;
	case VERB_ibv_create_cq:
	case VERB_ibv_create_cq_ex:
		return JOURNAL_CQ;
	case VERB_ibv_create_srq:
	case VERB_ibv_create_srq_ex:
		return JOURNAL_SRQ;
	case VERB_ibv_reg_mr:
	case VERB_ibv_reg_dmabuf_mr:
		return JOURNAL_MR;
	default:
		return JOURNAL_PADDING;
	}
}

/*
 * Libraries find a device's limits by trying: a success follows, or else the search that ends on
 * this refusal has had one, and another refusal after it.
 */
static bool is_probe(const struct journal *journal, const struct journal_call *entry,
		     enum cause cause, uint64_t *last_refused)
{
	enum journal_kind kind = kind_made_by(entry);
	const struct journal_list *made = &journal->of[kind];
	uint64_t earlier = last_refused[kind];

	if (is_query(entry))
		return true;
	if (!kind || (cause && cause != CAUSE_CAP_EXCEEDED && cause != CAUSE_UNSUPPORTED))
		return false;
	last_refused[kind] = entry->record.id;
	if (!made->count)
		return false;
	const struct journal_record *latest = made->records[made->count - 1];

	return latest->id > entry->began.order || earlier > latest->id;
}

static enum journal_weight weigh(const struct refused_call *call, const struct journal_call *entry)
{
	if (call->cause == CAUSE_INHERITED_OBJECT)
		return entry->inherited == JOURNAL_QP || call->error == EACCES ? JOURNAL_ERROR
									       : JOURNAL_WARNING;
	if (call->cause == CAUSE_UNRESOLVED_GID || refused_call_is_dead_end(call))
		return JOURNAL_ERROR;
	return JOURNAL_NOTE;
}

/* True, with `finding` grown into that, if the program waits for the post that was refused. */
static bool is_awaited(struct journal_set *set, const struct journal *journal,
		       const struct journal_call *entry, const struct refused_call *call,
		       struct finding *finding)
{
	const struct journal_end *end = journal_set_end(set, journal, entry->object);
	struct wait_after_refused_post wait = {
		.site = call->site,
		.state = call->values[WRONG_STATE],
		.is_receive = call->values[WRONG_STATE_IS_RECEIVE],
	};

	if (call->cause != CAUSE_POST_IN_WRONG_STATE || !end || end->finding ||
	    end->qp->state == IBV_QPS_ERR || (end->peer && end->peer->finding))
		return false;
	const struct journal_qp *qp = end->qp;
	const struct journal_queue *queue = wait.is_receive ? &qp->receives : &qp->sends;
	const struct journal_request *last = journal_request_at(&qp->object, queue, queue->posted);

	if (queue->posted != queue->voided && (!last || last->after >= entry->request.after))
		return false;
	const struct journal_finding *known = journal_finding_with(set, finding->identity);
	bool lasted_to_end = journal_has_ended(journal) && known && known->standing.stalled;

	if (!lasted_to_end && !journal_is_stuck_on(set, journal, qp->send_cq) &&
	    !journal_is_stuck_on(set, journal, qp->recv_cq))
		return false;
	journal_end_facts(&wait.qp, end);
	diagnose_wait_after_refused_post(finding, &wait, finding->identity);
	return true;
}

static void take(struct journal_set *set, const struct journal *journal,
		 const struct journal_call *entry, uint64_t *last_refused)
{
	struct refused_call call = { .site = journal_site_of(journal, entry->began.site),
				     .error = entry->error,
				     .on_real_card = true };
	struct finding finding;

	journal_caller_facts(&call.caller, journal, journal_find_object(journal, entry->object));
	if (!journal_recheck(&call, journal, entry))
		diagnose_unexplained_refusal(&finding, &call, journal_name_verb(entry->verb));
	else if (!diagnose_refused_call(&finding, &call))
		return;
	if (is_probe(journal, entry, call.cause, last_refused))
		finding_add_number(&finding, "probe", 1);
	/* Of a queue's many refusals, only those whose number is a power of two have a record. */
	uint64_t refusals =
		journal_is_post_verb(entry->verb) ? entry->arguments[JOURNAL_POST_REFUSALS] : 0;
	uint64_t times = refusals > ALL_RECORDED ? refusals / 2 : 1;
	enum journal_weight weight = is_awaited(set, journal, entry, &call, &finding)
					     ? JOURNAL_STALL
					     : weigh(&call, entry);

	journal_report(set, &finding, weight, times,
		       (struct journal_place){ journal, entry->object, entry->began.order });
}

void journal_diagnose_refusals(struct journal_set *set)
{
	const struct journal_call *entry;

	for (size_t i = 0; i < set->count; i++) {
		uint64_t last_refused[JOURNAL_KINDS] = { 0 };

		journal_for_each(set->journals[i], JOURNAL_CALL, entry)
			if (is_refusal(set->journals[i], entry))
				take(set, set->journals[i], entry, last_refused);
	}
}

#include "diagnosis/journal/denials.h"

#include <inttypes.h>

#include "diagnosis/journal/join.h"
#include "diagnosis/rules/denial_keys.h"
#include "diagnosis/rules/denial_rules.h"
#include "diagnosis/rules/mangling.h"

enum {
	/* In a process with more regions, a key that is not among the latest proves nothing. */
	MOST_SEARCHED = 4096,
	/* The argument of ibv_rereg_mr that has the lkey from before it, above the rkey. */
	REREG_FORMER_KEYS = 5,
};

/* A ConnectX ignores IBV_ACCESS_ZERO_BASED. */
static uint64_t iova_of(const struct journal *journal, const struct journal_mr *mr)
{
	if (!(mr->access & IBV_ACCESS_ZERO_BASED))
		return mr->iova;
	const struct journal_context *context =
		journal_find(journal, JOURNAL_CONTEXT, mr->object.context);

	return context && journal_is_connectx(context) ? mr->iova : 0;
}

static struct region_facts describe(const struct journal *journal,
				    const struct journal_object *object)
{
	const struct journal_object *pd = journal_find(journal, JOURNAL_PD, object->pd);
	const struct journal_mr *mr = (const void *)object;
	const struct journal_mw *mw = (const void *)object;
	struct region_facts facts = {
		.exists = true,
		.live = !object->destroyed.order,
		.orphaned = object->flags & JOURNAL_CLOSED_WITH_CONTEXT,
		.is_window = object->record.kind == JOURNAL_MW,
		.pd = journal_domain(journal, object->pd),
		.created_site = journal_site_of(journal, object->created.site),
		.destroyed_site = journal_site_of(journal, object->destroyed.site),
		.pd_site = journal_site_of(journal, pd ? pd->created.site : 0),
	};

	if (!facts.is_window) {
		facts.lkey = mr->lkey;
		facts.rkey = mr->rkey;
		facts.access = mr->access;
		facts.iova = iova_of(journal, mr);
		facts.address = mr->address;
		facts.length = mr->length;
		return facts;
	}
	facts.bound = mw->length && !mw->invalidated.order;
	facts.rkey = mw->rkey;
	facts.access = mw->access;
	facts.iova = facts.address = mw->access & IBV_ACCESS_ZERO_BASED ? 0 : mw->address;
	facts.length = mw->length;
	facts.changed_site =
		journal_site_of(journal, facts.bound ? mw->bound.site : mw->invalidated.site);
	return facts;
}

/* ibv_rereg_mr may give a region new keys, and its record keeps only those. */
static bool may_have_lost_keys(const struct journal *journal)
{
	const struct journal_list *calls = &journal->of[JOURNAL_CALL];

	for (size_t back = 1; back <= min_u64(calls->count, MOST_SEARCHED); back++) {
		const struct journal_call *call = calls->records[calls->count - back];

		if (call->verb == VERB_ibv_rereg_mr && !call->error)
			return true;
	}
	return false;
}

/* The region that had the key until ibv_rereg_mr. What it allowed then is not known. */
static void find_replaced_key(struct denial *denial, const struct journal *journal)
{
	const struct journal_list *calls = &journal->of[JOURNAL_CALL];
	const struct key_use_facts *use = &denial->use;
	struct region_facts *region = &denial->region;

	for (size_t back = 1; use->key && back <= min_u64(calls->count, MOST_SEARCHED); back++) {
		const struct journal_call *call = calls->records[calls->count - back];
		uint32_t key = call->arguments[REREG_FORMER_KEYS] >>
			       (denial->place == DENIED_AT_RESPONDER ? 0 : 32);

		if (call->verb != VERB_ibv_rereg_mr || call->error || key != use->key)
			continue;
		const struct journal_object *mr = journal_find(journal, JOURNAL_MR, call->object);

		if (!mr)
			continue;
		*region = describe(journal, mr);
		region->live = region->orphaned = false;
		region->lkey = region->rkey = key;
		region->pd = use->pd;
		region->access = use->needed;
		region->iova = use->address;
		region->length = use->length;
		region->changed_site = region->destroyed_site =
			journal_site_of(journal, call->began.site);
		return;
	}
}

static void find_regions(struct denial *denial, const struct journal_end *owner)
{
	const struct journal *journal = owner->journal;
	const struct journal_list *mrs = &journal->of[JOURNAL_MR], *mws = &journal->of[JOURNAL_MW];
	const struct journal_srq *srq = journal_find(journal, JOURNAL_SRQ, owner->qp->srq);
	uint64_t pd_id =
		srq && denial->place == DENIED_AT_RECEIVE ? srq->object.pd : owner->qp->object.pd;
	const struct journal_object *pd = journal_find(journal, JOURNAL_PD, pd_id);
	struct key_use_facts *use = &denial->use;

	use->pd = journal_domain(journal, pd_id);
	use->pd_site = journal_site_of(journal, pd ? pd->created.site : 0);
	journal_process_facts(&denial->process, journal);
	for (size_t back = 1; back <= min_u64(mrs->count, MOST_SEARCHED); back++) {
		const struct journal_mr *mr = mrs->records[mrs->count - back];
		uint32_t key = denial->place == DENIED_AT_RESPONDER ? mr->rkey : mr->lkey;
		uint64_t offset = use->address - iova_of(journal, mr);

		if (mr->lkey == use->key || mr->rkey == use->key) {
			if (!denial->region.exists || mr->object.pd == pd_id)
				denial->region = describe(journal, &mr->object);
			if (key == use->key && mr->object.pd == pd_id)
				break;
		} else if (!denial->disguised.exists && mangling_of(use->key, key, 32)) {
			denial->disguised = describe(journal, &mr->object);
		} else if (!denial->covering.exists && mr->object.pd == pd_id &&
			   offset < mr->length && use->length <= mr->length - offset) {
			denial->covering = describe(journal, &mr->object);
		}
	}
	for (size_t back = 1; !denial->region.exists && back <= min_u64(mws->count, MOST_SEARCHED);
	     back++) {
		const struct journal_mw *mw = mws->records[mws->count - back];

		/* A bind changes only the low byte of the key. */
		if (!use->key || ((mw->rkey ^ use->key) >> 8 && mw->previous_rkey != use->key))
			continue;
		denial->region = describe(journal, &mw->object);
		denial->region.bound &= mw->rkey == use->key;
	}
	if (!denial->region.exists)
		find_replaced_key(denial, journal);
	/* An XRC target's memory is that of whichever SRQ the request names. */
	if (owner->qp->type == IBV_QPT_XRC_RECV)
		use->pd = denial->region.pd;
	denial->regions_known =
		denial->region.exists ||
		(journal_is_whole(journal) && mrs->count <= MOST_SEARCHED &&
		 owner->qp->type != IBV_QPT_XRC_RECV && !may_have_lost_keys(journal));
}

/* The window's own journal does not have an invalidation that came from the peer. */
static void find_remote_invalidation(struct denial *denial, const struct journal_end *end,
				     const struct journal_request *failed)
{
	const struct journal_qp *qp = end->qp;
	struct region_facts *window = &denial->region;

	for (uint32_t back = 1; window->is_window && window->bound && back < failed->number;
	     back++) {
		const struct journal_request *send =
			journal_request_at(&qp->object, &qp->sends, failed->number - back);

		if (!send)
			return;
		if (send->opcode == IBV_WR_SEND_WITH_INV && send->rkey == window->rkey) {
			window->bound = false;
			window->changed_site = journal_site_of(end->journal, send->site);
		}
	}
}

static void find_srq(struct denial *denial, const struct journal_end *target)
{
	const struct journal_list *srqs = &target->journal->of[JOURNAL_SRQ];

	for (size_t back = 1; back <= min_u64(srqs->count, MOST_SEARCHED); back++) {
		const struct journal_srq *srq = srqs->records[srqs->count - back];

		if (!srq->xrcd || srq->number != denial->symptom.request.srqn)
			continue;
		journal_srq_facts(&denial->symptom.responder, target->journal, srq);
		denial->srq_fate = srq->xrcd == target->qp->xrcd ? SRQ_IN_DOMAIN : SRQ_UNKNOWN;
		return;
	}
	const struct journal_xrcd *xrcd =
		journal_find(target->journal, JOURNAL_XRCD, target->qp->xrcd);

	/* Other processes can have SRQs only in a domain that has a file. */
	if (xrcd && !xrcd->inode && srqs->count <= MOST_SEARCHED)
		denial->srq_fate = SRQ_NONE;
}

static void use_list(struct denial *denial, const struct journal_request *request, uint32_t needed)
{
	denial->use = (struct key_use_facts){ .key = request->lkey,
					      .address = request->address,
					      .length = request->first_length,
					      .needed = needed };
}

/* The receive that failed, or else the one that is next. */
static const struct journal_request *receive_of(const struct journal_end *end)
{
	const struct journal_queue *queue = &end->qp->receives;

	if (queue->failure.polled.order)
		return queue->failure.request.number ? &queue->failure.request : NULL;
	uint64_t number = queue->completed + 1;

	if (end->peer && end->peer->qp->sends.posted == end->peer->qp->sends.failure.completed + 1)
		number = queue->posted_at_reset + end->peer->qp->sends.messages;
	return journal_request_at(&end->qp->object, queue, number);
}

static void add_receive(struct denial *denial, const struct journal_end *receiver)
{
	const struct journal_request *receive = receive_of(receiver);

	if (!receive)
		return;
	denial->receive.known = KNOWS(&denial->symptom.request, REQUEST_LENGTH);
	denial->receive.message_bytes = denial->symptom.request.length;
	denial->receive.room = receive->length;
	denial->receive.wr_id = receive->wr_id;
	denial->receive.site = journal_site_of(receiver->journal, receive->site);
	if (denial->place != DENIED_AT_RECEIVE)
		return;
	use_list(denial, receive, IBV_ACCESS_LOCAL_WRITE);
	if (receive->entries)
		find_regions(denial, receiver);
	/* The status says that it was too short, even where the message is not in view. */
	if (!denial->receive.known &&
	    receiver->qp->receives.failure.completion.status == IBV_WC_LOC_LEN_ERR) {
		denial->cause = CAUSE_RECEIVE_TOO_SMALL;
		denial->regions_known = false;
		denial->receive.more_follows = true;
		denial->receive.message_bytes = receive->length;
		if (receiver->qp->type == IBV_QPT_UD)
			denial->receive.message_bytes -= min_u64(receive->length, GRH_BYTES);
	}
}

static bool lacks_operation(const struct journal_qp *qp, unsigned int operation)
{
	if (qp->type == IBV_QPT_UD)
		return operation != OP_SEND;
	return qp->type == IBV_QPT_UC && operation_reads(operation);
}

static void gather_send(struct denial *denial, const struct journal_end *end,
			const struct journal_request *send)
{
	struct symptom *symptom = &denial->symptom;
	const struct request_facts *request = &symptom->request;

	journal_end_facts(&symptom->requester, end);
	journal_peer_facts(&symptom->responder, end);
	journal_request_facts(&symptom->request, end, send);
	if (end->port)
		denial->longest_message = end->qp->type == IBV_QPT_UD
						  ? journal_mtu_bytes(end->port->active_mtu)
						  : end->port->max_msg_sz;
	if (KNOWS(request, REQUEST_OPERATION) && lacks_operation(end->qp, request->operation)) {
		denial->cause = CAUSE_WRONG_OPCODE;
	} else if (operation_is_local(request->operation)) {
		denial->checks = CHECK_BIND;
		denial->use = (struct key_use_facts){ .key = send->rkey,
						      .address = send->address,
						      .length = send->length };
	} else if (denial->place == DENIED_AT_REQUESTER && send->entries) {
		use_list(denial, send,
			 operation_reads(request->operation) ? IBV_ACCESS_LOCAL_WRITE : 0);
		find_regions(denial, end);
	} else if (denial->place != DENIED_AT_REQUESTER && end->peer) {
		if (end->peer->qp->type == IBV_QPT_XRC_RECV)
			find_srq(denial, end->peer);
		if (!KNOWS(request, REQUEST_RANGE)) {
			/* Cards differ in their NAK for a receive that is too short. */
			denial->checks |= denial->checks == CHECK_RECEIVE ? 0 : CHECK_ROOM;
			add_receive(denial, end->peer);
			return;
		}
		denial->use =
			(struct key_use_facts){ .key = send->rkey,
						.address = send->remote_address,
						.length = send->length,
						.needed = access_needed_by(request->operation) };
		if (send->length)
			find_regions(denial, end->peer);
	}
}

/* The latest datagram that `sender` has addressed to `end`, of those that overflow `room`. */
static const struct journal_request *find_long_datagram(struct journal_set *set,
							const struct journal_end *sender,
							const struct journal_end *end,
							uint64_t room)
{
	const struct journal_qp *qp = sender->qp;

	for (uint64_t number = qp->sends.posted; qp->type == IBV_QPT_UD && number; number--) {
		const struct journal_request *send =
			journal_request_at(&qp->object, &qp->sends, number);

		if (!send)
			break;
		if (send->target != end->qp->qpn || (uint64_t)send->length + GRH_BYTES <= room)
			continue;
		const struct journal_ah *ah =
			journal_find(sender->journal, JOURNAL_AH, send->remote_address);
		const struct journal_end *target =
			ah ? journal_end_at(set, sender, ah->attr.dlid, &ah->attr.grh.dgid,
					    send->target)
			   : NULL;

		if (target && target->qp == end->qp)
			return send;
	}
	return NULL;
}

static void gather_receive(struct denial *denial, struct journal_set *set,
			   const struct journal_end *end)
{
	const struct journal_failure *failure = &end->qp->receives.failure;
	const struct journal_end *sender = end->peer;
	const struct journal_request *send = NULL;

	if (sender && sender->qp->sends.failure.polled.order)
		send = &sender->qp->sends.failure.request;
	else if (sender && sender->qp->sends.posted == sender->qp->sends.messages &&
		 !end->qp->resets)
		send = journal_request_at(&sender->qp->object, &sender->qp->sends,
					  journal_received(end->qp) + 1);
	if (end->qp->type == IBV_QPT_UD && failure->request.number &&
	    failure->completion.status == IBV_WC_LOC_LEN_ERR) {
		for (size_t i = 0; i < set->end_count && !send; i++) {
			send = find_long_datagram(set, &set->ends[i], end, failure->request.length);
			sender = send ? &set->ends[i] : NULL;
		}
	}
	denial->place = DENIED_AT_RECEIVE;
	denial->checks = CHECK_MEMORY | CHECK_ROOM;
	if (sender)
		journal_end_facts(&denial->symptom.requester, sender);
	else
		journal_peer_facts(&denial->symptom.requester, end);
	journal_end_facts(&denial->symptom.responder, end);
	journal_request_facts(&denial->symptom.request, sender, send);
	add_receive(denial, end);
}

/* The path MTU that a QP had after this many resets, or 0. */
static uint32_t mtu_after(const struct journal_qp *qp, uint32_t resets)
{
	if (qp->resets == resets)
		return journal_mtu_bytes(qp->attr.path_mtu);
	return qp->resets == resets + 1 ? journal_mtu_bytes(qp->former_path_mtu) : 0;
}

/* For a send whose QP has been reset since it failed. */
static void recall_mtus(struct denial *denial, struct journal_set *set,
			const struct journal_end *end)
{
	uint32_t resets = end->qp->sends.failure.resets;
	const struct journal_end *peer =
		end->connected ? journal_end_at(set, end, end->dlid, &end->dgid, end->dest_qpn)
			       : NULL;
	struct symptom *symptom = &denial->symptom;

	symptom->requester.mtu = mtu_after(end->qp, resets);
	if (!symptom->requester.mtu)
		symptom->requester.known &= ~END_MTU;
	if (!peer || !symptom->requester.mtu || !mtu_after(peer->qp, resets) ||
	    (peer->qp->resets == resets ? peer->qp->attr.dest_qp_num : peer->qp->former_dest_qpn) !=
		    end->qp->qpn)
		return;
	symptom->responder.mtu = mtu_after(peer->qp, resets);
	symptom->requester.known |= END_MTU;
	symptom->responder.known |= END_MTU;
}

void journal_explain_denial(struct trouble *trouble, struct journal_set *set,
			    const struct journal_end *end, const struct journal_queue *queue)
{
	struct denial denial = { 0 };
	struct suspect_list suspects;

	if (queue == &end->qp->receives) {
		gather_receive(&denial, set, end);
	} else {
		if (!denial_set_status(&denial, queue->failure.completion.status, false))
			denial.checks = CHECK_MEMORY | CHECK_MTU | CHECK_READ_DEPTH;
		gather_send(&denial, end, &queue->failure.request);
		if (queue->failure.resets != end->qp->resets)
			recall_mtus(&denial, set, end);
	}
	/* A region may have been deregistered only after the failure, so any other cause comes
	 * first. */
	bool live = denial.region.live;

	denial.region.live = true;
	if (!denial_judge(&denial, &suspects)) {
		/* So does a window's invalidation: it may have been bound again since. */
		if (denial.place == DENIED_AT_RESPONDER && queue == &end->qp->sends)
			find_remote_invalidation(&denial, end, &queue->failure.request);
		denial.region.live = live;
	}
	/* Only the first entry of a list is in the journal, and the fault may be in another. */
	bool region_is_fit = !denial_judge(&denial, &suspects) && !suspects.count;

	if (region_is_fit)
		denial.regions_known = false;
	if (denial_diagnose(&trouble->finding, &denial))
		return;
	trouble->certainty = CAUSE_IS_SUSPECTED;
	if (region_is_fit && denial.region.exists && denial.checks & CHECK_PAGES) {
		denial_because(&trouble->finding,
			       "or the region's memory was unmapped (mapping-changed)");
		finding_add_text(&trouble->finding, "suspect_also", "mapping-changed");
	}
}

void journal_prefer_bad_list(struct trouble *trouble, const struct journal_end *end)
{
	const struct journal_request *send = journal_awaited_send(end->qp);
	struct denial denial = { .place = DENIED_AT_REQUESTER, .checks = CHECK_MEMORY };
	struct suspect_list suspects;

	if (!send || !send->first_length || send->flags & IBV_SEND_INLINE)
		return;
	gather_send(&denial, end, send);
	/* The region may have been changed or deregistered after the adapter had used it. */
	denial.region.live = true;
	if (!denial.region.exists || !denial_judge(&denial, &suspects) ||
	    may_have_lost_keys(end->journal))
		return;
	denial_diagnose(&trouble->finding, &denial);
	APPEND(trouble->finding.symptom, "no completion was polled for wr_id %" PRIu64,
	       send->wr_id);
	trouble->certainty = CAUSE_IS_PROVEN;
	trouble->weight = JOURNAL_ERROR;
	trouble->peer_left = false;
}

bool journal_explain_uc_access(struct trouble *trouble, const struct journal_end *end)
{
	const struct journal_qp *qp = end->qp;
	const struct journal_end *peer = end->dest_qpn == qp->qpn ? end->named : end->peer;

	if (qp->type != IBV_QPT_UC || !peer || qp->resets || peer->qp->resets ||
	    !qp->sends.completions || !(peer->qp->attr_mask & IBV_QP_ACCESS_FLAGS) ||
	    peer->qp->attr.qp_access_flags & IBV_ACCESS_REMOTE_WRITE ||
	    peer->qp->access_set.order > peer->qp->entered[IBV_QPS_RTR].order)
		return false;
	const struct journal_request *send =
		journal_request_at(&qp->object, &qp->sends, qp->sends.completed);
	struct denial denial = { .place = DENIED_AT_RESPONDER, .cause = CAUSE_QP_ACCESS };

	if (!send || !send->length ||
	    (send->opcode != IBV_WR_RDMA_WRITE && send->opcode != IBV_WR_RDMA_WRITE_WITH_IMM))
		return false;
	journal_end_facts(&denial.symptom.requester, end);
	journal_end_facts(&denial.symptom.responder, peer);
	journal_request_facts(&denial.symptom.request, end, send);
	denial_diagnose(&trouble->finding, &denial);
	APPEND(trouble->finding.symptom, "the send succeeds, and nothing arrives");
	return true;
}

bool journal_explain_uc_mtus(struct trouble *trouble, const struct journal_end *end)
{
	const struct journal_qp *qp = end->qp;

	if (qp->type != IBV_QPT_UC || !end->peer || end->peer->peer != end || qp->resets ||
	    end->peer->qp->resets || !qp->sends.completions)
		return false;
	const struct journal_request *send =
		journal_request_at(&qp->object, &qp->sends, qp->sends.completed);
	uint32_t own = journal_mtu_bytes(qp->attr.path_mtu);
	uint32_t peers = journal_mtu_bytes(end->peer->qp->attr.path_mtu);
	struct denial denial = { .place = DENIED_AT_RESPONDER, .cause = CAUSE_WRONG_MTU };

	/* A message that fits into one packet at both ends gets through. */
	if (!send || !own || !peers || own == peers || send->length <= min_u64(own, peers) ||
	    !journal_takes_receive(send) || journal_received(end->peer->qp) >= qp->sends.messages)
		return false;
	journal_end_facts(&denial.symptom.requester, end);
	journal_peer_facts(&denial.symptom.responder, end);
	journal_request_facts(&denial.symptom.request, end, send);
	denial_diagnose(&trouble->finding, &denial);
	APPEND(trouble->finding.symptom, "the send succeeds, and nothing arrives");
	return true;
}

/* Messages that find no receive. */
#include "doctor/diagnose.h"

/* An XRC request names its own. */
static const struct srq *srq_for(const struct qp *sender, const struct qp *receiver)
{
	if (receiver->service != SERVICE_XRC)
		return receiver->srq ? &fabric->srqs[receiver->srq] : NULL;
	const struct send_wqe *send = oldest_send(sender);

	/* A send that has just failed is still in the ring. */
	if (!send && object_is_live(&sender->object))
		send = send_wqe_at(sender, load_acquire(&sender->requester.done) - 1);
	return send ? srq_find(send->srqn) : NULL;
}

bool has_receive(const struct qp *sender, const struct qp *receiver)
{
	const struct srq *srq = srq_for(sender, receiver);

	if (srq)
		return load_acquire(&srq->queue.posted) != load_acquire(&srq->fetched);
	return load_acquire(&receiver->receives.posted) !=
	       load_acquire(&receiver->responder.receives_done);
}

static void add_counts(struct finding *finding, uint32_t posted, uint32_t used)
{
	APPEND(finding->because, "has had %u receive%s posted, and %u used", posted,
	       posted == 1 ? "" : "s", used);
	finding_add_number(finding, "posted", posted);
	finding_add_number(finding, "used", used);
}

static void explain_own_queue(struct finding *finding, const struct qp *qp)
{
	const struct qp_history *history = &qp->history;

	finding_add_text(finding, "queue", "RQ");
	APPEND(finding->because, "%sthe receiver ",
	       history->resets ? "since its last RESET, " : "");
	add_counts(finding, load_acquire(&qp->receives.posted) - history->posted_at_reset,
		   load_acquire(&qp->responder.receives_done) - history->posted_at_reset);
	finding_add_number(finding, "dropped_by_reset", history->receives_dropped);
	if (!history->receives_dropped)
		return;
	APPEND(finding->because, "; the RESET%s dropped %u",
	       describe_at(&qp->object, history->reset_at).text, history->receives_dropped);
	APPEND(finding->fix, "; a RESET empties the queue, so post them again after it");
}

void diagnose_no_receive(struct finding *finding, const struct qp *sender,
			 const struct qp *receiver)
{
	const struct srq *srq = srq_for(sender, receiver);
	const struct send_wqe *send = oldest_send(sender);

	finding_start(finding, FINDING_NO_RECV_POSTED);
	add_end(finding, sender, send ? send->site : sender->history.rts_at);
	add_culprit(finding, receiver, receiver->history.rtr_at);
	APPEND(finding->message, "%s had no receive posted%s for a message from %s",
	       describe_qp(receiver).text, srq ? " in its SRQ" : "", describe_qp(sender).text);
	APPEND(finding->fix,
	       "post receives before the peer can send, and a new one for each that completes");
	finding_add_number(finding, "receiver_qpn", receiver->qpn);
	if (service_is_reliable(sender->service))
		finding_add_number(finding, "rnr_retry", sender->attr.rnr_retry);
	if (!srq) {
		explain_own_queue(finding, receiver);
		return;
	}
	finding_add_text(finding, "queue", "SRQ");
	APPEND(finding->because, "the SRQ created%s ",
	       describe_at(&srq->object, srq->object.created_at).text);
	add_counts(finding, load_acquire(&srq->queue.posted), load_acquire(&srq->fetched));
}

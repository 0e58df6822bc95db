/* Completions, and the requests that they stand for. */
#include "observer/misuse.h"
#include "observer/queue.h"
#include "observer/replaced.h"
#include "observer/retention.h"

static inline void renew_oldest(const struct queue *sends, uint64_t completed)
{
	const struct journal_request *request = queue_request(sends, completed + 1);

	if (request)
		sends->record->oldest = *request;
}

/* A send's success is that of the next signaled request, and of all before it. */
static OUT_OF_LINE void complete_sends(const struct queue *sends)
{
	struct journal_queue *record = sends->record;
	uint64_t completed = READ_ONCE(record->completed), number;

	do {
		const struct journal_request *request;

		number = completed;
		do {
			if (unlikely(++number > READ_ONCE(record->posted)))
				return;
			request = queue_request(sends, number);
		} while (!request || !(request->flags & IBV_SEND_SIGNALED));
	} while (!__atomic_compare_exchange_n(&record->completed, &completed, number, false,
					      __ATOMIC_RELAXED, __ATOMIC_RELAXED));
	renew_oldest(sends, number);
}

/* If the ring still has the oldest request, it has the next too, and `oldest` is not needed. */
static ALWAYS_INLINE void complete_send(const struct queue *sends)
{
	struct journal_queue *record = sends->record;
	uint64_t completed = record->completed;
	const struct journal_request *request = queue_send_slot(sends, completed);

	ADD(record->completions, 1);
	if (unlikely(!request_is(request, completed + 1) || !(request->flags & IBV_SEND_SIGNALED) ||
		     !__atomic_compare_exchange_n(&record->completed, &completed, completed + 1,
						  false, __ATOMIC_RELAXED, __ATOMIC_RELAXED)))
		complete_sends(sends);
}

static ALWAYS_INLINE void complete_receive(const struct queue *receives)
{
	struct journal_queue *record = receives->record;

	BUMP(record->completions, 1);
	ADD(record->completed, 1);
}

static struct srq_shadow *srq_behind(const struct cq_shadow *cq, const struct qp_shadow *qp)
{
	if (qp && qp->type != IBV_QPT_XRC_RECV)
		return qp->srq;
	return shadow_of_kind(cq->xrc_srq, JOURNAL_SRQ);
}

static OUT_OF_LINE void complete_shared_receive(const struct cq_shadow *cq,
						const struct qp_shadow *qp)
{
	const struct srq_shadow *srq = srq_behind(cq, qp);

	if (qp)
		BUMP(qp->receives.record->completions, 1);
	if (srq)
		complete_receive(&srq->receives);
}

/* Whether a send with this opcode can end in this status. */
static bool can_fail_with(uint8_t opcode, uint8_t status)
{
	switch (status) {
	case IBV_WC_RNR_RETRY_EXC_ERR:
		return opcode_in(opcode, MESSAGE_OPCODES);
	case IBV_WC_REM_ACCESS_ERR:
		return !opcode_in(opcode,
				  OPCODE_BIT(SEND) | OPCODE_BIT(SEND_WITH_IMM) | LOCAL_OPCODES);
	case IBV_WC_MW_BIND_ERR:
		return opcode_in(opcode, LOCAL_OPCODES);
	default:
		return true;
	}
}

/* The first outstanding request from `from` that the completion may be for, or 0. */
static uint64_t find_request(const struct queue *queue, const struct journal_completion *completion,
			     uint64_t from, bool strict)
{
	uint64_t posted = READ_ONCE(queue->record->posted);

	for (uint64_t number =
		     max_u64(from, posted - min_u64(posted, queue->spilled_mask +
								    queue->latest_mask + 1ULL));
	     number <= posted; number++) {
		const struct journal_request *request = queue_request(queue, number);

		if (request && request->opcode != JOURNAL_VOID &&
		    request->wr_id == completion->wr_id &&
		    (!strict || can_fail_with(request->opcode, completion->status)))
			return number;
	}
	return 0;
}

/* Unsignaled sends often share a wr_id. The one that failed is not past the next signaled one. */
static uint32_t count_alike(const struct queue *sends, const struct journal_completion *completion,
			    uint64_t number)
{
	uint32_t count = 0;

	for (const struct journal_request *request; (request = queue_request(sends, number)) &&
						    !(request->flags & IBV_SEND_SIGNALED) &&
						    number < READ_ONCE(sends->record->posted) &&
						    (request = queue_request(sends, ++number));)
		count += request->wr_id == completion->wr_id &&
			 can_fail_with(request->opcode, completion->status);
	return count;
}

/* An SRQ's receives complete in any order, and a wr_id is seldom posted twice at once. */
static uint64_t find_latest(const struct queue *queue, uint64_t wr_id)
{
	const struct journal_request *request;

	for (uint64_t number = READ_ONCE(queue->record->posted);
	     number && (request = queue_request(queue, number)); number--)
		if (request->opcode != JOURNAL_VOID && request->wr_id == wr_id)
			return number;
	return 0;
}

static bool is_news(const struct journal_failure *known,
		    const struct journal_completion *completion, uint32_t resets)
{
	return !known->polled.order || known->resets != resets ||
	       (known->completion.status == IBV_WC_WR_FLUSH_ERR &&
		completion->status != IBV_WC_WR_FLUSH_ERR);
}

/* The first send since RESET has failed within the sender's own adapter. */
static bool stopped_first_send(const struct journal_failure *failure)
{
	uint8_t status = failure->completion.status;

	return failure->request.number && !failure->request.first_packet && !failure->alike &&
	       (status == IBV_WC_LOC_LEN_ERR || status == IBV_WC_LOC_QP_OP_ERR ||
		status == IBV_WC_LOC_PROT_ERR || status == IBV_WC_MW_BIND_ERR);
}

/* `number` is that of the request in `source`, or 0. */
static void note_failure(const struct cq_shadow *cq, const struct qp_shadow *qp,
			 const struct queue *queue, const struct queue *source, uint64_t number,
			 const struct journal_completion *completion)
{
	struct journal_qp *record = qp->shadow.record;
	struct journal_queue *counts = queue->record;
	bool is_send = queue == &qp->sends;
	bool is_flush = completion->status == IBV_WC_WR_FLUSH_ERR;

	ADD(*(is_flush ? &counts->flushed : &counts->failed), 1);
	if (!is_news(&counts->failure, completion, record->resets))
		return;
	const struct journal_request *request = number ? queue_request(source, number) : NULL;
	const struct journal_failure failure = {
		.polled = journal_stamp(((struct journal_cq *)cq->shadow.record)->poll_site),
		.completion = *completion,
		.request = request ? *request : (struct journal_request){ 0 },
		.resets = record->resets,
		.alike = is_send && number ? count_alike(queue, completion, number) : 0,
		.posted = counts->posted,
		.completed = counts->completed,
	};

	record_change(record);
	if (!is_flush || !counts->failed)
		counts->failure = failure;
	if (qp->type == IBV_QPT_RC || qp->type == IBV_QPT_XRC_SEND)
		record->state = IBV_QPS_ERR;
	else if (is_send && record->state == IBV_QPS_RTS && !is_flush)
		record->state = IBV_QPS_SQE;
	record->sent_nothing |= (is_send && stopped_first_send(&failure)) ||
				(record->state == IBV_QPS_ERR && !record->sends.packets);
	record_publish(record);
	if (!is_flush)
		retain_failed_qp(record, &failure);
}

static bool only_sends_get(uint8_t status)
{
	return status == IBV_WC_RETRY_EXC_ERR || status == IBV_WC_RNR_RETRY_EXC_ERR ||
	       status == IBV_WC_REM_ACCESS_ERR || status == IBV_WC_REM_OP_ERR ||
	       status == IBV_WC_BAD_RESP_ERR || status == IBV_WC_MW_BIND_ERR;
}

/* A failed completion has no opcode, so its queue is told by its CQ, its status and its wr_id. */
static COLD void complete_badly(const struct cq_shadow *cq, const struct qp_shadow *qp,
				const struct journal_completion *completion)
{
	struct journal_cq *record = cq->shadow.record;

	if (!qp) {
		if (is_news(&record->stray, completion, 0))
			record->stray = (struct journal_failure){ .polled = journal_stamp(
									  record->poll_site),
								  .completion = *completion };
		return;
	}
	const struct srq_shadow *srq = srq_behind(cq, qp);
	const struct queue *sends = &qp->sends, *receives = srq ? &srq->receives : &qp->receives;
	bool may_send = qp->send_cq == cq->shadow.handle;
	bool may_receive =
		!may_send || (qp->recv_cq == qp->send_cq && !only_sends_get(completion->status));
	uint64_t next = READ_ONCE(sends->record->completed) + 1, send = 0, receive = 0;

	if (may_receive)
		receive = srq ? find_latest(receives, completion->wr_id)
			      : find_request(receives, completion,
					     READ_ONCE(receives->record->completed) + 1, false);
	if (may_send)
		send = find_request(sends, completion, next, true)
			       ?: find_request(sends, completion, next, false);
	if (!may_receive || (send && !(receive && completion->status == IBV_WC_LOC_LEN_ERR))) {
		note_failure(cq, qp, sends, sends, send ?: find_latest(sends, completion->wr_id),
			     completion);
		ADD(sends->record->completions, 1);
		if (send) {
			WRITE_ONCE(sends->record->completed, send);
			renew_oldest(sends, send);
		}
		return;
	}
	note_failure(cq, qp, &qp->receives, receives, receive, completion);
	if (srq)
		complete_shared_receive(cq, qp);
	else if (receive)
		complete_receive(receives);
}

/* A failed completion has no length and no opcode. The ring's entry may soon be another's. */
static COLD void complete_with_error(const struct cq_shadow *cq, const struct ibv_wc *wc,
				     uint32_t number)
{
	complete_badly(cq, map_find(cq->qps, cq->key + 4ULL * wc->qp_num),
		       &(struct journal_completion){ .wr_id = wc->wr_id,
						     .qpn = wc->qp_num,
						     .after = READ_ONCE(journal_order),
						     .status = wc->status,
						     .vendor_err = wc->vendor_err,
						     .number = number });
}

/* The ring's next entry, which counts once it has been given `*number`. */
static ALWAYS_INLINE struct journal_completion *next_entry(const struct cq_shadow *cq,
							   uint32_t *number)
{
	struct journal_cq *record = cq->shadow.record;
	uint32_t earlier = (uint32_t)__atomic_fetch_add(&record->completions, 1, __ATOMIC_RELAXED);

	*number = earlier + 1;
	SETTLE(*number);
	return &cq->ring[earlier & cq->mask];
}

static ALWAYS_INLINE void complete_well(const struct cq_shadow *cq, uint32_t qpn, uint32_t opcode)
{
	const struct qp_shadow *qp = map_find(cq->qps, cq->key + 4ULL * qpn);

	if (!(opcode & IBV_WC_RECV)) {
		if (likely(qp))
			complete_send(&qp->sends);
	} else if (qp && qp->receives.spilled_mask) {
		complete_receive(&qp->receives);
	} else if (qp && qp->srq) {
		struct journal_queue *counts = qp->receives.record;

		complete_receive(&qp->srq->receives);
		BUMP(counts->completions, 1);
	} else {
		complete_shared_receive(cq, qp);
	}
}

static ALWAYS_INLINE void complete(const struct cq_shadow *cq, const struct ibv_wc *wc)
{
	uint32_t number;
	struct journal_completion *completion = next_entry(cq, &number);
	const uint32_t qpn = wc->qp_num, status = wc->status, opcode = wc->opcode;

	completion->wr_id = wc->wr_id;
	completion->qpn = qpn;
	completion->length = wc->byte_len;
	completion->after = READ_ONCE(journal_order);
	completion->status = status;
	completion->opcode = opcode;
	if (unlikely(status)) {
		completion->vendor_err = wc->vendor_err;
		__atomic_store_n(&completion->number, number, __ATOMIC_RELEASE);
		complete_with_error(cq, wc, number);
		return;
	}
	__atomic_store_n(&completion->number, number, __ATOMIC_RELEASE);
	complete_well(cq, qpn, opcode);
}

static ALWAYS_INLINE void note_thread(const struct cq_shadow *cq)
{
	struct journal_cq *record = cq->shadow.record;

	if (unlikely(record->channel))
		WRITE_ONCE(record->poller, journal_tid());
}

int poll_with_channel(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
	const struct cq_shadow *own = shadow_of(cq);
	int found = provider_of(cq->context)->ops.poll_cq(cq, count, wc);

	if (found > 0 && own)
		note_thread(own);
	return found;
}

static void note_poller(struct cq_shadow *cq, uintptr_t key, const void *caller)
{
	WRITE_ONCE(((struct journal_cq *)cq->shadow.record)->poll_site,
		   site_number_of_kept(caller));
	WRITE_ONCE(cq->shadow.last_poller, (uintptr_t)caller == key ? site_address(key) : 0);
}

static COLD void note_failed_poll(const struct cq_shadow *cq, int result)
{
	struct journal_cq *record = cq->shadow.record;
	struct call call;

	if (ADD(record->failed_polls, 1) > 1)
		return;
	call_begin(&call, VERB_ibv_poll_cq, NULL, record);
	call.entry.began.site = record->poll_site;
	call_end(&call, error_of(result));
}

static OUT_OF_LINE int complete_many(const struct cq_shadow *cq, const struct ibv_wc *wc, int count)
{
	for (int i = 0; i < count; i++)
		complete(cq, &wc[i]);
	if (count < 0)
		note_failed_poll(cq, count);
	return count;
}

static ALWAYS_INLINE int poll_observed(struct ibv_cq *cq, int count, struct ibv_wc *wc,
				       const struct cq_shadow *own)
{
	SET_ASIDE(filled, wc);
	int found = own->poll(cq, count, wc);

	wc = filled;
	if (likely(found == 1)) {
		int one = 1;

		complete(own, wc);
		/* Or the optimiser would keep `found` instead, in one more saved register. */
		SETTLE(one);
		return one;
	}
	if (found)
		return complete_many(own, wc, found);
	BUMP(((struct journal_cq *)own->shadow.record)->empty_polls, 1);
	return 0;
}

static COLD int stray_poll(struct ibv_cq *cq, int count, struct ibv_wc *wc, const void *caller)
{
	struct call call;

	misuse_begin(&call, VERB_ibv_poll_cq, caller, cq);
	int found = provider_of(cq->context)->ops.poll_cq(cq, count, wc);

	return misuse_end(&call, found, found < 0 ? error_of(found) : 0);
}

/* The entry point jumps here, so the return address is still the program's. */
static OUT_OF_LINE int poll_from_anywhere(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
	struct cq_shadow *own = shadow_of(cq);

	if (!own || own->shadow.kind != JOURNAL_CQ)
		return stray_poll(cq, count, wc, CALLER);
	note_poller(own, SITE_KEY, KEPT_CALLER);
	return poll_observed(cq, count, wc, own);
}

int observed_poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
	const struct cq_shadow *own = shadow_of(cq);

	if (unlikely(!own || (uintptr_t)__builtin_return_address(0) != own->shadow.last_poller))
		return poll_from_anywhere(cq, count, wc);
	return poll_observed(cq, count, wc, own);
}

static ALWAYS_INLINE struct ibv_cq_ex *handle_of(const struct cq_shadow *own)
{
	return (struct ibv_cq_ex *)own->shadow.handle;
}

static COLD int polled_error(const struct cq_shadow *own)
{
	struct ibv_cq_ex *cq = handle_of(own);

	note_thread(own);
	complete(own, &(struct ibv_wc){ .wr_id = cq->wr_id,
					.status = cq->status,
					.qp_num = own->wc_flags & IBV_WC_EX_WITH_QP_NUM
							  ? cq->read_qp_num(cq)
							  : 0,
					.vendor_err = cq->read_vendor_err(cq) });
	return 0;
}

static OUT_OF_LINE int polled_no_success(const struct cq_shadow *own, int result)
{
	if (!result)
		return polled_error(own);
	if (result == ENOENT)
		BUMP(((struct journal_cq *)own->shadow.record)->empty_polls, 1);
	else
		note_failed_poll(own, result);
	return result;
}

/* Only `own` lives through the provider's calls, so only one register has to be saved. */
static ALWAYS_INLINE int polled(struct cq_shadow *own, int result, uint64_t wc_flags,
				bool may_have_channel)
{
	if (unlikely(result | handle_of(own)->status))
		return polled_no_success(own, result);
	if (may_have_channel)
		note_thread(own);
	own->current.wr_id = handle_of(own)->wr_id;
	if (wc_flags & IBV_WC_EX_WITH_QP_NUM)
		own->current.qpn = own->read_qp_num(handle_of(own));
	if (wc_flags & IBV_WC_EX_WITH_BYTE_LEN)
		own->current.length = own->read_byte_len(handle_of(own));
	uint32_t number, opcode = own->read_opcode(handle_of(own));
	struct journal_completion *completion = next_entry(own, &number);

	memcpy(completion, &own->current, offsetof(struct journal_completion, after));
	completion->after = READ_ONCE(journal_order);
	completion->status = IBV_WC_SUCCESS;
	completion->opcode = opcode;
	__atomic_store_n(&completion->number, number, __ATOMIC_RELEASE);
	complete_well(own, own->current.qpn, opcode);
	return 0;
}

/* The entry point jumps here, so the return address is still the program's. */
static OUT_OF_LINE int start_poll_from_anywhere(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)
{
	struct cq_shadow *own = shadow_live_or_dead(cq);

	note_poller(own, SITE_KEY, KEPT_CALLER);
	return polled(own, own->start_poll(cq, attr), own->wc_flags, true);
}

/* A pair of entry points for the CQs that give `wc_flags`, so that no poll has to ask. */
#define DEFINE_POLLS(name, wc_flags, may_have_channel)                                           \
	static int start_##name(struct ibv_cq_ex *cq, struct ibv_poll_cq_attr *attr)             \
	{                                                                                        \
		struct cq_shadow *own = shadow_of(cq);                                           \
                                                                                                 \
		if (unlikely(!own ||                                                             \
			     (uintptr_t)__builtin_return_address(0) != own->shadow.last_poller)) \
			return start_poll_from_anywhere(cq, attr);                               \
		return polled(own, own->start_poll(cq, attr), wc_flags, may_have_channel);       \
	}                                                                                        \
                                                                                                 \
	static int next_##name(struct ibv_cq_ex *cq)                                             \
	{                                                                                        \
		struct cq_shadow *own = shadow_live_or_dead(cq);                                 \
                                                                                                 \
		return polled(own, own->next_poll(cq), wc_flags, may_have_channel);              \
	}

DEFINE_POLLS(any_poll, own->wc_flags, true)
DEFINE_POLLS(plain_poll, IBV_WC_EX_WITH_QP_NUM, false)
DEFINE_POLLS(poll_with_length, IBV_WC_EX_WITH_QP_NUM | IBV_WC_EX_WITH_BYTE_LEN, false)

void poller_observe(struct cq_shadow *own, struct ibv_cq_ex *cq)
{
	own->start_poll = cq->start_poll;
	own->next_poll = cq->next_poll;
	own->read_qp_num = cq->read_qp_num;
	own->read_byte_len = cq->read_byte_len;
	own->read_opcode = cq->read_opcode;
	if (((struct journal_cq *)own->shadow.record)->channel ||
	    !(own->wc_flags & IBV_WC_EX_WITH_QP_NUM)) {
		cq->start_poll = start_any_poll;
		cq->next_poll = next_any_poll;
	} else if (own->wc_flags & IBV_WC_EX_WITH_BYTE_LEN) {
		cq->start_poll = start_poll_with_length;
		cq->next_poll = next_poll_with_length;
	} else {
		cq->start_poll = start_plain_poll;
		cq->next_poll = next_plain_poll;
	}
}

int observed_req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	const struct cq_shadow *own = shadow_of_kind(cq, JOURNAL_CQ);

	/* First: another thread may take the event before the provider returns. */
	if (own) {
		struct journal_cq *record = own->shadow.record;

		record->arm_site = site_number_of_kept(KEPT_CALLER);
		record->solicited_only = solicited_only;
		record->empty_polls_at_arm = READ_ONCE(record->empty_polls);
		record->completions_at_arm = READ_ONCE(record->completions);
		record->events_at_arm = READ_ONCE(record->events);
		BUMP(record->arms, 1);
	}
	int result = provider_of(cq->context)->ops.req_notify_cq(cq, solicited_only);

	if (unlikely(result)) {
		BEGIN(ibv_req_notify_cq, cq, solicited_only);
		call_end(&call, error_of(result));
	}
	return result;
}

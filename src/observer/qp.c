/* Queue pairs: their making, their attributes and their end. */
#include "observer/errno_guard.h"
#include "observer/ports.h"
#include "observer/queue.h"
#include "observer/replaced.h"

enum {
	LEAST_SEND_SLOTS = 16,
	LEAST_RECEIVE_SLOTS = 8,
};

#define FIELD(bit, name)                                          \
	{                                                         \
		IBV_QP_##bit, offsetof(struct ibv_qp_attr, name), \
			sizeof(((struct ibv_qp_attr *)0)->name)   \
	}

static const struct field {
	uint32_t bit;
	uint16_t offset;
	uint16_t size;
} fields[] = {
	FIELD(STATE, qp_state),
	FIELD(CUR_STATE, cur_qp_state),
	FIELD(EN_SQD_ASYNC_NOTIFY, en_sqd_async_notify),
	FIELD(ACCESS_FLAGS, qp_access_flags),
	FIELD(PKEY_INDEX, pkey_index),
	FIELD(PORT, port_num),
	FIELD(QKEY, qkey),
	FIELD(AV, ah_attr),
	FIELD(PATH_MTU, path_mtu),
	FIELD(TIMEOUT, timeout),
	FIELD(RETRY_CNT, retry_cnt),
	FIELD(RNR_RETRY, rnr_retry),
	FIELD(RQ_PSN, rq_psn),
	FIELD(MAX_QP_RD_ATOMIC, max_rd_atomic),
	FIELD(ALT_PATH, alt_ah_attr),
	FIELD(ALT_PATH, alt_pkey_index),
	FIELD(ALT_PATH, alt_port_num),
	FIELD(ALT_PATH, alt_timeout),
	FIELD(MIN_RNR_TIMER, min_rnr_timer),
	FIELD(SQ_PSN, sq_psn),
	FIELD(MAX_DEST_RD_ATOMIC, max_dest_rd_atomic),
	FIELD(PATH_MIG_STATE, path_mig_state),
	FIELD(CAP, cap),
	FIELD(DEST_QPN, dest_qp_num),
	FIELD(RATE_LIMIT, rate_limit),
};

static void copy_fields(struct ibv_qp_attr *to, const struct ibv_qp_attr *from, uint32_t mask)
{
	for (const struct field *field = fields; field < fields + ARRAY_SIZE(fields); field++)
		if (mask & field->bit)
			memcpy((char *)to + field->offset, (const char *)from + field->offset,
			       field->size);
}

static void describe_init(struct journal_qp_init *init, const struct ibv_qp_init_attr *attr,
			  const struct ibv_pd *pd)
{
	*init = (struct journal_qp_init){ .send_cq = subject_id(attr->send_cq),
					  .recv_cq = subject_id(attr->recv_cq),
					  .srq = subject_id(attr->srq),
					  .pd = subject_id(pd),
					  .cap = attr->cap,
					  .type = attr->qp_type,
					  .sq_sig_all = attr->sq_sig_all };
}

static void describe_qp(struct journal_qp *record, const struct ibv_qp *qp,
			const struct journal_qp_init *init)
{
	record->object.pd = init->pd;
	record->qpn = qp->qp_num;
	record->type = init->type;
	record->sq_sig_all = !!init->sq_sig_all;
	record->send_cq = init->send_cq;
	record->recv_cq = init->recv_cq;
	record->srq = init->srq;
	record->xrcd = init->xrcd;
	record->send_ops = init->send_ops;
}

/* Leaves the record to be published. `cap` is what the provider gave. */
static struct qp_shadow *add_qp(struct call *call, struct ibv_qp *qp, const struct ibv_qp_cap *cap,
				uint32_t flags)
{
	const struct context_shadow *provider =
		qp ? shadow_of_kind(qp->context, JOURNAL_CONTEXT) : NULL;
	const struct journal_qp_init *init = &call->entry.qp_init;
	const size_t each = sizeof(struct journal_request);

	if (!provider)
		return NULL;
	bool is_xrc = init->type == IBV_QPT_XRC_SEND || init->type == IBV_QPT_XRC_RECV;
	uint32_t sends = init->type == IBV_QPT_XRC_RECV ? 0 : cap->max_send_wr;
	uint32_t receives = init->srq || is_xrc ? 0 : cap->max_recv_wr;
	uint32_t send_slots = queue_slots(sends, LEAST_SEND_SLOTS);
	uint32_t receive_slots = queue_slots(receives, LEAST_RECEIVE_SLOTS);
	size_t ring = SEND_RING;
	struct qp_shadow *own = shadow_new(
		call, JOURNAL_QP, ring + (send_slots + receive_slots) * each, qp, qp->context,
		sizeof(*own) + (queue_room(sends) + queue_room(receives)) * each);

	if (!own)
		return NULL;
	struct journal_qp *record = own->shadow.record;

	describe_qp(record, qp, init);
	record->object.flags = flags;
	record->attr.cap = *cap;
	own->post_send = provider->ops.post_send;
	own->post_recv = provider->ops.post_recv;
	own->forced_flags = init->sq_sig_all ? IBV_SEND_SIGNALED : 0;
	own->type = init->type;
	own->mtu = UINT32_MAX;
	own->send_cq = qp->send_cq;
	own->recv_cq = qp->recv_cq;
	own->srq = shadow_of_kind(qp->srq, JOURNAL_SRQ);
	queue_init(&own->sends, record, &record->sends, ring, send_slots, own->room, sends);
	queue_init(&own->receives, record, &record->receives, ring + send_slots * each,
		   receive_slots, own->room + queue_room(sends), receives);
	shadow_alias(&own->shadow, context_key(qp->context) + 4ULL * qp->qp_num);
	return own;
}

static struct ibv_qp *made_qp(struct call *call, struct ibv_qp *qp, const struct ibv_qp_cap *cap,
			      uint32_t flags)
{
	struct qp_shadow *own = add_qp(call, qp, cap, flags);

	if (own && flags & JOURNAL_EXTENDED) {
		KEEP_ERRNO;
		struct ibv_qp_ex *extended = REAL(ibv_qp_to_qp_ex)(qp);

		if (extended)
			builder_observe(own, extended);
	}
	return end_making(call, own ? own->shadow.record : NULL, qp);
}

EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
	if (!qp_init_attr)
		return REAL(ibv_create_qp)(pd, qp_init_attr);
	BEGIN(ibv_create_qp, pd, 0);
	describe_init(&call.entry.qp_init, qp_init_attr, pd);
	return made_qp(&call, REAL(ibv_create_qp)(pd, qp_init_attr), &qp_init_attr->cap, 0);
}

struct ibv_qp *observed_create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	BEGIN(ibv_create_qp_ex, context, 0);
	struct journal_qp_init *init = &call.entry.qp_init;
	uint32_t mask = attr->comp_mask;
	struct ibv_qp_init_attr common;

	memcpy(&common, attr, sizeof(common));
	describe_init(init, &common, mask & IBV_QP_INIT_ATTR_PD ? attr->pd : NULL);
	init->comp_mask = mask;
	init->xrcd = mask & IBV_QP_INIT_ATTR_XRCD ? subject_id(attr->xrcd) : 0;
	init->create_flags = mask & IBV_QP_INIT_ATTR_CREATE_FLAGS ? attr->create_flags : 0;
	init->send_ops = mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS ? attr->send_ops_flags : 0;
	return made_qp(&call, provider_of(context)->extended.create_qp_ex(context, attr),
		       &attr->cap, mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS ? JOURNAL_EXTENDED : 0);
}

struct ibv_qp *observed_open_qp(struct ibv_context *context, struct ibv_qp_open_attr *attr)
{
	if (!attr)
		return provider_of(context)->extended.open_qp(context, attr);
	BEGIN(ibv_open_qp, context, attr->qp_num, subject_id(attr->xrcd), attr->qp_type);
	call.entry.qp_init.xrcd = call.entry.arguments[1];
	call.entry.qp_init.type = attr->qp_type;
	return made_qp(&call, provider_of(context)->extended.open_qp(context, attr),
		       &(struct ibv_qp_cap){ 0 }, JOURNAL_SHARED);
}

/* One that a vendor's own call has made. The provider has just accepted the handle. */
static struct qp_shadow *adopt(const struct call *first, struct ibv_qp *qp)
{
	KEEP_ERRNO;
	struct call call = { .entry.began = first->entry.began };
	struct ibv_qp_init_attr init = { 0 };
	struct ibv_qp_attr attr = { 0 };

	if (!object_of(qp->context) || REAL(ibv_query_qp)(qp, &attr, IBV_QP_CAP, &init))
		return NULL;
	init.qp_type = qp->qp_type;
	describe_init(&call.entry.qp_init, &init, qp->pd);
	return add_qp(&call, qp, &attr.cap, JOURNAL_ADOPTED);
}

static void reset(struct qp_shadow *own)
{
	struct journal_qp *record = own->shadow.record;

	journal_note_former_use(journal_use_of(&record->object.record) & JOURNAL_USE_TRAFFIC);
	if (record->attr_mask & IBV_QP_DEST_QPN) {
		record->former_dest_qpn = record->attr.dest_qp_num;
		record->former_path_mtu = record->attr.path_mtu;
		record->former_dlid = record->attr.ah_attr.dlid;
		memcpy(record->former_dgid, record->attr.ah_attr.grh.dgid.raw,
		       sizeof(record->former_dgid));
	}
	record->attr = (struct ibv_qp_attr){ .cap = record->attr.cap };
	record->attr_mask = 0;
	record->resets++;
	queue_reset(&own->sends);
	queue_reset(&own->receives);
}

/* What the indexes stand for now. The port is read again only if its table has changed. */
static void look_up_indexes(struct journal_qp *record, struct ibv_context *context, uint32_t mask)
{
	KEEP_ERRNO;
	const struct ibv_qp_attr *attr = &record->attr;
	uint8_t number = attr->port_num ?: attr->ah_attr.port_num;
	const struct journal_port *port = port_of(context, number);
	__be16 pkey;

	if (!port)
		return;
	record->port = port->record.id;
	if (mask & IBV_QP_PKEY_INDEX &&
	    attr->pkey_index < min_u64(port->pkey_tbl_len, JOURNAL_PKEYS))
		record->pkey = port->pkeys[attr->pkey_index];
	else if (mask & IBV_QP_PKEY_INDEX &&
		 !REAL(ibv_query_pkey)(context, number, attr->pkey_index, &pkey))
		record->pkey = be16toh(pkey);
	if (!(mask & IBV_QP_AV) || !attr->ah_attr.is_global)
		return;
	record->sgid = port_gid(context, number, attr->ah_attr.grh.sgid_index);
	for (uint32_t i = 0; i < min_u64(port->gid_count, JOURNAL_GIDS); i++)
		if (!memcmp(&port->gids[i], &record->sgid, sizeof(record->sgid)))
			return;
	if (port->gid_count < JOURNAL_GIDS)
		port_refresh(context, number);
}

static void apply(struct qp_shadow *own, const struct journal_call *entry,
		  struct ibv_context *context)
{
	const struct ibv_qp_attr *attr = &entry->qp_attr;
	struct journal_qp *record = own->shadow.record;
	uint32_t mask = entry->arguments[0];

	record_change(record);
	if (mask & IBV_QP_STATE && attr->qp_state <= IBV_QPS_ERR) {
		if (attr->qp_state == IBV_QPS_RESET)
			reset(own);
		if (attr->qp_state != record->state || !record->entered[record->state].order)
			record->entered[attr->qp_state] = entry->began;
		record->state = attr->qp_state;
		record->sent_nothing = attr->qp_state == IBV_QPS_ERR &&
				       (record->sent_nothing || !record->sends.packets);
	}
	copy_fields(&record->attr, attr, mask);
	record->attr_mask |= mask;
	if (mask & IBV_QP_ACCESS_FLAGS)
		record->access_set = entry->began;
	if (mask & IBV_QP_PATH_MTU && attr->path_mtu <= IBV_MTU_4096) {
		own->mtu_shift = 7 + attr->path_mtu;
		own->mtu = 1U << own->mtu_shift;
	}
	look_up_indexes(record, context, mask);
	record_publish(record);
}

EXPORT int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
	struct qp_shadow *own = shadow_of_kind(qp, JOURNAL_QP);
	BEGIN(ibv_modify_qp, qp, (uint32_t)attr_mask,
	      own ? ((struct journal_qp *)own->shadow.record)->state : 0);

	if (attr)
		copy_fields(&call.entry.qp_attr, attr, attr_mask);
	int result = REAL(ibv_modify_qp)(qp, attr, attr_mask);

	if (call_end(&call, error_of(result)) && (own || (own = adopt(&call, qp))))
		apply(own, &call.entry, qp->context);
	return result;
}

EXPORT int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask,
			struct ibv_qp_init_attr *init_attr)
{
	int result = REAL(ibv_query_qp)(qp, attr, attr_mask, init_attr);
	const struct shadow *own = shadow_of_kind(qp, JOURNAL_QP);

	if (result) {
		BEGIN(ibv_query_qp, qp, (uint32_t)attr_mask);
		call_end(&call, error_of(result));
	} else if (own && attr_mask & IBV_QP_STATE) {
		((struct journal_qp *)own->record)->state = attr->qp_state;
	}
	return result;
}

EXPORT int ibv_destroy_qp(struct ibv_qp *qp)
{
	DESTROY(ibv_destroy_qp, REAL(ibv_destroy_qp), qp);
}

#include "observer/cm_ids.h"

#include <endian.h>
#include <infiniband/ib.h>
#include <pthread.h>
#include <string.h>

#include "card/cm_use/lives.h"
#include "observer/context.h"
#include "observer/ports.h"
#include "observer/retention.h"
#include "observer/shadow.h"

#define EVENT(name) (1U << RDMA_CM_EVENT_##name)
#define FAILURES                                                                              \
	(EVENT(ADDR_ERROR) | EVENT(ROUTE_ERROR) | EVENT(CONNECT_ERROR) | EVENT(UNREACHABLE) | \
	 EVENT(REJECTED))

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

/* The child has only the thread that forked, and that was in no change. */
static void reset_mutex(void)
{
	pthread_mutex_init(&mutex, NULL);
}

__attribute__((constructor)) static void guard_forks(void)
{
	pthread_atfork(NULL, NULL, reset_mutex);
}

void cm_id_change(struct journal_cm_id *record)
{
	pthread_mutex_lock(&mutex);
	record_change(record);
}

void cm_id_publish(struct journal_cm_id *record)
{
	record_publish(record);
	pthread_mutex_unlock(&mutex);
}

struct journal_address cm_address_of(const struct sockaddr *address)
{
	struct journal_address made = { .family = address ? address->sa_family : AF_UNSPEC };

	if (made.family == AF_INET) {
		const struct sockaddr_in *v4 = (const void *)address;

		made.port = be16toh(v4->sin_port);
		memcpy(made.bytes, &v4->sin_addr, sizeof(v4->sin_addr));
	} else if (made.family == AF_INET6) {
		const struct sockaddr_in6 *v6 = (const void *)address;

		made.port = be16toh(v6->sin6_port);
		memcpy(made.bytes, &v6->sin6_addr, sizeof(made.bytes));
	} else if (made.family == AF_IB) {
		const struct sockaddr_ib *ib = (const void *)address;

		made.port = (uint16_t)be64toh(ib->sib_sid);
		memcpy(made.bytes, &ib->sib_addr, sizeof(made.bytes));
	} else {
		made.family = AF_UNSPEC;
	}
	return made;
}

struct journal_cm_param cm_param_of(const struct rdma_conn_param *param)
{
	if (!param)
		return (struct journal_cm_param){ 0 };
	return (struct journal_cm_param){
		.private_data_len = param->private_data ? param->private_data_len : 0,
		.responder_resources = param->responder_resources,
		.initiator_depth = param->initiator_depth,
		.flow_control = param->flow_control,
		.retry_count = param->retry_count,
		.rnr_retry_count = param->rnr_retry_count,
		.srq = param->srq,
		.given = true,
		.qpn = param->qp_num,
	};
}

struct journal_channel *cm_channel_new(struct call *call, const struct rdma_event_channel *channel)
{
	struct journal_channel *record =
		object_new(call, JOURNAL_CM_CHANNEL, sizeof(*record), channel, NULL);

	cm_lives_begin(channel);
	if (record)
		record->fd = channel->fd;
	record_publish(record);
	return record;
}

struct journal_cm_id *cm_id_new(struct call *call, const struct rdma_cm_id *id,
				const struct rdma_cm_id *listener, bool synchronous)
{
	if (synchronous || !object_of(id->channel))
		cm_channel_new(call, id->channel);
	struct journal_cm_id *record = object_new(call, JOURNAL_CM_ID, sizeof(*record), id, NULL);

	cm_lives_begin(id);
	if (!record)
		return NULL;
	record->listener = object_id(listener);
	record->port_space = id->ps;
	record->qp_type = id->qp_type;
	record->synchronous = synchronous;
	record_publish(record);
	cm_id_refresh(record, id);
	return record;
}

struct journal_qp *cm_id_qp(const struct rdma_cm_id *id, uint32_t qpn)
{
	const struct ibv_qp *qp = READ_ONCE(id->qp);

	if (qp || !qpn || !object_of(id->verbs))
		return object_of(qp);
	const struct shadow *shadow = map_find(&shadows, context_key(id->verbs) + 4ULL * qpn);

	return shadow && shadow->kind == JOURNAL_QP ? shadow->record : NULL;
}

void cm_id_refresh(struct journal_cm_id *record, const struct rdma_cm_id *id)
{
	if (!record)
		return;
	const struct journal_port *port = id->verbs ? port_of(id->verbs, id->port_num) : NULL;
	const struct journal_qp *qp = cm_id_qp(id, READ_ONCE(record->own.qpn));

	cm_id_change(record);
	record->object.context = object_id(id->verbs);
	record->channel = object_id(id->channel);
	record->port = port ? port->record.id : 0;
	record->iwarp = id->verbs && id->verbs->device->transport_type == IBV_TRANSPORT_IWARP;
	/* It outlasts the QP, for whoever asks later what that was connected to. */
	record->qp = qp ? qp->object.record.id : record->qp;
	record->local = cm_address_of(&id->route.addr.src_addr);
	if (id->route.addr.dst_addr.sa_family)
		record->remote = cm_address_of(&id->route.addr.dst_addr);
	cm_id_publish(record);
}

void cm_qp_connected(struct journal_cm_id *record, struct journal_qp *qp)
{
	cm_id_change(record);
	if (qp && record->iwarp && qp->state < IBV_QPS_RTS) {
		record_change(qp);
		qp->port = record->port;
		qp->state = IBV_QPS_RTS;
		qp->entered[IBV_QPS_RTR] = qp->entered[IBV_QPS_RTS] = record->opened;
		if (record->own.given && record->own.initiator_depth != RDMA_MAX_INIT_DEPTH) {
			qp->attr.max_rd_atomic = record->own.initiator_depth;
			qp->attr_mask |= IBV_QP_MAX_QP_RD_ATOMIC;
		}
		if (record->own.given && record->own.responder_resources != RDMA_MAX_RESP_RES) {
			qp->attr.max_dest_rd_atomic = record->own.responder_resources;
			qp->attr_mask |= IBV_QP_MAX_DEST_RD_ATOMIC;
		}
		record_publish(qp);
	}
	cm_id_publish(record);
}

static void follow_kernel(struct journal_cm_id *record, const struct rdma_cm_id *id,
			  const struct journal_event *event)
{
	struct journal_qp *qp = record->iwarp ? cm_id_qp(id, record->own.qpn) : NULL;

	if (qp && event->type == RDMA_CM_EVENT_ESTABLISHED)
		cm_qp_connected(record, qp);
	if (!qp || event->type != RDMA_CM_EVENT_DISCONNECTED || qp->state == IBV_QPS_ERR)
		return;
	record_change(qp);
	qp->state = IBV_QPS_ERR;
	qp->sent_nothing |= !qp->sends.packets;
	qp->entered[IBV_QPS_ERR] = event->taken;
	record_publish(qp);
}

static void note_event(struct journal_cm_id *record, const struct journal_event *event,
		       enum journal_verb taker)
{
	uint32_t bit = event->type < 32 ? 1U << event->type : 0;

	cm_id_change(record);
	record->last_event = event->type;
	record->last_status = event->status;
	record->last_taken = event->taken;
	record->taker = taker;
	record->events_seen |= bit;
	if (event->param.given && !record->peer.given)
		record->peer = event->param;
	if (bit & FAILURES) {
		record->failed = event->taken;
		record->failure_event = event->type;
		record->failure_status = event->status;
	}
	/* These two may be tried again. */
	if (event->type == RDMA_CM_EVENT_ADDR_ERROR)
		record->steps &= ~JOURNAL_CM_STEP(VERB_rdma_resolve_addr);
	if (event->type == RDMA_CM_EVENT_ROUTE_ERROR)
		record->steps &= ~JOURNAL_CM_STEP(VERB_rdma_resolve_route);
	cm_id_publish(record);
	if (bit & FAILURES)
		retain_failed_cm_id(record);
}

static struct journal_cm_param peer_param(const struct rdma_cm_event *event)
{
	if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST &&
	    event->event != RDMA_CM_EVENT_CONNECT_RESPONSE &&
	    event->event != RDMA_CM_EVENT_ESTABLISHED)
		return (struct journal_cm_param){ 0 };
	if (event->id->qp_type != IBV_QPT_UD)
		return cm_param_of(&event->param.conn);
	return (struct journal_cm_param){ .private_data_len = event->param.ud.private_data_len,
					  .given = true,
					  .qpn = event->param.ud.qp_num };
}

void cm_event_taken(struct call *call, const struct rdma_cm_event *event)
{
	const struct rdma_cm_id *id = event->id;

	/* One that a program has written to the channel. */
	if (!id)
		return;
	struct journal_cm_id *record = object_of(id);

	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		record = cm_id_new(call, id, event->listen_id,
				   id->channel != event->listen_id->channel);
	else
		cm_id_refresh(record, id);
	struct journal_event *entry = record ? record_new(JOURNAL_CM_EVENT, sizeof(*entry)) : NULL;

	if (!entry)
		return;
	entry->taken = journal_stamp(call->entry.began.site);
	entry->type = event->event;
	entry->status = event->status;
	entry->source = record->channel;
	entry->object = record->object.record.id;
	entry->param = peer_param(event);
	record_publish(entry);
	note_event(record, entry, call->entry.verb);
	follow_kernel(record, id, entry);
	record_retire(entry);
}

/* Completion events and asynchronous events, and their acknowledgements. */
#include "observer/errno_guard.h"
#include "observer/ports.h"
#include "observer/real.h"
#include "observer/retention.h"
#include "observer/verb.h"

#define COUNT_UP(counter, by) __atomic_fetch_add(&(counter), by, __ATOMIC_RELAXED)

static void *live_record(const void *handle, enum journal_kind kind)
{
	const struct shadow *shadow = shadow_of_kind(handle, kind);

	return shadow ? shadow->record : NULL;
}

/* Waits are too frequent to list, and so is finding nothing. */
static bool end_waiting(struct call *call, int result)
{
	int error = error_of(result);

	if (!error || error == EAGAIN || error == EINTR)
		return call_end_quietly(call, error);
	return call_end(call, error);
}

EXPORT int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context)
{
	BEGIN(ibv_get_cq_event, channel, 0);
	int result = REAL(ibv_get_cq_event)(channel, cq, cq_context);

	bool got_one = end_waiting(&call, result);
	struct journal_channel *source = live_record(channel, JOURNAL_CHANNEL);

	if (source && call.entry.error == EAGAIN)
		COUNT_UP(source->empty_gets, 1);
	if (!got_one)
		return result;
	struct journal_cq *record = live_record(*cq, JOURNAL_CQ);

	if (source)
		COUNT_UP(source->events, 1);
	if (record) {
		record->event_site = call.entry.began.site;
		COUNT_UP(record->events, 1);
	}
	return result;
}

EXPORT void ibv_ack_cq_events(struct ibv_cq *cq, unsigned int nevents)
{
	struct journal_cq *record = live_record(cq, JOURNAL_CQ);

	/* First: a destroy that waits for this ends the CQ. */
	if (record)
		COUNT_UP(record->events_acked, nevents);
	REAL(ibv_ack_cq_events)(cq, nevents);
}

/* NULL for an event about a port or the device. */
static struct journal_object *object_in(const struct ibv_async_event *event)
{
	switch (event->event_type) {
	case IBV_EVENT_CQ_ERR:
		return live_record(event->element.cq, JOURNAL_CQ);
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		return live_record(event->element.srq, JOURNAL_SRQ);
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_COMM_EST:
	case IBV_EVENT_SQ_DRAINED:
	case IBV_EVENT_PATH_MIG:
	case IBV_EVENT_PATH_MIG_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		return live_record(event->element.qp, JOURNAL_QP);
	default:
		return NULL;
	}
}

static bool is_about_port(enum ibv_event_type type)
{
	return (type >= IBV_EVENT_PORT_ACTIVE && type <= IBV_EVENT_SM_CHANGE) ||
	       type == IBV_EVENT_CLIENT_REREGISTER || type == IBV_EVENT_GID_CHANGE;
}

static void record_event(const struct call *call, struct ibv_context *context,
			 const struct ibv_async_event *event)
{
	KEEP_ERRNO;
	struct journal_object *object = object_in(event);
	unsigned int number = is_about_port(event->event_type) ? event->element.port_num : 0;
	const struct journal_port *port = number ? port_refresh(context, number) : NULL;
	struct journal_event *record = record_new(JOURNAL_EVENT, sizeof(*record));

	if (object)
		COUNT_UP(object->events_taken, 1);
	if (!record)
		return;
	record->taken = journal_stamp(call->entry.began.site);
	record->type = event->event_type;
	record->source = call->entry.object;
	record->object = object ? object->record.id : port ? port->record.id : 0;
	record->port_number = number;
	record_publish(record);
	if (!retain_event(record, object))
		record_retire(record);
}

EXPORT int ibv_get_async_event(struct ibv_context *context, struct ibv_async_event *event)
{
	BEGIN(ibv_get_async_event, context, 0);
	int result = REAL(ibv_get_async_event)(context, event);

	if (end_waiting(&call, result))
		record_event(&call, context, event);
	return result;
}

EXPORT void ibv_ack_async_event(struct ibv_async_event *event)
{
	struct journal_object *object = object_in(event);

	if (object)
		COUNT_UP(object->events_acked, 1);
	REAL(ibv_ack_async_event)(event);
}

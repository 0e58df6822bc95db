#include "observer/cm_call.h"

#include "card/cm_use/lives.h"
#include "observer/retention.h"

static _Thread_local bool in_call;

bool cm_call_is_unseen(void)
{
	return in_call || !journal_begin();
}

void cm_call_report(struct cm_call *cm, enum cm_misuse misuse, uint32_t first, uint32_t second)
{
	if (misuse == CM_MISUSE_NONE || cm->call.entry.cm.explained)
		return;
	struct journal_cm_misuse *record = record_new(JOURNAL_CM_MISUSE, sizeof(*record));

	if (!record)
		return;
	record->made = cm->call.entry.began;
	record->verb = cm->call.entry.verb;
	record->misuse = misuse;
	record->values[0] = first;
	record->values[1] = second;
	record_publish(record);
	if (!retain_cm_misuse(record))
		record_retire(record);
	cm->call.entry.cm.explained = true;
}

void cm_call_explain(struct cm_call *cm, int result, enum cm_misuse misuse)
{
	if (result && errno == EINVAL)
		cm_call_report(cm, misuse, 0, 0);
}

bool cm_call_uses_dead(struct cm_call *cm, const void *object, enum cm_misuse misuse)
{
	uint64_t site;

	if (!object || !cm_lives_is_dead(object, &site))
		return false;
	cm_call_report(cm, misuse, (uint32_t)site, cm_lives_was_endpoint(object));
	return true;
}

void cm_call_begin(struct cm_call *cm, enum journal_verb verb, const void *caller, void *object,
		   enum cm_misuse if_dead)
{
	struct journal_cm_id *record = object_of(object);

	*cm = (struct cm_call){ 0 };
	in_call = true;
	call_begin(&cm->call, verb, caller, record);
	if (cm_call_uses_dead(cm, object, if_dead) || !record ||
	    record->object.record.kind != JOURNAL_CM_ID)
		return;
	cm->id = object;
	cm->record = record;
	cm_call_uses_dead(cm, cm->id->channel, CM_MISUSE_DEAD_CHANNEL_OF_ID);
	cm->call.entry.cm.local = record->local;
	cm->call.entry.cm.remote = record->remote;
	cm->call.entry.cm.steps = record->steps;
	cm->call.entry.cm.events_seen = record->events_seen;
}

void cm_call_step(struct cm_call *cm, bool brings_event)
{
	struct journal_cm_id *record = cm->record;
	enum journal_verb verb = cm->call.entry.verb;

	if (!record)
		return;
	cm->takes_event = brings_event && record->synchronous &&
			  !cm_call_uses_dead(cm, cm->id->event, CM_MISUSE_DEAD_EVENT_OF_ID);
	if (verb == VERB_rdma_listen || verb == VERB_rdma_connect || verb == VERB_rdma_accept)
		cm->stamp = &record->opened;
	else if (verb == VERB_rdma_reject || verb == VERB_rdma_reject_ece ||
		 verb == VERB_rdma_disconnect)
		cm->stamp = &record->closed;
	else
		cm->stamp = &record->last_call;
	cm_id_change(record);
	cm->former_stamp = *cm->stamp;
	*cm->stamp = cm->call.entry.began;
	if (cm->stamp == &record->opened && !cm->former_stamp.order)
		record->own = cm->call.entry.cm.param;
	record->steps |= JOURNAL_CM_STEP(verb);
	cm_id_publish(record);
}

void cm_call_note_debt(const struct cm_call *cm)
{
	if (!cm->record)
		return;
	struct cm_debt debt = cm_lives_debt(cm->id, cm->id->event);

	cm_id_change(cm->record);
	cm->record->unacked = debt.count;
	cm->record->unacked_event = debt.type;
	cm->record->unacked_site = (uint32_t)debt.site;
	cm_id_publish(cm->record);
}

/* A call that is refused leaves the id its old event, and the new one may have its address. */
static void take_own_event(struct cm_call *cm, int error)
{
	const struct rdma_cm_event *event = cm->id->event;

	if (!event)
		return;
	cm_lives_begin(event);
	if (error && (!event->status || error == EINVAL))
		return;
	cm_event_taken(&cm->call, event);
	cm->call.entry.cm.explained |= error != 0;
}

static void settle_step(const struct cm_call *cm, bool was_taken)
{
	const struct journal_call *entry = &cm->call.entry;
	struct journal_cm_id *record = cm->record;

	cm_id_change(record);
	if (was_taken) {
		record->last_verb = entry->verb;
		record->last_call = entry->began;
	} else {
		record->steps &= ~JOURNAL_CM_STEP(entry->verb) | entry->cm.steps;
		*cm->stamp = cm->former_stamp;
	}
	cm_id_publish(record);
}

int cm_call_end(struct cm_call *cm, int result)
{
	int error = result ? errno ?: EIO : 0;
	/* The step has been taken, and only the wait for its event was cut short. */
	bool pending = cm->takes_event && (error == EAGAIN || error == EINTR);
	bool was_explained = cm->call.entry.cm.explained;

	if (cm->takes_event)
		take_own_event(cm, error);
	if (cm->stamp)
		settle_step(cm, !error || pending || cm->call.entry.cm.explained != was_explained);
	cm->call.entry.cm.explained |= pending;
	call_end(&cm->call, error);
	in_call = false;
	return result;
}

int cm_call_end_quietly(struct cm_call *cm, int result)
{
	call_end_quietly(&cm->call, errno);
	in_call = false;
	return result;
}

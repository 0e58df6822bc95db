#include "observer/retention.h"

#include "card/wire/psn.h"
#include "observer/forks.h"
#include "observer/objects.h"
#include "os/hash.h"
#include "os/spin.h"

/*
 * A failure's key is what failed, where and how. Its variant is the rest, such as the arguments.
 * A program may try any number of variants, so only a key that finds no room is a loss.
 */
enum {
	MAX_VARIANTS = 1024,
	VARIANTS_OF_A_KEY = 8,
	SLOTS = 2 * JOURNAL_RETAINED_FAILURES,
	/* That are retained for one failure. */
	MAX_OBJECTS = 32,
};

#define HASH(...) hash_bytes((uint64_t[]){ __VA_ARGS__ }, sizeof((uint64_t[]){ __VA_ARGS__ }))

/* Guards all of these. */
static struct spin lock;
static struct slot {
	uint64_t hash;
	/* The variant that a key came with, and how many it has had. */
	uint32_t first_variant;
	uint32_t count;
} slots[SLOTS];
static size_t keys, variants;

struct selection {
	uint64_t ids[MAX_OBJECTS];
	size_t count;
	/* Either may be NULL. */
	const struct journal_qp *qp;
	const struct journal_request *request;
};

static uint64_t hash_bytes(const void *bytes, size_t size)
{
	uint64_t hash = 0, word;

	for (size_t at = 0; at + sizeof(word) <= size; at += sizeof(word)) {
		memcpy(&word, (const char *)bytes + at, sizeof(word));
		hash = hash_mix(hash, word);
	}
	return hash;
}

/* The one that has this hash, or else one that is vacant. */
static struct slot *slot_of(uint64_t hash)
{
	size_t index = hash % SLOTS;

	while (slots[index].count && slots[index].hash != hash)
		index = (index + 1) % SLOTS;
	return &slots[index];
}

static bool admit_variant(struct slot *key, uint32_t variant)
{
	if (variant == key->first_variant || key->count == VARIANTS_OF_A_KEY ||
	    variants == MAX_VARIANTS)
		return false;
	uint64_t hash = hash_mix(key->hash, variant);
	struct slot *slot = slot_of(hash);

	if (slot->count)
		return false;
	*slot = (struct slot){ hash, variant, 1 };
	key->count++;
	variants++;
	return true;
}

static bool admit(uint64_t key, uint32_t variant)
{
	bool admitted = false;

	if (!journal_is_on())
		return false;
	spin_lock(&lock);
	struct slot *slot = slot_of(key);

	if (slot->count) {
		admitted = admit_variant(slot, variant);
	} else if (keys < JOURNAL_RETAINED_FAILURES) {
		*slot = (struct slot){ key, variant, 1 };
		keys++;
		admitted = true;
	} else {
		WRITE_ONCE(journal->dropped, journal->dropped + 1);
	}
	spin_unlock(&lock);
	return admitted;
}

static bool is_selected(const struct selection *selection, uint64_t id)
{
	for (size_t i = 0; i < selection->count; i++)
		if (selection->ids[i] == id)
			return true;
	return false;
}

static void select_id(struct selection *selection, uint64_t id)
{
	if (id && selection->count < MAX_OBJECTS && !is_selected(selection, id))
		selection->ids[selection->count++] = id;
}

static void select_with_parts(struct selection *selection, const struct journal_object *object)
{
	const struct journal_qp *qp = (const void *)object;

	select_id(selection, object->record.id);
	select_id(selection, object->context);
	select_id(selection, object->pd);
	if (object->record.kind != JOURNAL_QP)
		return;
	select_id(selection, qp->send_cq);
	select_id(selection, qp->recv_cq);
	select_id(selection, qp->srq);
}

static bool leads_to(const struct journal_qp *from, const struct journal_qp *to)
{
	return from->attr_mask & IBV_QP_DEST_QPN && (from->attr.dest_qp_num & QPN_MASK) == to->qpn;
}

/* A card may give a number out again at once. */
static bool may_be_peer(const struct journal_qp *other, const struct journal_qp *qp)
{
	uint64_t ended = other->object.destroyed.order;

	return (!ended || ended > qp->object.record.id) &&
	       (leads_to(qp, other) || leads_to(other, qp));
}

static bool bears_on(const struct selection *selection, const struct journal_object *object)
{
	const struct journal_request *request = selection->request;
	const struct journal_mr *mr = (const void *)object;
	const struct journal_mw *mw = (const void *)object;

	switch (object->record.kind) {
	case JOURNAL_QP:
		return selection->qp && may_be_peer((const void *)object, selection->qp);
	case JOURNAL_MR:
		return request && (mr->lkey == request->lkey || mr->rkey == request->rkey);
	case JOURNAL_MW:
		/* A bind changes only the low byte of the key. */
		return request && mw->rkey >> 8 == request->rkey >> 8;
	default:
		return false;
	}
}

static bool choose(const struct journal_object *object, void *context)
{
	const struct journal_cm_id *id = (const void *)object;
	struct selection *selection = context;

	if (bears_on(selection, object))
		select_with_parts(selection, object);
	/* However full the selection is: only its id shows that a QP failed while it was closed. */
	return is_selected(selection, object->record.id) ||
	       (object->record.kind == JOURNAL_CM_ID && is_selected(selection, id->qp));
}

static void retain_around(struct selection *selection, const struct journal_object *subject)
{
	if (!subject)
		return;
	if (subject->record.kind == JOURNAL_QP)
		selection->qp = (const void *)subject;
	select_with_parts(selection, subject);
	size_t count = selection->count;

	objects_retain(choose, selection);
	/* The parts of what was chosen may have come before it. */
	if (selection->count > count)
		objects_retain(choose, selection);
}

/* A full send queue in this state may be a dead end. */
static bool awaits_nothing(const struct journal_object *object)
{
	const struct journal_qp *qp = (const void *)object;

	return object && object->record.kind == JOURNAL_QP &&
	       qp->sends.signaled == qp->sends.completions;
}

static bool admit_call(const struct journal_call *call, const struct journal_object *subject)
{
	const struct journal_request *request = &call->request;
	const size_t first = offsetof(struct journal_call, arguments);
	uint64_t key = HASH(JOURNAL_FAILED_CALL, call->verb, call->began.site, call->error,
			    call->inherited, subject && subject->destroyed.order);

	if (journal_is_cm_verb(call->verb))
		return admit(HASH(key, call->cm.explained), call->cm.steps);
	if (journal_is_post_verb(call->verb))
		return admit(
			HASH(key, call->arguments[JOURNAL_POST_STATE], awaits_nothing(subject)),
			HASH(request->opcode, request->flags, request->entries));
	return admit(key, hash_bytes((const char *)call + first,
				     offsetof(struct journal_call, inherited) - first));
}

bool retain_call(const struct journal_call *call, const struct journal_object *subject)
{
	bool lacks_qp = (call->verb == VERB_rdma_connect || call->verb == VERB_rdma_accept) &&
			call->cm.param.given && !call->cm.param.qpn;

	if ((!call->error && !lacks_qp) || !admit_call(call, subject))
		return false;
	struct selection selection = { 0 };

	if (call->verb == VERB_ibv_create_qp || call->verb == VERB_ibv_create_qp_ex) {
		select_id(&selection, call->qp_init.pd);
		select_id(&selection, call->qp_init.send_cq);
		select_id(&selection, call->qp_init.recv_cq);
		select_id(&selection, call->qp_init.srq);
	} else if (call->verb == VERB_ibv_post_send) {
		/* On UD, the address handle. */
		select_id(&selection, call->request.remote_address);
	}
	retain_around(&selection, subject);
	return true;
}

bool retain_event(const struct journal_event *event, const struct journal_object *subject)
{
	if (!admit(HASH(JOURNAL_EVENT, event->type, event->taken.site), event->object))
		return false;
	retain_around(&(struct selection){ 0 }, subject);
	return true;
}

bool retain_cm_misuse(const struct journal_cm_misuse *misuse)
{
	return admit(HASH(JOURNAL_CM_MISUSE, misuse->verb, misuse->made.site, misuse->misuse), 0);
}

void retain_failed_qp(const struct journal_qp *qp, const struct journal_failure *failure)
{
	/* One that is being closed may fail as a matter of course. */
	if (admit(HASH(JOURNAL_QP, failure->completion.status, failure->request.site,
		       failure->polled.site, qp->entered[IBV_QPS_RTR].site,
		       qp->entered[IBV_QPS_ERR].site),
		  qp->object.record.id))
		retain_around(&(struct selection){ .request = &failure->request }, &qp->object);
}

void retain_failed_cm_id(const struct journal_cm_id *id)
{
	if (admit(HASH(JOURNAL_CM_ID, id->failure_event, id->failure_status, id->opened.site),
		  HASH(hash_bytes(id->remote.bytes, sizeof(id->remote.bytes)), id->remote.port)))
		retain_around(&(struct selection){ 0 }, &id->object);
}

bool retain_ended(const struct journal_object *object)
{
	const struct journal_cm_id *id = (const void *)object;
	enum journal_kind kind = object->record.kind;

	if (object->flags & JOURNAL_CLOSED_WITH_CONTEXT)
		return admit(HASH(kind, object->created.site), 0);
	if (kind == JOURNAL_QP && !awaits_nothing(object))
		return admit(HASH(kind, object->created.site, object->destroyed.site), 0);
	/* A request that was not accepted. */
	return kind == JOURNAL_CM_ID && id->listener &&
	       !(id->steps & JOURNAL_CM_STEP(VERB_rdma_accept)) &&
	       admit(HASH(kind, id->closed.site, object->destroyed.site), 0);
}

void retention_forget(void)
{
	spin_unlock(&lock);
	if (keys)
		memset(slots, 0, sizeof(slots));
	keys = variants = 0;
}

#include "adapter/cq.h"

#include <errno.h>
#include <sys/uio.h>

#include "adapter/fabric.h"
#include "os/sys.h"

/* Entries ahead of the tail whose lines a producer asks for early. */
enum {
	PREFETCH_AHEAD = 4
};

static uint32_t ticket_of(uint64_t position)
{
	return (uint32_t)position;
}

static uint32_t stage_of(uint64_t position)
{
	return (uint32_t)(position >> 32);
}

static uint64_t position_at(uint32_t ticket, uint32_t stage)
{
	return (uint64_t)stage << 32 | ticket;
}

static struct cqe *entry_at(const struct cq *cq, uint32_t ticket)
{
	return fabric_at(cq->ring.offset + (uint64_t)(ticket & cq->ring.mask) * sizeof(struct cqe));
}

static uint8_t lap_of(const struct cq *cq, uint32_t ticket)
{
	return (uint8_t)((ticket >> __builtin_ctz(cq->ring.mask + 1)) + 1);
}

static bool is_published(const struct cq *cq, uint32_t ticket)
{
	return load_acquire(&entry_at(cq, ticket)->lap) == lap_of(cq, ticket);
}

static void *stage_at(const struct cq *cq, uint32_t start)
{
	return fabric_at(cq->stage + (start & (cq->stage_size - 1)));
}

static void store_entry(const struct cq *cq, uint32_t ticket, const struct cqe *from)
{
	struct cqe *entry = entry_at(cq, ticket);
	size_t tail = offsetof(struct cqe, address);

	memcpy(entry, from, offsetof(struct cqe, lap));
	memcpy((char *)entry + tail, (const char *)from + tail, sizeof(*entry) - tail);
	/* Release: the poller, in another process, reads the entry once it sees this lap. */
	store_release(&entry->lap, lap_of(cq, ticket));
}

/* A message never wraps around the stage's end. */
static uint32_t stage_start_for(const struct cq *cq, uint32_t end, uint32_t bytes)
{
	uint32_t left = cq->stage_size - (end & (cq->stage_size - 1));

	return bytes > left ? end + left : end;
}

/* Signed, because `tail` may be older than `head`; the exchange of `tail` then fails anyway. */
static bool has_entry(const struct cq *cq, uint64_t tail, uint64_t head)
{
	return (int32_t)(ticket_of(tail) - ticket_of(head)) < (int32_t)cq->capacity;
}

/* An entry that was given up is not the program's, so it must not cause an overrun. */
static COLD bool has_spare_entry(const struct cq *cq, uint64_t tail, uint64_t head)
{
	uint32_t used = ticket_of(tail) - ticket_of(head);
	uint32_t skipped = 0;

	for (uint32_t ticket = ticket_of(head); ticket != ticket_of(tail); ticket++)
		skipped += is_published(cq, ticket) && entry_at(cq, ticket)->status == CQE_SKIP;
	return (used - skipped < cq->capacity && used <= cq->ring.mask) ||
	       load_acquire(&cq->tail) != tail;
}

static bool has_stage(const struct cq *cq, uint32_t end, uint64_t head)
{
	return (int32_t)(end - stage_of(head)) <= (int32_t)cq->stage_size;
}

static COLD bool overrun(struct io *io, struct cq *cq)
{
	store_relaxed(&io->worker->claim.phase, CLAIM_NONE);
	if (!atomic_exchange(&cq->overrun, true))
		io_raise_event(io, OBJECT_CQ, &cq->object, IBV_EVENT_CQ_ERR);
	return false;
}

static uint32_t inline_limit(const struct cq *cq)
{
	return cq->timestamped ? 0 : CQE_INLINE_BYTES;
}

static void draft_entry(struct cq *cq, struct cq_slot *slot, uint32_t bytes, uint32_t start,
			uint32_t end)
{
	memset(&slot->entry, 0, sizeof(slot->entry));
	slot->bytes = NULL;
	if (bytes && bytes <= inline_limit(cq)) {
		slot->entry.flags = CQE_INLINE;
		slot->bytes = slot->entry.payload;
	} else if (start != end) {
		slot->entry.flags = CQE_STAGED | CQE_USES_STAGE;
		slot->entry.stage_start = start;
		slot->entry.stage_end = end;
		slot->entry.stage_bytes = bytes;
		slot->bytes = stage_at(cq, start);
	}
}

bool cq_claim(struct io *io, struct cq *cq, uint32_t bytes, _Atomic uint32_t *counter,
	      uint32_t value, struct cq_slot *slot)
{
	struct claim *claim = &io->worker->claim;
	uint32_t room = bytes > inline_limit(cq) ? round_up(bytes, CACHE_LINE) : 0;
	uint64_t tail = load_acquire(&cq->tail);
	uint32_t start, end;

	claim->cq = cq->object.slot;
	claim->counter = fabric_offset(counter);
	claim->value = value;
	do {
		uint64_t head = load_acquire(&cq->known_head);

		start = stage_start_for(cq, stage_of(tail), room);
		end = start + room;
		if (unlikely(!has_entry(cq, tail, head) || !has_stage(cq, end, head))) {
			head = load_acquire(&cq->head);
			store_release(&cq->known_head, head);
			if (!has_stage(cq, end, head))
				start = end = stage_of(tail);
		}
		if (unlikely(load_relaxed(&cq->overrun) ||
			     (!has_entry(cq, tail, head) && !has_spare_entry(cq, tail, head))))
			return overrun(io, cq);
		store_release(&claim->ticket, ticket_of(tail));
		store_release(&claim->phase, CLAIM_TRYING);
	} while (!atomic_compare_exchange_weak(&cq->tail, &tail,
					       position_at(ticket_of(tail) + 1, end)));
	store_release(&claim->phase, CLAIM_OWNED);
	slot->ticket = ticket_of(tail);
	__builtin_prefetch(entry_at(cq, slot->ticket + PREFETCH_AHEAD), 1);
	draft_entry(cq, slot, bytes, start, end);
	return true;
}

static void raise_event(struct io *io, struct cq *cq)
{
	atomic_fetch_add(&cq->events_raised, 1);
	io->signal(io, cq);
}

/* cq_arm() stores and fences, and its caller then polls: one of the two sees the other. */
static void notify(struct io *io, struct cq *cq, bool solicited)
{
	full_fence();
	uint32_t arming = load_relaxed(&cq->arming);

	if (unlikely(load_relaxed(&cq->unwatched)) && atomic_exchange(&cq->unwatched, false))
		io_request_agent(io, OBJECT_CQ, &cq->object);
	while (arming == ARMED_ALL || (arming == ARMED_SOLICITED && solicited)) {
		store_release(&io->worker->claim.phase, CLAIM_SIGNALLING);
		if (atomic_compare_exchange_weak(&cq->arming, &arming, ARMED_NOT)) {
			raise_event(io, cq);
			return;
		}
	}
}

static void commit_counter(const struct claim *claim)
{
	store_release((_Atomic uint32_t *)fabric_at(claim->counter), claim->value);
}

void cq_publish(struct io *io, struct cq *cq, struct cq_slot *slot, bool solicited)
{
	struct claim *claim = &io->worker->claim;

	if (unlikely(cq->timestamped))
		slot->entry.timestamp = io->now();
	store_entry(cq, slot->ticket, &slot->entry);
	commit_counter(claim);
	if (cq->channel)
		notify(io, cq, solicited || slot->entry.status != IBV_WC_SUCCESS);
	store_release(&claim->phase, CLAIM_NONE);
}

/* An event may have been spent on later entries, which the consumer could not reach until now. */
static void publish_skip(struct io *io, struct cq *cq, uint32_t ticket, const struct cqe *entry)
{
	store_entry(cq, ticket, entry);
	full_fence();
	if (cq->channel && is_published(cq, ticket + 1))
		notify(io, cq, true);
	store_release(&io->worker->claim.phase, CLAIM_NONE);
}

COLD void cq_cancel(struct io *io, struct cq *cq, struct cq_slot *slot)
{
	struct claim *claim = &io->worker->claim;

	claim->value = load_relaxed((_Atomic uint32_t *)fabric_at(claim->counter));
	slot->entry.status = CQE_SKIP;
	slot->entry.flags &= CQE_USES_STAGE;
	publish_skip(io, cq, slot->ticket, &slot->entry);
}

static bool ticket_is_filled(const struct cq *cq, uint32_t ticket)
{
	return is_published(cq, ticket) ||
	       (int32_t)(ticket_of(atomic_load(&cq->head)) - ticket) > 0;
}

static bool has_rival(const struct worker *dead)
{
	uint32_t used = atomic_load(&fabric->workers_used);

	for (const struct worker *other = fabric->workers; other < fabric->workers + used;
	     other++) {
		enum claim_phase phase = atomic_load(&other->claim.phase);

		if (other == dead || phase == CLAIM_NONE || other->claim.cq != dead->claim.cq ||
		    atomic_load(&other->claim.ticket) != atomic_load(&dead->claim.ticket))
			continue;
		uint32_t process = atomic_load(&other->taken_by) - 1;

		if (phase != CLAIM_TRYING || object_is_live(&fabric->processes[process].object))
			return true;
	}
	return false;
}

/* Whether the event got out cannot be known here, and one too many does no harm. */
static void repeat_event(struct io *io, struct cq *cq)
{
	/* First, so that the consumer sees this when it takes the new event. */
	atomic_fetch_add(&fabric->channels[cq->channel].tokens_in_doubt, 1);
	raise_event(io, cq);
}

bool cq_repair(struct io *io, struct worker *dead)
{
	struct claim *claim = &dead->claim;
	enum claim_phase phase = atomic_load(&claim->phase);
	uint32_t ticket = atomic_load(&claim->ticket);
	struct cq *cq = &fabric->cqs[claim->cq];

	if (phase == CLAIM_NONE)
		return true;
	bool taken = (int32_t)(ticket_of(atomic_load(&cq->tail)) - ticket) > 0;

	/* One that was still trying may have lost the ticket to a producer that will fill it. */
	if (phase == CLAIM_TRYING && taken && has_rival(dead) && !ticket_is_filled(cq, ticket))
		return false;
	if (taken && !ticket_is_filled(cq, ticket)) {
		publish_skip(io, cq, ticket, &(struct cqe){ .status = CQE_SKIP });
	} else if (phase != CLAIM_TRYING) {
		commit_counter(claim);
		if (phase == CLAIM_SIGNALLING)
			repeat_event(io, cq);
		else if (cq->channel)
			notify(io, cq, true);
		store_release(&io->worker->claim.phase, CLAIM_NONE);
	}
	atomic_store(&claim->phase, CLAIM_NONE);
	return true;
}

/* Tickets and the stage stay as they are; only the laps depend on the ring's size. */
void cq_move(struct cq *cq, const struct ring *ring, uint32_t capacity)
{
	const struct ring old = cq->ring;
	uint32_t head = ticket_of(atomic_load(&cq->head));
	uint32_t depth = cq_depth(cq);

	cq->ring = *ring;
	cq->capacity = capacity;
	for (uint32_t i = 0; i < depth; i++)
		store_entry(cq, head + i, ring_entry(&old, head + i));
	/* Once in 256 laps, a zeroed entry would read as published. */
	for (uint32_t i = depth; i <= ring->mask; i++) {
		if (lap_of(cq, head + i) == 0)
			store_relaxed(&entry_at(cq, head + i)->lap, UINT8_MAX);
	}
}

static void deliver(const struct cq *cq, const struct cqe *entry)
{
	void *target = (void *)(uintptr_t)entry->address;

	if (entry->flags & CQE_INLINE)
		memcpy(target, entry->payload, min_u64(entry->byte_len, CQE_INLINE_BYTES));
	else if (entry->flags & CQE_STAGED)
		memcpy(target, stage_at(cq, entry->stage_start), entry->stage_bytes);
}

static void advance_head(struct cq *cq, const struct cqe *entry)
{
	uint64_t head = load_relaxed(&cq->head);
	uint32_t stage = entry->flags & CQE_USES_STAGE ? entry->stage_end : stage_of(head);

	/* Release: a producer may write the entry and its stage again once it sees this. */
	store_release(&cq->head, position_at(ticket_of(head) + 1, stage));
}

const struct cqe *cq_peek(struct cq *cq)
{
	for (;;) {
		uint32_t ticket = ticket_of(load_relaxed(&cq->head));
		const struct cqe *entry = entry_at(cq, ticket);

		if (!is_published(cq, ticket))
			return NULL;
		if (likely(entry->status != CQE_SKIP)) {
			deliver(cq, entry);
			return entry;
		}
		advance_head(cq, entry);
	}
}

const struct cqe *cq_inspect(const struct cq *cq, uint32_t index)
{
	uint32_t ticket = ticket_of(load_acquire(&cq->head)) + index;

	return index < cq->capacity && is_published(cq, ticket) ? entry_at(cq, ticket) : NULL;
}

void cq_consume(struct cq *cq, const struct cqe *entry)
{
	uint32_t queue = entry->queue;
	uint32_t sends_done = entry->sends_done;
	bool from_srq = entry->flags & CQE_FROM_SRQ;
	bool is_receive = entry->opcode & IBV_WC_RECV;

	advance_head(cq, entry);
	if (from_srq) {
		atomic_fetch_add(&fabric->srqs[queue].queue.freed, 1);
	} else if (is_receive) {
		_Atomic uint32_t *freed = &fabric->qps[queue].receives.freed;

		store_release(freed, load_relaxed(freed) + 1);
	} else {
		store_release(&fabric->qps[queue].sends.freed, sends_done);
	}
}

void cq_arm(struct cq *cq, bool solicited_only)
{
	uint32_t unarmed = ARMED_NOT;

	if (solicited_only)
		atomic_compare_exchange_strong(&cq->arming, &unarmed, ARMED_SOLICITED);
	else
		atomic_store(&cq->arming, ARMED_ALL);
	full_fence();
}

/*
 * Nobody has asked for these bytes, and their buffer may be gone: free() unmaps unseen, and a
 * registration cache deregisters only later. A card would come to no harm, so the kernel copies.
 */
static void deliver_if_mapped(const struct cq *cq, const struct cqe *entry)
{
	struct iovec from = { (void *)entry->payload, min_u64(entry->byte_len, CQE_INLINE_BYTES) };

	if (!(entry->flags & (CQE_INLINE | CQE_STAGED)))
		return;
	if (!(entry->flags & CQE_INLINE))
		from = (struct iovec){ stage_at(cq, entry->stage_start), entry->stage_bytes };
	struct iovec to = { (void *)(uintptr_t)entry->address, from.iov_len };
	long copied = sys(SYS_process_vm_writev, sys(SYS_gettid), &from, 1, &to, 1, 0);

	/* A sandbox may refuse the call itself. */
	if (copied < 0 && copied != -EFAULT)
		deliver(cq, entry);
}

static void sweep_entry(struct cq *cq, struct cqe *entry, uint32_t qpn, uint32_t srq)
{
	bool from_srq = entry->flags & CQE_FROM_SRQ;

	if (entry->status == CQE_SKIP)
		return;
	deliver_if_mapped(cq, entry);
	entry->flags &= ~(CQE_INLINE | CQE_STAGED);
	if (from_srq && entry->queue == srq) {
		entry->status = CQE_SKIP;
	} else if (entry->qpn == qpn) {
		entry->status = CQE_SKIP;
		if (from_srq)
			atomic_fetch_add(&fabric->srqs[entry->queue].queue.freed, 1);
	}
}

/* Moves the entries that stay towards the tail, so that those removed take up no room. */
static void compact(struct cq *cq)
{
	uint64_t head = load_relaxed(&cq->head);
	uint32_t stage = stage_of(head);
	uint32_t end = ticket_of(head);

	for (; is_published(cq, end); end++) {
		struct cqe *entry = entry_at(cq, end);

		/* It came after the sweep had passed, and its bytes still wait. */
		if (entry->flags & CQE_STAGED)
			break;
		if (entry->flags & CQE_USES_STAGE)
			stage = entry->stage_end;
		entry->flags &= ~CQE_USES_STAGE;
	}
	uint32_t kept = end;

	for (uint32_t ticket = end; ticket-- != ticket_of(head);) {
		if (entry_at(cq, ticket)->status != CQE_SKIP && --kept != ticket)
			store_entry(cq, kept, entry_at(cq, ticket));
	}
	store_release(&cq->head, position_at(kept, stage));
}

void cq_sweep(struct cq *cq, uint32_t qpn, uint32_t srq)
{
	uint32_t tail = ticket_of(atomic_load(&cq->tail));

	for (uint32_t ticket = ticket_of(load_relaxed(&cq->head)); ticket != tail; ticket++) {
		if (is_published(cq, ticket))
			sweep_entry(cq, entry_at(cq, ticket), qpn, srq);
	}
	compact(cq);
}

#include "evidence/ring.h"

#define READY UINT32_MAX

static uint64_t state_at(uint64_t position, uint32_t writer)
{
	return position / EVIDENCE_RECORDS << 32 | writer;
}

static struct evidence_slot *slot_at(struct evidence_ring *ring, uint64_t position)
{
	return &ring->slots[position % EVIDENCE_RECORDS];
}

bool evidence_put(struct evidence_ring *ring, uint32_t writer, const struct evidence *record,
		  bool vital)
{
	uint64_t room = vital ? EVIDENCE_RECORDS : EVIDENCE_RECORDS / 2;

	for (;;) {
		uint64_t tail = atomic_load(&ring->tail);
		uint64_t head = atomic_load(&ring->head);
		struct evidence_slot *slot = slot_at(ring, head);
		uint64_t empty = state_at(head, 0);

		if (head - tail >= room) {
			atomic_fetch_add(&ring->lost, 1);
			return false;
		}
		bool ours = atomic_compare_exchange_strong(&slot->state, &empty,
							   state_at(head, writer));

		/* Anyone moves the head past a claimed slot, in case its claimer cannot. */
		atomic_compare_exchange_strong(&ring->head, &(uint64_t){ head }, head + 1);
		if (ours) {
			slot->record = *record;
			atomic_store(&slot->state, state_at(head, READY));
			return true;
		}
	}
}

static void free_slot(struct evidence_ring *ring, uint64_t position)
{
	uint64_t tail = load_relaxed(&ring->tail);
	uint64_t head = atomic_load(&ring->head);

	atomic_store(&slot_at(ring, position)->state, state_at(position + EVIDENCE_RECORDS, 0));
	while (tail < head &&
	       atomic_load(&slot_at(ring, tail)->state) == state_at(tail + EVIDENCE_RECORDS, 0))
		tail++;
	atomic_store(&ring->tail, tail);
}

bool evidence_take(struct evidence_ring *ring, struct evidence *record)
{
	uint64_t head = atomic_load(&ring->head);

	for (uint64_t at = load_relaxed(&ring->tail); at < head; at++) {
		struct evidence_slot *slot = slot_at(ring, at);

		if (atomic_load(&slot->state) == state_at(at, READY)) {
			*record = slot->record;
			free_slot(ring, at);
			return true;
		}
	}
	return false;
}

void evidence_abandon(struct evidence_ring *ring, uint32_t writer)
{
	uint64_t head = atomic_load(&ring->head);

	for (uint64_t at = load_relaxed(&ring->tail); at <= head; at++) {
		if (atomic_load(&slot_at(ring, at)->state) != state_at(at, writer))
			continue;
		atomic_compare_exchange_strong(&ring->head, &(uint64_t){ at }, at + 1);
		free_slot(ring, at);
	}
}

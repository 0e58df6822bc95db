#include "diagnosis/capture/reassembly.h"

#include <stdlib.h>

enum {
	/* Beyond this, a gap is taken for the sniffer's loss. */
	MOST_HELD_PIECES = 2048,
};

struct held {
	struct held *next;
	struct piece piece;
	uint8_t bytes[];
};

static bool is_after(uint32_t later, uint32_t earlier)
{
	return (int32_t)(later - earlier) > 0;
}

void reassembly_start(struct reassembly *reassembly, uint32_t sequence)
{
	if (!reassembly->started)
		reassembly->next = sequence;
	reassembly->started = true;
}

static void deliver(struct reassembly *reassembly, struct piece piece)
{
	if (is_after(piece.sequence, reassembly->next)) {
		struct piece gap = piece;

		gap.captured = 0;
		gap.length = piece.sequence - reassembly->next;
		reassembly->gaps++;
		reassembly->next = piece.sequence;
		reassembly->take(reassembly, &gap);
	}
	uint32_t old = reassembly->next - piece.sequence, old_known = min_u64(old, piece.captured);

	if (old >= piece.length)
		return;
	piece.bytes += old_known;
	piece.captured -= old_known;
	piece.length -= old;
	reassembly->next += piece.length;
	reassembly->take(reassembly, &piece);
}

static void deliver_first(struct reassembly *reassembly)
{
	struct held *held = reassembly->first;

	reassembly->first = held->next;
	reassembly->held_count--;
	*reassembly->total_held -= sizeof(*held) + held->piece.captured;
	deliver(reassembly, held->piece);
	free(held);
}

/* Without memory, the piece becomes part of the gap. */
static bool hold(struct reassembly *reassembly, const struct piece *piece)
{
	struct held **place = &reassembly->first;

	if (*place && is_after(piece->sequence, reassembly->last->piece.sequence))
		place = &reassembly->last->next;
	while (*place && is_after(piece->sequence, (*place)->piece.sequence))
		place = &(*place)->next;
	if (*place && (*place)->piece.sequence == piece->sequence &&
	    (*place)->piece.length >= piece->length)
		return false;
	struct held *held = malloc(sizeof(*held) + piece->captured);

	if (!held)
		return true;
	held->piece = *piece;
	held->piece.bytes = memcpy(held->bytes, piece->bytes, piece->captured);
	held->next = *place;
	*place = held;
	if (!held->next)
		reassembly->last = held;
	reassembly->held_count++;
	*reassembly->total_held += sizeof(*held) + piece->captured;
	return true;
}

bool reassembly_feed(struct reassembly *reassembly, const struct frame *frame, size_t most_held)
{
	struct piece piece = {
		.bytes = frame->payload,
		.captured = frame->captured,
		.length = frame->tcp.length,
		.sequence = frame->tcp.sequence + !!(frame->tcp.flags & TCP_FLAG_SYN),
		.file = frame->file,
		.number = frame->number,
		.time = frame->time,
	};

	reassembly_start(reassembly, piece.sequence);
	bool is_new = is_after(piece.sequence + piece.length, reassembly->next);

	if (is_after(piece.sequence, reassembly->next))
		is_new = hold(reassembly, &piece);
	else
		deliver(reassembly, piece);
	while (reassembly->first &&
	       (!is_after(reassembly->first->piece.sequence, reassembly->next) ||
		reassembly->held_count > MOST_HELD_PIECES || *reassembly->total_held > most_held))
		deliver_first(reassembly);
	return is_new;
}

void reassembly_drain(struct reassembly *reassembly)
{
	while (reassembly->first)
		deliver_first(reassembly);
}

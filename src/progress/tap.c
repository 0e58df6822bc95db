#include "progress/tap.h"

#include "progress/turn.h"

static uint8_t snapshot[BURST_BYTES];

enum verdict tap_before(struct crank *crank, const struct qp *from, struct burst *burst,
			bool *tapped)
{
	enum tap_interest interest = crank->tap->interest(from, &burst->packet);
	struct span here;

	*tapped = interest == TAP_WATCHES;
	if (interest == TAP_IS_BEHIND)
		return VERDICT_LATER;
	if (!*tapped || burst->packet.length == 0)
		return VERDICT_TAKEN;
	span_of_buffer(&here, snapshot, burst->packet.length);
	enum copy_result result = crank->io.copy(&crank->io, &here, &burst->payload, false);

	span_of_buffer(&burst->payload, snapshot, burst->packet.length);
	return verdict_of_copy(result);
}

void tap_after(struct crank *crank, const struct qp *from, const struct burst *burst)
{
	if (load_relaxed(&node_of(&from->object)->up))
		crank->tap->record(from, &burst->packet, snapshot);
}

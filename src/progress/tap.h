/*
 * The point at which the agent sees the packets of chosen processes. Those do none of the work
 * themselves, so every packet to or from them passes here.
 */
#pragma once

#include "progress/crank.h"
#include "transport/transport.h"

enum tap_interest {
	TAP_IGNORES,
	TAP_WATCHES,
	/* It wants the packet, but cannot take it now. */
	TAP_IS_BEHIND,
};

struct tap {
	enum tap_interest (*interest)(const struct qp *from, const struct packet *packet);
	/* The burst has been on the wire. */
	void (*record)(const struct qp *from, const struct packet *packet, const uint8_t *payload);
};

/*
 * Before a burst is delivered. If the tap wants it, moves its payload into the agent, so that what
 * is recorded is what arrives, and sets `*tapped`. Returns VERDICT_TAKEN to go on.
 */
enum verdict tap_before(struct crank *crank, const struct qp *from, struct burst *burst,
			bool *tapped);

/* Once a tapped burst has met its fate. */
void tap_after(struct crank *crank, const struct qp *from, const struct burst *burst);

/*
 * One end of an iWARP connection, on the packet fuzzer's adapter, and a peer that knows its keys.
 */
#pragma once

#include "fuzz/packets/rig.h"

enum {
	SESSION_MOST_BYTES = 1 * MIB
};

struct session_result {
	/* Of the frames that it sent, its completions, its state and its memory. */
	uint64_t digest;
	uint32_t frames_taken;
	bool terminated;
};

/* peer.c: turns choices into the bytes that arrive at `qp`. Returns how many. */
size_t peer_compose(struct choices *choices, const struct qp *qp,
		    uint8_t bytes[SESSION_MOST_BYTES]);

/* session.c: the stream arrives whole if `seed` is 0, else in pieces that the seed chooses. */
struct session_result session_run(const uint8_t *input, size_t size, uint64_t seed);

static inline bool session_results_equal(struct session_result a, struct session_result b)
{
	return a.digest == b.digest && a.frames_taken == b.frames_taken &&
	       a.terminated == b.terminated;
}

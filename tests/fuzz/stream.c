/*
 * A libFuzzer target: iWARP's stream from a hostile peer, into a live QP. It must give the same
 * result whole and in pieces. `./dev fuzz` runs it.
 */
#include "fuzz/stream/session.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	struct choices choices = { bytes, size };
	uint64_t seed = 1 + take(&choices, 2);

	require(session_results_equal(session_run(choices.bytes, choices.left, 0),
				      session_run(choices.bytes, choices.left, seed)));
	return 0;
}

/* However TCP splits an iWARP stream, its receiver does the same. */
#include <inttypes.h>

#include "fuzz/stream/session.h"
#include "os/hash.h"

enum {
	SPLITS = 6,
	INPUT_BYTES = 200,
};

int main(void)
{
	uint64_t streams = getenv("SOFTHCA_TEST_FULL") ? 20000 : 400;
	uint64_t frames = 0, terminated = 0;

	for (uint64_t seed = 1; seed <= streams; seed++) {
		uint8_t input[INPUT_BYTES];

		for (size_t i = 0; i < sizeof(input); i++)
			input[i] = hash_mix(hash_mix(hash_mix(1, seed), i), 1) >> 32;
		size_t size = 40 + seed % (sizeof(input) - 40);
		struct session_result whole = session_run(input, size, 0);

		for (uint64_t split = seed * SPLITS; split < (seed + 1) * SPLITS; split++) {
			if (session_results_equal(whole, session_run(input, size, split)))
				continue;
			printf("stream %" PRIu64 " differs in split %" PRIu64 "\n", seed, split);
			return 1;
		}
		frames += whole.frames_taken;
		terminated += whole.terminated;
	}
	printf("%" PRIu64 " streams, %" PRIu64 " frames, %" PRIu64 " terminated\n", streams, frames,
	       terminated);
	require(frames > 2 * streams && terminated > 0 && terminated < streams);
	return 0;
}

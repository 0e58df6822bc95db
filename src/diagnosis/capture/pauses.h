/*
 * Which ports pause which priorities (802.1Qbb) or their whole link (802.3x), as frames go by.
 *
 * A pause names its length in quanta of 512 bit times, and a capture does not say how fast the link
 * is. So a pause goes on if the next frame renews or ends it before it would run out at 10 Gb/s,
 * and otherwise lasts as long as at 100 Gb/s.
 */
#pragma once

#include "diagnosis/capture/frame.h"

enum {
	PAUSES_MOST = 32768,
	/* Each packet is held against all of these, so they are few. */
	SWITCH_PAUSES_MOST = 256,
	PAUSE_ADDRESS_WORDS = 1 << 17,
};

struct period {
	uint64_t start, end;
};

/* What one port did to one priority, or to PAUSE_WHOLE_LINK, in one file. */
struct pause {
	uint64_t mac;
	uint32_t file;
	uint8_t class;
	/* It is in `of_switches`. */
	bool is_listed;
	/* The caller's: it has made a finding, or would have. With `is_pinned` it stays. */
	bool is_storm, is_pinned;
	/* `latest` runs to its last frame, and `quanta` are left from there: 0 once it is over. */
	struct period latest, last_long, longest;
	uint16_t quanta;
	/* Of all before `latest`. */
	uint64_t total;
	uint64_t frames, first_frame;
	struct pause *next_in_bucket;
};

/* All zeros is empty. In a full table, a pause that is long over makes room. */
struct pauses {
	unsigned int count, switch_count;
	/* Where the search for room goes on, in `all` and in `of_switches`. */
	unsigned int hand, switch_hand;
	uint64_t seed;
	uint64_t frames_left_out;
	struct pause all[PAUSES_MOST];
	struct pause *buckets[PAUSES_MOST];
	/* Of ports that no RDMA packet had named: the longest and latest. */
	struct pause *of_switches[SWITCH_PAUSES_MOST];
	/* A Bloom filter of the MAC addresses that RDMA packets bear. */
	uint64_t addresses[PAUSE_ADDRESS_WORDS];
};

/* A pause, by its index in `all`, and one stretch of it. */
struct hold {
	unsigned int pause;
	struct period period;
};

/* Takes every frame. */
void pauses_feed(struct pauses *pauses, const struct frame *frame);
/* Ends the pauses that still run. */
void pauses_finish(struct pauses *pauses);

/*
 * For how many nanoseconds in all a lane (a frame's or a view's) has been paused in a file, up to
 * `now`, which is the time of the latest frame or later. The difference between two calls is the
 * time paused between them; it may be slightly negative.
 */
uint64_t pauses_total(const struct pauses *pauses, uint32_t file, const struct lane *lane,
		      uint64_t now);
/* For how long one pause held the lane within `during`, at most; and which, unless that is 0. */
uint64_t pauses_overlap(const struct pauses *pauses, uint32_t file, const struct lane *lane,
			struct period during, struct hold *hold);

static inline uint64_t period_length(struct period period)
{
	return period.end > period.start ? period.end - period.start : 0;
}

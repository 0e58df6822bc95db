/* Puts one direction of a TCP connection in order, in bounded memory. */
#pragma once

#include "diagnosis/capture/frame.h"

/* A stretch of the stream. The first `captured` of its bytes are known. */
struct piece {
	const uint8_t *bytes;
	uint32_t captured;
	uint32_t length;
	uint32_t sequence;
	/* Of the frame that brought it, or that followed it if it is a gap. */
	uint32_t file;
	uint64_t number;
	uint64_t time;
};

struct reassembly {
	/* Gets each byte once, in order. */
	void (*take)(struct reassembly *reassembly, const struct piece *piece);
	/* The bytes that all reassemblies hold together. */
	size_t *total_held;
	bool started;
	uint32_t next;
	/* Pieces that came early, in order. */
	struct held *first, *last;
	uint32_t held_count;
	uint64_t gaps;
};

/* Without this, the stream starts with the first segment. Does nothing once it has started. */
void reassembly_start(struct reassembly *reassembly, uint32_t sequence);
/*
 * False if it had all of the segment's bytes already. It stops waiting for a gap to be filled once
 * `total_held` is above `most_held`.
 */
bool reassembly_feed(struct reassembly *reassembly, const struct frame *frame, size_t most_held);
/* Gives up waiting for what is missing, and so frees all that it holds. */
void reassembly_drain(struct reassembly *reassembly);

/*
 * Tells a packet that one file shows twice from one that was sent again. A mirror of two ports, or
 * of both sides of a router, shows each packet twice, with a switch's queue in between.
 */
#pragma once

#include "diagnosis/capture/frame.h"

enum {
	/* With no queue between them, a copy follows within this time; a retry timer is slower. */
	COPY_NANOSECONDS = 500000,
	/* With a queue. The usual retry timer is slower still. */
	QUEUE_NANOSECONDS = 10000000,
};

/* Of one direction in one file. All zeros is empty. */
struct copies {
	uint64_t count;
	/* Of the latest packet that was no copy. */
	uint64_t original_time;
	uint32_t vantage;
	bool has_original;
	/* Of the latest copy: a PSN or TCP sequence number, and the time. */
	uint32_t position;
	uint64_t time;
};

/* A clock may step back. */
static inline uint64_t time_between(uint64_t earlier, uint64_t later)
{
	return later > earlier ? later - earlier : 0;
}

static inline void copies_note_original(struct copies *copies, const struct frame *frame)
{
	copies->has_original = true;
	copies->original_time = frame->time;
	copies->vantage = frame->vantage;
}

static inline void copies_note(struct copies *copies, const struct frame *frame, uint32_t position)
{
	copies->count++;
	copies->position = position;
	copies->time = frame->time;
}

/* It was captured at another point than the latest original, and no later than a copy would be. */
static inline bool copies_come_from(const struct copies *copies, const struct frame *frame)
{
	return copies->has_original && frame->vantage != copies->vantage &&
	       time_between(copies->original_time, frame->time) <= QUEUE_NANOSECONDS;
}

/* Copies leave a queue in their order, so the next one is expected at `position`. */
static inline bool copies_are_running(const struct copies *copies, const struct frame *frame)
{
	return copies->count && time_between(copies->time, frame->time) <= QUEUE_NANOSECONDS;
}

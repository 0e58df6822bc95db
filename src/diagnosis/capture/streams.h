/*
 * The TCP connections of a trace. iWARP has no port of its own, so each is followed until it shows
 * what it is. The same connection in several files is one: sequence numbers tell what is new.
 */
#pragma once

#include "diagnosis/capture/copies.h"
#include "diagnosis/capture/mpa_scan.h"
#include "diagnosis/capture/pause_meter.h"
#include "diagnosis/capture/summary.h"

struct trace;

enum {
	STREAMS_MOST = 8192,
	STREAM_SETS = 8192,
	STREAM_WAYS = 4,
	STREAM_OPENING = 12,
	STREAM_RECENT = 12,
};

/* What is kept of a greeting or frame. It is empty while `number` is 0. */
struct sight {
	uint64_t time;
	uint64_t number;
	uint32_t file;
	uint8_t from;
	/* An enum unit_kind. */
	uint8_t kind;
	union {
		struct mpa_greeting greeting;
		struct segment segment;
		/* For a sound segment that is a TERMINATE. */
		struct terminate terminate;
	};
	bool terminates;
};

/* A sight that makes a finding, and those that led up to it. */
struct scene {
	unsigned int count;
	bool after_gap;
	struct sight sights[STREAM_RECENT];
};

/* Only a connection that has shown itself to be iWARP has one. */
struct stream_history {
	uint64_t count;
	struct sight opening[STREAM_OPENING];
	struct sight recent[STREAM_RECENT];
	struct activity activity[2];
	/* For both directions, in the file that first showed it to be iWARP. */
	struct pause_meter pause_meter;
	bool greeted[2];
	bool has_markers;
	uint64_t verified;
	uint64_t damaged;
	/* `termination` ends with a TERMINATE or a reject. Each may be NULL. */
	struct scene *termination, *damage, *breach;
};

struct stream_direction {
	struct reassembly reassembly;
	struct scan scan;
	struct tcp_stream *stream;
	struct traffic traffic;
	uint64_t snapped;
	/* Only the file that had its first data counts retransmissions. */
	uint32_t file;
	/* In that file: where its furthest segment ends, and where its latest one does. */
	uint32_t furthest, latest;
	/* Segments with too few bytes captured to show whether they are iWARP's. */
	uint32_t untold;
	struct copies copies;
	bool has_data;
	bool seen;
	uint32_t syn_sequence;
};

struct tcp_stream {
	struct trace *trace;
	/* ends[0] dialled, or else was seen first. */
	struct party ends[2];
	struct stream_direction directions[2];
	struct stream_history *history;
	/* The SYN. */
	struct sight dial;
	uint64_t first_time, last_time, last_use;
	/* Records of each of the first files, until it has a history. */
	uint32_t uncounted[4];
	/* It is being retired; it was, and spoke again. */
	bool leaving, resumed;
};

/* Refused connections, each with the number of those that were like it. */
struct refusal {
	struct party ends[2];
	struct sight dial, reset;
	uint64_t count;
};

struct streams {
	size_t count;
	size_t held_bytes;
	size_t refusal_count;
	uint64_t uses;
	uint64_t seed;
	uint64_t left_out;
	/* Of the connections that never showed what they are. */
	uint64_t untold;
	/* Some TCP connection carries something else. */
	bool has_other_data;
	struct tcp_stream *iwarp[STREAMS_MOST];
	struct tcp_stream *current[STREAM_SETS][STREAM_WAYS];
	struct refusal refusals[64];
};

void streams_feed(struct trace *trace, const struct frame *frame);
/* After the last frame. */
void streams_close(struct streams *streams);
void streams_release(struct streams *streams);
/* Takes what it still holds, and no more segments. */
void streams_close_one(struct streams *streams, struct tcp_stream *stream);
/* They must be closed. */
void streams_remove_leaving(struct streams *streams);
/* Of a connection, and of its two hosts. The order of the ends does not matter. */
uint64_t stream_hash(const struct streams *streams, const struct party ends[2]);
uint64_t stream_hosts_hash(const struct streams *streams, const struct party ends[2]);

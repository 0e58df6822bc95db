/*
 * Posts and completions in a journal. Nothing here has a time, since the data path reads no clock:
 * `after` is the header's `order` at that moment, which places an entry among the calls.
 *
 * A ring has a power of two of slots. Entry N, counted from 1, is in slot (N - 1) % slots, and is
 * good if its `number` is the low half of N, and N is among the last `slots` by a count that was
 * read after it.
 */
#pragma once

#include "observer/format/journal.h"

enum {
	/* The opcode of a receive; and of a request that was refused, or that the builder dropped.
	 */
	JOURNAL_RECEIVE = 0xfe,
	JOURNAL_VOID = 0xff,
	JOURNAL_LINES = 4,
};

struct journal_request {
	uint64_t wr_id;
	/* Of the first scatter entry. For a bind, `address`, `length` and `lkey` are the window's
	 * range. */
	uint64_t address;
	uint32_t first_length;
	uint32_t lkey;
	/* On UD: the id of the address handle. */
	uint64_t remote_address;
	/* On UD: the Q_Key. For a bind, the new key. For an invalidation, the key to end. */
	uint32_t rkey;
	/* On UD: the QPN. On XRC: the SRQ's number. */
	uint32_t target;
	/* Of all entries. */
	uint32_t length;
	uint32_t site;
	/* The low half of the header's `order`. */
	uint32_t after;
	/* The packets of all earlier requests since RESET: add sq_psn for its first PSN. */
	uint32_t first_packet;
	/* An enum ibv_wr_opcode; ibv_send_flags, with IBV_SEND_SIGNALED also for sq_sig_all. */
	uint8_t opcode;
	uint8_t flags;
	uint16_t entries;
	uint32_t number;
};

struct journal_completion {
	uint64_t wr_id;
	uint32_t qpn;
	/* This and `opcode` mean nothing unless the status is success. */
	uint32_t length;
	uint32_t after;
	uint8_t status;
	uint8_t opcode;
	uint16_t unused;
	/* This means nothing if the status is success. */
	uint32_t vendor_err;
	uint32_t number;
};

/* A completion with an error. There is none while `polled.order` is 0. */
struct journal_failure {
	struct journal_stamp polled;
	struct journal_completion completion;
	/* Exact however deep the queue. Its `number` is 0 if no outstanding request had that wr_id.
	 */
	struct journal_request request;
	/* The QP's `resets`, and its queue's `posted` and `completed`, just before. */
	uint32_t resets;
	/* Later sends with the same wr_id, any of which may have been the one instead. */
	uint32_t alike;
	uint64_t posted;
	uint64_t completed;
};

/* A send queue, a receive queue or an SRQ. The counts go on through RESET. */
struct journal_queue {
	uint64_t posted;
	/* Up to the last request whose completion was polled; or all, at RESET. */
	uint64_t completed;
	/* Of `posted`: those that ask for a completion (sends only); those that are JOURNAL_VOID.
	 */
	uint64_t signaled;
	uint64_t voided;
	/* Completions that were polled, or forgone at RESET: all; flushes; other errors. */
	uint64_t completions;
	uint64_t flushed;
	uint64_t failed;
	/* Since RESET, for sends: packets, and requests that take a receive. */
	uint32_t packets;
	uint32_t messages;
	/* Posts that the provider refused. Only some have a JOURNAL_FAILED_CALL. */
	uint64_t refused;
	/* `posted` at the last RESET, and how many were then outstanding. */
	uint64_t posted_at_reset;
	uint64_t dropped_at_reset;
	/* The ring of the latest requests: its place from the start of the record. */
	uint32_t ring;
	uint32_t slots;
	/* Sends only: request `completed` + 1, if it is outstanding and the ring has lost it. */
	struct journal_request oldest;
	/* A request from each of the last few sites, for when the ring is shorter than the queue.
	 */
	struct journal_request lines[JOURNAL_LINES];
	/* The first error since RESET, or else an earlier one. A flush yields to any other error,
	 * also to one from before. */
	struct journal_failure failure;
};

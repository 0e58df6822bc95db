/*
 * Completion queues and their channels. Any number of producers, in any process, claim entries by
 * ticket and hold no lock. The consumer is the owning process, one thread at a time.
 *
 * The bytes of a small message may wait in the entry or in the queue's stage, a ring of bytes,
 * until the consumer polls: the producer then needs no system call.
 */
#pragma once

#include <infiniband/verbs.h>

#include "adapter/io.h"

enum {
	CQE_INLINE_BYTES = 24,
	STAGE_MAX_MESSAGE = 16 * 1024,
	CHANNEL_HINTS = 64,
	/* Room in a ring, beyond the capacity, for entries that their producers gave up. */
	CQ_SPARE_ENTRIES = 8,
};

enum cqe_flag {
	/* The low four bits are enum ibv_wc_flags. */
	CQE_WC_FLAGS = 0x0f,
	/* Bytes wait for `address`, in `payload` or in the stage. */
	CQE_INLINE = 1 << 4,
	CQE_STAGED = 1 << 5,
	/* Polling it frees the stage up to `stage_end`. */
	CQE_USES_STAGE = 1 << 6,
	/* `queue` is an SRQ, not a QP. */
	CQE_FROM_SRQ = 1 << 7,
};

/* In place of a status: an entry that the program never sees. */
#define CQE_SKIP 0xff

struct cqe {
	uint64_t wr_id;
	uint32_t byte_len;
	uint32_t immediate;
	uint32_t qpn : 24;
	uint32_t sl : 8;
	/* The slot of the QP or SRQ whose entries this frees. */
	uint32_t queue;
	union {
		/* A receive: the sender's QP number, and its LID in the top byte. */
		uint32_t source;
		/* A send: how many sends are done, this one included. */
		uint32_t sends_done;
	};
	uint8_t opcode;
	uint8_t status;
	uint8_t flags;
	/* Stored last; says for which lap of the ring the entry is valid. */
	_Atomic uint8_t lap;
	uint64_t address;
	union {
		uint8_t payload[CQE_INLINE_BYTES];
		struct {
			uint32_t stage_start;
			uint32_t stage_end;
			uint32_t stage_bytes;
			/* The enum cause of a failure. */
			uint32_t vendor_err;
			/* Only in a queue that is `timestamped`. */
			uint64_t timestamp;
		};
	};
};

enum arming {
	ARMED_NOT,
	ARMED_SOLICITED,
	ARMED_ALL,
};

struct cq {
	struct object object;
	uint32_t capacity;
	uint32_t channel;
	struct ring ring;
	uint64_t stage;
	uint32_t stage_size;
	_Atomic bool overrun;
	/* Entries carry the time, and so have no room for a message's bytes. */
	bool timestamped;

	/* The producers': the next ticket in the low half, the stage's end in the high half. */
	OWN_LINE _Atomic uint64_t tail;
	/* An old copy of `head`, so that producers seldom read the consumer's line. */
	_Atomic uint64_t known_head;

	OWN_LINE _Atomic uint32_t arming;
	/* The watchdog has stopped looking, so the next completion must wake the agent. */
	_Atomic bool unwatched;
	/* Events: raised by producers, written to the channel, got by the program, acknowledged. */
	_Atomic uint32_t events_raised;
	_Atomic uint32_t events_signalled;
	_Atomic uint32_t events_taken;
	_Atomic uint32_t events_acknowledged;
	/* The last ibv_req_notify_cq. */
	uint64_t armed_at;
	/* The last ibv_ack_cq_events. */
	uint64_t acknowledged_at;

	/* The consumer's, in the form of `tail`. */
	OWN_LINE _Atomic uint64_t head;

	/* For the doctor alone: the last thread to get a completion, and polls that got none. */
	OWN_LINE _Atomic int32_t poller;
	_Atomic uint32_t empty_polls;
};

/* The channel's descriptor counts events; this says which queues they came from, in order. */
struct channel {
	struct object object;
	_Atomic uint32_t hint_count;
	_Atomic uint32_t hints[CHANNEL_HINTS];
	/* Producers that died while signalling: each may have left an event without a token. */
	_Atomic uint32_t tokens_in_doubt;
	/*
	 * For the doctor: the program's descriptor; who last found no event without blocking, when.
	 */
	int32_t descriptor;
	_Atomic int32_t asker;
	_Atomic uint64_t asked_in_vain;
};

/* An entry that a producer has claimed, and must publish. */
struct cq_slot {
	/* A draft, so that the line which the consumer polls is written only once. */
	struct cqe entry;
	uint32_t ticket;
	/* Where the bytes asked for go; NULL when the stage had no room. */
	void *bytes;
};

/*
 * Claims an entry, with room for `bytes` if possible, and clears its draft. Once it is published,
 * `*counter` becomes `value`, even if the producer dies. Returns false on an overrun.
 */
bool cq_claim(struct io *io, struct cq *cq, uint32_t bytes, _Atomic uint32_t *counter,
	      uint32_t value, struct cq_slot *slot);
void cq_publish(struct io *io, struct cq *cq, struct cq_slot *slot, bool solicited);
/* Gives up a claimed entry; the counter stays. */
void cq_cancel(struct io *io, struct cq *cq, struct cq_slot *slot);

/* For the agent: settles the claim of a dead worker. False while that has to wait. */
bool cq_repair(struct io *io, struct worker *dead);

/* For the agent, with all others kept out: moves the entries to a zeroed ring that holds them. */
void cq_move(struct cq *cq, const struct ring *ring, uint32_t capacity);

/* The consumer's side. cq_peek() gives the next entry, with its bytes delivered, or NULL. */
const struct cqe *cq_peek(struct cq *cq);
void cq_consume(struct cq *cq, const struct cqe *entry);
void cq_arm(struct cq *cq, bool solicited_only);
/* Delivers all bytes that wait, and removes the entries of the QP `qpn` or the SRQ `srq`. */
void cq_sweep(struct cq *cq, uint32_t qpn, uint32_t srq);

/* For the doctor: the entry that waits at this distance from the head, or NULL. */
const struct cqe *cq_inspect(const struct cq *cq, uint32_t index);

/* Entries claimed and not yet polled. */
static inline uint32_t cq_depth(const struct cq *cq)
{
	uint32_t head = (uint32_t)load_acquire(&cq->head);

	return (uint32_t)load_acquire(&cq->tail) - head;
}

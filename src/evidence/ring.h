/*
 * The evidence ring: any process writes a record when something is refused or dropped, and the
 * agent reads it. A writer may stop or die at any instruction without blocking the reader.
 */
#pragma once

#include "evidence/cause.h"
#include "wire/packet.h"

enum {
	EVIDENCE_RECORDS = 4096
};

struct evidence {
	uint16_t cause;
	/* The errno of a refused call. */
	uint16_t error;
	/* The process whose call this is about, and where it made the call; or 0. */
	uint32_t process;
	uint64_t site;
	uint32_t qpn;
	/* Where a packet is at stake: its sender (when that is not `qpn`), kind, PSN and route. */
	uint32_t peer_qpn;
	uint32_t psn;
	uint8_t operation;
	struct route route;
	/* How often this happened in a row. Repeats are recorded at powers of two only. */
	uint32_t repeats;
	uint64_t values[EVIDENCE_VALUES];
	char text[240];
};

struct evidence_ring {
	_Atomic uint64_t head;
	_Atomic uint64_t tail;
	_Atomic uint64_t lost;
	struct evidence_slot {
		/* The lap in the high half; in the low half 0, the writer's number, or "ready". */
		_Atomic uint64_t state;
		struct evidence record;
	} slots[EVIDENCE_RECORDS];
};

/* Fails when the ring is full; a record that is not `vital` leaves room for those that are. */
bool evidence_put(struct evidence_ring *ring, uint32_t writer, const struct evidence *record,
		  bool vital);

/* For the one reader: takes the oldest record that is ready. */
bool evidence_take(struct evidence_ring *ring, struct evidence *record);

/* For the reader: frees what a dead writer left half written. */
void evidence_abandon(struct evidence_ring *ring, uint32_t writer);

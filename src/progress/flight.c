#include "progress/flight.h"

#include <stdlib.h>
#include <sys/queue.h>

#include "os/clock.h"
#include "progress/turn.h"

#define MOST_BYTES (64 * MIB)
#define RETRY_PAUSE (100 * MICROSECOND)

struct flight {
	struct packet packet;
	struct route route;
	struct fate fate;
	uint64_t due;
	/* Of the sender, at the launch. */
	uint32_t generation;
	uint32_t resets;
	STAILQ_ENTRY(flight) link;
	uint8_t bytes[];
};

/* Bursts keep their order within a lane. */
enum lane_kind {
	LANE_REQUESTS,
	LANE_RESPONSES,
	LANE_OVERTAKEN,
	LANE_KINDS,
};

struct lane {
	STAILQ_HEAD(, flight) flights;
	const struct qp *from;
	uint32_t excused;
	LIST_ENTRY(lane) link;
};

/* Only the pages in use cost memory. */
static struct lane lanes[MAX_QPS][LANE_KINDS];
static LIST_HEAD(, lane) busy_lanes;
static uint64_t bytes_in_flight;

static struct lane *lane_of(const struct qp *from, const struct packet *packet)
{
	return &lanes[from->object.slot]
		     [operation_is_response(packet->operation) ? LANE_RESPONSES : LANE_REQUESTS];
}

bool flight_has_room(void)
{
	return bytes_in_flight < MOST_BYTES;
}

bool flight_is_ahead(const struct qp *from, const struct packet *packet)
{
	return bytes_in_flight && !STAILQ_EMPTY(&lane_of(from, packet)->flights);
}

bool flight_excuses(const struct qp *from)
{
	const struct lane *own = lanes[from->object.slot];

	return bytes_in_flight && (own[LANE_REQUESTS].excused || own[LANE_RESPONSES].excused);
}

void flight_launch(const struct qp *from, const struct packet *packet, const uint8_t *payload,
		   const struct fate *fate)
{
	struct lane *lane =
		fate->overtaken ? &lanes[from->object.slot][LANE_OVERTAKEN] : lane_of(from, packet);
	struct flight *flight = malloc(sizeof(*flight) + packet->length);

	if (!flight)
		return;
	*flight = (struct flight){
		.packet = *packet,
		.route = *packet->route,
		.fate = *fate,
		.due = clock_now() + fate->delay,
		.generation = from->object.generation,
		.resets = from->history.resets,
	};
	flight->packet.route = &flight->route;
	/* What waits behind a burst that runs no timer runs none either. */
	flight->fate.excused |= lane->excused > 0 && fate->delay == 0;
	memcpy(flight->bytes, payload, packet->length);
	if (STAILQ_EMPTY(&lane->flights)) {
		STAILQ_INIT(&lane->flights);
		lane->from = from;
		LIST_INSERT_HEAD(&busy_lanes, lane, link);
	}
	STAILQ_INSERT_TAIL(&lane->flights, flight, link);
	lane->excused += flight->fate.excused;
	bytes_in_flight += sizeof(*flight) + packet->length;
}

static void remove_first(struct lane *lane)
{
	struct flight *flight = STAILQ_FIRST(&lane->flights);

	STAILQ_REMOVE_HEAD(&lane->flights, link);
	if (STAILQ_EMPTY(&lane->flights))
		LIST_REMOVE(lane, link);
	lane->excused -= flight->fate.excused;
	bytes_in_flight -= sizeof(*flight) + flight->packet.length;
	free(flight);
}

static bool never_left(const struct qp *from, const struct flight *flight)
{
	return from->object.generation != flight->generation ||
	       (flight->fate.unsent &&
		(!object_is_live(&from->object) || from->history.resets != flight->resets));
}

/* False when it has to wait. */
static bool land(struct crank *crank, const struct qp *from, const struct flight *flight)
{
	struct packet packet = flight->packet;
	struct span payload;

	if (never_left(from, flight))
		return true;
	span_of_buffer(&payload, flight->bytes, packet.length);
	packet.payload = &payload;
	if (!flight->fate.corrupt &&
	    turn_arrive(crank, node_of(&from->object), &packet) == VERDICT_LATER)
		return false;
	crank->tap->record(from, &packet, flight->bytes, &flight->fate);
	return true;
}

static uint64_t land_lane(struct crank *crank, struct lane *lane, uint64_t now)
{
	for (struct flight *flight; (flight = STAILQ_FIRST(&lane->flights)); remove_first(lane)) {
		if (flight->due > now)
			return flight->due;
		if (!land(crank, lane->from, flight))
			return now + RETRY_PAUSE;
	}
	return NEVER;
}

uint64_t flights_land(struct crank *crank, uint64_t now)
{
	uint64_t deadline = NEVER;

	for (struct lane *lane = LIST_FIRST(&busy_lanes), *next; lane; lane = next) {
		next = LIST_NEXT(lane, link);
		deadline = min_u64(deadline, land_lane(crank, lane, now));
	}
	return deadline;
}

void flights_discard(void)
{
	while (!LIST_EMPTY(&busy_lanes))
		remove_first(LIST_FIRST(&busy_lanes));
}

#include "explain/openings.h"

#include <stdlib.h>

#include "explain/frame.h"
#include "explain/label.h"

enum {
	MOST_DIRECTIONS = 4096,
	/* Half stay empty, so that a search ends soon. */
	SLOTS = 2 * MOST_DIRECTIONS,
};

/* It has no padding, so it is compared and hashed as words. */
struct direction {
	union ibv_gid gids[2];
	uint32_t lids[2];
	/* The source's is 0 unless the packets are datagrams. */
	uint32_t qpns[2];
};

struct opening {
	struct direction direction;
	unsigned int count;
	struct step steps[OPENING_STEPS];
	/* Of each step, among all that were kept. */
	unsigned int order[OPENING_STEPS];
};

struct openings {
	unsigned int count;
	unsigned int steps_kept;
	/* An index into `kept` plus 1, or 0. */
	uint16_t slots[SLOTS];
	struct opening kept[MOST_DIRECTIONS];
};

struct openings *openings_create(void)
{
	return calloc(1, sizeof(struct openings));
}

void openings_destroy(struct openings *openings)
{
	free(openings);
}

static struct direction direction_between(const struct party *from, const struct party *to,
					  enum service service)
{
	struct direction direction = { .qpns = { service == SERVICE_UD ? from->qpn : 0, to->qpn } };

	if (from->link == LINK_IB) {
		direction.lids[0] = from->lid;
		direction.lids[1] = to->lid;
	} else {
		direction.gids[0] = from->gid;
		direction.gids[1] = to->gid;
	}
	return direction;
}

/* The slot that holds the direction, or the empty one where it belongs. */
static size_t find_slot(const struct openings *openings, const struct direction *direction)
{
	uint64_t words[sizeof(*direction) / sizeof(uint64_t)], hash = 0;

	memcpy(words, direction, sizeof(words));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		hash = (hash ^ hash >> 32 ^ words[i]) * 0x9e3779b97f4a7c15;
	size_t slot = (hash >> 48) % SLOTS;

	while (openings->slots[slot] && memcmp(&openings->kept[openings->slots[slot] - 1].direction,
					       words, sizeof(words)) != 0)
		slot = (slot + 1) % SLOTS;
	return slot;
}

void openings_feed(struct openings *openings, const struct frame *frame)
{
	const struct route *route = &frame->route;
	struct party from = { route->sgid, frame->packet.source_qpn, route->slid, route->link,
			      .qpn_known = true };
	struct party to = { route->dgid, frame->packet.dest_qpn, route->dlid, route->link,
			    .qpn_known = true };
	struct direction direction = direction_between(&from, &to, frame->packet.service);
	uint16_t *slot = &openings->slots[find_slot(openings, &direction)];

	if (!*slot && openings->count == MOST_DIRECTIONS)
		return;
	if (!*slot) {
		openings->kept[openings->count].direction = direction;
		*slot = ++openings->count;
	}
	struct opening *opening = &openings->kept[*slot - 1];

	/* Another file holds the same packets again. */
	if (opening->count == OPENING_STEPS ||
	    (opening->count && opening->steps[0].file != frame->file))
		return;
	struct step *step = &opening->steps[opening->count];

	*step = (struct step){ .time = frame->time, .number = frame->number, .file = frame->file };
	APPEND(step->label, "%s", frame_label(frame).text);
	opening->order[opening->count++] = openings->steps_kept++;
}

static const struct opening *find_opening(const struct openings *openings,
					  const struct conversation *conversation,
					  unsigned int from)
{
	static const struct opening none;
	const struct party *ends = conversation->ends;
	struct direction direction =
		direction_between(&ends[from], &ends[!from], conversation->service);
	uint16_t slot = openings->slots[find_slot(openings, &direction)];

	if (!slot || !ends[!from].qpn_known)
		return &none;
	const struct opening *opening = &openings->kept[slot - 1];
	uint64_t start = opening->steps[0].time;

	/* Queue pair numbers are used again: these may be another conversation's packets. */
	return start >= conversation->first_time && start <= conversation->last_time ? opening
										     : &none;
}

unsigned int openings_find(const struct openings *openings, const struct conversation *conversation,
			   struct step steps[OPENING_STEPS])
{
	if (conversation->stream)
		return story_stream_opening(conversation, steps, OPENING_STEPS);
	const struct opening *sent[2] = { find_opening(openings, conversation, 0),
					  find_opening(openings, conversation, 1) };
	unsigned int taken[2] = { 0 };
	/* A queue pair that talks to itself has one direction. */
	unsigned int counts[2] = { sent[0]->count, sent[1] == sent[0] ? 0 : sent[1]->count };
	unsigned int total = min_u64(counts[0] + counts[1], OPENING_STEPS);

	for (unsigned int i = 0; i < total; i++) {
		unsigned int from = taken[0] == counts[0] ||
				    (taken[1] < counts[1] &&
				     sent[1]->order[taken[1]] < sent[0]->order[taken[0]]);

		steps[i] = sent[from]->steps[taken[from]++];
		steps[i].from = from;
		if (steps[i].time > conversation->last_time)
			return i;
	}
	return total;
}

#include "diagnosis/capture/pauses.h"

#include "os/clock.h"
#include "os/hash.h"

enum {
	QUANTUM_BITS = 512,
	/* In bits a nanosecond. */
	SLOWEST_LINK = 10,
	USUAL_LINK = 100,
	/* What was under way when a pause began has arrived by then. */
	DRAIN_NANOSECONDS = 1000000,
	/* How many places one frame tries in a full table. */
	PROBES = 16,
	/* A lane's two ports, each for its priority and for the whole link. */
	OWN_PAUSES = 4,
};

static uint64_t runs_out(const struct pause *pause, unsigned int speed)
{
	return pause->latest.end + (uint64_t)pause->quanta * QUANTUM_BITS / speed;
}

/* The latest stretch, as far as is known at `now`. */
static struct period latest_at(const struct pause *pause, uint64_t now)
{
	return (struct period){ pause->latest.start, min_u64(now, runs_out(pause, USUAL_LINK)) };
}

static void end_pause(struct pause *pause, uint64_t end)
{
	struct period period = { pause->latest.start, end };
	uint64_t length = period_length(period);

	pause->total += length;
	if (length >= DRAIN_NANOSECONDS)
		pause->last_long = period;
	if (length > period_length(pause->longest))
		pause->longest = period;
	pause->latest = (struct period){ 0 };
	pause->quanta = 0;
}

static void take_quanta(struct pause *pause, const struct frame *frame, uint16_t quanta)
{
	/* A clock may step back, and the frames of a mirror port may be slightly out of order. */
	if (pause->quanta && (frame->time > runs_out(pause, SLOWEST_LINK) ||
			      frame->time + DRAIN_NANOSECONDS < pause->latest.end))
		end_pause(pause, runs_out(pause, USUAL_LINK));
	if (!quanta) {
		if (pause->quanta)
			end_pause(pause, frame->time);
		return;
	}
	if (!pause->frames++)
		pause->first_frame = frame->number;
	if (!pause->quanta)
		pause->latest.start = frame->time;
	pause->latest.end = frame->time;
	pause->quanta = quanta;
}

struct address_bits {
	size_t word;
	uint64_t mask;
};

static struct address_bits bits_of(uint64_t mac)
{
	uint64_t hash = hash_mix(0, mac);

	return (struct address_bits){ (hash >> 32) % PAUSE_ADDRESS_WORDS,
				      1ULL << hash % 64 | 1ULL << (hash >> 6) % 64 |
					      1ULL << (hash >> 12) % 64 |
					      1ULL << (hash >> 18) % 64 };
}

static void note_address(struct pauses *pauses, uint64_t mac)
{
	struct address_bits bits = bits_of(mac);

	pauses->addresses[bits.word] |= bits.mask;
}

static bool is_named(const struct pauses *pauses, uint64_t mac)
{
	struct address_bits bits = bits_of(mac);

	return (pauses->addresses[bits.word] & bits.mask) == bits.mask;
}

static size_t bucket_of(const struct pauses *pauses, uint64_t mac, uint32_t file,
			unsigned int class)
{
	return hash_mix(pauses->seed + (uint64_t)file * PAUSE_CLASSES + class, mac) % PAUSES_MOST;
}

static struct pause *find(const struct pauses *pauses, uint64_t mac, uint32_t file,
			  unsigned int class)
{
	struct pause *pause = pauses->buckets[bucket_of(pauses, mac, file, class)];

	while (pause && (pause->mac != mac || pause->file != file || pause->class != class))
		pause = pause->next_in_bucket;
	return pause;
}

/* Until when it may account for a retry: after its end, for as long again as it lasted. */
static uint64_t matters_until(const struct pause *pause)
{
	return max_u64(runs_out(pause, SLOWEST_LINK) + period_length(pause->latest),
		       pause->last_long.end + period_length(pause->last_long));
}

/* NULL when there is no room. */
static struct pause *make_room(struct pauses *pauses, uint64_t now)
{
	if (pauses->count < PAUSES_MOST)
		return &pauses->all[pauses->count++];
	for (int probe = 0; probe < PROBES; probe++) {
		struct pause *old = &pauses->all[pauses->hand++ % PAUSES_MOST];

		if (old->is_pinned || old->is_listed || matters_until(old) >= now)
			continue;
		struct pause **link =
			&pauses->buckets[bucket_of(pauses, old->mac, old->file, old->class)];

		while (*link != old)
			link = &(*link)->next_in_bucket;
		*link = old->next_in_bucket;
		return old;
	}
	return NULL;
}

static struct pause *add(struct pauses *pauses, const struct frame *frame, unsigned int class)
{
	struct pause **bucket =
		&pauses->buckets[bucket_of(pauses, frame->lane.source, frame->file, class)];
	struct pause *pause = make_room(pauses, frame->time);

	if (!pause)
		return NULL;
	*pause =
		(struct pause){ frame->lane.source, frame->file, class, .next_in_bucket = *bucket };
	*bucket = pause;
	return pause;
}

/* In a full list, it takes the place of one that has been named since, or else matters less. */
static void list_as_switch(struct pauses *pauses, struct pause *pause)
{
	struct pause **place = NULL;

	if (pauses->switch_count < SWITCH_PAUSES_MOST) {
		place = &pauses->of_switches[pauses->switch_count++];
	} else {
		uint64_t least = matters_until(pause);

		for (int probe = 0; probe < PROBES; probe++) {
			struct pause **one =
				&pauses->of_switches[pauses->switch_hand++ % SWITCH_PAUSES_MOST];
			uint64_t worth = is_named(pauses, (*one)->mac) ? 0 : matters_until(*one);

			if (worth < least) {
				least = worth;
				place = one;
			}
		}
		if (!place)
			return;
		(*place)->is_listed = false;
	}
	*place = pause;
	pause->is_listed = true;
	/* Or all its past would seem to fall between two packets. */
	pause->total = 0;
}

static void take_pause(struct pauses *pauses, const struct frame *frame)
{
	bool is_left_out = false;

	for (unsigned int class = 0; class < PAUSE_CLASSES; class ++) {
		if (!(frame->pause.classes & 1U << class))
			continue;
		uint16_t quanta = frame->pause.quanta[class];
		struct pause *pause = find(pauses, frame->lane.source, frame->file, class);

		if (!pause && quanta) {
			pause = add(pauses, frame, class);
			is_left_out |= !pause;
		}
		if (!pause)
			continue;
		take_quanta(pause, frame, quanta);
		if (!pause->is_listed && !is_named(pauses, pause->mac))
			list_as_switch(pauses, pause);
	}
	pauses->frames_left_out += is_left_out;
}

/*
 * A port that RDMA packets name holds up its own conversations, be it their requests or their
 * answers. Any other is a switch's, which is taken to be on the way of all in its file.
 */
static struct pause *holder_at(const struct pauses *pauses, uint32_t file, const struct lane *lane,
			       unsigned int at)
{
	if (at < OWN_PAUSES) {
		if (at >= 2 && lane->destination == lane->source)
			return NULL;
		return find(pauses, at < 2 ? lane->source : lane->destination, file,
			    at % 2 ? PAUSE_WHOLE_LINK : lane->priority);
	}
	struct pause *pause = pauses->of_switches[at - OWN_PAUSES];

	if (pause->file != file ||
	    (pause->class != PAUSE_WHOLE_LINK && pause->class != lane->priority) ||
	    pause->mac == lane->source || pause->mac == lane->destination)
		return NULL;
	return is_named(pauses, pause->mac) ? NULL : pause;
}

/* The next pause that bears on the lane, or NULL. `*at` starts as 0. */
static struct pause *next_holder(const struct pauses *pauses, uint32_t file,
				 const struct lane *lane, unsigned int *at)
{
	struct pause *pause = NULL;

	while (!pause && pauses->count && *at < OWN_PAUSES + pauses->switch_count)
		pause = holder_at(pauses, file, lane, (*at)++);
	return pause;
}

/* An answer shows that a request got through, and so that a pause which may have run out has. */
static void take_answer(struct pauses *pauses, const struct frame *frame)
{
	struct pause *pause;

	for (unsigned int at = 0; (pause = next_holder(pauses, frame->file, &frame->lane, &at));) {
		if (!pause->quanta || frame->time < pause->latest.start + DRAIN_NANOSECONDS)
			continue;
		if (frame->time > runs_out(pause, USUAL_LINK))
			end_pause(pause, runs_out(pause, USUAL_LINK));
	}
}

void pauses_feed(struct pauses *pauses, const struct frame *frame)
{
	if (frame->signal == SIGNAL_PAUSE) {
		take_pause(pauses, frame);
		return;
	}
	if (frame->lane.destination) {
		note_address(pauses, frame->lane.source);
		note_address(pauses, frame->lane.destination);
	}
	if (!frame->signal && !frame->is_tcp && operation_is_response(frame->packet.operation))
		take_answer(pauses, frame);
}

void pauses_finish(struct pauses *pauses)
{
	for (struct pause *pause = pauses->all; pause < pauses->all + pauses->count; pause++)
		if (pause->quanta)
			end_pause(pause, runs_out(pause, USUAL_LINK));
}

uint64_t pauses_total(const struct pauses *pauses, uint32_t file, const struct lane *lane,
		      uint64_t now)
{
	const struct pause *pause;
	uint64_t total = 0;

	for (unsigned int at = 0; (pause = next_holder(pauses, file, lane, &at));)
		total += pause->total + period_length(latest_at(pause, now));
	return total;
}

uint64_t pauses_overlap(const struct pauses *pauses, uint32_t file, const struct lane *lane,
			struct period during, struct hold *hold)
{
	const struct pause *pause;
	uint64_t most = 0;

	for (unsigned int at = 0; (pause = next_holder(pauses, file, lane, &at));) {
		const struct period periods[] = { latest_at(pause, during.end), pause->last_long,
						  pause->longest };

		for (size_t i = 0; i < ARRAY_SIZE(periods); i++) {
			struct period both = { max_u64(periods[i].start, during.start),
					       min_u64(periods[i].end, during.end) };

			if (period_length(both) <= most)
				continue;
			most = period_length(both);
			*hold = (struct hold){ pause - pauses->all, periods[i] };
		}
	}
	return most;
}

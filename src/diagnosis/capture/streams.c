#include "diagnosis/capture/streams.h"

#include <stdlib.h>

#include "diagnosis/capture/analysis.h"
#include "diagnosis/capture/stream_history.h"
#include "os/hash.h"

enum {
	MOST_HELD_BYTES = 16 * MIB,
	/* So that other TCP with gaps leaves room for iWARP. */
	MOST_HELD_UNKNOWN_BYTES = 4 * MIB,
};

static bool same_end(const struct party *a, const struct party *b)
{
	return a->port == b->port && gids_equal(&a->gid, &b->gid);
}

static uint64_t end_hash(const struct streams *streams, const struct party *end)
{
	return hash_mix(hash_mix(hash_mix(streams->seed, end->gid.global.subnet_prefix),
				 end->gid.global.interface_id),
			end->port);
}

uint64_t stream_hash(const struct streams *streams, const struct party ends[2])
{
	return end_hash(streams, &ends[0]) + end_hash(streams, &ends[1]);
}

uint64_t stream_hosts_hash(const struct streams *streams, const struct party ends[2])
{
	const struct party hosts[2] = { { .gid = ends[0].gid }, { .gid = ends[1].gid } };

	return stream_hash(streams, hosts);
}

static void take_piece(struct reassembly *reassembly, const struct piece *piece)
{
	scan_feed(&container_of(reassembly, struct stream_direction, reassembly)->scan, piece);
}

static struct tcp_stream *create(struct trace *trace, const struct party ends[2], uint64_t time)
{
	struct tcp_stream *stream = malloc(sizeof(*stream));

	if (!stream)
		return NULL;
	*stream = (struct tcp_stream){ trace, { ends[0], ends[1] }, .first_time = time };
	for (int i = 0; i < 2; i++)
		stream->directions[i] = (struct stream_direction){
			.reassembly.take = take_piece,
			.reassembly.total_held = &trace->streams.held_bytes,
			.scan.take = stream_take_unit,
			.stream = stream,
		};
	return stream;
}

/* An iWARP connection lives on in `streams->iwarp`. */
static void vacate(struct streams *streams, struct tcp_stream **place)
{
	struct tcp_stream *stream = *place;

	if (!stream)
		return;
	*place = NULL;
	for (int i = 0; i < 2; i++)
		reassembly_drain(&stream->directions[i].reassembly);
	if (stream->history)
		return;
	streams->has_other_data |= stream->directions[0].has_data || stream->directions[1].has_data;
	streams->untold += (uint64_t)stream->directions[0].untold + stream->directions[1].untold;
	free(stream);
}

static uint64_t worth(const struct tcp_stream *stream)
{
	return stream ? (uint64_t) !!stream->history << 63 | stream->last_use : 0;
}

/* The connection's place, or an empty one for it. */
static struct tcp_stream **find(struct streams *streams, const struct party ends[2])
{
	uint64_t hash = stream_hash(streams, ends);
	struct tcp_stream **set = streams->current[hash % STREAM_SETS], **least = set;

	for (int way = 0; way < STREAM_WAYS; way++) {
		for (int i = 0; set[way] && i < 2; i++) {
			if (same_end(&set[way]->ends[i], &ends[0]) &&
			    same_end(&set[way]->ends[!i], &ends[1]))
				return &set[way];
		}
		if (worth(set[way]) < worth(*least))
			least = &set[way];
	}
	vacate(streams, least);
	return least;
}

static struct stream_direction *direction_from(struct tcp_stream *stream, const struct party *end)
{
	return &stream->directions[!same_end(&stream->ends[0], end)];
}

static bool is_dial(const struct tcp_segment *tcp)
{
	return (tcp->flags & (TCP_FLAG_SYN | TCP_FLAG_ACK)) == TCP_FLAG_SYN;
}

/* Whether it starts another connection between the same ports. */
static bool starts_anew(const struct stream_direction *direction, const struct tcp_segment *tcp)
{
	if (!(tcp->flags & TCP_FLAG_SYN) || !direction->reassembly.started)
		return false;
	return !direction->scan.from_start || direction->syn_sequence != tcp->sequence;
}

static struct sight sight_of(const struct frame *frame, unsigned int from)
{
	return (struct sight){ frame->time, frame->number, frame->file, .from = from };
}

static void note_refusal(struct streams *streams, const struct tcp_stream *stream,
			 const struct frame *reset)
{
	for (size_t i = 0; i < streams->refusal_count; i++) {
		struct refusal *known = &streams->refusals[i];

		if (gids_equal(&known->ends[0].gid, &stream->ends[0].gid) &&
		    same_end(&known->ends[1], &stream->ends[1])) {
			known->count++;
			return;
		}
	}
	if (streams->refusal_count < ARRAY_SIZE(streams->refusals))
		streams->refusals[streams->refusal_count++] = (struct refusal){
			{ stream->ends[0], stream->ends[1] }, stream->dial, sight_of(reset, 1), 1
		};
}

static void follow_handshake(struct streams *streams, struct stream_direction *direction,
			     const struct frame *frame)
{
	struct tcp_stream *stream = direction->stream;
	const struct tcp_segment *tcp = &frame->tcp;
	bool dials = direction == &stream->directions[0];

	if ((tcp->flags & TCP_FLAG_SYN) && !direction->reassembly.started) {
		reassembly_start(&direction->reassembly, tcp->sequence + 1);
		direction->scan.from_start = true;
		direction->syn_sequence = tcp->sequence;
		if (dials && is_dial(tcp))
			stream->dial = sight_of(frame, 0);
	}
	if ((tcp->flags & TCP_FLAG_RESET) && !dials && !direction->seen && stream->dial.number &&
	    !stream->directions[0].has_data)
		note_refusal(streams, stream, frame);
	direction->seen = true;
}

static bool is_copy(const struct stream_direction *direction, const struct frame *frame)
{
	const struct copies *copies = &direction->copies;

	return copies_come_from(copies, frame) ||
	       (frame->tcp.sequence + frame->tcp.length == direction->latest &&
		time_between(copies->original_time, frame->time) <= COPY_NANOSECONDS) ||
	       (copies_are_running(copies, frame) && frame->tcp.sequence == copies->position);
}

/* Bytes that only another file had shown are not sent again. */
static void count_repeat(struct stream_direction *direction, const struct frame *frame, bool is_new)
{
	uint32_t end = frame->tcp.sequence + frame->tcp.length;
	/* A keep-alive may repeat one byte. */
	bool may_be_probe = frame->tcp.length == 1;

	if ((int32_t)(end - direction->furthest) > 0) {
		direction->furthest = end;
	} else if (!is_new && is_copy(direction, frame)) {
		copies_note(&direction->copies, frame, end);
		return;
	} else if (!is_new && !may_be_probe) {
		stream_count_retransmission(direction, frame->time);
	}
	direction->latest = end;
	copies_note_original(&direction->copies, frame);
}

static void follow_data(struct stream_direction *direction, const struct frame *frame)
{
	size_t most_held = direction->stream->history ? MOST_HELD_BYTES : MOST_HELD_UNKNOWN_BYTES;
	bool is_cut = frame->captured < frame->tcp.length || frame->is_fragment;

	if (!direction->has_data) {
		direction->file = frame->file;
		direction->furthest = frame->tcp.sequence;
	}
	direction->has_data = true;
	direction->snapped += is_cut;
	if (direction->scan.footing == SCAN_STOPPED)
		return;
	direction->untold += is_cut && frame->captured < MPA_GREETING_HEADER_BYTES;
	bool is_new = reassembly_feed(&direction->reassembly, frame, most_held);

	if (frame->file == direction->file)
		count_repeat(direction, frame, is_new);
}

void streams_feed(struct trace *trace, const struct frame *frame)
{
	struct streams *streams = &trace->streams;
	const struct party ends[2] = {
		{ frame->route.sgid, .link = LINK_IWARP, .port = frame->tcp.source_port },
		{ frame->route.dgid, .link = LINK_IWARP, .port = frame->tcp.destination_port },
	};
	struct tcp_stream **place = find(streams, ends);

	if (*place && starts_anew(direction_from(*place, ends), &frame->tcp))
		vacate(streams, place);
	if (!*place)
		*place = create(trace, ends, frame->time);
	struct tcp_stream *stream = *place;

	if (!stream)
		return;
	stream->last_time = max_u64(stream->last_time, frame->time);
	stream->last_use = ++streams->uses;
	if (stream->history)
		trace->captures[frame->file].iwarp++;
	else if (frame->file < ARRAY_SIZE(stream->uncounted))
		stream->uncounted[frame->file]++;
	follow_handshake(streams, direction_from(stream, ends), frame);
	if (frame->tcp.length && !(frame->tcp.flags & TCP_FLAG_RESET))
		follow_data(direction_from(stream, ends), frame);
	struct stream_history *history = stream->history;

	if (history && frame->file == history->opening[0].file)
		pause_meter_feed(&history->pause_meter, &trace->pauses, frame,
				 &history->activity[0].paused);
}

void streams_close(struct streams *streams)
{
	for (size_t set = 0; streams->uses && set < STREAM_SETS; set++)
		for (size_t way = 0; way < STREAM_WAYS; way++)
			vacate(streams, &streams->current[set][way]);
	streams->uses = 0;
}

void streams_close_one(struct streams *streams, struct tcp_stream *stream)
{
	struct tcp_stream **set =
		streams->current[stream_hash(streams, stream->ends) % STREAM_SETS];

	for (size_t way = 0; way < STREAM_WAYS; way++)
		if (set[way] == stream)
			vacate(streams, &set[way]);
}

static void destroy(struct tcp_stream *stream)
{
	struct stream_history *history = stream->history;

	free(history->termination);
	free(history->damage);
	free(history->breach);
	free(history);
	free(stream);
}

void streams_remove_leaving(struct streams *streams)
{
	size_t count = streams->count;

	streams->count = 0;
	for (size_t i = 0; i < count; i++) {
		if (streams->iwarp[i]->leaving)
			destroy(streams->iwarp[i]);
		else
			streams->iwarp[streams->count++] = streams->iwarp[i];
	}
}

void streams_release(struct streams *streams)
{
	streams_close(streams);
	for (size_t i = 0; i < streams->count; i++)
		destroy(streams->iwarp[i]);
}

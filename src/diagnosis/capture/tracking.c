#include "diagnosis/capture/tracking.h"

#include <stdlib.h>

#include "diagnosis/capture/pairing.h"

enum {
	EFFORT_PER_FRAME = 4,
	SHAPE_FLAGS = PACKET_ONLY | PACKET_IMMEDIATE | PACKET_INVALIDATE,
};

struct mark mark_of(const struct frame *frame)
{
	const struct packet *packet = &frame->packet;

	return (struct mark){
		.time = frame->time,
		.number = frame->number,
		.address = packet->address,
		.psn = packet->psn,
		.length = packet->length,
		.dma_length = packet->dma_length,
		.rkey = operation_is_response(packet->operation) ? packet->msn : packet->rkey,
		.file = (uint16_t)frame->file,
		.operation = packet->operation,
		.flags = packet->flags,
		.syndrome = packet->syndrome,
		.damaged = frame->icrc == FRAME_ICRC_BAD,
	};
}

static bool same_shape(const struct mark *a, const struct mark *b)
{
	return a->operation == b->operation && a->length == b->length &&
	       !((a->flags ^ b->flags) & SHAPE_FLAGS);
}

/* How far the packet is beyond the last of its kind in the view; 0 if there is none. */
static int32_t lead_over(const struct view *view, const struct mark *mark)
{
	const struct mark *last = operation_is_response(mark->operation) ? &view->answers.last
									 : &view->requests.newest;

	return last->number ? psn_compare(mark->psn, last->psn) : 0;
}

/* NULL for a third witness of packets that two files already show. */
static struct view *view_for(struct flows *flows, struct flow *flow, const struct frame *frame,
			     const struct mark *mark)
{
	struct view *view = flow_view(flow, frame->file);

	if (likely(view))
		return view;
	for (int i = 0; i < FLOW_VIEWS; i++) {
		view = flow->views[i];
		if (!view) {
			view = flow->views[i] = calloc(1, sizeof(*view));
			if (!view)
				return NULL;
			flows->view_count++;
			view->first_time = frame->time;
			view->lane = frame->lane;
			flow->service = frame->packet.service;
			flow->udp_source_port = frame->udp_source_port;
		} else {
			int32_t lead = lead_over(view, mark);

			/* A capture that was split into files goes on where the last one ended. */
			if (lead != 1 && !(lead > 0 && flow->views[FLOW_VIEWS - 1]))
				continue;
		}
		view->file = frame->file;
		return view;
	}
	return NULL;
}

static bool starts_another_connection(const struct flow *flow, const struct view *view,
				      const struct mark *mark)
{
	const struct requests *requests = &view->requests;

	if (!requests->packets || flow->key.datagram || operation_is_response(mark->operation) ||
	    (mark->damaged && view->intact))
		return false;
	if (psn_compare(mark->psn, requests_reach(requests)) > PSN_LEAP ||
	    psn_compare(mark->psn, requests->newest.psn) < -PSN_LEAP)
		return (mark->flags & PACKET_FIRST) && !requests_cover(requests, mark->psn);
	/* A program with a fixed first PSN was started again. */
	return mark->psn == requests->first.psn && requests->span > 1 && !requests->first.damaged &&
	       flow->pairing != PAIRED_BY_CM && !same_shape(mark, &requests->first);
}

/* The same packet a moment ago, with nothing from the other end that would call for it again. */
static bool repeats_recent(const struct view *view, const struct view *opposite,
			   const struct mark *mark)
{
	const struct mark *call = NULL;

	if (lead_over(view, mark) > 0 && !view->copies[0].count && !view->copies[1].count)
		return false;
	if (opposite)
		call = operation_is_response(mark->operation) ? &opposite->requests.retry
							      : &opposite->answers.nak;
	for (uint32_t age = 1; age <= VIEW_RECENT; age++) {
		const struct mark *old = &view->recent[(view->recorded - age) % VIEW_RECENT];

		if (!old->number || time_between(old->time, mark->time) > COPY_NANOSECONDS)
			break;
		if (old->psn == mark->psn && same_shape(old, mark) && old->rkey == mark->rkey &&
		    old->syndrome == mark->syndrome && old->damaged == mark->damaged)
			return !call || !mark_follows(call, old);
	}
	return false;
}

static bool fills_gap(const struct view *view, const struct mark *mark)
{
	const struct requests *requests = &view->requests;

	return requests->missing && !operation_is_response(mark->operation) &&
	       psn_distance(requests->gap_start, mark->psn) < requests->gap_length &&
	       !view_find_request(view, mark->psn);
}

/* Whether the view may have had this very packet, however long ago. */
static bool is_old(const struct view *view, const struct mark *mark)
{
	int32_t lead = lead_over(view, mark);

	if (operation_is_response(mark->operation))
		return view->answers.packets &&
		       (lead < 0 || (!lead && mark->syndrome == view->answers.last.syndrome));
	if (!view->requests.packets || lead > 0 || fills_gap(view, mark))
		return false;
	const struct mark *before = view_find_request(view, mark->psn);

	return !before || same_shape(before, mark);
}

/* It comes next after the latest copy, and no NAK has asked for it. */
static bool continues_copies(const struct copies *copies, const struct view *opposite,
			     const struct frame *frame, const struct mark *mark)
{
	int32_t lead = psn_compare(mark->psn, copies->position);

	return copies_are_running(copies, frame) && lead > 0 && lead <= VIEW_RECENT &&
	       !mark_is_nak(mark) &&
	       !(opposite && opposite->answers.nak.number &&
		 opposite->answers.nak.psn == mark->psn);
}

static bool is_copy(const struct view *view, const struct view *opposite, const struct frame *frame,
		    const struct mark *mark)
{
	const struct copies *copies = &view->copies[operation_is_response(mark->operation)];

	return repeats_recent(view, opposite, mark) ||
	       ((copies_come_from(copies, frame) ||
		 continues_copies(copies, opposite, frame, mark)) &&
		is_old(view, mark));
}

bool flow_takes_for_copy(const struct flow *flow, const struct view *view,
			 const struct frame *frame)
{
	struct mark mark = mark_of(frame);

	return is_copy(view, flow_view(flow->peer, frame->file), frame, &mark);
}

static void count_bytes(struct view *view, const struct mark *mark)
{
	view->traffic.bytes += mark->length;
	series_add(&view->activity.bytes, mark->time, mark->length);
}

static void count_payload(struct view *view, const struct mark *mark)
{
	count_bytes(view, mark);
	if ((mark->flags & PACKET_LAST) && mark->operation <= OP_FETCH_ADD)
		view->traffic.operations[mark->operation]++;
}

/* A requester that got part of a READ asks for the rest, under the PSN at which that starts. */
static bool resumes_read(const struct mark *read, const struct mark *mark)
{
	uint32_t skipped = psn_distance(read->psn, mark->psn);
	uint64_t offset = mark->address - read->address;

	return read->operation == OP_READ && mark->operation == OP_READ &&
	       mark->rkey == read->rkey && offset < read->dma_length &&
	       offset + mark->dma_length <= read->dma_length &&
	       offset >= (uint64_t)skipped * MTU_SMALLEST &&
	       offset <= (uint64_t)skipped * MTU_LARGEST;
}

static void measure_read(struct requests *requests, const struct mark *next, uint32_t distance)
{
	uint32_t mtu = MTU_SMALLEST;

	while (mtu <= MTU_LARGEST && packets_for(requests->newest.dma_length, mtu) > distance)
		mtu *= 2;
	if (mtu > requests->mtu_needed) {
		requests->mtu_needed = mtu;
		requests->read = requests->newest;
		requests->after_read = *next;
	}
}

static void track_new_request(struct view *view, const struct mark *mark, uint32_t distance)
{
	struct requests *requests = &view->requests;

	if (requests->newest.operation == OP_READ) {
		measure_read(requests, mark, distance);
	} else if (distance > 1) {
		requests->gap_start = psn_add(requests->newest.psn, 1);
		requests->gap_length = distance - 1;
		requests->missing += distance - 1;
	}
	requests->span += distance;
	requests->newest = *mark;
	count_payload(view, mark);
	if (!requests->timed.number &&
	    ((mark->flags & PACKET_ACK_REQUEST) || operation_reads(mark->operation)))
		requests->timed = *mark;
}

static void track_retry(struct requests *requests, const struct view *opposite,
			const struct mark *mark)
{
	uint64_t answers = opposite ? opposite->answers.packets : 0;
	const struct mark *acknowledged = opposite ? &opposite->answers.highest : NULL;

	if (!requests->retry.number || requests->retry.psn != mark->psn) {
		requests->retries = requests->unanswered_retries = requests->needless_retries = 0;
		requests->retry = requests->newest;
	}
	if (answers != requests->answers_at_retry)
		requests->unanswered_retries = 0;
	if (acknowledged && acknowledged->number && psn_compare(acknowledged->psn, mark->psn) >= 0)
		requests->needless_retries++;
	requests->retries++;
	requests->unanswered_retries++;
	requests->answers_at_retry = answers;
	requests->retry_interval = time_between(requests->retry.time, mark->time);
	requests->retry = *mark;
}

static void track_old_request(struct view *view, const struct view *opposite, struct mark *mark)
{
	struct requests *requests = &view->requests;
	const struct mark *before = view_find_request(view, mark->psn);
	bool is_asked_for =
		opposite && opposite->answers.nak.number && opposite->answers.nak.psn == mark->psn;

	if (before && !before->damaged && !same_shape(before, mark) && !requests->reused.number) {
		requests->used = *before;
		requests->reused = *mark;
		count_payload(view, mark);
		return;
	}
	if (fills_gap(view, mark)) {
		requests->missing--;
		count_payload(view, mark);
		/* It was only overtaken, or only its copy was captured. */
		if (!is_asked_for && !requests->retries &&
		    (mark->from_copies ||
		     time_between(requests->newest.time, mark->time) < COPY_NANOSECONDS))
			return;
	}
	if (!requests_cover(requests, mark->psn))
		requests->span = psn_distance(mark->psn, requests->newest.psn) + 1;
	mark->again = true;
	view->traffic.retransmissions++;
	series_add(&view->activity.retransmissions, mark->time, 1);
	/* Nobody can tell which of the two an answer is for. */
	requests->timed.number = 0;
	if (psn_compare(mark->psn, requests->previous_psn) <= 0)
		track_retry(requests, opposite, mark);
}

static void track_request(struct view *view, const struct view *opposite, struct mark *mark)
{
	struct requests *requests = &view->requests;
	int32_t lead = psn_compare(mark->psn, requests->newest.psn);

	if (!requests->packets++) {
		requests->first = *mark;
		track_new_request(view, mark, 1);
	} else if (lead > 0 && !resumes_read(&requests->newest, mark)) {
		track_new_request(view, mark, (uint32_t)lead);
	} else {
		track_old_request(view, opposite, mark);
	}
	requests->previous_psn = mark->psn;
}

static void time_round_trip(struct view *requester, const struct mark *answer)
{
	struct mark *timed = &requester->requests.timed;
	struct traffic *traffic = &requester->traffic;

	if (!timed->number || psn_compare(answer->psn, timed->psn) < 0)
		return;
	timed->number = 0;
	if (answer->time < timed->time)
		return;
	uint64_t time = answer->time - timed->time;

	traffic->round_trip_min =
		traffic->round_trips++ ? min_u64(traffic->round_trip_min, time) : time;
	traffic->round_trip_max = max_u64(traffic->round_trip_max, time);
	requester->round_trip_total += time;
}

static void track_nak(struct view *view, const struct view *requester, const struct mark *mark)
{
	struct answers *answers = &view->answers;
	const struct mark *request = view_find_request(requester, mark->psn);

	view->traffic.naks[mark_nak_kind(mark)]++;
	if (!answers->waits || answers->nak.psn != mark->psn) {
		answers->waits = 0;
		answers->waiting_since = mark->time;
	}
	answers->waits += mark_nak_kind(mark) == NAK_RNR;
	/* The packets behind a refused one may draw a sequence NAK, which adds nothing. */
	if (answers->nak.number && answers->nak.psn == mark->psn && mark_is_nak(&answers->last) &&
	    mark_nak_kind(mark) == NAK_SEQUENCE && mark_nak_kind(&answers->nak) != NAK_SEQUENCE)
		return;
	answers->nak = *mark;
	answers->refused = request ? *request : (struct mark){ 0 };
}

static void track_answer(struct view *view, struct view *requester, const struct mark *mark)
{
	struct answers *answers = &view->answers;

	if (!answers->packets++)
		answers->first = *mark;
	if (mark_is_nak(mark)) {
		track_nak(view, requester, mark);
	} else {
		view->traffic.acks += mark->operation != OP_READ_RESPONSE;
		if (!answers->highest.number || psn_compare(mark->psn, answers->highest.psn) > 0) {
			answers->highest = *mark;
			count_bytes(view, mark);
		} else if (requester && mark->operation == OP_ACK &&
			   mark->msn < answers->highest.msn) {
			/* A responder's count of messages falls only when it starts afresh. */
			requester->requests.needless_retries = 0;
		}
	}
	answers->last = *mark;
	if (requester)
		time_round_trip(requester, mark);
}

/* Whether its headers can be trusted. Where every ICRC fails, the sniffer is at fault. */
static bool check_integrity(struct view *view, const struct frame *frame, const struct mark *mark)
{
	view->intact += frame->icrc == FRAME_ICRC_GOOD;
	if (likely(!mark->damaged))
		return true;
	if (frame->udp_port_change) {
		view->rewritten++;
		view->port_seen = frame->udp_source_port;
		view->port_sent = frame->udp_source_port ^ frame->udp_port_change;
	}
	if (!view->damaged++)
		view->first_damaged = *mark;
	return !view->intact;
}

static void learn_mtu(struct flow *flow, const struct mark *mark)
{
	if (!(mark->flags & PACKET_LAST) && mark->length >= MTU_SMALLEST &&
	    mark->length <= MTU_LARGEST && !(mark->length & (mark->length - 1)))
		flow->mtu = mark->length;
}

static void track(struct flows *flows, struct flow *flow, struct view *view, struct mark *mark)
{
	learn_mtu(flow, mark);
	if (flow->key.datagram) {
		view->requests.packets++;
		view->requests.newest = *mark;
		count_payload(view, mark);
	} else if (operation_is_response(mark->operation)) {
		/* A search that keeps failing is made ever more rarely. */
		uint64_t seen = view->answers.packets;

		if (!flow->peer && (seen < 8 || !(seen & (seen - 1))))
			pairing_by_psn(flows, flow, mark->psn);
		track_answer(view, flow_view(flow->peer, view->file), mark);
	} else {
		if (!view->requests.packets && !flow_requests(flow))
			pairing_offer(flows, flow);
		track_request(view, flow_view(flow->peer, view->file), mark);
	}
}

void flows_track(struct flows *flows, const struct frame *frame)
{
	struct mark mark = mark_of(frame);
	struct flow *flow = flow_for_frame(flows, frame);
	struct view *view = flow_view(flow, frame->file);

	flows->effort += EFFORT_PER_FRAME;
	if (view && unlikely(starts_another_connection(flow, view, &mark))) {
		if (flow->peer && flow->peer != flow)
			flow_renew(flows, flow->peer, frame->file);
		flow = flow_renew(flows, flow, frame->file);
	}
	if (!flow) {
		flows->frames_left_out++;
		return;
	}
	view = view_for(flows, flow, frame, &mark);
	if (!view)
		return;
	struct copies *copies = &view->copies[operation_is_response(mark.operation)];

	/* An adapter need not number its datagrams. */
	if ((!flow->key.datagram || mark.psn) &&
	    is_copy(view, flow_view(flow->peer, frame->file), frame, &mark)) {
		copies_note(copies, frame, mark.psn);
		return;
	}
	mark.from_copies = copies_come_from(copies, frame) && fills_gap(view, &mark);
	if (!mark.from_copies)
		copies_note_original(copies, frame);
	mark.serial = (uint16_t)view->recorded;
	view->traffic.packets++;
	pause_meter_feed(&view->pause_meter, flows->pauses, frame, &view->activity.paused);
	view->last_time = frame->time;
	if (check_integrity(view, frame, &mark))
		track(flows, flow, view, &mark);
	view->recent[view->recorded++ % VIEW_RECENT] = mark;
}

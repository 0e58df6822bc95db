#include "diagnosis/capture/storms.h"

#include "diagnosis/capture/review.h"
#include "diagnosis/capture/tracking.h"

enum {
	/* Packets that follow each other faster are one burst, with no time-out between them. */
	BURST_NANOSECONDS = 500000,
};

/* NULL when there is no room: it then counts, once, as a finding that was left out. */
static struct storm *storm_for(struct trace *trace, struct pause *pause)
{
	struct storms *storms = &trace->storms;

	if (!pause->is_storm && storms->count < STORMS_MOST) {
		storms->all[storms->count++].pause = pause;
		pause->is_pinned = true;
	}
	trace->incidents_left_out += !pause->is_storm && !pause->is_pinned;
	pause->is_storm = true;
	for (unsigned int i = 0; pause->is_pinned && i < storms->count; i++)
		if (storms->all[i].pause == pause)
			return &storms->all[i];
	return NULL;
}

static void add_sufferer(struct trace *trace, const struct hold *hold, const struct flow *flow,
			 struct view *view, bool timed_out)
{
	struct storm *storm = storm_for(trace, &trace->pauses.all[hold->pause]);

	if (!storm)
		return;
	size_t index = storm - trace->storms.all;
	uint64_t bit = 1ULL << index % 64;

	storm->timeouts += timed_out;
	if (view->storms[index / 64] & bit)
		return;
	view->storms[index / 64] |= bit;
	if (!storm->flows.count) {
		storm->incident.ends[0] = flow->from;
		storm->incident.ends[1] = flow->to;
		incident_draw(&storm->incident, (const struct flow *[]){ flow, flow->peer },
			      &view->requests.newest, NULL);
	}
	if (storm->flows.count < SUFFERERS_NAMED)
		storm->flows.names[storm->flows.count] = flow_name(&flow->from, &flow->to);
	storm->flows.count++;
}

static bool follows_nak(const struct flow *flow, const struct view *view)
{
	const struct view *back = flow_view(flow->peer, view->file);

	return back && mark_is_nak(&back->answers.last) &&
	       back->answers.last.time >= view->last_time;
}

void storms_feed(struct trace *trace, const struct frame *frame)
{
	const struct packet *packet = &frame->packet;

	if (!trace->pauses.count || operation_is_response(packet->operation))
		return;
	struct flow_key key = flow_key_between(&frame->route, packet->service, packet->source_qpn,
					       packet->dest_qpn);
	const struct flow *flow = flow_find(&trace->flows, &key);
	struct view *view = flow_view(flow, frame->file);

	if (!view || !view->requests.packets || flow_is_management(flow) ||
	    flow_takes_for_copy(flow, view, frame))
		return;
	struct period silence = { view->last_time, frame->time };
	bool is_again = service_is_reliable(flow->service) &&
			requests_cover(&view->requests, packet->psn) && !follows_nak(flow, view);

	if (period_length(silence) >= BURST_NANOSECONDS) {
		struct hold hold;
		uint64_t held =
			pauses_overlap(&trace->pauses, view->file, &view->lane, silence, &hold);
		bool timed_out = is_again && held > period_length(silence) / 2;

		if (timed_out || held >= USUAL_RETRY_TIME)
			add_sufferer(trace, &hold, flow, view, timed_out);
		if (timed_out)
			view->paused_retries++;
		else if (is_again)
			view->paused_retries = 0;
	}
	view->paused_retransmissions += is_again && view->paused_retries;
}

/* A paused sender puts nothing on the wire, not even its retries. */
static bool ends_in_storm(struct trace *trace, const struct flow *flow, struct view *view)
{
	struct period rest = { view->last_time, UINT64_MAX };
	struct hold hold;

	if (!view->requests.packets ||
	    pauses_overlap(&trace->pauses, view->file, &view->lane, rest, &hold) <
		    USUAL_RETRY_TIME ||
	    hold.period.start > view->last_time + USUAL_TIMEOUT)
		return false;
	add_sufferer(trace, &hold, flow, view, false);
	return true;
}

bool judge_pause(struct review *review)
{
	const struct requests *requests = review->requests;
	const struct flow *flow = review->flows[0];
	uint32_t paused_retries = 0;
	bool is_held = false;

	if (!requests || !review->trace->pauses.count)
		return false;
	for (int i = 0; i < FLOW_VIEWS && flow->views[i]; i++) {
		is_held |=
			!flow->disconnected && ends_in_storm(review->trace, flow, flow->views[i]);
		paused_retries = max_u64(paused_retries, flow->views[i]->paused_retries);
	}
	/* Retries that went unanswered on an open link have another cause. */
	if (requests->retries >= 2 && !is_acknowledged(review, requests->retry.psn))
		return 2 * paused_retries >= requests->retries;
	return (is_held || paused_retries) && !review->answers;
}

static void file_storm(struct trace *trace, const struct storm *storm)
{
	const struct pause *pause = storm->pause;
	struct pause_facts facts = {
		.mac = pause->mac,
		.priority = pause->class,
		.whole_link = pause->class == PAUSE_WHOLE_LINK,
		.length = period_length(pause->longest),
		.frames = pause->frames,
		.timeouts = storm->timeouts,
		.flows = storm->flows,
	};
	struct incident incident = storm->incident;

	if (!diagnose_pause(&incident.finding, &facts))
		return;
	incident.standing = (struct standing){ .severity = SEVERITY_WARNING, .count = 1 };
	if (storm->flows.count) {
		incident_adopt(&incident, SEVERITY_WARNING, storm->incident.ends);
		incident.step_count = storm->incident.step_count;
	}
	finding_add_number(&incident.finding, "frame", pause->first_frame);
	incident_file(trace, &incident);
}

void storms_file(struct trace *trace)
{
	/* Where nothing but pauses got through, no packet says which priority is RDMA's. */
	for (unsigned int i = 0; !trace->started && i < trace->pauses.count; i++)
		if (period_length(trace->pauses.all[i].longest) >= USUAL_RETRY_TIME)
			storm_for(trace, &trace->pauses.all[i]);
	for (unsigned int i = 0; i < trace->storms.count; i++)
		file_storm(trace, &trace->storms.all[i]);
}

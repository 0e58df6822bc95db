#include "diagnosis/capture/retirement.h"

#include <stdlib.h>

#include "card/wire/datagram.h"
#include "diagnosis/capture/conversations.h"
#include "diagnosis/capture/exchanges.h"
#include "diagnosis/capture/flow_findings.h"
#include "diagnosis/capture/pairing.h"
#include "diagnosis/capture/remarks.h"
#include "diagnosis/capture/stream_findings.h"
#include "diagnosis/capture/stream_history.h"

enum {
	/* More than one frame can add to a table. */
	HEADROOM = 8,
	/* Apart from the trace's own, so that old connections do not use up that of new ones. */
	SWEEP_EFFORT = 64 * FLOWS_MOST,
	/* For both tables together. Either can be full within it, as long as there is one file. */
	BUDGET_BYTES = 60 * MIB,
};

/* Whether nothing went wrong with it, and nothing is outstanding. */
static bool is_at_rest(const struct flow *flow)
{
	const struct view *asking = flow_requests(flow), *answering = flow_answers(flow->peer);

	for (int i = 0; i < FLOW_VIEWS && flow->views[i]; i++) {
		const struct view *view = flow->views[i];

		if ((view->damaged && view->intact) || view->traffic.retransmissions ||
		    view->answers.nak.number || view->requests.reused.number)
			return false;
	}
	if (!service_is_reliable(flow->service))
		return true;
	if (!asking)
		return flow->peer;
	return answering &&
	       psn_compare(answering->answers.highest.psn, asking->requests.newest.psn) >= 0;
}

static struct resident flow_resident(struct flow *flow)
{
	const struct flow *both[] = { flow, flow->peer };
	struct resident resident = { .connection = flow, .healthy = true };

	for (size_t i = 0; i < ARRAY_SIZE(both) && both[i]; i++) {
		resident.last_use = max_u64(resident.last_use, both[i]->last_use);
		resident.healthy &= is_at_rest(both[i]);
		if (both[i]->views[0] && !flow_is_management(flow))
			resident.bytes += both[i]->views[0]->traffic.bytes;
	}
	return resident;
}

/* Flows that are judged together leave together. */
static void take_partners_along(struct flows *flows)
{
	for (int pass = 0; pass < 2; pass++) {
		for (uint32_t i = 0; i < flows->count; i++) {
			const struct flow *flow = flows->all[i];
			struct flow *partners[] = { flow->peer, flow->stray, flow->stray_of };

			for (size_t at = 0; flow->leaving && at < ARRAY_SIZE(partners); at++)
				if (partners[at])
					partners[at]->leaving = true;
		}
	}
}

static void keep_tombstone(struct trace *trace, const struct flow *flow)
{
	const struct view *asking = flow_requests(flow);

	if (flow->views[0])
		retired_keep(&trace->retired, speaker_hash(&trace->flows, &flow->from),
			     (struct tombstone){ 0 });
	if (flow_is_management(flow) || flow->stray_of || (flow->newer && !flow->newer->leaving) ||
	    (!flow->views[0] && !flow->peer))
		return;
	retired_keep(&trace->retired, flow_key_hash(&flow->key, trace->flows.seed),
		     (struct tombstone){
			     .source_qpn = flow->from.qpn,
			     .pairing = flow->peer ? flow->pairing : PAIRED_NOT,
			     .service = flow->service,
			     .psn = asking ? asking->requests.newest.psn : 0,
			     .has_requests = asking != NULL,
			     .answered = flow->was_answered ||
					 (flow_answers(flow->peer) &&
					  flow_answers(flow->peer)->answers.highest.number),
			     .ambiguous = flow->ambiguous,
			     .disconnected = flow->disconnected,
		     });
}

static void retire_flows(struct trace *trace)
{
	struct flows *flows = &trace->flows;
	struct resident *residents = calloc(flows->count, sizeof(*residents));
	int64_t effort = flows->effort;

	if (!residents)
		return;
	for (uint32_t i = 0; i < flows->count; i++)
		residents[i] = flow_resident(flows->all[i]);
	for (size_t i = retired_choose(residents, flows->count); i--;)
		((struct flow *)residents[i].connection)->leaving = true;
	free(residents);
	flows->effort = SWEEP_EFFORT;
	flows->sweeping = true;
	pairing_finish(flows);
	take_partners_along(flows);
	flow_findings_file(trace);
	for (uint32_t i = 0; i < flows->count; i++) {
		const struct flow *flow = flows->all[i];
		struct conversation conversation;

		if (!flow->leaving)
			continue;
		remarks_tally_flow(trace, flow);
		if (conversation_of_flow(&conversation, flow))
			retired_count(&trace->retired, &conversation);
		keep_tombstone(trace, flow);
	}
	exchanges_forget_leaving(trace);
	flows_remove_leaving(flows);
	flows->sweeping = false;
	flows->effort = effort;
}

static struct flow *restore(struct trace *trace, const struct flow_key *key,
			    const struct route *route, struct tombstone *tombstone)
{
	struct flow *flow = flow_add(&trace->flows, key, route);

	if (!flow)
		return NULL;
	flow->resumed = true;
	flow->service = tombstone->service;
	flow->was_answered = tombstone->answered;
	flow->ambiguous = tombstone->ambiguous;
	flow->disconnected = tombstone->disconnected;
	tombstone->tag = 0;
	return flow;
}

/* Otherwise the queue pair's number has gone to another connection. */
static bool goes_on(const struct tombstone *tombstone, const struct packet *packet)
{
	int32_t lead = psn_compare(packet->psn, tombstone->psn);

	if (packet->service == SERVICE_UD || operation_is_response(packet->operation) ||
	    !tombstone->has_requests)
		return true;
	return (lead > 0 || (!tombstone->answered && lead > -PSN_LEAP)) && lead <= PSN_LEAP;
}

/* The first datagram in the other direction is no new conversation. */
static void resume_by_reply(struct trace *trace, const struct frame *frame)
{
	struct route back = route_reversed(&frame->route);
	struct flow_key key = flow_key_between(&back, SERVICE_UD, frame->packet.dest_qpn,
					       frame->packet.source_qpn);
	struct tombstone *first =
		retired_find(&trace->retired, flow_key_hash(&key, trace->flows.seed));

	if (!first)
		return;
	first->tag = 0;
	retired_uncount(&trace->retired);
}

static void resume(struct trace *trace, const struct frame *frame)
{
	const struct packet *packet = &frame->packet;
	struct flows *flows = &trace->flows;
	struct flow_key key = flow_key_between(&frame->route, packet->service, packet->source_qpn,
					       packet->dest_qpn);

	if (flow_find(flows, &key))
		return;
	struct tombstone *own = retired_find(&trace->retired, flow_key_hash(&key, flows->seed));

	if (!own && key.datagram)
		resume_by_reply(trace, frame);
	if (!own || !goes_on(own, packet))
		return;
	struct route back = route_reversed(&frame->route);
	struct flow_key back_key =
		flow_key_between(&back, packet->service, packet->dest_qpn, own->source_qpn);
	struct tombstone *other =
		retired_find(&trace->retired, flow_key_hash(&back_key, flows->seed));
	bool is_paired = own->pairing != PAIRED_NOT;

	/* Its peer has gone on to another connection, or is forgotten. */
	if (is_paired &&
	    (!other || other->source_qpn != packet->dest_qpn || flow_find(flows, &back_key)))
		return;
	struct flow *flow = restore(trace, &key, &frame->route, own);

	if (!flow)
		return;
	retired_uncount(&trace->retired);
	if (!is_paired)
		return;
	struct flow *peer = other == own ? flow : restore(trace, &back_key, &back, other);

	if (peer)
		flows_join(flow, peer, own->pairing);
}

static struct resident stream_resident(struct tcp_stream *stream)
{
	const struct stream_history *history = stream->history;

	return (struct resident){
		.connection = stream,
		.last_use = stream->last_use,
		.bytes = stream->directions[0].traffic.bytes + stream->directions[1].traffic.bytes,
		.healthy = !history->termination && !history->damage && !history->breach,
	};
}

static void retire_stream(struct trace *trace, struct tcp_stream *stream)
{
	struct streams *streams = &trace->streams;
	struct conversation conversation;

	streams_close_one(streams, stream);
	stream_judge(trace, stream);
	remarks_tally_stream(trace, stream);
	stream_sum_up(stream, &conversation);
	retired_count(&trace->retired, &conversation);
	retired_keep(&trace->retired, stream_hash(streams, stream->ends), (struct tombstone){ 0 });
	retired_keep(&trace->retired, stream_hosts_hash(streams, stream->ends),
		     (struct tombstone){ 0 });
	stream->leaving = true;
}

static void retire_streams(struct trace *trace)
{
	struct streams *streams = &trace->streams;
	struct resident *residents = calloc(streams->count, sizeof(*residents));

	if (!residents)
		return;
	for (size_t i = 0; i < streams->count; i++)
		residents[i] = stream_resident(streams->iwarp[i]);
	size_t leaving = retired_choose(residents, streams->count);

	for (size_t i = 0; i < leaving; i++)
		retire_stream(trace, residents[i].connection);
	free(residents);
	streams_remove_leaving(streams);
}

/* The table that takes more makes the room. */
static void keep_to_budget(struct trace *trace)
{
	size_t of_flows = trace->flows.count * sizeof(struct flow) +
			  trace->flows.view_count * sizeof(struct view);
	size_t of_streams =
		trace->streams.count * (sizeof(struct tcp_stream) + sizeof(struct stream_history));

	if (likely(of_flows + of_streams <= BUDGET_BYTES))
		return;
	if (of_flows > of_streams)
		retire_flows(trace);
	else
		retire_streams(trace);
}

void retirement_admit_packet(struct trace *trace, const struct frame *frame)
{
	if (trace->flows.count + HEADROOM > FLOWS_MOST)
		retire_flows(trace);
	keep_to_budget(trace);
	if (trace->retired.tombstones)
		resume(trace, frame);
}

void retirement_admit_segment(struct trace *trace)
{
	if (trace->streams.count + HEADROOM > STREAMS_MOST)
		retire_streams(trace);
	keep_to_budget(trace);
}

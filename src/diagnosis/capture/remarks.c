#include "diagnosis/capture/remarks.h"

#include <inttypes.h>

#include "diagnosis/capture/analysis.h"

bool damage_is_artefact(const struct trace *trace, const struct flow *flow, const struct view *view)
{
	/* Fewer may be packets whose damage made them look like a flow of their own. */
	const uint64_t many = 4;

	if (!view->damaged || view->intact)
		return false;
	return view->rewritten == view->damaged ||
	       !trace->captures[view->first_damaged.file].intact || view->damaged >= many ||
	       (flow->pairing == PAIRED_BY_PSN && view->damaged > 1);
}

static bool starts_late(const struct flow *flow, const struct requests *requests,
			const struct view *answering)
{
	if (flow->pairing == PAIRED_BY_CM || flow->resumed)
		return false;
	if (!(requests->first.flags & PACKET_FIRST))
		return true;
	if (!answering)
		return false;
	const struct mark *first = &answering->answers.first;

	if (first->file == requests->first.file && first->number < requests->first.number)
		return true;
	if (flow->pairing != PAIRED_BY_PSN)
		return false;
	/* The responder counts more messages than there were PSNs for. */
	return (int64_t)first->msn > (int64_t)psn_compare(first->psn, requests->first.psn) + 1 &&
	       first->msn;
}

static void tally_requests(struct tally *tally, const struct flow *flow, const struct view *view)
{
	const struct requests *requests = &view->requests;
	const struct view *answering = flow_answers(flow->stray ? flow->stray : flow->peer);

	tally->late += starts_late(flow, requests, answering);
	if (!service_is_reliable(flow->service)) {
		tally->unreliable_missed += requests->missing;
		return;
	}
	if (!answering) {
		tally->one_way += !flow->was_answered;
		if (!view->traffic.retransmissions)
			tally->missed += requests->missing;
		return;
	}
	if (!answering->traffic.naks[NAK_SEQUENCE])
		tally->missed += requests->missing;
	if (mark_is_nak(&answering->answers.last) || flow->ambiguous)
		return;
	int32_t beyond = psn_compare(answering->answers.highest.psn, requests_reach(requests));

	if (beyond > 0 && flow->pairing != PAIRED_BY_ADDRESS && answering->answers.highest.msn)
		tally->missed += (uint32_t)beyond;
	tally->unfinished += psn_compare(answering->answers.highest.psn, requests->newest.psn) < 0;
}

static void tally_artefacts(struct tally *tally, const struct view *view)
{
	/* Any wrong ICRC fits some port once in 65,536 times, so a few that fit prove nothing. */
	if (view->rewritten * 2 <= view->damaged) {
		tally->artefacts += view->damaged;
		return;
	}
	tally->rewritten += view->rewritten;
	tally->artefacts += view->damaged - view->rewritten;
	tally->port_sent = view->port_sent;
	tally->port_seen = view->port_seen;
}

void remarks_tally_flow(struct trace *trace, const struct flow *flow)
{
	struct tally *tally = &trace->tally;
	const struct view *view = flow_requests(flow);

	for (int i = 0; i < FLOW_VIEWS && flow->views[i]; i++) {
		tally->copies += flow->views[i]->copies[0].count + flow->views[i]->copies[1].count;
		if (damage_is_artefact(trace, flow, flow->views[i]))
			tally_artefacts(tally, flow->views[i]);
	}
	if (flow->key.datagram)
		return;
	tally->guessed +=
		!flow->resumed && flow->ambiguous && flow->peer && flow->peer->index > flow->index;
	tally->without_cm += !flow->resumed && flow->pairing != PAIRED_BY_CM && flow->views[0] &&
			     !flow->stray_of && (!flow->peer || flow->peer->index >= flow->index);
	if (view)
		tally_requests(tally, flow, view);
	else if (flow_answers(flow) && !flow->stray_of && !flow->resumed &&
		 !flow_requests(flow->peer))
		tally->one_way++;
}

void remarks_tally_stream(struct trace *trace, const struct tcp_stream *stream)
{
	struct tally *tally = &trace->tally;

	tally->one_way +=
		!stream->resumed && (!stream->directions[0].seen || !stream->directions[1].seen);
	tally->with_markers += stream->history->has_markers && !stream->history->termination;
	for (int i = 0; i < 2; i++) {
		const struct stream_direction *direction = &stream->directions[i];

		tally->stream_gaps += direction->reassembly.gaps;
		tally->snapped += direction->snapped;
		tally->copies += direction->copies.count;
		tally->late += !stream->resumed && direction->has_data &&
			       !direction->scan.from_start && !stream->history->greeted[i];
	}
}

static void remark(struct trace *trace, const char *id, uint64_t count, const char *unit,
		   const char *text)
{
	if (!count || trace->remark_count == REMARKS_MOST)
		return;
	struct remark *added = &trace->remarks[trace->remark_count++];

	added->id = id;
	APPEND(added->text, "%" PRIu64 " %s%s %s", count, unit, count == 1 ? "" : "s", text);
}

void remarks_make(struct trace *trace)
{
	for (uint32_t i = 0; i < trace->flows.count; i++)
		remarks_tally_flow(trace, trace->flows.all[i]);
	for (size_t i = 0; i < trace->streams.count; i++)
		remarks_tally_stream(trace, trace->streams.iwarp[i]);
	const struct tally tally = trace->tally;
	/* Beside RDMA that could be read, other TCP is taken for other traffic. */
	uint64_t untold = trace->started ? 0 : trace->streams.untold;

	unread_add(&trace->unread, UNREAD_LIMIT, trace->pauses.frames_left_out);
	unread_add(&trace->unread, UNREAD_SNAPPED, tally.snapped + untold);
	unread_add(&trace->unread, UNREAD_LIMIT, trace->flows.frames_left_out);
	unread_add(&trace->unread, UNREAD_STREAM, tally.with_markers + trace->streams.left_out);
	remark(trace, "stream-gaps", tally.stream_gaps, "gap",
	       "in iWARP's TCP streams went unfilled, so some frames are not counted or checked");
	remark(trace, "stream-snapped", tally.snapped, "iWARP packet",
	       "lost bytes to the snap length, so some frames are not counted or checked; TCP "
	       "puts headers anywhere in a packet, so capture whole packets");
	remark(trace, "tcp-snapped", untold, "TCP segment",
	       "lost too much to the snap length to tell iWARP from other traffic; capture whole "
	       "packets");
	remark(trace, "mpa-markers", tally.with_markers, "iWARP connection",
	       "asked for MPA markers, so only the greetings were read");
	remark(trace, "streams-left-out", trace->streams.left_out, "iWARP connection",
	       "had to be left out for lack of memory");
	remark(trace, "sniffer-loss", tally.missed, "packet",
	       "went uncaptured: PSNs are skipped, but nobody asks for them again, so the sniffer "
	       "lost them, not the network");
	remark(trace, "unreliable-gaps", tally.unreliable_missed, "UC packet",
	       "went missing: UC has no ACKs that would tell the sniffer's loss from the "
	       "network's");
	remark(trace, "one-direction", tally.one_way, "connection",
	       "can be seen in one direction only, requests without answers or answers without "
	       "requests; a capture of both directions, on each node, would show the rest");
	remark(trace, "mid-connection", tally.late, "sender",
	       "had begun before the capture did: it starts in mid-connection");
	remark(trace, "no-cm", tally.without_cm, "connection",
	       "had no CM exchange in the capture (made earlier, or without the CM), so the start "
	       "may be missing, and only the packets say which queue pairs belong together");
	remark(trace, "ends-early", tally.unfinished, "sender",
	       "still had requests unanswered when the capture ended");
	remark(trace, "icrc-all-bad", tally.artefacts, "packet",
	       "failed the ICRC check, as did all others of the same sender and file: the sniffer "
	       "probably saw them without their final checksum, so this is not taken for damage");
	remark(trace, "udp-port-rewritten", tally.rewritten, "packet",
	       phrase("failed the ICRC check only because the UDP source port was rewritten (%u to "
		      "%u): "
		      "by the sniffer, or if nothing is acknowledged, perhaps by NAT",
		      tally.port_sent, tally.port_seen)
		       .text);
	remark(trace, "captured-twice", tally.copies, "frame",
	       "repeated one just before it, as with a mirror port or `-i any`; each packet counts "
	       "once");
	remark(trace, "pairing-guessed", tally.guessed, "conversation",
	       "used the same addresses and PSNs as another, so the directions may be paired "
	       "wrongly; capture the CM exchange, or use different first PSNs");
	remark(trace, "cm-rejected", trace->other_rejections, "connection request",
	       phrase("ended in a reject by the connection manager or the client, the last with "
		      "reason %u",
		      trace->other_reject_reason)
		       .text);
	remark(trace, "flows-left-out", trace->flows.frames_left_out, "frame",
	       "had to be left out for lack of memory");
	remark(trace, "pairing-cut-short", trace->flows.effort <= 0 ? trace->flows.count : 0,
	       "flow", "took too long to compare with each other, so some are left unpaired");
	remark(trace, "congestion-left-out",
	       trace->pauses.frames_left_out + trace->bottlenecks.frames_left_out, "frame",
	       "with a pause, a CNP or an ECN mark went uncounted: there are too many ports or "
	       "receivers; filter the capture");
	remark(trace, "findings-left-out", trace->incidents_left_out, "more finding",
	       "had to be left out; the gravest were kept");
}

#include "diagnosis/capture/trace.h"

#include <stdlib.h>

#include "card/wire/datagram.h"
#include "diagnosis/capture/analysis.h"
#include "diagnosis/capture/bottlenecks.h"
#include "diagnosis/capture/conversations.h"
#include "diagnosis/capture/exchanges.h"
#include "diagnosis/capture/flow_findings.h"
#include "diagnosis/capture/incidents.h"
#include "diagnosis/capture/pairing.h"
#include "diagnosis/capture/remarks.h"
#include "diagnosis/capture/retirement.h"
#include "diagnosis/capture/storms.h"
#include "diagnosis/capture/stream_findings.h"
#include "diagnosis/capture/tracking.h"

struct trace *trace_create(unsigned int file_count)
{
	struct trace *trace = calloc(1, sizeof(*trace));

	if (!trace)
		return NULL;
	trace->file_count = file_count ? file_count : 1;
	trace->captures = calloc(trace->file_count, sizeof(*trace->captures));
	trace->exchanges = exchanges_create();
	flows_init(&trace->flows);
	trace->flows.pauses = &trace->pauses;
	trace->streams.seed = trace->pauses.seed = trace->flows.seed;
	if (trace->captures && trace->exchanges)
		return trace;
	trace_destroy(trace);
	return NULL;
}

void trace_destroy(struct trace *trace)
{
	if (!trace)
		return;
	flows_release(&trace->flows);
	streams_release(&trace->streams);
	for (size_t i = 0; i < trace->incident_count; i++)
		free(trace->incidents[i]);
	free(trace->conversations);
	free(trace->retired.tombstones);
	free(trace->exchanges);
	free(trace->captures);
	free(trace);
}

void trace_feed(struct trace *trace, const struct frame *frame)
{
	if (frame->file >= trace->file_count)
		return;
	struct capture *capture = &trace->captures[frame->file];

	pauses_feed(&trace->pauses, frame);
	if (frame->is_tcp) {
		retirement_admit_segment(trace);
		streams_feed(trace, frame);
		return;
	}
	if (frame->signal != SIGNAL_PAUSE)
		bottlenecks_feed(trace, frame);
	if (frame->signal)
		return;
	storms_feed(trace, frame);
	if (!trace->started)
		trace_note_start(trace, frame->time);
	capture->last_time = frame->time;
	capture->intact += frame->icrc == FRAME_ICRC_GOOD;
	capture->damaged += frame->icrc == FRAME_ICRC_BAD;
	retirement_admit_packet(trace, frame);
	flows_track(&trace->flows, frame);
	if (frame->packet.service == SERVICE_UD && frame->packet.dest_qpn == QPN_GENERAL_SERVICES)
		exchanges_feed(trace, frame);
}

void trace_finish(struct trace *trace)
{
	pauses_finish(&trace->pauses);
	pairing_finish(&trace->flows);
	exchanges_finish(trace);
	flow_findings_file(trace);
	streams_close(&trace->streams);
	streams_judge(trace);
	storms_file(trace);
	bottlenecks_file(trace);
	incidents_sort(trace);
	/* The conversations take their place in memory. */
	free(trace->retired.tombstones);
	trace->retired.tombstones = NULL;
	conversations_sum_up(trace);
	remarks_make(trace);
}

uint64_t trace_start(const struct trace *trace)
{
	return trace->start;
}

const struct unread *trace_unread(const struct trace *trace)
{
	return &trace->unread;
}

const struct totals *trace_retired(const struct trace *trace)
{
	return &trace->retired.totals;
}

uint64_t trace_iwarp_packets(const struct trace *trace, size_t file)
{
	return trace->captures[file].iwarp;
}

const struct conversation *trace_conversation(const struct trace *trace, size_t index)
{
	return index < trace->conversation_count ? &trace->conversations[index] : NULL;
}

const struct incident *trace_incident(const struct trace *trace, size_t index)
{
	return index < trace->incident_count ? trace->incidents[index] : NULL;
}

const struct remark *trace_remark(const struct trace *trace, size_t index)
{
	return index < trace->remark_count ? &trace->remarks[index] : NULL;
}

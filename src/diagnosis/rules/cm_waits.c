#include "diagnosis/rules/cm_waits.h"

#include <string.h>

#include "os/clock.h"

enum {
	EVENT_CONNECT_RESPONSE = 5,
	EVENT_ESTABLISHED = 9,
	EVENT_MULTICAST_JOIN = 12,
};

static void begin(struct finding *finding, enum finding_id id, const struct cm_wait *wait)
{
	finding_start(finding, id);
	blame_end(finding, &wait->waiter, wait->call.site);
	finding_add_number(finding, "waited_ms", wait->age / MILLISECOND);
}

static void word_waiter(struct finding *finding, const struct cm_wait *wait)
{
	APPEND(finding->message, "%s has waited for %.1f s in %s%s",
	       name_process(&wait->waiter).text, (double)wait->age / SECOND,
	       *wait->call.name ? wait->call.name : "librdmacm", site_at(wait->call.site).text);
}

static bool was_taken_within_a_call(const struct cm_id_facts *id)
{
	return id->has_taken_event && *id->taker.name &&
	       strcmp(id->taker.name, "rdma_get_cm_event") != 0;
}

static void word_taker(struct finding *finding, const struct cm_id_facts *id)
{
	/* For an id with a QP, librdmacm confirms the reply, and renames its event. */
	bool renamed = id->taken_event == EVENT_CONNECT_RESPONSE && id->stage != CM_STAGE_REPLIED;

	if (id->has_taken_event)
		APPEND(finding->because, "its last event, %s, was taken by %s%s",
		       name_cm_event(renamed ? EVENT_ESTABLISHED : id->taken_event),
		       *id->taker.name ? id->taker.name : "librdmacm",
		       site_at(id->taker.site).text);
}

bool cm_stage_awaits_peer(enum cm_stage stage)
{
	return stage == CM_STAGE_CONNECTING || stage == CM_STAGE_ACCEPTED ||
	       stage == CM_STAGE_DISCONNECTING;
}

static bool has_joined(const struct cm_id_facts *id)
{
	return id->has_taken_event && id->taken_event == EVENT_MULTICAST_JOIN;
}

bool cm_event_is_overdue(const struct cm_id_facts *id)
{
	if (id->stage == CM_STAGE_ESTABLISHED || has_joined(id))
		return was_taken_within_a_call(id);
	return id->stage != CM_STAGE_LISTENING && !cm_stage_awaits_peer(id->stage);
}

void diagnose_no_cm_event(struct finding *finding, const struct cm_wait *wait,
			  const struct cm_id_facts *id, uint32_t id_count)
{
	static const char *const fixes[CM_STAGES] = {
		[CM_STAGE_NEW] = "listen or resolve an address first, and check that call's result",
		[CM_STAGE_BOUND] =
			"listen or resolve an address first, and check that call's result",
		[CM_STAGE_LISTENING] = "nothing, if it is an idle server; otherwise see why no "
				       "client connects to its address and port",
		[CM_STAGE_ADDRESS_RESOLVED] = "resolve the route before waiting again",
		[CM_STAGE_ROUTE_RESOLVED] =
			"connect before waiting again, and check that call's result",
		[CM_STAGE_REPLIED] =
			"an id without a QP of librdmacm's gets no RDMA_CM_EVENT_ESTABLISHED: move "
			"your QP to RTS, and establish the connection yourself",
		[CM_STAGE_REQUESTED] = "accept or reject the request before waiting again",
		[CM_STAGE_ESTABLISHED] = "nothing, if it waits for the peer to disconnect: no "
					 "other event follows, and messages complete on the CQ",
	};

	begin(finding, FINDING_NO_EVENT_DUE, wait);
	word_waiter(finding, wait);
	finding_add_number(finding, "ids", id_count);
	if (!id) {
		APPEND(finding->message, ", on a channel that has no id");
		APPEND(finding->fix,
		       "wait on the channel that the id was made with or moved to, and "
		       "stop waiting once the last id is destroyed");
		return;
	}
	if (id_count > 1)
		APPEND(finding->message, "; of the channel's %u ids, the last active one",
		       id_count);
	else
		APPEND(finding->message, "; the channel's id");
	APPEND(finding->message, " %s, and no event is due",
	       has_joined(id) ? "has joined a multicast group" : name_cm_stage(id->stage));
	finding_distinguish(finding, id->stage);
	word_taker(finding, id);
	if (was_taken_within_a_call(id) && id->stage != CM_STAGE_LISTENING)
		APPEND(finding->fix,
		       "do not wait for that event again: on a synchronous id, %s "
		       "returns only once it has come",
		       id->taker.name);
	else if (has_joined(id))
		APPEND(finding->fix, "nothing, if it waits for an error of the group: no other "
				     "event follows, and messages complete on the CQ");
	else
		APPEND(finding->fix, "%s", fixes[id->stage] ?: "stop waiting, and destroy the id");
}

void diagnose_cm_unanswered(struct finding *finding, const struct cm_wait *wait,
			    const struct cm_id_facts *id, const struct cm_id_facts *peer)
{
	const char *what = "connect request", *owed = "rdma_accept or rdma_reject";
	const char *event = "RDMA_CM_EVENT_ESTABLISHED";

	if (id->stage == CM_STAGE_DISCONNECTING) {
		what = "disconnect";
		owed = "rdma_disconnect";
		event = "RDMA_CM_EVENT_DISCONNECTED";
	} else if (id->stage == CM_STAGE_ACCEPTED) {
		what = "acceptance";
		owed = peer && !peer->events_queued ? "rdma_establish" : "rdma_get_cm_event";
	}
	begin(finding, FINDING_CM_UNANSWERED, wait);
	finding_distinguish(finding, id->stage);
	APPEND(finding->message, "the %s of %s%s has had no answer for %.1f s from ", what,
	       name_process(&wait->waiter).text, site_at(wait->call.site).text,
	       (double)wait->age / SECOND);
	APPEND(finding->symptom, "%s does not come", event);
	finding_add_text(finding, "owed", owed);
	if (!peer) {
		APPEND(finding->message, "the peer at %s", id->peer_address.text);
		APPEND(finding->because,
		       "no id in view holds it: the peer may owe %s, or be out of reach%s", owed,
		       id->stage == CM_STAGE_CONNECTING ? ", or its backlog may be full" : "");
		APPEND(finding->fix, "check that the peer runs, and reads its event channel");
		return;
	}
	involve_end(finding, &peer->owner, peer->taker.site);
	APPEND(finding->message, "%s, which owes %s", name_process(&peer->owner).text, owed);
	if (peer->events_queued)
		APPEND(finding->because, "the peer has not taken the event from its channel");
	else
		word_taker(finding, peer);
	APPEND(finding->fix, "in the peer, %scall %s%s",
	       peer->events_queued && id->stage != CM_STAGE_ACCEPTED ? "read the channel, and "
								     : "",
	       owed,
	       id->stage == CM_STAGE_DISCONNECTING ? " or destroy the id when that event comes"
						   : "");
}

void diagnose_unacked_cm_event(struct finding *finding, const struct cm_wait *wait, uint32_t events,
			       uint32_t event, struct site taken_site)
{
	begin(finding, FINDING_EVENT_UNACKED, wait);
	word_waiter(finding, wait);
	APPEND(finding->message, ", for %u event%s of the id to be acknowledged", events,
	       events == 1 ? "" : "s");
	APPEND(finding->symptom, "%s does not return", wait->call.name);
	APPEND(finding->because, "%s was taken%s, and never acknowledged", name_cm_event(event),
	       site_at(taken_site).text);
	APPEND(finding->fix,
	       "call rdma_ack_cm_event for each event before this call, on error paths "
	       "too; a connect request counts against its listener");
	finding_add_number(finding, "events", events);
	finding_add_text(finding, "event", name_cm_event(event));
}

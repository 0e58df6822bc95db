#include "agent/cma_notes.h"

#include <arpa/inet.h>
#include <byteswap.h>
#include <errno.h>
#include <stdlib.h>

#include "agent/iwarp_connection.h"
#include "agent/work.h"
#include "doctor/doctor.h"
#include "doctor/rejection.h"
#include "os/clock.h"

/* Commands that fail as a matter of course, such as a second disconnect, are left out. */
static const struct {
	const char *name;
	const char *needs;
} commands[] = {
	[RDMA_USER_CM_CMD_CREATE_ID] = { "rdma_create_id", "a known port space" },
	[RDMA_USER_CM_CMD_BIND_IP] = { "rdma_bind_addr", "a new id, and an IP address" },
	[RDMA_USER_CM_CMD_RESOLVE_IP] = { "rdma_resolve_addr",
					  "a new or bound id, and IP addresses of one family" },
	[RDMA_USER_CM_CMD_RESOLVE_ROUTE] = { "rdma_resolve_route", "a resolved address" },
	[RDMA_USER_CM_CMD_CONNECT] = { "rdma_connect", "a resolved route" },
	[RDMA_USER_CM_CMD_LISTEN] = { "rdma_listen", "a new or bound id" },
	[RDMA_USER_CM_CMD_ACCEPT] = { "rdma_accept", "a request that awaits an answer" },
	[RDMA_USER_CM_CMD_REJECT] = { "rdma_reject", "a request that awaits an answer" },
	[RDMA_USER_CM_CMD_INIT_QP_ATTR] = { "rdma_init_qp_attr",
					    "a device and, past INIT, a peer's request or reply" },
	[RDMA_USER_CM_CMD_SET_OPTION] = { "rdma_set_option", "a known option of the right size, "
							     "set before it takes effect" },
	[RDMA_USER_CM_CMD_JOIN_IP_MCAST] = { "rdma_join_multicast",
					     "a UD id with a device, and a group's address" },
};

static const char *const states[] = {
	[CMA_IDLE] = "is new",
	[CMA_BOUND] = "is bound",
	[CMA_LISTENING] = "listens",
	[CMA_ADDRESS_RESOLVED] = "has an address but no route",
	[CMA_ROUTE_RESOLVED] = "has a route",
	[CMA_CONNECTING] = "has been used for a connection",
	[CMA_DISCONNECTED] = "is disconnected",
};

static struct {
	const struct file_call *call;
	uint32_t command;
	bool explained;
} current;

void cma_notes_begin(const struct file_call *call, uint32_t command)
{
	current.call = call;
	current.command = command;
	current.explained = command >= ARRAY_SIZE(commands) || !commands[command].name;
}

uint64_t cma_notes_site(void)
{
	return current.call ? current.call->site : 0;
}

static void note_refusal(struct evidence *record, struct phrase why)
{
	record->process = current.call->process;
	record->site = current.call->site;
	APPEND(record->text, "%s: %s", commands[current.command].name, why.text);
	current.explained = true;
	work_drain_evidence();
	doctor_take(record, clock_now());
}

static struct phrase describe_error(const struct cma_id *id, int error)
{
	if (error == -EADDRINUSE)
		return phrase("another id holds that address and port");
	if (error == -EADDRNOTAVAIL)
		return phrase("no adapter of this process has that address, or the port is taken");
	if (error == -EACCES)
		return phrase("ports below 1024 are for root");
	if (error != -EINVAL && error != -ENOSYS)
		return phrase("%s", strerror(-error));
	return phrase("it needs %s%s%s", commands[current.command].needs, id ? "; this id " : "",
		      id ? states[id->state] : "");
}

void cma_notes_end(const struct cma_id *id, int error)
{
	if (error && !current.explained)
		note_refusal(&(struct evidence){ .cause = CAUSE_BAD_ATTRIBUTE, .error = -error },
			     describe_error(id, error));
	current.call = NULL;
}

void cma_note_private_data(size_t length, size_t limit)
{
	struct evidence record = { .cause = CAUSE_CM_PRIVATE_DATA,
				   .error = EINVAL,
				   .values = { length, limit } };

	if (current.call && !current.explained)
		note_refusal(&record, phrase("private_data_len is %zu, but there is room for %zu",
					     length, limit));
}

static const char *space_name(uint16_t port_space)
{
	if (port_space == RDMA_PS_TCP || port_space == RDMA_PS_UDP)
		return port_space == RDMA_PS_TCP ? "RDMA_PS_TCP" : "RDMA_PS_UDP";
	return port_space == RDMA_PS_IB ? "RDMA_PS_IB" : "RDMA_PS_IPOIB";
}

static struct cm_party party_at(const union cma_address *address, uint16_t port_space)
{
	struct cm_party party = { .port = cma_address_port(address) };
	char text[INET6_ADDRSTRLEN] = "";

	inet_ntop(address->family,
		  address->family == AF_INET ? (const void *)&address->v4.sin_addr
					     : &address->v6.sin6_addr,
		  text, sizeof(text));
	party.address = phrase("%s port %u (%s)", text, party.port, space_name(port_space));
	return party;
}

static struct cm_party party_of(const struct cma_id *id)
{
	if (!id)
		return (struct cm_party){ 0 };
	struct cm_party party = party_at(&id->source, id->port_space);

	party.process = &fabric->processes[id->process];
	party.site = id->site;
	party.node = id->path.node;
	return party;
}

static const char iwarp_symptom[] = "RDMA_CM_EVENT_REJECTED with status -ECONNREFUSED";

static const struct cma_id *client_of(const struct cma_id *id)
{
	if (!id->iwarp)
		return cma_requester(id->port_space, &id->destination, &id->source);
	return id->iwarp->peer ? id->iwarp->peer->id : NULL;
}

static const char *symptom_of(enum ibv_qp_type type, bool by_consumer)
{
	if (type == IBV_QPT_UD)
		return "RDMA_CM_EVENT_UNREACHABLE";
	return by_consumer ? "RDMA_CM_EVENT_REJECTED with status 28"
			   : "RDMA_CM_EVENT_REJECTED with status 8";
}

void cma_note_request(struct cma_id *id)
{
	/* What was refused before now has nothing to do with this request. */
	work_drain_evidence();
	id->awaits_answer_since = clock_now();
}

static void note_rejection(struct cma_id *id, const char *how)
{
	if (!id->awaits_answer_since)
		return;
	struct cm_rejection rejection = {
		.client = party_of(client_of(id)),
		.server = party_of(id),
		.symptom = fabric->nodes[id->path.node].link == LINK_IWARP
				   ? iwarp_symptom
				   : symptom_of(id->qp_type, true),
		.how = how,
		.requested_at = id->awaits_answer_since,
	};

	if (current.call && current.call->process == id->process)
		rejection.server.site = current.call->site;
	id->awaits_answer_since = 0;
	work_drain_evidence();
	doctor_cm_rejected(&rejection);
}

void cma_note_rejected(struct cma_id *id)
{
	note_rejection(id, current.command == RDMA_USER_CM_CMD_ACCEPT ? "its rdma_accept failed"
								      : "called rdma_reject");
}

void cma_note_destroyed(struct cma_id *id)
{
	if (!current.call)
		note_rejection(id, "ended, or closed its channel, without an answer");
	else
		note_rejection(id, id->announced ? "destroyed it without an answer"
						 : "stopped listening before it had fetched it");
}

struct survey {
	uint16_t port;
	unsigned int count;
	/* One more than is kept, for the newcomer. */
	const struct cma_id *nearest[NEARBY_LISTENERS + 1];
};

static int distance(const struct cma_id *listener, uint16_t port)
{
	return abs(cma_address_port(&listener->source) - port);
}

static void consider(const struct cma_id *listener, void *context)
{
	struct survey *survey = context;
	unsigned int at = survey->count;

	for (; at &&
	       distance(survey->nearest[at - 1], survey->port) > distance(listener, survey->port);
	     at--)
		survey->nearest[at] = survey->nearest[at - 1];
	survey->nearest[at] = listener;
	survey->count = min_u64(survey->count + 1, NEARBY_LISTENERS);
}

/* The listener that would have taken the request, had its port been in the other byte order. */
static const struct cma_id *find_swapped(const struct cma_id *client, uint8_t node,
					 uint16_t port_space, union cma_address address)
{
	cma_address_set_port(&address, bswap_16(cma_address_port(&address)));
	if (client && !cma_address_node(&address)) {
		/* An address of the host stands for whichever node listens. */
		struct cma_id corrected = *client;

		corrected.destination = address;
		node = cma_listening_node(&corrected, node) ?: node;
	}
	return cma_listener_on(node, port_space, &address);
}

static void note_miss(const struct cma_id *client, uint8_t node, uint16_t port_space,
		      const union cma_address *wanted, const char *symptom)
{
	const struct cma_id *swapped = find_swapped(client, node, port_space, *wanted);
	struct survey survey = { .port = cma_address_port(wanted) };
	struct cm_miss miss = {
		.client = party_of(client),
		.wanted = party_at(wanted, port_space),
		.symptom = symptom,
	};

	cma_visit_listeners(consider, &survey);
	/* With somebody on the very port, the port is not what is wrong. */
	miss.swapped = swapped && distance(survey.nearest[0], survey.port) != 0;
	if (miss.swapped)
		survey.nearest[0] = swapped;
	for (; miss.nearby_count < survey.count; miss.nearby_count++)
		miss.nearby[miss.nearby_count] = party_of(survey.nearest[miss.nearby_count]);
	work_drain_evidence();
	doctor_cm_missed(&miss);
}

void cma_note_missed(const struct cm_id *connection, uint16_t port_space,
		     const union cma_address ends[2], enum cm_verdict verdict)
{
	note_miss(cma_requester(port_space, &ends[1], &ends[0]), cm_id_path(connection)->node,
		  port_space, &ends[0],
		  symptom_of(cm_id_qp_type(connection), verdict == CM_REFUSED));
}

void cma_note_refused(const struct cma_id *client, bool by_reply)
{
	const union ibv_gid *server = &client->path.route.dgid;
	const struct node *node = node_with_gid(server);
	struct cm_party party = party_of(client);

	work_drain_evidence();
	/* A server in this fabric that replies has had its own note. */
	if (!node)
		doctor_cm_rejected_remotely(&party, server, by_reply, iwarp_symptom);
	else if (!by_reply)
		note_miss(client, node->number, client->port_space, &client->destination,
			  iwarp_symptom);
}

#include "agent/subnet/umad.h"

#include <endian.h>
#include <errno.h>
#include <stdlib.h>

/* libibumad's headers have another struct of this name. */
#define ib_user_mad kernel_user_mad
#include <rdma/ib_user_mad.h>
#undef ib_user_mad

#include "agent/device/files.h"
#include "agent/subnet/management.h"
#include "agent/subnet/sa.h"
#include "card/adapter/fabric.h"
#include "card/adapter/route.h"
#include "card/wire/bytes.h"
#include "os/clock.h"

enum {
	MAX_MAD_AGENTS = 32,
	MAX_QUEUED = 1 << 14,
	MAX_QUEUED_BYTES = 64 << 20,
	/* The common header, and that of RMPP. */
	SHORTEST_MAD = 36,
	CLASS_VERSIONS = 0x83,
	LARGEST_OUI = 0xffffff,
};

_Static_assert(sizeof(struct ib_user_mad_hdr) == MAD_NOTE_BYTES, "a request's note is its header");

/* What one read returns. */
struct delivery {
	struct ib_user_mad_hdr header;
	size_t length;
	/* The thread that has begun to read it. */
	int reader;
	STAILQ_ENTRY(delivery) link;
	uint8_t mad[];
};

struct registration {
	struct mad_agent mad_agent;
	/* It has asked the kernel to cut long datagrams into segments. */
	bool wants_rmpp;
	/* NULL while the slot is free. */
	struct umad *umad;
};

struct umad {
	struct file *file;
	const struct node *node;
	/* The header has a longer form, which can be chosen until a MAD agent registers. */
	size_t header_size;
	bool used;
	struct registration registrations[MAX_MAD_AGENTS];
	STAILQ_HEAD(, delivery) deliveries;
	unsigned int queued;
	/* Those that are too long for one call, and partly read. */
	STAILQ_HEAD(, delivery) begun;
	/* In both lists. */
	size_t bytes;
};

/* When too many wait, it is lost, as a datagram may be. */
static void enqueue(struct mad_agent *mad_agent, const struct ib_user_mad_hdr *header,
		    const uint8_t *mad, size_t length)
{
	const struct registration *registration =
		container_of(mad_agent, struct registration, mad_agent);
	struct umad *umad = registration->umad;
	bool fits = umad->queued < MAX_QUEUED && umad->bytes + length <= MAX_QUEUED_BYTES;
	struct delivery *delivery = fits ? malloc(sizeof(*delivery) + length) : NULL;

	if (!delivery)
		return;
	*delivery = (struct delivery){ .header = *header, .length = length };
	delivery->header.id = registration - umad->registrations;
	delivery->header.length = umad->header_size + length;
	memcpy(delivery->mad, mad, length);
	STAILQ_INSERT_TAIL(&umad->deliveries, delivery, link);
	umad->queued++;
	umad->bytes += length;
	mailbox_ring(&umad->file->mailbox);
}

/* Moves the oldest to those that are being read. */
static void dequeue(struct umad *umad)
{
	struct delivery *delivery = STAILQ_FIRST(&umad->deliveries);

	STAILQ_REMOVE_HEAD(&umad->deliveries, link);
	STAILQ_INSERT_HEAD(&umad->begun, delivery, link);
	if (--umad->queued == 0)
		mailbox_clear(&umad->file->mailbox);
}

static void discard(struct umad *umad, struct delivery *delivery)
{
	STAILQ_REMOVE(&umad->begun, delivery, delivery, link);
	umad->bytes -= delivery->length;
	free(delivery);
}

/* The entry of the same partition, whatever the membership. */
static uint16_t pkey_index(const struct node *node, uint16_t pkey)
{
	for (unsigned int i = 0; i < NODE_PKEYS; i++) {
		if (((node->pkeys[i] ^ pkey) & INT16_MAX) == 0)
			return i;
	}
	return 0;
}

static void receive(struct mad_agent *mad_agent, const struct datagram *datagram)
{
	const struct node *node = &fabric->nodes[mad_agent->node];
	const struct route *route = &datagram->route;
	struct ib_user_mad_hdr header = {
		.qpn = htobe32(datagram->source_qpn),
		.lid = htobe16(route->slid),
		.sl = route->sl,
		.grh_present = route->global,
		.pkey_index = pkey_index(node, datagram->pkey),
	};

	if (route->global) {
		int index = node_find_roce_gid(node, &route->dgid, route->roce_v1);

		header.gid_index = index < 0 ? 0 : index;
		header.hop_limit = route->hop_limit;
		header.traffic_class = route->traffic_class;
		header.flow_label = htobe32(route->flow_label);
		memcpy(header.gid, &route->sgid, sizeof(header.gid));
	}
	enqueue(mad_agent, &header, datagram->mad, MAD_BYTES);
}

/* The sender gets its own headers back. */
static void expired(struct mad_agent *mad_agent, const struct datagram *request, const void *note)
{
	struct ib_user_mad_hdr header;

	memcpy(&header, note, sizeof(header));
	header.status = ETIMEDOUT;
	enqueue(mad_agent, &header, request->mad, sizeof(struct umad_hdr));
}

static struct mad_agent *find_mad_agent(struct umad *umad, uint32_t id)
{
	return id < MAX_MAD_AGENTS && umad->registrations[id].umad
		       ? &umad->registrations[id].mad_agent
		       : NULL;
}

static int address(const struct node *node, const struct ib_user_mad_hdr *header,
		   struct datagram *datagram)
{
	struct ibv_ah_attr attr = {
		.grh = { .flow_label = be32toh(header->flow_label),
			 .sgid_index = header->gid_index,
			 .hop_limit = header->hop_limit,
			 .traffic_class = header->traffic_class },
		.dlid = be16toh(header->lid),
		.sl = header->sl,
		.is_global = header->grh_present,
		.port_num = NODE_PORT,
	};

	memcpy(&attr.grh.dgid, header->gid, sizeof(header->gid));
	if (header->pkey_index >= node->port.pkey_tbl_len ||
	    node_build_route(node, &attr, &datagram->route, NULL, 0))
		return -EINVAL;
	datagram->pkey = node->pkeys[header->pkey_index];
	datagram->dest_qpn = be32toh(header->qpn);
	return 0;
}

/* A table comes whole, past the link. Without RMPP an agent gets its first segment, as in Linux. */
static int ask_administrator(struct registration *registration, const struct datagram *request,
			     const struct ib_user_mad_hdr *sent)
{
	const struct ib_user_mad_hdr header = {
		.qpn = sent->qpn, .lid = sent->lid, .sl = sent->sl, .pkey_index = sent->pkey_index
	};
	struct sa_reply reply;
	int error = sa_answer(request->mad, &reply);

	if (error)
		return error;
	put_be32(reply.bytes + offsetof(struct umad_hdr, tid), registration->mad_agent.number);
	if (sent->timeout_ms)
		enqueue(&registration->mad_agent, &header, reply.bytes,
			registration->wants_rmpp ? reply.length : MAD_BYTES);
	free(reply.bytes);
	return 0;
}

static int write_mad(struct umad *umad, const struct file_call *call)
{
	struct datagram datagram = { .process = call->process };
	struct ib_user_mad_hdr header = { 0 };

	if (call->in_length < umad->header_size + SHORTEST_MAD)
		return -EINVAL;
	memcpy(&header, call->in, umad->header_size);
	struct mad_agent *mad_agent = find_mad_agent(umad, header.id);

	if (!mad_agent)
		return header.id < MAX_MAD_AGENTS ? -EIO : -EINVAL;
	if (call->in_length > umad->header_size + MAD_BYTES)
		return umad->registrations[header.id].wants_rmpp ? -EOPNOTSUPP : -EINVAL;
	memcpy(datagram.mad, (const char *)call->in + umad->header_size,
	       call->in_length - umad->header_size);
	struct mad_retry retry = { .timeout = header.timeout_ms * MILLISECOND,
				   .retries = header.retries };
	int error = address(umad->node, &header, &datagram);

	if (!error && mad_agent->qpn == QPN_GENERAL_SERVICES &&
	    sa_gets_table_request(umad->node, &datagram))
		return ask_administrator(&umad->registrations[header.id], &datagram, &header);
	memcpy(retry.note, &header, sizeof(header));
	return error ? error : management_send(mad_agent, &datagram, &retry);
}

/* Returns `length` bytes of what a read gives, which is the header and then the datagram. */
static void copy_out(const struct umad *umad, const struct delivery *delivery, size_t from,
		     size_t length, struct file_call *call)
{
	size_t header = from ? 0 : umad->header_size;

	memcpy(call->out, &delivery->header, header);
	memcpy((char *)call->out + header, delivery->mad + (from + header - umad->header_size),
	       length - header);
	call->out_length = length;
}

/* The last piece is shorter than FILE_MAX_BYTES, and may be empty. */
static int read_piece(struct umad *umad, struct file_call *call)
{
	size_t from = call->request;
	struct delivery *delivery;

	STAILQ_FOREACH(delivery, &umad->begun, link) {
		if (delivery->reader == call->descriptor)
			break;
	}
	if (!delivery || from % FILE_MAX_BYTES || from > umad->header_size + delivery->length)
		return -EINVAL;
	size_t left = umad->header_size + delivery->length - from;

	copy_out(umad, delivery, from, min_u64(left, FILE_MAX_BYTES), call);
	if (left < FILE_MAX_BYTES)
		discard(umad, delivery);
	return 0;
}

static int read_mad(struct umad *umad, struct file_call *call)
{
	struct delivery *delivery = STAILQ_FIRST(&umad->deliveries);

	if (call->request)
		return read_piece(umad, call);
	if (!delivery)
		return -EAGAIN;
	size_t first_segment = umad->header_size + min_u64(delivery->length, MAD_BYTES);

	if (call->room < first_segment)
		return -EINVAL;
	/* It stays queued, and its header tells the reader how much room to come back with. */
	if (call->room < umad->header_size + delivery->length) {
		copy_out(umad, delivery, 0, first_segment, call);
		return -ENOSPC;
	}
	delivery->reader = call->descriptor;
	dequeue(umad);
	return read_piece(umad, call);
}

static bool class_has_rmpp(uint8_t class)
{
	return class == UMAD_CLASS_SUBN_ADM || class == UMAD_CLASS_DEVICE_MGMT ||
	       class == UMAD_CLASS_DEVICE_ADM || class == UMAD_CLASS_BIS ||
	       mad_class_has_oui(class);
}

/* Class 0 stands for an agent that serves nothing. */
static bool is_valid(const struct ib_user_mad_reg_req2 *request)
{
	uint8_t class = request->mgmt_class;

	if (request->qpn > QPN_GENERAL_SERVICES || request->rmpp_version > UMAD_RMPP_VERSION)
		return false;
	if (!class)
		return !(request->flags & IB_USER_MAD_USER_RMPP);
	if (class > UMAD_CLASS_VENDOR_RANGE2_END && class != UMAD_CLASS_SUBN_DIRECTED_ROUTE)
		return false;
	return request->mgmt_class_version < CLASS_VERSIONS && request->oui <= LARGEST_OUI &&
	       (request->oui || !mad_class_has_oui(class)) &&
	       (!request->rmpp_version || class_has_rmpp(class));
}

/* Both forms of the request begin with the id, which is all that is returned. */
static int add_agent(struct umad *umad, const struct ib_user_mad_reg_req2 *request,
		     struct file_call *call)
{
	uint32_t id = 0;

	if (!is_valid(request))
		return -EINVAL;
	while (find_mad_agent(umad, id))
		id++;
	if (id == MAX_MAD_AGENTS)
		return -ENOMEM;
	struct mad_agent *mad_agent = &umad->registrations[id].mad_agent;

	*mad_agent = (struct mad_agent){ .receive = receive,
					 .expired = expired,
					 .node = umad->node->number,
					 .qpn = request->qpn,
					 .class = request->mgmt_class,
					 .version = request->mgmt_class_version,
					 .oui = request->oui };
	if (mad_agent->class)
		memcpy(mad_agent->methods, request->method_mask, sizeof(mad_agent->methods));
	int error = management_register(mad_agent);

	if (error)
		return error;
	umad->registrations[id].umad = umad;
	umad->registrations[id].wants_rmpp =
		request->rmpp_version && !(request->flags & IB_USER_MAD_USER_RMPP);
	umad->used = true;
	memcpy(call->out, &id, sizeof(id));
	call->out_length = sizeof(id);
	return 0;
}

static int register_agent(struct umad *umad, struct file_call *call)
{
	const struct ib_user_mad_reg_req *old = call->in;
	struct ib_user_mad_reg_req2 request = {
		.qpn = old->qpn,
		.mgmt_class = old->mgmt_class,
		.mgmt_class_version = old->mgmt_class_version,
		.oui = old->oui[0] << 16 | old->oui[1] << 8 | old->oui[2],
		.rmpp_version = old->rmpp_version,
	};

	memcpy(request.method_mask, old->method_mask, sizeof(request.method_mask));
	return add_agent(umad, &request, call);
}

static int register_agent2(struct umad *umad, struct file_call *call)
{
	struct ib_user_mad_reg_req2 request = *(const struct ib_user_mad_reg_req2 *)call->in;
	bool first = !umad->used;

	/* The caller learns which flags there are. */
	if (request.flags & ~IB_USER_MAD_REG_FLAGS_CAP) {
		request.flags = IB_USER_MAD_REG_FLAGS_CAP;
		memcpy(call->out, &request, sizeof(request));
		call->out_length = sizeof(request);
		return -EINVAL;
	}
	int error = add_agent(umad, &request, call);

	if (!error && first)
		umad->header_size = sizeof(struct ib_user_mad_hdr);
	return error;
}

static int remove_agent(struct umad *umad, uint32_t id)
{
	struct mad_agent *mad_agent = find_mad_agent(umad, id);

	if (!mad_agent)
		return -EINVAL;
	management_unregister(mad_agent);
	umad->registrations[id].umad = NULL;
	return 0;
}

static int control(struct umad *umad, struct file_call *call)
{
	if (call->in_length != _IOC_SIZE(call->request))
		return -EINVAL;
	switch (call->request) {
	case IB_USER_MAD_REGISTER_AGENT:
		return register_agent(umad, call);
	case IB_USER_MAD_REGISTER_AGENT2:
		return register_agent2(umad, call);
	case IB_USER_MAD_UNREGISTER_AGENT:
		return remove_agent(umad, *(const uint32_t *)call->in);
	case IB_USER_MAD_ENABLE_PKEY:
		if (umad->used)
			return -EINVAL;
		umad->header_size = sizeof(struct ib_user_mad_hdr);
		return 0;
	default:
		return -ENOTTY;
	}
}

static int umad_call(struct file *file, struct file_call *call)
{
	if (call->operation == FILE_WRITE)
		return write_mad(file->state, call);
	return call->operation == FILE_READ ? read_mad(file->state, call)
					    : control(file->state, call);
}

static int umad_open(struct file *file, unsigned int device)
{
	if (!link_has(file->adapters.link, LINK_HAS_DATAGRAMS))
		return -ENOENT;
	struct umad *umad = calloc(1, sizeof(*umad));

	if (!umad)
		return -ENOMEM;
	umad->file = file;
	umad->node = &fabric->nodes[file->adapters.nodes[device]];
	umad->header_size = sizeof(struct ib_user_mad_hdr_old);
	STAILQ_INIT(&umad->deliveries);
	STAILQ_INIT(&umad->begun);
	file->state = umad;
	return 0;
}

static void umad_close(struct file *file)
{
	struct umad *umad = file->state;

	for (uint32_t id = 0; id < MAX_MAD_AGENTS; id++)
		remove_agent(umad, id);
	while (!STAILQ_EMPTY(&umad->deliveries))
		dequeue(umad);
	while (!STAILQ_EMPTY(&umad->begun))
		discard(umad, STAILQ_FIRST(&umad->begun));
	free(umad);
}

const struct file_type umad_file_type = { .open = umad_open,
					  .call = umad_call,
					  .close = umad_close };

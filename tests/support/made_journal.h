/* Writes journals by hand, for tests and benchmarks of their reader. Any failure aborts. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "observer/format/calls.h"

enum {
	MADE_SLOTS = 8,
	MADE_ROOM = 32 << 20,
	MADE_ADDRESS = 0x7f100000,
};

/* One process with one RoCE port at 10.0.0.0 + `host`. Its records never move. */
struct made_journal {
	struct journal_header *header;
	struct journal_port *port;
	struct journal_object *pd;
	struct journal_context *context;
	uint64_t module;
	uint32_t sites;
	/* Its host's monotonic clock, which each call moves on by a microsecond. */
	uint64_t now;
};

static inline void *made_record(struct made_journal *made, enum journal_kind kind, size_t size)
{
	struct journal_record *record = (void *)((char *)made->header + made->header->used);

	size = round_up(size, JOURNAL_ALIGNMENT);
	if (made->header->used + size > MADE_ROOM)
		abort();
	*record =
		(struct journal_record){ .size = size, .kind = kind, .id = ++made->header->order };
	made->header->used += size;
	return record;
}

/* The site of app.c:LINE, whose number is the line too. Lines up to 16 exist from the start. */
static inline uint32_t made_site(struct made_journal *made, uint32_t line)
{
	while (made->sites < line) {
		struct journal_site *site = made_record(made, JOURNAL_SITE, sizeof(*site));

		site->number = site->line = ++made->sites;
		site->resolved = 1;
		site->module = made->module;
		site->offset = 0x1000 + site->line;
		strcpy(site->file, "app.c");
	}
	return line;
}

static inline struct journal_stamp made_stamp(struct made_journal *made, uint32_t line)
{
	made->header->seen = made->now += 1000;
	return (struct journal_stamp){ ++made->header->order, made->now, made_site(made, line),
				       made->header->pid };
}

static inline void *made_object(struct made_journal *made, enum journal_kind kind, size_t size,
				uint32_t line)
{
	struct journal_object *object = made_record(made, kind, size);

	object->context = made->context ? made->context->object.record.id : 0;
	object->pd = made->pd ? made->pd->record.id : 0;
	object->created = made_stamp(made, line);
	return object;
}

/* No two hosts' clocks agree. The rank may be -1. */
static inline void made_open(struct made_journal *made, uint16_t host, int32_t pid, int32_t rank)
{
	struct journal_header *header = calloc(1, MADE_ROOM);

	if (!header)
		abort();
	*made = (struct made_journal){ .header = header,
				       .now = (host * 7919ULL % 1009 + 1) * 1000000000000ULL };
	*header = (struct journal_header){ .version = JOURNAL_VERSION,
					   .byte_order = JOURNAL_BYTE_ORDER,
					   .header_size =
						   round_up(sizeof(*header), JOURNAL_ALIGNMENT),
					   .identity = (uint64_t)host << 32 | pid,
					   .began = made->now,
					   .pid = pid,
					   .rank = rank,
					   .ranks = -1,
					   .program = "app" };
	memcpy(header->magic, JOURNAL_MAGIC, sizeof(header->magic));
	header->used = header->header_size;
	snprintf(header->host, sizeof(header->host), "node%u", host);
	snprintf(header->boot_id, sizeof(header->boot_id), "boot%u", host);
	struct journal_module *module = made_record(made, JOURNAL_MODULE, sizeof(*module));

	strcpy(module->path, "/nowhere/app");
	made->module = module->record.id;
	made_site(made, 16);
	struct journal_context *context = made_object(made, JOURNAL_CONTEXT, sizeof(*context), 1);
	struct journal_port *port = made->port = made_record(made, JOURNAL_PORT, sizeof(*port));

	made->context = context;
	strcpy(context->device, "rxe0");
	strcpy(port->device, "rxe0");
	port->number = 1;
	port->state = IBV_PORT_ACTIVE;
	port->link_layer = IBV_LINK_LAYER_ETHERNET;
	port->active_mtu = IBV_MTU_1024;
	port->max_msg_sz = 1U << 30;
	port->gid_count = port->gids_in_use = 1;
	port->gids[0] = (struct journal_gid){
		.raw = { [10] = 0xff, 0xff, 10, 0, host >> 8, host & 0xff },
		.type = IBV_GID_TYPE_ROCE_V2,
	};
	made->pd = made_object(made, JOURNAL_PD, sizeof(*made->pd), 1);
}

/* At line 2: 4,096 bytes at MADE_ADDRESS, with one key for both uses. */
static inline struct journal_mr *made_mr(struct made_journal *made, uint32_t key, uint32_t access)
{
	struct journal_mr *mr = made_object(made, JOURNAL_MR, sizeof(*mr), 2);

	mr->address = mr->iova = MADE_ADDRESS;
	mr->length = 4096;
	mr->lkey = mr->rkey = key;
	mr->access = access;
	mr->verb = VERB_ibv_reg_mr;
	return mr;
}

/* Created at line 3, and in INIT from line 4. */
static inline struct journal_qp *made_qp(struct made_journal *made, enum ibv_qp_type type,
					 uint32_t qpn)
{
	size_t ring = MADE_SLOTS * sizeof(struct journal_request);
	struct journal_qp *qp = made_object(made, JOURNAL_QP, sizeof(*qp) + 2 * ring, 3);

	qp->qpn = qpn;
	qp->type = type;
	qp->state = IBV_QPS_INIT;
	qp->port = made->port->record.id;
	qp->pkey = 0xffff;
	qp->attr_mask = IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX |
			(type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
	qp->attr.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
	qp->entered[IBV_QPS_INIT] = qp->access_set = made_stamp(made, 4);
	qp->sends.ring = sizeof(*qp);
	qp->receives.ring = sizeof(*qp) + ring;
	qp->sends.slots = qp->receives.slots = MADE_SLOTS;
	return qp;
}

/* To RTR at line 5 and RTS at line 6, towards that host and QPN, with both PSNs 0. */
static inline void made_connect(struct made_journal *made, struct journal_qp *qp, uint16_t host,
				uint32_t qpn)
{
	qp->attr_mask |= IBV_QP_AV | IBV_QP_DEST_QPN | IBV_QP_PATH_MTU | IBV_QP_RQ_PSN |
			 IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			 IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MAX_QP_RD_ATOMIC;
	qp->attr.ah_attr.is_global = 1;
	qp->attr.ah_attr.grh.dgid =
		(union ibv_gid){ .raw = { [10] = 0xff, 0xff, 10, 0, host >> 8, host & 0xff } };
	qp->attr.dest_qp_num = qpn;
	qp->attr.path_mtu = IBV_MTU_1024;
	qp->attr.timeout = 14;
	qp->attr.retry_cnt = qp->attr.rnr_retry = 7;
	qp->attr.max_rd_atomic = qp->attr.max_dest_rd_atomic = 1;
	qp->sgid = made->port->gids[0];
	qp->entered[IBV_QPS_RTR] = made_stamp(made, 5);
	qp->entered[IBV_QPS_RTS] = made_stamp(made, 6);
	qp->state = IBV_QPS_RTS;
}

/* A receive at line 7, if the opcode is JOURNAL_RECEIVE; else a signaled request at line 8. */
static inline void made_post(struct made_journal *made, struct journal_qp *qp,
			     struct journal_request request)
{
	bool is_receive = request.opcode == JOURNAL_RECEIVE;
	struct journal_queue *queue = is_receive ? &qp->receives : &qp->sends;
	struct journal_request *ring = (void *)((char *)qp + queue->ring);

	request.number = ++queue->posted;
	request.site = is_receive ? 7 : 8;
	request.after = made->header->order;
	request.address = request.address ?: MADE_ADDRESS;
	request.first_length = request.length;
	request.entries = 1;
	if (!is_receive) {
		request.flags |= IBV_SEND_SIGNALED;
		request.first_packet = queue->packets;
		queue->signaled++;
		queue->packets += request.length ? (request.length + 1023) / 1024 : 1;
		queue->messages += request.opcode != IBV_WR_RDMA_WRITE &&
				   request.opcode <= IBV_WR_SEND_WITH_IMM;
	}
	ring[(queue->posted - 1) % MADE_SLOTS] = queue->lines[0] = request;
	if (queue->posted == queue->completed + 1)
		queue->oldest = request;
}

/* Polls the completion of the queue's oldest request, at line 9. */
static inline void made_complete(struct made_journal *made, struct journal_qp *qp,
				 struct journal_queue *queue, enum ibv_wc_status status)
{
	const struct journal_request *ring = (const void *)((char *)qp + queue->ring);
	const struct journal_request *request = &ring[queue->completed % MADE_SLOTS];

	if (status && !queue->failure.polled.order)
		queue->failure = (struct journal_failure){
			.polled = made_stamp(made, 9),
			.completion = { .wr_id = request->wr_id, .qpn = qp->qpn, .status = status },
			.request = *request,
			.resets = qp->resets,
			.posted = queue->posted,
			.completed = queue->completed,
		};
	if (status)
		qp->state = IBV_QPS_ERR;
	queue->flushed += status == IBV_WC_WR_FLUSH_ERR;
	queue->failed += status && status != IBV_WC_WR_FLUSH_ERR;
	queue->completions++;
	queue->oldest = ring[++queue->completed % MADE_SLOTS];
}

static inline void made_end(struct made_journal *made, enum journal_ending ending, int code)
{
	made->header->ending = ending;
	made->header->ending_code = code;
	made->header->ended = made->now += 1000;
}

static inline void made_save(const struct made_journal *made, const char *path)
{
	FILE *file = fopen(path, "we");

	if (!file || fwrite(made->header, made->header->used, 1, file) != 1 || fclose(file))
		abort();
}

static inline void made_close(struct made_journal *made)
{
	free(made->header);
}

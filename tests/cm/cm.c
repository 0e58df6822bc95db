#include "cm/cm.h"

#include <arpa/inet.h>

enum {
	MESSAGE_SIZE = 300,
	MAX_IDS = 256
};

/* What is left to destroy; id_close() clears an entry. */
static struct rdma_cm_id *open_ids[MAX_IDS];

struct sockaddr *address(const char *text, uint16_t port)
{
	static union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} recent[4];
	static size_t calls;
	size_t slot = calls++ % ARRAY_SIZE(recent);

	memset(&recent[slot], 0, sizeof(recent[slot]));
	if (inet_pton(AF_INET, text, &recent[slot].v4.sin_addr) == 1) {
		recent[slot].v4.sin_family = AF_INET;
		recent[slot].v4.sin_port = htons(port);
	} else {
		require(inet_pton(AF_INET6, text, &recent[slot].v6.sin6_addr) == 1);
		recent[slot].v6.sin6_family = AF_INET6;
		recent[slot].v6.sin6_port = htons(port);
	}
	return &recent[slot].any;
}

uint16_t port_of(struct rdma_cm_id *id)
{
	return ntohs(rdma_get_src_port(id));
}

void expect_address(const struct sockaddr *actual, const char *text, uint16_t port)
{
	const struct sockaddr *wanted = address(text, port);

	assert_memory_equal(actual, wanted,
			    wanted->sa_family == AF_INET
				    ? offsetof(struct sockaddr_in, sin_zero)
				    : offsetof(struct sockaddr_in6, sin6_scope_id));
}

/* Ids first, because one may have migrated to a channel that is younger than itself. */
static void channel_release(void *channel)
{
	for (size_t i = 0; i < MAX_IDS; i++)
		if (open_ids[i] && open_ids[i]->channel == channel)
			id_close(open_ids[i]);
	rdma_destroy_event_channel(channel);
}

struct rdma_event_channel *channel_open(void)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();

	require(channel);
	defer(channel_release, channel);
	return channel;
}

static struct rdma_cm_id **find_slot(const struct rdma_cm_id *id)
{
	size_t i = 0;

	while (i < MAX_IDS && open_ids[i] != id)
		i++;
	require(i < MAX_IDS);
	return &open_ids[i];
}

void id_close(struct rdma_cm_id *id)
{
	*find_slot(id) = NULL;
	if (id->qp)
		rdma_destroy_qp(id);
	assert_int_equal(rdma_destroy_id(id), 0);
}

static void slot_release(void *object)
{
	struct rdma_cm_id **slot = object;

	if (*slot)
		id_close(*slot);
}

void id_adopt(struct rdma_cm_id *id)
{
	struct rdma_cm_id **slot = find_slot(NULL);

	*slot = id;
	defer(slot_release, slot);
}

struct rdma_cm_id *id_open(struct rdma_event_channel *channel, enum rdma_port_space space)
{
	struct rdma_cm_id *id;

	require(rdma_create_id(channel, &id, NULL, space) == 0);
	id_adopt(id);
	return id;
}

void id_create_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attributes = {
		.qp_type = id->qp_type,
		.cap = { .max_send_wr = 4, .max_recv_wr = 4, .max_send_sge = 1, .max_recv_sge = 1 },
	};

	require(rdma_create_qp(id, NULL, &attributes) == 0);
}

struct event expect_event(struct rdma_event_channel *channel, enum rdma_cm_event_type type)
{
	struct event copy = { 0 };
	struct rdma_cm_event *event;

	wait_readable(channel->fd);
	require(rdma_get_cm_event(channel, &event) == 0);
	copy.cm = *event;
	if (event->param.conn.private_data_len)
		memcpy(copy.data, event->param.conn.private_data,
		       event->param.conn.private_data_len);
	rdma_ack_cm_event(event);
	if (copy.cm.event == RDMA_CM_EVENT_CONNECT_REQUEST)
		id_adopt(copy.cm.id);
	assert_string_equal(rdma_event_str(copy.cm.event), rdma_event_str(type));
	return copy;
}

struct rdma_cm_id *listen_on(const char *text, enum rdma_port_space space, int backlog)
{
	struct rdma_cm_id *id = id_open(channel_open(), space);

	assert_int_equal(rdma_bind_addr(id, address(text, 0)), 0);
	assert_int_equal(rdma_listen(id, backlog), 0);
	return id;
}

struct rdma_cm_id *resolve_to(const char *from, const char *to, uint16_t port,
			      enum rdma_port_space space)
{
	struct rdma_cm_id *id = id_open(channel_open(), space);
	struct sockaddr *source = from ? address(from, 0) : NULL;

	assert_int_equal(rdma_resolve_addr(id, source, address(to, port), RESOLVE_MS), 0);
	expect_event(id->channel, RDMA_CM_EVENT_ADDR_RESOLVED);
	assert_int_equal(rdma_resolve_route(id, RESOLVE_MS), 0);
	expect_event(id->channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
	return id;
}

struct rdma_cm_id *send_request(const char *to, struct rdma_cm_id *listener)
{
	struct rdma_cm_id *id =
		resolve_to(strchr(to, ':') ? NULL : NODE_1, to, port_of(listener), listener->ps);

	id_create_qp(id);
	assert_int_equal(rdma_connect(id, NULL), 0);
	return id;
}

struct rdma_cm_id *establish(struct rdma_cm_id *listener, struct rdma_cm_id *client)
{
	struct event request = expect_event(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST);

	assert_ptr_equal(request.cm.listen_id, listener);
	id_create_qp(request.cm.id);
	assert_int_equal(rdma_accept(request.cm.id, NULL), 0);
	expect_event(client->channel, RDMA_CM_EVENT_ESTABLISHED);
	expect_event(listener->channel, RDMA_CM_EVENT_ESTABLISHED);
	return request.cm.id;
}

void expect_delivery(struct ibv_qp *from, struct ibv_qp *to)
{
	uint8_t sent[MESSAGE_SIZE];
	uint8_t received[MESSAGE_SIZE] = { 0 };
	struct ibv_mr *source = ibv_reg_mr(from->pd, sent, MESSAGE_SIZE, 0);
	struct ibv_mr *sink = ibv_reg_mr(to->pd, received, MESSAGE_SIZE, IBV_ACCESS_LOCAL_WRITE);
	struct rdma_cm_id sender = { .qp = from };
	struct rdma_cm_id receiver = { .qp = to };

	require(source && sink);
	fill_pattern(sent, MESSAGE_SIZE, from->qp_num);
	assert_int_equal(rdma_post_recv(&receiver, NULL, received, MESSAGE_SIZE, sink), 0);
	assert_int_equal(
		rdma_post_send(&sender, NULL, sent, MESSAGE_SIZE, source, IBV_SEND_SIGNALED), 0);
	expect_completion(from->send_cq, IBV_WC_SUCCESS);
	assert_int_equal(expect_completion(to->recv_cq, IBV_WC_SUCCESS).byte_len, MESSAGE_SIZE);
	expect_pattern(received, MESSAGE_SIZE, from->qp_num);
	assert_int_equal(ibv_dereg_mr(source), 0);
	assert_int_equal(ibv_dereg_mr(sink), 0);
}

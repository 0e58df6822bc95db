/* UD and UC: the GRH, silent drops, and errors that spare the receive queue. */
#include <errno.h>
#include <netinet/ip.h>

#include "support/fixture.h"

enum {
	LENGTH = 100,
	ROOM = GRH_SIZE + LENGTH
};

static struct endpoint *a;
static struct endpoint *b;

static void connect_as(enum ibv_qp_type type)
{
	pair_connect((struct endpoint_options){ .type = type }, &a, &b);
}

static struct ibv_wc deliver(struct request request)
{
	post_recv(b, 0, 0, b->buffer_size);
	perform(a, request);
	return expect_completion(b->recv_cq, IBV_WC_SUCCESS);
}

static uint32_t port_mtu(void)
{
	struct ibv_port_attr port;

	assert_int_equal(ibv_query_port(a->context, PORT, &port), 0);
	return 128U << port.active_mtu;
}

static void a_datagram_lands_after_forty_bytes(UNUSED void **state)
{
	connect_as(IBV_QPT_UD);
	const uint32_t lengths[] = { 0, 1, LENGTH, port_mtu() };

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		struct request request = make_request(a, IBV_WR_SEND_WITH_IMM, lengths[i]);
		struct ibv_wc completion;

		fill_pattern(a->buffer, lengths[i], i);
		request.wr.imm_data = 1000 + i;
		completion = deliver(request);
		assert_int_equal(completion.byte_len, GRH_SIZE + lengths[i]);
		assert_int_equal(completion.src_qp, a->qp->qp_num);
		assert_int_equal(completion.imm_data, 1000 + i);
		assert_int_equal(!!(completion.wc_flags & IBV_WC_GRH), on_roce());
		if (!on_roce())
			assert_int_equal(completion.slid, 1);
		expect_pattern(b->buffer + GRH_SIZE, lengths[i], i);
	}
}

static void the_grh_names_both_ends(UNUSED void **state)
{
	struct ibv_qp_attr attributes;

	connect_as(IBV_QPT_UD);
	attributes = connection_attributes(a, endpoint_address(b));
	attributes.ah_attr.is_global = 1;
	endpoint_connect_with(a, attributes);
	assert_true(deliver(make_request(a, IBV_WR_SEND, LENGTH)).wc_flags & IBV_WC_GRH);
	if (on_roce()) {
		/* An IPv4 header takes the last 20 of the 40 bytes. */
		const struct iphdr *header = (void *)(b->buffer + GRH_SIZE - sizeof(*header));

		assert_int_equal(header->version, 4);
		assert_int_equal(be32toh(header->saddr), 0x7f000001);
		assert_int_equal(be32toh(header->daddr), 0x7f000002);
	} else {
		const struct ibv_grh *grh = (void *)b->buffer;

		assert_memory_equal(&grh->sgid, &b->remote.gid, sizeof(grh->sgid));
		assert_memory_equal(&grh->dgid, &a->remote.gid, sizeof(grh->dgid));
	}
}

static void a_completion_is_enough_to_reply(UNUSED void **state)
{
	struct ibv_wc completion;

	connect_as(IBV_QPT_UD);
	completion = deliver(make_request(a, IBV_WR_SEND, LENGTH));
	assert_int_equal(ibv_destroy_ah(b->ah), 0);
	b->ah = ibv_create_ah_from_wc(b->pd, &completion, (struct ibv_grh *)b->buffer, PORT);
	require(b->ah);
	post_recv(a, 0, 0, ROOM);
	perform(b, make_request(b, IBV_WR_SEND, LENGTH));
	assert_int_equal(expect_completion(a->recv_cq, IBV_WC_SUCCESS).src_qp, b->qp->qp_num);
}

static void misaddressed_datagrams_vanish(UNUSED void **state)
{
	struct request request;

	connect_as(IBV_QPT_UD);
	request = make_request(a, IBV_WR_SEND, 1);
	post_recv(b, 0, 0, ROOM);
	request.wr.wr.ud.remote_qkey = QKEY + 1;
	perform(a, request);
	request = make_request(a, IBV_WR_SEND, 2);
	request.wr.wr.ud.remote_qpn = 0x42;
	perform(a, request);
	assert_int_equal(deliver(make_request(a, IBV_WR_SEND, LENGTH)).byte_len, ROOM);
}

static void the_top_qkey_bit_means_the_queue_pairs_own(UNUSED void **state)
{
	struct request request;

	connect_as(IBV_QPT_UD);
	request = make_request(a, IBV_WR_SEND, LENGTH);
	request.wr.wr.ud.remote_qkey = 0x80000000;
	assert_int_equal(deliver(request).byte_len, ROOM);
}

static void a_receive_needs_room_for_the_grh(UNUSED void **state)
{
	connect_as(IBV_QPT_UD);
	post_recv(b, 0, 0, ROOM - 1);
	perform(a, make_request(a, IBV_WR_SEND, LENGTH));
	expect_completion(b->recv_cq, IBV_WC_LOC_LEN_ERR);
}

static void a_send_error_stops_only_the_send_queue(UNUSED void **state)
{
	connect_as(IBV_QPT_UD);
	post_recv(a, 0, 0, ROOM);
	post_send(a, IBV_WR_SEND, port_mtu() + 1);
	post_send(a, IBV_WR_SEND, 1);
	expect_completion(a->send_cq, IBV_WC_LOC_LEN_ERR);
	expect_completion(a->send_cq, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(qp_state(a->qp), IBV_QPS_SQE);
	perform(b, make_request(b, IBV_WR_SEND, LENGTH));
	expect_completion(a->recv_cq, IBV_WC_SUCCESS);
	qp_force(a->qp, IBV_QPS_RTS);
	assert_int_equal(deliver(make_request(a, IBV_WR_SEND, LENGTH)).byte_len, ROOM);
}

static const struct type_case {
	const char *name;
	enum ibv_qp_type type;
	enum ibv_wr_opcode unsupported[2];
} types[] = {
	{ "UC", IBV_QPT_UC, { IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD } },
	{ "UD", IBV_QPT_UD, { IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE } },
};

static void a_send_with_no_receive_succeeds(void **state)
{
	const struct type_case *row = *state;

	connect_as(row->type);
	perform(a, make_request(a, IBV_WR_SEND, 1));
	expect_no_completion(b->recv_cq);
	deliver(make_request(a, IBV_WR_SEND, LENGTH));
	assert_int_equal(qp_state(b->qp), IBV_QPS_RTS);
}

static void opcodes_of_other_transports_are_refused(void **state)
{
	const struct type_case *row = *state;

	connect_as(row->type);
	for (size_t i = 0; i < ARRAY_SIZE(row->unsupported); i++)
		assert_int_equal(try_post(a, make_request(a, row->unsupported[i], 8)), EINVAL);
}

static void a_refused_uc_write_is_dropped_in_silence(UNUSED void **state)
{
	struct request request;

	connect_as(IBV_QPT_UC);
	fill_pattern(a->buffer, LENGTH, 1);
	request = make_request(a, IBV_WR_RDMA_WRITE, LENGTH);
	request_aim(&request, a->remote.buffer, b->mr->lkey);
	perform(a, request);
	deliver(make_request(a, IBV_WR_SEND, 0));
	expect_zeros(b->buffer, LENGTH);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_datagram_lands_after_forty_bytes),
		TEST(the_grh_names_both_ends),
		TEST(a_completion_is_enough_to_reply),
		TEST(misaddressed_datagrams_vanish),
		TEST(the_top_qkey_bit_means_the_queue_pairs_own),
		TEST(a_receive_needs_room_for_the_grh),
		TEST(a_send_error_stops_only_the_send_queue),
		TEST(a_refused_uc_write_is_dropped_in_silence),
	};
	int failures = cmocka_run_group_tests(tests, NULL, NULL);

	failures += RUN_CASES(a_send_with_no_receive_succeeds, types);
	failures += RUN_CASES(opcodes_of_other_transports_are_refused, types);
	return failures != 0;
}

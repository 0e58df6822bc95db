/* The status that a card gives for each mistake on an RC queue pair, and what follows it. */
#include "support/fixture.h"

enum {
	LENGTH = 8,
	FAILING_ID = 41,
	NO_EVENT = -1
};

static struct endpoint *a;
static struct endpoint *b;

static uint64_t last_word(const struct endpoint *endpoint)
{
	return (uintptr_t)endpoint->buffer + endpoint->buffer_size - LENGTH;
}

static void aim_at_region(struct request *request, struct endpoint *owner, int access)
{
	request_aim(request, a->remote.buffer,
		    endpoint_register(owner, b->buffer, 64, access)->rkey);
}

static void rkey_as_lkey(struct request *request)
{
	request->sge[0].lkey = a->mr->rkey;
}

static void local_overrun(struct request *request)
{
	request->sge[0].addr = last_word(a) + 1;
}

static void local_other_pd(struct request *request)
{
	struct endpoint *other = endpoint_open((struct endpoint_options){ .no_qp = true });

	request->sge[0].lkey = endpoint_register(other, a->buffer, 64, FULL_ACCESS)->lkey;
}

static void local_read_only(struct request *request)
{
	request->sge[0].lkey = endpoint_register(a, a->buffer, 64, 0)->lkey;
}

static void lkey_as_rkey(struct request *request)
{
	request_aim(request, a->remote.buffer, b->mr->lkey);
}

static void remote_overrun(struct request *request)
{
	request_aim(request, last_word(b) + 1, a->remote.rkey);
}

static void remote_underrun(struct request *request)
{
	request_aim(request, a->remote.buffer - LENGTH, a->remote.rkey);
}

static void remote_wraps(struct request *request)
{
	request_aim(request, UINT64_MAX - 3, a->remote.rkey);
}

static void remote_stale(UNUSED struct request *request)
{
	assert_int_equal(ibv_dereg_mr(b->mr), 0);
	b->mr = NULL;
}

static void remote_other_pd(struct request *request)
{
	aim_at_region(request, endpoint_open((struct endpoint_options){ .device = 1 }),
		      FULL_ACCESS);
}

static int right_needed(const struct request *request)
{
	if (request->wr.opcode == IBV_WR_RDMA_WRITE)
		return IBV_ACCESS_REMOTE_WRITE;
	return request->wr.opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_REMOTE_READ
						      : IBV_ACCESS_REMOTE_ATOMIC;
}

static void region_lacks_right(struct request *request)
{
	aim_at_region(request, b, FULL_ACCESS & ~right_needed(request));
}

static void misaligned(struct request *request)
{
	request_aim(request, a->remote.buffer + 4, a->remote.rkey);
}

#define LOCAL(opcode, spoil)                                                              \
	{                                                                                 \
#opcode " " #spoil, IBV_WR_##opcode, spoil, IBV_WC_LOC_PROT_ERR, NO_EVENT \
	}
#define REMOTE(opcode, spoil)                                                      \
	{                                                                          \
#opcode " " #spoil, IBV_WR_##opcode, spoil, IBV_WC_REM_ACCESS_ERR, \
			IBV_EVENT_QP_ACCESS_ERR                                    \
	}

static const struct mistake {
	const char *name;
	enum ibv_wr_opcode opcode;
	void (*spoil)(struct request *request);
	enum ibv_wc_status status;
	int responder_event;
} mistakes[] = {
	LOCAL(SEND, rkey_as_lkey),
	LOCAL(SEND, local_overrun),
	LOCAL(RDMA_WRITE, local_other_pd),
	LOCAL(RDMA_READ, local_overrun),
	LOCAL(RDMA_READ, local_read_only),
	REMOTE(RDMA_WRITE, lkey_as_rkey),
	REMOTE(RDMA_WRITE, remote_overrun),
	REMOTE(RDMA_WRITE, remote_underrun),
	REMOTE(RDMA_WRITE, remote_wraps),
	REMOTE(RDMA_WRITE, remote_stale),
	REMOTE(RDMA_WRITE, remote_other_pd),
	REMOTE(RDMA_WRITE, region_lacks_right),
	REMOTE(RDMA_READ, remote_overrun),
	REMOTE(RDMA_READ, remote_stale),
	REMOTE(RDMA_READ, region_lacks_right),
	REMOTE(ATOMIC_FETCH_AND_ADD, remote_underrun),
	REMOTE(ATOMIC_CMP_AND_SWP, region_lacks_right),
	{ "misaligned atomic", IBV_WR_ATOMIC_FETCH_AND_ADD, misaligned, IBV_WC_REM_INV_REQ_ERR,
	  IBV_EVENT_QP_REQ_ERR },
};

static void it_fails_and_flushes_the_rest(void **state)
{
	const struct mistake *row = *state;
	struct ibv_wc completion;
	struct request request;

	pair_connect((struct endpoint_options){ 0 }, &a, &b);
	fill_pattern(a->buffer, a->buffer_size, 1);
	post_recv(a, 1, 0, 64);
	post_recv(b, 2, 0, 64);
	request = make_request(a, row->opcode, LENGTH);
	/* A failure completes even when it is unsignaled. */
	request.wr.send_flags = 0;
	request.wr.wr_id = FAILING_ID;
	row->spoil(&request);
	post(a, request);
	post_send(a, IBV_WR_RDMA_WRITE, LENGTH);

	completion = expect_completion(a->send_cq, row->status);
	assert_int_equal(completion.wr_id, FAILING_ID);
	assert_int_equal(completion.qp_num, a->qp->qp_num);
	expect_completion(a->send_cq, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(expect_completion(a->recv_cq, IBV_WC_WR_FLUSH_ERR).wr_id, 1);
	assert_int_equal(qp_state(a->qp), IBV_QPS_ERR);
	expect_pattern(a->buffer, a->buffer_size, 1);
	if (row->responder_event == NO_EVENT) {
		assert_int_equal(qp_state(b->qp), IBV_QPS_RTS);
		return;
	}
	assert_ptr_equal(expect_async_event(b->context, row->responder_event).element.qp, b->qp);
	assert_int_equal(expect_completion(b->recv_cq, IBV_WC_WR_FLUSH_ERR).wr_id, 2);
	assert_int_equal(qp_state(b->qp), IBV_QPS_ERR);
	expect_zeros(b->buffer, b->buffer_size);
}

static const struct receive_case {
	const char *name;
	uint32_t sent, room;
	size_t offset;
	enum ibv_wc_status sender, receiver;
} bad_receives[] = {
	{ "one byte short", 9, 8, 0, IBV_WC_REM_INV_REQ_ERR, IBV_WC_LOC_LEN_ERR },
	{ "packets short", 40000, 2048, 0, IBV_WC_REM_INV_REQ_ERR, IBV_WC_LOC_LEN_ERR },
	{ "small, out of bounds", 8, 8, DEFAULT_BUFFER_SIZE - 4, IBV_WC_REM_OP_ERR,
	  IBV_WC_LOC_PROT_ERR },
	{ "large, out of bounds", 40000, 40000, 40000, IBV_WC_REM_OP_ERR, IBV_WC_LOC_PROT_ERR },
};

static void a_bad_receive_fails_both_ends(void **state)
{
	const struct receive_case *row = *state;

	pair_connect((struct endpoint_options){ 0 }, &a, &b);
	post_recv(b, FAILING_ID, row->offset, row->room);
	post_send(a, IBV_WR_SEND, row->sent);
	expect_completion(a->send_cq, row->sender);
	assert_int_equal(expect_completion(b->recv_cq, row->receiver).wr_id, FAILING_ID);
	assert_int_equal(qp_state(a->qp), IBV_QPS_ERR);
	assert_int_equal(qp_state(b->qp), IBV_QPS_ERR);
}

static void the_responders_own_flags_are_checked(UNUSED void **state)
{
	struct ibv_qp_attr attributes = { .qp_access_flags = IBV_ACCESS_REMOTE_READ };
	enum ibv_wc_status status;

	pair_connect((struct endpoint_options){ 0 }, &a, &b);
	assert_int_equal(ibv_modify_qp(b->qp, &attributes, IBV_QP_ACCESS_FLAGS), 0);
	perform(a, make_request(a, IBV_WR_RDMA_READ, LENGTH));
	fill_pattern(a->buffer, LENGTH, 1);
	post_send(a, IBV_WR_RDMA_WRITE, LENGTH);
	status = wait_completion(a->send_cq).status;
	/* Cards differ on which of the two it is. */
	assert_true(status == IBV_WC_REM_INV_REQ_ERR || status == IBV_WC_REM_ACCESS_ERR);
	expect_zeros(b->buffer, LENGTH);
}

static void packets_above_the_receivers_mtu_are_invalid(UNUSED void **state)
{
	struct ibv_qp_attr attributes;

	pair_open((struct endpoint_options){ 0 }, &a, &b);
	endpoint_connect(a, endpoint_address(b));
	attributes = connection_attributes(b, endpoint_address(a));
	attributes.path_mtu = IBV_MTU_256;
	endpoint_connect_with(b, attributes);
	perform(a, make_request(a, IBV_WR_RDMA_WRITE, 256));
	post_send(a, IBV_WR_RDMA_WRITE, 4000);
	expect_completion(a->send_cq, IBV_WC_REM_INV_REQ_ERR);
}

static void a_failed_completion_holds_poison(UNUSED void **state)
{
	struct ibv_wc completion;

	pair_connect((struct endpoint_options){ 0 }, &a, &b);
	post_recv(a, FAILING_ID, 0, LENGTH);
	qp_force(a->qp, IBV_QPS_ERR);
	post_send(a, IBV_WR_SEND, LENGTH);
	completion = expect_completion(a->recv_cq, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(completion.wr_id, FAILING_ID);
	assert_int_equal(completion.qp_num, a->qp->qp_num);
	assert_int_not_equal(completion.opcode, IBV_WC_RECV);
	assert_true(completion.byte_len > LENGTH);
	assert_int_not_equal(expect_completion(a->send_cq, IBV_WC_WR_FLUSH_ERR).opcode,
			     IBV_WC_SEND);
}

static void error_flushes_in_order_and_keeps_flushing(UNUSED void **state)
{
	pair_connect((struct endpoint_options){ 0 }, &a, &b);
	for (uint64_t id = 0; id < 6; id++) {
		struct request request = make_request(a, IBV_WR_SEND, LENGTH);

		if (id == 3)
			qp_force(a->qp, IBV_QPS_ERR);
		request.wr.wr_id = id;
		post(a, request);
		post_recv(a, id, 0, LENGTH);
	}
	for (uint64_t id = 0; id < 6; id++) {
		assert_int_equal(expect_completion(a->send_cq, IBV_WC_WR_FLUSH_ERR).wr_id, id);
		assert_int_equal(expect_completion(a->recv_cq, IBV_WC_WR_FLUSH_ERR).wr_id, id);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(the_responders_own_flags_are_checked),
		TEST(packets_above_the_receivers_mtu_are_invalid),
		TEST(a_failed_completion_holds_poison),
		TEST(error_flushes_in_order_and_keeps_flushing),
	};
	int failures = cmocka_run_group_tests(tests, NULL, NULL);

	failures += RUN_CASES(it_fails_and_flushes_the_rest, mistakes);
	failures += RUN_CASES(a_bad_receive_fails_both_ends, bad_receives);
	return failures != 0;
}

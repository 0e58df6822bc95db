/* SEND, WRITE and READ on connected queue pairs: the bytes, and both completions. */
#include <string.h>

#include "support/fixture.h"

enum {
	IMMEDIATE = 0x0a0b0c0d,
	RECEIVE_ID = 77,
	SEND_ID = 88,
	BUFFER_SIZE = 2 * MIB
};

static const struct operation {
	const char *name;
	enum ibv_qp_type type;
	enum ibv_wr_opcode opcode;
	enum ibv_wc_opcode sent_as;
	/* 0 when it consumes no receive. */
	enum ibv_wc_opcode received_as;
	bool immediate;
} operations[] = {
	{ "RC SEND", IBV_QPT_RC, IBV_WR_SEND, IBV_WC_SEND, IBV_WC_RECV, false },
	{ "RC SEND, immediate", IBV_QPT_RC, IBV_WR_SEND_WITH_IMM, IBV_WC_SEND, IBV_WC_RECV, true },
	{ "RC WRITE", IBV_QPT_RC, IBV_WR_RDMA_WRITE, IBV_WC_RDMA_WRITE, 0, false },
	{ "RC WRITE, immediate", IBV_QPT_RC, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WC_RDMA_WRITE,
	  IBV_WC_RECV_RDMA_WITH_IMM, true },
	{ "RC READ", IBV_QPT_RC, IBV_WR_RDMA_READ, IBV_WC_RDMA_READ, 0, false },
	{ "UC SEND", IBV_QPT_UC, IBV_WR_SEND, IBV_WC_SEND, IBV_WC_RECV, false },
	{ "UC SEND, immediate", IBV_QPT_UC, IBV_WR_SEND_WITH_IMM, IBV_WC_SEND, IBV_WC_RECV, true },
	{ "UC WRITE", IBV_QPT_UC, IBV_WR_RDMA_WRITE, IBV_WC_RDMA_WRITE, 0, false },
	{ "UC WRITE, immediate", IBV_QPT_UC, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WC_RDMA_WRITE,
	  IBV_WC_RECV_RDMA_WITH_IMM, true },
};

static struct endpoint *a;
static struct endpoint *b;

static void connect_as(enum ibv_qp_type type)
{
	pair_connect((struct endpoint_options){ .type = type, .buffer_size = BUFFER_SIZE }, &a, &b);
}

static void start(const struct operation *operation, struct request request)
{
	if (operation->received_as)
		post_recv(b, RECEIVE_ID, 0, BUFFER_SIZE);
	request.wr.wr_id = SEND_ID;
	request.wr.imm_data = IMMEDIATE;
	post(a, request);
}

static void finish(const struct operation *operation, uint32_t length)
{
	struct ibv_wc completion = expect_completion(a->send_cq, IBV_WC_SUCCESS);

	assert_int_equal(completion.wr_id, SEND_ID);
	assert_int_equal(completion.opcode, operation->sent_as);
	assert_int_equal(completion.qp_num, a->qp->qp_num);
	if (operation->opcode == IBV_WR_RDMA_READ)
		assert_int_equal(completion.byte_len, length);
	if (!operation->received_as) {
		/* A UC completion promises no arrival, but the last byte is the last to land. */
		if (operation->type == IBV_QPT_UC && length > 0)
			WAIT_UNTIL(load_acquire((_Atomic uint8_t *)&b->buffer[length - 1]));
		expect_no_completion(b->recv_cq);
		return;
	}
	completion = expect_completion(b->recv_cq, IBV_WC_SUCCESS);
	assert_int_equal(completion.wr_id, RECEIVE_ID);
	assert_int_equal(completion.opcode, operation->received_as);
	assert_int_equal(completion.qp_num, b->qp->qp_num);
	assert_int_equal(completion.byte_len, length);
	assert_int_equal(!!(completion.wc_flags & IBV_WC_WITH_IMM), operation->immediate);
	if (operation->immediate)
		assert_int_equal(completion.imm_data, IMMEDIATE);
}

static void every_length_arrives_intact(void **state)
{
	static const uint32_t lengths[] = { 0,	  1,	 3,	8,     31,     32,
					    33,	  64,	 1023,	1024,  1025,   2048,
					    4097, 16384, 16385, 65537, MIB + 3 };
	const struct operation *operation = *state;
	bool reads = operation->opcode == IBV_WR_RDMA_READ;

	connect_as(operation->type);
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		uint8_t *destination = reads ? a->buffer : b->buffer;

		fill_pattern(reads ? b->buffer : a->buffer, lengths[i] + 64, i);
		memset(destination, 0, lengths[i] + 64);
		start(operation, make_request(a, operation->opcode, lengths[i]));
		finish(operation, lengths[i]);
		expect_pattern(destination, lengths[i], i);
		expect_zeros(destination + lengths[i], 64);
	}
}

static void an_empty_message_needs_no_list_and_no_key(void **state)
{
	const struct operation *operation = *state;
	struct request request;

	connect_as(operation->type);
	request = make_request(a, operation->opcode, 0);
	request.wr.num_sge = 0;
	request_aim(&request, 0, 0);
	start(operation, request);
	finish(operation, 0);
}

/* Out of order in memory, with an empty piece, and not ending where packets do. */
static uint32_t scatter(const struct endpoint *endpoint, struct ibv_sge *list, uint32_t scale)
{
	list[0] = buffer_sge(endpoint, MIB + 1, 3 * scale);
	list[1] = buffer_sge(endpoint, 9, 0);
	list[2] = buffer_sge(endpoint, 7, 11 * scale);
	list[3] = buffer_sge(endpoint, MIB / 2, 5 * scale);
	return 19 * scale;
}

static void expect_same_bytes(const struct ibv_sge *list, const uint8_t *flat)
{
	for (int i = 0; i < DEFAULT_SGES; flat += list[i++].length)
		assert_memory_equal((void *)(uintptr_t)list[i].addr, flat, list[i].length);
}

static const uint32_t scales[] = { 1, 301, 9001 };

static void a_local_list_is_taken_in_order(void **state)
{
	const struct operation *operation = *state;
	bool reads = operation->opcode == IBV_WR_RDMA_READ;

	connect_as(operation->type);
	fill_pattern(reads ? b->buffer : a->buffer, BUFFER_SIZE, 1);
	for (size_t i = 0; i < ARRAY_SIZE(scales); i++) {
		struct request request = make_request(a, operation->opcode, 0);
		uint32_t length = scatter(a, request.sge, scales[i]);

		request.wr.num_sge = DEFAULT_SGES;
		start(operation, request);
		finish(operation, length);
		expect_same_bytes(request.sge, b->buffer);
	}
}

static void a_receive_scatters_in_order(UNUSED void **state)
{
	connect_as(IBV_QPT_RC);
	for (size_t i = 0; i < ARRAY_SIZE(scales); i++) {
		struct ibv_sge list[DEFAULT_SGES];
		uint32_t length = scatter(b, list, scales[i]);

		fill_pattern(a->buffer, length, i);
		assert_int_equal(try_post_recv(b, 0, list, DEFAULT_SGES), 0);
		perform(a, make_request(a, IBV_WR_SEND, length));
		assert_int_equal(expect_completion(b->recv_cq, IBV_WC_SUCCESS).byte_len, length);
		expect_same_bytes(list, a->buffer);
	}
}

static void inline_data_is_copied_at_the_post(UNUSED void **state)
{
	uint8_t unregistered[DEFAULT_INLINE];
	struct request request;

	connect_as(IBV_QPT_RC);
	fill_pattern(unregistered, sizeof(unregistered), 4);
	request = make_request(a, IBV_WR_SEND, 0);
	request.wr.send_flags |= IBV_SEND_INLINE;
	request.wr.num_sge = 2;
	request.sge[0] = (struct ibv_sge){ (uintptr_t)unregistered, 5, 0 };
	request.sge[1] = (struct ibv_sge){ (uintptr_t)unregistered + 5, DEFAULT_INLINE - 5, 0 };
	/* With no receive posted yet, the message can only arrive after its source is gone. */
	post(a, request);
	explicit_bzero(unregistered, sizeof(unregistered));
	post_recv(b, 0, 0, DEFAULT_INLINE);
	expect_completion(b->recv_cq, IBV_WC_SUCCESS);
	expect_pattern(b->buffer, DEFAULT_INLINE, 4);
}

static void a_fenced_write_carries_what_the_read_fetched(UNUSED void **state)
{
	enum {
		LENGTH = MIB / 2
	};
	struct request read;
	struct request write;

	connect_as(IBV_QPT_RC);
	fill_pattern(b->buffer, LENGTH, 5);
	read = make_request(a, IBV_WR_RDMA_READ, LENGTH);
	write = make_request(a, IBV_WR_RDMA_WRITE, LENGTH);
	request_aim(&write, a->remote.buffer + MIB, a->remote.rkey);
	write.wr.send_flags |= IBV_SEND_FENCE;
	write.wr.sg_list = write.sge;
	read.wr.next = &write.wr;
	post(a, read);
	assert_int_equal(expect_completion(a->send_cq, IBV_WC_SUCCESS).opcode, IBV_WC_RDMA_READ);
	assert_int_equal(expect_completion(a->send_cq, IBV_WC_SUCCESS).opcode, IBV_WC_RDMA_WRITE);
	expect_pattern(b->buffer + MIB, LENGTH, 5);
}

static void reads_beyond_the_depth_wait_their_turn(UNUSED void **state)
{
	enum {
		PIECE = 3000
	};

	connect_as(IBV_QPT_RC);
	fill_pattern(b->buffer, DEFAULT_DEPTH * PIECE, 6);
	for (size_t i = 0; i < DEFAULT_DEPTH; i++) {
		struct request request = make_request(a, IBV_WR_RDMA_READ, PIECE);

		request.wr.wr_id = i;
		request.sge[0].addr += i * PIECE;
		request.wr.wr.rdma.remote_addr += i * PIECE;
		post(a, request);
	}
	for (size_t i = 0; i < DEFAULT_DEPTH; i++)
		assert_int_equal(expect_completion(a->send_cq, IBV_WC_SUCCESS).wr_id, i);
	expect_pattern(a->buffer, DEFAULT_DEPTH * PIECE, 6);
}

static void many_unpolled_sends_keep_their_bytes(UNUSED void **state)
{
	enum {
		COUNT = 1000,
		PIECE = 4000
	};

	pair_connect((struct endpoint_options){ .depth = COUNT, .buffer_size = 4 * MIB }, &a, &b);
	fill_pattern(a->buffer, COUNT * PIECE, 7);
	for (size_t i = 0; i < COUNT; i++) {
		struct request request = make_request(a, IBV_WR_SEND, PIECE);

		request.sge[0].addr += i * PIECE;
		post_recv(b, i, i * PIECE, PIECE);
		perform(a, request);
	}
	memset(a->buffer, 0, COUNT * PIECE);
	for (size_t i = 0; i < COUNT; i++)
		assert_int_equal(expect_completion(b->recv_cq, IBV_WC_SUCCESS).wr_id, i);
	expect_pattern(b->buffer, COUNT * PIECE, 7);
}

static void a_queue_pair_can_talk_to_itself(UNUSED void **state)
{
	a = endpoint_open((struct endpoint_options){ 0 });
	endpoint_connect(a, endpoint_address(a));
	fill_pattern(a->buffer, 3000, 8);
	post_recv(a, 0, 4096, 3000);
	perform(a, make_request(a, IBV_WR_SEND, 3000));
	expect_completion(a->recv_cq, IBV_WC_SUCCESS);
	expect_pattern(a->buffer + 4096, 3000, 8);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_receive_scatters_in_order),
		TEST(inline_data_is_copied_at_the_post),
		TEST(a_fenced_write_carries_what_the_read_fetched),
		TEST(reads_beyond_the_depth_wait_their_turn),
		TEST(many_unpolled_sends_keep_their_bytes),
		TEST(a_queue_pair_can_talk_to_itself),
	};
	int failures = cmocka_run_group_tests(tests, NULL, NULL);

	failures += RUN_CASES(every_length_arrives_intact, operations);
	failures += RUN_CASES(an_empty_message_needs_no_list_and_no_key, operations);
	failures += RUN_CASES(a_local_list_is_taken_in_order, operations);
	return failures != 0;
}

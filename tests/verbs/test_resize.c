/* Resizing a CQ or an SRQ loses nothing, whatever is in it or on its way. */
#include <errno.h>

#include "support/peer.h"

enum {
	MESSAGES = 1500,
	SIZE = 100,
	WINDOW = 8,
};

static struct endpoint *a;
static struct endpoint *b;

static int resize_srq(uint32_t depth)
{
	return ibv_modify_srq(b->srq, &(struct ibv_srq_attr){ .max_wr = depth }, IBV_SRQ_MAX_WR);
}

static void send_numbered(unsigned int number)
{
	fill_pattern(a->buffer, SIZE, number);
	perform(a, make_request(a, IBV_WR_SEND, SIZE));
}

static void post_numbered(unsigned int number)
{
	post_recv(b, number, (size_t)(number % WINDOW) * SIZE, SIZE);
}

static void expect_numbered(unsigned int number)
{
	assert_int_equal(expect_completion(b->recv_cq, IBV_WC_SUCCESS).wr_id, number);
	expect_pattern(b->buffer + (size_t)(number % WINDOW) * SIZE, SIZE, number);
}

static void a_cq_keeps_its_completions(UNUSED void **state)
{
	pair_connect((struct endpoint_options){ .cq_depth = 2 }, &a, &b);
	for (unsigned int i = 0; i < 5; i++) {
		if (i == 2)
			assert_int_equal(ibv_resize_cq(b->recv_cq, 100), 0);
		post_numbered(i);
		send_numbered(i);
	}
	assert_int_equal(ibv_resize_cq(b->recv_cq, 4), EINVAL);
	assert_int_equal(ibv_resize_cq(b->recv_cq, 0), EINVAL);
	assert_int_equal(ibv_resize_cq(b->recv_cq, INT32_MAX), EINVAL);
	assert_int_equal(b->recv_cq->cqe, 100);
	assert_int_equal(ibv_resize_cq(b->recv_cq, 5), 0);
	assert_int_equal(b->recv_cq->cqe, 5);
	for (unsigned int i = 0; i < 5; i++)
		expect_numbered(i);
	expect_no_completion(b->recv_cq);
}

static void a_new_ring_is_empty_on_every_lap(UNUSED void **state)
{
	pair_connect((struct endpoint_options){ 0 }, &a, &b);
	for (int i = 0; i < 300; i++) {
		assert_int_equal(ibv_resize_cq(a->send_cq, 1), 0);
		expect_no_completion(a->send_cq);
		perform(a, make_request(a, IBV_WR_RDMA_WRITE, 1));
	}
}

static void an_srq_holds_exactly_its_new_size(UNUSED void **state)
{
	pair_connect((struct endpoint_options){ .srq = true, .depth = 2, .cq_depth = 8 }, &a, &b);
	post_numbered(0);
	post_numbered(1);
	assert_int_equal(resize_srq(1), EINVAL);
	assert_int_equal(resize_srq(3), 0);
	post_numbered(2);
	assert_int_equal(try_post_recv(b, 0, NULL, 0), ENOMEM);
	for (unsigned int i = 0; i < 3; i++) {
		send_numbered(i);
		expect_numbered(i);
	}
	assert_int_equal(resize_srq(0), EINVAL);
	assert_int_equal(resize_srq(1), 0);
	post_numbered(3);
	assert_int_equal(try_post_recv(b, 0, NULL, 0), ENOMEM);
}

static void stream(struct peer *parent, UNUSED const void *argument)
{
	a = endpoint_open((struct endpoint_options){ 0 });
	peer_connect(parent, a);
	peer_barrier(parent);
	for (unsigned int i = 0; i < MESSAGES; i++)
		send_numbered(i);
	peer_barrier(parent);
}

static void both_resize_under_traffic_from_another_process(UNUSED void **state)
{
	struct peer *peer = peer_start(stream, NULL);

	b = endpoint_open((struct endpoint_options){ .device = 1, .srq = true });
	peer_connect(peer, b);
	for (unsigned int i = 0; i < WINDOW; i++)
		post_numbered(i);
	peer_barrier(peer);
	for (unsigned int i = 0; i < MESSAGES; i++) {
		if (i % 4 == 0)
			assert_int_equal(ibv_resize_cq(b->recv_cq, WINDOW + i % 61), 0);
		if (i % 4 == 2)
			assert_int_equal(resize_srq(WINDOW + i % 37), 0);
		expect_numbered(i);
		post_numbered(i + WINDOW);
	}
	peer_barrier(peer);
	peer_join(peer);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_cq_keeps_its_completions),
		TEST(a_new_ring_is_empty_on_every_lap),
		TEST(an_srq_holds_exactly_its_new_size),
		TEST(both_resize_under_traffic_from_another_process),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

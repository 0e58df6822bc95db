/* Work queues hold exactly what was granted, and polling is what frees their slots. */
#include <errno.h>

#include "support/fixture.h"

static struct endpoint *a;
static struct endpoint *b;

static int try_write(unsigned int flags)
{
	struct request request = make_request(a, IBV_WR_RDMA_WRITE, 1);

	request.wr.send_flags = flags;
	return try_post(a, request);
}

static void only_polling_frees_send_slots(UNUSED void **state)
{
	pair_connect((struct endpoint_options){ .depth = 5 }, &a, &b);
	for (int lap = 0; lap < 10; lap++) {
		for (int i = 0; i < 4; i++)
			assert_int_equal(try_write(0), 0);
		/* Its arrival shows that all five have been carried out. */
		post_recv(b, 0, 0, 1);
		post_send(a, IBV_WR_SEND, 1);
		expect_completion(b->recv_cq, IBV_WC_SUCCESS);
		assert_int_equal(try_write(0), ENOMEM);
		assert_int_equal(expect_completion(a->send_cq, IBV_WC_SUCCESS).opcode, IBV_WC_SEND);
		expect_no_completion(a->send_cq);
	}
}

static void signal_all_overrides_the_flag(UNUSED void **state)
{
	pair_connect((struct endpoint_options){ .signal_all = true }, &a, &b);
	assert_int_equal(try_write(0), 0);
	expect_completion(a->send_cq, IBV_WC_SUCCESS);
}

static void only_polling_frees_receive_slots(UNUSED void **state)
{
	pair_connect((struct endpoint_options){ .depth = 3 }, &a, &b);
	for (int i = 0; i < 3; i++)
		post_recv(b, i, 0, 1);
	perform(a, make_request(a, IBV_WR_SEND, 1));
	assert_int_equal(try_post_recv(b, 0, NULL, 0), ENOMEM);
	expect_completion(b->recv_cq, IBV_WC_SUCCESS);
	assert_int_equal(try_post_recv(b, 0, NULL, 0), 0);
	assert_int_equal(try_post_recv(b, 0, NULL, 0), ENOMEM);
}

static void requests_beyond_the_grant_are_refused(UNUSED void **state)
{
	struct request request;

	pair_connect((struct endpoint_options){ 0 }, &a, &b);
	request = make_request(a, IBV_WR_RDMA_WRITE, DEFAULT_INLINE + 1);
	request.wr.send_flags |= IBV_SEND_INLINE;
	assert_int_equal(try_post(a, request), EINVAL);
	request = make_request(a, IBV_WR_RDMA_WRITE, 1);
	request.wr.num_sge = DEFAULT_SGES + 1;
	assert_int_equal(try_post(a, request), EINVAL);
	assert_int_equal(try_post_recv(a, 0, request.sge, DEFAULT_SGES + 1), EINVAL);
	assert_int_equal(try_post(a, make_request(a, IBV_WR_TSO, 1)), EINVAL);
	perform(a, make_request(a, IBV_WR_RDMA_WRITE, 1));
}

static void a_list_is_posted_up_to_the_bad_request(UNUSED void **state)
{
	struct ibv_send_wr *bad = NULL;
	struct request list[4];

	pair_connect((struct endpoint_options){ .depth = 2 }, &a, &b);
	for (size_t i = 0; i < ARRAY_SIZE(list); i++) {
		list[i] = make_request(a, IBV_WR_RDMA_WRITE, 1);
		list[i].wr.wr_id = i;
		list[i].wr.sg_list = list[i].sge;
		list[i].wr.next = i + 1 < ARRAY_SIZE(list) ? &list[i + 1].wr : NULL;
	}
	assert_int_equal(ibv_post_send(a->qp, &list[0].wr, &bad), ENOMEM);
	assert_ptr_equal(bad, &list[2].wr);
	assert_int_equal(expect_completion(a->send_cq, IBV_WC_SUCCESS).wr_id, 0);
	assert_int_equal(expect_completion(a->send_cq, IBV_WC_SUCCESS).wr_id, 1);
	expect_no_completion(a->send_cq);
}

static void reset_and_destroy_remove_unpolled_completions(UNUSED void **state)
{
	pair_connect((struct endpoint_options){ 0 }, &a, &b);
	post_recv(a, 0, 0, 1);
	post_recv(b, 0, 0, 1);
	perform(a, make_request(a, IBV_WR_SEND, 1));
	perform(b, make_request(b, IBV_WR_SEND, 1));
	qp_force(a->qp, IBV_QPS_RESET);
	expect_no_completion(a->recv_cq);
	assert_int_equal(ibv_destroy_qp(b->qp), 0);
	b->qp = NULL;
	expect_no_completion(b->recv_cq);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(only_polling_frees_send_slots),
		TEST(signal_all_overrides_the_flag),
		TEST(only_polling_frees_receive_slots),
		TEST(requests_beyond_the_grant_are_refused),
		TEST(a_list_is_posted_up_to_the_bad_request),
		TEST(reset_and_destroy_remove_unpolled_completions),
	};

	return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}

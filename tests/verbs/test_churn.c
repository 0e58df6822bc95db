/* Queue pairs that come and go for a long time. */
#include <unistd.h>

#include "support/agent.h"

enum {
	/* More than the agent remembers. */
	WARM_UP = 2048,
	CHURN = 8 * 1024,
	/* The remembered numbers lie across a page more or less, and one may be on the way out. */
	SLACK_PAGES = 3,
};

static void churn(struct endpoint *owner, int count)
{
	struct ibv_qp_init_attr init = {
		.send_cq = owner->send_cq,
		.recv_cq = owner->recv_cq,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1 },
		.qp_type = IBV_QPT_RC,
	};

	while (count--) {
		struct ibv_qp *qp = ibv_create_qp(owner->pd, &init);

		require(qp);
		assert_int_equal(ibv_destroy_qp(qp), 0);
	}
}

static void forgotten_qps_leave_no_memory_and_old_ones_still_work(UNUSED void **state)
{
	struct endpoint *a;
	struct endpoint *b;

	pair_connect((struct endpoint_options){ 0 }, &a, &b);
	pid_t agent = agent_of(a->context);

	churn(a, WARM_UP);
	long warm_kib = status_number(agent, "RssShmem:");

	churn(a, CHURN);
	assert_in_range(status_number(agent, "RssShmem:"), 1,
			warm_kib + SLACK_PAGES * getpagesize() / 1024);
	perform(a, make_request(a, IBV_WR_RDMA_WRITE, 8));
	perform(b, make_request(b, IBV_WR_RDMA_WRITE, 8));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(forgotten_qps_leave_no_memory_and_old_ones_still_work),
	};

	return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}

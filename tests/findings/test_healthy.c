/* What looks like trouble, and is not. */
#include <errno.h>

#include "findings/findings.h"

/* Work on another connection, which gives the agent its turn at what was posted before. */
static void let_packets_travel(void)
{
	struct endpoint *a, *b;

	pair_connect((struct endpoint_options){ 0 }, &a, &b);
	perform(a, make_request(a, IBV_WR_RDMA_WRITE, 8));
}

static void a_peer_may_become_ready_within_the_retries(UNUSED void **state)
{
	struct endpoint *a, *b;

	pair_open((struct endpoint_options){ 0 }, &a, &b);
	endpoint_connect(a, endpoint_address(b));
	post_send(a, IBV_WR_RDMA_WRITE, 8);
	let_packets_travel();
	endpoint_connect(b, endpoint_address(a));
	expect_completion(a->send_cq, IBV_WC_SUCCESS);
	expect_healthy();
}

static void a_receive_may_come_late(UNUSED void **state)
{
	struct plan plan = plan_open_type(IBV_QPT_RC);

	plan_connect(&plan);
	post_send(plan.a, IBV_WR_SEND, 8);
	let_packets_travel();
	post_recv(plan.b, 1, 0, 64);
	expect_completion(plan.a->send_cq, IBV_WC_SUCCESS);
	expect_healthy();
}

static void a_program_may_ask_for_a_flush(UNUSED void **state)
{
	struct plan plan = plan_open_type(IBV_QPT_RC);

	plan_connect(&plan);
	post_send(plan.a, IBV_WR_SEND, 8);
	let_packets_travel();
	qp_force(plan.a->qp, IBV_QPS_ERR);
	expect_completion(plan.a->send_cq, IBV_WC_WR_FLUSH_ERR);
	destroy_qp(plan.b);
	destroy_qp(plan.a);
	expect_healthy();
}

static void a_busy_datagram_qp_may_drop_some(UNUSED void **state)
{
	struct plan plan = plan_open_type(IBV_QPT_UD);

	plan_connect(&plan);
	post_recv(plan.b, 1, 0, 64);
	send_expecting(plan.a, IBV_WC_SUCCESS);
	expect_completion(plan.b->recv_cq, IBV_WC_SUCCESS);
	send_expecting(plan.a, IBV_WC_SUCCESS);
	await_finding("no-recv-posted", "note");
	destroy_qp(plan.b);
	send_expecting(plan.a, IBV_WC_SUCCESS);
	await_finding("peer-gone", "note");
	expect_healthy();
}

static void an_empty_write_may_have_any_key(UNUSED void **state)
{
	struct plan plan = plan_open_type(IBV_QPT_RC);

	plan_connect(&plan);
	plan.a->remote.rkey = __builtin_bswap32(plan.a->remote.rkey);
	perform(plan.a, make_request(plan.a, IBV_WR_RDMA_WRITE, 0));
	expect_healthy();
}

static void a_refused_call_is_only_a_note(UNUSED void **state)
{
	struct plan plan = plan_open_type(IBV_QPT_RC);
	int mask = required_mask(IBV_QPT_RC, IBV_QPS_RTR) & ~IBV_QP_MIN_RNR_TIMER;

	qp_advance(plan.a->qp, plan.of_a, IBV_QPS_INIT);
	plan.of_a.qp_state = IBV_QPS_RTR;
	assert_int_equal(ibv_modify_qp(plan.a->qp, &plan.of_a, mask), EINVAL);
	struct json_object *finding = await_finding("bad-attribute", "note");

	expect_text(finding, "/message", "IBV_QP_MIN_RNR_TIMER");
	expect_text(finding, "/ends/0/site", "test_healthy.c:");
	expect_number(finding, "/evidence/errno", EINVAL);
	expect_healthy();
}

int main(void)
{
	int failures = RUN_ISOLATED(a_peer_may_become_ready_within_the_retries);

	failures += RUN_ISOLATED(a_receive_may_come_late);
	failures += RUN_ISOLATED(a_program_may_ask_for_a_flush);
	failures += RUN_ISOLATED(a_busy_datagram_qp_may_drop_some);
	failures += RUN_ISOLATED(an_empty_write_may_have_any_key);
	failures += RUN_ISOLATED(a_refused_call_is_only_a_note);
	return failures != 0;
}

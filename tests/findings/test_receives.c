/* Messages that find no receive. */
#include "findings/findings.h"

static const struct row {
	const char *name;
	bool srq;
} queues[] = { { "RQ", false }, { "SRQ", true } };

static void running_out_of_receives_is_counted(void **state)
{
	const struct row *row = *state;
	struct plan plan = plan_open((struct endpoint_options){ 0 },
				     (struct endpoint_options){ .srq = row->srq });

	plan.of_a.rnr_retry = 1;
	plan_connect(&plan);
	for (int i = 0; i < 2; i++) {
		post_recv(plan.b, i, 0, 64);
		send_expecting(plan.a, IBV_WC_SUCCESS);
	}
	send_expecting(plan.a, IBV_WC_RNR_RETRY_EXC_ERR);
	struct json_object *finding = expect_only_error("no-recv-posted");

	expect_number(finding, "/evidence/receiver_qpn", plan.b->qp->qp_num);
	expect_text(finding, "/evidence/queue", row->name);
	expect_number(finding, "/evidence/posted", 2);
	expect_number(finding, "/evidence/used", 2);
}

static void a_stall_is_an_error_only_while_it_lasts(UNUSED void **state)
{
	struct plan plan = plan_open_type(IBV_QPT_RC);

	plan_connect(&plan);
	post_recv(plan.b, 1, 0, 64);
	qp_force(plan.b->qp, IBV_QPS_RESET);
	endpoint_connect_with(plan.b, plan.of_b);
	post_send(plan.a, IBV_WR_SEND, 8);
	struct json_object *finding = expect_only_error("no-recv-posted");

	expect_text(finding, "/stalled", "true");
	expect_number(finding, "/evidence/dropped_by_reset", 1);
	expect_number(finding, "/evidence/posted", 0);

	post_recv(plan.b, 2, 0, 64);
	expect_completion(plan.a->send_cq, IBV_WC_SUCCESS);
	await_finding("no-recv-posted", "note");
	expect_healthy();
}

static void a_datagram_qp_that_never_receives_is_stuck(UNUSED void **state)
{
	struct plan plan = plan_open_type(IBV_QPT_UD);

	plan_connect(&plan);
	send_expecting(plan.a, IBV_WC_SUCCESS);
	expect_text(expect_only_error("no-recv-posted"), "/stalled", "true");
}

int main(void)
{
	int failures = RUN_ISOLATED_CASES(running_out_of_receives_is_counted, queues);

	failures += RUN_ISOLATED(a_stall_is_an_error_only_while_it_lasts);
	failures += RUN_ISOLATED(a_datagram_qp_that_never_receives_is_stuck);
	return failures != 0;
}

/* Ends that are addressed correctly, but disagree, are not ready, or are gone. */
#include <byteswap.h>
#include <fcntl.h>

#include "findings/findings.h"

static void a_sender_ahead_of_its_peer_fails(UNUSED void **state)
{
	struct plan plan = plan_open_type(IBV_QPT_RC);

	plan.of_a.sq_psn = 0x5b6d99;
	plan.of_b.rq_psn = 0;
	plan_connect(&plan);
	post_recv(plan.b, 1, 0, 64);
	send_expecting(plan.a, IBV_WC_RETRY_EXC_ERR);
	struct json_object *finding = expect_only_error("psn-mismatch");

	expect_number(finding, "/evidence/sq_psn", 0x5b6d99);
	expect_number(finding, "/evidence/rq_psn", 0);
	expect_text(finding, "/because", "(qp_advance)");
}

static void a_sender_just_behind_delivers_nothing(UNUSED void **state)
{
	struct plan plan = plan_open_type(IBV_QPT_RC);

	plan.of_b.rq_psn = plan.of_a.sq_psn + 1;
	plan_connect(&plan);
	post_recv(plan.b, 1, 0, 64);
	send_expecting(plan.a, IBV_WC_SUCCESS);
	expect_text(expect_only_error("psn-mismatch"), "/symptom", "duplicate");
	expect_no_completion(plan.b->recv_cq);
}

static const struct reuse {
	const char *name;
	uint32_t before;
	uint32_t after;
	enum ibv_wc_status status;
} reuses[] = {
	{ "by a shorter message", 4096, 8, IBV_WC_RETRY_EXC_ERR },
	{ "by a longer message", 2048, 4096, IBV_WC_REM_INV_REQ_ERR },
};

static void a_psn_reused_after_one_side_resets_is_a_mismatch(void **state)
{
	const struct reuse *reuse = *state;
	struct plan plan = plan_open_type(IBV_QPT_RC);

	plan_connect(&plan);
	post_recv(plan.b, 1, 0, 4096);
	post_recv(plan.b, 2, 0, 4096);
	perform(plan.a, make_request(plan.a, IBV_WR_SEND, reuse->before));
	qp_force(plan.a->qp, IBV_QPS_RESET);
	endpoint_connect_with(plan.a, plan.of_a);
	post_send(plan.a, IBV_WR_SEND, reuse->after);
	expect_completion(plan.a->send_cq, reuse->status);
	expect_text(expect_only_error("psn-mismatch"), "/fix", "RESET");
}

static void a_swapped_psn_is_mangled(UNUSED void **state)
{
	struct plan plan = plan_open_type(IBV_QPT_RC);

	plan.of_a.sq_psn = 0x561234;
	plan.of_b.rq_psn = bswap_32(0x561234);
	plan_connect(&plan);
	send_expecting(plan.a, IBV_WC_RETRY_EXC_ERR);
	expect_text(expect_only_error("id-mangled"), "/evidence/field", "rq_psn");
}

static void a_swapped_rkey_is_mangled(UNUSED void **state)
{
	struct plan plan = plan_open_type(IBV_QPT_RC);

	plan_connect(&plan);
	plan.a->remote.rkey = bswap_32(plan.b->mr->rkey);
	post_send(plan.a, IBV_WR_RDMA_WRITE, 8);
	expect_completion(plan.a->send_cq, IBV_WC_REM_ACCESS_ERR);
	struct json_object *finding = expect_only_error("id-mangled");

	expect_text(finding, "/evidence/field", "rkey");
	expect_number(finding, "/evidence/actual", plan.b->mr->rkey);
	expect_text(finding, "/ends/0/site", "work.c:");
}

static void an_address_with_its_halves_exchanged_is_mangled(UNUSED void **state)
{
	struct plan plan = plan_open_type(IBV_QPT_RC);
	uint64_t address = plan.a->remote.buffer;

	plan_connect(&plan);
	plan.a->remote.buffer = address << 32 | address >> 32;
	post_send(plan.a, IBV_WR_RDMA_READ, 8);
	expect_completion(plan.a->send_cq, IBV_WC_REM_ACCESS_ERR);
	expect_text(expect_only_error("id-mangled"), "/evidence/how", "half-swapped");
}

static const struct type_row {
	const char *name;
	enum ibv_qp_type type;
} types[] = { { "UC", IBV_QPT_UC }, { "UD", IBV_QPT_UD } };

static void rc_to_another_type_is_a_mismatch(void **state)
{
	const struct type_row *row = *state;
	struct plan plan = plan_open((struct endpoint_options){ 0 },
				     (struct endpoint_options){ .type = row->type });

	plan_connect(&plan);
	send_expecting(plan.a, IBV_WC_RETRY_EXC_ERR);
	expect_text(expect_only_error("qp-type-mismatch"), "/evidence/peer_qp_type", row->name);
}

static void rc_to_an_xrc_target_is_a_mismatch(UNUSED void **state)
{
	struct endpoint *a = endpoint_open((struct endpoint_options){ 0 });
	struct endpoint *b = endpoint_open((struct endpoint_options){ .device = 1, .no_qp = true });
	struct ibv_xrcd_init_attr domain = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = -1,
		.oflags = O_CREAT,
	};
	struct ibv_qp_init_attr_ex init = {
		.qp_type = IBV_QPT_XRC_RECV,
		.comp_mask = IBV_QP_INIT_ATTR_XRCD,
		.xrcd = ibv_open_xrcd(b->context, &domain),
	};

	require(init.xrcd);
	b->qp = ibv_create_qp_ex(b->context, &init);
	require(b->qp);
	struct ibv_qp_attr attributes = connection_attributes(a, endpoint_address(b));

	be_impatient(&attributes);
	endpoint_connect_with(a, attributes);
	endpoint_connect(b, endpoint_address(a));
	send_expecting(a, IBV_WC_RETRY_EXC_ERR);
	expect_text(expect_only_error("qp-type-mismatch"), "/evidence/peer_qp_type", "XRC");
	destroy_qp(b);
	assert_int_equal(ibv_close_xrcd(init.xrcd), 0);
}

static const struct state_row {
	const char *name;
	enum ibv_qp_state state;
} states[] = { { "RESET", IBV_QPS_RESET }, { "INIT", IBV_QPS_INIT }, { "ERR", IBV_QPS_ERR } };

static void a_peer_that_is_not_ready_is_named(void **state)
{
	const struct state_row *row = *state;
	struct plan plan = plan_open_type(IBV_QPT_RC);

	endpoint_connect_with(plan.a, plan.of_a);
	qp_advance(plan.b->qp, plan.of_b, row->state == IBV_QPS_INIT ? IBV_QPS_INIT : IBV_QPS_RTS);
	if (row->state != IBV_QPS_INIT)
		qp_force(plan.b->qp, row->state);
	send_expecting(plan.a, IBV_WC_RETRY_EXC_ERR);
	expect_text(expect_only_error("peer-not-ready"), "/evidence/peer_state", row->name);
}

static void a_destroyed_peer_is_gone(UNUSED void **state)
{
	struct plan plan = plan_open_type(IBV_QPT_RC);

	plan_connect(&plan);
	perform(plan.a, make_request(plan.a, IBV_WR_RDMA_WRITE, 8));
	destroy_qp(plan.b);
	send_expecting(plan.a, IBV_WC_RETRY_EXC_ERR);
	struct json_object *finding = expect_only_error("peer-gone");

	expect_text(finding, "/evidence/delivered", "no");
	expect_text(finding, "/because", "(destroy_qp)");
}

static void connect_and_wait(struct peer *parent, UNUSED const void *argument)
{
	struct endpoint *endpoint = endpoint_open((struct endpoint_options){ .device = 1 });

	endpoint_connect(endpoint, peer_exchange(parent, endpoint_address(endpoint)));
	peer_barrier(parent);
	peer_barrier(parent);
}

static void a_killed_peer_is_gone(UNUSED void **state)
{
	struct peer *peer = peer_start(connect_and_wait, NULL);
	struct endpoint *endpoint = endpoint_open((struct endpoint_options){ 0 });
	struct ibv_qp_attr attributes =
		connection_attributes(endpoint, peer_exchange(peer, endpoint_address(endpoint)));
	pid_t pid = peer->pid;

	be_impatient(&attributes);
	endpoint_connect_with(endpoint, attributes);
	peer_barrier(peer);
	peer_kill(peer);
	send_expecting(endpoint, IBV_WC_RETRY_EXC_ERR);
	struct json_object *finding = expect_only_error("peer-gone");

	expect_text(finding, "/evidence/ended_by", "process");
	expect_number(finding, "/ends/1/pid", pid);
}

static void many_qps_with_one_mistake_give_one_finding(UNUSED void **state)
{
	enum {
		PAIRS = 50
	};
	struct plan plans[PAIRS];

	for (int i = 0; i < PAIRS; i++) {
		plans[i] = plan_open_type(IBV_QPT_RC);
		plans[i].of_b.rq_psn -= 1000;
		plan_connect(&plans[i]);
		post_send(plans[i].a, IBV_WR_SEND, 8);
		post_send(plans[i].a, IBV_WR_SEND, 8);
	}
	for (int i = 0; i < PAIRS; i++) {
		expect_completion(plans[i].a->send_cq, IBV_WC_RETRY_EXC_ERR);
		expect_completion(plans[i].a->send_cq, IBV_WC_WR_FLUSH_ERR);
	}
	expect_number(expect_only_error("psn-mismatch"), "/count", PAIRS);
}

int main(void)
{
	int failures = RUN_ISOLATED(a_sender_ahead_of_its_peer_fails);

	failures += RUN_ISOLATED(a_sender_just_behind_delivers_nothing);
	failures += RUN_ISOLATED_CASES(a_psn_reused_after_one_side_resets_is_a_mismatch, reuses);
	failures += RUN_ISOLATED(a_swapped_psn_is_mangled);
	failures += RUN_ISOLATED(a_swapped_rkey_is_mangled);
	failures += RUN_ISOLATED(an_address_with_its_halves_exchanged_is_mangled);
	failures += RUN_ISOLATED_CASES(rc_to_another_type_is_a_mismatch, types);
	failures += RUN_ISOLATED(rc_to_an_xrc_target_is_a_mismatch);
	failures += RUN_ISOLATED_CASES(a_peer_that_is_not_ready_is_named, states);
	failures += RUN_ISOLATED(a_destroyed_peer_is_gone);
	failures += RUN_ISOLATED(a_killed_peer_is_gone);
	failures += RUN_ISOLATED(many_qps_with_one_mistake_give_one_finding);
	return failures != 0;
}

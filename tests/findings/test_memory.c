/* Keys, ranges and permissions: in a remote range, in a send's list, and in a receive. */
#include "findings/findings.h"

enum {
	LENGTH = 64
};

/* Spoils an entry that is right for `owner`'s buffer. */
typedef void mistake(struct endpoint *owner, struct ibv_sge *entry, bool remote);

static uint32_t key_of(const struct ibv_mr *mr, bool remote)
{
	return remote ? mr->rkey : mr->lkey;
}

static void past_the_end(struct endpoint *owner, struct ibv_sge *entry, UNUSED bool remote)
{
	entry->addr += owner->buffer_size - LENGTH + 13;
}

static void before_the_start(UNUSED struct endpoint *owner, struct ibv_sge *entry,
			     UNUSED bool remote)
{
	entry->addr -= 24;
}

static void an_offset(UNUSED struct endpoint *owner, struct ibv_sge *entry, UNUSED bool remote)
{
	entry->addr = 0;
}

static void no_key(UNUSED struct endpoint *owner, struct ibv_sge *entry, UNUSED bool remote)
{
	entry->lkey = 0;
}

static void deregistered(struct endpoint *owner, UNUSED struct ibv_sge *entry, UNUSED bool remote)
{
	assert_int_equal(ibv_dereg_mr(owner->mr), 0);
	owner->mr = NULL;
}

static void another_pd(struct endpoint *owner, struct ibv_sge *entry, bool remote)
{
	struct endpoint *other = endpoint_open((struct endpoint_options){ 0 });

	entry->lkey = key_of(endpoint_register(other, owner->buffer, LENGTH, FULL_ACCESS), remote);
}

static void the_other_key(struct endpoint *owner, struct ibv_sge *entry, bool remote)
{
	entry->lkey = key_of(owner->mr, !remote);
}

static void read_only(struct endpoint *owner, struct ibv_sge *entry, bool remote)
{
	entry->lkey = key_of(endpoint_register(owner, owner->buffer, LENGTH, 0), remote);
}

static const struct row {
	const char *name;
	mistake *spoil;
	const char *id;
	const char *pointer;
	const char *text;
} rows[] = {
	{ "past the end", past_the_end, "out-of-bounds", "/message", "13 bytes past" },
	{ "before the start", before_the_start, "out-of-bounds", "/message", "24 bytes before" },
	{ "an offset", an_offset, "out-of-bounds", "/evidence/looks_like", "offset" },
	{ "no key", no_key, "bad-key", "/because", "covers the range" },
	{ "deregistered", deregistered, "stale-key", "/because", "ibv_dereg_mr at" },
	{ "another PD", another_pd, "key-wrong-pd", "/because", "(endpoint_open)" },
	{ "the other key", the_other_key, "lkey-rkey-swapped", "/message", "is a region's" },
	{ "read only", read_only, "access-flag-missing", "/evidence/lacking", "region" },
};

static struct json_object *expect_row(const struct row *row)
{
	struct json_object *finding = expect_only_error(row->id);

	expect_text(finding, row->pointer, row->text);
	expect_text(finding, "/ends/0/site", ".c:");
	expect_text(finding, "/ends/1/site", ".c:");
	expect_number(finding, "/count", 1);
	return finding;
}

static struct plan spoil_remote(const struct row *row, enum ibv_qp_type type,
				enum ibv_wr_opcode opcode)
{
	struct plan plan = plan_open_type(type);
	struct request request = make_request(plan.a, opcode, LENGTH);
	struct ibv_sge range = { plan.a->remote.buffer, LENGTH, plan.a->remote.rkey };

	plan_connect(&plan);
	post_recv(plan.b, 1, 0, LENGTH);
	row->spoil(plan.b, &range, true);
	request_aim(&request, range.addr, range.lkey);
	post(plan.a, request);
	return plan;
}

static void a_bad_remote_range_is_told_once_for_both_ends(void **state)
{
	struct plan plan = spoil_remote(*state, IBV_QPT_RC, IBV_WR_RDMA_READ);

	expect_completion(plan.a->send_cq, IBV_WC_REM_ACCESS_ERR);
	expect_completion(plan.b->recv_cq, IBV_WC_WR_FLUSH_ERR);
	expect_number(expect_row(*state), "/evidence/status", IBV_WC_REM_ACCESS_ERR);
}

static void a_target_that_sees_only_flushes_is_told_why(void **state)
{
	struct plan plan = spoil_remote(*state, IBV_QPT_RC, IBV_WR_RDMA_WRITE);

	expect_completion(plan.b->recv_cq, IBV_WC_WR_FLUSH_ERR);
	expect_number(expect_row(*state), "/evidence/status", IBV_WC_WR_FLUSH_ERR);
}

static void a_bad_write_on_uc_is_lost_in_silence(void **state)
{
	struct plan plan = spoil_remote(*state, IBV_QPT_UC, IBV_WR_RDMA_WRITE);

	expect_completion(plan.a->send_cq, IBV_WC_SUCCESS);
	expect_text(expect_row(*state), "/symptom", "nothing arrives");
}

static void a_bad_local_entry_also_explains_the_peers_timeout(void **state)
{
	const struct row *row = *state;
	struct plan plan = plan_open_type(IBV_QPT_RC);
	struct request request = make_request(plan.a, IBV_WR_RDMA_READ, LENGTH);

	plan_connect(&plan);
	row->spoil(plan.a, request.sge, false);
	post(plan.a, request);
	expect_completion(plan.a->send_cq, IBV_WC_LOC_PROT_ERR);
	send_expecting(plan.b, IBV_WC_RETRY_EXC_ERR);
	expect_number(expect_row(row), "/ends/0/qpn", plan.a->qp->qp_num);
}

static void a_bad_receive_is_blamed_on_the_receiver(void **state)
{
	const struct row *row = *state;
	struct plan plan = plan_open_type(IBV_QPT_RC);
	struct ibv_sge entry = buffer_sge(plan.b, 0, LENGTH);

	plan_connect(&plan);
	row->spoil(plan.b, &entry, false);
	assert_int_equal(try_post_recv(plan.b, 1, &entry, 1), 0);
	send_expecting(plan.a, IBV_WC_REM_OP_ERR);
	expect_completion(plan.b->recv_cq, IBV_WC_LOC_PROT_ERR);
	expect_number(expect_row(row), "/ends/0/qpn", plan.b->qp->qp_num);
}

static const struct access_row {
	const char *name;
	enum ibv_wr_opcode opcode;
	unsigned int bit;
} accesses[] = {
	{ "IBV_ACCESS_REMOTE_WRITE", IBV_WR_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE },
	{ "IBV_ACCESS_REMOTE_READ", IBV_WR_RDMA_READ, IBV_ACCESS_REMOTE_READ },
	{ "IBV_ACCESS_REMOTE_ATOMIC", IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_ACCESS_REMOTE_ATOMIC },
};

static void the_bit_that_a_qp_lacks_is_named(void **state)
{
	const struct access_row *row = *state;
	struct plan plan = plan_open_type(IBV_QPT_RC);

	plan.of_b.qp_access_flags &= ~row->bit;
	plan_connect(&plan);
	post_send(plan.a, row->opcode, 8);
	expect_completion(plan.a->send_cq, IBV_WC_REM_INV_REQ_ERR);
	struct json_object *finding = expect_only_error("access-flag-missing");

	expect_text(finding, "/evidence/missing", row->name);
	expect_text(finding, "/evidence/lacking", "QP");
	expect_text(finding, "/ends/0/site", "endpoint.c:");
	expect_text(finding, "/ends/1/site", "work.c:");
}

static void a_qp_connected_to_itself_is_its_own_target(UNUSED void **state)
{
	struct endpoint *own = endpoint_open((struct endpoint_options){ .type = IBV_QPT_UC });
	struct ibv_qp_attr attributes = connection_attributes(own, endpoint_address(own));

	attributes.qp_access_flags = 0;
	endpoint_connect_with(own, attributes);
	perform(own, make_request(own, IBV_WR_RDMA_WRITE, 8));
	expect_text(expect_only_error("access-flag-missing"), "/symptom", "nothing arrives");
}

int main(void)
{
	int failures = RUN_ISOLATED_CASES(a_bad_remote_range_is_told_once_for_both_ends, rows);

	failures += RUN_ISOLATED_CASES(a_target_that_sees_only_flushes_is_told_why, rows);
	failures += RUN_ISOLATED_CASES(a_bad_write_on_uc_is_lost_in_silence, rows);
	failures += RUN_ISOLATED_CASES(a_bad_local_entry_also_explains_the_peers_timeout, rows);
	failures += RUN_ISOLATED_CASES(a_bad_receive_is_blamed_on_the_receiver, rows);
	failures += RUN_ISOLATED_CASES(the_bit_that_a_qp_lacks_is_named, accesses);
	failures += RUN_ISOLATED(a_qp_connected_to_itself_is_its_own_target);
	return failures != 0;
}

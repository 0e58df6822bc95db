/* A full send queue, and what its slots hold. */
#include <errno.h>

#include "findings/findings.h"

static int try_request(struct endpoint *endpoint, enum ibv_wr_opcode opcode, bool signaled)
{
	struct request request = make_request(endpoint, opcode, 8);

	request.wr.send_flags = signaled ? IBV_SEND_SIGNALED : 0;
	return try_post(endpoint, request);
}

static void fill(struct endpoint *endpoint, int count, enum ibv_wr_opcode opcode, bool signaled)
{
	while (count--)
		assert_int_equal(try_request(endpoint, opcode, signaled), 0);
}

/* Returns once what `a` has posted has been acknowledged, as far as it can be. */
static void settle(struct endpoint *b)
{
	perform(b, make_request(b, IBV_WR_RDMA_READ, 8));
	perform(b, make_request(b, IBV_WR_RDMA_READ, 8));
}

static void the_slots_are_split(UNUSED void **state)
{
	struct endpoint *a, *b;

	pair_connect((struct endpoint_options){ 0 }, &a, &b);
	fill(a, 9, IBV_WR_RDMA_WRITE, true);
	fill(a, 5, IBV_WR_RDMA_WRITE, false);
	settle(b);
	/* These find no receive. */
	fill(a, 2, IBV_WR_SEND, false);
	assert_int_equal(try_request(a, IBV_WR_SEND, true), ENOMEM);
	struct json_object *finding = await_finding("sq-full", "note");

	expect_number(finding, "/evidence/unpolled", 9);
	expect_number(finding, "/evidence/unsignaled", 5);
	expect_number(finding, "/evidence/in_flight", 2);
	post_recv(b, 0, 0, 64);
	post_recv(b, 1, 0, 64);
	settle(b);
	expect_healthy();
}

static void a_queue_that_cannot_drain_is_an_error_even_after_many_notes(UNUSED void **state)
{
	struct endpoint *a, *b;

	pair_connect((struct endpoint_options){ 0 }, &a, &b);
	fill(a, 1, IBV_WR_RDMA_WRITE, true);
	fill(a, DEFAULT_DEPTH - 1, IBV_WR_RDMA_WRITE, false);
	for (int i = 0; i < 100; i++)
		assert_int_equal(try_request(a, IBV_WR_RDMA_WRITE, false), ENOMEM);
	expect_healthy();
	expect_completion(a->send_cq, IBV_WC_SUCCESS);
	fill(a, 1, IBV_WR_RDMA_WRITE, false);
	settle(b);
	assert_int_equal(try_request(a, IBV_WR_RDMA_WRITE, true), ENOMEM);
	expect_number(expect_only_error("sq-full"), "/evidence/unsignaled", DEFAULT_DEPTH);
}

int main(void)
{
	int failures = RUN_ISOLATED(the_slots_are_split);

	failures += RUN_ISOLATED(a_queue_that_cannot_drain_is_an_error_even_after_many_notes);
	return failures != 0;
}

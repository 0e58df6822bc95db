/* Compare-and-swap and fetch-and-add. */
#include "support/peer.h"

enum {
	CONTENDERS = 3,
	ADDITIONS = 300
};

static const struct atomic_case {
	const char *name;
	enum ibv_wr_opcode opcode;
	enum ibv_wc_opcode completes_as;
	uint64_t before, compare_add, swap, after;
} cases[] = {
	{ "add", IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WC_FETCH_ADD, 0xffffffff, 2, 0, 0x100000001 },
	{ "add wraps", IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WC_FETCH_ADD, UINT64_MAX, 3, 0, 2 },
	{ "swap", IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WC_COMP_SWAP, 5, 5, 0x0102030405060708,
	  0x0102030405060708 },
	{ "no swap", IBV_WR_ATOMIC_CMP_AND_SWP, IBV_WC_COMP_SWAP, 5, 5 + (1ULL << 40), 9, 5 },
};

static void it_returns_the_old_value(void **state)
{
	const struct atomic_case *row = *state;
	struct ibv_wc completion;
	struct request request;
	struct endpoint *a;
	struct endpoint *b;

	pair_connect((struct endpoint_options){ 0 }, &a, &b);
	*(uint64_t *)b->buffer = row->before;
	request = make_request(a, row->opcode, 8);
	request.wr.wr.atomic.compare_add = row->compare_add;
	request.wr.wr.atomic.swap = row->swap;
	completion = perform(a, request);
	assert_int_equal(completion.opcode, row->completes_as);
	assert_int_equal(completion.byte_len, 8);
	assert_int_equal(*(uint64_t *)a->buffer, row->before);
	assert_int_equal(*(uint64_t *)b->buffer, row->after);
	expect_zeros(b->buffer + 8, 8);
}

static void add_repeatedly(struct peer *parent, UNUSED const void *argument)
{
	struct endpoint *endpoint = endpoint_open((struct endpoint_options){ 0 });
	struct request request;

	peer_connect(parent, endpoint);
	peer_read(parent, &endpoint->remote, sizeof(endpoint->remote));
	request = make_request(endpoint, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
	request.wr.wr.atomic.compare_add = 1;
	for (int i = 0; i < ADDITIONS; i++)
		perform(endpoint, request);
}

static void no_addition_is_lost_between_processes(UNUSED void **state)
{
	static uint64_t counter;
	struct address targets[CONTENDERS];
	struct peer *peers[CONTENDERS];

	for (int i = 0; i < CONTENDERS; i++)
		peers[i] = peer_start(add_repeatedly, NULL);
	for (int i = 0; i < CONTENDERS; i++) {
		struct endpoint *target = endpoint_open((struct endpoint_options){ .device = 1 });

		peer_connect(peers[i], target);
		targets[i] = endpoint_address(target);
		targets[i].buffer = (uintptr_t)&counter;
		targets[i].rkey = endpoint_register(target, &counter, 8, FULL_ACCESS)->rkey;
	}
	for (int i = 0; i < CONTENDERS; i++)
		peer_write(peers[i], &targets[i], sizeof(targets[i]));
	for (int i = 0; i < CONTENDERS; i++)
		peer_join(peers[i]);
	assert_int_equal(counter, CONTENDERS * ADDITIONS);
}

int main(void)
{
	const struct CMUnitTest tests[] = { TEST(no_addition_is_lost_between_processes) };
	int failures = cmocka_run_group_tests(tests, NULL, NULL);

	failures += RUN_CASES(it_returns_the_old_value, cases);
	return failures != 0;
}

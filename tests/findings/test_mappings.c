/* Registered memory that is unmapped or replaced. */
#include <sys/mman.h>

#include "findings/findings.h"

enum {
	PAGE = 64 * 1024,
	REGIONS = 200,
};

static struct endpoint *a, *b;

static uint8_t *map(void *start, size_t size, int flags)
{
	void *memory = mmap(start, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);

	require(memory != MAP_FAILED);
	return memory;
}

static struct ibv_sge register_pages(struct endpoint *owner, uint8_t *memory, size_t size)
{
	return (struct ibv_sge){ (uintptr_t)memory, 64,
				 endpoint_register(owner, memory, size, FULL_ACCESS)->lkey };
}

static void send_from(struct ibv_sge source, enum ibv_wc_status status)
{
	struct request request = make_request(a, IBV_WR_SEND, source.length);

	request.sge[0] = source;
	post_recv(b, 1, 0, source.length);
	post(a, request);
	expect_completion(a->send_cq, status);
}

static void a_send_from_unmapped_memory_fails_without_a_crash(UNUSED void **state)
{
	uint8_t *memory = map(NULL, 3 * PAGE, 0);

	pair_connect((struct endpoint_options){ 0 }, &a, &b);
	struct ibv_sge source = register_pages(a, memory + PAGE, PAGE);

	assert_int_equal(munmap(memory + PAGE, PAGE), 0);
	send_from(source, IBV_WC_LOC_PROT_ERR);
	expect_text(expect_only_error("mapping-changed"), "/because",
		    "taken away at test_mappings.c");
}

static void a_replaced_region_is_found_among_many(UNUSED void **state)
{
	uint8_t *memory = map(NULL, REGIONS * PAGE, 0);
	struct ibv_mr *regions[REGIONS];

	pair_connect((struct endpoint_options){ 0 }, &a, &b);
	for (size_t i = 0; i < REGIONS; i++)
		require((regions[i] = ibv_reg_mr(a->pd, memory + i * PAGE, PAGE, 0)));
	struct ibv_sge source = register_pages(a, memory + 77 * PAGE, PAGE);

	for (size_t i = 0; i < REGIONS; i += 2)
		assert_int_equal(ibv_dereg_mr(regions[i]), 0);
	map(memory + 77 * PAGE, PAGE, MAP_FIXED);
	send_from(source, IBV_WC_SUCCESS);
	expect_number(expect_only_error("mapping-changed"), "/evidence/key", source.lkey);
	for (size_t i = 1; i < REGIONS; i += 2)
		assert_int_equal(ibv_dereg_mr(regions[i]), 0);
}

static void waiting_bytes_land_before_the_memory_moves(UNUSED void **state)
{
	uint8_t *memory = map(NULL, 2 * PAGE, 0);

	pair_connect((struct endpoint_options){ 0 }, &a, &b);
	struct ibv_sge target = register_pages(b, memory, PAGE);

	fill_pattern(a->buffer, target.length, 1);
	assert_int_equal(try_post_recv(b, 1, &target, 1), 0);
	perform(a, make_request(a, IBV_WR_SEND, target.length));
	assert_ptr_equal(mremap(memory, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, memory + PAGE),
			 memory + PAGE);
	expect_completion(b->recv_cq, IBV_WC_SUCCESS);
	expect_pattern(memory + PAGE, target.length, 1);
	expect_healthy();
}

static void pages_that_stay_are_healthy(UNUSED void **state)
{
	uint8_t *memory = map(NULL, 3 * PAGE, 0);

	pair_connect((struct endpoint_options){ 0 }, &a, &b);
	struct ibv_sge source = register_pages(a, memory, 3 * PAGE);

	assert_ptr_equal(mremap(memory, 3 * PAGE, 2 * PAGE, 0), memory);
	assert_int_equal(munmap(memory, PAGE), 0);
	source.addr += PAGE;
	send_from(source, IBV_WC_SUCCESS);
	expect_healthy();
}

int main(void)
{
	return RUN_ISOLATED(a_send_from_unmapped_memory_fails_without_a_crash) |
	       RUN_ISOLATED(a_replaced_region_is_found_among_many) |
	       RUN_ISOLATED(waiting_bytes_land_before_the_memory_moves) |
	       RUN_ISOLATED(pages_that_stay_are_healthy);
}

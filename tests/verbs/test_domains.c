/* Parent domains and thread domains. */
#include <errno.h>
#include <stdlib.h>

#include "support/fixture.h"

static struct endpoint *a;
static struct endpoint *b;

static void a_parent_domain_shares_its_pds_protection(UNUSED void **state)
{
	pair_connect((struct endpoint_options){ 0 }, &a, &b);
	struct ibv_pd *parent = ibv_alloc_parent_domain(
		b->context, &(struct ibv_parent_domain_init_attr){ .pd = b->pd });

	assert_non_null(parent);
	struct ibv_mr *mr = ibv_reg_mr(parent, b->buffer, 64, FULL_ACCESS);
	struct request request = make_request(a, IBV_WR_RDMA_WRITE, 64);

	assert_non_null(mr);
	fill_pattern(a->buffer, 64, 1);
	request_aim(&request, (uintptr_t)b->buffer, mr->rkey);
	perform(a, request);
	expect_pattern(b->buffer, 64, 1);
	assert_int_equal(ibv_dealloc_pd(parent), EBUSY);
	assert_int_equal(ibv_dereg_mr(mr), 0);
	struct ibv_mw *window = ibv_alloc_mw(parent, IBV_MW_TYPE_1);

	assert_non_null(window);
	assert_int_equal(ibv_dealloc_pd(parent), EBUSY);
	assert_int_equal(ibv_dealloc_mw(window), 0);
	assert_int_equal(ibv_dealloc_pd(parent), 0);
}

static void a_parent_domain_keeps_its_parts_busy(UNUSED void **state)
{
	a = endpoint_open((struct endpoint_options){ 0 });
	struct ibv_parent_domain_init_attr attr = {
		.pd = ibv_alloc_pd(a->context),
		.td = ibv_alloc_td(a->context, &(struct ibv_td_init_attr){ 0 }),
	};
	struct ibv_pd *parent = ibv_alloc_parent_domain(a->context, &attr);

	assert_non_null(attr.td);
	assert_non_null(parent);
	assert_null(ibv_alloc_parent_domain(a->context,
					    &(struct ibv_parent_domain_init_attr){ .pd = parent }));
	assert_int_equal(errno, EINVAL);
	assert_int_equal(ibv_dealloc_td(attr.td), EBUSY);
	assert_int_equal(ibv_dealloc_pd(attr.pd), EBUSY);
	assert_int_equal(ibv_dealloc_pd(parent), 0);
	assert_int_equal(ibv_dealloc_td(attr.td), 0);
	assert_int_equal(ibv_dealloc_pd(attr.pd), 0);
}

static void *take(UNUSED struct ibv_pd *pd, void *blocks_left, size_t size, size_t alignment,
		  UNUSED uint64_t type)
{
	void *memory;

	if (!*(int *)blocks_left || posix_memalign(&memory, alignment, size))
		return NULL;
	--*(int *)blocks_left;
	return memory;
}

static void give_back(UNUSED struct ibv_pd *pd, void *blocks_left, void *memory,
		      UNUSED uint64_t type)
{
	++*(int *)blocks_left;
	free(memory);
}

static void the_allocator_supplies_queues(UNUSED void **state)
{
	int blocks_left = 2;

	a = endpoint_open((struct endpoint_options){ 0 });
	struct ibv_parent_domain_init_attr attr = {
		.pd = a->pd,
		.comp_mask = IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
			     IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT,
		.alloc = take,
		.free = give_back,
		.pd_context = &blocks_left,
	};
	struct ibv_pd *parent = ibv_alloc_parent_domain(a->context, &attr);
	struct ibv_cq_init_attr_ex cq_attr = { .cqe = 1,
					       .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD,
					       .parent_domain = parent };
	struct ibv_cq_ex *cq = ibv_create_cq_ex(a->context, &cq_attr);
	struct ibv_srq *srq =
		ibv_create_srq(parent, &(struct ibv_srq_init_attr){ .attr.max_wr = 1 });

	assert_int_equal(blocks_left, 0);
	assert_null(ibv_create_cq_ex(a->context, &cq_attr));
	assert_int_equal(errno, ENOMEM);
	assert_int_equal(ibv_destroy_srq(srq), 0);
	assert_int_equal(ibv_dealloc_pd(parent), EBUSY);
	assert_int_equal(ibv_destroy_cq(ibv_cq_ex_to_cq(cq)), 0);
	assert_int_equal(blocks_left, 2);
	assert_int_equal(ibv_dealloc_pd(parent), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_parent_domain_shares_its_pds_protection),
		TEST(a_parent_domain_keeps_its_parts_busy),
		TEST(the_allocator_supplies_queues),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

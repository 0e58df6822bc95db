/* Creating and destroying objects: limits, and who depends on whom. */
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/fixture.h"

static struct ibv_qp_init_attr small_qp(const struct endpoint *endpoint)
{
	return (struct ibv_qp_init_attr){ .send_cq = endpoint->send_cq,
					  .recv_cq = endpoint->recv_cq,
					  .cap = { 5, 7, 2, 3, 24 },
					  .qp_type = IBV_QPT_RC };
}

static void queues_are_granted_exactly_as_asked(UNUSED void **state)
{
	struct endpoint *a =
		endpoint_open((struct endpoint_options){ .no_qp = true, .cq_depth = 11 });
	struct ibv_qp_init_attr init = small_qp(a);
	struct ibv_qp_cap asked = init.cap;
	struct ibv_qp_attr attributes;

	assert_int_equal(a->send_cq->cqe, 11);
	init.qp_context = a;
	a->qp = ibv_create_qp(a->pd, &init);
	require(a->qp);
	assert_ptr_equal(a->qp->qp_context, a);
	/* Only the inline size may grow: to the room that the gather list takes anyway. */
	asked.max_inline_data = asked.max_send_sge * sizeof(struct ibv_sge);
	assert_memory_equal(&init.cap, &asked, sizeof(asked));
	assert_int_equal(ibv_query_qp(a->qp, &attributes, IBV_QP_CAP, &init), 0);
	assert_memory_equal(&attributes.cap, &asked, sizeof(asked));
	assert_ptr_equal(init.send_cq, a->send_cq);
	assert_int_equal(init.qp_type, IBV_QPT_RC);
}

static void requests_above_the_limits_are_refused(UNUSED void **state)
{
	struct endpoint *a = endpoint_open((struct endpoint_options){ .no_qp = true });
	struct ibv_qp_init_attr init[] = { small_qp(a), small_qp(a), small_qp(a), small_qp(a),
					   small_qp(a) };
	struct ibv_srq_init_attr srq = { .attr.max_sge = 1 };
	struct ibv_device_attr device;

	assert_int_equal(ibv_query_device(a->context, &device), 0);
	init[0].cap.max_send_wr = device.max_qp_wr + 1;
	init[1].cap.max_recv_wr = device.max_qp_wr + 1;
	init[2].cap.max_send_sge = device.max_sge + 1;
	init[3].cap.max_recv_sge = device.max_sge + 1;
	init[4].cap.max_inline_data = MIB;
	for (size_t i = 0; i < ARRAY_SIZE(init); i++) {
		errno = 0;
		assert_null(ibv_create_qp(a->pd, &init[i]));
		assert_int_equal(errno, EINVAL);
	}
	srq.attr.max_wr = device.max_srq_wr + 1;
	assert_null(ibv_create_srq(a->pd, &srq));
	assert_null(ibv_create_cq(a->context, device.max_cqe + 1, NULL, NULL, 0));
	assert_null(ibv_create_cq(a->context, 0, NULL, NULL, 0));
	assert_null(ibv_create_cq(a->context, 1, NULL, NULL, a->context->num_comp_vectors));
}

static void objects_in_use_cannot_be_destroyed(UNUSED void **state)
{
	struct endpoint *a =
		endpoint_open((struct endpoint_options){ .srq = true, .channel = true });

	assert_int_equal(ibv_dealloc_pd(a->pd), EBUSY);
	assert_int_equal(ibv_destroy_cq(a->send_cq), EBUSY);
	assert_int_equal(ibv_destroy_cq(a->recv_cq), EBUSY);
	assert_int_equal(ibv_destroy_srq(a->srq), EBUSY);
	assert_int_equal(ibv_destroy_comp_channel(a->channel), EBUSY);
}

static void numbers_and_keys_expose_sloppy_programs(UNUSED void **state)
{
	struct endpoint *a = endpoint_open((struct endpoint_options){ 0 });
	uint32_t old_key = a->mr->rkey;

	assert_in_range(a->qp->qp_num, 0x10000, 0xffffff);
	assert_int_not_equal(a->mr->lkey, a->mr->rkey);
	assert_int_equal(ibv_dereg_mr(a->mr), 0);
	a->mr = ibv_reg_mr(a->pd, a->buffer, a->buffer_size, FULL_ACCESS);
	require(a->mr);
	assert_int_not_equal(a->mr->rkey, old_key);
}

static void expect_unregistrable(struct ibv_pd *pd, void *start, size_t size, int access, int error)
{
	errno = 0;
	assert_null(ibv_reg_mr_iova2(pd, start, size, (uintptr_t)start, access));
	assert_int_equal(errno, error);
}

static void registration_checks_flags_and_pages(UNUSED void **state)
{
	size_t page = sysconf(_SC_PAGESIZE);
	struct endpoint *a = endpoint_open((struct endpoint_options){ .buffer_size = 3 * page });

	expect_unregistrable(a->pd, a->buffer, page, IBV_ACCESS_REMOTE_WRITE, EINVAL);
	expect_unregistrable(a->pd, a->buffer, page, IBV_ACCESS_REMOTE_ATOMIC, EINVAL);
	expect_unregistrable(a->pd, NULL, page, IBV_ACCESS_LOCAL_WRITE, EFAULT);
	assert_int_equal(mprotect(a->buffer + page, page, PROT_READ), 0);
	expect_unregistrable(a->pd, a->buffer, 3 * page, IBV_ACCESS_LOCAL_WRITE, EFAULT);
	endpoint_register(a, a->buffer, 3 * page, IBV_ACCESS_REMOTE_READ);
	assert_int_equal(mprotect(a->buffer + page, page, PROT_NONE), 0);
	expect_unregistrable(a->pd, a->buffer, 3 * page, 0, EFAULT);
}

static void an_address_handle_needs_a_grh_only_on_roce(UNUSED void **state)
{
	struct endpoint *a = endpoint_open((struct endpoint_options){ .no_qp = true });
	struct ibv_ah_attr path = { .dlid = 2, .port_num = 2 };

	assert_null(ibv_create_ah(a->pd, &path));
	path.port_num = PORT;
	a->ah = ibv_create_ah(a->pd, &path);
	assert_int_equal(a->ah == NULL, on_roce());
}

static void closing_one_context_leaves_the_others_working(UNUSED void **state)
{
	struct ibv_context *context = open_device(0);
	struct endpoint *a;
	struct endpoint *b;

	pair_connect((struct endpoint_options){ 0 }, &a, &b);
	assert_int_equal(ibv_close_device(context), 0);
	perform(a, make_request(a, IBV_WR_RDMA_WRITE, 8));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(queues_are_granted_exactly_as_asked),
		TEST(requests_above_the_limits_are_refused),
		TEST(objects_in_use_cannot_be_destroyed),
		TEST(numbers_and_keys_expose_sloppy_programs),
		TEST(registration_checks_flags_and_pages),
		TEST(an_address_handle_needs_a_grh_only_on_roce),
		TEST(closing_one_context_leaves_the_others_working),
	};

	return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}

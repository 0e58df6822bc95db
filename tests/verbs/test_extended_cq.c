/* Extended completion queues, and their timestamps. */
#include <errno.h>
#include <time.h>

#include "support/fixture.h"

static struct endpoint *a;
static struct endpoint *b;
static struct ibv_cq_ex *cq;

/* Connects a pair in which `b` receives into `cq`. */
static void connect_extended(uint64_t wc_flags)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = 8,
					    .wc_flags = IBV_WC_STANDARD_FLAGS | wc_flags };

	a = endpoint_open((struct endpoint_options){ 0 });
	b = endpoint_open((struct endpoint_options){ .device = 1, .no_qp = true });
	assert_int_equal(ibv_destroy_cq(b->recv_cq), 0);
	cq = ibv_create_cq_ex(b->context, &attr);
	assert_non_null(cq);
	b->recv_cq = ibv_cq_ex_to_cq(cq);
	struct ibv_qp_init_attr init = { .send_cq = b->send_cq,
					 .recv_cq = b->recv_cq,
					 .qp_type = IBV_QPT_RC,
					 .cap = { 8, 8, 1, 1, 0 } };

	b->qp = ibv_create_qp(b->pd, &init);
	assert_non_null(b->qp);
	endpoint_connect(a, endpoint_address(b));
	endpoint_connect(b, endpoint_address(a));
}

static int start_poll(void)
{
	return ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 });
}

static void a_batch_reads_each_completion(UNUSED void **state)
{
	connect_extended(0);
	struct request request = make_request(a, IBV_WR_SEND_WITH_IMM, 20);

	assert_int_equal(start_poll(), ENOENT);
	fill_pattern(a->buffer, 20, 1);
	post_recv(b, 7, 0, 64);
	post_recv(b, 8, 64, 64);
	request.wr.imm_data = 0x1234;
	perform(a, request);
	perform(a, make_request(a, IBV_WR_SEND, 5));
	WAIT_UNTIL(start_poll() == 0);
	assert_int_equal(cq->wr_id, 7);
	assert_int_equal(cq->status, IBV_WC_SUCCESS);
	assert_int_equal(ibv_wc_read_opcode(cq), IBV_WC_RECV);
	assert_int_equal(ibv_wc_read_byte_len(cq), 20);
	assert_int_equal(ibv_wc_read_wc_flags(cq), IBV_WC_WITH_IMM);
	assert_int_equal(ibv_wc_read_imm_data(cq), 0x1234);
	assert_int_equal(ibv_wc_read_qp_num(cq), b->qp->qp_num);
	expect_pattern(b->buffer, 20, 1);
	assert_int_equal(ibv_next_poll(cq), 0);
	assert_int_equal(cq->wr_id, 8);
	assert_int_equal(ibv_next_poll(cq), ENOENT);
	ibv_end_poll(cq);
}

static void a_failure_has_its_status_and_cause(UNUSED void **state)
{
	connect_extended(IBV_WC_EX_WITH_COMPLETION_TIMESTAMP);
	post_recv(b, 7, 0, 1);
	post_send(a, IBV_WR_SEND, 2);
	WAIT_UNTIL(start_poll() == 0);
	assert_int_equal(cq->status, IBV_WC_LOC_LEN_ERR);
	assert_int_not_equal(ibv_wc_read_vendor_err(cq), 0);
	ibv_end_poll(cq);
}

static uint64_t device_clock(void)
{
	struct ibv_values_ex values = { .comp_mask = IBV_VALUES_MASK_RAW_CLOCK };

	assert_int_equal(ibv_query_rt_values_ex(b->context, &values), 0);
	return values.raw_clock.tv_nsec;
}

static void a_timestamp_is_of_the_arrival_and_not_of_the_poll(UNUSED void **state)
{
	struct ibv_device_attr_ex device;

	connect_extended(IBV_WC_EX_WITH_COMPLETION_TIMESTAMP |
			 IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK);
	assert_int_equal(ibv_query_device_ex(b->context, NULL, &device), 0);
	assert_int_equal(device.hca_core_clock, 1000000);
	for (uint32_t length = 0; length < 40; length++) {
		uint64_t before = device_clock();
		time_t date = time(NULL);

		fill_pattern(a->buffer, length, length);
		post_recv(b, 0, 0, 64);
		perform(a, make_request(a, IBV_WR_SEND, length));
		uint64_t after = device_clock();

		WAIT_UNTIL(start_poll() == 0);
		assert_in_range(ibv_wc_read_completion_ts(cq), before, after);
		assert_in_range(ibv_wc_read_completion_wallclock_ns(cq) / 1000000000, date - 1,
				time(NULL) + 1);
		ibv_end_poll(cq);
		expect_pattern(b->buffer, length, length);
	}
}

static void what_is_missing_is_refused(UNUSED void **state)
{
	struct ibv_cq_init_attr_ex missing[] = {
		{ .cqe = 1, .wc_flags = IBV_WC_EX_WITH_CVLAN },
		{ .cqe = 1,
		  .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
		  .flags = IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN },
	};

	a = endpoint_open((struct endpoint_options){ 0 });
	for (size_t i = 0; i < ARRAY_SIZE(missing); i++) {
		assert_null(ibv_create_cq_ex(a->context, &missing[i]));
		assert_int_equal(errno, EOPNOTSUPP);
	}
	assert_int_equal(ibv_modify_cq(a->send_cq, &(struct ibv_modify_cq_attr){ 0 }), EOPNOTSUPP);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_batch_reads_each_completion),
		TEST(a_failure_has_its_status_and_cause),
		TEST(a_timestamp_is_of_the_arrival_and_not_of_the_poll),
		TEST(what_is_missing_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

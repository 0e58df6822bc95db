/* A program that is not linked with libibverbs, and finds it as NCCL does. */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/check.h"

#define FIND(library, name) ((__typeof__(&(name)))find(library, #name))

static void *find(void *library, const char *name)
{
	void *symbol = dlvsym(library, name, "IBVERBS_1.1");

	require(symbol);
	assert_ptr_equal(dlsym(library, name), symbol);
	return symbol;
}

static unsigned long words_sent(void)
{
	FILE *file = fopen("/sys/class/infiniband/softhca0/ports/1/counters/port_xmit_data", "r");
	char text[32];

	require(file && fgets(text, sizeof(text), file));
	fclose(file);
	return strtoul(text, NULL, 10);
}

static void connect_to_itself(void *library, struct ibv_qp *qp)
{
	static const int masks[] = {
		[IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		[IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		[IBV_QPS_RTS] = IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
	};
	struct ibv_qp_attr attr = { .port_num = 1,
				    .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
				    .path_mtu = IBV_MTU_1024,
				    .dest_qp_num = qp->qp_num,
				    .timeout = 14,
				    .ah_attr = { .is_global = 1, .port_num = 1 } };
	struct ibv_port_attr port = { 0 };

	assert_int_equal(FIND(library, ibv_query_port)(qp->context, 1, (void *)&port), 0);
	attr.ah_attr.dlid = port.lid;
	assert_int_equal(FIND(library, ibv_query_gid)(qp->context, 1, 0, &attr.ah_attr.grh.dgid),
			 0);
	for (attr.qp_state = IBV_QPS_INIT; attr.qp_state <= IBV_QPS_RTS; attr.qp_state++) {
		int mask = IBV_QP_STATE | masks[attr.qp_state];

		assert_int_equal(FIND(library, ibv_modify_qp)(qp, &attr, mask), 0);
	}
}

/* Posting and polling are inline, and go through the context's table. */
static void write_through(struct ibv_qp *qp, struct ibv_mr *mr)
{
	uint32_t half = mr->length / 2;
	struct ibv_sge sge = { (uintptr_t)mr->addr, half, mr->lkey };
	struct ibv_send_wr *refused, wr = { .sg_list = &sge,
					    .num_sge = 1,
					    .opcode = IBV_WR_RDMA_WRITE,
					    .send_flags = IBV_SEND_SIGNALED,
					    .wr.rdma = { sge.addr + half, mr->rkey } };
	unsigned long before = words_sent();
	uint8_t *bytes = mr->addr;
	struct ibv_wc wc;

	for (uint32_t i = 0; i < half; i++)
		bytes[i] = 1 + i % 251;
	assert_int_equal(ibv_post_send(qp, &wr, &refused), 0);
	while (ibv_poll_cq(qp->send_cq, 1, &wc) == 0)
		continue;
	assert_int_equal(wc.status, IBV_WC_SUCCESS);
	assert_memory_equal(bytes, bytes + half, half);
	assert_true(4 * (words_sent() - before) >= half);
}

static void move_data(void *library, struct ibv_pd *pd)
{
	uint8_t bytes[8192] = { 0 };
	struct ibv_mr *mr = FIND(library, ibv_reg_mr)(
		pd, bytes, sizeof(bytes), IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
	struct ibv_cq *cq = FIND(library, ibv_create_cq)(pd->context, 1, NULL, NULL, 0);
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC
	};

	require(mr && cq);
	struct ibv_qp *qp = FIND(library, ibv_create_qp)(pd, &init);

	require(qp);
	connect_to_itself(library, qp);
	write_through(qp, mr);
	assert_int_equal(FIND(library, ibv_destroy_qp)(qp), 0);
	assert_int_equal(FIND(library, ibv_destroy_cq)(cq), 0);
	assert_int_equal(FIND(library, ibv_dereg_mr)(mr), 0);
}

static void the_device_moves_data(void **state)
{
	void *library = dlopen(*state, RTLD_NOW);
	struct ibv_context *context;
	struct ibv_device **list;
	struct ibv_pd *pd;
	int count = 0;

	require(library);
	list = FIND(library, ibv_get_device_list)(&count);
	require(list && count == 2);
	assert_string_equal(FIND(library, ibv_get_device_name)(list[0]), "softhca0");
	context = FIND(library, ibv_open_device)(list[0]);
	require(context);
	pd = FIND(library, ibv_alloc_pd)(context);
	require(pd);
	move_data(library, pd);
	assert_int_equal(FIND(library, ibv_dealloc_pd)(pd), 0);
	assert_int_equal(FIND(library, ibv_close_device)(context), 0);
	FIND(library, ibv_free_device_list)(list);
	assert_int_equal(dlclose(library), 0);
}

static void other_libraries_load_as_usual(void **state)
{
	void *library = dlopen(*state, RTLD_NOW);

	require(library);
	assert_non_null(dlsym(library, "cos"));
	assert_int_equal(dlclose(library), 0);
	assert_null(dlopen("libsofthca-test-absent.so", RTLD_NOW));
	assert_non_null(dlerror());
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_prestate(the_device_moves_data, "libibverbs.so.1"),
		cmocka_unit_test_prestate(the_device_moves_data, "libibverbs.so"),
		cmocka_unit_test_prestate(other_libraries_load_as_usual, "libm.so.6"),
	};

	return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}

/* Traffic between two nodes for the tests of injected faults. Each scene checks its own result. */
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cm/cm.h"

enum {
	DEPTH = 16,
	/* Three packets. */
	SLOT = 3000,
	/* At the target, behind the slots for WRITEs. */
	RECEIVES_AT = DEPTH * SLOT,
	SOURCE_AT = 2 * DEPTH * SLOT,
	COUNTER_AT = SOURCE_AT + SLOT,
	SOURCE_SEED = 99,
	/* 262 microseconds. */
	SHORT_TIMEOUT = 6,
	MESSAGE = 100,
};

static struct endpoint *a;
static struct endpoint *b;

static void connect_pair(enum ibv_qp_type type, uint8_t timeout)
{
	pair_open((struct endpoint_options){ .type = type,
					     .depth = DEPTH,
					     .buffer_size = COUNTER_AT + sizeof(uint64_t) },
		  &a, &b);
	struct ibv_qp_attr attributes = connection_attributes(a, endpoint_address(b));

	attributes.timeout = timeout;
	endpoint_connect(b, endpoint_address(a));
	endpoint_connect_with(a, attributes);
}

static void order(const char *verb, const char *rule)
{
	const char *words[] = { getenv("SOFTHCA_PROGRAM") ?: "softhca", "fault", verb, rule, NULL };
	int status;
	pid_t child;

	assert_int_equal(posix_spawnp(&child, words[0], NULL, NULL, (char **)words, environ), 0);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

static uint32_t scatter(uint64_t number)
{
	return (number + 1) * 0x9e3779b97f4a7c15ULL >> 40;
}

static enum ibv_wr_opcode opcode_of(uint64_t number)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND,	  IBV_WR_RDMA_WRITE,	       IBV_WR_RDMA_WRITE_WITH_IMM,
		IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_ATOMIC_CMP_AND_SWP,
	};

	return opcodes[scatter(number) % ARRAY_SIZE(opcodes)];
}

static bool is_atomic(uint64_t number)
{
	return opcode_of(number) == IBV_WR_ATOMIC_FETCH_AND_ADD ||
	       opcode_of(number) == IBV_WR_ATOMIC_CMP_AND_SWP;
}

static uint32_t length_of(uint64_t number)
{
	return is_atomic(number) ? sizeof(uint64_t) : 1 + scatter(number) / 8 % SLOT;
}

static size_t slot_of(uint64_t number)
{
	return number % DEPTH * SLOT;
}

static bool takes_a_receive(uint64_t number)
{
	return opcode_of(number) == IBV_WR_SEND || opcode_of(number) == IBV_WR_RDMA_WRITE_WITH_IMM;
}

/* Each atomic adds one to the counter, so `atomics` is what it must find there. */
static void start(uint64_t number, uint64_t atomics)
{
	enum ibv_wr_opcode opcode = opcode_of(number);
	struct request request = make_request(a, opcode, length_of(number));
	size_t target = opcode == IBV_WR_RDMA_READ ? SOURCE_AT : slot_of(number);

	fill_pattern(a->buffer + slot_of(number), length_of(number), number);
	request.sge[0] = buffer_sge(a, slot_of(number), length_of(number));
	request.wr.wr_id = number;
	request.wr.imm_data = number;
	request_aim(&request, a->remote.buffer + (is_atomic(number) ? COUNTER_AT : target),
		    a->remote.rkey);
	if (is_atomic(number)) {
		request.wr.wr.atomic.compare_add =
			opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? atomics : 1;
		request.wr.wr.atomic.swap = atomics + 1;
	}
	if (takes_a_receive(number))
		post_recv(b, number, RECEIVES_AT + slot_of(number), SLOT);
	post(a, request);
}

static void check(uint64_t number, uint64_t atomics)
{
	enum ibv_wr_opcode opcode = opcode_of(number);
	size_t slot = slot_of(number);

	if (takes_a_receive(number)) {
		struct ibv_wc arrival = expect_completion(b->recv_cq, IBV_WC_SUCCESS);

		assert_int_equal(arrival.wr_id, number);
		assert_int_equal(arrival.byte_len, length_of(number));
		if (opcode != IBV_WR_SEND)
			assert_int_equal(arrival.imm_data, (uint32_t)number);
	}
	if (is_atomic(number))
		assert_memory_equal(a->buffer + slot, &atomics, sizeof(atomics));
	else if (opcode == IBV_WR_RDMA_READ)
		expect_pattern(a->buffer + slot, length_of(number), SOURCE_SEED);
	else
		expect_pattern(b->buffer + slot + (opcode == IBV_WR_SEND ? RECEIVES_AT : 0),
			       length_of(number), number);
}

/* Mixed operations, DEPTH at a time: each must end once, in order, with the right data. */
static void soak(uint64_t count)
{
	uint64_t started = 0, atomics_started = 0, atomics = 0;

	connect_pair(IBV_QPT_RC, SHORT_TIMEOUT);
	fill_pattern(b->buffer + SOURCE_AT, SLOT, SOURCE_SEED);
	for (uint64_t number = 0; number < count; number++) {
		for (; started < count && started < number + DEPTH; started++) {
			start(started, atomics_started);
			atomics_started += is_atomic(started);
		}
		assert_int_equal(expect_completion(a->send_cq, IBV_WC_SUCCESS).wr_id, number);
		check(number, atomics);
		atomics += is_atomic(number);
	}
	assert_memory_equal(b->buffer + COUNTER_AT, &atomics, sizeof(atomics));
	expect_no_completion(a->send_cq);
	expect_no_completion(b->recv_cq);
}

/* One RC SEND at a time, with a time-out that only a loss reaches. */
static void sends(uint64_t count)
{
	connect_pair(IBV_QPT_RC, 14);
	for (uint64_t number = 0; number < count; number++) {
		post_recv(b, number, 0, MESSAGE);
		perform(a, make_request(a, IBV_WR_SEND, MESSAGE));
		assert_int_equal(expect_completion(b->recv_cq, IBV_WC_SUCCESS).wr_id, number);
	}
}

/* Prints the numbers of the UC messages that arrive, until one sent without faults has. */
static void unreliable(uint64_t count)
{
	uint32_t number = 0;

	connect_pair(IBV_QPT_UC, 0);
	for (int i = 0; i < DEPTH; i++)
		post_recv(b, 0, 0, MESSAGE);
	for (uint32_t sent = 1; sent <= count + 1; sent++) {
		struct request request = make_request(a, IBV_WR_SEND_WITH_IMM, MESSAGE);

		if (sent > count)
			order("clear", NULL);
		request.wr.imm_data = sent;
		perform(a, request);
	}
	while ((number = expect_completion(b->recv_cq, IBV_WC_SUCCESS).imm_data) <= count)
		printf("%" PRIu32 " ", number);
	putchar('\n');
}

static void expect_failure(enum ibv_wc_status status)
{
	post_send(a, IBV_WR_RDMA_WRITE, MESSAGE);
	expect_completion(a->send_cq, status);
}

static void starve(uint64_t count UNUSED)
{
	connect_pair(IBV_QPT_RC, SHORT_TIMEOUT);
	expect_failure(IBV_WC_RETRY_EXC_ERR);
}

static void bad_key(uint64_t count UNUSED)
{
	connect_pair(IBV_QPT_RC, SHORT_TIMEOUT);
	a->remote.rkey ^= 0x5500;
	expect_failure(IBV_WC_REM_ACCESS_ERR);
}

static void part(uint64_t count UNUSED)
{
	connect_pair(IBV_QPT_RC, SHORT_TIMEOUT);
	order("add", "part=1:3");
	perform(a, make_request(a, IBV_WR_RDMA_WRITE, MESSAGE));
	order("add", "part=2:1");
	expect_failure(IBV_WC_RETRY_EXC_ERR);
	order("clear", NULL);
	sends(1);
}

static void fail_qp(uint64_t count UNUSED)
{
	char rule[32];

	connect_pair(IBV_QPT_RC, SHORT_TIMEOUT);
	post_recv(b, 0, 0, MESSAGE);
	snprintf(rule, sizeof(rule), "error,qp=0x%06x", b->qp->qp_num);
	order("add", rule);
	assert_ptr_equal(expect_async_event(b->context, IBV_EVENT_QP_FATAL).element.qp, b->qp);
	expect_completion(b->recv_cq, IBV_WC_WR_FLUSH_ERR);
	assert_int_equal(qp_state(a->qp), IBV_QPS_RTS);
	expect_failure(IBV_WC_RETRY_EXC_ERR);
}

static void remove_device(uint64_t count UNUSED)
{
	struct rdma_cm_id *listener = listen_on(NODE_2, RDMA_PS_TCP, 1);
	struct rdma_cm_id *client = send_request(NODE_2, listener);
	struct rdma_cm_id *server = establish(listener, client);

	connect_pair(IBV_QPT_RC, SHORT_TIMEOUT);
	post_recv(b, 0, 0, MESSAGE);
	order("add", "remove,node=2");
	expect_async_event(b->context, IBV_EVENT_DEVICE_FATAL);
	expect_completion(b->recv_cq, IBV_WC_WR_FLUSH_ERR);
	expect_event(listener->channel, RDMA_CM_EVENT_DEVICE_REMOVAL);
	expect_event(server->channel, RDMA_CM_EVENT_DEVICE_REMOVAL);
	assert_false(is_readable(client->channel->fd));
	assert_false(is_readable(a->context->async_fd));
	assert_null(ibv_open_device(b->context->device));
	assert_int_equal(errno, ENODEV);
	struct ibv_device **devices = ibv_get_device_list(NULL);

	assert_ptr_equal(devices[0], a->context->device);
	assert_null(devices[1]);
	ibv_free_device_list(devices);
	expect_failure(IBV_WC_RETRY_EXC_ERR);
}

static const struct {
	const char *name;
	void (*play)(uint64_t count);
} scenes[] = {
	{ "soak", soak },     { "sends", sends },	   { "unreliable", unreliable },
	{ "starve", starve }, { "bad-key", bad_key },	   { "part", part },
	{ "error", fail_qp }, { "remove", remove_device },
};

int main(int argc, char **argv)
{
	/* Outside a test, cmocka says why an assertion failed only if it is to abort. */
	setenv("CMOCKA_TEST_ABORT", "1", 1);
	for (size_t i = 0; argc > 1 && i < ARRAY_SIZE(scenes); i++) {
		if (strcmp(argv[1], scenes[i].name) != 0)
			continue;
		scenes[i].play(argc > 2 ? strtoull(argv[2], NULL, 10) : 0);
		return fixture_teardown(NULL);
	}
	fputs("usage: ordeal SCENE [COUNT]\n", stderr);
	return 2;
}

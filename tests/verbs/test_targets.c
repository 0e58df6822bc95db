/* One-sided operations need nothing from the target's process, except that it lives. */
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/agent.h"
#include "support/peer.h"
#include "support/report.h"

enum {
	LENGTH = 40000,
	COUNTER = 48000,
	ROUNDS = 200
};

static const struct target_case {
	const char *name;
	bool spins, stopped;
} targets[] = { { "asleep", false, false },
		{ "spinning", true, false },
		{ "stopped", false, true } };

static void be_a_target(struct peer *parent, const void *argument)
{
	const struct target_case *row = argument;
	struct endpoint *own = endpoint_open((struct endpoint_options){ .device = 1 });
	_Atomic uint64_t *counter = (void *)(own->buffer + COUNTER);

	peer_connect(parent, own);
	while (row->spins && load_acquire(counter) != 9)
		cpu_relax();
	peer_barrier(parent);
	expect_pattern(own->buffer, LENGTH, 1);
	assert_int_equal(*counter, 9);
}

static uint64_t change_counter(struct endpoint *own, enum ibv_wr_opcode opcode, uint64_t operand)
{
	struct request request = make_request(own, opcode, 8);

	request_aim(&request, own->remote.buffer + COUNTER, own->remote.rkey);
	request.wr.wr.atomic.compare_add = operand;
	request.wr.wr.atomic.swap = 9;
	perform(own, request);
	return *(uint64_t *)own->buffer;
}

static void the_target_is_served(void **state)
{
	const struct target_case *row = *state;
	struct peer *peer = peer_start(be_a_target, row);
	struct endpoint *own = endpoint_open((struct endpoint_options){ 0 });

	peer_connect(peer, own);
	if (row->stopped)
		peer_stop(peer);
	fill_pattern(own->buffer, LENGTH, 1);
	perform(own, make_request(own, IBV_WR_RDMA_WRITE, LENGTH));
	memset(own->buffer, 0, LENGTH);
	perform(own, make_request(own, IBV_WR_RDMA_READ, LENGTH));
	expect_pattern(own->buffer, LENGTH, 1);
	assert_int_equal(change_counter(own, IBV_WR_ATOMIC_FETCH_AND_ADD, 5), 0);
	assert_int_equal(change_counter(own, IBV_WR_ATOMIC_CMP_AND_SWP, 5), 5);
	if (row->stopped)
		peer_continue(peer);
	peer_barrier(peer);
	peer_join(peer);
}

static const struct death_case {
	const char *name;
	enum ibv_wr_opcode opcode;
} deaths[] = {
	{ "SEND", IBV_WR_SEND },
	{ "WRITE", IBV_WR_RDMA_WRITE },
	{ "READ", IBV_WR_RDMA_READ },
	{ "atomic", IBV_WR_ATOMIC_FETCH_AND_ADD },
};

static void a_killed_target_gives_status_12(void **state)
{
	const struct death_case *row = *state;
	struct peer *peer = peer_start(be_a_target, &targets[0]);
	struct endpoint *own = endpoint_open((struct endpoint_options){ 0 });
	struct ibv_qp_attr attributes =
		connection_attributes(own, peer_exchange(peer, endpoint_address(own)));

	be_impatient(&attributes);
	endpoint_connect_with(own, attributes);
	peer_barrier(peer);
	perform(own, make_request(own, IBV_WR_RDMA_WRITE, 8));
	peer_kill(peer);
	post_send(own, row->opcode, 8);
	expect_completion(own->send_cq, IBV_WC_RETRY_EXC_ERR);
	WAIT_UNTIL(is_reported("\"peer-gone\""));
}

static int hold_memory(UNUSED void *unused)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	return pause();
}

/* The holder stands for `ps`, or a peer in the midst of a copy: each keeps the memory alive. */
static void be_a_held_target(struct peer *parent, const void *argument)
{
	static _Alignas(16) char stack[64 * 1024];
	pid_t holder =
		clone(hold_memory, stack + sizeof(stack), CLONE_VM | CLONE_PARENT | SIGCHLD, NULL);

	assert_true(holder > 0);
	peer_write(parent, &holder, sizeof(holder));
	be_a_target(parent, argument);
}

static void end_holder(void *holder)
{
	kill(*(pid_t *)holder, SIGKILL);
	waitpid(*(pid_t *)holder, NULL, 0);
}

static void a_killed_target_whose_memory_lingers_gives_status_12(UNUSED void **state)
{
	static pid_t holder;
	struct peer *peer = peer_start(be_a_held_target, &targets[0]);
	struct endpoint *own = endpoint_open((struct endpoint_options){ 0 });
	pid_t agent = agent_of(own->context);

	peer_read(peer, &holder, sizeof(holder));
	defer(end_holder, &holder);
	struct ibv_qp_attr attributes =
		connection_attributes(own, peer_exchange(peer, endpoint_address(own)));

	be_impatient(&attributes);
	endpoint_connect_with(own, attributes);
	peer_barrier(peer);
	perform(own, make_request(own, IBV_WR_RDMA_WRITE, 8));
	/* So that it hears of the death only after the post. */
	kill(agent, SIGSTOP);
	peer_kill(peer);
	int error = try_post(own, make_request(own, IBV_WR_RDMA_WRITE, 8));

	kill(agent, SIGCONT);
	assert_int_equal(error, 0);
	expect_completion(own->send_cq, IBV_WC_RETRY_EXC_ERR);
}

static void watch_the_last_byte(struct peer *parent, UNUSED const void *argument)
{
	struct endpoint *own = endpoint_open((struct endpoint_options){ .device = 1 });

	peer_connect(parent, own);
	for (int round = 1; round <= ROUNDS; round++) {
		while (load_acquire((_Atomic uint8_t *)&own->buffer[LENGTH - 1]) != round)
			cpu_relax();
		for (int i = LENGTH - 1; i >= 0; i -= 61)
			assert_int_equal(own->buffer[i], round);
		peer_barrier(parent);
	}
}

static void the_last_byte_of_a_write_lands_last(UNUSED void **state)
{
	struct peer *peer = peer_start(watch_the_last_byte, NULL);
	struct endpoint *own = endpoint_open((struct endpoint_options){ 0 });

	peer_connect(peer, own);
	for (int round = 1; round <= ROUNDS; round++) {
		memset(own->buffer, round, LENGTH);
		perform(own, make_request(own, IBV_WR_RDMA_WRITE, LENGTH));
		peer_barrier(peer);
	}
	peer_join(peer);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_killed_target_whose_memory_lingers_gives_status_12),
		TEST(the_last_byte_of_a_write_lands_last),
	};
	int failures = cmocka_run_group_tests(tests, NULL, NULL);

	failures += RUN_CASES(the_target_is_served, targets);
	failures += RUN_CASES(a_killed_target_gives_status_12, deaths);
	return failures != 0;
}

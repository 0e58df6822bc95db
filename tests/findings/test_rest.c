/* The watchdog stops its rounds on a quiet fabric, and still finds a stall that begins later. */
#include <poll.h>
#include <pthread.h>

#include "findings/findings.h"
#include "support/agent.h"

enum {
	/* More than two of the watchdog's rounds. */
	QUIET_MILLISECONDS = 600
};

static long times_asleep(pid_t pid)
{
	return status_number(pid, "voluntary_ctxt_switches:");
}

static bool rests(pid_t pid)
{
	long before = times_asleep(pid);

	poll(NULL, 0, QUIET_MILLISECONDS);
	return times_asleep(pid) == before;
}

static void *await_event(void *channel)
{
	struct ibv_cq *cq;
	void *context;

	require(!ibv_get_cq_event(channel, &cq, &context));
	ibv_ack_cq_events(cq, 1);
	return NULL;
}

static void a_completion_wakes_the_resting_watchdog(UNUSED void **state)
{
	struct endpoint *a, *b;
	pthread_t waiter;

	pair_connect((struct endpoint_options){ .channel = true }, &a, &b);
	for (int i = 0; i < 2; i++)
		post_recv(b, i, 0, 64);
	/* Whatever a first message asks of the agent is then done. */
	perform(a, make_request(a, IBV_WR_RDMA_WRITE, 8));
	require(!pthread_create(&waiter, NULL, await_event, b->channel));
	WAIT_UNTIL(rests(agent_of(a->context)));

	send_expecting(a, IBV_WC_SUCCESS);
	expect_text(await_finding("cq-event-missed", "error"), "/evidence/armed", "no");

	assert_int_equal(ibv_req_notify_cq(b->recv_cq, 0), 0);
	send_expecting(a, IBV_WC_SUCCESS);
	require(!pthread_join(waiter, NULL));
}

int main(void)
{
	return RUN_ISOLATED(a_completion_wakes_the_resting_watchdog) != 0;
}

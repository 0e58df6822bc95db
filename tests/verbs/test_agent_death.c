/* When the agent dies, work is flushed and no call blocks for ever. That ends the fabric. */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>

#include "support/agent.h"
#include "support/fixture.h"

/* It made the pair of sockets that carries a context's events. */
static void *wait_for_event(void *channel)
{
	struct ibv_cq *cq;
	void *context;

	if (ibv_get_cq_event(channel, &cq, &context))
		return NULL;
	ibv_ack_cq_events(cq, 1);
	return cq;
}

static void the_device_fails_and_everything_returns(void **state UNUSED)
{
	struct endpoint *a, *b;
	pthread_t sleeper;
	void *woken_for;

	pair_connect((struct endpoint_options){ .channel = true }, &a, &b);
	post_recv(a, 1, 0, 100);
	assert_int_equal(ibv_req_notify_cq(a->recv_cq, 0), 0);
	assert_int_equal(pthread_create(&sleeper, NULL, wait_for_event, a->channel), 0);
	assert_int_equal(kill(agent_of(a->context), SIGKILL), 0);

	assert_int_equal(pthread_join(sleeper, &woken_for), 0);
	assert_ptr_equal(woken_for, a->recv_cq);
	expect_completion(a->recv_cq, IBV_WC_WR_FLUSH_ERR);
	expect_async_event(a->context, IBV_EVENT_DEVICE_FATAL);
	expect_async_event(b->context, IBV_EVENT_DEVICE_FATAL);
	post_send(b, IBV_WR_SEND, 8);
	expect_completion(b->send_cq, IBV_WC_WR_FLUSH_ERR);
	post_recv(b, 2, 0, 100);
	expect_completion(b->recv_cq, IBV_WC_WR_FLUSH_ERR);
	assert_null(ibv_alloc_pd(a->context));
	assert_int_equal(errno, EIO);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(the_device_fails_and_everything_returns),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Completion channels, overrun, and shared receive queues with their events. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "support/peer.h"
#include "support/tripwire.h"

enum {
	ROUNDS = 500
};

static struct endpoint *a;
static struct endpoint *b;

static void deliver(unsigned int flags)
{
	struct request request = make_request(a, IBV_WR_SEND, 8);

	request.wr.send_flags |= flags;
	post_recv(b, 0, 0, 8);
	perform(a, request);
}

static void expect_receive_event(struct endpoint *endpoint)
{
	struct ibv_cq *cq;
	void *context;

	wait_readable(endpoint->channel->fd);
	assert_int_equal(ibv_get_cq_event(endpoint->channel, &cq, &context), 0);
	ibv_ack_cq_events(cq, 1);
	assert_ptr_equal(cq, endpoint->recv_cq);
	assert_ptr_equal(context, endpoint);
}

static void arming_gives_one_event_for_the_next_completion(UNUSED void **state)
{
	pair_connect((struct endpoint_options){ .channel = true }, &a, &b);
	deliver(0);
	assert_int_equal(ibv_req_notify_cq(b->recv_cq, 0), 0);
	assert_false(is_readable(b->channel->fd));
	deliver(0);
	expect_receive_event(b);
	deliver(0);
	assert_false(is_readable(b->channel->fd));
}

static void solicited_only_wakes_for_solicited_or_failed(UNUSED void **state)
{
	pair_connect((struct endpoint_options){ .channel = true }, &a, &b);
	assert_int_equal(ibv_req_notify_cq(b->recv_cq, 1), 0);
	deliver(0);
	assert_false(is_readable(b->channel->fd));
	deliver(IBV_SEND_SOLICITED);
	expect_receive_event(b);
	assert_int_equal(ibv_req_notify_cq(b->recv_cq, 1), 0);
	post_recv(b, 0, 0, 8);
	qp_force(b->qp, IBV_QPS_ERR);
	expect_receive_event(b);
}

static void non_blocking_descriptors_give_eagain(UNUSED void **state)
{
	struct ibv_async_event event;
	struct ibv_cq *cq;
	void *context;

	a = endpoint_open((struct endpoint_options){ .channel = true });
	assert_int_equal(fcntl(a->channel->fd, F_SETFL, O_NONBLOCK), 0);
	assert_int_equal(ibv_get_cq_event(a->channel, &cq, &context), -1);
	assert_int_equal(errno, EAGAIN);
	assert_int_equal(fcntl(a->context->async_fd, F_SETFL, O_NONBLOCK), 0);
	assert_int_equal(ibv_get_async_event(a->context, &event), -1);
	assert_int_equal(errno, EAGAIN);
}

/* Arms while the other side's message is on its way, which is where a wake-up would get lost. */
static void exchange_asleep(struct peer *other, UNUSED const void *argument)
{
	struct endpoint *own = endpoint_open((struct endpoint_options){ .channel = true });
	struct ibv_wc completion;

	peer_connect(other, own);
	for (int round = 0; round < ROUNDS; round++) {
		post_recv(own, 0, 64, 8);
		post_send(own, IBV_WR_SEND, 8);
		assert_int_equal(ibv_req_notify_cq(own->recv_cq, 0), 0);
		while (ibv_poll_cq(own->recv_cq, 1, &completion) == 0) {
			expect_receive_event(own);
			assert_int_equal(ibv_req_notify_cq(own->recv_cq, 0), 0);
		}
		assert_int_equal(completion.status, IBV_WC_SUCCESS);
		expect_completion(own->send_cq, IBV_WC_SUCCESS);
	}
	peer_barrier(other);
}

static void no_wake_up_is_lost_between_processes(UNUSED void **state)
{
	struct peer *peer = peer_start(exchange_asleep, NULL);

	exchange_asleep(peer, NULL);
	peer_join(peer);
}

/* The first SEND fetches the channel's descriptor, so the second signals it from this process. */
static void send_into_tripwire(struct peer *parent, const void *tripped)
{
	struct endpoint *own = endpoint_open((struct endpoint_options){ 0 });

	peer_connect(parent, own);
	peer_barrier(parent);
	perform(own, make_request(own, IBV_WR_SEND, 8));
	peer_barrier(parent);
	tripwire_lay((atomic_bool *)tripped);
	post_send(own, IBV_WR_SEND, 8);
	/* The work was left to an agent that was awake. */
	*(atomic_bool *)tripped = true;
	peer_barrier(parent);
}

static void invite_send(struct peer *sender)
{
	post_recv(b, 0, 0, 8);
	assert_int_equal(ibv_req_notify_cq(b->recv_cq, 0), 0);
	peer_barrier(sender);
}

static bool next_event_is_for(struct ibv_cq *wanted)
{
	struct ibv_cq *cq;
	void *context;

	wait_readable(wanted->channel->fd);
	assert_int_equal(ibv_get_cq_event(wanted->channel, &cq, &context), 0);
	ibv_ack_cq_events(cq, 1);
	return cq == wanted;
}

static void a_sender_killed_while_signalling_costs_no_other_cq_its_event(UNUSED void **state)
{
	atomic_bool *tripped = mmap(NULL, sizeof(*tripped), PROT_READ | PROT_WRITE,
				    MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	require(tripped != MAP_FAILED);
	struct peer *peer = peer_start(send_into_tripwire, tripped);

	b = endpoint_open((struct endpoint_options){ .channel = true });
	peer_connect(peer, b);
	invite_send(peer);
	expect_receive_event(b);
	invite_send(peer);
	WAIT_UNTIL(*tripped);
	peer_kill(peer);
	munmap(tripped, sizeof(*tripped));
	/* The receive is flushed, if the SEND has not taken it. */
	qp_force(b->qp, IBV_QPS_ERR);
	expect_receive_event(b);

	assert_int_equal(ibv_req_notify_cq(b->send_cq, 0), 0);
	post_send(b, IBV_WR_SEND, 8);
	WAIT_UNTIL(next_event_is_for(b->send_cq));
}

static void one_completion_too_many_overruns(UNUSED void **state)
{
	pair_connect((struct endpoint_options){ .cq_depth = 3 }, &a, &b);
	for (int i = 0; i < 3; i++)
		deliver(0);
	assert_false(is_readable(b->context->async_fd));
	post_recv(b, 0, 0, 8);
	post_send(a, IBV_WR_SEND, 8);
	assert_ptr_equal(expect_async_event(b->context, IBV_EVENT_CQ_ERR).element.cq, b->recv_cq);
}

static void an_srq_is_shared_in_order_of_arrival(UNUSED void **state)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attributes;
	struct address second;
	struct endpoint *c = endpoint_open((struct endpoint_options){ 0 });
	struct ibv_qp *qp;

	pair_connect((struct endpoint_options){ .srq = true, .depth = 4 }, &a, &b);
	assert_int_equal(ibv_query_qp(b->qp, &attributes, IBV_QP_CAP, &init), 0);
	qp = ibv_create_qp(b->pd, &init);
	require(qp);
	second = endpoint_address(b);
	second.qpn = qp->qp_num;
	qp_advance(qp, connection_attributes(b, endpoint_address(c)), IBV_QPS_RTS);
	endpoint_connect(c, second);
	for (int i = 0; i < 4; i++)
		post_recv(b, i, 0, 8);
	assert_int_equal(try_post_recv(b, 0, NULL, 0), ENOMEM);
	for (int i = 0; i < 4; i++) {
		struct endpoint *sender = i % 2 ? c : a;
		struct ibv_wc completion;

		perform(sender, make_request(sender, IBV_WR_SEND, 8));
		completion = expect_completion(b->recv_cq, IBV_WC_SUCCESS);
		assert_int_equal(completion.wr_id, i);
		assert_int_equal(completion.qp_num, sender->remote.qpn);
	}
	assert_int_equal(ibv_destroy_qp(qp), 0);
}

static void the_srq_limit_fires_once_below_it(UNUSED void **state)
{
	struct ibv_srq_attr attributes = { .srq_limit = DEFAULT_DEPTH + 1 };

	pair_connect((struct endpoint_options){ .srq = true }, &a, &b);
	for (int i = 0; i < 4; i++)
		post_recv(b, i, 0, 8);
	assert_int_equal(ibv_modify_srq(b->srq, &attributes, IBV_SRQ_LIMIT), EINVAL);
	attributes.srq_limit = 3;
	assert_int_equal(ibv_modify_srq(b->srq, &attributes, IBV_SRQ_LIMIT), 0);
	for (int left = 3; left >= 0; left--) {
		perform(a, make_request(a, IBV_WR_SEND, 8));
		if (left == 2)
			assert_ptr_equal(expect_async_event(b->context, IBV_EVENT_SRQ_LIMIT_REACHED)
						 .element.srq,
					 b->srq);
		assert_false(is_readable(b->context->async_fd));
		assert_int_equal(ibv_query_srq(b->srq, &attributes), 0);
		assert_int_equal(attributes.srq_limit, left == 3 ? 3 : 0);
	}
}

static void a_failed_queue_pair_leaves_the_srq_alone(UNUSED void **state)
{
	struct ibv_recv_wr own_receive = { 0 };
	struct ibv_recv_wr *bad;

	pair_connect((struct endpoint_options){ .srq = true }, &a, &b);
	assert_int_equal(ibv_post_recv(b->qp, &own_receive, &bad), EINVAL);
	post_recv(b, 0, 0, 8);
	qp_force(b->qp, IBV_QPS_ERR);
	assert_ptr_equal(expect_async_event(b->context, IBV_EVENT_QP_LAST_WQE_REACHED).element.qp,
			 b->qp);
	expect_no_completion(b->recv_cq);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(arming_gives_one_event_for_the_next_completion),
		TEST(solicited_only_wakes_for_solicited_or_failed),
		TEST(non_blocking_descriptors_give_eagain),
		TEST(no_wake_up_is_lost_between_processes),
		TEST(a_sender_killed_while_signalling_costs_no_other_cq_its_event),
		TEST(one_completion_too_many_overruns),
		TEST(an_srq_is_shared_in_order_of_arrival),
		TEST(the_srq_limit_fires_once_below_it),
		TEST(a_failed_queue_pair_leaves_the_srq_alone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL) != 0;
}

/* A sender that is killed, or whose target is taken away, in the middle of its work. */
#include <string.h>

#include "support/peer.h"

enum {
	ROUNDS = 40,
	DEPTH = 16,
	SLOT_BYTES = 2048,
	WRITE_BYTES = 60000
};

static uint32_t length_of(uint32_t number)
{
	return number % 3 ? 8 : SLOT_BYTES;
}

static void send_for_ever(struct peer *parent, const void *argument UNUSED)
{
	struct endpoint *own = endpoint_open((struct endpoint_options){ .device = 1 });

	peer_connect(parent, own);
	for (uint32_t number = 0;; number++) {
		fill_pattern(own->buffer, length_of(number), number);
		perform(own, make_request(own, IBV_WR_SEND, length_of(number)));
	}
}

static void take_message(struct endpoint *own, const struct ibv_wc *wc, uint32_t number)
{
	assert_int_equal(wc->status, IBV_WC_SUCCESS);
	assert_int_equal(wc->byte_len, length_of(number));
	expect_pattern(own->buffer + wc->wr_id * SLOT_BYTES, wc->byte_len, number);
	post_recv(own, wc->wr_id, wc->wr_id * SLOT_BYTES, SLOT_BYTES);
}

/*
 * One SRQ and one CQ outlive every sender, so a lock or an entry left behind would stop the rest.
 */
static void a_killed_sender_leaves_shared_queues_whole(void **state UNUSED)
{
	struct endpoint *own = endpoint_open((struct endpoint_options){ .srq = true });
	struct ibv_wc wc;

	for (int slot = 0; slot < DEPTH; slot++)
		post_recv(own, slot, (size_t)slot * SLOT_BYTES, SLOT_BYTES);
	for (uint32_t round = 0; round < ROUNDS; round++) {
		struct peer *peer = peer_start(send_for_ever, NULL);
		uint32_t number = 0;

		peer_connect(peer, own);
		for (; number < 20 + round * 7; number++) {
			wc = wait_completion(own->recv_cq);
			take_message(own, &wc, number);
		}
		peer_kill(peer);
		/* This waits for a lock that the dead sender may hold. */
		qp_force(own->qp, IBV_QPS_ERR);
		while (ibv_poll_cq(own->recv_cq, 1, &wc) == 1) {
			if (wc.status == IBV_WC_WR_FLUSH_ERR)
				post_recv(own, wc.wr_id, wc.wr_id * SLOT_BYTES, SLOT_BYTES);
			else
				take_message(own, &wc, number++);
		}
		qp_force(own->qp, IBV_QPS_RESET);
	}
}

static void write_until_refused(struct peer *parent, const void *argument UNUSED)
{
	struct endpoint *own = endpoint_open((struct endpoint_options){ .device = 1 });
	struct ibv_wc wc;

	peer_connect(parent, own);
	memset(own->buffer, 0xff, WRITE_BYTES);
	do {
		post_send(own, IBV_WR_RDMA_WRITE, WRITE_BYTES);
		wc = wait_completion(own->send_cq);
	} while (wc.status == IBV_WC_SUCCESS);
	assert_int_equal(wc.status, IBV_WC_REM_ACCESS_ERR);
}

static void memory_is_left_alone_once_deregistered(void **state UNUSED)
{
	for (int round = 0; round < 10; round++) {
		struct peer *peer = peer_start(write_until_refused, NULL);
		struct endpoint *own = endpoint_open((struct endpoint_options){ 0 });

		peer_connect(peer, own);
		WAIT_UNTIL(load_acquire((_Atomic uint8_t *)&own->buffer[WRITE_BYTES - 1]));
		assert_int_equal(ibv_dereg_mr(own->mr), 0);
		own->mr = NULL;
		memset(own->buffer, 0, WRITE_BYTES);
		peer_join(peer);
		expect_zeros(own->buffer, WRITE_BYTES);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_killed_sender_leaves_shared_queues_whole),
		TEST(memory_is_left_alone_once_deregistered),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

/*
 * A player that sleeps on a completion channel. Its listener alone polls, and only the CQ that an
 * event names, so one lost event leaves the lanes waiting until their deadline.
 */
#include "soak/storm.h"

static void arm_and_drain(struct player *player, struct ibv_cq *cq)
{
	check(!ibv_req_notify_cq(cq, 0), "cannot arm a CQ");
	while (take_completions(player, cq))
		;
}

static void *listen_for_events(void *argument)
{
	struct player *player = argument;

	arm_and_drain(player, player->send_cq);
	arm_and_drain(player, player->receive_cq);
	while (!player->dismissed) {
		struct ibv_cq *cq;
		void *owner;

		check(!ibv_get_cq_event(player->channel, &cq, &owner), "cannot get an event: %m");
		check(owner == player && (cq == player->send_cq || cq == player->receive_cq),
		      "an event names a strange CQ");
		ibv_ack_cq_events(cq, 1);
		board->events++;
		arm_and_drain(player, cq);
	}
	return NULL;
}

void listener_start(struct player *player)
{
	check(!pthread_create(&player->listener, NULL, listen_for_events, player),
	      "cannot start a thread");
}

/* Only a completion wakes the listener, so a receive is flushed for it. */
void listener_stop(struct player *player)
{
	struct ibv_qp_init_attr init = {
		.send_cq = player->send_cq,
		.recv_cq = player->receive_cq,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1 },
		.qp_type = IBV_QPT_RC,
	};
	struct ibv_qp *qp = ibv_create_qp(player->pd, &init);
	struct ibv_recv_wr wr = { .wr_id = TAGGED(0, TAG_DISMISSAL) }, *bad;

	check(qp, "cannot make a QP: %m");
	qp_advance(qp, (struct ibv_qp_attr){ .port_num = PORT }, IBV_QPS_INIT);
	qp_force(qp, IBV_QPS_ERR);
	check(!ibv_post_recv(qp, &wr, &bad), "cannot post a receive");
	SERVE_UNTIL(player, player->dismissed);
	pthread_join(player->listener, NULL);
	check(!ibv_destroy_qp(qp), "cannot destroy a QP");
}

/*
 * Sends and receives complete on two CQs that share a channel. The client arms both, but polls only
 * the receive CQ again before it waits. A send that completes just before the arming is never
 * seen. The fix is to poll every CQ after arming it.
 */
#include "pair.h"

static void connect_with(struct side *side, struct ibv_cq *send_cq)
{
	struct ibv_qp_init_attr init = {
		.qp_type = IBV_QPT_RC,
		.send_cq = send_cq,
		.recv_cq = side->cq,
		.cap = { DEPTH, DEPTH, 1, 1, 0 },
	};
	struct address peer;

	side->qp = ibv_create_qp(side->pd, &init);
	check(side->qp, "ibv_create_qp");
	side->own.qpn = side->qp->qp_num;
	side_swap(side, &side->own, &peer, sizeof(peer));
	side_connect(side, &peer, IBV_QPS_RTS);
	side_meet(side);
}

static struct ibv_wc next_completion(struct side *side, struct ibv_cq *send_cq)
{
	struct ibv_wc completion;
	struct ibv_cq *cq;
	void *context;

	while (!ibv_poll_cq(side->cq, 1, &completion) && !ibv_poll_cq(send_cq, 1, &completion)) {
		check(!ibv_req_notify_cq(send_cq, 0), "ibv_req_notify_cq");
		check(!ibv_req_notify_cq(side->cq, 0), "ibv_req_notify_cq");
		if (ibv_poll_cq(side->cq, 1, &completion))
			break;
		if (FIXED && ibv_poll_cq(send_cq, 1, &completion))
			break;
		check(!ibv_get_cq_event(side->channel, &cq, &context), "ibv_get_cq_event");
		ibv_ack_cq_events(cq, 1);
	}
	return completion;
}

static bool client(struct side *side)
{
	struct ibv_cq *send_cq = ibv_create_cq(side->context, DEPTH, NULL, side->channel, 0);

	check(send_cq, "ibv_create_cq");
	connect_with(side, send_cq);
	check(!side_send(side, 64), "ibv_post_send");
	if (next_completion(side, send_cq).status != IBV_WC_SUCCESS)
		return false;
	side_meet(side);
	return true;
}

static bool server(struct side *side)
{
	side_establish(side, 1);
	if (!side_succeeds(side, "the receive"))
		return false;
	side_meet(side);
	return true;
}

int main(void)
{
	return run_pair(client, server);
}

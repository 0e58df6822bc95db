/*
 * The target is an XRC QP, and the initiator was made an RC QP. Each packet is dropped for being of
 * the wrong transport. The SRQ number, which one tends to suspect, has nothing to do with it.
 */
#include <fcntl.h>

#include "pair.h"

static bool client(struct side *side)
{
	struct address peer;
	struct ibv_sge entry;
	struct ibv_send_wr send = side_request(side, IBV_WR_SEND, 64, &entry);
	uint32_t none = 0;

	side_create_qp(side, FIXED ? IBV_QPT_XRC_SEND : IBV_QPT_RC);
	side_swap(side, &side->own, &peer, sizeof(peer));
	side_connect(side, &peer, IBV_QPS_RTS);
	side_swap(side, &none, &send.qp_type.xrc.remote_srqn, sizeof(none));
	check(!side_post(side, send), "ibv_post_send");
	if (!side_succeeds(side, "the send"))
		return false;
	side_meet(side);
	return true;
}

static struct ibv_srq *create_target(struct side *side)
{
	struct ibv_xrcd_init_attr domain = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = -1,
		.oflags = O_CREAT,
	};
	struct ibv_xrcd *xrcd = ibv_open_xrcd(side->context, &domain);
	struct ibv_srq_init_attr_ex queue = {
		.attr = { .max_wr = DEPTH, .max_sge = 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
		.pd = side->pd,
		.xrcd = xrcd,
		.cq = side->cq,
	};
	struct ibv_qp_init_attr_ex target = {
		.qp_type = IBV_QPT_XRC_RECV,
		.comp_mask = IBV_QP_INIT_ATTR_XRCD,
		.xrcd = xrcd,
	};

	check(xrcd, "ibv_open_xrcd");
	side->qp = ibv_create_qp_ex(side->context, &target);
	check(side->qp, "ibv_create_qp_ex");
	side->own.qpn = side->qp->qp_num;
	return ibv_create_srq_ex(side->context, &queue);
}

static bool server(struct side *side)
{
	struct ibv_sge entry = { side->own.buffer, BUFFER_BYTES, side->mr->lkey };
	struct ibv_recv_wr receive = { .sg_list = &entry, .num_sge = 1 }, *bad;
	struct ibv_srq *srq = create_target(side);
	struct address peer;
	uint32_t number;

	check(srq && !ibv_get_srq_num(srq, &number), "ibv_create_srq_ex");
	check(!ibv_post_srq_recv(srq, &receive, &bad), "ibv_post_srq_recv");
	side_swap(side, &side->own, &peer, sizeof(peer));
	side_connect(side, &peer, IBV_QPS_RTR);
	side_swap(side, &number, &number, sizeof(number));
	bool received = side_succeeds(side, "the receive");

	side_meet(side);
	return received;
}

int main(void)
{
	return run_pair(client, server);
}

/*
 * Connects two queue pairs and sends one message, with one mistake. On a card, all that you learn
 * is "transport retry counter exceeded". Try:  softhca run build/examples/psn_mismatch
 */
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>

enum {
	PORT = 1,
	FIRST_PSN = 0x5b6d99
};

static void check(int succeeded, const char *what)
{
	if (succeeded)
		return;
	perror(what);
	exit(2);
}

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_cq *cq)
{
	struct ibv_qp_init_attr init = {
		.qp_type = IBV_QPT_RC,
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1 },
	};
	struct ibv_qp *qp = ibv_create_qp(pd, &init);

	check(qp != NULL, "ibv_create_qp");
	return qp;
}

static void connect_qp(struct ibv_qp *qp, uint32_t peer_qpn, uint32_t peer_psn)
{
	struct ibv_port_attr port;
	struct ibv_qp_attr attr = {
		.port_num = PORT,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = peer_qpn,
		.rq_psn = peer_psn,
		.sq_psn = FIRST_PSN,
		.min_rnr_timer = 12,
		.timeout = 12,
		.retry_cnt = 3,
		.rnr_retry = 7,
		.ah_attr = { .port_num = PORT, .is_global = 1, .grh.hop_limit = 1 },
	};
	int to_init = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
	int to_rtr = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		     IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	int to_rts = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
		     IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;

	/* The peer is on the same port, so its address is ours. */
	check(!ibv_query_port(qp->context, PORT, &port), "ibv_query_port");
	check(!ibv_query_gid(qp->context, PORT, 0, &attr.ah_attr.grh.dgid), "ibv_query_gid");
	attr.ah_attr.dlid = port.lid;

	attr.qp_state = IBV_QPS_INIT;
	check(!ibv_modify_qp(qp, &attr, to_init), "ibv_modify_qp to INIT");
	attr.qp_state = IBV_QPS_RTR;
	check(!ibv_modify_qp(qp, &attr, to_rtr), "ibv_modify_qp to RTR");
	attr.qp_state = IBV_QPS_RTS;
	check(!ibv_modify_qp(qp, &attr, to_rts), "ibv_modify_qp to RTS");
}

static enum ibv_wc_status send_message(struct ibv_qp *client, struct ibv_qp *server)
{
	struct ibv_recv_wr receive = { .wr_id = 1 }, *bad_receive;
	struct ibv_send_wr send = { .wr_id = 7, .opcode = IBV_WR_SEND }, *bad_send;
	struct ibv_wc completion;
	int polled;

	send.send_flags = IBV_SEND_SIGNALED;
	check(!ibv_post_recv(server, &receive, &bad_receive), "ibv_post_recv");
	check(!ibv_post_send(client, &send, &bad_send), "ibv_post_send");
	do
		polled = ibv_poll_cq(client->send_cq, 1, &completion);
	while (polled == 0);
	check(polled == 1, "ibv_poll_cq");
	return completion.status;
}

int main(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	check(devices && devices[0], "no RDMA device");
	struct ibv_context *context = ibv_open_device(devices[0]);
	check(context != NULL, "ibv_open_device");
	struct ibv_pd *pd = ibv_alloc_pd(context);
	check(pd != NULL, "ibv_alloc_pd");
	struct ibv_cq *cq = ibv_create_cq(context, 4, NULL, NULL, 0);
	check(cq != NULL, "ibv_create_cq");
	struct ibv_qp *client = create_qp(pd, cq);
	struct ibv_qp *server = create_qp(pd, cq);

	connect_qp(client, server->qp_num, FIRST_PSN);
	connect_qp(server, client->qp_num, 0); /* The mistake: this should be FIRST_PSN too. */

	enum ibv_wc_status status = send_message(client, server);
	printf("the send completed with: %s\n", ibv_wc_status_str(status));

	ibv_destroy_qp(server);
	ibv_destroy_qp(client);
	ibv_destroy_cq(cq);
	ibv_dealloc_pd(pd);
	ibv_close_device(context);
	ibv_free_device_list(devices);
	return status == IBV_WC_SUCCESS ? 0 : 1;
}

/*
 * The server accepts, finishes its set-up, and only then posts a receive. On InfiniBand the
 * client's adapter sends again until there is one. iWARP has no such retry: the send succeeds, and
 * the connection dies. The fix is to post the receive before accepting.
 */
#include <arpa/inet.h>
#include <rdma/rdma_verbs.h>
#include <stdio.h>

#include "pair.h"

enum {
	MESSAGE_BYTES = 64
};

static struct sockaddr_in address = { .sin_family = AF_INET };
static struct rdma_conn_param parameters = { .retry_count = 7, .rnr_retry_count = 7 };
static struct ibv_qp_init_attr queues = {
	.qp_type = IBV_QPT_RC,
	.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
};

static struct ibv_mr *prepare(struct side *side, struct rdma_cm_id *id)
{
	check(!rdma_create_qp(id, NULL, &queues), "rdma_create_qp");
	struct ibv_mr *mr = rdma_reg_msgs(id, side->buffer, MESSAGE_BYTES);

	check(mr, "rdma_reg_msgs");
	return mr;
}

static bool succeeded(const struct ibv_wc *wc, const char *what)
{
	if (wc->status != IBV_WC_SUCCESS)
		fprintf(stderr, "%s: %s\n", what, ibv_wc_status_str(wc->status));
	return wc->status == IBV_WC_SUCCESS;
}

static bool client(struct side *side)
{
	struct rdma_cm_id *id;
	struct ibv_wc wc;

	side_swap(side, &(in_port_t){ 0 }, &address.sin_port, sizeof(in_port_t));
	check(!rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP), "rdma_create_id");
	check(!rdma_resolve_addr(id, NULL, (struct sockaddr *)&address, 2000), "rdma_resolve_addr");
	check(!rdma_resolve_route(id, 2000), "rdma_resolve_route");
	struct ibv_mr *mr = prepare(side, id);

	check(!rdma_connect(id, &parameters), "rdma_connect");
	check(!rdma_post_send(id, NULL, side->buffer, MESSAGE_BYTES, mr, IBV_SEND_SIGNALED),
	      "rdma_post_send");
	side_meet(side);
	check(rdma_get_send_comp(id, &wc) == 1, "rdma_get_send_comp");
	side_meet(side);
	return succeeded(&wc, "the send");
}

static bool server(struct side *side)
{
	struct rdma_cm_id *listener;
	struct rdma_cm_id *id;
	struct ibv_wc wc;

	check(!rdma_create_id(NULL, &listener, NULL, RDMA_PS_TCP), "rdma_create_id");
	check(!rdma_bind_addr(listener, (struct sockaddr *)&address), "rdma_bind_addr");
	check(!rdma_listen(listener, 1), "rdma_listen");
	side_swap(side, &(in_port_t){ rdma_get_src_port(listener) }, &(in_port_t){ 0 },
		  sizeof(in_port_t));
	check(!rdma_get_request(listener, &id), "rdma_get_request");
	struct ibv_mr *mr = prepare(side, id);

	if (FIXED)
		check(!rdma_post_recv(id, NULL, side->buffer, MESSAGE_BYTES, mr), "rdma_post_recv");
	check(!rdma_accept(id, &parameters), "rdma_accept");
	side_meet(side);
	work_for(500000);
	if (!FIXED)
		check(!rdma_post_recv(id, NULL, side->buffer, MESSAGE_BYTES, mr), "rdma_post_recv");
	check(rdma_get_recv_comp(id, &wc) == 1, "rdma_get_recv_comp");
	side_meet(side);
	return succeeded(&wc, "the receive");
}

/* On a card, give the IPv4 address of its port. */
int main(int argc, char **argv)
{
	check(inet_pton(AF_INET, argc > 1 ? argv[1] : "127.0.0.1", &address.sin_addr) == 1,
	      "inet_pton");
	return run_pair(client, server);
}

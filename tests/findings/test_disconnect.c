/* A send that the end of an rdma_cm connection leaves unanswered. */
#include "cm/cm.h"
#include "findings/findings.h"

static void a_timeout_after_the_peers_disconnect_is_healthy(UNUSED void **state)
{
	struct rdma_cm_id *listener = listen_on(NODE_2, RDMA_PS_TCP, 1);
	struct rdma_cm_id *client = resolve_to(NODE_1, NODE_2, port_of(listener), RDMA_PS_TCP);
	struct ibv_send_wr request = { .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED };
	struct ibv_send_wr *bad;
	uint8_t timeout = 8;

	assert_int_equal(rdma_set_option(client, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT,
					 &timeout, sizeof(timeout)),
			 0);
	id_create_qp(client);
	assert_int_equal(rdma_connect(client, NULL), 0);
	assert_int_equal(rdma_disconnect(establish(listener, client)), 0);
	assert_int_equal(ibv_post_send(client->qp, &request, &bad), 0);
	expect_completion(client->qp->send_cq, IBV_WC_RETRY_EXC_ERR);
	await_finding("peer-not-ready", "note");
	expect_healthy();
}

int main(void)
{
	return RUN_ISOLATED(a_timeout_after_the_peers_disconnect_is_healthy) != 0;
}

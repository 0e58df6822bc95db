/*
 * The client sends once its own QP is ready, and allows no retries. The server is nearly always
 * ready by then, since it has less to do. When it is not, it drops the packet, and the client gets
 * status 12. The fix is to wait until the server says that it has reached RTR.
 */
#include "pair.h"

static void set_up(struct side *side)
{
	struct address peer;

	side->settings.retry_cnt = 0;
	side->settings.rnr_retry = 0;
	side_create_qp(side, IBV_QPT_RC);
	side_swap(side, &side->own, &peer, sizeof(peer));
	side_connect(side, &peer, IBV_QPS_INIT);
	side_post_receive(side);
	side_connect(side, &peer, IBV_QPS_RTS);
	if (FIXED)
		side_meet(side);
}

static bool client(struct side *side)
{
	set_up(side);
	work_for(10000);
	check(!side_send(side, 64), "ibv_post_send");
	if (!side_succeeds(side, "the send"))
		return false;
	side_meet(side);
	return true;
}

static bool server(struct side *side)
{
	set_up(side);
	side_meet(side);
	return side_succeeds(side, "the receive");
}

int main(void)
{
	return run_pair(client, server);
}

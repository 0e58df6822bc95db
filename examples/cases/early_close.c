/*
 * The client says goodbye with a zero-byte SEND with immediate, and the server destroys its QP as
 * soon as that arrives. But a receive can complete before its ACK has left the card. The client
 * then gets status 12 for a message that was delivered. The fix is to keep the QP until the client
 * has said, by another way, that its send has completed.
 */
#include <unistd.h>

#include "pair.h"

static bool client(struct side *side)
{
	struct ibv_send_wr goodbye = {
		.opcode = IBV_WR_SEND_WITH_IMM,
		.send_flags = IBV_SEND_SIGNALED,
	};

	/* Eight tries of a second each: longer than the examples usually wait. */
	side->settings.timeout = 18;
	alarm(40);
	side_establish(side, 0);
	check(!side_post(side, goodbye), "ibv_post_send");
	if (!side_succeeds(side, "the goodbye"))
		return false;
	if (FIXED)
		side_meet(side);
	return true;
}

static bool server(struct side *side)
{
	side_establish(side, 1);
	if (!side_succeeds(side, "the receive"))
		return false;
	if (FIXED)
		side_meet(side);
	check(!ibv_destroy_qp(side->qp), "ibv_destroy_qp");
	return true;
}

int main(void)
{
	return run_pair(client, server);
}

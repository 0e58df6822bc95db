/*
 * The client sends a request, and takes the first completion for its send and the second for the
 * reply. But the two queues of a QP complete in no set order: the reply can overtake the request's
 * ACK. The fix is to look at each completion's opcode, or at its wr_id.
 */
#include <stdio.h>

#include "pair.h"

enum {
	REQUEST_BYTES = 16,
	REPLY_BYTES = 256
};

static bool client(struct side *side)
{
	side_establish(side, 1);
	check(!side_send(side, REQUEST_BYTES), "ibv_post_send");
	struct ibv_wc first = side_poll(side);
	struct ibv_wc second = side_poll(side);
	const struct ibv_wc *reply = &second;

	if (first.status != IBV_WC_SUCCESS || second.status != IBV_WC_SUCCESS)
		return false;
	if (FIXED && first.opcode == IBV_WC_RECV)
		reply = &first;
	side_meet(side);
	printf("the reply has %u bytes\n", reply->byte_len);
	return reply->byte_len == REPLY_BYTES;
}

static bool server(struct side *side)
{
	side_establish(side, 1);
	if (!side_succeeds(side, "the request"))
		return false;
	check(!side_send(side, REPLY_BYTES), "ibv_post_send");
	if (!side_succeeds(side, "the reply"))
		return false;
	side_meet(side);
	return true;
}

int main(void)
{
	return run_pair(client, server);
}

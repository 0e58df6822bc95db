/*
 * The client posts a WRITE, and tells the server over a socket that the data is there. But nothing
 * orders the socket behind the WRITE, and the server may read the old bytes. The fix is to tell it
 * after the completion, or with a SEND on the same QP.
 */
#include <stdio.h>
#include <string.h>

#include "pair.h"

static const char result[] = "the result";

static bool client(struct side *side)
{
	struct address peer = side_establish(side, 0);
	struct ibv_sge entry;
	struct ibv_send_wr request = side_request(side, IBV_WR_RDMA_WRITE, sizeof(result), &entry);

	memcpy(side->buffer, result, sizeof(result));
	request.wr.rdma.remote_addr = peer.buffer;
	request.wr.rdma.rkey = peer.rkey;
	check(!side_post(side, request), "ibv_post_send");
	if (FIXED && !side_succeeds(side, "the write"))
		return false;
	side_meet(side); /* "The data is there." */
	if (!FIXED && !side_succeeds(side, "the write"))
		return false;
	side_meet(side);
	return true;
}

static bool server(struct side *side)
{
	char seen[sizeof(result)];

	side_establish(side, 0);
	side_meet(side);
	work_for(1000);
	memcpy(seen, side->buffer, sizeof(seen));
	side_meet(side);
	printf("the server read \"%s\"\n", seen);
	return strcmp(seen, result) == 0;
}

int main(void)
{
	return run_pair(client, server);
}

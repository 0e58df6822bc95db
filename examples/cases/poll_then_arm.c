/*
 * The server polls, finds nothing, arms the CQ and waits. A completion that arrives between the
 * poll and the arming raises no event, so the wait never ends. The fix is to poll once more after
 * arming.
 */
#include "pair.h"

enum {
	MESSAGES = 3
};

static bool client(struct side *side)
{
	side_establish(side, 0);
	for (int i = 0; i < MESSAGES; i++) {
		work_for(2000);
		check(!side_send(side, 64), "ibv_post_send");
		if (!side_succeeds(side, "a send"))
			return false;
		side_meet(side);
	}
	return true;
}

static struct ibv_wc next_completion(struct side *side)
{
	struct ibv_wc completion;
	struct ibv_cq *cq;
	void *context;

	while (ibv_poll_cq(side->cq, 1, &completion) == 0) {
		check(!ibv_req_notify_cq(side->cq, 0), "ibv_req_notify_cq");
		if (FIXED && ibv_poll_cq(side->cq, 1, &completion) == 1)
			break;
		check(!ibv_get_cq_event(side->channel, &cq, &context), "ibv_get_cq_event");
		ibv_ack_cq_events(cq, 1);
	}
	return completion;
}

static bool server(struct side *side)
{
	side_establish(side, MESSAGES);
	for (int i = 0; i < MESSAGES; i++) {
		if (next_completion(side).status != IBV_WC_SUCCESS)
			return false;
		side_meet(side);
	}
	return true;
}

int main(void)
{
	return run_pair(client, server);
}

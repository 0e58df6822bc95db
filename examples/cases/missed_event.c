/*
 * The receiver waits for an event, arms the CQ again, and polls once. But an event stands for any
 * number of completions, and arming says nothing about those already there: it hangs with them
 * in the queue. The fix is to poll until the queue is empty, after arming.
 */
#include "pair.h"

enum {
	MESSAGES = 20
};

static bool client(struct side *side)
{
	side_establish(side, 0);
	for (int i = 0; i < MESSAGES; i++) {
		check(!side_send(side, 64), "ibv_post_send");
		if (!side_succeeds(side, "a send"))
			return false;
	}
	side_meet(side);
	side_meet(side);
	return true;
}

static bool server(struct side *side)
{
	struct ibv_wc completion;
	struct ibv_cq *cq;
	void *context;
	int received = 0;

	check(!ibv_req_notify_cq(side->cq, 0), "ibv_req_notify_cq");
	side_establish(side, MESSAGES);
	/* Busy elsewhere while the messages arrive. */
	side_meet(side);
	while (received < MESSAGES) {
		check(!ibv_get_cq_event(side->channel, &cq, &context), "ibv_get_cq_event");
		ibv_ack_cq_events(cq, 1);
		check(!ibv_req_notify_cq(cq, 0), "ibv_req_notify_cq");
		while (ibv_poll_cq(cq, 1, &completion) == 1) {
			received++;
			if (!FIXED)
				break; /* The mistake. */
		}
	}
	side_meet(side);
	return true;
}

int main(void)
{
	return run_pair(client, server);
}

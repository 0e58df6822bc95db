/*
 * The client posts a send, and writes its next message into the same buffer. But the card may read
 * a buffer at any time until the send completes. The fix is to wait for the completion first, or
 * to use another buffer, or IBV_SEND_INLINE.
 */
#include <stdio.h>
#include <string.h>

#include "pair.h"

enum {
	LENGTH = 64
};

static bool client(struct side *side)
{
	side_establish(side, 0);
	snprintf(side->buffer, LENGTH, "first");
	check(!side_send(side, LENGTH), "ibv_post_send");
	work_for(500);
	if (FIXED && !side_succeeds(side, "the send"))
		return false;
	snprintf(side->buffer, LENGTH, "second");
	if (!FIXED && !side_succeeds(side, "the send"))
		return false;
	side_meet(side);
	return true;
}

static bool server(struct side *side)
{
	side_establish(side, 1);
	if (!side_succeeds(side, "the receive"))
		return false;
	side_meet(side);
	printf("the first message says \"%s\"\n", side->buffer);
	return strcmp(side->buffer, "first") == 0;
}

int main(void)
{
	return run_pair(client, server);
}

/* The other end of a test, in a forked child that opens the device afresh. */
#pragma once

#include <sys/types.h>

#include "support/fixture.h"

/* Each side's handle on the other. */
struct peer {
	pid_t pid;
	int socket;
};

typedef void peer_function(struct peer *parent, const void *argument);

/* Runs `function` in a child, which a failed assertion aborts. It is killed when the test ends. */
struct peer *peer_start(peer_function *function, const void *argument);
/* Waits for the child to return from its function. */
void peer_join(struct peer *peer);
/* Each of these returns once the signal has taken effect. */
void peer_kill(struct peer *peer);
void peer_stop(struct peer *peer);
void peer_continue(struct peer *peer);

void peer_write(struct peer *peer, const void *data, size_t size);
void peer_read(struct peer *peer, void *data, size_t size);
/* Returns once both sides have called it. */
void peer_barrier(struct peer *peer);
/* Both sides call these: the first swaps addresses, the second also brings both ends to RTS. */
struct address peer_exchange(struct peer *peer, struct address own);
void peer_connect(struct peer *peer, struct endpoint *endpoint);

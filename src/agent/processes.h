/*
 * Watches over the fabric's processes, and cleans up after each that exits or execs. A socket says
 * little about that: a forked child keeps it open, and a living process may close it.
 */
#pragma once

#include "rpc/protocol.h"

/*
 * Admits the process at the other end of `socket`. On success it takes over `memory` (-1 if there
 * is none) and the caller's hold on the nodes. Returns the slot, or a negative errno with a reason.
 */
int processes_admit(const struct rpc_hello *hello, int socket, int memory, struct reason *reason);

/* The connection of a live process has ended. */
void processes_hung_up(uint32_t process);
/* Checks on the process in the loop's next turn. Safe with locks held. */
void processes_suspect(uint32_t process);

/* Starts to clean up after everyone who is dead by now. */
void processes_reap_dead(void);
/* Whether every such clean-up is over. */
bool processes_settled(void);

void processes_stop(void);

/* One thread's means of making progress: its worker, and its ways into other processes. */
#pragma once

#include "adapter/fabric.h"

/* The descriptors of a process's memory (OBJECT_PROCESS) or of a channel (OBJECT_CHANNEL). */
struct descriptors {
	/* Returns the descriptor, or -1 when it is not at hand. Never blocks. */
	int (*borrow)(enum object_kind kind, const struct object *object);
	/* `broken`: it no longer is what it was, because the program has closed it. */
	void (*give_back)(enum object_kind kind, const struct object *object, bool broken);
	/* The agent's only: the process turned out to be gone. Called with locks held. */
	void (*process_gone)(uint32_t process);
};

struct crank {
	struct io io;
	const struct descriptors *descriptors;
	/* The eventfd that wakes the agent; -1 in the agent. */
	int doorbell;
	/* The agent's only; see progress/tap.h. */
	const struct tap *tap;
	/* When the tap will let go of the burst that it last held back, or 0. */
	uint64_t resume_at;
};

/* `process` is PROCESS_AGENT in the agent. `worker` comes from fabric_take_worker(). */
void crank_init(struct crank *crank, uint32_t process, uint32_t worker, int doorbell,
		const struct descriptors *descriptors);

/*
 * Wakes the agent if `io.wake_agent` asks for it. The progress_ functions do this themselves.
 * The agent stores `agent_asleep`, fences, and checks for work and evidence before it sleeps.
 */
void crank_ring(struct crank *crank);

static inline bool crank_is_agent(const struct crank *crank)
{
	return crank->io.process == PROCESS_AGENT;
}

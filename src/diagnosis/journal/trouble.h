/* What is wrong at one end, before it is traced to a first cause. */
#pragma once

#include "diagnosis/journal/ends.h"
#include "diagnosis/journal/log.h"

enum certainty {
	CAUSE_IS_PROVEN,
	CAUSE_IS_SUSPECTED,
	/* Both ends are in view, and in order. */
	NETWORK_IS_LEFT,
};

struct trouble {
	struct finding finding;
	enum journal_weight weight;
	enum certainty certainty;
	/* The peer has ended, or has left the connection: perhaps over a failure of its own. */
	bool peer_left;
};

/* Its first completion with an error other than a flush, or NULL. */
static inline const struct journal_failure *journal_failure_of(const struct journal_queue *queue)
{
	const struct journal_failure *failure = &queue->failure;

	return failure->polled.order && failure->completion.status != IBV_WC_WR_FLUSH_ERR ? failure
											  : NULL;
}

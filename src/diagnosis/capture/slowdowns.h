/* What a trace keeps of the pauses and the congestion that have slowed its flows. */
#pragma once

#include "diagnosis/capture/flow.h"
#include "diagnosis/rules/congestion.h"

/* What one port's pauses of one priority did. */
struct storm {
	const struct pause *pause;
	uint64_t timeouts;
	struct sufferers flows;
	/* It has the first flow's ladder. */
	struct incident incident;
};

struct storms {
	unsigned int count;
	struct storm all[STORMS_MOST];
};

enum {
	BOTTLENECKS_MOST = 64,
	BOTTLENECK_FLOWS = 32,
	BOTTLENECK_FILES = 8,
};

struct slowed_flow {
	struct party from, to;
};

struct bottleneck {
	struct lane lane;
	/* A CNP has a priority of its own, so only the flow's packets tell theirs. */
	bool priority_known;
	bool more_flows;
	uint64_t first_frame;
	/* By file, since two files may show the same packets. */
	uint64_t marks[BOTTLENECK_FILES], notifications[BOTTLENECK_FILES];
	unsigned int flow_count;
	struct slowed_flow flows[BOTTLENECK_FLOWS];
};

struct bottlenecks {
	unsigned int count;
	uint64_t frames_left_out;
	struct bottleneck all[BOTTLENECKS_MOST];
};

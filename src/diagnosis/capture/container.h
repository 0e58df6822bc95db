/* Tells a capture file's format from its first bytes, and yields its records. */
#pragma once

#include "diagnosis/capture/pcapng.h"

/* It must not move while it is open. */
struct container {
	struct input input;
	int (*next)(struct container *container, struct record *record);
	struct pcap *pcap;
	/* How many pcap files have begun in it. */
	uint32_t parts;
	struct pcapng pcapng;
	uint64_t records;
};

/* Owns the descriptor, and needs closing, also when it fails. The reason is then in `input`. */
int container_open(struct container *container, int descriptor);
/* Also for one that is zeroed. */
void container_close(struct container *container);

/* 1 with a record, valid until the next call; 0 at the end; or a negative errno. */
int container_next(struct container *container, struct record *record);

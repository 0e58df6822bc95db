/*
 * The records of a pcapng file. libpcap refuses a file whose interfaces differ in link type or snap
 * length, which is what mergecap and a capture on several interfaces write.
 */
#pragma once

#include "diagnosis/capture/input.h"
#include "diagnosis/capture/record.h"

#define PCAPNG_SECTION 0x0a0d0d0aU

/* Starts zeroed. */
struct pcapng {
	/* Those of the current section. */
	struct pcapng_interface *interfaces;
	uint32_t interface_count;
	uint32_t sections;
	bool big_endian;
	uint64_t records;
	/* The latest record's, for a kind of block that has none. */
	uint64_t time;
};

/* 1 with a record, 0 at the end, or a negative errno with the reason in `input`. */
int pcapng_next(struct pcapng *file, struct input *input, struct record *record);
void pcapng_close(struct pcapng *file);

/*
 * What `softhca observe` adds to the journal of one of its processes: the source lines of sites,
 * the ports' counters, and how the process ended. It uses pread() and pwrite(), not a mapping, so
 * a file that somebody cuts short cannot kill it. Only what the observer leaves alone is written,
 * but for a port's state.
 */
#pragma once

#include "os/base.h"

struct record_places {
	uint64_t *offsets;
	size_t count;
};

struct upkeep {
	char *path;
	/* -1 once the upkeep has ended. */
	int file;
	/* 0 for a process in another pid namespace. `pidfd` may be -1. */
	int pid;
	int pidfd;
	uint64_t began;
	/* Where the records begin that have not been seen. */
	uint64_t scanned;
	struct record_places blanks;
	struct record_places modules;
	struct record_places unresolved_sites;
	struct record_places ports;
	size_t sampled_ports;
	/* For the caller, once the upkeep has ended. */
	bool is_accounted_for;
};

/* False, with nothing held, unless it is a journal with a whole header. */
bool upkeep_begin(struct upkeep *upkeep, const char *path);
/* Finds the new records, and samples new ports. */
void upkeep_scan(struct upkeep *upkeep);
/* Reads debug information, which can take seconds. */
void upkeep_resolve_sites(struct upkeep *upkeep);
void upkeep_sample_ports(struct upkeep *upkeep);
void upkeep_note_alive(struct upkeep *upkeep);
/* Starts writing it out, so that other hosts see it on a shared folder. */
void upkeep_flush(struct upkeep *upkeep);

bool upkeep_process_has_ended(const struct upkeep *upkeep);
/* `status` is as from waitpid(). With NULL it is not known, and the process's own word stands. */
void upkeep_note_ending(struct upkeep *upkeep, const int *status);
/* Lets go of all but `path`, which the caller frees. */
void upkeep_end(struct upkeep *upkeep);

/*
 * Which of the program's descriptors are device files. As in the kernel, a file stays open while
 * a descriptor names it or a thread is in a call on it. Errors are negative errno.
 */
#pragma once

#include "rpc/files.h"

/* The real, effective and saved ids. */
struct credentials {
	uint32_t users[3];
	uint32_t groups[3];
};

struct device_file {
	uint64_t id;
	enum file_kind kind;
	unsigned int device;
	/* For ucma.c: the id of the thread that last asked for an event, or 0. */
	_Atomic int reader;
	/* The rest is for files.c. The epoch tells the opener from its forked children. */
	uint32_t epoch;
	struct credentials opener;
	/* Of the socket behind the descriptor, to notice one that was closed behind our back. */
	uint64_t inode;
	uint64_t filesystem;
	unsigned int descriptors;
	unsigned int calls;
	/* A descriptor for the threads that still wait after the program has closed theirs. */
	_Atomic int spare;
};

/* One lookup, with no lock. When it says yes, files_get() has the last word. */
bool files_may_have(int fd);

/* Returns the descriptor. */
int files_open(enum file_kind kind, unsigned int device, int flags);

/* NULL for a descriptor that is not ours. Otherwise give it back with files_put(). */
struct device_file *files_get(int fd);
void files_put(struct device_file *file);

/* `copy` has just been made a duplicate of `fd`. Either, or both, may be anybody's. */
void files_duplicated(int fd, int copy);
/* A child of vfork() has descriptors of its own, but its parent's table. */
bool files_are_borrowed(void);
/* False in a forked child of its opener. */
bool files_is_own(const struct device_file *file);
/* Whether the caller has the user and group ids with which it was opened. */
bool files_has_same_credentials(const struct device_file *file);
/* Whether a thread besides the caller is in a call on the file. */
bool files_has_other_call(struct device_file *file);
/* Closes the descriptor, and puts the file. False, with nothing closed, in a child of vfork(). */
bool files_close(struct device_file *file, int fd);

/* What to ask of a file. `out` has `head.room` bytes. */
struct file_request {
	struct rpc_file_call head;
	const void *in;
	size_t in_length;
	void *out;
	/* A descriptor to lend to the agent, or NULL. Only for a file of the caller's own. */
	const int *lent;
	/* Waits for the file to be readable, unless the descriptor is set not to block. */
	bool waits;
};

/* Returns the length of the output. A cancellation point if it waits: the file is then put. */
long files_call(struct device_file *file, int fd, const struct file_request *request);

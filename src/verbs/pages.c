#include "verbs/pages.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "os/sys.h"

/* Up to here, faulting the pages in is the quick check. Beyond, it would commit much memory. */
#define POPULATE_LIMIT (16 * MIB)

static const char unmapped[] = "is not mapped";

struct maps {
	int fd;
	long used;
	long filled;
	char buffer[2048];
};

/* Gets the start of the next line, which has the range and the protection. */
static bool read_line(struct maps *maps, char *line, size_t room)
{
	size_t length = 0;

	for (;;) {
		if (maps->used == maps->filled) {
			maps->used = 0;
			maps->filled = sys(SYS_read, maps->fd, maps->buffer, sizeof(maps->buffer));
			if (maps->filled <= 0)
				return false;
		}
		char next = maps->buffer[maps->used++];

		if (next == '\n')
			break;
		if (length < room - 1)
			line[length++] = next;
	}
	line[length] = '\0';
	return true;
}

/* Moves `*at` forward over the mappings that will do. */
static const char *walk_maps(struct maps *maps, uint64_t *at, uint64_t end, bool writable)
{
	char line[48] = "";

	while (*at < end && read_line(maps, line, sizeof(line))) {
		char *rest;
		uint64_t first = strtoull(line, &rest, 16);
		uint64_t limit = strtoull(rest + 1, &rest, 16);

		if (limit <= *at)
			continue;
		if (first > *at)
			break;
		if (rest[1] != 'r' && rest[2] != 'w')
			return "allows no access";
		if (writable && rest[2] != 'w')
			return "is read-only, but the access flags ask to write";
		*at = limit;
	}
	return *at < end ? unmapped : NULL;
}

static const char *check_mappings(uint64_t start, uint64_t end, bool writable, uint64_t *bad)
{
	struct maps maps = { .fd = sys_open("/proc/self/maps", O_RDONLY) };

	*bad = start;
	if (maps.fd < 0)
		return sys(SYS_msync, start, end - start, MS_ASYNC) < 0 ? unmapped : NULL;
	const char *problem = walk_maps(&maps, bad, end, writable);

	sys_close(maps.fd);
	return problem;
}

static long populate(uint64_t start, uint64_t end, bool writable)
{
	return sys(SYS_madvise, start, end - start,
		   writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ);
}

const char *pages_check(uint64_t address, uint64_t length, bool writable, uint64_t *bad)
{
	uint64_t page = getpagesize();
	uint64_t start = address / page * page;
	uint64_t end = round_up(address + length, page);
	uint64_t probed = end - start <= POPULATE_LIMIT ? start : end - page;
	long error = populate(probed, end, writable);

	if (!error && probed == start)
		return NULL;
	const char *problem = check_mappings(start, end, writable, bad);

	if (problem || error != -EFAULT)
		return problem;
	for (*bad = probed; *bad < end - page && !populate(*bad, *bad + page, writable);)
		*bad += page;
	return "has no memory behind it, as beyond the end of a mapped file";
}

#include "os/maps.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>

#include "os/sys.h"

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

static enum maps_answer walk_maps(struct maps *maps, uint64_t *at, uint64_t end, bool writable)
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
			return MAPS_NO_ACCESS;
		if (writable && rest[2] != 'w')
			return MAPS_READ_ONLY;
		*at = limit;
	}
	return *at < end ? MAPS_UNMAPPED : MAPS_ALLOWED;
}

enum maps_answer maps_check(int pid, uint64_t *at, uint64_t end, bool writable)
{
	char path[32] = "/proc/self/maps";

	if (pid)
		snprintf(path, sizeof(path), "/proc/%d/maps", pid);
	struct maps maps = { .fd = sys_open(path, O_RDONLY) };

	if (maps.fd < 0)
		return MAPS_UNKNOWN;
	enum maps_answer answer = walk_maps(&maps, at, end, writable);

	sys_close(maps.fd);
	return answer;
}

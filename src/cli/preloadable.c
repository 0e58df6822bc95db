#include "cli/preloadable.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "cli/search.h"

static bool read_at(int fd, void *buffer, size_t size, uint64_t offset)
{
	return pread(fd, buffer, size, (off_t)offset) == (ssize_t)size;
}

/* The loader, run as a program, has no interpreter either. Unlike a static PIE, it has a name. */
static bool has_soname(int fd, const ElfW(Phdr) * segment)
{
	ElfW(Dyn) entry;

	for (uint64_t at = 0; at < segment->p_filesz; at += sizeof(entry)) {
		if (!read_at(fd, &entry, sizeof(entry), segment->p_offset + at))
			break;
		if (entry.d_tag == DT_SONAME)
			return true;
	}
	return false;
}

static bool is_static(int fd)
{
	ElfW(Ehdr) header;
	ElfW(Phdr) segment;

	if (!read_at(fd, &header, sizeof(header), 0) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phentsize != sizeof(segment))
		return false;
	for (size_t i = 0; i < header.e_phnum; i++) {
		if (!read_at(fd, &segment, sizeof(segment), header.e_phoff + i * sizeof(segment)))
			return false;
		if (segment.p_type == PT_INTERP ||
		    (segment.p_type == PT_DYNAMIC && has_soname(fd, &segment)))
			return false;
	}
	return header.e_phnum > 0;
}

const char *preload_obstacle(const char *command)
{
	char path[PATH_MAX];
	struct stat status;

	if (!search_command(command, X_OK, path) || stat(path, &status) < 0)
		return NULL;
	if ((status.st_mode & S_ISUID) && status.st_uid != getuid())
		return "is setuid";
	if ((status.st_mode & S_ISGID) && status.st_gid != getgid())
		return "is setgid";
	if (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0)
		return "has file capabilities";
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return NULL;
	bool linked_statically = is_static(fd);

	close(fd);
	return linked_statically ? "is statically linked" : NULL;
}

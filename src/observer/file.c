/*
 * No descriptor is kept, since programs close and count theirs. Each extent has its blocks before
 * it is mapped, so a full disk is an error here and never a SIGBUS later.
 */
#include "observer/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "observer/process.h"
#include "os/sys.h"

enum {
	/* A multiple of every page size. */
	STEP = 64 * KIB,
	/* Each is an eighth of all before it, so these come to more than MAX_SIZE. */
	MAX_EXTENTS = 128,
	MAX_NAMESAKES = 10000,
	/* A post from a new line needs records, but should not have to wait for the disk. */
	SPARE = 4 * KIB,
};

#define MAX_SIZE GIB

static struct file {
	char path[PATH_MAX];
	uint64_t inode;
	uint64_t size;
	struct extent {
		uint8_t *memory;
		uint64_t start;
		uint64_t end;
	} extents[MAX_EXTENTS];
	size_t count;
	/* The extent that holds the end of the records. */
	size_t current;
} file;

static int reserve(int fd, uint64_t start, uint64_t length)
{
	static uint8_t zeros[STEP];
	long result;

	/* To go past the limit would raise SIGXFSZ. */
	if (start + length > min_u64(process_limit(RLIMIT_FSIZE), MAX_SIZE))
		return -EFBIG;
	/* Written and not only allocated, so that the pages are in memory for the data path. */
	for (uint64_t done = 0; done < length; done += result) {
		result = sys(SYS_pwrite64, fd, zeros, min_u64(STEP, length - done), start + done);
		if (result == -EINTR)
			result = 0;
		else if (result <= 0)
			return (int)result ?: -ENOSPC;
	}
	/* A network file system may learn only when it flushes, as it does at each close. */
	int copy = (int)sys(SYS_fcntl, fd, F_DUPFD_CLOEXEC, 0);

	return copy < 0 ? 0 : (int)sys(SYS_close, copy);
}

static int extend(int fd, size_t least)
{
	uint64_t length = round_up(max_u64(least, file.size / 8), STEP);
	int error = file.count < MAX_EXTENTS ? reserve(fd, file.size, length) : -EFBIG;
	long address = error
			       ?: sys(SYS_mmap, NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED,
				      fd, file.size);

	if (address < 0) {
		/* The program may need what room there is. */
		sys(SYS_ftruncate, fd, file.size);
		return (int)address;
	}
	file.extents[file.count++] =
		(struct extent){ (uint8_t *)address, file.size, file.size + length };
	file.size += length;
	return 0;
}

static int grow(size_t least)
{
	int fd = sys_open(file.path, O_RDWR | O_NOFOLLOW);
	struct stat status = { 0 };

	if (fd < 0)
		return fd;
	sys(SYS_fstat, fd, &status);
	int error = status.st_ino == file.inode ? extend(fd, least) : -ESTALE;

	sys_close(fd);
	return error;
}

/*
 * Gives `make` one journal's name after another, until it is new. A process that has called exec,
 * or one in another container, may have the same pid.
 */
static int make_new(char *path, const char *folder, const struct journal_header *header,
		    int (*make)(const char *path))
{
	char host[sizeof(header->host)];
	int result = -EEXIST;

	memcpy(host, header->host, sizeof(host));
	for (char *slash; (slash = strchr(host, '/'));)
		*slash = '_';
	for (int i = 0; result == -EEXIST && i < MAX_NAMESAKES; i++) {
		if (snprintf(path, PATH_MAX, "%s/%s.%d.%d" JOURNAL_SUFFIX, folder, host,
			     header->pid, i) >= PATH_MAX)
			return -ENAMETOOLONG;
		result = make(path);
	}
	return result;
}

static int make_file(const char *path)
{
	return sys_open(path, O_RDWR | O_CREAT | O_EXCL);
}

/* A hard link outlasts a script that clears up, but cannot lead to another file system. */
static int make_link(const char *path)
{
	if (!sys(SYS_linkat, AT_FDCWD, file.path, AT_FDCWD, path, 0))
		return 0;
	return (int)sys(SYS_symlinkat, file.path, AT_FDCWD, path);
}

/* It takes no descriptor and no block, and no limit on sizes applies. */
static int make_dangling_link(const char *path)
{
	return (int)sys(SYS_symlinkat, "never-made", AT_FDCWD, path);
}

static void announce(const char *links, const struct journal_header *header,
		     int (*make)(const char *path))
{
	/* The thread's stack may be small. */
	static char path[PATH_MAX];

	if (links)
		make_new(path, links, header, make);
}

void file_announce_none(const char *links, const struct journal_header *header)
{
	announce(links, header, make_dangling_link);
}

int file_create(const char *folder, const char *links, struct journal_header **header)
{
	int fd = make_new(file.path, folder, *header, make_file);
	struct stat status = { 0 };

	if (fd < 0)
		return fd;
	/* The umask may have taken our own rights. */
	sys(SYS_fchmod, fd, 0600);
	sys(SYS_fstat, fd, &status);
	file.inode = status.st_ino;
	int error = extend(fd, STEP);

	sys_close(fd);
	if (error) {
		sys(SYS_unlinkat, AT_FDCWD, file.path, 0);
		return error;
	}
	struct journal_header *mapped = (struct journal_header *)file.extents[0].memory;

	*mapped = **header;
	mapped->version = JOURNAL_VERSION;
	mapped->byte_order = JOURNAL_BYTE_ORDER;
	mapped->used = mapped->header_size = round_up(sizeof(*mapped), JOURNAL_ALIGNMENT);
	order_fence();
	memcpy(mapped->magic, JOURNAL_MAGIC, sizeof(mapped->magic));
	*header = mapped;
	/* A folder may be shared by a thousand others, and on a file system that is slow to list.
	 */
	announce(links, mapped, make_link);
	return 0;
}

static struct journal_record *claim(struct journal_header *header, size_t size)
{
	const struct extent *extent = &file.extents[file.current];
	struct journal_record *record = (void *)(extent->memory + (header->used - extent->start));

	record->size = (uint32_t)size;
	/* A reader walks as far as `used`, by the sizes. */
	order_fence();
	WRITE_ONCE(header->used, header->used + size);
	return record;
}

int file_append(struct journal_header *header, size_t size, struct journal_record **record)
{
	for (uint64_t left; (left = file.extents[file.current].end - header->used) < size;) {
		int error = file.current + 1 < file.count ? 0 : grow(size);

		if (error)
			return error;
		if (left)
			claim(header, left);
		file.current++;
	}
	*record = claim(header, size);
	/* If this fails, so will the call that needs the room. */
	if (file.size - header->used < SPARE)
		grow(STEP);
	return 0;
}

void file_forsake(void)
{
	for (size_t i = 0; i < file.count; i++)
		sys_map(file.extents[i].memory, file.extents[i].end - file.extents[i].start,
			PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1);
	file.size = file.count = file.current = 0;
}

#include "cli/launch/preloadable.h"

#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "os/sys.h"

enum {
	CHUNK = 32 * KIB,
	/* More than the longest word that is looked for. */
	OVERLAP = 64,
};

/* What the strings of a program tell. */
struct clues {
	/* It holds the messages of libibverbs itself, which stripping leaves. */
	bool has_verbs;
	bool mentions_rdma;
};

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

static bool holds(const char *text, size_t size, const char *word)
{
	return memmem(text, size, word, strlen(word));
}

/* In two parts, so that this program does not hold what it looks for. */
static bool holds_verbs_message(const char *text, size_t size)
{
	static const char start[] = "libibverbs: ";
	static const char rest[] = "Fatal: couldn't allocate device";
	const char *end = text + size;

	while ((text = memmem(text, end - text, start, strlen(start)))) {
		text += strlen(start);
		if (holds(text, min_u64(end - text, strlen(rest)), rest))
			return true;
	}
	return false;
}

static bool mentions_rdma(const char *text, size_t size)
{
	static const char *const words[] = {
		"libibverbs.so", "librdmacm.so", "libibumad.so",    "libibmad.so",
		"libfabric.so",	 "libucp.so",	 "libuct.so",	    "libmpi.so",
		"libmpich.so",	 "libnccl.so",	 "/dev/infiniband", "class/infiniband",
	};

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		if (holds(text, size, words[i]))
			return true;
	return false;
}

static void scan(struct clues *clues, int fd, uint64_t offset, uint64_t size, bool for_mentions)
{
	char text[CHUNK + OVERLAP];

	for (uint64_t at = 0; at < size && !clues->has_verbs; at += CHUNK) {
		ssize_t got =
			pread(fd, text, min_u64(size - at, sizeof(text)), (off_t)(offset + at));

		if (got <= 0)
			return;
		clues->has_verbs = holds_verbs_message(text, got);
		clues->mentions_rdma |= for_mentions && mentions_rdma(text, got);
	}
}

static bool holds_strings(const ElfW(Shdr) * section)
{
	return (section->sh_type == SHT_PROGBITS || section->sh_type == SHT_STRTAB) &&
	       (section->sh_flags & (SHF_ALLOC | SHF_WRITE | SHF_EXECINSTR)) == SHF_ALLOC;
}

/* Code and debug information, which are most of a file, are read only if it has no sections. */
static struct clues find_clues(int fd, bool for_mentions)
{
	struct clues clues = { 0 };
	ElfW(Ehdr) header;
	ElfW(Shdr) section;

	if (!read_at(fd, &header, sizeof(header), 0) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return clues;
	if (!header.e_shnum || header.e_shentsize != sizeof(section)) {
		scan(&clues, fd, 0, INT64_MAX, for_mentions);
		return clues;
	}
	for (size_t i = 0; i < header.e_shnum; i++)
		if (read_at(fd, &section, sizeof(section), header.e_shoff + i * sizeof(section)) &&
		    holds_strings(&section))
			scan(&clues, fd, section.sh_offset, section.sh_size, for_mentions);
	return clues;
}

static enum obstacle find_privilege(const char *path, const struct stat *status)
{
	struct statvfs mount;

	if (statvfs(path, &mount) == 0 && (mount.f_flag & ST_NOSUID))
		return OBSTACLE_NONE;
	if ((status->st_mode & S_ISUID) && status->st_uid != getuid())
		return OBSTACLE_SETUID;
	if ((status->st_mode & S_ISGID) && status->st_gid != getgid())
		return OBSTACLE_SETGID;
	if (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0)
		return OBSTACLE_CAPABILITIES;
	return OBSTACLE_NONE;
}

bool find_interpreter(const char *path, char *interpreter)
{
	/* As much as Linux reads. */
	char line[256] = "";
	int fd = sys_open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
	bool is_script = pread(fd, line, sizeof(line) - 1, 0) > 2 && !strncmp(line, "#!", 2);
	char *name = line + 2 + strspn(line + 2, " \t");

	sys_close(fd);
	name[strcspn(name, " \t\n")] = '\0';
	/* A relative one starts from a folder that only the script's starter knew. */
	return is_script && *name == '/' && realpath(name, interpreter);
}

enum obstacle preload_obstacle(const char *path, bool is_command)
{
	struct stat status;

	if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
		return OBSTACLE_NONE;
	int fd = sys_open(path, O_RDONLY);
	enum obstacle obstacle =
		find_privilege(path, &status) ?: (is_static(fd) ? OBSTACLE_STATIC : OBSTACLE_NONE);
	struct clues clues = find_clues(fd, obstacle);

	sys_close(fd);
	if (clues.has_verbs)
		return obstacle ?: OBSTACLE_OWN_VERBS;
	/* The user means the command to see the adapter, or, as with sudo, what it starts. */
	if (is_command && (obstacle == OBSTACLE_STATIC || obstacle == OBSTACLE_SETUID))
		return obstacle;
	return clues.mentions_rdma ? obstacle : OBSTACLE_NONE;
}

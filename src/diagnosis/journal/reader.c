#include "diagnosis/journal/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "diagnosis/journal/records.h"

#define LARGEST_JOURNAL GIB
/* How much is read at a time. Most files fit, and so are seen as of one moment. */
#define FILE_WINDOW MIB
/* This saves no calls by being large, and so short inputs to the fuzzer have several windows. */
#define MEMORY_WINDOW (4 * KIB)

enum {
	/* At a record that is being written. */
	TRIES = 8
};

/* A file, or else bytes in memory. */
struct source {
	int fd;
	const uint8_t *bytes;
	size_t length;
};

static int refuse(struct journal *journal, int error, struct phrase problem)
{
	journal->problem = problem;
	return -error;
}

static int fail(struct journal *journal, int error)
{
	return refuse(journal, error, phrase("%s", strerror(error)));
}

/* As much as there is, up to `length`; or a negative errno. */
static ssize_t read_at(int fd, void *bytes, size_t length, size_t place)
{
	size_t done = 0;

	while (done < length) {
		ssize_t got = pread(fd, (char *)bytes + done, length - done, (off_t)(place + done));

		if (got < 0 && errno != EINTR)
			return -errno;
		if (!got)
			break;
		done += got > 0 ? got : 0;
	}
	return (ssize_t)done;
}

/* A descriptor, or a negative errno. A pipe or a device is not even opened. */
static int open_file(const char *path, struct stat *status)
{
	if (stat(path, status))
		return -errno;
	if (!S_ISREG(status->st_mode))
		return S_ISDIR(status->st_mode) ? -EISDIR : -ESPIPE;
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

bool journal_recognise(const char *path)
{
	const char *suffix = strrchr(path, '.');
	char magic[sizeof(JOURNAL_MAGIC)] = "";
	struct stat status;

	if (suffix && !strcmp(suffix, JOURNAL_SUFFIX))
		return true;
	int fd = open_file(path, &status);

	if (fd < 0)
		return false;
	read_at(fd, magic, strlen(JOURNAL_MAGIC), 0);
	close(fd);
	return !strcmp(magic, JOURNAL_MAGIC);
}

/* Of which `length` bytes have been read. */
static int check_header(struct journal *journal, size_t length)
{
	static const char unwritten[sizeof(journal->header.magic)];
	struct journal_header *header = &journal->header;

	header->release[sizeof(header->release) - 1] = 0;
	header->host[sizeof(header->host) - 1] = 0;
	header->boot_id[sizeof(header->boot_id) - 1] = 0;
	header->program[sizeof(header->program) - 1] = 0;
	if (!memcmp(header->magic, unwritten, sizeof(unwritten)))
		return refuse(journal, EAGAIN, phrase("the journal is empty"));
	if (memcmp(header->magic, JOURNAL_MAGIC, min_u64(length, sizeof(header->magic))))
		return refuse(journal, EINVAL, phrase("it is not a journal of softhca observe"));
	if (header->byte_order == __builtin_bswap32(JOURNAL_BYTE_ORDER))
		return refuse(journal, ENOTSUP,
			      phrase("the journal is from a machine of the other byte order; "
				     "explain it on one of those"));
	if (header->byte_order == JOURNAL_BYTE_ORDER && header->version > JOURNAL_VERSION)
		return refuse(journal, ENOTSUP,
			      phrase("the journal has format %u, and this softhca reads only up to "
				     "%u; use a newer one",
				     header->version, JOURNAL_VERSION));
	if (length < sizeof(*header))
		return refuse(journal, EINVAL,
			      phrase("the journal is cut short within its header"));
	if (header->byte_order != JOURNAL_BYTE_ORDER || !header->version ||
	    header->header_size < sizeof(*header) || header->header_size % sizeof(uint64_t) ||
	    header->used < header->header_size)
		return refuse(journal, EINVAL, phrase("the journal's header is damaged"));
	return 0;
}

static int start(struct journal *journal, const char *path, uint32_t depth)
{
	*journal =
		(struct journal){ .path = strdup(path), .copy = calloc(1, sizeof(*journal->copy)) };
	if (!journal->path || !journal->copy)
		return fail(journal, ENOMEM);
	journal->copy->depth = depth ?: 1;
	return 0;
}

static bool is_steady(const struct journal_record *first, const struct journal_record *second)
{
	return !(first->version % 2) && !memcmp(first, second, sizeof(*first));
}

/* Reads again each record that changed between the readings, or else marks it as being written. */
static void steady_records(int fd, const struct journal_window *window)
{
	for (size_t offset = 0, size; (size = journal_record_size(window, offset));
	     offset += size) {
		struct journal_record *first = (void *)(window->bytes + offset);
		struct journal_record *second = (void *)(window->later + offset);
		size_t place = window->place + offset;

		for (int try = 0; try < TRIES && !is_steady(first, second); try++)
			if (read_at(fd, first, size, place) != (ssize_t)size ||
			    read_at(fd, second, size, place) != (ssize_t)size)
				break;
		if (!is_steady(first, second))
			first->version |= 1;
	}
}

/* Up to `room` bytes. If the file has shrunk, the journal now ends with the window. */
static int fill_window(struct journal_window *window, const struct source *source, size_t room)
{
	size_t wanted = min_u64(room, window->end - window->place);
	ssize_t got = (ssize_t)wanted;

	if (source->bytes)
		memcpy(window->bytes, source->bytes + window->place, wanted);
	else
		got = read_at(source->fd, window->bytes, wanted, window->place);
	if (got > 0 && window->later)
		got = read_at(source->fd, window->later, got, window->place);
	if (got < 0)
		return (int)got;
	window->length = got;
	if (window->length < wanted)
		window->end = window->place + window->length;
	if (window->later)
		steady_records(source->fd, window);
	return 0;
}

static void check_length(struct journal *journal, size_t length)
{
	if (length < journal->header.used)
		journal->problem = phrase("the journal is cut short, at %zu of %" PRIu64 " bytes",
					  length, journal->header.used);
}

/* Goes on from the window's place, to the end or to a record that is larger than `room`. */
static int copy_windows(struct journal *journal, const struct source *source,
			struct journal_window *window, size_t room,
			const struct journal_copy *earlier)
{
	bool is_written = !source->bytes && !journal_has_ended(journal);
	size_t place;
	int result;

	room = min_u64(room, round_up(window->end - window->place, JOURNAL_ALIGNMENT));
	window->bytes = malloc(is_written ? 2 * room : room);
	if (!window->bytes)
		return -ENOMEM;
	window->later = is_written ? window->bytes + room : NULL;
	do {
		place = window->place;
		result = fill_window(window, source, room);
		check_length(journal, window->end);
		result = result ?: journal_copy_records(journal, window, earlier);
	} while (!result && window->place > place && window->place < window->end);
	free(window->bytes);
	return result;
}

/* Returns 1, and lists nothing, if the records are those of `earlier`. */
static int take_records(struct journal *journal, const struct source *source,
			const struct journal *earlier)
{
	struct journal_window window = { .place = journal->header.header_size,
					 .end = source->length };
	int result = 0;

	check_length(journal, window.end);
	for (size_t room = source->bytes ? MEMORY_WINDOW : FILE_WINDOW;
	     !result && window.place < window.end; room *= 2)
		result = copy_windows(journal, source, &window, room,
				      earlier ? earlier->copy : NULL);
	if (!result && earlier && journal_has_same_records(journal->copy, earlier->copy) &&
	    journal->torn == earlier->torn && !strcmp(journal->problem.text, earlier->problem.text))
		return 1;
	result = result ?: journal_list_records(journal);
	return result ? fail(journal, -result) : 0;
}

static int read_file(struct journal *journal, int fd, const struct journal *earlier)
{
	ssize_t got = read_at(fd, &journal->header, sizeof(journal->header), 0);
	int result = got < 0 ? fail(journal, (int)-got) : check_header(journal, got);
	struct stat status;

	if (result)
		return result;
	/* After the header, since the file grows before `used` does. */
	if (fstat(fd, &status))
		return fail(journal, errno);
	struct source source = { .fd = fd,
				 .length = min_u64(journal->header.used, status.st_size) };

	if (source.length > LARGEST_JOURNAL)
		return refuse(journal, EFBIG,
			      phrase("the journal is larger than the limit of 1 GiB"));
	return take_records(journal, &source, earlier);
}

int journal_open(struct journal *journal, const char *path, uint32_t depth)
{
	struct stat status;
	int result = start(journal, path, depth);

	if (result)
		return result;
	int fd = open_file(path, &status);

	if (fd == -ESPIPE)
		return refuse(journal, EINVAL, phrase("a journal must be a regular file"));
	if (fd < 0)
		return fail(journal, -fd);
	result = read_file(journal, fd, NULL);
	close(fd);
	return result;
}

int journal_parse(struct journal *journal, const char *name, const void *bytes, size_t length,
		  uint32_t depth)
{
	int result = start(journal, name, depth);

	if (result)
		return result;
	if (length)
		memcpy(&journal->header, bytes, min_u64(length, sizeof(journal->header)));
	result = check_header(journal, length);
	if (result)
		return result;
	length = min_u64(min_u64(length, journal->header.used), LARGEST_JOURNAL);
	return take_records(journal, &(struct source){ .bytes = bytes, .length = length }, NULL);
}

static bool is_still_settled(const struct journal *journal, const struct stat *status)
{
	return journal->copy->settled &&
	       !memcmp(&journal->copy->modified, &status->st_mtim, sizeof(status->st_mtim));
}

bool journal_refresh(struct journal *journal)
{
	struct journal fresh;
	struct stat status;

	if (stat(journal->path, &status) || is_still_settled(journal, &status))
		return false;
	int fd = open_file(journal->path, &status);

	if (fd < 0)
		return false;
	int result = start(&fresh, journal->path, journal->copy->depth)
			     ?: read_file(&fresh, fd, journal);
	bool changed = false;

	close(fd);
	/* A file that has shrunk, or is now another, has nothing to add to what was read. */
	if (fresh.header.identity != journal->header.identity ||
	    (fresh.problem.text[0] && !journal->problem.text[0]))
		result = -ESTALE;
	if (result > 0) {
		changed = fresh.header.ending != journal->header.ending ||
			  fresh.header.stopped != journal->header.stopped;
		journal->copy->settled = journal_has_ended(journal) && !changed;
		journal->copy->modified = status.st_mtim;
		journal->header = fresh.header;
	} else if (!result) {
		struct journal old = *journal;

		fresh.index = old.index;
		fresh.host = old.host;
		fresh.names_host = old.names_host;
		*journal = fresh;
		fresh = old;
		changed = true;
	}
	journal_close(&fresh);
	return changed;
}

void journal_close(struct journal *journal)
{
	struct journal_copy *copy = journal->copy;

	if (copy)
		journal_free_records(copy);
	free(copy);
	free(journal->path);
	*journal = (struct journal){ 0 };
}

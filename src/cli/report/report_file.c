#include "cli/report/report_file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/file.h"

enum {
	FIRST_READ = 16 * 1024,
	/* A line that has grown moves to the end, rather than move more than this. */
	MOST_MOVED = 256 * 1024,
};

/* A line of the file, without its newline. */
struct extent {
	uint64_t start;
	uint64_t end;
};

bool report_file_is_own_output(const char *path)
{
	struct stat status;

	return !stat(path, &status) &&
	       (is_open_as(&status, STDOUT_FILENO) || is_open_as(&status, STDERR_FILENO));
}

static int open_descriptor(const char *path, bool *is_stream)
{
	struct stat status;
	bool exists = !stat(path, &status);

	*is_stream = true;
	/* Opening /dev/stdout afresh would write over what the command prints to a file. */
	for (int shared = STDOUT_FILENO; exists && shared <= STDERR_FILENO; shared++)
		if (is_open_as(&status, shared))
			return fcntl(shared, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (exists && !S_ISREG(status.st_mode))
		return open(path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
	*is_stream = false;
	return open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
}

int report_file_open(struct report_file *file, const char *path)
{
	file->descriptor = open_descriptor(path, &file->is_stream);
	return file->descriptor < 0 ? -errno : 0;
}

static int write_all(int descriptor, const char *bytes, size_t length)
{
	while (length) {
		ssize_t written = TEMP_FAILURE_RETRY(write(descriptor, bytes, length));

		/* Whoever shares a pipe with us may have set it not to block. */
		if (written < 0 && errno == EAGAIN) {
			poll(&(struct pollfd){ descriptor, POLLOUT, 0 }, 1, -1);
			continue;
		}
		if (written < 0)
			return -errno;
		bytes += written;
		length -= written;
	}
	return 0;
}

/* Writes the line, padded to `width`, and what follows it, all at once. */
static int write_line(int descriptor, const char *line, size_t width, const char *rest)
{
	char *text;
	int length = asprintf(&text, "%-*s\n%s", (int)width, line, rest);

	if (length < 0)
		return -ENOMEM;
	int error = write_all(descriptor, text, length);

	free(text);
	return error;
}

/* Lines only ever move towards the end, and seldom far, so it reads on from `offset`. */
static int find_line(int descriptor, uint64_t offset, const char *part, struct extent *line)
{
	for (size_t room = FIRST_READ;; room *= 2) {
		char *text = malloc(room);

		if (!text)
			return -ENOMEM;
		ssize_t length = pread(descriptor, text, room, (off_t)offset);
		const char *at = length > 0 ? memmem(text, length, part, strlen(part)) : NULL;
		const char *end = at ? memchr(at, '\n', text + length - at) : NULL;
		const char *before = at ? memrchr(text, '\n', at - text) : NULL;

		if (end)
			*line = (struct extent){ offset + (before ? before + 1 - text : 0),
						 offset + (end - text) };
		free(text);
		if (end || length < (ssize_t)room)
			return end ? 0 : -ENOENT;
	}
}

static int write_line_at(int descriptor, uint64_t offset, const char *line, size_t width,
			 const char *rest)
{
	if (lseek(descriptor, (off_t)offset, SEEK_SET) < 0)
		return -errno;
	return write_line(descriptor, line, width, rest);
}

/* The file never shrinks, so no reader finds the remains of a longer line. */
static int replace_line(int descriptor, uint64_t size, struct extent old, const char *line)
{
	size_t width = old.end - old.start;

	if (strlen(line) <= width)
		return write_line_at(descriptor, old.start, line, width, "");
	char *rest = calloc(1, size - old.end);

	if (!rest)
		return -ENOMEM;
	int error = pread(descriptor, rest, size - old.end - 1, (off_t)old.end + 1) < 0
			    ? -errno
			    : write_line_at(descriptor, old.start, line, 0, rest);

	free(rest);
	return error;
}

static int append_line(int descriptor, uint64_t size, const char *line)
{
	int error = write_line_at(descriptor, size, line, 0, "");

	/* A full disk leaves no half line. */
	return error && ftruncate(descriptor, (off_t)size) ? -errno : error;
}

static int update(int descriptor, const char *part, uint64_t *offset, const char *line)
{
	off_t size = lseek(descriptor, 0, SEEK_END);
	struct extent old;

	if (size < 0)
		return -errno;
	bool found = part && !find_line(descriptor, *offset, part, &old);

	if (found &&
	    (strlen(line) <= old.end - old.start || !old.start || size - old.end <= MOST_MOVED)) {
		*offset = old.start;
		return replace_line(descriptor, size, old, line);
	}
	int error = append_line(descriptor, size, line);

	if (error)
		return error;
	*offset = size;
	/* The old line becomes blanks at the end of the one before it. */
	return found ? write_line_at(descriptor, old.start - 1, "", old.end - old.start + 1, "")
		     : 0;
}

int report_file_put(struct report_file *file, const char *old, uint64_t *offset, const char *line)
{
	if (file->is_stream)
		return write_line(file->descriptor, line, 0, "");
	/* Where there are no locks, a run that has the file to itself still works. */
	flock(file->descriptor, LOCK_EX);
	int error = update(file->descriptor, old, offset, line);

	flock(file->descriptor, LOCK_UN);
	return error;
}

int report_file_restore(struct report_file *file, const char *path)
{
	struct stat status;

	if (file->is_stream || fstat(file->descriptor, &status) || status.st_nlink)
		return 0;
	/* The path may be the descriptor's own. And what another has written there stays. */
	if (!stat(path, &status) &&
	    (is_open_as(&status, file->descriptor) || status.st_size || !S_ISREG(status.st_mode)))
		return 0;
	int anew = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);

	if (anew < 0)
		return -errno;
	off_t offset = 0;
	ssize_t copied;

	while ((copied = sendfile(anew, file->descriptor, &offset, INT32_MAX)) > 0)
		continue;
	int error = copied ? -errno : 0;

	close(file->descriptor);
	file->descriptor = anew;
	return error;
}

static ssize_t write_for_stream(void *cookie, const char *bytes, size_t length)
{
	const struct report_file *file = cookie;

	return write_all(file->descriptor, bytes, length) ? 0 : (ssize_t)length;
}

static int close_for_stream(void *file)
{
	return report_file_close(file) ? EOF : 0;
}

FILE *report_file_rewrite(struct report_file *file)
{
	/* Of several runs that name one file, the last leaves it whole. */
	if (!file->is_stream) {
		flock(file->descriptor, LOCK_EX);
		if (ftruncate(file->descriptor, 0))
			return NULL;
	}
	return fopencookie(
		file, "w",
		(cookie_io_functions_t){ .write = write_for_stream, .close = close_for_stream });
}

int report_file_close(struct report_file *file)
{
	return close(file->descriptor) ? -errno : 0;
}

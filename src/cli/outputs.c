#include "cli/outputs.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "os/file.h"

/* By its first bytes, because some file systems mark every file as executable. */
static bool holds_program(const char *path)
{
	struct stat status;
	char start[SELFMAG] = { 0 };

	if (stat(path, &status) || !S_ISREG(status.st_mode))
		return false;
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return false;
	bool has_start = read(fd, start, sizeof(start)) > 0;

	close(fd);
	return has_start && (!memcmp(start, ELFMAG, SELFMAG) || !memcmp(start, "#!", 2));
}

/* With the file's name forgotten, as in `--pcap ./client host`, the command stands in its place. */
static int check_not_program(const char *option, const char *path, struct reason *reason)
{
	if (!path || !holds_program(path))
		return 0;
	return reason_set(
		reason, -EINVAL,
		"%s would overwrite the program %s: give it a file's name, then the command",
		option, path);
}

static bool share_file(const char *report, const char *capture)
{
	struct stat one;
	struct stat other;
	/* Two names can be compared only once the file exists. */
	bool made = !mknod(report, S_IFREG | 0666, 0);
	bool shared = !stat(report, &one) && S_ISREG(one.st_mode) && !stat(capture, &other) &&
		      is_same_file(&one, &other);

	if (made && shared)
		unlink(report);
	return shared;
}

int outputs_check(const struct options *options, struct reason *reason)
{
	if (check_not_program("--report", options->report, reason) ||
	    check_not_program("--pcap", options->pcap, reason))
		return -EINVAL;
	if (options->report && options->pcap && share_file(options->report, options->pcap))
		return reason_set(reason, -EINVAL, "--report and --pcap both name the file %s",
				  options->pcap);
	return 0;
}

#include "cli/report/outputs.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "cli/report/capture.h"
#include "cli/report/junit.h"
#include "cli/report/report_file.h"
#include "diagnosis/report/finding.h"
#include "os/file.h"
#include "os/sys.h"

enum {
	START_BYTES = 128
};

_Static_assert(START_BYTES >= sizeof(JUNIT_START) && START_BYTES >= (int)CAPTURE_SIGNATURE_BYTES,
	       "room for each kind's start");

struct output_kind {
	const char *option;
	const char *noun;
	/* By a file's first START_BYTES, with zeros beyond its end. */
	bool (*is_own)(const char *start);
};

/* Other people's JSON may begin with a schema too. */
static bool is_own_report(const char *start)
{
	struct phrase own = phrase("{\"schema\":%d,\"id\":\"", FINDING_SCHEMA);
	const char *id = start + strlen(own.text);

	return !strncmp(start, own.text, strlen(own.text)) &&
	       memmem(id, start + START_BYTES - id, "\",\"severity\":", strlen("\",\"severity\":"));
}

static bool is_own_junit(const char *start)
{
	return !strncmp(start, JUNIT_START, strlen(JUNIT_START));
}

static const struct output_kind report_kind = { "--report", "report", is_own_report };
static const struct output_kind junit_kind = { "--junit", "JUnit file of softhca's", is_own_junit };
static const struct output_kind capture_kind = { "--pcap", "capture of softhca's", capture_is_own };

/* False for what holds nothing that replacing it would lose. */
static bool read_start(const char *path, char *start, size_t size)
{
	struct stat status;

	if (stat(path, &status) || !S_ISREG(status.st_mode) || !status.st_size)
		return false;
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	/* It may have been emptied meanwhile, by a run that shares it. */
	bool is_empty = fd >= 0 && read(fd, start, size) == 0;

	sys_close(fd);
	return !is_empty;
}

/* With the file's name forgotten, as in `--pcap ./client host`, the command stands in its place. */
static int check_replaceable(const struct output_kind *kind, const char *path,
			     struct reason *reason)
{
	char start[START_BYTES] = { 0 };

	if (!path || !read_start(path, start, sizeof(start)) || kind->is_own(start))
		return 0;
	/* By its first bytes, because some file systems mark every file as executable. */
	if (!memcmp(start, ELFMAG, SELFMAG) || !memcmp(start, "#!", 2))
		return reason_set(reason, -EINVAL,
				  "%s would overwrite the program %s: give it a file's name, then "
				  "the command",
				  kind->option, path);
	return reason_set(reason, -EINVAL,
			  "%s would overwrite %s, which is no earlier %s: name another file, or "
			  "remove this one",
			  kind->option, path, kind->noun);
}

/* Finds the folder in which opening `path` would make a file, and that file's name. */
static bool find_place(const char *path, struct stat *folder, char name[PATH_MAX])
{
	char target[PATH_MAX];

	snprintf(name, PATH_MAX, "%s", path);
	for (int links = 0; links < MAXSYMLINKS; links++) {
		char *base = basename(name);
		ssize_t length = readlink(name, target, sizeof(target) - 1);

		if (length < 0)
			break;
		base = *target == '/' ? name : base;
		snprintf(base, name + PATH_MAX - base, "%.*s", (int)length, target);
	}
	snprintf(target, sizeof(target), "%s", name);
	const char *base = basename(name);

	target[base - name] = '\0';
	memmove(name, base, strlen(base) + 1);
	return !stat(*target ? target : ".", folder);
}

/* It makes no file to compare them by: another run may be opening the same one. */
static bool share_file(const char *path, const char *other_path)
{
	char name[PATH_MAX];
	char other_name[PATH_MAX];
	struct stat one;
	struct stat other;

	if (!stat(path, &one) && !stat(other_path, &other))
		return is_same_file(&one, &other) && !S_ISCHR(one.st_mode);
	return find_place(path, &one, name) && find_place(other_path, &other, other_name) &&
	       is_same_file(&one, &other) && !strcmp(name, other_name);
}

int outputs_check(const struct options *options, struct reason *reason)
{
	const struct {
		const struct output_kind *kind;
		const char *path;
	} outputs[] = { { &report_kind, options->report },
			{ &junit_kind, options->junit },
			{ &capture_kind, options->pcap } };

	for (size_t i = 0; i < ARRAY_SIZE(outputs); i++) {
		const char *path = outputs[i].path;

		for (size_t later = i + 1; path && later < ARRAY_SIZE(outputs); later++)
			if (outputs[later].path && share_file(path, outputs[later].path))
				return reason_set(reason, -EINVAL,
						  "%s and %s both name the file %s",
						  outputs[i].kind->option,
						  outputs[later].kind->option, outputs[later].path);
		/* Text is added to our own output, and replaces nothing there. */
		if (path && outputs[i].kind != &capture_kind && report_file_is_own_output(path))
			continue;
		if (check_replaceable(outputs[i].kind, path, reason))
			return -EINVAL;
	}
	return 0;
}

void outputs_make_way(const struct options *options)
{
	if ((options->junit && capture_is_standard_output(options->junit)) ||
	    (options->report_is_dash && capture_is_standard_output(options->report)))
		dup2(STDERR_FILENO, STDOUT_FILENO);
}

/* By its title, since any web page begins as ours do. A file's name stands before that. */
static bool is_own_page(const char *start)
{
	static const char doctype[] = "<!DOCTYPE html>\n";
	static const char title_end[] = " - softhca explain</title>\n";

	return !strncmp(start, doctype, strlen(doctype)) && strstr(start, title_end);
}

int outputs_check_page(const char *path, struct reason *reason)
{
	char start[6 * PATH_MAX] = { 0 };

	if (!read_start(path, start, sizeof(start) - 1) || is_own_page(start))
		return 0;
	return reason_set(reason, -EINVAL,
			  "--html would overwrite %s, which is no earlier page of softhca's: name "
			  "another file, or remove this one",
			  path);
}

/*
 * The file behind --report, with one line for each finding. A regular file is kept up to date,
 * under a lock, so that several runs may share it. A pipe, a terminal or the run's own output
 * cannot take a line back, so it is a stream, and should be given final lines only.
 */
#pragma once

#include <stdio.h>

#include "os/base.h"

struct report_file {
	int descriptor;
	bool is_stream;
};

/* Each returns 0 or a negative errno. */
int report_file_open(struct report_file *file, const char *path);
/*
 * Puts `line`, which has no newline, in the place of the one that holds `old`; at the end, if that
 * is NULL or not there. `offset` is where the line began, and is updated. A stream needs neither.
 */
int report_file_put(struct report_file *file, const char *old, uint64_t *offset, const char *line);
/* Makes it again, with what it held, if it has been removed, as by the command's `make clean`. */
int report_file_restore(struct report_file *file, const char *path);
int report_file_close(struct report_file *file);

/* For a file that is written whole: fclose() closes it. NULL, with errno, if that fails. */
FILE *report_file_rewrite(struct report_file *file);

/* Whether the path leads to our standard output or standard error. */
bool report_file_is_own_output(const char *path);

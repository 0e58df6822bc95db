/* What the files of --report, --junit and --pcap must not be, checked before any is emptied. */
#pragma once

#include "cli/command/command.h"

/*
 * Refuses one file for two of them, and any that is neither empty nor an earlier output of its
 * kind. Returns 0, or -EINVAL with a reason.
 */
int outputs_check(const struct options *options, struct reason *reason);
/* The same for the file of --html. */
int outputs_check_page(const char *path, struct reason *reason);

/* Once the report is open: if it takes standard output, the command gets standard error. */
void outputs_make_way(const struct options *options);

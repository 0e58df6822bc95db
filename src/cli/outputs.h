/* What the files of --report and --pcap must not be, checked before either is emptied. */
#pragma once

#include "cli/command.h"

/* Refuses a program, and one file for both. Returns 0, or -EINVAL with a reason. */
int outputs_check(const struct options *options, struct reason *reason);

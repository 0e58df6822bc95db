/* From an address in a program or library to its source. It reads only files on this machine. */
#pragma once

#include <limits.h>

#include "diagnosis/report/debug_file.h"
#include "diagnosis/report/text.h"

/* One build of a file, open for any number of addresses. It may have been found nowhere. */
struct symbols {
	struct debug_file binary;
	struct debug_file separate;
	struct Dwarf *dwarf;
};

/* What is not known is empty, or 0. */
struct source_line {
	/* The file's path where it was compiled. */
	char path[PATH_MAX];
	int line;
	struct phrase function;
};

void symbols_open(struct symbols *symbols, const char *path, const struct file_id *id);
struct source_line symbols_locate(const struct symbols *symbols, uint64_t address);
void symbols_close(struct symbols *symbols);

/*
 * For one address. The last few files stay open, since reading a table of lines takes as long as it
 * is. An id of all zeros stands for any build.
 */
struct source_line symbols_look_up(const char *path, const struct file_id *id, uint64_t address);

/*
 * "server.c:88 (connect_qp)"; without debug information "server+0x1a2b (connect_qp)"; and
 * "server+0x1a2b" if that build is nowhere to be found.
 */
struct phrase symbols_word(const struct source_line *source, const char *path, uint64_t address);

/*
 * system() and popen(). libc gives their shell `environ`, which other threads may be using. So what
 * that lacks goes into the command, which then starts a second shell with it.
 */
#include <paths.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "exec/variables.h"
#include "os/next.h"
#include "os/quote.h"

HIDES(system);
HIDES(popen);

static void put_word(FILE *stream, const char *text)
{
	fputc(' ', stream);
	quote_for_shell(stream, text);
}

static bool is_given(const struct amendment *amendment, const char *entry)
{
	for (char *const *given = amendment->given; given && *given; given++)
		if (*given == entry)
			return true;
	return false;
}

/* Sets `*wrapped`, which the caller frees, or leaves it NULL if `command` will do. */
static bool wrap(const char *command, char **wrapped)
{
	struct amendment amendment;
	size_t size;

	/* A shell that gets the library does the leaving for what it starts. */
	if (!command || !variables_check(&amendment, environ) || amendment.leaves)
		return true;
	void *room = malloc(amendment.bytes);
	FILE *stream = room ? open_memstream(wrapped, &size) : NULL;

	if (stream) {
		fputs("export", stream);
		for (char **entry = variables_amend(&amendment, room); *entry; entry++)
			if (!is_given(&amendment, *entry))
				put_word(stream, *entry);
		/* With nothing to export, the shell would list its variables. */
		fputs(" >/dev/null; exec " _PATH_BSHELL " -c --", stream);
		put_word(stream, command);
		fputs(" sh", stream);
	}
	free(room);
	return stream && fclose(stream) == 0;
}

int system(const char *command)
{
	char *wrapped = NULL;
	int status = wrap(command, &wrapped) ? NEXT(system)(wrapped ?: command) : -1;

	free(wrapped);
	return status;
}

FILE *popen(const char *command, const char *modes)
{
	char *wrapped = NULL;
	FILE *stream = wrap(command, &wrapped) ? NEXT(popen)(wrapped ?: command, modes) : NULL;

	free(wrapped);
	return stream;
}

#include "cli/command.h"

#include <stdarg.h>
#include <stdio.h>

void say(const char *format, ...)
{
	char text[PATH_MAX];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	/* In one write, because the command shares this stream. */
	fprintf(stderr, "softhca: %s\n", text);
}

int fail(const struct reason *reason)
{
	say("%s", reason->text);
	return EXIT_OURS;
}

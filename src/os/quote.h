/* Text as one word of a shell command. */
#pragma once

#include <stdio.h>

static inline void quote_for_shell(FILE *stream, const char *text)
{
	fputc('\'', stream);
	for (; *text; text++)
		if (*text == '\'')
			fputs("'\\''", stream);
		else
			fputc(*text, stream);
	fputc('\'', stream);
}

#include "rpc/reason.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

int reason_set(struct reason *reason, int error, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reason->text, sizeof(reason->text), format, arguments);
	va_end(arguments);
	return error;
}

int reason_set_errno(struct reason *reason, int error, const char *format, ...)
{
	/* However long a path is, the cause still fits behind it. */
	char start[sizeof(reason->text) - 64];
	va_list arguments;
	int saved = errno;

	va_start(arguments, format);
	vsnprintf(start, sizeof(start), format, arguments);
	va_end(arguments);
	reason_set(reason, error, "%s: %s", start, strerror(-error));
	errno = saved;
	return error;
}

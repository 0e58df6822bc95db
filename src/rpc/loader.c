#include "rpc/loader.h"

#include "os/base.h"

static size_t length_of(const char *entry)
{
	return strcspn(entry, PRELOAD_SEPARATORS);
}

static const char *after(const char *entry)
{
	const char *end = entry + length_of(entry);

	return *end ? end + 1 : end;
}

/* In whatever folder, and of whatever version: libc.so.6 is libc.so. */
static bool names(const char *entry, const char *name)
{
	const char *slash = memrchr(entry, '/', length_of(entry));
	const char *file = slash ? slash + 1 : entry;

	return !strncmp(file, name, strlen(name)) &&
	       strchr("." PRELOAD_SEPARATORS, file[strlen(name)]);
}

static bool is_replaced(const char *entry)
{
	static const char *const replaced[] = { "libc.so", "libibverbs.so", "librdmacm.so",
						ADAPTER_LIBRARY };

	for (size_t i = 0; i < ARRAY_SIZE(replaced); i++)
		if (names(entry, replaced[i]))
			return true;
	return false;
}

const char *preload_find(const char *list, const char *name)
{
	for (; list && *list; list = after(list))
		if (names(list, name))
			return list;
	return NULL;
}

bool preload_is_in_place(const char *list, const char *name)
{
	while (list && *list && !names(list, name) && !is_replaced(list))
		list = after(list);
	return list && names(list, name);
}

static char *append(const char *start, char *end, const char *entry)
{
	return mempcpy(stpcpy(end, end > start ? ":" : ""), entry, length_of(entry));
}

char *preload_write(char *text, const char *list, const char *name, const char *library)
{
	char *end = text;

	for (; list && *list; list = after(list)) {
		if (!length_of(list) || names(list, name))
			continue;
		if (library && is_replaced(list)) {
			end = append(text, end, library);
			library = NULL;
		}
		end = append(text, end, list);
	}
	if (library)
		end = append(text, end, library);
	*end = '\0';
	return end;
}

#include "exec/variables.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "exec/preload.h"
#include "os/heritage.h"
#include "os/sys.h"
#include "rpc/loader.h"

/* Where the library is, or empty. Written only at load time. */
static char path[PATH_MAX];
/* Its folder, if LD_PRELOAD has only its name and the loader must search; else empty. */
static char folder[PATH_MAX];

static bool sets(const char *entry, const char *name, size_t length)
{
	return strncmp(entry, name, length) == 0 && entry[length] == '=';
}

/* `name` may go on with "=VALUE". Of several, the loader takes the last. */
const char *variables_find(char *const *environment, const char *name)
{
	size_t length = strcspn(name, "=");
	const char *value = NULL;

	for (; environment && *environment; environment++)
		if (sets(*environment, name, length))
			value = *environment + length + 1;
	return value;
}

static bool is_bare(const char *entry)
{
	return !memchr(entry, '/', strcspn(entry, PRELOAD_SEPARATORS));
}

__attribute__((constructor)) static void keep_variables(void)
{
	const char *entry = preload_find(variables_find(environ, "LD_PRELOAD"), preload.name);
	Dl_info self;

	if (!entry || !dladdr(path, &self) || strlen(self.dli_fname) >= sizeof(path))
		return;
	const char *slash = strrchr(self.dli_fname, '/');

	stpcpy(path, self.dli_fname);
	if (slash && is_bare(entry))
		memcpy(folder, self.dli_fname, slash - self.dli_fname);
	heritage_keep(preload.variables);
}

bool variables_are_kept(void)
{
	return *path;
}

static bool lacks_setting(const struct amendment *amendment, const char *entry)
{
	return amendment->lacks_settings && !variables_find(amendment->given, entry);
}

static void measure(struct amendment *amendment)
{
	static const char *const lists[] = { "LD_PRELOAD", "LD_LIBRARY_PATH", "ASAN_OPTIONS" };
	size_t pointers = ARRAY_SIZE(lists) + 1;
	size_t bytes = strlen(path) + strlen(folder) + sizeof(ASAN_OPTION);

	for (char *const *entry = amendment->given; entry && *entry; entry++)
		pointers++;
	for (const char *entry = NULL; (entry = heritage_next(entry));)
		pointers++;
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		bytes += strlen(lists[i]) + sizeof("=:") +
			 strlen(variables_find(amendment->given, lists[i]) ?: "");
	amendment->pointers = pointers;
	amendment->bytes = pointers * sizeof(char *) + bytes;
}

static bool find_lacks(struct amendment *amendment)
{
	char *const *given = amendment->given;
	const char *list = variables_find(given, "LD_PRELOAD");

	amendment->lacks_settings =
		heritage_next(NULL) && !variables_find(given, preload.variables[0]);
	amendment->lacks_library = !preload_is_in_place(list, preload.name);
	amendment->lacks_folder =
		*folder &&
		(amendment->lacks_library || is_bare(preload_find(list, preload.name))) &&
		!list_holds(variables_find(given, "LD_LIBRARY_PATH") ?: "", folder);
	amendment->lacks_option =
		!strstr(variables_find(given, "ASAN_OPTIONS") ?: "", ASAN_OPTION_NAME);
	/* After chroot(), the loader would complain of a library that is not there. */
	return (amendment->lacks_settings || amendment->lacks_library || amendment->lacks_folder ||
		amendment->lacks_option) &&
	       sys(SYS_faccessat, AT_FDCWD, path, R_OK) == 0;
}

bool variables_check(struct amendment *amendment, char *const *given)
{
	const char *leave = variables_find(given, LEAVE_VARIABLE);

	*amendment = (struct amendment){ .given = given,
					 .leaves = leave && *leave && strcmp(leave, "0") != 0 };
	if (!variables_are_kept() || !(amendment->leaves || find_lacks(amendment)))
		return false;
	measure(amendment);
	return true;
}

static bool is_dropped(const struct amendment *amendment, const char *entry)
{
	size_t length = strcspn(entry, "=");

	for (const char *const *name = preload.variables; amendment->leaves && *name; name++)
		if (strlen(*name) == length && sets(entry, *name, length))
			return true;
	return ((amendment->leaves || amendment->lacks_library) &&
		sets(entry, "LD_PRELOAD", strlen("LD_PRELOAD"))) ||
	       (amendment->lacks_folder &&
		sets(entry, "LD_LIBRARY_PATH", strlen("LD_LIBRARY_PATH"))) ||
	       (amendment->lacks_option && sets(entry, "ASAN_OPTIONS", strlen("ASAN_OPTIONS")));
}

struct builder {
	char *const *given;
	char **next;
	char *text;
};

/* Adds `item` to the end of the given list of that name. */
static void add_to_list(struct builder *builder, const char *name, const char *item)
{
	const char *list = variables_find(builder->given, name) ?: "";
	char *end = stpcpy(stpcpy(builder->text, name), "=");

	end = stpcpy(stpcpy(stpcpy(end, list), *list ? ":" : ""), item);
	*builder->next++ = builder->text;
	builder->text = end + 1;
}

/* With NULL, only the other libraries. */
static void add_libraries(struct builder *builder, const char *own)
{
	char *start = stpcpy(builder->text, "LD_PRELOAD=");
	char *end = preload_write(start, variables_find(builder->given, "LD_PRELOAD"), preload.name,
				  own);

	if (end > start)
		*builder->next++ = builder->text;
	builder->text = end + 1;
}

char **variables_amend(const struct amendment *amendment, void *room)
{
	char **result = room;
	struct builder builder = { amendment->given, result,
				   (char *)(result + amendment->pointers) };

	for (char *const *entry = amendment->given; entry && *entry; entry++)
		if (!is_dropped(amendment, *entry))
			*builder.next++ = *entry;
	for (const char *entry = NULL; (entry = heritage_next(entry));)
		if (lacks_setting(amendment, entry))
			*builder.next++ = (char *)entry;
	if (amendment->leaves)
		add_libraries(&builder, NULL);
	if (amendment->lacks_library)
		add_libraries(&builder, *folder ? preload.name : path);
	if (amendment->lacks_folder)
		add_to_list(&builder, "LD_LIBRARY_PATH", folder);
	if (amendment->lacks_option)
		add_to_list(&builder, "ASAN_OPTIONS", ASAN_OPTION);
	*builder.next = NULL;
	return result;
}

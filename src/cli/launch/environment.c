#include "cli/launch/environment.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "card/wire/card.h"
#include "card/wire/link_type.h"
#include "observer/format/journal.h"
#include "rpc/installed.h"
#include "rpc/loader.h"

/* The loader has no way to quote these. */
#define SEARCH_SEPARATORS ":;"

void environment_set(struct environment *environment, const char *name, const char *format, ...)
{
	struct variable *variable = &environment->variables[environment->count];
	va_list arguments;

	variable->name = name;
	va_start(arguments, format);
	if (vasprintf(&variable->value, format, arguments) < 0)
		environment->out_of_memory = true;
	else
		environment->count++;
	va_end(arguments);
}

static void add_to_list(struct environment *environment, const char *name, const char *entry)
{
	const char *list = getenv(name);

	if (!list || !*list)
		environment_set(environment, name, "%s", entry);
	else if (list_holds(list, entry))
		environment_set(environment, name, "%s", list);
	else
		environment_set(environment, name, "%s:%s", list, entry);
}

static void add_preload(struct environment *environment, const char *library)
{
	const char *old = getenv("LD_PRELOAD") ?: "";
	char *list = malloc(strlen(old) + strlen(library) + sizeof(":"));

	if (!list) {
		environment->out_of_memory = true;
		return;
	}
	preload_write(list, old, basename(library), library);
	environment_set(environment, "LD_PRELOAD", "%s", list);
	free(list);
}

static int add_library(struct environment *environment, const char *program, const char *name,
		       struct reason *reason)
{
	char path[PATH_MAX];
	int error = installed_find(program, name, path, sizeof(path), reason);

	if (error)
		return error;
	if (!strpbrk(path, PRELOAD_SEPARATORS)) {
		add_preload(environment, path);
		return 0;
	}
	if (strpbrk(path, SEARCH_SEPARATORS))
		return reason_set(reason, -EINVAL,
				  "the loader cannot preload %s, because of the ':' or ';' in its "
				  "path; move softhca elsewhere",
				  path);
	*strrchr(path, '/') = '\0';
	add_to_list(environment, "LD_LIBRARY_PATH", path);
	add_preload(environment, name);
	return 0;
}

static void add_settings(struct environment *environment, const struct settings *settings)
{
	char nodes[SETTINGS_MAX_NODES * sizeof("254,")] = "";
	size_t used = 0;

	/* A cluster's run has all nodes, but its command only the first. */
	for (size_t i = 0; i < (settings->adapters.hosts ? 1 : settings->adapters.count); i++)
		used += snprintf(nodes + used, sizeof(nodes) - used, "%s%u", i ? "," : "",
				 settings->adapters.nodes[i]);
	environment_set(environment, "SOFTHCA_FABRIC", "%s", settings->directory);
	environment_set(environment, "SOFTHCA_PROGRAM", "%s", settings->program);
	environment_set(environment, "SOFTHCA_NODES", "%s", nodes);
	environment_set(environment, "SOFTHCA_LINK", "%s", link_type_name(settings->adapters.link));
	environment_set(environment, "SOFTHCA_NET", "%s", settings->adapters.net);
	environment_set(environment, "SOFTHCA_PROFILE", "%s",
			card_name(settings->adapters.profile));
	/* A precision of 0 prints nothing for 0. */
	environment_set(environment, "SOFTHCA_MTU", "%.0u", settings->adapters.mtu);
	environment_set(environment, "SOFTHCA_NAMES", "%s", settings->adapters.names);
	environment_set(environment, "SOFTHCA_DEBUG", "%d", settings->debug);
	environment_set(environment, "SOFTHCA_RUN", "%" PRIx64, settings->run);
}

static int finish(struct environment *environment, const char *program, const char *library,
		  struct reason *reason)
{
	add_to_list(environment, "ASAN_OPTIONS", ASAN_OPTION);
	int error = add_library(environment, program, library, reason);

	if (!error && environment->out_of_memory)
		error = reason_set(reason, -ENOMEM, "out of memory");
	if (error)
		environment_free(environment);
	return error;
}

int environment_build(struct environment *environment, const struct settings *settings,
		      struct reason *reason)
{
	*environment = (struct environment){ 0 };
	add_settings(environment, settings);
	return finish(environment, settings->program, ADAPTER_LIBRARY, reason);
}

int environment_build_observed(struct environment *environment, const char *journals,
			       const char *observation, struct reason *reason)
{
	char program[PATH_MAX];

	*environment = (struct environment){ 0 };
	if (!realpath("/proc/self/exe", program))
		return reason_set_errno(reason, -errno,
					"cannot find myself through /proc/self/exe");
	environment_set(environment, JOURNAL_VARIABLE, "%s", journals);
	environment_set(environment, JOURNAL_LINKS_VARIABLE, "%s", observation);
	return finish(environment, program, OBSERVER_LIBRARY, reason);
}

int environment_apply(const struct environment *environment, struct reason *reason)
{
	/* Whoever left the run around this one has done so. */
	unsetenv(LEAVE_VARIABLE);
	for (size_t i = 0; i < environment->count; i++)
		if (setenv(environment->variables[i].name, environment->variables[i].value, 1) < 0)
			return reason_set_errno(reason, -errno, "cannot set the environment");
	return 0;
}

void environment_free(struct environment *environment)
{
	while (environment->count)
		free(environment->variables[--environment->count].value);
}

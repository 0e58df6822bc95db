#include "cli/fabric.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/interface.h"
#include "os/sys.h"
#include "rpc/directory.h"
#include "wire/card.h"
#include "wire/link_type.h"

/* Where fabrics with a name live, in order of preference. */
static const struct {
	const char *variable;
	const char *path;
	/* Other users keep their bases here too. */
	bool shared;
} places[] = {
	{ .variable = "XDG_RUNTIME_DIR" },
	{ .path = "/tmp", .shared = true },
	{ .path = "/dev/shm", .shared = true },
	{ .variable = "TMPDIR", .shared = true },
};

static bool is_writable(const char *path)
{
	return faccessat(AT_FDCWD, path, W_OK | X_OK, AT_EACCESS) == 0;
}

static bool is_own_directory(const char *path)
{
	struct stat status;

	return lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid();
}

static int append_name(char *path, const char *name, size_t length)
{
	size_t used = strcmp(path, "/") == 0 ? 0 : strlen(path);

	if (length > NAME_MAX || used + 1 + length >= PATH_MAX)
		return -ENAMETOOLONG;
	snprintf(path + used, PATH_MAX - used, "/%.*s", (int)length, name);
	return 0;
}

static bool base_in(size_t index, char *base)
{
	const char *place =
		places[index].variable ? getenv(places[index].variable) : places[index].path;
	char name[32] = "softhca";
	struct stat status;

	if (!place || *place != '/' || !realpath(place, base) || !is_writable(base))
		return false;
	if (places[index].shared)
		snprintf(name, sizeof(name), "softhca-%u", geteuid());
	else if (!is_own_directory(base))
		return false;
	if (append_name(base, name, strlen(name)))
		return false;
	/* An agent may make or remove the base at any time, so one look has to decide. */
	if (lstat(base, &status) < 0)
		return errno == ENOENT;
	return S_ISDIR(status.st_mode) && status.st_uid == geteuid();
}

static int resolve_name(char *path, const char *name, struct reason *reason)
{
	if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
		return reason_set(reason, -EINVAL,
				  "'%s' is not a fabric's name; for the directory, write %s/", name,
				  name);
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		if (!base_in(i, path))
			continue;
		if (append_name(path, name, strlen(name)))
			return reason_set(reason, -ENAMETOOLONG, "the fabric's name is too long");
		return 0;
	}
	return reason_set(
		reason, -EACCES,
		"nowhere to keep the fabric: none of $XDG_RUNTIME_DIR, /tmp, /dev/shm and "
		"$TMPDIR is usable; give a directory with --fabric");
}

/* As realpath -m: one spelling for each directory, whether or not it exists yet. */
static int resolve_directory(char *path, const char *given, struct reason *reason)
{
	const char *name = given + strspn(given, "/");
	int error = realpath(*given == '/' ? "/" : ".", path) ? 0 : -errno;

	while (!error && *name) {
		size_t length = strcspn(name, "/");
		char real[PATH_MAX];

		error = append_name(path, name, length);
		if (!error && realpath(path, real))
			memcpy(path, real, strlen(real) + 1);
		else if (!error && (errno != ENOENT || (length == 2 && !memcmp(name, "..", 2))))
			error = -errno;
		else if (!error && length == 1 && *name == '.')
			*strrchr(path, '/') = '\0';
		name += length + strspn(name + length, "/");
	}
	return error ? reason_set_errno(reason, error, "cannot use the fabric %s", given) : 0;
}

static int resolve(char *path, const char *given, struct reason *reason)
{
	return strchr(given, '/') ? resolve_directory(path, given, reason)
				  : resolve_name(path, given, reason);
}

static void default_name(char *name, size_t size, enum link_type link)
{
	snprintf(name, size, "net%" PRIu64 "-%s", settings_network_namespace(),
		 link_type_name(link));
}

/* The default fabric depends on the link, so another link means another default. */
static bool is_default_of_other_link(const char *path, enum link_type link)
{
	for (enum link_type other = 0; other < LINK_TYPES; other++) {
		char name[64];

		default_name(name, sizeof(name), other);
		if (other != link && strcmp(strrchr(path, '/') + 1, name) == 0)
			return true;
	}
	return false;
}

/* Finds now what would stop an agent later, when the command has already started. */
static int check_usable(const char *directory, struct reason *reason)
{
	int home = directory_open_home(directory, reason);
	char path[PATH_MAX];

	sys_close(home);
	if (home != -ENOENT)
		return home < 0 ? home : 0;
	snprintf(path, sizeof(path), "%s", directory);
	while (!is_writable(*path ? path : "/")) {
		if (errno != ENOENT || !*path)
			return reason_set_errno(reason, -errno, "cannot make the fabric %s",
						directory);
		*strrchr(path, '/') = '\0';
	}
	return 0;
}

static int choose_directory(struct choice *choice, const struct options *options,
			    struct reason *reason)
{
	const char *variable = getenv("SOFTHCA_FABRIC");
	const char *given = options->fabric;
	enum link_type link = choice->settings.adapters.link;
	char inherited[PATH_MAX] = "";
	char path[PATH_MAX];
	char name[64];
	int error = variable && *variable ? resolve(inherited, variable, reason) : 0;

	if (error && !given && !options->private_fabric)
		return error;
	if (options->private_fabric) {
		snprintf(name, sizeof(name), "private-%016" PRIx64, sys_random());
		given = name;
	} else if (!given && *inherited &&
		   !((options->link || options->profile || options->net) &&
		     is_default_of_other_link(inherited, link))) {
		given = inherited;
	} else if (!given) {
		default_name(name, sizeof(name), link);
		given = name;
	}
	error = resolve(path, given, reason);
	if (error)
		return error;
	choice->same_fabric = strcmp(path, inherited) == 0;
	return settings_set_directory(&choice->settings, path, reason);
}

/* An inherited network goes with its node, so it does not pass to other nodes or links. */
static int choose_net(struct adapters *adapters, const struct adapters *inherited,
		      const struct options *options, struct reason *reason)
{
	bool same_nodes = !memcmp(adapters->nodes, inherited->nodes, sizeof(adapters->nodes));
	struct interface interface;
	int error = 0;

	if (options->net)
		error = settings_parse_net(adapters, options->net, reason);
	else if (!same_nodes || (options->link && adapters->link == LINK_IB))
		memset(adapters->net, 0, sizeof(adapters->net));
	if (error || !*adapters->net)
		return error;
	if (!options->link && adapters->link == LINK_IB)
		adapters->link = LINK_ROCE;
	error = settings_check_net(adapters, reason);
	/* Commands that only steer must work while the interface is down. */
	return error || !options->net ? error : interface_find(&interface, adapters->net, reason);
}

static int choose_adapters(struct adapters *adapters, const struct options *options,
			   struct reason *reason)
{
	const struct adapters inherited = *adapters;
	int error = options->nodes ? settings_parse_nodes(adapters, options->nodes, reason) : 0;

	if (!error && options->profile)
		error = settings_parse_profile(adapters, options->profile, reason);
	if (!error && options->link)
		error = settings_parse_link(adapters, options->link, reason);
	if (!error)
		error = choose_net(adapters, &inherited, options, reason);
	if (error)
		return error;
	if (!options->link && adapters->link == LINK_IB && !card_has_infiniband(adapters->profile))
		adapters->link = LINK_ROCE;
	return settings_check_profile(adapters, reason);
}

int fabric_choose(struct choice *choice, const struct options *options, struct reason *reason)
{
	struct settings *settings = &choice->settings;

	memset(choice, 0, sizeof(*choice));
	int error = settings_inherit(settings, reason);

	if (!error)
		error = choose_adapters(&settings->adapters, options, reason);
	if (!error)
		error = choose_directory(choice, options, reason);
	if (error)
		return error;
	settings->debug |= options->debug;
	choice->outer_run = settings->run;
	settings->run = 0;
	if (!realpath("/proc/self/exe", settings->program))
		return reason_set_errno(reason, -errno,
					"cannot find myself through /proc/self/exe");
	return check_usable(settings->directory, reason);
}

static void visit_named(const char *base, fabric_visitor *visit, void *context)
{
	DIR *listing = opendir(base);

	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));) {
		const char *name = entry->d_name;
		char path[PATH_MAX];

		snprintf(path, sizeof(path), "%s", base);
		if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
		    !append_name(path, name, strlen(name)) && is_own_directory(path))
			visit(path, context);
	}
	closedir(listing);
}

/* A fabric in a directory of the user's choice shows only in the kernel's list of sockets. */
static void visit_listening(fabric_visitor *visit, void *context)
{
	static const char ending[] = "/" HOME_FOLDER "/" HOME_SOCKET "\n";
	FILE *sockets = fopen("/proc/net/unix", "re");
	char line[PATH_MAX];

	if (!sockets)
		return;
	while (fgets(line, sizeof(line), sockets)) {
		char *path = strchr(line, '/');
		char *end = path && path > line && path[-1] == ' ' ? strstr(path, ending) : NULL;

		if (!end)
			continue;
		*end = '\0';
		if (is_own_directory(path))
			visit(path, context);
	}
	fclose(sockets);
}

void fabric_visit_all(fabric_visitor *visit, void *context)
{
	char base[PATH_MAX];

	for (size_t i = 0; i < ARRAY_SIZE(places); i++)
		if (base_in(i, base))
			visit_named(base, visit, context);
	visit_listening(visit, context);
}

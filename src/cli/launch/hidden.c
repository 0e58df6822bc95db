#include "cli/launch/hidden.h"

#include <json.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/command/search.h"
#include "cli/launch/preloadable.h"
#include "diagnosis/report/finding.h"
#include "diagnosis/report/members.h"
#include "os/clock.h"
#include "os/hash.h"
#include "os/sys.h"
#include "rpc/connect_run.h"

/* A caller sends right after it connects. */
#define CALLER_PATIENCE (100 * MILLISECOND)

#define LOADER_IGNORES "the loader ignores LD_PRELOAD for a program that gains privileges"
#define RUN_A_COPY "run a plain copy of it, as cp makes one; softhca needs no privileges"

enum {
	REMEMBERED_FILES = 1024,
	/* As in Linux. */
	MOST_INTERPRETERS = 5,
};

static const struct wording {
	const char *name;
	const char *predicate;
	const char *because;
	const char *fix;
} wordings[] = {
	[OBSTACLE_STATIC] = { "static", "is statically linked",
			      "softhca is a preloaded library, and a static program loads none",
			      "link it dynamically, with libibverbs.so" },
	[OBSTACLE_SETUID] = { "setuid", "is setuid", LOADER_IGNORES, RUN_A_COPY },
	[OBSTACLE_SETGID] = { "setgid", "is setgid", LOADER_IGNORES, RUN_A_COPY },
	[OBSTACLE_CAPABILITIES] = { "capabilities", "has file capabilities", LOADER_IGNORES,
				    RUN_A_COPY },
	[OBSTACLE_OWN_VERBS] = { "libibverbs.a", "is linked with libibverbs.a",
				 "it calls its own copy of the verbs, which no preloaded library "
				 "can replace",
				 "link it with libibverbs.so" },
};

/* `path` has room for PATH_MAX bytes. */
static bool find_command(const char *command, char *path)
{
	char found[PATH_MAX];

	return search_command(command, X_OK, found) && realpath(found, path);
}

void hidden_warn(const char *command, const char *outcome)
{
	char path[PATH_MAX];
	enum obstacle obstacle =
		find_command(command, path) ? preload_obstacle(path, true) : OBSTACLE_NONE;

	if (obstacle)
		say("warning: %s %s, so %s, and it will %s", command, wordings[obstacle].predicate,
		    obstacle == OBSTACLE_OWN_VERBS ? "its verbs go round softhca"
						   : "the loader will not preload softhca",
		    outcome);
}

/* A file that has been forgotten is only read again. */
static bool is_new(const char *path, bool is_command)
{
	static uint64_t seen[REMEMBERED_FILES];
	struct stat status;

	if (stat(path, &status) < 0)
		return false;
	uint64_t file = hash_mix(hash_mix(is_command, status.st_dev), status.st_ino);
	uint64_t key = hash_mix(hash_mix(file, status.st_ctim.tv_sec), status.st_ctim.tv_nsec);
	uint64_t *place = &seen[key % REMEMBERED_FILES];
	bool was_seen = *place == key;

	*place = key;
	return !was_seen;
}

static void describe(struct finding *finding, const char *path, const struct wording *wording)
{
	struct end end = { 0 };

	finding_start(finding, FINDING_DEVICE_HIDDEN);
	for (const char *at = path; *at; at++)
		finding_distinguish(finding, (unsigned char)*at);
	APPEND(end.program, "%s", basename(path));
	finding_add_end(finding, &end);
	APPEND(finding->message, "%.400s %s, so softhca cannot reach it", path, wording->predicate);
	APPEND(finding->symptom, "it sees none of softhca's devices, and its calls go unseen");
	APPEND(finding->because, "%s", wording->because);
	APPEND(finding->fix, "%s", wording->fix);
	finding_add_text(finding, "obstacle", wording->name);
}

static void examine_binary(struct report *report, const char *path, bool is_command)
{
	const struct standing standing = { .severity = SEVERITY_NOTE, .count = 1, .revision = 1 };
	enum obstacle obstacle =
		is_new(path, is_command) ? preload_obstacle(path, is_command) : OBSTACLE_NONE;
	struct finding finding;

	if (!obstacle)
		return;
	describe(&finding, path, &wordings[obstacle]);
	struct json_object *json = finding_to_json(&finding, &standing);
	struct json_object *end;

	/* No call was seen, so no site leads to the file. */
	if (!json_pointer_get(json, "/ends/0", &end))
		member_text(end, "binary", path);
	const char *line = finding_json_line(json);

	if (line)
		report_take(report, line, strlen(line), false);
	json_object_put(json);
}

/* A static shell passes LD_PRELOAD on, so an interpreter is not judged as the command is. */
static void examine(struct report *report, const char *path, bool is_command)
{
	char interpreter[PATH_MAX];

	for (int i = 0; i < MOST_INTERPRETERS && find_interpreter(path, interpreter); i++) {
		path = interpreter;
		is_command = false;
	}
	examine_binary(report, path, is_command);
}

void hidden_take_command(struct report *report, const char *command)
{
	char path[PATH_MAX];

	if (find_command(command, path))
		examine(report, path, true);
}

void hidden_announce_command(uint64_t run, const char *command)
{
	char path[PATH_MAX];

	if (find_command(command, path))
		rpc_announce_program(run, NULL, path, true);
}

void hidden_take(struct report *report, const struct rpc_message *request)
{
	if (memchr(request->body, '\0', request->length))
		examine(report, request->body, request->status);
}

void hidden_hear_caller(struct report *report, int caller)
{
	char path[PATH_MAX];
	struct rpc_message request = { .body = path, .length = sizeof(path) };

	if (rpc_peer_is_us(caller, NULL) && !rpc_wait(caller, CALLER_PATIENCE) &&
	    !rpc_receive(caller, &request) && request.op == RPC_PROGRAM)
		hidden_take(report, &request);
	rpc_close_fds(&request);
	sys_close(caller);
}

void hidden_hear_all(struct report *report, int listener)
{
	/* No more than can have been waiting: what outlives the command may go on calling. */
	for (int i = 0; i < SOMAXCONN; i++) {
		int caller = (int)sys(SYS_accept4, listener, NULL, NULL, SOCK_CLOEXEC);

		if (caller < 0)
			return;
		hidden_hear_caller(report, caller);
	}
}
